"""The detector as the collector uses it: a report's samples in, problems and figures out."""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from topowatch.drift.blame import SLOW
from topowatch.drift.explain import UNPLACED, accept, device_names, problems
from topowatch.drift.norms import Norms, cohort_norms
from topowatch.drift.series import CLEAR_RUN, Alarm, Series, Unit
from topowatch.drift.state import PairResult, Track, Watch
from topowatch.topology import Nic, Topology
from topowatch.wire import Sample

__all__ = [
    "Norms",
    "SeriesView",
    "Watch",
    "accept",
    "cohort_norms",
    "is_suspect",
    "problems",
    "record",
    "views",
    "worst_ratio",
]

MAX_SERIES = 4096
MAX_PARTNERS = 16
FORGET_DAYS = 180
PAIR_CLEAR_RUN = 1
"""Node-to-node runs are rare, and a repaired cable should not wait for six of them."""


class SeriesView(Struct, frozen=True, kw_only=True):
    key: str
    probe: str
    device: str | None
    """Its devices' present names, joined by `~`. None for a probe of the whole node."""
    node_to_node: bool
    unit: Unit
    baseline: float
    learning: bool
    """The baseline is not yet frozen."""
    last: float
    time: float
    ratio: float
    """The last result against the baseline, or against what an alarm expects. Under 1 is worse, for latency too."""
    margin: float
    """Smaller drops go unseen."""
    cohort_median: float | None
    cohort_limit: float | None
    """A baseline worse than this is not the cohort's. Both are None with under three like nodes."""
    alarm: Alarm | None


def record(
    watch: Watch, samples: Sequence[Sample], topology: Topology, norms: Norms, time: float
) -> list[tuple[str, float]]:
    """Judges one report's samples, and returns the key and value that each series took.

    A report is one cycle, and a series takes its best sample in it: a slow partner or a repeated probe adds nothing.
    """
    if not samples:
        return []
    watch.time, watch.cycle = time, watch.cycle + 1
    by_key: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        slots = _slots(sample, topology)
        key = _key(sample, slots)
        by_key[key].append(sample)
        if key not in watch.tracks:
            watch.tracks[key] = Track(sample.probe, slots, sample.parameters, Series(sample.unit))
    taken = []
    for key, like in by_key.items():
        track = watch.tracks[key]
        best = max(like, key=lambda sample: -sample.value if sample.unit == "usec" else sample.value)
        track.device, track.pinned, track.nominal = best.device, best.pinned, _nominal(best, topology)
        track.time, track.cycle = time, watch.cycle
        track.series.observe(best.value, time, norms.of(key), track.nominal, PAIR_CLEAR_RUN if best.peer else CLEAR_RUN)
        if best.peer:
            _keep_partners(watch, track, like)
        taken.append((key, best.value))
    _forget(watch)
    return taken


def is_suspect(watch: Watch) -> bool:
    """Whether probing again soon would settle a low result. Only the node's own probes can be repeated."""
    return any(
        t.series.low and not t.series.alarm and not t.partners and t.cycle == watch.cycle for t in watch.tracks.values()
    )


def worst_ratio(watch: Watch) -> float | None:
    return min((track.series.ratio for track in watch.live().values()), default=None)


def views(watch: Watch, topology: Topology, norms: Norms) -> list[SeriesView]:
    names = device_names(watch, topology)
    present = {key: track for key, track in watch.live().items() if all(slot in names for slot in track.slots)}
    return [_view(key, present[key], names, norms) for key in sorted(present)]


def _slots(sample: Sample, topology: Topology) -> tuple[str, ...]:
    named = (name for name in (sample.device, sample.gpu) if name)
    return tuple(dict.fromkeys(d.slot if (d := topology.device(name)) else UNPLACED + name for name in named))


def _key(sample: Sample, slots: tuple[str, ...]) -> str:
    port = "" if sample.port is None else f"port={sample.port}"
    parts = (sample.probe, "~".join(slots), port, "pairs" if sample.peer else "", sample.unit, sample.parameters)
    return " ".join(part for part in parts if part)


def _nominal(sample: Sample, topology: Topology) -> float:
    device = topology.device(sample.device or "")
    has_floor = sample.unit == "gbps" and not (isinstance(device, Nic) and device.software)
    return (sample.nominal or 0.0) if has_floor else 0.0


def _keep_partners(watch: Watch, track: Track, samples: list[Sample]) -> None:
    fresh: dict[str, PairResult] = {}
    for sample in samples:
        level = track.series.convert(sample.value)
        if sample.peer and (sample.peer not in fresh or level > fresh[sample.peer].level):
            fresh[sample.peer] = PairResult(level, track.time, sample.peer_device)
    older = [item for item in track.partners.items() if item[0] not in fresh]
    track.partners = dict([*older, *fresh.items()][-MAX_PARTNERS:])
    if track.slots and SLOW * track.series.last > watch.accepted_blame.get(track.slots[0], math.inf):
        del watch.accepted_blame[track.slots[0]]


def _forget(watch: Watch) -> None:
    oldest_first = sorted(watch.tracks, key=lambda key: watch.tracks[key].time)
    for key in oldest_first:
        if len(watch.tracks) > MAX_SERIES or watch.left_out(watch.tracks[key], FORGET_DAYS):
            del watch.tracks[key]


def _view(key: str, track: Track, names: dict[str, str], norms: Norms) -> SeriesView:
    series, norm = track.series, norms.of(key)
    return SeriesView(
        key=key,
        probe=track.probe,
        device="~".join(names[slot] for slot in track.slots) or None,
        node_to_node=bool(track.partners),
        unit=series.unit,
        baseline=series.convert(series.baseline),
        learning=series.warm_up is not None,
        last=series.convert(series.last),
        time=track.time,
        ratio=series.ratio,
        margin=series.margin(norm),
        cohort_median=series.convert(norm.level) if norm.level else None,
        cohort_limit=series.convert(norm.limit) if norm.limit else None,
        alarm=series.alarm,
    )
