"""Where each PCI function sits. That takes symbolic links alone, so no device is touched."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from topowatch.fields import address_order, pci_address
from topowatch.formats.sysfs.files import entries

DEVICES = "sys/bus/pci/devices"
_ROOT = re.compile(r"/pci([0-9a-f]{4,8}:[0-9a-f]{2})(?=/|$)")
_FUNCTION = re.compile(r"/([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])(?=/|$)")


class Place(NamedTuple):
    root: int
    above: tuple[str, ...]
    """The bridges from the root complex down to it."""
    upstream: bool
    """Whether a bridge here is a switch's upstream port. Below a root port, upstream and downstream ports alternate."""


class Bus(NamedTuple):
    roots: int
    places: dict[str, Place]
    """In address order."""


def function_folder(root: Path, address: str) -> str:
    return f"{root}/{DEVICES}/{address}"


def link_target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def function_in(path: str) -> str | None:
    """The PCI function that a path below `sys/devices` belongs to."""
    functions = _FUNCTION.findall(path)
    return functions[-1] if functions else None


def matches(label: str, patterns: Iterable[str]) -> bool:
    """Whether a name or address is one of the patterns: a glob, or an address in any spelling."""
    return any(fnmatchcase(label.lower(), pci_address(pattern) or pattern.lower()) for pattern in patterns)


def read_bus(root: Path) -> Bus:
    paths = {name: link_target(function_folder(root, name)) for name in entries(root / DEVICES)}
    # A root complex whose only device is gone still has its folder and its bus.
    others = [f"/{name}" for name in entries(root / "sys/devices")]
    others += [link_target(f"{root}/sys/class/pci_bus/{name}") for name in entries(root / "sys/class/pci_bus")]
    # The first root in a path is the real one: Intel VMD nests another behind an endpoint.
    fixed = {found[1] for path in (*paths.values(), *others) if (found := _ROOT.search(path)) and not _on_vmbus(path)}
    numbers = {name: number for number, name in enumerate(sorted(fixed, key=address_order))}
    places = {}
    for address in sorted(paths, key=address_order):
        path = paths[address]
        if (found := _ROOT.search(path)) and function_in(path) == address:
            # Hyper-V gives each device a root that goes when it goes, so counting those would shift the rest.
            number = len(fixed) + int(found[1][:-3], 16) if _on_vmbus(path) else numbers[found[1]]
            depth = len(_FUNCTION.findall(_ROOT.split(path)[-1]))
            places[address] = Place(number, tuple(_FUNCTION.findall(path)[:-1]), upstream=depth % 2 == 0)
    return Bus(len(fixed), places)


def _on_vmbus(path: str) -> bool:
    return "/VMBUS:" in path or "/MSFT1000:" in path
