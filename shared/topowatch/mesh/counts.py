"""Counts as `perf stat -x ';'` prints them, and in the CSV layout of caps-tum/cmn-topology-tool."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from topowatch.errors import InputError
from topowatch.text import plain, read_text

ABSENT = -1
COLUMNS = ("cmn_idx", "event_type", "event_id", "node_id", "counts")

_PERF_LINE = re.compile(r"([^;]*);;([^;]+);[0-9]+;")
_PERF_WORDS = {"<not supported>": ABSENT, "<not counted>": None}
_CMN_EVENT = re.compile(r"arm_cmn_([0-9]+)/(.*)/")
_CSV_SEPARATOR = re.compile(r" *[;,\t] *| +")


class Event(NamedTuple):
    """One event at one node."""

    pmu: int
    type: int
    id: int
    node: int


Counts = dict[Event, int | None]
"""`ABSENT` where there is no such node. None where there is one but perf never got round to it, which is not zero."""


def parse_perf_stat(text: str) -> dict[str, int | None]:
    """Counts by the event as it was typed. The workload's own lines, and times such as cpu-clock, are passed over."""
    counts: dict[str, int | None] = {}
    for number, line in enumerate(plain(text).splitlines(), 1):
        if found := _PERF_LINE.match(line):
            value, event = found[1].strip(), found[2]
            if value not in _PERF_WORDS and not re.fullmatch(r"[0-9]{1,20}", value):
                raise InputError(f"line {number}: {value!r} is not a count")
            counts[event] = _PERF_WORDS[value] if value in _PERF_WORDS else int(value)
    return counts


def parse_event(name: str) -> Event | None:
    """The event that perf knows as `arm_cmn_0/type=0x6,eventid=0x71,bynodeid=0x1,nodeid=0x78/`; None for any other."""
    found = _CMN_EVENT.fullmatch(name)
    if not found:
        return None
    terms = dict(term.partition("=")[::2] for term in found[2].split(","))
    try:
        return Event(int(found[1]), *(int(terms[key], 0) for key in ("type", "eventid", "nodeid")))
    except (KeyError, ValueError):
        return None


def mesh_counts(by_name: dict[str, int | None]) -> Counts:
    return {event: count for name, count in by_name.items() if (event := parse_event(name))}


def read_counts(path: Path) -> Counts:
    """A CSV file of counts, or perf's own output."""
    text = read_text(path)
    try:
        counts = mesh_counts(parse_perf_stat(text)) if "arm_cmn_" in text else _parse_csv(plain(text).splitlines())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not counts:
        raise InputError(f"{path}: no counts; expected the columns {';'.join(COLUMNS)}, or `perf stat -x ';'` output")
    return counts


def write_counts(path: Path, counts: Counts) -> None:
    rows = (
        f"{event.pmu};{event.type:#x};{event.id:#x};{event.node:#x};{'' if count is None else count}"
        for event, count in counts.items()
    )
    path.write_text("\n".join([";".join(COLUMNS), *rows, ""]))


def _parse_csv(lines: Iterable[str]) -> Counts:
    counts: Counts = {}
    header: list[str] = []
    for number, line in enumerate(lines, 1):
        cells = _CSV_SEPARATOR.split(line.lower().replace('"', "").strip(" "))
        if set(cells) >= set(COLUMNS):
            header = cells
        elif header and "0x" in line.lower():
            try:
                row = dict(zip(header, cells, strict=True))
                event = Event(*(int(row[column], 0) for column in COLUMNS[:4]))
                count = int(row["counts"]) if row["counts"] else None
                if (count or 0) < ABSENT:
                    raise ValueError
            except ValueError:
                raise InputError(f"line {number}: {line.strip()[:80]!r} is not a row of {';'.join(header)}") from None
            if counts.setdefault(event, count) != count:
                raise InputError(f"line {number}: a second count for the same event and node")
    return counts
