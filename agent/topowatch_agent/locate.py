"""What a technician needs to find a device in the chassis. It identifies hardware, so it never enters a report."""

import re
import struct
from pathlib import Path

from msgspec import Struct

from topowatch.classify import classify
from topowatch.errors import InputError
from topowatch.fields import pci_address
from topowatch.formats.sysfs.bus import function_folder, matches, read_bus
from topowatch.formats.sysfs.files import attribute, entries, link_name
from topowatch.formats.sysfs.machine import dmi
from topowatch_agent.host import Host
from topowatch_agent.runner import ToolError
from topowatch_agent.sources import observe

_VPD_NAME, _VPD_READ_ONLY = 0x82, 0x90


class Labels(Struct, frozen=True):
    serial: str | None = None
    part: str | None = None
    module: str | None = None
    """An SXM or OAM module's position on its baseboard."""


class Location(Struct, frozen=True):
    pci: str
    present: bool
    slot: str | None
    """The firmware's name for its physical slot."""
    slot_of: str | None
    """The device in that slot: itself, or a bridge above it."""
    serial: str | None
    part: str | None
    module: str | None
    chassis_serial: str | None


def locate(host: Host, device: str) -> Location:
    """By name or PCI address. A lost device's last address still finds its slot."""
    address = pci_address(device) or _address_of(host, device)
    place = read_bus(host.root).places.get(address)
    chain = (address, *reversed(place.above)) if place else (address,)
    slot, slot_of = next(((slot, f) for f in chain if (slot := _slot(host, f))), (None, None))
    if not place and not slot:
        raise InputError(f"this node has no device and no slot at {address}")
    labels = _labels(host, address) if place and not matches(address, host.exclude) else Labels()
    chassis = dmi(host.root, "product_serial")
    return Location(address, bool(place), slot, slot_of, labels.serial, labels.part, labels.module, chassis)


def _address_of(host: Host, name: str) -> str:
    topology = classify(observe(host).inventory, judge=False)
    devices = [device for device in (*topology.gpus, *topology.nics) if device.pci]
    for device in devices:
        if device.pci and name.lower() in (device.name.lower(), device.slot):
            return device.pci
    known = ", ".join(device.name for device in devices) or "no GPU or adapter"
    raise InputError(f"no device {name!r}; this node has {known}. A PCI address works too")


def _slot(host: Host, address: str) -> str | None:
    """A slot's address has no function number, and no device number either where it spans its bus."""
    slots = host.root / "sys/bus/pci/slots"
    found = (name for name in entries(slots) if attribute(slots / name, "address") in (address[:-2], address[:-5]))
    return next(found, None) or attribute(function_folder(host.root, address), "label")


def _labels(host: Host, address: str) -> Labels:
    folder = function_folder(host.root, address)
    if link_name(folder, "driver") == "nvidia":
        return _nvidia_labels(host, address)
    vpd = _vital_product_data(Path(folder, "vpd"))
    return Labels(
        attribute(folder, "serial_number") or attribute(folder, "fru/serial_number") or vpd.get("SN"),
        attribute(folder, "product_number") or attribute(folder, "fru/part_number") or vpd.get("PN"),
        attribute(folder, "xgmi_physical_id"),
    )


def _nvidia_labels(host: Host, address: str) -> Labels:
    """The tool often fails on the very GPU that is looked for, and then the slot must do."""
    try:
        report = host.runner.run(["nvidia-smi", "-q", "-x", "-i", address]).stdout
    except ToolError:
        return Labels()
    tags = ("serial", "board_part_number", "(?:gpu_)?module_id")
    found = (re.search(f"<{tag}>(?!N/A)([^<]+)<", report) for tag in tags)
    return Labels(*(value[1].strip() if value else None for value in found))


def _vital_product_data(path: Path) -> dict[str, str]:
    """The read-only fields, which follow the product's name. Reading them takes root."""
    try:
        with open(path, "rb", buffering=0) as file:
            tag, size = struct.unpack("<BH", file.read(3))
            if tag == _VPD_NAME:
                file.seek(3 + size)
                tag, size = struct.unpack("<BH", file.read(3))
            data = file.read(size) if tag == _VPD_READ_ONLY else b""
    except (OSError, struct.error):
        return {}
    fields = {}
    while len(data) >= 3:
        end = 3 + data[2]
        fields[data[:2].decode(errors="replace")] = data[3:end].decode(errors="replace").strip(" \0")
        data = data[end:]
    return fields
