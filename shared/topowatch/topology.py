"""A classified node, as `topowatch topo --json` prints it."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import Literal, get_args

from msgspec import Struct, field

from topowatch.errors import InputError
from topowatch.inventory import DmaSettings, NumaNode, PcieLink, Port, Vendor
from topowatch.problem import Problem

PathClass = Literal["direct-link", "link-hop", "pcie-switch", "pcie-host", "cross-numa", "cross-socket", "unknown"]
CLASSES: tuple[PathClass, ...] = get_args(PathClass)
"""Best first."""
RANK = {path_class: rank for rank, path_class in enumerate(CLASSES)}


class Device(Struct, frozen=True, kw_only=True):
    name: str
    slot: str
    """Its root complex and the ports that lead down to it, as in `2/01.0/00.0`; its name where no tree holds it."""
    pci: str | None = None
    pci_id: str | None = None
    numa: int | None = None
    socket: int | None = None
    cpus: str | None = None
    """The CPUs of its NUMA node."""
    switch: str | None = None
    """The name of the nearest PCIe switch above it."""
    link: PcieLink | None = None
    passthrough: bool = False


class Gpu(Device, frozen=True, kw_only=True):
    vendor: Vendor | None = None
    model: str | None = None
    memory_mib: int | None = None
    compute_units: int | None = None
    partitioned: bool = False
    links: int | None = None
    link_gbps: float | None = None
    fabric: Literal["ready", "pending", "failed"] | None = None
    listed: bool | None = None
    """Whether the vendor's tool sees it. None where no tool was asked, or where it need not."""


class Nic(Device, frozen=True, kw_only=True):
    ports: tuple[Port, ...] = ()
    software: bool = False
    gpudirect: bool | None = None


class Path(Struct, frozen=True):
    a: str
    b: str
    path_class: PathClass = field(name="class")
    code: str | None = None
    """The tool's own word. None where the PCI tree alone tells the class."""
    links: int | None = None
    gbps: float | None = None
    """What its narrowest link nominally carries in one direction."""
    assumed: bool = False
    """The input lacks what would confirm the class: a socket map, or which xGMI pairs are routed."""
    reverse_code: str | None = None
    """The better direction's code, where the two disagree."""
    p2p: bool | None = None
    direct_links_observed: bool = True
    """False where a direct link between two GPUs may exist unseen."""


class Topology(Struct, frozen=True, dict=True):
    sockets: int | None
    numa_nodes: tuple[NumaNode, ...]
    gpus: tuple[Gpu, ...]
    nics: tuple[Nic, ...]
    switches: tuple[Device, ...]
    paths: tuple[Path, ...]
    """Every GPU-GPU and GPU-NIC pair, once."""
    islands: tuple[tuple[str, ...], ...]
    """Sets of two or more GPUs that direct links join."""
    unobserved: tuple[str, ...] = ()
    """What no source told, of: direct-links, sockets, pcie-links, ports, acs, iommu."""
    findings: tuple[Problem, ...] = ()
    dma: DmaSettings | None = None
    acs_redirecting: tuple[str, ...] | None = None
    """The addresses of the ports whose ACS sends peer-to-peer traffic upwards."""

    @cached_property
    def _paths(self) -> dict[tuple[str, str], Path]:
        return {ends: path for path in self.paths for ends in ((path.a, path.b), (path.b, path.a))}

    @cached_property
    def _devices(self) -> dict[str, Device]:
        devices = (*self.switches, *reversed(self.nics), *self.gpus)
        return {d.pci: d for d in devices if d.pci} | {d.name: d for d in devices}

    def device(self, name_or_address: str) -> Device | None:
        return self._devices.get(name_or_address)

    def path(self, a: str, b: str) -> Path:
        """The path between a GPU and another GPU or a NIC, by their names."""
        try:
            return self._paths[a, b]
        except KeyError:
            raise InputError(f"there is no path between {a} and {b}") from None

    def group_class(self, gpus: Iterable[str]) -> PathClass | None:
        """The class of the worst pair among these GPUs. None for fewer than two."""
        classes = (self.path(a, b).path_class for a, b in combinations(dict.fromkeys(gpus), 2))
        return max(classes, key=RANK.__getitem__, default=None)
