"""What the tools said about one node, a section for each source.

An inventory holds no judgement, no identifier and nothing volatile, so like nodes hash alike. `None` always means
"not known", never "absent" or "off".
"""

from typing import Annotated, Literal

from msgspec import Meta

from topowatch.fields import (
    MAX_GPUS,
    MAX_NICS,
    Count,
    CpuList,
    FreeText,
    Keyword,
    PciAddress,
    PciId,
    Quantity,
    Record,
)

Vendor = Literal["nvidia", "amd", "intel"]
GPU_VENDORS: dict[str, Vendor] = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
PortState = Literal["active", "down", "init", "armed"]


class Machine(Record, frozen=True):
    model: FreeText | None = None
    cpu_model: FreeText | None = None
    virtual: bool = False


class NumaNode(Record, frozen=True):
    id: Count
    cpus: CpuList
    socket: Count | None = None
    """An index into `Processors.sockets`. None where the node spans sockets."""
    cores: Count | None = None


class Processors(Record, frozen=True):
    sockets: Annotated[tuple[CpuList, ...], Meta(max_length=1024)]
    """The CPUs of each socket, in the order of the package ids."""
    numa_nodes: Annotated[tuple[NumaNode, ...], Meta(max_length=1024)] = ()
    """Only those that have CPUs."""


class PcieLink(Record, frozen=True):
    """Speeds are in GT/s. A maximum is what both ends allow."""

    width: Count | None = None
    speed: Quantity | None = None
    """Left out where it may be a GPU's idle downshift."""
    max_width: Count | None = None
    max_speed: Quantity | None = None


class PciFunction(Record, frozen=True):
    address: PciAddress
    role: Literal["gpu", "nic", "nvswitch", "bridge"]
    root: Count
    """Its root complex, counted in address order over all that the machine has."""
    parent: PciAddress | None = None
    id: PciId | None = None
    numa: Count | None = None
    link: PcieLink | None = None
    """The link above it. Only a link's lower end has one: an endpoint or a switch's upstream port."""
    passthrough: bool = False
    """Handed to a virtual machine, so the host's tools do not see it."""


class PciTree(Record, frozen=True):
    """GPUs, network adapters and NVSwitches, and the bridges above them. No virtual functions."""

    functions: Annotated[tuple[PciFunction, ...], Meta(max_length=4096)] = ()
    roots: Count = 0
    excluded: Annotated[tuple[PciAddress, ...], Meta(max_length=1024)] = ()
    """Functions that are there but were not read, by the operator's wish or because reading failed. They stand in
    `functions` with their place alone where their role is known."""


class Port(Record, frozen=True):
    number: Count
    state: PortState | None = None
    """None also while a port may still be coming up after boot."""
    gbps: Quantity | None = None
    """The rate of an active port."""
    layer: Literal["infiniband", "ethernet", "slingshot", "efa"] | None = None


class Adapter(Record, frozen=True):
    """An RDMA, Slingshot or EFA device, or a network interface that a topology file names."""

    name: FreeText
    pci: PciAddress | None = None
    numa: Count | None = None
    """Only where no PCI function tells it."""
    ports: Annotated[tuple[Port, ...], Meta(max_length=16)] = ()
    software: bool = False
    """Soft-RoCE or the like, which no nominal rate applies to."""
    gpudirect: bool | None = None


class ListedGpu(Record, frozen=True):
    """One GPU as one tool lists it. Tiles are folded into their GPU, and so are partitions but in a lone capture."""

    name: FreeText
    pci: PciAddress | None = None
    numa: Count | None = None
    cpus: CpuList | None = None
    """Its CPU affinity in a capture. The agent leaves it out, since it follows the caller's cgroup."""
    model: FreeText | None = None
    memory_mib: Count | None = None
    compute_units: Count | None = None
    partitioned: bool = False
    """MIG or compute partitioning is on, so the tool may hide its direct links."""
    links: Count | None = None
    """How many of its NVLinks or xGMI links are up."""
    link_gbps: Quantity | None = None
    """What one of them carries in one direction."""
    fabric: Literal["ready", "pending", "failed"] | None = None
    """Registration with the fabric manager. None where there is none, and just after boot."""


class Cell(Record, frozen=True):
    """What a tool says of the way from the GPU `a` to the GPU or NIC `b`, both by name."""

    a: FreeText
    b: FreeText
    code: FreeText
    """The tool's own word: NV18, PIX, SYS, XGMI, PCIE, XL8. From topology files also `HOP`, a chain of direct links,
    and `XGMI?`, which may be direct or routed."""
    links: Count | None = None
    """The number of direct links, where the code does not hold it."""
    weight: Count | None = None
    """KFD's weight, which tells routed xGMI from direct."""
    gbps: Quantity | None = None
    """What the direct links carry together in one direction."""
    p2p: bool | None = None


class GpuListing(Record, frozen=True):
    """The GPUs, and the ways between them, according to one tool or file."""

    tool: Keyword
    vendor: Vendor | None = None
    gpus: Annotated[tuple[ListedGpu, ...], Meta(max_length=MAX_GPUS)] = ()
    nics: Annotated[tuple[FreeText, ...], Meta(max_length=MAX_NICS)] = ()
    cells: Annotated[tuple[Cell, ...], Meta(max_length=MAX_GPUS * (MAX_GPUS + MAX_NICS))] = ()
    """A pair may have a cell in each direction."""
    sees_direct_links: bool = True
    """Whether two listed GPUs with no cell between them are known to have no direct link."""
    complete: bool = True
    """Whether every working GPU of the vendor is listed. A job's dump, or a tool run inside a job, lists only some."""


class DmaSettings(Record, frozen=True):
    iommu: Literal["off", "passthrough", "translated"] | None = None
    peer_memory: Literal["module", "dma-buf", "none"] | None = None
    """How an RDMA adapter can reach GPU memory."""


class AcsPort(Record, frozen=True):
    address: PciAddress
    redirects: bool


class MeshLayout(Record, frozen=True):
    """Where the CPUs sit on one Arm CMN mesh."""

    size: tuple[Count, Count]
    cpus: Annotated[tuple[tuple[Count, Count, Count, Count], ...], Meta(max_length=4096)]
    """CPU number, x, y and port."""


class Inventory(Record, frozen=True):
    machine: Machine | None = None
    processors: Processors | None = None
    pci: PciTree | None = None
    adapters: Annotated[tuple[Adapter, ...], Meta(max_length=MAX_NICS)] | None = None
    listings: Annotated[tuple[GpuListing, ...], Meta(max_length=8)] = ()
    """Where two describe one GPU or pair, the earlier counts and the later fills its gaps."""
    dma: DmaSettings | None = None
    acs: Annotated[tuple[AcsPort, ...], Meta(max_length=4096)] | None = None
    meshes: Annotated[tuple[MeshLayout, ...], Meta(max_length=16)] | None = None
