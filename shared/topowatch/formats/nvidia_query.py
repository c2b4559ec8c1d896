"""`nvidia-smi --query-gpu=... --format=csv,noheader,nounits`."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from topowatch.errors import InputError
from topowatch.fields import MAX_TEXT, pci_address
from topowatch.formats.matrix import whole_number
from topowatch.inventory import ListedGpu
from topowatch.text import plain

_SPEEDS = {1: 2.5, 2: 5.0, 3: 8.0, 4: 16.0, 5: 32.0, 6: 64.0}
_WORKING_PERCENT = 50
_WORKING_STATES = ("P0", "P1", "P2")
_LOST = re.compile(r"determine the device handle for (?:GPU|gpu)|GPU is lost|GPU requires reset")


class QueriedGpu(NamedTuple):
    gpu: ListedGpu
    driver: str | None
    vbios: str | None
    loaded_speed: float | None
    """Its PCIe speed in GT/s, only while it is working."""


def parse_query(text: str, fields: Sequence[str]) -> list[QueriedGpu]:
    """A row for each GPU. `fields` are those that were asked for, with `index` first and `pci.bus_id` among them."""
    gpus = []
    for number, line in enumerate(plain(text).splitlines(), 1):
        values = [value.strip() for value in line.split(",")]
        if whole_number(values[0]) is None:
            continue
        # What is not known stands in brackets: [N/A], [Not Supported], [Insufficient Permissions].
        row = {f: v[:MAX_TEXT] for f, v in zip(fields, values, strict=False) if v and v[0] != "[" and v != "N/A"}
        if len(values) != len(fields) or not pci_address(row.get("pci.bus_id", "")):
            raise InputError(f"line {number}: not {len(fields)} values with a PCI address among them")
        gpus.append(QueriedGpu(_gpu(row), row.get("driver_version"), row.get("vbios_version"), _loaded_speed(row)))
    if not gpus:
        raise InputError("nvidia-smi listed no GPU")
    return gpus


def tells_of_lost_gpu(text: str) -> bool:
    """Whether nvidia-smi says that it cannot reach or use a GPU. A reset is asked for only in the cells of its row."""
    return bool(_LOST.search(text))


def lost_gpus(text: str) -> list[str]:
    """The addresses of such GPUs, where it gives them."""
    lines = filter(tells_of_lost_gpu, text.splitlines())
    spelled = (re.search(r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]", line) for line in lines)
    return sorted({address for found in spelled if found and (address := pci_address(found[0]))})


def _gpu(row: dict[str, str]) -> ListedGpu:
    return ListedGpu(
        name=f"GPU{row['index']}",
        pci=pci_address(row["pci.bus_id"]),
        model=row.get("name"),
        memory_mib=whole_number(row.get("memory.total")),
        partitioned=row.get("mig.mode.current") == "Enabled",
        fabric=_fabric(row.get("fabric.state"), row.get("fabric.status")),
    )


def _fabric(state: str | None, status: str | None) -> Literal["ready", "pending", "failed"] | None:
    if state == "Completed" and status:
        return "ready" if "success" in status.lower() else "failed"
    return "pending" if state in ("In Progress", "Not Started") else None


def _loaded_speed(row: dict[str, str]) -> float | None:
    """Utilization looks back up to a second, so the performance state must show that the work has not just ended."""
    busy = (whole_number(row.get("utilization.gpu")) or 0) >= _WORKING_PERCENT
    generation = whole_number(row.get("pcie.link.gen.current")) or 0
    return _SPEEDS.get(generation) if busy and row.get("pstate") in _WORKING_STATES else None
