"""A collector's site without HTTP or threads: the test moves its clock, hands it reports and runs its fleet pass."""

import msgspec

from support.reports import id_of, inventory, report_of
from topowatch.api import FindingQuery, HistoryQuery
from topowatch.wire import Batch
from topowatch_collector import queries
from topowatch_collector.config import CollectorConfig
from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.ingest import ingest
from topowatch_collector.site import Site

START = 1_800_000_000.0


class SteppedSite:
    def __init__(self, folder, database=None, **settings):
        self.now, self._sequences = START, {}
        self._opening = folder, CollectorConfig(database=database, **settings), lambda: self.now
        self._open()

    def _open(self):
        self.site = Site(*self._opening)
        self.fleet_pass = FleetPass(self.site)
        self.fleet_pass.run()

    def close(self):
        self.site.database.close()

    def restart(self, down_for=0):
        self.close()
        self.now += down_for
        self._open()

    def wait(self, seconds):
        """Time passes while the collector runs."""
        end = self.now + seconds
        while self.now < end:
            self.now = min(self.now + 50, end)
            self.fleet_pass.run()

    def batch(self, host, seen=None, **fields):
        sequence = self._sequences[host] = self._sequences.get(host, 0) + 1
        report, body = report_of(host, seen or inventory(), **{"sequence": sequence, "time": self.now} | fields)
        return Batch(self.now, (report,), {report.inventory: msgspec.Raw(body)})

    def send(self, batch):
        self.now += 1
        [result] = ingest(self.site, [batch])
        if isinstance(result, Exception):
            raise result
        self.fleet_pass.run()
        return result

    def report(self, hosts, seen=None, **fields):
        for host in hosts.split():
            result = self.send(self.batch(host, seen, **fields))
        return result

    def findings(self, host=None, **filters):
        return queries.findings(self.site, FindingQuery(node=host and id_of(host), **filters)).findings

    def kinds(self, host=None, **filters):
        return sorted(finding.kind for finding in self.findings(host, **filters))

    def events(self, host):
        return queries.node_history(self.site, id_of(host), HistoryQuery()).events

    def summary(self, host):
        self.site.view.refresh()
        return self.site.view.nodes[id_of(host)]
