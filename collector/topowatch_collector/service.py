"""A running collector's parts, and the threads that keep them up to date."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import generate_latest
from sqlalchemy.exc import SQLAlchemyError

from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.intake import Intake
from topowatch_collector.metrics.families import NODE_FAMILIES, SERIES_FAMILIES
from topowatch_collector.metrics.nodes import NodeMetrics
from topowatch_collector.metrics.service import ServiceMetrics
from topowatch_collector.site import Site
from topowatch_collector.store.database import FAILURES, cause_of
from topowatch_collector.tokens import REFRESH_SECONDS

PASS_SECONDS = 1.0
log = logging.getLogger(__name__)


class Service:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.intake = Intake(site)
        self.fleet_pass = FleetPass(site)
        self.own_metrics = ServiceMetrics(site, self.intake, self.fleet_pass)
        families = NODE_FAMILIES + (SERIES_FAMILIES if site.config.per_device_series else ())
        self._node_metrics = NodeMetrics(site.view, families)
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._keep_up, self._keep_guard)]
        self.trouble: str | None = None
        """Why the latest fleet pass failed."""
        site.view.refresh()

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self.intake.close()
        self.site.database.close()

    def metrics(self) -> Iterator[bytes]:
        yield generate_latest(self.own_metrics.registry)
        yield from self._node_metrics.texts()

    def _keep_up(self) -> None:
        while True:
            try:
                self.fleet_pass.run()
                self.trouble = None
            except Exception as error:
                self._note(error)
                self.fleet_pass.start_over()
            if self._stopping.wait(PASS_SECONDS):
                return

    def _keep_guard(self) -> None:
        """Apart from the fleet pass, which may take long, and which logs the database's failures."""
        while True:
            with suppress(SQLAlchemyError):
                self.site.tokens.refresh()
                self.intake.growth.note(self.site.database.size())
            if self._stopping.wait(REFRESH_SECONDS):
                return

    def _note(self, error: Exception) -> None:
        from_database = isinstance(error, FAILURES)
        trouble = cause_of(error) if from_database else repr(error)
        if trouble != self.trouble:
            log.error("the fleet pass failed: %s", trouble, exc_info=not from_database)
        self.trouble = trouble
