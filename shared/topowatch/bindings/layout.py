"""A node's cores as hwloc counts them, and the ranks bound to them."""

import re
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from topowatch.cpulist import MAX_CPUS, format_cpulist, parse_cpulist
from topowatch.errors import InputError
from topowatch.inventory import NumaNode, Processors


class Rank(Struct, frozen=True, kw_only=True):
    """What is not known is None. So is all of it for a rank that is not bound."""

    run: int = 0
    rank: int
    host: str | None = None
    sockets: tuple[int, ...] | None = None
    numa: tuple[int, ...] | None = None
    cores: tuple[int, ...] | None = None
    """In Open MPI's numbers."""
    hwthreads: tuple[int, ...] | None = None
    """In Open MPI's numbers, for a rank that is bound to hardware threads and not to whole cores."""
    cpus: tuple[int, ...] | None = None
    """In the operating system's numbers."""
    gpu: str | None = None

    @property
    def places(self) -> tuple[int, ...]:
        """What its threads can run on."""
        return self.cpus or self.hwthreads or self.cores or ()


class Layout:
    def __init__(self, processors: Processors | None) -> None:
        nodes = processors.numa_nodes if processors else ()
        if not nodes or not all(node.cores and node.socket is not None for node in nodes):
            raise InputError("the topology does not tell each NUMA node's socket and cores; give --shape")
        self.numa_nodes = sorted(nodes, key=lambda node: (node.socket, min(parse_cpulist(node.cpus), default=0)))
        self.sockets = sorted({node.socket or 0 for node in nodes})
        self.cores = [node for node in self.numa_nodes for _ in range(node.cores or 0)]
        """The NUMA node of each core."""

    @classmethod
    def of_shape(cls, shape: str) -> "Layout":
        """From sockets x NUMA nodes of each x cores of each, such as `2x4x24`."""
        found = re.fullmatch(r"([0-9]{1,4})x([0-9]{1,4})x([0-9]{1,4})", shape.lower().replace(" ", ""))
        sockets, per_socket, cores = map(int, found.groups()) if found else (0, 0, 0)
        if not 0 < sockets * per_socket * cores <= MAX_CPUS:
            raise InputError(f"{shape!r} is not a shape such as 2x4x24: sockets, NUMA nodes of each, cores of each")
        nodes = (
            NumaNode(node, format_cpulist(range(node * cores, (node + 1) * cores)), node // per_socket, cores)
            for node in range(sockets * per_socket)
        )
        return cls(Processors((), tuple(nodes)))

    @cached_property
    def cpus(self) -> dict[int, NumaNode]:
        """The NUMA node of each of the operating system's CPUs."""
        return {cpu: node for node in self.numa_nodes for cpu in parse_cpulist(node.cpus)}


def sockets_and_numa(nodes: Iterable[NumaNode]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    distinct = set(nodes)
    return tuple(sorted({node.socket or 0 for node in distinct})), tuple(sorted(node.id for node in distinct))
