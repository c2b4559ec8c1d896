"""What a node is made of, in words that hold no name, index or bus number, so that like nodes read alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import structs

from topowatch.inventory import DmaSettings, Port
from topowatch.problem import Problem, signature_of
from topowatch.text import counted
from topowatch.topology import Device, Gpu, Nic, Path, Topology
from topowatch.wire import Versions

UNKNOWN, NONE = "unknown", "none"
WIRING = "wiring"
TIMES = "\N{MULTIPLICATION SIGN}"
PATH_TRAITS = ("GPU-GPU paths", "GPU-NIC paths", "islands")
_VERSION_NAMES = {
    "bios": "BIOS",
    "gpu_driver": "GPU driver",
    "gpu_firmware": "GPU firmware",
    "nic_firmware": "NIC firmware",
}
_REFINEMENTS = 3
Traits = dict[str, str]


def traits_of(topology: Topology) -> Traits:
    """Every topology has the same keys, in the same order."""
    gpus, nics = topology.gpus, topology.nics
    names = {gpu.name for gpu in gpus}
    islands = [f"{len(island)} GPUs" for island in topology.islands]
    return {
        "sockets": str(topology.sockets or UNKNOWN),
        "NUMA nodes": str(len(topology.numa_nodes) or UNKNOWN),
        "GPUs": str(len(gpus)),
        **_tallies("GPU", map(gpu_traits, gpus), gpu_traits(Gpu(name="", slot=""))),
        "GPUs per NUMA node": _spread(gpus),
        "NICs": str(len(nics)),
        **_tallies("NIC", map(nic_traits, nics), nic_traits(Nic(name="", slot=""))),
        "NICs per NUMA node": _spread(nics),
        "switch PCIe link": tally(map(link_text, topology.switches)),
        "islands": UNKNOWN if not islands and "direct-links" in topology.unobserved else tally(islands),
        "GPU-GPU paths": tally(path_text(path) for path in topology.paths if path.b in names),
        "GPU-NIC paths": tally(path_text(path) for path in topology.paths if path.b not in names),
        WIRING: f"pattern {_wiring(topology)[:6]}",
        **_settings(topology),
        "faults": "; ".join(sorted(map(_fault_text, topology.findings))) or NONE,
        "not observed": ", ".join(topology.unobserved) or NONE,
    }


def gpu_traits(gpu: Gpu) -> Traits:
    states = {
        "passed through": gpu.passthrough,
        "partitioned": gpu.partitioned,
        "not listed by its driver": gpu.listed is False,
        f"fabric {gpu.fabric}": gpu.fabric in ("pending", "failed"),
    }
    return {
        "model": gpu.model or gpu.pci_id or UNKNOWN,
        "memory": gib(gpu.memory_mib) if gpu.memory_mib else UNKNOWN,
        "compute units": str(gpu.compute_units or UNKNOWN),
        "PCIe link": link_text(gpu),
        "direct links": UNKNOWN if gpu.links is None else str(gpu.links),
        "state": ", ".join(state for state, holds in states.items() if holds) or ("normal" if gpu.listed else UNKNOWN),
    }


def nic_traits(nic: Nic) -> Traits:
    return {
        "model": nic.pci_id or ("software" if nic.software else UNKNOWN),
        "ports": " + ".join(map(_port_text, nic.ports)) or UNKNOWN,
        "PCIe link": link_text(nic),
        "GPUDirect": {True: "yes", False: "no", None: UNKNOWN}[nic.gpudirect],
    }


def link_text(device: Device) -> str:
    """A speed that was left out may be an idle downshift, which is no difference."""
    if not (link := device.link):
        return UNKNOWN
    width = f"x{link.width}" if link.width else link.max_width and f"max x{link.max_width}"
    speed = link.speed or link.max_speed
    return " ".join(part for part in (width, speed and f"{speed:g} GT/s") if part) or UNKNOWN


def path_text(path: Path) -> str:
    details = [
        path.links and counted(path.links, "link"),
        path.path_class == UNKNOWN and path.code,
        path.p2p is False and "no P2P",
    ]
    told = ", ".join(detail for detail in details if detail)
    may_be_linked = not path.direct_links_observed and path.path_class != UNKNOWN
    return path.path_class + " or better" * may_be_linked + (f" ({told})" if told else "")


def tally(values: Iterable[str]) -> str:
    """How many have each value, the commonest first."""
    counts = sorted(Counter(values).items(), key=lambda item: (-item[1], item[0]))
    if [value for value, _ in counts] == [UNKNOWN]:
        return UNKNOWN
    return ", ".join(f"{count}{TIMES} {value}" for value, count in counts) or NONE


def gib(mib: int) -> str:
    return f"{mib / 1024:,.0f} GiB"


def version_traits(versions: Versions) -> dict[str, str | None]:
    return {_VERSION_NAMES.get(name, name): version for name, version in structs.asdict(versions).items()}


def _settings(topology: Topology) -> Traits:
    dma, acs = topology.dma or DmaSettings(), topology.acs_redirecting
    return {
        "ACS redirection": UNKNOWN if acs is None else f"on at {counted(len(acs), 'port')}" if acs else "off",
        "IOMMU": dma.iommu or UNKNOWN,
        # A module and dma-buf do the same job.
        "peer memory": {None: UNKNOWN, "none": "missing"}.get(dma.peer_memory, "available"),
    }


def _fault_text(fault: Problem) -> str:
    return fault.summary.removeprefix(f"{', '.join(fault.devices)}: ")


def _tallies(role: str, devices: Iterable[Traits], blank: Traits) -> Traits:
    """A value that all devices have stands alone, so that one lost device is not a difference in every row."""
    described = list(devices)
    columns = {f"{role} {name}": [traits[name] for traits in described] for name in blank}
    return {name: values[0] if len(set(values)) == 1 else tally(values) for name, values in columns.items()}


def _spread(devices: Iterable[Device]) -> str:
    counts = Counter(device.numa for device in devices)
    if None in counts:
        return UNKNOWN
    return " + ".join(map(str, sorted(counts.values(), reverse=True))) or NONE


def _port_text(port: Port) -> str:
    speed = f"{port.gbps:g} Gb/s" if port.gbps and port.state in ("active", None) else port.state or UNKNOWN
    return f"{speed} {port.layer}" if port.layer else speed


def _wiring(topology: Topology) -> str:
    """Colour refinement: the same under any renumbering, and never a search, which symmetry would make factorial."""
    linked: dict[str, set[str]] = defaultdict(set)
    for path in topology.paths:
        if path.path_class == "direct-link":
            linked[path.a].add(path.b)
            linked[path.b].add(path.a)
    edges: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in topology.paths:
        # Shared neighbours tell apart most meshes in which every GPU has as many links as any other.
        label = f"{path_text(path)} {len(linked[path.a] & linked[path.b])}"
        edges[path.a].append((label, path.b))
        edges[path.b].append((label, path.a))
    colours = {nic.name: "nic" for nic in topology.nics} | {gpu.name: "gpu" for gpu in topology.gpus}
    for _ in range(_REFINEMENTS):
        colours = {
            name: signature_of(colour, sorted(label + colours[peer] for label, peer in edges[name]))
            for name, colour in colours.items()
        }
    return signature_of(sorted(colours.values()))
