"""The topology that AMD's kernel driver publishes under `sys/class/kfd`."""

from collections import defaultdict
from collections.abc import Collection
from itertools import permutations
from pathlib import Path

from msgspec.structs import replace

from topowatch.fields import MAX_GPUS, MAX_TEXT, address_order
from topowatch.formats.sysfs.bus import function_folder, matches
from topowatch.formats.sysfs.files import attribute, device_entries, entries
from topowatch.formats.sysfs.kfd_node import NODES, Properties, gpu_address, properties
from topowatch.inventory import Cell, GpuListing, ListedGpu
from topowatch.partitions import WEIGHT_INSIDE_ONE_GPU

_XGMI = 11
_VIDEO_MEMORY = (1, 2)
_ROUTED_WEIGHTS = range(30, 1000, 15)
"""Each xGMI hop weighs 15. A direct link between partitions weighs 41."""


def read_kfd(root: Path, exclude: Collection[str] = ()) -> GpuListing | None:
    """None where the driver shows no GPU. Inside a job, the nodes of other jobs' GPUs cannot be read."""
    folder = root / NODES
    nodes = {int(name): properties(f"{folder}/{name}") for name in entries(folder) if name.isdecimal()}
    cpu_nodes = {number for number, node in nodes.items() if node.get("simd_count") == 0}
    partitions = defaultdict(list)
    for number, node in nodes.items():
        if node.get("simd_count") and "location_id" in node:
            partitions[gpu_address(node)].append(number)
    if not partitions:
        return None
    gpus, xgmi = {}, {}
    for index, address in enumerate(sorted(partitions, key=address_order)[:MAX_GPUS]):
        first, *others = partitions[address]
        links = {link.get("node_to"): link for link in _each(f"{folder}/{first}/io_links")}
        model = None if matches(address, exclude) else attribute(function_folder(root, address), "product_name")
        numa = min(cpu_nodes & links.keys(), default=None)
        gpu = ListedGpu(f"GPU{index}", address, numa, model=model[:MAX_TEXT] if model else None)
        # Links that cannot be read must not look lost.
        if links and None not in links:
            xgmi[first] = {to: link for to, link in links.items() if link.get("type") == _XGMI and to not in cpu_nodes}
        if others or any(link.get("weight") == WEIGHT_INSIDE_ONE_GPU for link in links.values()):
            # Some partitions may be out of sight, so their sum need not be the whole GPU.
            gpus[first] = replace(gpu, partitioned=True)
        else:
            gpus[first] = _whole(gpu, f"{folder}/{first}", nodes[first], xgmi.get(first))
    cells = (_cell(gpus[a], gpus[b], xgmi[a].get(b)) for a, b in permutations(gpus, 2) if a in xgmi)
    return GpuListing("kfd", "amd", tuple(gpus.values()), cells=tuple(cells), complete=all(nodes.values()))


def _whole(gpu: ListedGpu, folder: str, node: Properties, xgmi: dict[int | None, Properties] | None) -> ListedGpu:
    links = list(xgmi.values()) if xgmi else []
    counts = [_link_count(link) for link in links]
    return replace(
        gpu,
        memory_mib=_memory_mib(folder),
        compute_units=node["simd_count"] // (node.get("simd_per_cu") or 4),
        links=None if xgmi is None or None in counts else sum(filter(None, counts)),
        link_gbps=min(filter(None, (_gbps(link, "min_bandwidth") for link in links)), default=None),
    )


def _each(folder: str) -> list[Properties]:
    return [properties(f"{folder}/{name}") for name in device_entries(folder)]


def _memory_mib(folder: str) -> int | None:
    banks = (bank for bank in _each(f"{folder}/mem_banks") if bank.get("heap_type") in _VIDEO_MEMORY)
    return sum(bank.get("size_in_bytes", 0) for bank in banks) >> 20 or None


def _link_count(link: Properties) -> int | None:
    """The least bandwidth is that of one link, and the most that of all. Some healthy GPUs give neither."""
    if link.get("min_bandwidth"):
        return round(link.get("max_bandwidth", 0) / link["min_bandwidth"])
    return 0 if link.get("weight", 0) in _ROUTED_WEIGHTS else None


def _gbps(link: Properties, key: str) -> float | None:
    return link.get(key, 0) * 8 / 1000 or None


def _cell(a: ListedGpu, b: ListedGpu, link: Properties | None) -> Cell:
    if link is None:
        return Cell(a.name, b.name, "PCIE")
    return Cell(a.name, b.name, "XGMI", _link_count(link) or None, link.get("weight"), _gbps(link, "max_bandwidth"))
