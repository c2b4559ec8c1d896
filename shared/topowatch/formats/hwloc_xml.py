"""hwloc's XML export (`lstopo --of xml`), versions 1 to 3."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.fields import MAX_GPUS, address_order, pci_address
from topowatch.formats.hwloc_gpus import gpu_listings, info
from topowatch.formats.matrix import whole_number
from topowatch.formats.sysfs.pci import SLINGSHOT_IDS, Role, role_of
from topowatch.formats.xml_document import Element, parse_document
from topowatch.inventory import Adapter, Inventory, NumaNode, PciFunction, PciTree, Port, PortState, Processors

Cpus = frozenset[int]

_OPENFABRICS_TYPE = 3
_OPENFABRICS_BIT = 32
"""From version 3 on, the type of an OS device is a bit mask."""
_PORT_STATES: dict[str, PortState] = {"1": "down", "2": "init", "3": "armed", "4": "active"}


@dataclass(eq=False)
class _Place:
    """A PCI object, the bridges above it from the top down, and the CPU-side object that they hang from."""

    element: Element
    address: str
    bridges: tuple["_Place", ...]
    locality: Element


def parse_inventory(text: str) -> Inventory:
    document = parse_document(text, "topology")
    version = document.get("version").partition(".")[0] or "1"
    if version not in ("1", "2", "3"):
        raise document.error(f"hwloc XML version {version[:10]} is not supported; 1 to 3 are")
    objects = [element for element in document.walk() if element.tag == "object"]
    if not objects:
        raise document.error("no device can be identified: the topology holds no object")
    nodes = _numa_nodes(objects)
    places = sorted(_places(document, (), objects[0]), key=lambda place: address_order(place.address))
    processors = _processors(objects, nodes)
    if not places:  # exported without I/O devices, so they are unknown and not absent
        return Inventory(processors=processors)
    endpoints = {place: role for place in places if (role := _role(place, version))}
    elements = {place.address: place.element for place in endpoints}
    if len(elements) < len(endpoints):
        raise InputError("two devices have the same PCI address")
    adapters = tuple(
        Adapter(device.get("name"), pci=place.address, ports=_ports(device))
        for place in endpoints
        for device in _adapters(place, version)
    )
    tree = _tree(places, endpoints, nodes)
    gpus = {function: elements[function.address] for function in tree.functions if function.role == "gpu"}
    if len(gpus) > MAX_GPUS:
        raise InputError(f"{len(gpus)} GPUs are more than a node has")
    return Inventory(processors=processors, pci=tree, adapters=adapters, listings=gpu_listings(document, gpus))


def _cpus(element: Element) -> Cpus:
    """All of its CPUs, also those that the exporting job's cgroup hid."""
    return element.mask("complete_cpuset" if element.get("complete_cpuset") else "cpuset")


def _of_type(objects: list[Element], *types: str) -> list[Element]:
    found = [element for element in objects if element.get("type") in types]
    return sorted(found, key=lambda element: whole_number(element.get("os_index")) or 0)


def _numa_nodes(objects: list[Element]) -> dict[int, Cpus]:
    """Those with CPUs of their own. hwloc gives HBM, CXL and GPU memory the CPUs of the nodes beside it."""
    nodes: dict[int, Cpus] = {}
    taken: set[int] = set()
    found = [(whole_number(node.get("os_index")) or 0, _cpus(node)) for node in _of_type(objects, "NUMANode")]
    for number, cpus in sorted(found, key=lambda node: len(node[1])):
        if cpus and taken.isdisjoint(cpus):
            nodes[number] = cpus
            taken |= cpus
    return dict(sorted(nodes.items()))


def _processors(objects: list[Element], nodes: dict[int, Cpus]) -> Processors | None:
    sockets = [_cpus(package) for package in _of_type(objects, "Package", "Socket")]
    cores = [_cpus(core) for core in _of_type(objects, "Core")]
    numa_nodes = tuple(
        NumaNode(
            number,
            format_cpulist(cpus),
            socket=next((index for index, socket in enumerate(sockets) if cpus <= socket), None),
            cores=sum(1 for core in cores if core & cpus) or None,
        )
        for number, cpus in nodes.items()
    )
    return Processors(tuple(map(format_cpulist, sockets)), numa_nodes) if sockets else None


def _places(holder: Element, bridges: tuple[_Place, ...], locality: Element) -> Iterator[_Place]:
    for element in holder.find("object"):
        if not element.get("pci_busid"):
            yield from _places(element, bridges, element if element.get("cpuset") else locality)
            continue
        address = pci_address(element.get("pci_busid"))
        if not address:
            raise element.error(f"pci_busid {element.get('pci_busid')[:40]!r} is not a PCI address")
        place = _Place(element, address, bridges, locality)
        yield place
        yield from _places(element, (*bridges, place), locality)


def _role(place: _Place, version: str) -> Role | None:
    return "nic" if _adapters(place, version) else role_of(place.address, *_class_and_id(place.element), None, ())


def _adapters(place: _Place, version: str) -> list[Element]:
    """Slingshot has no RDMA device, so its network interface stands for it."""
    devices = place.element.find("object")
    if _class_and_id(place.element)[1] in SLINGSHOT_IDS:
        return devices
    return [device for device in devices if _is_rdma(device, version) or device.get("subtype") == "Slingshot"]


def _is_rdma(device: Element, version: str) -> bool:
    kind = whole_number(device.get("osdev_type")) or 0
    return bool(kind & _OPENFABRICS_BIT) if version == "3" else kind == _OPENFABRICS_TYPE


def _ports(device: Element) -> tuple[Port, ...]:
    return tuple(
        Port(int(port[1]), _PORT_STATES.get(state))
        for name, state in info(device).items()
        if (port := re.fullmatch(r"Port([0-9]{1,3})State", name))
    )


def _tree(places: list[_Place], endpoints: dict[_Place, Role], nodes: dict[int, Cpus]) -> PciTree:
    """The links stay unknown: hwloc keeps one figure for each, which for a GPU may be idle, trained or maximal."""
    roots = {bus: index for index, bus in enumerate(sorted({_root_bus(place) for place in places}, key=address_order))}
    numa = {locality: _only_node(locality, nodes) for locality in {place.locality for place in places}}
    functions: dict[str, PciFunction] = {}
    for endpoint, role in endpoints.items():
        for place in (*endpoint.bridges, endpoint):
            functions[place.address] = PciFunction(
                place.address,
                role if place is endpoint else "bridge",
                roots[_root_bus(place)],
                parent=place.bridges[-1].address if place.bridges else None,
                id=_class_and_id(place.element)[1],
                numa=numa[place.locality],
            )
    return PciTree(tuple(functions[address] for address in sorted(functions, key=address_order)), len(roots))


def _root_bus(place: _Place) -> str:
    return (place.bridges[0] if place.bridges else place).address.rpartition(":")[0]


def _only_node(locality: Element, nodes: dict[int, Cpus]) -> int | None:
    cpus = _cpus(locality)
    near = [number for number, own in nodes.items() if own & cpus]
    return near[0] if len(near) == 1 else None


def _class_and_id(element: Element) -> tuple[str, str]:
    found = re.match(r"([0-9a-f]{4}) \[([0-9a-f]{4}:[0-9a-f]{4})\]", element.get("pci_type"))
    if not found:
        raise element.error(f"pci_type {element.get('pci_type')[:40]!r} holds no class and id")
    return found[1], found[2]
