"""Counts events at every crosspoint and port while programs run."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from topowatch.errors import InputError
from topowatch.mesh import survey
from topowatch.mesh.counts import ABSENT, Counts, Event, mesh_counts, parse_event, write_counts
from topowatch.mesh.grid import RNID
from topowatch.mesh.layout import Mesh
from topowatch_agent.mesh.perf import count_command, counting
from topowatch_agent.mesh.pmu import Pmu, find_pmus
from topowatch_agent.mesh.probe import probe_meshes
from topowatch_agent.mesh.programs import Ended, Program, run_together

DEFAULT_EVENTS = re.compile(r"mxp_([nesw]|p[0-3])_dat2?_txflit_valid|rnid_[rt]xdat_flits")
IDLE_SECONDS = 2


class Recording(Struct, frozen=True):
    meshes: list[Mesh]
    seconds: float
    programs: list[Ended]
    counts: Counts
    names: dict[Event, str]


def record(
    root: Path, directory: Path, given: survey.Given, requests: Sequence[str], programs: Sequence[Program]
) -> Recording:
    """With no `requests`, count what the picture and the marking of controllers need."""
    pmus = find_pmus(root)
    for program in programs:
        program.check()
    for pmu in pmus.values():
        for request in requests:
            pmu.definition(request.rpartition(":")[2])
    meshes = probe_meshes(pmus, directory, given)
    selected, names = _select(pmus, meshes, requests)
    bridges = [text for event, text in selected.items() if event.type == RNID]
    idle = mesh_counts(count_command(bridges, ["sleep", str(IDLE_SECONDS)])) if bridges else {}
    with counting(list(selected.values())) as counted:
        began = time.monotonic()
        ended = run_together(programs, directory)
        seconds = time.monotonic() - began
    counts = mesh_counts(counted)
    write_counts(directory / survey.MEASUREMENTS, counts)
    if idle:
        write_counts(directory / survey.IDLE, _scaled(idle, seconds / IDLE_SECONDS))
    return Recording(meshes, seconds, ended, counts, names)


def _select(
    pmus: dict[int, Pmu], meshes: Sequence[Mesh], requests: Sequence[str]
) -> tuple[dict[Event, str], dict[Event, str]]:
    """Each event as perf takes it, and its name."""
    selected, names = {}, dict[Event, str]()
    for mesh in meshes:
        for request in requests or filter(DEFAULT_EVENTS.fullmatch, pmus[mesh.pmu].events):
            name = request.rpartition(":")[2]
            for text in pmus[mesh.pmu].across(mesh, request):
                event = parse_event(text)
                assert event
                if names.setdefault(event, name) != name:
                    raise InputError(f"{names[event]} and {name} share an event id; record them one at a time")
                selected[event] = text
    return selected, names


def _scaled(counts: Counts, factor: float) -> Counts:
    return {event: round(count * factor) if count and count != ABSENT else count for event, count in counts.items()}
