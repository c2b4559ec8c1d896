"""The GPUs of an hwloc export, and the direct links in its distance matrices."""

import re
from collections import Counter
from itertools import product

from topowatch.formats.direct_links import SWITCH, nvlink_cells
from topowatch.formats.matrix import whole_number
from topowatch.formats.xml_document import Element
from topowatch.inventory import GPU_VENDORS, Cell, GpuListing, ListedGpu, PciFunction

Matrix = dict[str, dict[str, int]]
"""From each GPU of a distance matrix to each peer whose value is not 0. Bandwidths are in MB/s."""
Survey = tuple[bool, tuple[Cell, ...]]
"""Whether the direct links of all the GPUs are told, and the cells."""

_ROUTED_XGMI = {"1002:66a0", "1002:66a1", "1002:7408", "1002:740c"}
"""MI50, MI60 and MI250, whose hives are not fully connected. hwloc with ROCm SMI shows every pair as direct."""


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
        elements = {name: gpus[function] for name, function in own.items()}
        surveyed, cells = (_xgmi if vendor == "amd" else _nvlinks)(document, elements, own)
        listings.append(
            GpuListing(
                tool="hwloc-xml",
                vendor=vendor,
                gpus=tuple(_gpu(name, function, elements[name]) for name, function in own.items()),
                cells=cells,
                sees_direct_links=surveyed,
                complete=surveyed,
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


def _matrix(document: Element, name: str, gpus: dict[str, Element]) -> Matrix:
    matrix = next((c for c in document.children if c.tag.startswith("distances2") and c.get("name") == name), None)
    if matrix is None:
        return {}
    peers = {element.get("gp_index"): SWITCH for element in document.walk() if _is_nvswitch(element)}
    peers |= {element.get("gp_index"): gpu for gpu, top in gpus.items() for element in (top, *top.find("object"))}
    ends = [peers.get(index.rpartition(":")[2]) for index in _words(matrix, "indexes")]
    values = [whole_number(word) for word in _words(matrix, "u64values")]
    if len(values) != len(ends) ** 2 or None in values:
        raise matrix.error(f"{name} is damaged: it needs {len(ends) ** 2} numbers for {len(ends)} objects")
    rows: dict[str, Counter[str]] = {end: Counter() for end in ends if end in gpus}
    for (a, b), value in zip(product(ends, ends), values, strict=True):
        if a in rows and b and a != b and value:
            rows[a][b] += value
    return dict(rows)


def _is_nvswitch(element: Element) -> bool:
    """hwloc marks one that NVML names, also where it could not read its class."""
    return element.get("subtype") == "NVSwitch" or element.get("pci_type").startswith("0680")


def _words(matrix: Element, tag: str) -> list[str]:
    return [word for part in matrix.find(tag) for word in "".join(part.text).split()]


def _nvlinks(document: Element, elements: dict[str, Element], gpus: dict[str, PciFunction]) -> Survey:
    bandwidths = _matrix(document, "NVLinkBandwidth", elements)
    links = {a: {b: -(-total // _one_nvlink(gpus[a])) for b, total in peers.items()} for a, peers in bandwidths.items()}
    return len(links) == len(gpus), tuple(nvlink_cells(links))


def _one_nvlink(gpu: PciFunction) -> int:
    """A link's nominal MB/s. Device ids rise with the generations: Pascal, Volta to Hopper, Blackwell."""
    device = (gpu.id or "").partition(":")[2]
    return 20_000 if device < "1d00" else 25_000 if device < "2900" else 50_000


def _xgmi(document: Element, elements: dict[str, Element], gpus: dict[str, PciFunction]) -> Survey:
    """With AMD SMI, a routed pair has hops but no bandwidth. Some boards give no bandwidth at all."""
    bandwidths = _matrix(document, "XGMIBandwidth", elements)
    hives = _matrix(document, "XGMIHops", elements) or bandwidths
    cells = []
    for a, peers in hives.items():
        direct = bandwidths.get(a) or peers
        untold = gpus[a].id in _ROUTED_XGMI and len(direct) == len(peers) > 1
        cells += [Cell(a, b, "XGMI?" if untold else "XGMI" if b in direct else "HOP") for b in peers]
    return len(hives) == len(gpus) and all(cell.code != "XGMI?" for cell in cells), tuple(cells)
