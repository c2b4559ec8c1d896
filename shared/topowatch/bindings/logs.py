"""Reads Open MPI's `--report-bindings` and `srun --cpu-bind=verbose` out of a job's log."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from topowatch.bindings.layout import Layout, Rank, sockets_and_numa
from topowatch.cpulist import cpus_of_mask, parse_cpulist
from topowatch.errors import InputError
from topowatch.text import plain

Style = Literal["Open MPI 4", "Open MPI 5", "srun"]

_MPI = re.compile(
    r"(?:\[(?P<host>[^\s\[\]:]{1,255}):(?P<pid>[0-9]{1,9})\]\s+)?"
    r"(?P<old>MCW\s+)?\b(?(old)rank|Rank)\s+(?P<rank>[0-9]{1,9})\s+(?:bound\s+to\b|(?P<unbound>(?:is\s+)?not\s+bound))"
)
_SRUN = re.compile(r"(?<!-)cpu[-_]bind(?:[-_][a-z]{1,10})?=(?P<kind>[A-Z]{1,6})\b")
_SRUN_TASK = re.compile(
    r"\s+\S\s+(?P<host>[^\s,]+),\s+task\s+(?P<rank>[0-9]{1,9})\s+[0-9]+\s+\[(?P<pid>[0-9]+)\]:"
    r"\s+mask\s+0x(?P<mask>[0-9a-fA-F]{1,4096})(?:\s+(?P<set>set)(?P<failed>\s+FAILED)?)?"
)
_PICTURE = re.compile(r":\s+((?:\[[B./]*\])+)(?![\[B./])")
_CORE = r"socket\s+([0-9]{1,4})\[core\s+([0-9,-]+)(\[hwt [0-9,-]+\])?\]"
_CORE_LIST = re.compile(rf"(?:,?\s+{_CORE})+:")
_PACKAGE = re.compile(r"\s*package\[([0-9]{1,4})\]\[(core|hwt):([LP0-9,-]+)\]")


class LoggedRun(NamedTuple):
    style: Style
    ranks: list[Rank]
    sockets: int | None
    """How many a node has, where the log shows it."""


class _Line(NamedTuple):
    style: Style
    pid: str | None
    rank: Rank
    sockets: int | None = None


def read_log(text: str, layout: Layout | None = None) -> list[LoggedRun]:
    """A rank that comes again from another process begins another run."""
    runs: list[dict[int, _Line]] = []
    for line in _lines(text, layout):
        last = runs[-1] if runs else {}
        earlier = last.get(line.rank.rank)
        repeated = earlier and (earlier == line or (line.pid and earlier.pid == line.pid))
        if not last or next(iter(last.values())).style != line.style or (earlier and not repeated):
            runs.append({})
        runs[-1][line.rank.rank] = line
    if not runs:
        raise InputError("no binding found; run mpirun --report-bindings or srun --cpu-bind=verbose, and keep stderr")
    return [_run(number, [lines[rank] for rank in sorted(lines)]) for number, lines in enumerate(runs)]


def _run(number: int, lines: list[_Line]) -> LoggedRun:
    sockets = min((line.sockets for line in lines if line.sockets), default=None)
    return LoggedRun(lines[0].style, [replace(line.rank, run=number) for line in lines], sockets)


def _lines(text: str, layout: Layout | None) -> Iterator[_Line]:
    for number, line in enumerate(plain(text).split("\n"), 1):
        if "bound" not in line and "bind" not in line:
            continue
        try:
            # Ranks write at the same time, so two reports may share a line.
            for found in _MPI.finditer(line):
                # A program's own "Rank 0 bound to GPU 0" has none of Open MPI's marks.
                if found["host"] or found["old"] or line.startswith((" package[", " (or bound"), found.end()):
                    yield _mpi(found, layout)
            for found in _SRUN.finditer(line):
                yield _srun(found, layout)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None


def _mpi(found: re.Match[str], layout: Layout | None) -> _Line:
    rank = Rank(rank=int(found["rank"]), host=found["host"])
    rest = found.string[found.end() :]
    if found["unbound"] or rest.lstrip().startswith("N/A"):
        return _Line("Open MPI 4" if found["old"] else "Open MPI 5", found["pid"], rank)
    if not found["old"]:
        return _Line("Open MPI 5", found["pid"], _packages(rank, rest, layout))
    picture = _PICTURE.search(rest.partition("MCW")[0])
    if not picture or "B" not in picture[1]:
        return _Line("Open MPI 4", found["pid"], _listed(rank, rest))
    # A socket on which the job has no core is drawn as `[]`.
    sockets = [re.findall(r"[B.]+", socket) for socket in picture[1][1:-1].split("][")]
    return _Line("Open MPI 4", found["pid"], _pictured(rank, sockets, layout), len(sockets))


def _listed(rank: Rank, text: str) -> Rank:
    """From the list of cores, where mail has wrapped the picture or the release draws it otherwise."""
    whole = _CORE_LIST.match(text)
    if not whole:
        raise InputError(f"the binding of rank {rank.rank} is cut short or wrapped")
    sockets, cores, threads = zip(*re.findall(_CORE, whole[0]), strict=True)
    # Releases that list no threads count each socket's cores from 0.
    numbered = tuple(sorted(parse_cpulist(",".join(cores)))) if all(threads) else None
    return replace(rank, sockets=tuple(sorted(set(map(int, sockets)))), cores=numbered)


def _pictured(rank: Rank, sockets: list[list[str]], layout: Layout | None) -> Rank:
    """From `[BB/..][../..]`, which stays whole where the list of cores before it is cut at 1,024 characters."""
    marks = [core for socket in sockets for core in socket]
    cores = tuple(core for core, mark in enumerate(marks) if "B" in mark)
    hwthreads = tuple(thread for thread, mark in enumerate("".join(marks)) if mark == "B")
    rank = replace(
        rank,
        sockets=tuple(number for number, socket in enumerate(sockets) if "B" in "".join(socket)),
        cores=cores,
        hwthreads=hwthreads if any("." in marks[core] for core in cores) else None,
    )
    if not layout:
        return rank
    if list(map(len, sockets)) != list(Counter(node.socket for node in layout.cores).values()):
        raise InputError(f"the log shows {'+'.join(str(len(s)) for s in sockets)} cores, unlike the topology")
    return replace(rank, numa=sockets_and_numa(layout.cores[core] for core in cores)[1])


def _packages(rank: Rank, text: str, layout: Layout | None) -> Rank:
    parts, end = [], 0
    while part := _PACKAGE.match(text, end):
        parts.append(part)
        end = part.end()
    if not parts or text[end:].lstrip().startswith("pack"):
        raise InputError(f"the binding of rank {rank.rank} is cut short or in an unfamiliar form")
    numbers = tuple(sorted(parse_cpulist(",".join(re.sub("[LP]", "", part[3]) for part in parts))))
    rank = replace(rank, sockets=tuple(sorted({int(part[1]) for part in parts})))
    rank = replace(rank, cores=numbers) if parts[0][2] == "core" else replace(rank, hwthreads=numbers)
    if not layout:
        return rank
    if not set(rank.sockets or ()) <= set(layout.sockets):
        raise InputError(f"rank {rank.rank} is on a socket that the topology lacks")
    # Version 5 prints logical or physical numbers, whatever their prefix. They count only where the two agree.
    per_core = 1 if rank.cores else len(layout.cpus) // len(layout.cores)
    logical = [layout.cores[number // per_core] for number in numbers if number // per_core < len(layout.cores)]
    sockets, numa = sockets_and_numa(logical)
    agree = logical == [layout.cpus.get(number) for number in numbers] and sockets == rank.sockets
    return replace(rank, numa=numa) if agree else rank


def _srun(found: re.Match[str], layout: Layout | None) -> _Line:
    task = _SRUN_TASK.match(found.string, found.end())
    if not task or not (task["set"] or found["kind"] in ("NONE", "NULL")):
        raise InputError("this binding is cut short or wrapped")
    rank = Rank(rank=int(task["rank"]), host=task["host"])
    cpus = tuple(sorted(cpus_of_mask(int(task["mask"], 16))))
    if cpus and not task["failed"]:
        rank = replace(rank, cpus=cpus)
    if layout and rank.cpus:
        if strange := [cpu for cpu in cpus if cpu not in layout.cpus]:
            raise InputError(f"the topology has no CPU {strange[0]}; with hardware threads, give --topology")
        sockets, numa = sockets_and_numa(layout.cpus[cpu] for cpu in cpus)
        rank = replace(rank, sockets=sockets, numa=numa)
    return _Line("srun", task["pid"], rank)
