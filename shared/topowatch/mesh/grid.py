"""A mesh's size and fixed nodes, from the node ids at which the driver accepts an event."""

from collections import defaultdict
from itertools import product
from typing import get_args

from topowatch.errors import InputError
from topowatch.mesh.counts import ABSENT, Counts
from topowatch.mesh.layout import MAX_SIDE, Mesh, NodeIdBits, NodeKind, Place

# The node types of Linux's drivers/perf/arm-cmn.c. HN-S is the cache home of newer parts.
CROSSPOINT, RNID = 0x6, 0xA
NODE_KINDS: dict[int, NodeKind] = {
    0x5: "hnf",
    0x200: "hnf",
    0x4: "hni",
    RNID: "rnid",
    0x100: "gateway",
    0x103: "gateway",
}
CROSSPOINT_IDS = range(0, 1 << 11, 8)


def find_meshes(probe: Counts, size: tuple[int, int] | None, node_id_bits: NodeIdBits | None) -> list[Mesh]:
    """One empty mesh for each PMU. `size` and `node_id_bits` choose among those that have the accepted ids."""
    accepted = defaultdict(set)
    for event, count in probe.items():
        if event.type == CROSSPOINT and count != ABSENT:
            accepted[event.pmu].add(event.node)
    if not accepted:
        raise InputError("no crosspoint accepted an event, so there is no mesh to map")
    return [_fitting_mesh(pmu, ids, size, node_id_bits) for pmu, ids in sorted(accepted.items())]


def fixed_nodes(mesh: Mesh, probe: Counts) -> dict[NodeKind, list[Place]]:
    found = defaultdict(set)
    for event, count in counts_on(mesh, probe).items():
        if event.type in NODE_KINDS and count != ABSENT:
            found[NODE_KINDS[event.type]].add(mesh.place_of(event.node))
    return {kind: sorted(places) for kind, places in sorted(found.items())}


def counts_on(mesh: Mesh, counts: Counts) -> Counts:
    """One mesh's counts. Each event must have been tried at all its crosspoints, and found no other."""
    own = {event: count for event, count in counts.items() if event.pmu == mesh.pmu}
    crosspoints = {mesh.crosspoint_id(x, y) for x, y in mesh.crosspoints()}
    tried = defaultdict(set)
    for event, count in own.items():
        tried[event.type, event.id].add(event.node & ~7)
        if count != ABSENT and event.node & ~7 not in crosspoints:
            raise InputError(f"node {event.node:#x} is outside the {_named(mesh)} mesh; these counts are of another")
    if not all(ids >= crosspoints for ids in tried.values()):
        raise InputError(f"the counts do not cover the {_named(mesh)} mesh; they are cut short, or of another mesh")
    return own


def _fitting_mesh(pmu: int, ids: set[int], size: tuple[int, int] | None, bits: NodeIdBits | None) -> Mesh:
    sizes = [size] if size else product(range(1, MAX_SIDE + 1), repeat=2)
    candidates = (
        Mesh(pmu=pmu, size=(width, height), node_id_bits=bits or _usual_bits(max(width, height)))
        for width, height in sizes
        if width * height == len(ids)
    )
    fitting = [mesh for mesh in candidates if {mesh.crosspoint_id(x, y) for x, y in mesh.crosspoints()} == ids]
    if bits:
        fitting = [mesh for mesh in fitting if _usual_bits(max(mesh.size)) <= bits]
    if len(fitting) > 1:
        names = " and ".join(_named(mesh) for mesh in fitting)
        raise InputError(f"arm_cmn_{pmu}: meshes of {names} have the same node ids; choose one with --size")
    if not fitting:
        wanted = "no mesh of the given size and node-id width" if size or bits else "no mesh; try --node-id-bits"
        raise InputError(f"arm_cmn_{pmu}: the {len(ids)} crosspoints that answered make {wanted}")
    return fitting[0]


def _usual_bits(side: int) -> NodeIdBits:
    widths: tuple[NodeIdBits, ...] = get_args(NodeIdBits)
    return widths[(side > 4) + (side > 8)]


def _named(mesh: Mesh) -> str:
    return f"{mesh.size[0]}x{mesh.size[1]}"
