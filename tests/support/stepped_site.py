"""A collector's site without HTTP or threads: the test moves its clock, hands it reports and runs its fleet pass."""

import os
import tempfile
from unittest import mock

import msgspec

from support.machine import Machine
from topowatch.api import FindingQuery, HistoryQuery
from topowatch.identity import node_id
from topowatch.wire import WIRE_VERSION, Batch, ProbeRound, Report, Sample, digest, encode_inventory
from topowatch_agent.host import Host
from topowatch_agent.runner import Runner
from topowatch_agent.sources import observe
from topowatch_collector import queries
from topowatch_collector.config import CollectorConfig
from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.ingest import ingest
from topowatch_collector.site import Site

START = 1_800_000_000.0
_INVENTORIES = {}


def inventory(**knobs):
    """What the agent reads on a simulated machine."""
    machine = Machine(**knobs)
    if repr(machine) not in _INVENTORIES:
        with tempfile.TemporaryDirectory() as folder:
            node = machine.write(folder)
            with mock.patch.dict(os.environ, PATH=f"{node.bin}:/usr/bin:/bin"):
                _INVENTORIES[repr(machine)] = observe(Host(node.root, Runner(30, None))).inventory
    return _INVENTORIES[repr(machine)]


def node(host):
    return node_id(b"a key for tests", host)


def loopback(**gbps):
    samples = (Sample("ib-write", value, device=nic, port=1, nominal=388) for nic, value in gbps.items())
    return ProbeRound(tuple(samples), complete=True)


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
        body = encode_inventory(seen or inventory())
        sequence = self._sequences[host] = self._sequences.get(host, 0) + 1
        defaults = {"epoch": "e" * 16, "sequence": sequence, "time": self.now, "interval": 300}
        report = Report(version=WIRE_VERSION, node=node(host), inventory=digest(body), **defaults | fields)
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
        return queries.findings(self.site, FindingQuery(node=host and node(host), **filters)).findings

    def kinds(self, host=None, **filters):
        return sorted(finding.kind for finding in self.findings(host, **filters))

    def events(self, host):
        return queries.node_history(self.site, node(host), HistoryQuery()).events

    def summary(self, host):
        self.site.view.refresh()
        return self.site.view.nodes[node(host)]
