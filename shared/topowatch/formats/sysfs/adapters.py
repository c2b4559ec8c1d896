"""RDMA, Slingshot and EFA adapters, and their ports."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from topowatch.fields import MAX_NICS, MAX_TEXT
from topowatch.formats.sysfs.bus import function_folder, function_in, link_target, matches
from topowatch.formats.sysfs.files import attribute, device_entries, entries, integer, just_booted, link_name, number
from topowatch.inventory import Adapter, Port, PortState

Layer = Literal["infiniband", "ethernet", "slingshot", "efa"]
_STATES: dict[int | None, PortState] = {1: "down", 2: "init", 3: "armed", 4: "active", 5: "active"}
_LAYERS: dict[str | None, Layer] = {"InfiniBand": "infiniband", "Ethernet": "ethernet"}


class AdapterFiles(NamedTuple):
    name: str
    folder: str
    pci: str | None
    software: bool
    slingshot: bool
    excluded: bool


def is_virtual_function(folder: str) -> bool:
    """An SR-IOV function on its host, or one that Hyper-V plugs in and out behind a synthetic interface."""
    interfaces = (f"{folder}/net/{name}" for name in device_entries(f"{folder}/net"))
    return os.path.lexists(f"{folder}/physfn") or any(
        link_name(interface, "master/device/driver") == "hv_netvsc" for interface in interfaces
    )


def find_adapters(root: Path, exclude: Collection[str] = ()) -> Iterator[AdapterFiles]:
    """Each adapter's files, without a query to its driver."""
    for kind in ("infiniband", "cxi"):
        for name in entries(root / "sys/class" / kind):
            folder = f"{root}/sys/class/{kind}/{name}"
            path = link_target(folder) + "/" + link_target(f"{folder}/device")
            parent = attribute(folder, "parent")
            pci = function_in(link_target(f"{root}/sys/class/net/{parent}") if parent else path)
            software = bool(parent) or "/devices/virtual/" in path
            subfunction = ".sf." in path
            if subfunction or not (pci or software) or (pci and is_virtual_function(function_folder(root, pci))):
                continue
            excluded = matches(name, exclude) or matches(pci or name, exclude)
            yield AdapterFiles(name, folder, pci, software, kind == "cxi", excluded)


def read_adapters(root: Path, exclude: Collection[str] = ()) -> tuple[Adapter, ...] | None:
    """An excluded adapter is listed without ports, so that it does not look lost."""
    if not any(os.path.isdir(root / "sys" / name) for name in ("class/infiniband", "class/net", "bus/pci")):
        return None
    settling = just_booted(root)
    adapters = []
    for found in find_adapters(root, exclude):
        ports = () if found.excluded else _slingshot_ports(found.folder) if found.slingshot else _ports(found.folder)
        if settling:
            ports = tuple(port if port.state == "active" else Port(port.number, layer=port.layer) for port in ports)
        adapters.append(Adapter(found.name[:MAX_TEXT], found.pci, ports=ports[:16], software=found.software))
    return tuple(adapters[:MAX_NICS])


def firmware_versions(root: Path, exclude: Collection[str] = ()) -> set[str | None]:
    return {
        attribute(found.folder, "device/uc/qspi_blob_version" if found.slingshot else "fw_ver")
        for found in find_adapters(root, exclude)
        if not (found.excluded or found.software)
    }


def _ports(folder: str) -> tuple[Port, ...]:
    efa = link_name(folder, "device/driver") == "efa"
    ports = []
    for name in filter(str.isdecimal, device_entries(f"{folder}/ports")):
        port = f"{folder}/ports/{name}"
        state = _STATES.get(integer(port, "state"))
        gbps = number(port, "rate") if state == "active" else None
        ports.append(Port(int(name), state, gbps or None, "efa" if efa else _LAYERS.get(attribute(port, "link_layer"))))
    return tuple(ports)


def _slingshot_ports(folder: str) -> tuple[Port, ...]:
    """Cassini 2 keeps the link's files in port/0/link, and Cassini 1 in port."""
    port = f"{folder}/device/port"
    state = attribute(port, "0/link/state") or attribute(port, "link")
    if state != "up":
        return (Port(1, "down" if state else None, layer="slingshot"),)
    rate = re.search(r"([0-9]{1,4})G", attribute(port, "0/link/speed") or attribute(port, "speed") or "")
    return (Port(1, "active", float(rate[1]) if rate else None, "slingshot"),)
