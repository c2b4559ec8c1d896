"""Finds each CPU's port by counting flits at all ports while it plays ping-pong with another CPU."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.mesh import survey
from topowatch.mesh.counts import mesh_counts, write_counts
from topowatch.mesh.cpus import Port, UnclearCountsError, hot_ports
from topowatch.mesh.layout import Mesh
from topowatch_agent.mesh import pingpong
from topowatch_agent.mesh.perf import count_command
from topowatch_agent.mesh.pmu import cpus_by_mesh, find_pmus
from topowatch_agent.mesh.probe import probe_meshes, write_given

PORT_EVENTS = re.compile(r"mxp_p[0-3]_dat2?_txflit_valid")
# perf takes turns on eight counters and moves on by one event at each tick, which is 4 ms on most kernels.
SECONDS_PER_EVENT = 0.008
MIN_SECONDS = 2.0


def discover(
    root: Path, directory: Path, given: survey.Given, benchmark: Sequence[str], progress: Callable[[int, int], None]
) -> list[Mesh]:
    """Save the counts in `directory`, and infer from those files. `progress` is told how many of how many are done."""
    pmus = find_pmus(root)
    meshes = probe_meshes(pmus, directory, given)
    groups = cpus_by_mesh(root, meshes)
    write_given(directory, msgspec.structs.replace(given, cpus=format_cpulist(cpu for cpus in groups for cpu in cpus)))
    (directory / survey.PAIRS).mkdir()
    events = [
        event
        for mesh in meshes
        for name in filter(PORT_EVENTS.fullmatch, pmus[mesh.pmu].events)
        for event in pmus[mesh.pmu].across(mesh, name)
    ]
    rally = Rally(meshes, events, benchmark, directory)
    groups = [_one_per_port(cpus, given.cores_per_port or 1) for cpus in groups]
    total = sum(len(cpus) - 1 for cpus in groups)
    progress(0, total)
    placed = (cpu for cpus in groups for cpu in rally.measure_all(cpus, may_share=not given.cores_per_port))
    for done, _ in enumerate(placed, 1):
        progress(done, total)
    return survey.infer_layout(directory, given)


@dataclass(frozen=True)
class Rally:
    meshes: Sequence[Mesh]
    events: Sequence[str]
    benchmark: Sequence[str]
    directory: Path

    def measure_all(self, cpus: Sequence[int], *, may_share: bool) -> Iterator[int]:
        """Play every CPU against the first, and yield each when it is done.

        Two CPUs on one port make no traffic that tells where they are. So the first CPU's neighbours play against the
        last instead, for as long as they light the same ports as the first did.
        """
        first, *between, last = cpus
        ends = self._measure(last, [first] * 3, None)
        yield last
        for cpu in between:
            may_share = may_share and self._measure(cpu, [last] * 3, ends) == ends
            if not may_share:
                self._measure(cpu, [first, first, last], ends)
            yield cpu

    def _measure(self, cpu: int, partners: Sequence[int], ends: frozenset[Port] | None) -> frozenset[Port]:
        """Try the partners in turn, each time for longer, until two ports stand out and one is among `ends`."""
        for attempt, partner in enumerate(partners, 1):
            seconds = attempt * max(MIN_SECONDS, SECONDS_PER_EVENT * len(self.events) / len(self.meshes))
            command = self.benchmark or [sys.executable, "-I", "-S", pingpong.__file__, f"{seconds:g}"]
            # perf and the benchmark start on the pair too, so that their start lights no third port.
            counts = mesh_counts(count_command(self.events, [*command, "--cores", f"{partner},{cpu}"], {partner, cpu}))
            try:
                ports = hot_ports(self.meshes, counts)
                if ends and not ports & ends:
                    raise UnclearCountsError("two other ports were busier")
            except UnclearCountsError as error:
                reason = error
                continue
            write_counts(survey.pair_path(self.directory, (partner, cpu)), counts)
            return ports
        write_counts(self.directory / "refused.csv", counts)
        raise UnclearCountsError(
            f"CPU {cpu} could not be placed in {len(partners)} tries ({reason}); stop other work and run again. "
            f"The last counts are in {self.directory / 'refused.csv'}"
        )


def _one_per_port(cpus: Sequence[int], cores_per_port: int) -> list[int]:
    chosen = sorted({cpu // cores_per_port: cpu for cpu in reversed(cpus)}.values())
    if len(chosen) < 3:
        raise InputError(f"CPUs {format_cpulist(cpus)} are too few to place; it takes CPUs on three ports")
    return chosen
