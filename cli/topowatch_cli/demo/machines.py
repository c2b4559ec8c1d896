"""Inventories of simulated machines: a few usual models, any other size, and the faults that befall them."""

from collections.abc import Callable, Iterator
from itertools import permutations, product
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from topowatch.formats.direct_links import SWITCH, Links, nvlink_cells, xgmi_cells
from topowatch.inventory import (
    GPU_VENDORS,
    AcsPort,
    Adapter,
    Cell,
    DmaSettings,
    GpuListing,
    Inventory,
    ListedGpu,
    Machine,
    NumaNode,
    PcieLink,
    PciFunction,
    PciTree,
    Port,
    Processors,
)

SOCKETS = 2
BUSES_PER_ROOT = 32
_ROOT_PORT_ID, _SWITCH_ID = "8086:352a", "1000:c030"
_NIC_IDS = {100: "15b3:1017", 200: "15b3:101b", 400: "15b3:1021"}
_MI250_LINKS = {4: ("01", "23", "45", "67"), 2: ("06", "24"), 1: ("02", "13", "15", "37", "46", "57")}
"""The pairs of dies on one board, by their number of links."""


class GpuType(NamedTuple):
    name: str
    pci_id: str
    memory_mib: int
    wiring: Literal["nvswitch", "bridged-pairs", "full-mesh", "mi250-mesh"]
    links: int
    """To the NVSwitches, over the bridge, or to each peer of a full mesh."""
    link_gbps: float
    compute_units: int | None = None
    """NVIDIA's tool does not tell."""


class Model(Struct, frozen=True):
    """A two-socket machine. `msgspec.structs.replace` makes other sizes and configurations of it."""

    name: str
    cpu: str
    cores_per_socket: int
    gpu: GpuType | None = None
    gpus: int = 8
    nics: int = 8
    switches: int = 8
    """PCIe switches, over which GPUs and NICs are spread evenly, up to 29 on each. With one device it is a bridge."""
    numa_per_socket: int = 1
    pcie_speed: float = 32.0
    nic_gbps: int = 400


_XEON, _GENOA = "Intel(R) Xeon(R) Platinum 8480+", "AMD EPYC 9654 96-Core Processor"
_MILAN, _SKYLAKE = "AMD EPYC 7763 64-Core Processor", "Intel(R) Xeon(R) Platinum 8168 CPU @ 2.70GHz"
_H100 = GpuType("NVIDIA H100 80GB HBM3", "10de:2330", 81559, "nvswitch", 18, 212.5)
_A100 = GpuType("NVIDIA A100 80GB PCIe", "10de:20b5", 81920, "bridged-pairs", 12, 200.0)
_V100 = GpuType("Tesla V100-SXM3-32GB", "10de:1db8", 32768, "nvswitch", 6, 206.2)
_MI300X = GpuType("AMD Instinct MI300X", "1002:74a1", 196592, "full-mesh", 1, 512.0, 304)
_MI250 = GpuType("AMD Instinct MI250", "1002:740c", 65520, "mi250-mesh", 0, 400.0, 104)

H100 = Model("8x H100", _XEON, 56, _H100)
A100_PCIE = Model("8x A100 PCIe", _MILAN, 64, _A100, nics=2, switches=4, pcie_speed=16.0, nic_gbps=200)
V100_16 = Model("16x V100", _SKYLAKE, 24, _V100, gpus=16, pcie_speed=8.0, nic_gbps=100)
MI300X = Model("8x MI300X", _GENOA, 96, _MI300X)
MI250 = Model("4x MI250", _MILAN, 64, _MI250, nics=4, switches=4, pcie_speed=16.0, nic_gbps=200)
NO_GPU = Model("no GPU", _MILAN, 64, gpus=0, nics=2, switches=2, pcie_speed=16.0, nic_gbps=200)


def build(model: Model) -> Inventory:
    """What the agent would read on a healthy machine of this model."""
    functions = tuple(function for root in range(model.switches) for function in _root_complex(model, root))
    gpus, nics = ([f for f in functions if f.role == role] for role in ("gpu", "nic"))
    port = Port(1, "active", float(model.nic_gbps), "infiniband")
    return Inventory(
        machine=Machine(f"simulated {model.name}", model.cpu),
        processors=_processors(model),
        pci=PciTree(functions, model.switches),
        adapters=tuple(Adapter(f"mlx5_{index}", nic.address, ports=(port,)) for index, nic in enumerate(nics)),
        listings=(_listing(model.gpu, gpus, nics),) if model.gpu else (),
        dma=DmaSettings("passthrough", "dma-buf"),
        acs=tuple(AcsPort(f.address, False) for f in functions if f.role == "bridge" and not f.link),
    )


def lose_nvlink(inventory: Inventory, gpu: str) -> Inventory:
    """One of the GPU's links to the NVSwitches goes down."""
    (listing,) = inventory.listings
    left = next(one.links or 0 for one in listing.gpus if one.name == gpu) - 1
    gpus = tuple(replace(one, links=left) if one.name == gpu else one for one in listing.gpus)
    cells = tuple(
        replace(cell, code=f"NV{min(left, int(cell.code[2:]))}")
        if gpu in (cell.a, cell.b) and cell.code.startswith("NV")
        else cell
        for cell in listing.cells
    )
    return replace(inventory, listings=(replace(listing, gpus=gpus, cells=cells),))


def narrow_link(inventory: Inventory, device: str, width: int = 8) -> Inventory:
    """A GPU's or NIC's PCIe link trains to fewer lanes."""
    assert inventory.pci
    address = _address(inventory, device)
    functions = tuple(
        replace(f, link=replace(f.link, width=width)) if f.link and f.address == address else f
        for f in inventory.pci.functions
    )
    return replace(inventory, pci=replace(inventory.pci, functions=functions))


def lose_device(inventory: Inventory, device: str) -> Inventory:
    """A GPU or NIC is gone from the bus. As after a reboot, the later ones of its kind move up a number."""
    assert inventory.pci
    address = _address(inventory, device)
    adapters = [adapter for adapter in inventory.adapters or () if adapter.name != device]
    gpus = [gpu for listing in inventory.listings for gpu in listing.gpus if gpu.name != device]
    names = {a.name: f"mlx5_{n}" for n, a in enumerate(adapters)} | {g.name: f"GPU{n}" for n, g in enumerate(gpus)}
    listings = (
        replace(
            listing,
            gpus=tuple(replace(gpu, name=names[gpu.name]) for gpu in gpus),
            nics=tuple(names[nic] for nic in listing.nics if nic != device),
            cells=tuple(replace(c, a=names[c.a], b=names[c.b]) for c in listing.cells if device not in (c.a, c.b)),
        )
        for listing in inventory.listings
    )
    return replace(
        inventory,
        pci=replace(inventory.pci, functions=tuple(f for f in inventory.pci.functions if f.address != address)),
        adapters=tuple(replace(adapter, name=names[adapter.name]) for adapter in adapters),
        listings=tuple(listings),
    )


def port_down(inventory: Inventory, nic: str) -> Inventory:
    down = (Port(1, "down", layer="infiniband"),)
    adapters = (
        replace(adapter, ports=down) if adapter.name == nic else adapter for adapter in inventory.adapters or ()
    )
    return replace(inventory, adapters=tuple(adapters))


def lose_vendor_tool(inventory: Inventory) -> Inventory:
    return replace(inventory, listings=())


def _address(inventory: Inventory, device: str) -> str | None:
    gpus = {gpu.name: gpu.pci for listing in inventory.listings for gpu in listing.gpus}
    return (gpus | {adapter.name: adapter.pci for adapter in inventory.adapters or ()})[device]


def _processors(model: Model) -> Processors:
    def cpus(part: int, cores: int) -> str:
        firsts = (part * cores, part * cores + SOCKETS * model.cores_per_socket)
        return ",".join(f"{first}-{first + cores - 1}" for first in firsts)

    cores, count = model.cores_per_socket // model.numa_per_socket, SOCKETS * model.numa_per_socket
    return Processors(
        tuple(cpus(socket, model.cores_per_socket) for socket in range(SOCKETS)),
        tuple(NumaNode(node, cpus(node, cores), node // model.numa_per_socket, cores) for node in range(count)),
    )


def _root_complex(model: Model, root: int) -> Iterator[PciFunction]:
    domain, first_bus = divmod(root * BUSES_PER_ROOT, 256)
    numa = root * SOCKETS * model.numa_per_socket // model.switches
    link = PcieLink(16, model.pcie_speed, 16, model.pcie_speed)

    def address(bus: int, device: int = 0) -> str:
        return f"{domain:04x}:{first_bus + bus:02x}:{device:02x}.0"

    def share(count: int) -> int:
        return sum(index * model.switches // count == root for index in range(count))

    cards: list[tuple[Literal["gpu", "nic"], str, PcieLink]] = []
    if model.gpu:
        cards += [("gpu", model.gpu.pci_id, replace(link, speed=None))] * share(model.gpus)
    cards += [("nic", _NIC_IDS[model.nic_gbps], link)] * share(model.nics)
    if 3 + len(cards) > BUSES_PER_ROOT:
        raise ValueError(f"{model.gpus} GPUs and {model.nics} NICs need more switches than {model.switches}")
    if cards:
        yield PciFunction(address(0, 1), "bridge", root, None, _ROOT_PORT_ID, numa)
        yield PciFunction(address(1), "bridge", root, address(0, 1), _SWITCH_ID, numa, link)
    for port, (role, pci_id, own_link) in enumerate(cards):
        yield PciFunction(address(2, port), "bridge", root, address(1), _SWITCH_ID, numa)
        yield PciFunction(address(3 + port), role, root, address(2, port), pci_id, numa, own_link)


def _listing(kind: GpuType, gpus: list[PciFunction], nics: list[PciFunction]) -> GpuListing:
    vendor = GPU_VENDORS[kind.pci_id[:4]]
    named = {f"GPU{index}": gpu for index, gpu in enumerate(gpus)}
    links = _links(kind, len(gpus))
    listed = tuple(
        ListedGpu(
            name,
            gpu.address,
            gpu.numa,
            model=kind.name,
            memory_mib=kind.memory_mib,
            compute_units=kind.compute_units,
            links=sum(links[name].values()),
            link_gbps=kind.link_gbps,
        )
        for name, gpu in named.items()
    )
    if vendor == "amd":
        cells = _cells(named, {}, xgmi_cells(links), lambda a, b: "PCIE")
        return GpuListing("kfd", vendor, listed, cells=cells)
    adapters = {f"mlx5_{index}": nic for index, nic in enumerate(nics)}
    cells = _cells(named, adapters, nvlink_cells(links), _nvidia_code)
    return GpuListing("nvidia-smi", vendor, listed, tuple(adapters), cells)


def _links(kind: GpuType, count: int) -> Links:
    def between(a: int, b: int) -> int:
        if kind.wiring == "mi250-mesh":
            pair = f"{min(a, b) % 8}{max(a, b) % 8}" if a // 8 == b // 8 else ""
            return next((links for links, pairs in _MI250_LINKS.items() if pair in pairs), 0)
        return kind.links if kind.wiring == "full-mesh" or a // 2 == b // 2 else 0

    if kind.wiring == "nvswitch":
        return {f"GPU{a}": {SWITCH: kind.links} for a in range(count)}
    return {f"GPU{a}": {f"GPU{b}": n for b in range(count) if a != b and (n := between(a, b))} for a in range(count)}


def _cells(
    gpus: dict[str, PciFunction],
    nics: dict[str, PciFunction],
    direct: Iterator[Cell],
    pcie_code: Callable[[PciFunction, PciFunction], str],
) -> tuple[Cell, ...]:
    linked, devices = {(cell.a, cell.b): cell for cell in direct}, gpus | nics
    pairs = (*permutations(gpus, 2), *product(gpus, nics))
    return tuple(linked.get((a, b)) or Cell(a, b, pcie_code(devices[a], devices[b])) for a, b in pairs)


def _nvidia_code(a: PciFunction, b: PciFunction) -> str:
    return "PIX" if a.root == b.root else "NODE" if a.numa == b.numa else "SYS"
