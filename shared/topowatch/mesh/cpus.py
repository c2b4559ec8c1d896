"""Where CPUs sit, from the ports that light up while two of them pass a cache line back and forth."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from topowatch.errors import InputError
from topowatch.mesh.counts import Counts
from topowatch.mesh.layout import Mesh, Place
from topowatch.mesh.traffic import traffic_on

MIN_CONTRAST = 2.0
MAX_IMBALANCE = 3.0
Port = tuple[int, Place]
"""A PMU's number, and a place on its mesh."""
Pair = tuple[int, int]


class UnclearCountsError(InputError):
    """The counts do not single out two ports. Another try on a quieter machine may."""


def hot_ports(meshes: Sequence[Mesh], counts: Counts) -> frozenset[Port]:
    """The two ports that stand out. Those of fixed nodes are passed over, since I/O can be as busy as a ping-pong."""
    ranked = []
    for mesh in meshes:
        traffic = traffic_on(mesh, counts)
        for place in sorted(set(mesh.places()) - mesh.fixed_places()):
            flits = traffic.to_port(place)
            if flits is None:
                raise UnclearCountsError(f"port {place} was not counted")
            ranked.append((flits, (mesh.pmu, place)))
    ranked.sort(reverse=True)
    if len(ranked) < 3:
        raise InputError("fewer than three ports that could hold a CPU were counted")
    contrast = ranked[1][0] / max(ranked[2][0], 1)
    if contrast < MIN_CONTRAST:
        raise UnclearCountsError(
            f"weak contrast: the second busiest port has {contrast:.2f} times the flits of the third, "
            f"and {MIN_CONTRAST:g} times are needed"
        )
    if ranked[0][0] > MAX_IMBALANCE * ranked[1][0]:
        raise UnclearCountsError("one port stands out alone, where a ping-pong keeps two equally busy")
    return frozenset(port for _, port in ranked[:2])


def locate_cpus(runs: Mapping[Pair, frozenset[Port]]) -> dict[int, Port]:
    """A CPU's port is the one common to all of its runs; in each of them, the other port is its partner's."""
    lit = defaultdict(list)
    for pair, ports in runs.items():
        for cpu in pair:
            lit[cpu].append(ports)
    possible = {cpu: frozenset.intersection(*ports) for cpu, ports in lit.items()}
    settled = {cpu: ports for cpu, ports in possible.items() if len(ports) == 1}
    for (first, second), ports in runs.items():
        possible[first] &= ports - settled.get(second, frozenset())
        possible[second] &= ports - settled.get(first, frozenset())
    for cpu, ports in sorted(possible.items(), key=lambda item: len(item[1])):
        if not ports:
            raise InputError(f"the runs of CPU {cpu} have no port in common; other work disturbed them")
        if len(ports) > 1:
            raise InputError(f"CPU {cpu} is at one of two ports; it takes CPUs on three ports to tell which")
    return {cpu: port for cpu, (port,) in possible.items()}
