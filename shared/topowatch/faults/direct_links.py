"""NVLink and xGMI: an asymmetric matrix, a GPU cut off, and GPUs with fewer links than their like."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.problem import Problem
from topowatch.topology import Gpu, Topology

Rows = dict[str, dict[str, int]]
"""For each GPU that has direct links, how many lead to each peer."""

SMALLEST_BOARD = 3
HALF_CUBE_MESH = [4, 4, 5, 5]
"""Link totals of four GPUs from an eight-GPU cube mesh, which clouds rent out as one machine."""


def problems(scene: Scene) -> Iterator[Problem]:
    asymmetric = [path for path in scene.topology.paths if path.reverse_code]
    if asymmetric:
        ends = Counter(end for path in asymmetric for end in (path.a, path.b))
        blamed = [gpu for gpu in scene.topology.gpus if ends[gpu.name] == max(ends.values())]
        observed = " and ".join(sorted({f"{path.code} against {path.reverse_code}" for path in asymmetric}))
        what = f"the two directions of the matrix disagree ({observed})"
        expected = "the same code in both directions"
        yield fault(
            "links asymmetric", "critical", blamed, what, expected=expected, observed=observed, step=advice.DIRECT_LINK
        )
        return
    models: dict[tuple[str | None, str | None], list[Gpu]] = defaultdict(list)
    for gpu in scene.topology.gpus:
        models[gpu.vendor, gpu.pci_id or gpu.model].append(gpu)
    whole = all(listing.complete for listing in scene.inventory.listings)
    for gpus in models.values():
        yield from _among_like_gpus(scene.topology, gpus, whole)


def _among_like_gpus(topology: Topology, gpus: list[Gpu], whole: bool) -> Iterator[Problem]:
    rows = _rows(topology, gpus)
    cut_off = [gpu for gpu in gpus if gpu.name not in rows and _is_cut_off(topology, gpu, rows)]
    if cut_off:
        what = "cut off from the direct links that join the other GPUs"
        yield fault(
            "links cut-off",
            "critical",
            cut_off,
            what,
            expected="direct links",
            observed="none",
            step=advice.DIRECT_LINK,
        )
    # A mesh's totals mean nothing once a member is out of sight; counts behind a switch or on a bridge still do.
    whole = whole and not cut_off and all(gpu.listed and not gpu.partitioned for gpu in gpus)
    if gpus[0].vendor in ("amd", "intel"):
        totals = _full_mesh_totals(rows) if whole else {}
    else:
        totals = _nvlink_totals(rows, gpus, whole)
    most = max(totals.values(), default=0)
    short = [gpu for gpu in gpus if totals.get(gpu.name, most) < most]
    if short:
        observed = f"{', '.join(str(count) for count in sorted({totals[gpu.name] for gpu in short}))} links"
        what = f"{observed} where like GPUs have {most}"
        yield fault(
            "links uneven",
            "critical",
            short,
            what,
            expected=f"{most} links",
            observed=observed,
            step=advice.DIRECT_LINK,
        )


def _rows(topology: Topology, gpus: list[Gpu]) -> Rows:
    rows: Rows = defaultdict(dict)
    names = {gpu.name for gpu in gpus}
    for path in topology.paths:
        if path.path_class == "direct-link" and path.a in names and path.b in names:
            rows[path.a][path.b] = rows[path.b][path.a] = path.links or 1
    return dict(rows)


def _is_cut_off(topology: Topology, gpu: Gpu, rows: Rows) -> bool:
    boards = [island for island in topology.islands if len(island) >= SMALLEST_BOARD and island[0] in rows]
    if not boards or any(gpu.name in island for island in topology.islands):
        return False
    paths = [topology.path(gpu.name, member) for member in boards[0]]
    return all(path.direct_links_observed and path.path_class != "unknown" for path in paths)


def _nvlink_totals(rows: Rows, gpus: list[Gpu], whole: bool) -> dict[str, int]:
    sums = {name: sum(row.values()) for name, row in rows.items()}
    if sorted(sums.values()) == HALF_CUBE_MESH:
        return {}
    counted = {gpu.name: gpu.links for gpu in gpus if gpu.links}
    if whole and len(set(counted.values())) > 1:
        return counted
    if len(set(sums.values())) == 1:
        return {}
    # Behind an NVSwitch or on a bridge, each cell shows all the links of its weaker end.
    widest = {name: max(row.values()) for name, row in rows.items()}
    shared = all(
        links == min(widest[name], widest[peer]) and len(row) == len(rows[peer])
        for name, row in rows.items()
        for peer, links in row.items()
    )
    return widest if shared else sums if whole else {}


def _full_mesh_totals(rows: Rows) -> dict[str, int]:
    """Boards that route between some GPUs are uneven by design, so only an all-to-all board can be judged."""
    complete = sum(len(row) == len(rows) - 1 and len(set(row.values())) == 1 for row in rows.values())
    return {name: sum(row.values()) for name, row in rows.items()} if complete > len(rows) / 2 else {}
