"""The GPUs of an hwloc export, and the direct links in its bandwidth matrices."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import permutations, product

from topowatch.formats.direct_links import SWITCH, nvlink_cells
from topowatch.formats.matrix import whole_number
from topowatch.formats.xml_document import Element
from topowatch.inventory import GPU_VENDORS, Cell, GpuListing, ListedGpu, PciFunction, Vendor

Bandwidths = dict[str, dict[str, int]]
"""MB/s from each GPU of a matrix to each peer that it has a link to."""

_MATRICES: dict[Vendor, str] = {"nvidia": "NVLinkBandwidth", "amd": "XGMIBandwidth"}
_ROUTED_XGMI = {"1002:66a0", "1002:66a1", "1002:7408", "1002:740c"}
"""MI50, MI60 and MI250, whose hives are not fully connected. hwloc shows every pair of a hive as direct."""


def info(element: Element) -> dict[str, str]:
    return {entry.get("name"): entry.get("value") for entry in element.find("info")}


def gpu_listings(document: Element, gpus: dict[PciFunction, Element]) -> tuple[GpuListing, ...]:
    """A listing for each vendor. The GPUs come in address order, and are numbered in it."""
    names = {function: f"GPU{number}" for number, function in enumerate(gpus)}
    listings = []
    for vendor_id, vendor in GPU_VENDORS.items():
        own = {names[function]: function for function in gpus if (function.id or "").startswith(vendor_id)}
        if not own:
            continue
        bandwidths = _bandwidths(document, _MATRICES.get(vendor), {name: gpus[gpu] for name, gpu in own.items()})
        listings.append(
            GpuListing(
                tool="hwloc-xml",
                vendor=vendor,
                gpus=tuple(_gpu(name, function, gpus[function]) for name, function in own.items()),
                cells=tuple((_nvlinks if vendor == "nvidia" else _xgmi)(bandwidths, own)),
                sees_direct_links=len(bandwidths) == len(own),
            )
        )
    return tuple(listings)


def _gpu(name: str, function: PciFunction, element: Element) -> ListedGpu:
    devices = element.find("object")
    facts = {key: value for device in reversed(devices) for key, value in info(device).items() if value}
    kib = whole_number(facts.get("CUDAGlobalMemorySize", facts.get("RSMIVRAMSize", "")).removesuffix("KiB"))
    partitioned = sum(1 for device in devices if re.fullmatch(r"rsmi[0-9]+", device.get("name"))) > 1
    return ListedGpu(
        name,
        pci=function.address,
        model=facts.get("GPUModel"),
        memory_mib=kib // 1024 if kib and not partitioned else None,
        compute_units=whole_number(facts.get("CUDAMultiProcessors")),
        partitioned=partitioned,
    )


def _bandwidths(document: Element, name: str | None, gpus: dict[str, Element]) -> Bandwidths:
    matrix = next((c for c in document.children if c.tag.startswith("distances2") and c.get("name") == name), None)
    if matrix is None:
        return {}
    peers = {element.get("gp_index"): SWITCH for element in document.walk() if element.get("pci_type")[:4] == "0680"}
    peers |= {element.get("gp_index"): gpu for gpu, top in gpus.items() for element in (top, *top.find("object"))}
    ends = [peers.get(index.rpartition(":")[2]) for index in _words(matrix, "indexes")]
    values = [whole_number(word) for word in _words(matrix, "u64values")]
    if len(values) != len(ends) ** 2 or None in values:
        raise matrix.error(f"{name} is damaged: it needs {len(ends) ** 2} numbers for {len(ends)} objects")
    bandwidths: dict[str, Counter[str]] = {end: Counter() for end in ends if end in gpus}
    for (a, b), value in zip(product(ends, ends), values, strict=True):
        if a in bandwidths and b and a != b and value:
            bandwidths[a][b] += value
    return dict(bandwidths)


def _words(matrix: Element, tag: str) -> list[str]:
    return [word for part in matrix.find(tag) for word in "".join(part.text).split()]


def _nvlinks(bandwidths: Bandwidths, gpus: dict[str, PciFunction]) -> Iterator[Cell]:
    return nvlink_cells(
        {a: {b: -(-total // _one_nvlink(gpus[a])) for b, total in peers.items()} for a, peers in bandwidths.items()}
    )


def _one_nvlink(gpu: PciFunction) -> int:
    """A link's nominal MB/s. Device ids rise with the generations: Pascal, Volta to Hopper, Blackwell."""
    device = (gpu.id or "").partition(":")[2]
    return 20_000 if device < "1d00" else 25_000 if device < "2900" else 50_000


def _xgmi(bandwidths: Bandwidths, gpus: dict[str, PciFunction]) -> Iterator[Cell]:
    for a, b in permutations(bandwidths, 2):
        if b in bandwidths[a]:
            may_be_routed = gpus[a].id in _ROUTED_XGMI and len(bandwidths[a]) > 1
            yield Cell(a, b, "XGMI?" if may_be_routed else "XGMI")
