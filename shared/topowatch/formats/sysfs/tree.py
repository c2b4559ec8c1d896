"""A saved copy of a machine's `sys/`."""

from pathlib import Path

from topowatch.errors import InputError
from topowatch.formats.kfd import read_kfd
from topowatch.formats.sysfs.adapters import read_adapters
from topowatch.formats.sysfs.dma import read_dma
from topowatch.formats.sysfs.machine import read_machine
from topowatch.formats.sysfs.pci import read_pci
from topowatch.formats.sysfs.processors import read_processors
from topowatch.inventory import Inventory


def read_sysfs(root: Path) -> Inventory:
    """All that the files tell, below a folder that holds `sys/` and perhaps `proc/`."""
    if not (root / "sys").is_dir():
        raise InputError(f"{root}: holds no sys/ folder; give the folder above a saved sys/")
    processors, pci, adapters, kfd = read_processors(root), read_pci(root), read_adapters(root), read_kfd(root)
    if not (processors or pci or adapters or kfd or (root / "sys/devices/system/cpu/cpu0").is_dir()):
        raise InputError(f"{root}: sys/ shows no CPUs, PCI tree or adapters; save it with its symbolic links")
    listings = (kfd,) if kfd else ()
    return Inventory(read_machine(root), processors, pci, adapters, listings, read_dma(root, pci, adapters))
