"""Which GPUs a rank uses, and its share of the CPUs beside them. Every rank works the same division out alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from topowatch.cpulist import parse_cpulist
from topowatch.errors import InputError
from topowatch.inventory import Processors
from topowatch.placement.groups import Environ, working_gpus
from topowatch.placement.launch import Allocation, Launch, count_in
from topowatch.text import counted
from topowatch.topology import Gpu, Topology


class Seats(NamedTuple):
    gpus: Sequence[Gpu]
    """The GPUs of the node's ranks, as far as this rank can know them; one that ranks share stands once for each."""
    own: Sequence[int]
    """Which of those are this rank's."""
    unknown: int = 0
    """How many more there are, somewhere among the `others`."""
    others: Sequence[Gpu] = ()

    def most(self, where: Callable[[Gpu], bool]) -> int:
        return sum(map(where, self.gpus)) + min(self.unknown, sum(map(where, self.others)))


def seats_of(topology: Topology, visible: Sequence[str], launch: Launch, environ: Environ) -> Seats:
    by_name = {gpu.name: gpu for gpu in topology.gpus}
    gpus, everything = [by_name[name] for name in visible], working_gpus(topology)
    if not gpus:
        raise InputError("this node has no GPU")
    alone = launch.ranks == 1 and launch.launcher != "torchrun"
    per_task = launch.launcher == "srun" and len(gpus) == count_in(environ, "SLURM_GPUS_PER_TASK")
    if len(gpus) > 1 and not alone and not per_task:
        ranks = max(launch.ranks or len(gpus), launch.rank + 1)
        return Seats([gpus[rank % len(gpus)] for rank in range(ranks)], [launch.rank])
    # Each rank is shown only its own GPUs. The others' are known only where the ranks fill the node.
    total = (launch.ranks or 1) * len(gpus)
    if total == len(everything) and set(gpus) <= set(everything):
        return Seats(everything, [everything.index(gpu) for gpu in gpus])
    return Seats(gpus, range(len(gpus)), total - len(gpus), [gpu for gpu in everything if gpu not in gpus])


def cpus_for(
    seats: Seats, processors: Processors | None, allocation: Allocation, wanted: int, core_of: Callable[[int], int]
) -> frozenset[int]:
    """The rank's part of its GPU's NUMA node, or of the socket where that would leave a rank under `wanted` CPUs."""
    if not processors:
        raise InputError("this node's sockets are not known")
    if not allocation.shared:
        seats = Seats([seats.gpus[seat] for seat in seats.own], range(len(seats.own)))
    division = _Division(seats, processors, allocation.cpus, wanted / len(seats.own))
    chosen: list[int] = []
    for seat in seats.own:
        cpus, rivals = division.pool(seats.gpus[seat])
        cores: dict[int, list[int]] = {}
        for cpu in cpus:
            cores.setdefault(core_of(cpu), []).append(cpu)
        first, end = (len(cores) * (rivals.index(seat) + edge) // len(rivals) for edge in (0, 1))
        chosen += (cpu for core in list(cores.values())[first : max(end, first + 1)] for cpu in core)
    return frozenset(chosen)


class _Division:
    def __init__(self, seats: Seats, processors: Processors, allowed: frozenset[int], wanted: float) -> None:
        self._seats, self._wanted = seats, wanted
        self._even_share = len(allowed) / (len(seats.gpus) + seats.unknown)
        self._sockets = [parse_cpulist(cpus) & allowed for cpus in processors.sockets]
        self._numa_nodes: dict[int | None, frozenset[int]] = {
            node.id: parse_cpulist(node.cpus) & allowed for node in processors.numa_nodes
        }

    def pool(self, gpu: Gpu) -> tuple[list[int], list[int]]:
        """The CPUs to divide, and the seats to divide them among, both in the order of their NUMA nodes."""
        socket, gpus = self._socket(gpu), self._seats.gpus
        if socket is None:
            raise InputError(f"the socket of {gpu.name} is not known")
        cpus = self._sockets[socket]
        crowd = self._seats.most(lambda other: self._socket(other) == socket)
        # Ranks crowded onto a few near CPUs lose more than they would across sockets.
        if len(cpus) / crowd < min(self._wanted, self._even_share / 2):
            raise InputError(
                f"the job has {counted(len(cpus), 'CPU')} on the socket of {gpu.name}; "
                "under Slurm, ask for --gres-flags=enforce-binding"
            )
        rivals = [seat for seat, other in enumerate(gpus) if self._socket(other) == socket]
        if all(self._has_room(gpus[seat].numa) for seat in rivals):
            return sorted(self._numa_nodes[gpu.numa]), [seat for seat in rivals if gpus[seat].numa == gpu.numa]
        numa_of = {cpu: node or 0 for node, members in self._numa_nodes.items() for cpu in members}
        rivals.sort(key=lambda seat: gpus[seat].numa or 0)
        return sorted(cpus, key=lambda cpu: (numa_of.get(cpu, 0), cpu)), rivals

    def _has_room(self, numa: int | None) -> bool:
        return len(self._numa_nodes.get(numa, ())) >= self._wanted * self._seats.most(lambda gpu: gpu.numa == numa)

    def _socket(self, gpu: Gpu) -> int | None:
        return 0 if len(self._sockets) == 1 else gpu.socket
