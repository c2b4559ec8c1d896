"""NCCL's and RCCL's topology XML: a job's dump, a model for topo_expl, or a cloud's hint file."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.fields import MAX_GPUS, MAX_NICS, address_order, pci_address
from topowatch.formats.direct_links import SWITCH, Links, nvlink_cells, xgmi_cells
from topowatch.formats.matrix import whole_number
from topowatch.formats.xml_document import Element, parse_document
from topowatch.inventory import (
    GPU_VENDORS,
    Adapter,
    Cell,
    GpuListing,
    Inventory,
    ListedGpu,
    PcieLink,
    PciFunction,
    PciTree,
    Port,
    Vendor,
)

_NVSWITCH_CLASS = "0x068000"
_INVENTED_DOMAINS = 0xFFFF0000
_MAX_PORT_MBPS = 10**7
"""Some models give a speed in another unit, which the file does not name."""


class _Place(NamedTuple):
    """A `<pci>` element and where it stands. A `<cpu>` is a NUMA node, not a socket."""

    pci: Element
    address: str
    parent: str | None
    cpu: Element


def parse_inventory(text: str) -> Inventory:
    if "<system" not in text and "<graphs" in text:
        raise InputError("this is NCCL's graph file, which holds no topology; use the NCCL_TOPO_DUMP_FILE")
    cpus = parse_document(text, "system").find("cpu")
    if len(hosts := {cpu.get("host_hash") for cpu in cpus} - {""}) > 1:
        raise InputError(f"this dump merges {len(hosts)} hosts; keep the <cpu> elements of one host_hash")
    places = _places(cpus)
    gpus = _gpus(places)
    adapters, shared = _adapters(cpus, places)
    if not gpus and not adapters:
        raise InputError("no device can be identified: no <gpu>, no <net>, and no <pci> with a GPU's or NIC's class")
    if len(gpus) > MAX_GPUS or len(adapters) > MAX_NICS:
        raise InputError(f"{len(gpus)} GPUs and {len(adapters)} NICs are more than a node has")
    return Inventory(pci=_tree(places, gpus), adapters=adapters, listings=(_listing(gpus, shared),) if gpus else ())


def _places(cpus: list[Element]) -> list[_Place]:
    """Hand-edited files reuse a switch's address elsewhere, which NCCL accepts. Such a switch gets an invented one."""
    taken = {_address(e) for cpu in cpus for e in cpu.walk() if e.tag == "pci" and not e.find("pci")}
    switches: dict[tuple[Element, str | None, str], str] = {}

    def walk(holder: Element, cpu: Element, parent: str | None) -> Iterator[_Place]:
        for pci in holder.find("pci"):
            address = _address(pci)
            if pci.find("pci"):
                free = f"{_INVENTED_DOMAINS + len(switches):x}:ff:00.0" if address in taken else address
                taken.add(address)
                address = switches.setdefault((cpu, parent, address), free)
            yield _Place(pci, address, parent, cpu)
            yield from walk(pci, cpu, address)

    return [place for cpu in cpus for place in walk(cpu, cpu, None)]


def _address(pci: Element) -> str:
    address = pci_address(pci.get("busid"))
    if not address:
        raise pci.error(f"busid {pci.get('busid')[:40]!r} is not a PCI address")
    return address


def _gpus(places: list[_Place]) -> dict[str, _Place]:
    """By name: a dump has the vendor tool's index, and a hint file is counted in address order."""
    found = [p for p in places if p.pci.find("gpu")] or [
        p for p in places if p.pci.get("class")[:4] in ("0x03", "0x12")
    ]
    found.sort(key=lambda place: address_order(place.address))
    devs = [whole_number(gpus[0].get("dev")) if (gpus := place.pci.find("gpu")) else None for place in found]
    numbers = [dev for dev in devs if dev is not None] if None not in devs else range(len(found))
    for position, place in enumerate(found):
        if position and place.address == found[position - 1].address:
            raise place.pci.error(f"a second GPU at {place.address}")
    if len(set(numbers)) < len(found):
        raise InputError("two <gpu> elements have the same dev")
    return {f"GPU{number}": place for number, place in sorted(zip(numbers, found, strict=True))}


def _tree(places: list[_Place], gpus: dict[str, _Place]) -> PciTree:
    """The file names no root complex, so each `<cpu>` counts as one."""
    roots: dict[Element, int] = {}
    gpu_addresses = {place.address for place in gpus.values()}
    functions: dict[str, PciFunction] = {}
    for place in sorted(places, key=lambda place: address_order(place.address)):
        root = roots.setdefault(place.cpu, len(roots))
        role = "gpu" if place.address in gpu_addresses else _role(place.pci)
        if role is None:
            continue
        function = PciFunction(
            place.address, role, root, place.parent, _id(place.pci), _numa(place.cpu), _link(place.pci)
        )
        first = functions.setdefault(place.address, function)
        if (first.parent, first.numa) != (function.parent, function.numa):
            raise place.pci.error(f"{place.address} stands in two places of the tree")
    return PciTree(tuple(functions.values()), len(roots))


def _role(pci: Element) -> Literal["bridge", "nic"] | None:
    if pci.find("pci"):
        return "bridge"
    return "nic" if pci.find("nic") or pci.get("class").startswith("0x02") else None


def _id(pci: Element) -> str | None:
    found = re.fullmatch(r"0x([0-9a-f]{4}) 0x([0-9a-f]{4})", f"{pci.get('vendor')} {pci.get('device')}".lower())
    return f"{found[1]}:{found[2]}" if found else None


def _numa(cpu: Element) -> int | None:
    return whole_number(cpu.get("numaid"))


def _link(pci: Element) -> PcieLink | None:
    """NCCL writes what both ends allow, never what was trained."""
    speed = re.match(r"([0-9]{1,3}(\.[0-9]+)?) ?GT/s", pci.get("link_speed"))
    link = PcieLink(max_width=whole_number(pci.get("link_width")) or None, max_speed=float(speed[1]) if speed else None)
    return link if link != PcieLink() else None


def _adapters(cpus: list[Element], places: list[_Place]) -> tuple[tuple[Adapter, ...], dict[str, set[Element]]]:
    """The adapters, and for those that are on no PCI bus the `<cpu>` elements that list them."""
    nets: dict[str, list[Element]] = {}
    addresses: dict[str, str] = {}
    homes: dict[str, set[Element]] = {}
    for place in places:
        named = _nets(place.pci)
        if not named and _role(place.pci) == "nic":
            nets[place.address], addresses[place.address] = [], place.address
        for net in named:
            nets.setdefault(net.get("name"), []).append(net)
            addresses.setdefault(net.get("name"), place.address)
    for cpu in cpus:
        for net in _nets(cpu):
            if net.get("name") not in addresses:
                nets.setdefault(net.get("name"), []).append(net)
                homes.setdefault(net.get("name"), set()).add(cpu)
    return tuple(
        _adapter(name, found, addresses.get(name), homes.get(name, set())) for name, found in nets.items()
    ), homes


def _nets(holder: Element) -> list[Element]:
    return [net for nic in holder.find("nic") for net in nic.find("net") if net.get("name")]


def _adapter(name: str, nets: list[Element], address: str | None, homes: set[Element]) -> Adapter:
    speeds = {whole_number(net.get("port")) or 1: whole_number(net.get("speed")) or 0 for net in nets}
    return Adapter(
        name,
        pci=address,
        numa=_numa(*homes) if len(homes) == 1 else None,
        ports=tuple(
            Port(number, "active", mbps / 1000 if 0 < mbps < _MAX_PORT_MBPS else None)
            for number, mbps in speeds.items()
        ),
        gpudirect={"0": False, "1": True}.get(nets[0].get("gdr")) if nets else None,
    )


def _listing(gpus: dict[str, _Place], homes: dict[str, set[Element]]) -> GpuListing:
    nvlinks, xgmi = _links(gpus, "nvlink"), _links(gpus, "xgmi")
    is_dump = all(place.pci.find("gpu") for place in gpus.values())
    # A link that ends at its own GPU is a placeholder in a hand-written file, and says nothing of the real ones.
    placeholders = any(name in peers for name, peers in nvlinks.items())
    cpu_cells = (
        Cell(gpu, nic, "PHB" if place.cpu in homes[nic] else "SYS")
        for (gpu, place), nic in product(gpus.items(), homes)
    )
    return GpuListing(
        tool="nccl-xml",
        vendor=_vendor(gpus),
        gpus=tuple(
            ListedGpu(
                name,
                pci=place.address,
                numa=_numa(place.cpu),
                cpus=format_cpulist(place.cpu.mask("affinity")) or None,
                partitioned=len(place.pci.find("gpu")) > 1,
                links=sum(count for _, count in _ends(place, "nvlink")) or None,
            )
            for name, place in gpus.items()
        ),
        nics=tuple(homes),
        cells=(*nvlink_cells(nvlinks), *xgmi_cells(xgmi), *cpu_cells),
        sees_direct_links=is_dump and not placeholders,
        complete=False,
    )


def _links(gpus: dict[str, _Place], tag: str) -> Links:
    names = {place.address: name for name, place in gpus.items()}
    links: dict[str, Counter[str]] = {name: Counter() for name in gpus}
    for name, place in gpus.items():
        for link, count in _ends(place, tag):
            peer = SWITCH if link.get("tclass") == _NVSWITCH_CLASS else names.get(pci_address(link.get("target")) or "")
            if peer and count:
                links[name][peer] += count
    return links


def _ends(place: _Place, tag: str) -> Iterator[tuple[Element, int]]:
    """A GPU's link elements, each with its number of links."""
    for link in (link for gpu in place.pci.find("gpu")[:1] for link in gpu.find(tag)):
        count = whole_number(link.get("count"))
        if count is None:
            raise link.error(f"<{tag}> has no count of links")
        yield link, count


def _vendor(gpus: dict[str, _Place]) -> Vendor | None:
    for place in gpus.values():
        if vendor := GPU_VENDORS.get(place.pci.get("vendor")[2:].lower()):
            return vendor
        if elements := place.pci.find("gpu"):
            return "amd" if elements[0].get("gcn") else "nvidia"
    return None
