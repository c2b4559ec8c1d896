"""A real collector with a simulated fleet in it."""

import time
from contextlib import contextmanager

from benchmarks.fleet import Fleet
from benchmarks.load import send_all
from benchmarks.processes import cpu_of
from support.collector_process import CollectorProcess

CLIENTS = 64


class Site:
    def __init__(self, collector, size):
        self.collector, self.fleet = collector, Fleet(size, collector.token("agent"))

    @property
    def url(self):
        return self.collector.url

    @property
    def pid(self):
        return self.collector.process.pid

    def send(self, cycle, clients=CLIENTS, **options):
        for requests in cycle:
            send_all(self.url, requests, clients, **options)

    def cpu_for(self, cycle, clients=CLIENTS):
        """Until the fleet pass and the metrics have taken it all in."""

        def work():
            self.send(cycle, clients)
            time.sleep(3)

        return cpu_of(self.pid, work)


@contextmanager
def running_site(folder, size, cycles=3, **settings):
    """Each node has joined, been probed, and met its fault if it has one."""
    collector = CollectorProcess(folder, **settings).start()
    try:
        site = Site(collector, size)
        for _ in range(cycles):
            site.send(site.fleet.cycle(probe_all=True))
        time.sleep(3)
        yield site
    finally:
        collector.kill()
