"""The GPUs that jobs hold, by verdict. Jobs come and go too fast to be labels."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from topowatch.judge.placements import all_unobserved
from topowatch.placement.verdict import GRADES
from topowatch.records import NodeSummary
from topowatch_collector.view import FleetView

_HELP = "Held GPUs, each under its worst verdict, or clean. All are unobserved where their holders cannot be seen."


class PlacementMetrics:
    def __init__(self, view: FleetView) -> None:
        self._view = view
        self._gpus: Counter[tuple[str, str]] = Counter()
        view.followers.append(self._follow)

    def collect(self) -> Iterator[Metric]:
        cohorts = GaugeMetricFamily("topowatch_cohort_placed_gpus", _HELP, labels=["cohort", "verdict"])
        fleet = GaugeMetricFamily("topowatch_fleet_placed_gpus", _HELP, labels=["verdict"])
        with self._view.lock:
            for grade in GRADES:
                for name in self._view.members:
                    cohorts.add_metric([name, grade], self._gpus[name, grade])
                fleet.add_metric([grade], sum(self._gpus[name, grade] for name in self._view.members))
        yield from (cohorts, fleet)

    def _follow(self, earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        if earlier and now and _placed(earlier) == _placed(now):
            return
        for summary, step in (earlier, -1), (now, 1):
            if summary:
                cohort, counts = _placed(summary)
                for grade, count in zip(GRADES, counts, strict=False):
                    self._gpus[cohort, grade] += step * count


def _placed(summary: NodeSummary) -> tuple[str, tuple[int, ...]]:
    return summary.cohort, all_unobserved(summary.gpus) if summary.stale else summary.placed
