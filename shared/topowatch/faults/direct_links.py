"""NVLink and xGMI: an asymmetric matrix, a GPU cut off, and GPUs with fewer links than their like."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.graph import components
from topowatch.problem import Problem
from topowatch.topology import Gpu, Topology

Rows = dict[str, dict[str, int]]
"""For each GPU that has direct links, how many lead to each peer."""

SMALLEST_BOARD = 3
CUBE_MESH = ("01122000", "10210200", "12020010", "21200001", "20000112", "02001021", "00101202", "00012120")
"""The NVLinks between the eight V100s of a cube mesh. With P100s the same pairs have one link each."""
LARGEST_SLICE = 6
"""Seven GPUs of a cube mesh are more likely a board that lost one."""


def problems(scene: Scene) -> Iterator[Problem]:
    asymmetric = [path for path in scene.topology.paths if path.reverse_code]
    if asymmetric:
        ends = Counter(end for path in asymmetric for end in (path.a, path.b))
        blamed = [gpu for gpu in scene.topology.gpus if ends[gpu.name] == max(ends.values())]
        observed = " and ".join(sorted({f"{path.code} against {path.reverse_code}" for path in asymmetric}))
        what = f"the two directions of the matrix disagree ({observed})"
        expected = "the same code in both directions"
        step = advice.direct_link(blamed[0].vendor)
        yield fault("links asymmetric", "critical", blamed, what, expected=expected, observed=observed, step=step)
        return
    models: dict[tuple[str | None, str | None], list[Gpu]] = defaultdict(list)
    for gpu in scene.topology.gpus:
        models[gpu.vendor, gpu.pci_id or gpu.model].append(gpu)
    for (vendor, _), gpus in models.items():
        whole = any(listing.complete and listing.vendor == vendor for listing in scene.inventory.listings)
        yield from _among_like_gpus(scene.topology, gpus, whole)


def _among_like_gpus(topology: Topology, gpus: list[Gpu], whole: bool) -> Iterator[Problem]:
    rows = _rows(topology, gpus)
    # In a job's view of the node, a GPU's links may all lead to GPUs out of sight.
    alone = [gpu for gpu in gpus if gpu.name not in rows and (whole or not gpu.links)]
    cut_off = [gpu for gpu in alone if _is_cut_off(topology, gpu, rows)]
    if cut_off and not _is_dgx_station(gpus, rows):
        what = "cut off from the direct links that join the other GPUs"
        step = advice.direct_link(gpus[0].vendor)
        yield fault("links cut-off", "critical", cut_off, what, expected="direct links", observed="none", step=step)
    # A mesh's totals mean nothing once a member is out of sight; counts behind a switch or on a bridge still do.
    whole = whole and not cut_off and all(gpu.listed and not gpu.partitioned for gpu in gpus)
    if gpus[0].vendor not in ("amd", "intel"):
        yield from _uneven(gpus, _nvlink_totals(rows, gpus, whole))
    elif whole:
        for board in _boards(rows):
            yield from _uneven(gpus, _full_mesh_totals(board))


def _uneven(gpus: list[Gpu], totals: dict[str, int]) -> Iterator[Problem]:
    most = max(totals.values(), default=0)
    short = [gpu for gpu in gpus if totals.get(gpu.name, most) < most]
    if short:
        observed = f"{', '.join(str(count) for count in sorted({totals[gpu.name] for gpu in short}))} links"
        what = f"{observed} where like GPUs have {most}"
        step = advice.direct_link(gpus[0].vendor)
        yield fault("links uneven", "critical", short, what, expected=f"{most} links", observed=observed, step=step)


def _rows(topology: Topology, gpus: list[Gpu]) -> Rows:
    rows: Rows = defaultdict(dict)
    names = {gpu.name for gpu in gpus}
    for path in topology.paths:
        if path.path_class == "direct-link" and path.a in names and path.b in names:
            rows[path.a][path.b] = rows[path.b][path.a] = path.links or 1
    return dict(rows)


def _boards(rows: Rows) -> list[Rows]:
    joined = components((name, peer) for name, row in rows.items() for peer in row)
    return [{name: row for name, row in rows.items() if name in board} for board in joined]


def _is_dgx_station(gpus: list[Gpu], rows: Rows) -> bool:
    """Four A100s that spend all their links on each other, and a display GPU. A lone matrix names no models."""
    return len(gpus) == 5 and [list(row.values()) for row in rows.values()] == [[4, 4, 4]] * 4


def _is_slice_of_cube_mesh(rows: Rows) -> bool:
    """Clouds and schedulers hand out parts of one, whose totals are uneven with nothing wrong."""
    if len(rows) > LARGEST_SLICE or len(_boards(rows)) != 1:
        return False
    seen = [rows[a].get(b, 0) for a, b in combinations(rows, 2)]
    most = min(max(seen), 2)
    return any(
        all(min(int(CUBE_MESH[a][b]), most) == links for (a, b), links in zip(combinations(part, 2), seen, strict=True))
        for part in permutations(range(len(CUBE_MESH)), len(rows))
    )


def _is_cut_off(topology: Topology, gpu: Gpu, rows: Rows) -> bool:
    boards = [island for island in topology.islands if len(island) >= SMALLEST_BOARD and island[0] in rows]
    if not boards or any(gpu.name in island for island in topology.islands):
        return False
    paths = [topology.path(gpu.name, member) for member in boards[0]]
    return all(path.direct_links_observed and path.path_class != "unknown" for path in paths)


def _nvlink_totals(rows: Rows, gpus: list[Gpu], whole: bool) -> dict[str, int]:
    sums = {name: sum(row.values()) for name, row in rows.items()}
    counted = {gpu.name: gpu.links for gpu in gpus if gpu.links}
    counts_differ = whole and len(set(counted.values())) > 1
    if not (counts_differ or len(set(sums.values())) > 1) or _is_slice_of_cube_mesh(rows):
        return {}
    if counts_differ:
        return counted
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
    return {name: sum(row.values()) for name, row in rows.items()} if complete >= len(rows) / 2 else {}
