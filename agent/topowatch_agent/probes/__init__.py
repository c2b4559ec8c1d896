"""Bandwidth probes, run only while the node is idle. The supervisor imports this package, so it loads nothing."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from topowatch.inventory import Inventory
    from topowatch.wire import ProbeRound
    from topowatch_agent.host import Host
    from topowatch_agent.probes.config import ProbeConfig

PROBES = {
    "ib-write": "perftest",
    "ib-read": "perftest",
    "ib-send": "perftest",
    "ib-latency": "perftest",
    "gpudirect": "gpudirect",
    "nvbandwidth": "nvbandwidth",
    "rocm-bandwidth": "rocm_bandwidth",
    "cxi-write": "cxi",
    "cxi-read": "cxi",
}
"""Each probe's name, and the module of this package whose `plan(name, bench)` yields its runs."""


def run_probes(host: Host, inventory: Inventory, config: ProbeConfig) -> ProbeRound:
    """One round of the single-node probes, if the node is idle."""
    from topowatch_agent.probes.bench import Bench
    from topowatch_agent.probes.rounds import run_round

    return run_round(Bench(host, inventory, config), frozenset())
