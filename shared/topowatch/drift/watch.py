"""The detector as the collector uses it: a report's samples in, problems and figures out."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from topowatch.drift.explain import UNPLACED, accept, device_names, problems
from topowatch.drift.norms import Norms, cohort_norms
from topowatch.drift.series import Alarm, Series, Unit
from topowatch.drift.state import DAY, PairResult, Track, Watch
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
    by_key: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        slots = _slots(sample, topology)
        key = _key(sample, slots)
        by_key[key].append(sample)
        if key not in watch.tracks:
            watch.tracks[key] = Track(sample.probe, slots, sample.parameters, Series(sample.unit))
    taken = [(key, _take(watch.tracks[key], key, like, topology, norms, time)) for key, like in by_key.items()]
    if taken:
        watch.time = time
        _forget(watch)
    return taken


def is_suspect(watch: Watch) -> bool:
    """Whether probing again soon would settle a low result. Only the node's own probes can be repeated."""
    return any(
        t.series.low and not t.series.alarm and not t.partners and t.time == watch.time for t in watch.tracks.values()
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


def _take(track: Track, key: str, samples: list[Sample], topology: Topology, norms: Norms, time: float) -> float:
    series = track.series
    ranked = sorted(samples, key=lambda sample: series.convert(sample.value))
    best = ranked[-1]
    device = topology.device(best.device or "")
    has_floor = best.unit == "gbps" and not (isinstance(device, Nic) and device.software)
    nominal = (best.nominal or 0.0) if has_floor else 0.0
    track.device, track.time, track.nominal, track.pinned = best.device, time, nominal, best.pinned
    series.observe(best.value, time, norms.of(key), nominal)
    results = {s.peer: PairResult(series.convert(s.value), time, s.peer_device) for s in ranked if s.peer}
    for sample in samples:
        if sample.peer:
            track.partners.pop(sample.peer, None)
            track.partners[sample.peer] = results[sample.peer]
    track.partners = dict(list(track.partners.items())[-MAX_PARTNERS:])
    return best.value


def _forget(watch: Watch) -> None:
    oldest_first = sorted(watch.tracks, key=lambda key: watch.tracks[key].time)
    for key in oldest_first:
        if len(watch.tracks) > MAX_SERIES or watch.time - watch.tracks[key].time > FORGET_DAYS * DAY:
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
