"""The PCI tree: GPUs, adapters and NVSwitches, the bridges above them, and their trained links."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Literal, TypeVar

from msgspec.structs import replace

from topowatch.fields import address_order
from topowatch.formats.sysfs.adapters import find_adapters, is_virtual_function
from topowatch.formats.sysfs.bus import Place, function_folder, matches, read_bus
from topowatch.formats.sysfs.files import attribute, integer, just_booted, link_name, number
from topowatch.inventory import GPU_VENDORS, PcieLink, PciFunction, PciTree

Role = Literal["gpu", "nic", "nvswitch", "bridge"]
Number = TypeVar("Number", int, float)

_WIDTHS = (1, 2, 4, 8, 12, 16, 32)
"""A device that has dropped off the bus reads 63 or 255, and a link that is down 0."""
_DRIVER_ROLES: dict[str | None, Role] = {"nvidia": "gpu", "amdgpu": "gpu", "nvidia-nvswitch": "nvswitch"}
_RDMA_CLASSES = ("0207", "0208", "0c06")
SLINGSHOT_IDS = ("17db:0501", "1590:0371")
_RDMA_IDS = ("15b3:", "1d0f:efa", *SLINGSHOT_IDS)
"""Mellanox, EFA and Slingshot: Ethernet by class, yet known to be adapters while no driver says so."""
_BMC_DISPLAY = "1002:515e"
_INTEL_INTEGRATED = "0000:00:02.0"


def read_pci(root: Path, exclude: Collection[str] = (), gpu_vendors: Collection[str] = ()) -> PciTree | None:
    """None where the machine shows no PCI tree."""
    bus = read_bus(root)
    if not bus.places:
        return None
    adapters = list(find_adapters(root, exclude))
    nics = {adapter.pci for adapter in adapters}
    unread = {address for address in bus.places if matches(address, exclude)}
    unread |= {adapter.pci for adapter in adapters if adapter.excluded and adapter.pci and not adapter.software}
    settling = just_booted(root)
    functions = {}
    for address, place in bus.places.items():
        folder = function_folder(root, address)
        identity = None if address in unread else _identity(folder)
        driver = link_name(folder, "driver")
        role = role_of(address, *identity, driver, gpu_vendors) if identity else _DRIVER_ROLES.get(driver)
        role = "nic" if address in nics else role
        if (role or not identity) and is_virtual_function(folder):
            unread.discard(address)
            continue
        driver_is_loading = settling and role == "nic" and address not in nics and not _is_vfio(driver)
        if not identity or driver_is_loading:
            unread.add(address)
        if role:
            functions[address] = _placed(address, role, place, passthrough=_is_vfio(driver))
    served = _served_by(functions, bus.places)
    functions |= {a: _placed(a, "bridge", bus.places[a]) for a in served.keys() & bus.places.keys() - functions.keys()}
    for address in functions.keys() - unread:
        place = bus.places[address]
        functions[address] = _read(root, functions[address], place, served[address], unread)
    return PciTree(
        tuple(functions[address] for address in sorted(functions, key=address_order)),
        bus.roots,
        tuple(sorted(unread, key=address_order))[:1024],
    )


def _is_vfio(driver: str | None) -> bool:
    """Also the vendors' variants, such as mlx5_vfio_pci."""
    return driver is not None and ("vfio" in driver or driver in ("pci-stub", "pciback"))


def _identity(folder: str) -> tuple[str, str] | None:
    """Class and subclass, and the vendor and device ids."""
    text = " ".join(attribute(folder, name) or "" for name in ("class", "vendor", "device"))
    found = re.fullmatch(r"0x([0-9a-f]{4})[0-9a-f]{2} 0x([0-9a-f]{4}) 0x([0-9a-f]{4})", text)
    return (found[1], f"{found[2]}:{found[3]}") if found else None


def role_of(address: str, kind: str, pci_id: str, driver: str | None, gpu_vendors: Collection[str]) -> Role | None:
    vendor = GPU_VENDORS.get(pci_id[:4])
    if kind.startswith("03"):
        built_in = pci_id == _BMC_DISPLAY or (vendor, address) == ("intel", _INTEL_INTEGRATED)
        return "gpu" if (vendor and not built_in) or pci_id[:4] in gpu_vendors else None
    if (vendor, kind) == ("amd", "1200"):
        return "gpu"
    if (vendor, kind) == ("nvidia", "0680"):
        return "nvswitch"
    if kind in _RDMA_CLASSES or (kind.startswith("02") and (pci_id.startswith(_RDMA_IDS) or _is_vfio(driver))):
        return "nic"
    return None


def _placed(address: str, role: Role, place: Place, *, passthrough: bool = False) -> PciFunction:
    return PciFunction(address, role, place.root, place.above[-1] if place.above else None, passthrough=passthrough)


def _served_by(endpoints: dict[str, PciFunction], places: dict[str, Place]) -> dict[str, list[PciFunction]]:
    """The endpoints at or below each function."""
    served = defaultdict(list)
    for address, endpoint in endpoints.items():
        for function in (*places[address].above, address):
            served[function].append(endpoint)
    return served


def _read(root: Path, function: PciFunction, place: Place, served: list[PciFunction], unread: set[str]) -> PciFunction:
    folder = function_folder(root, function.address)
    identity = _identity(folder)
    link = None
    if (function.role != "bridge" or place.upstream) and not all(endpoint.passthrough for endpoint in served):
        port = function_folder(root, function.parent) if function.parent and function.parent not in unread else None
        link = _link(folder, port, may_downshift=[endpoint.role for endpoint in served] == ["gpu"])
    return replace(function, id=identity[1] if identity else None, numa=integer(folder, "numa_node"), link=link)


def _link(folder: str, port: str | None, *, may_downshift: bool) -> PcieLink | None:
    width = _width(folder, "current_link_width")
    speed = None if may_downshift or not width else number(folder, "current_link_speed")
    max_width = max_speed = None
    if port:
        max_width = _limit(_width(folder, "max_link_width"), _width(port, "max_link_width"), width)
        max_speed = _limit(number(folder, "max_link_speed"), number(port, "max_link_speed"), speed)
    link = PcieLink(width, speed, max_width, max_speed)
    return None if link == PcieLink() else link


def _width(folder: str, name: str) -> int | None:
    width = integer(folder, name)
    return width if width in _WIDTHS else None


def _limit(own: Number | None, other: Number | None, trained: Number | None) -> Number | None:
    """An emulated port may claim less than the link has trained to."""
    return min(own, other) if own and other and min(own, other) >= (trained or 0) else None
