"""How much each RDMA port carries, by its counters. An interface's ordinary statistics miss RDMA traffic."""

import time
from collections.abc import Iterable
from pathlib import Path

from topowatch.errors import InputError
from topowatch.formats.sysfs.files import attribute
from topowatch_agent.probes.rails import Rail

COUNTERS = (
    ("counters/port_xmit_data", "counters/port_rcv_data", 4),
    ("hw_counters/tx_bytes", "hw_counters/rx_bytes", 1),  # EFA, Broadcom
    ("hw_counters/tx_rdma_ucast_bytes", "hw_counters/rx_rdma_ucast_bytes", 1),  # Pensando
    ("hw_counters/ip4OutOctets", "hw_counters/ip4InOctets", 1),  # Intel
    ("hw_counters/sent_pkts", "hw_counters/rcvd_pkts", 4096),  # Soft-RoCE, at its largest packet
    ("telemetry/hni_sts_tx_ok_octets", "telemetry/hni_sts_rx_ok_octets", 1),  # Slingshot
)
"""Sent, received, and the bytes in one count."""
SATURATED = 2**32 - 1
"""Where the 32-bit counters of old adapters stop."""


class Traffic:
    """One reading of every port that may be up. Raises `InputError` for a port that tells nothing."""

    def __init__(self, root: Path, rails: Iterable[Rail]) -> None:
        self.bytes = {rail: _counted_bytes(root, rail) for rail in rails if rail.port.state in ("active", None)}
        self.time = time.monotonic()

    def gbps_since(self, earlier: "Traffic") -> dict[Rail, float]:
        """Of each port's busier direction."""
        scale = 8 / 1e9 / (self.time - earlier.time)
        return {
            rail: scale * max(abs(now - then) for now, then in zip(counts, earlier.bytes[rail], strict=True))
            for rail, counts in self.bytes.items()
        }


def _counted_bytes(root: Path, rail: Rail) -> list[int]:
    for *names, size in COUNTERS:
        # Slingshot writes COUNT@TIME.
        counts = [(attribute(rail.folder(root), name) or "").partition("@")[0] for name in names]
        if all(count.isdecimal() and int(count) != SATURATED for count in counts):
            return [int(count) * size for count in counts]
    raise InputError(f"{rail.nic.name} port {rail.port.number} has no traffic counters that can be read")
