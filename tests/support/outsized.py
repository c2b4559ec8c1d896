"""Inventories as large and as symmetric as the limits allow. No machine is like them."""

from itertools import permutations

from topowatch.fields import MAX_GPUS, MAX_NICS
from topowatch.inventory import (
    Adapter,
    Cell,
    GpuListing,
    Inventory,
    ListedGpu,
    Machine,
    PcieLink,
    PciFunction,
    PciTree,
    Port,
)


def address(number):
    return f"{number // 256:04x}:{number % 256:02x}:00.0"


def outsized(gpus=MAX_GPUS, nics=MAX_NICS, *, nvswitches=0, depth=2, width=16, joined=lambda a, b: True, model="m"):
    """A virtual machine, so it is compared up to relabelling. All devices hang beneath one chain of bridges."""
    link = PcieLink(width, 32, 16, 32)
    roles = ["bridge"] * depth + ["gpu"] * gpus + ["nic"] * nics + ["nvswitch"] * nvswitches
    functions = tuple(
        PciFunction(address(n), role, 0, address(min(n, depth) - 1) if n else None, "10de:2330", 0, link)
        for n, role in enumerate(roles)
    )
    listed = tuple(ListedGpu(f"GPU{n}", address(depth + n)) for n in range(gpus))
    cells = (Cell(f"GPU{a}", f"GPU{b}", "NV2" if joined(a, b) else "PIX") for a, b in permutations(range(gpus), 2))
    return Inventory(
        machine=Machine(model, "Intel", virtual=True),
        pci=PciTree(functions, roots=1),
        adapters=tuple(Adapter(f"nic{n}", address(depth + gpus + n), ports=(Port(1, "active"),)) for n in range(nics)),
        listings=(GpuListing("nvidia-smi", "nvidia", listed, cells=tuple(cells)),),
    )


def rings(size):
    """For `joined`: every GPU has two neighbours, so only a search tells one size of ring from another."""
    return lambda a, b: a // size == b // size and (a - b) % size in (1, size - 1)
