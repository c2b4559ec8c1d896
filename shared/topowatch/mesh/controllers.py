"""Memory, storage and network controllers, from counts that were recorded while each was kept busy."""

from collections import Counter
from collections.abc import Sequence

from topowatch.errors import InputError
from topowatch.mesh.counts import ABSENT, Counts
from topowatch.mesh.cpus import MIN_CONTRAST, Port
from topowatch.mesh.grid import RNID, counts_on
from topowatch.mesh.layout import Controller, Mesh
from topowatch.mesh.traffic import traffic_on

MIN_FLITS = 1_000_000
MIN_SHARE_OF_BUSIEST = 0.25
MIN_SHARE_OF_CPU_TRAFFIC = 0.05
_RNID_DATA_FLITS = (0x4, 0x5)


def mark_controllers(meshes: Sequence[Mesh], kind: Controller, counts: Counts, idle: Counts) -> None:
    """Replace the marks of one kind. `idle` is what the I/O bridges would have counted with no workload."""
    flits = _memory_flits(meshes, counts) if kind == "memory" else _io_flits(meshes, counts, idle)
    busiest = max(flits.values(), default=0)
    lit = {port for port, count in flits.items() if count >= MIN_SHARE_OF_BUSIEST * busiest}
    others = max((count for port, count in flits.items() if port not in lit), default=0)
    if busiest < MIN_FLITS or min(flits[port] for port in lit) < MIN_CONTRAST * others:
        raise InputError(f"no port stands out as {kind}; record a longer or heavier load on an otherwise idle machine")
    for mesh in meshes:
        places = sorted(place for pmu, place in lit if pmu == mesh.pmu)
        mesh.controllers = {**mesh.controllers, kind: places}


def _memory_flits(meshes: Sequence[Mesh], counts: Counts) -> dict[Port, int]:
    """A memory controller has no events of its own: it is a busy port that holds nothing else."""
    flits, to_cpus = {}, 0
    for mesh in meshes:
        traffic, cpus = traffic_on(mesh, counts), set(mesh.cpus.values())
        if not cpus:
            raise InputError(f"the layout has no CPUs on arm_cmn_{mesh.pmu}, so their ports would pass for memory")
        for place in sorted(set(mesh.places()) - mesh.fixed_places()):
            count = traffic.to_port(place)
            if count is None:
                raise InputError(f"port {place} was not counted; record mxp_p{place.port}_dat_txflit_valid, for longer")
            if place in cpus:
                to_cpus += count
            else:
                flits[mesh.pmu, place] = count
    if sum(flits.values()) < MIN_SHARE_OF_CPU_TRAFFIC * to_cpus:
        raise InputError("the load hardly wrote to memory; record STREAM with arrays far larger than the caches")
    return flits


def _io_flits(meshes: Sequence[Mesh], counts: Counts, idle: Counts) -> dict[Port, int]:
    flits: Counter[Port] = Counter()
    for mesh in meshes:
        for event, count in counts_on(mesh, counts).items():
            if event.type == RNID and event.id in _RNID_DATA_FLITS and count != ABSENT:
                if count is None:
                    raise InputError(
                        f"the I/O bridge at {mesh.place_of(event.node)} was not counted; record for longer"
                    )
                flits[mesh.pmu, mesh.place_of(event.node)] += max(
                    0, count - round(MIN_CONTRAST * (idle.get(event) or 0))
                )
    if not flits:
        raise InputError("no counts of the I/O bridges; record rnid_txdat_flits and rnid_rxdat_flits")
    return flits
