"""The first step of a discovery or a recording: which node ids exist."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from topowatch.errors import InputError
from topowatch.mesh import survey
from topowatch.mesh.counts import mesh_counts, write_counts
from topowatch.mesh.grid import CROSSPOINT_IDS, NODE_KINDS
from topowatch.mesh.layout import Mesh
from topowatch_agent.mesh.perf import count_command
from topowatch_agent.mesh.pmu import Pmu, write_events

# Any event of a type of node finds it, but the published tool's scripts look for these.
PREFERRED_EVENTS = ("hnf_seq_full", "hni_arready_no_arvalid", "rnid_rdb_hybrid")
PROBE_FILES = {survey.CROSSPOINTS, survey.EVENTS, survey.GIVEN, survey.NODES}


def probe_meshes(pmus: dict[int, Pmu], directory: Path, given: survey.Given) -> list[Mesh]:
    """The meshes with their fixed nodes. The answers are saved in `directory`, which may hold nothing else."""
    if directory.exists() and {path.name for path in directory.iterdir()} - PROBE_FILES:
        raise InputError(f"{directory} is not empty; name a new directory with --output")
    crosspoints = [event for pmu in pmus.values() for event in pmu.at("mxp_p0_dat_txflit_valid", CROSSPOINT_IDS)]
    _probe(crosspoints, directory / survey.CROSSPOINTS)
    write_events(directory / survey.EVENTS, pmus.values())
    write_given(directory, given)
    nodes = [
        event
        for mesh in survey.read_grids(directory, given)
        for name in _node_events(pmus[mesh.pmu])
        for event in pmus[mesh.pmu].across(mesh, name)
    ]
    _probe(nodes, directory / survey.NODES)
    return survey.read_meshes(directory, given)


def write_given(directory: Path, given: survey.Given) -> None:
    (directory / survey.GIVEN).write_bytes(msgspec.json.encode(given))


def _node_events(pmu: Pmu) -> list[str]:
    """One event for each type of node. The driver lists none for a type that the mesh lacks."""
    by_type = (pmu.of_type(node_type) for node_type in NODE_KINDS)
    return [max(names, key=PREFERRED_EVENTS.__contains__) for names in by_type if names]


def _probe(events: Sequence[str], path: Path) -> None:
    counts = mesh_counts(count_command(events, ["sleep", "0.01"]))
    path.parent.mkdir(parents=True, exist_ok=True)
    # In so short a run most events are never counted. All that matters is that they were accepted.
    write_counts(path, {event: count or 0 for event, count in counts.items()})
