"""The collector's own health, and the sizes of the cohorts."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric

from topowatch.version import __version__
from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.intake import Intake
from topowatch_collector.metrics.placements import PlacementMetrics
from topowatch_collector.site import Site

REFUSALS = ("unauthorized", "invalid", "busy", "failed")


class ServiceMetrics:
    def __init__(self, site: Site, intake: Intake, fleet_pass: FleetPass) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._site, self._intake, self._fleet_pass = site, intake, fleet_pass
        self.registry = CollectorRegistry()
        self.reports = Counter("topowatch_reports", "Reports committed.", registry=self.registry)
        self.refused = Counter(
            "topowatch_refused_batches", "Batches of reports that were not taken.", ["reason"], registry=self.registry
        )
        for reason in REFUSALS:
            self.refused.labels(reason)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.registry.register(PlacementMetrics(site.view))

    def collect(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("topowatch_build_info", "The collector's version.", labels=["version"])
        build.add_metric([__version__], 1)
        cohorts = GaugeMetricFamily("topowatch_cohort_nodes", "Nodes in a cohort.", labels=["cohort"])
        with self._site.view.lock:
            for name, members in self._site.view.members.items():
                cohorts.add_metric([name], len(members))
        yield from (build, cohorts)
        yield GaugeMetricFamily(
            "topowatch_fleet_pass_timestamp_seconds",
            "When this collector last caught up with the database and judged the fleet.",
            self._fleet_pass.last_run,
        )
        yield GaugeMetricFamily(
            "topowatch_ingest_waiting_bytes", "Size of the reports waiting to be committed.", self._intake.waiting_bytes
        )
