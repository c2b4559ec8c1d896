"""Replays recorded measurements through the detector, in the order in which they were taken."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

from msgspec import Struct, field

from topowatch.drift.norms import Norms, cohort_norms
from topowatch.drift.series import Alarm, Series, Unit
from topowatch.drift.state import Track, Watch
from topowatch.errors import InputError
from topowatch.table import read_table

REQUIRED = {
    "node": ("node", "host"),
    "probe": ("probe",),
    "time": ("time", "timestamp"),
    "value": ("gbps", "value", "usec"),
}
OPTIONAL = {"cohort": ("cohort",), "nominal": ("nominal",)}
REFRESH_GROWTH = 8
"""Norms are worked out after each round of a cohort's series, and ever less often while no new series comes."""

Measurement = tuple[float, str, str, float, str, float]
"""Time, node, probe, value, cohort, and what the link should carry or 0."""


class Onset(Struct, frozen=True, kw_only=True):
    """An alarm as it begins."""

    node: str
    probe: str
    time: float
    alarm: Alarm
    severe: bool
    expected: float
    observed: float
    since: float


class Cohort(Struct):
    watches: dict[str, Watch] = field(default_factory=lambda: defaultdict(Watch))
    norms: Norms = field(default_factory=Norms)
    series: int = 0
    since_new_series: int = 0
    until_refresh: int = 0


def read_measurements(text: str, source: str) -> tuple[list[Measurement], Unit]:
    """Oldest first. A failed probe is no sample, and of several results for one moment the best counts."""
    table = read_table(text, source, REQUIRED, OPTIONAL)
    unit: Unit = "usec" if table.headings["value"] == "usec" else "gbps"
    columns, times, values = table.columns, table.times("time"), table.numbers("value")
    has_floor = "nominal" in columns and unit == "gbps"
    nominals = [n if 0 < n < math.inf else 0.0 for n in table.numbers("nominal")] if has_floor else repeat(0.0)
    rows = zip(
        times, columns["node"], columns["probe"], values, columns.get("cohort", repeat("")), nominals, strict=False
    )
    measurements = []
    for number, row in enumerate(rows):
        if 0 < row[3] < math.inf:
            if not (math.isfinite(row[0]) and row[1] and row[2]):
                raise table.error(number, "a measurement needs a node, a probe and a time")
            measurements.append(row)
    if not measurements:
        raise InputError(f"{source}: no row has a {table.headings['value']} above zero")
    measurements.sort()
    best = min if unit == "usec" else max
    kept = measurements[:1]
    for row in measurements:
        if row[:3] == kept[-1][:3]:
            kept[-1] = best(kept[-1], row)
        else:
            kept.append(row)
    return kept, unit


def replay(measurements: Iterable[Measurement], unit: Unit) -> Iterator[Onset]:
    """Each sample is judged by what came before it alone, as in the collector."""
    cohorts: dict[str, Cohort] = defaultdict(Cohort)
    known: dict[tuple[str, str], Series] = defaultdict(lambda: Series(unit))
    for time, node, probe, value, label, nominal in measurements:
        cohort = cohorts[label]
        tracks = cohort.watches[node].tracks
        if probe not in tracks:
            tracks[probe] = Track(probe, series=known[node, probe])
            cohort.series += 1
            cohort.since_new_series, cohort.until_refresh = 0, min(cohort.until_refresh, cohort.series)
        series = tracks[probe].series
        if series.observe(value, time, cohort.norms.of(probe), nominal) and series.alarm:
            yield Onset(
                node=node,
                probe=probe,
                time=time,
                alarm=series.alarm,
                severe=series.severe,
                expected=series.convert(series.expected),
                observed=series.convert(series.observed),
                since=series.since,
            )
        cohort.since_new_series += 1
        cohort.until_refresh -= 1
        if cohort.until_refresh <= 0:
            cohort.norms = cohort_norms(cohort.watches.values())
            cohort.until_refresh = max(cohort.series, cohort.since_new_series // REFRESH_GROWTH)
