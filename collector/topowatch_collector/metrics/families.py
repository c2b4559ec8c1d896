"""The gauges that each node has. A new one is an entry here and a row in the docs."""

from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from topowatch.problem import Kind
from topowatch.records import Flag, SeriesBrief

Reading = tuple[tuple[str, ...], float]
"""The values of the labels other than `node`, and the gauge's value."""
BYTES_PER_GIGABIT = 1.25e8


class Family(NamedTuple):
    name: str
    help: str
    source: Callable[[Any], Any]
    """Takes from a node's summary all that the readings depend on. While that stays the same, so do they."""
    readings: Callable[[Any], Iterable[Reading]]
    labels: tuple[str, ...] = ()


def _plain(name: str, help: str, field: str, digits: int = 0) -> Family:
    return Family(name, help, attrgetter(field), lambda value: () if value is None else [((), round(value, digits))])


def _open(name: str, help: str, *kinds: Kind) -> Family:
    return Family(name, help, attrgetter("flags"), lambda flags: [((), any(flag.kind in kinds for flag in flags))])


def _findings(source: tuple[str, tuple[Flag, ...]]) -> Iterable[Reading]:
    cohort, flags = source
    heard = (flag for flag in flags if not flag.silenced)
    return Counter((cohort, f.kind, f.severity, f.signature, ",".join(sorted(f.devices))) for f in heard).items()


def _last_probe(source: tuple[float | None, str | None, float]) -> Iterable[Reading]:
    last, skipped, joined = source
    return [((), round(last or joined))] if skipped != "nothing-to-probe" and (last or skipped) else ()


def _per_series(name: str, help: str, unit: str | None, field: str, scale: float = 1) -> Family:
    def readings(series: tuple[SeriesBrief, ...]) -> Iterable[Reading]:
        chosen = (view for view in series if unit in (None, view.unit))
        return [((v.probe, v.device or "", v.key), float(f"{getattr(v, field) * scale:.4g}")) for v in chosen]

    return Family(name, help, attrgetter("series"), readings, ("probe", "device", "series"))


NODE_FAMILIES = (
    Family("node_info", "A node and its cohort.", attrgetter("cohort"), lambda cohort: [((cohort,), 1)], ("cohort",)),
    _plain("node_last_report_timestamp_seconds", "When the node's latest report arrived.", "last_report"),
    _plain("node_gpus", "GPUs in the node's latest inventory.", "gpus"),
    _open(
        "node_topology_drift",
        "1 if the node differs from its baseline or its cohort.",
        "topology-drift",
        "topology-outlier",
    ),
    _open("node_topology_fault", "1 if the node's topology is wrong on its face.", "topology-fault"),
    _open("node_bandwidth_drift", "1 if a probe is confirmed low.", "bandwidth-drift"),
    _open(
        "node_source_failed", "1 if a tool or probe failed, so part of the node's state is unknown.", "source-failed"
    ),
    _plain("node_stale", "1 if the node stopped reporting, so its other gauges are its last known ones.", "stale"),
    Family(
        "node_findings",
        "Open findings that are not silenced.",
        attrgetter("cohort", "flags"),
        _findings,
        ("cohort", "kind", "severity", "signature", "devices"),
    ),
    Family(
        "node_unobserved",
        "1 for each aspect of the node that no source could tell.",
        attrgetter("unobserved"),
        lambda aspects: [((aspect,), 1) for aspect in aspects],
        ("aspect",),
    ),
    Family(
        "node_last_probe_timestamp_seconds",
        "When a probe last gave a result, or when the node joined if none has. Absent with nothing to probe.",
        attrgetter("last_probe", "probe_skipped", "first_report"),
        _last_probe,
    ),
    _plain(
        "node_bandwidth_baseline_ratio", "The worst of the latest probe results against its baseline.", "worst_ratio", 3
    ),
)
SERIES_FAMILIES = (
    _per_series("probe_bytes_per_second", "A series' latest bandwidth.", "gbps", "last", BYTES_PER_GIGABIT),
    _per_series("probe_baseline_bytes_per_second", "A series' baseline.", "gbps", "baseline", BYTES_PER_GIGABIT),
    _per_series("probe_latency_seconds", "A series' latest latency.", "usec", "last", 1e-6),
    _per_series(
        "probe_baseline_ratio", "A series' latest result against its baseline. Under 1 is worse.", None, "ratio"
    ),
    _per_series("probe_margin_ratio", "The smallest drop that the detector can see in a series.", None, "margin"),
)
