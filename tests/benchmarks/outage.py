"""Every agent at once after a day without a collector, each with the real client and the real back-off."""

import heapq
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.processes import cpu_of, memory_mib
from benchmarks.score import figure, heading, target
from benchmarks.site import running_site
from topowatch_agent.client import Client, UnavailableError
from topowatch_agent.delivery import BATCH_REPORTS
from topowatch_agent.schedule import Outcome, Schedule, Task

NODES, INTERVAL, REPORTS = 10_000, 300, 288
CONNECTIONS = 200
"""More than may wait in the collector's slow lane, so that it has to turn some away."""
GIVE_UP_SECONDS = 1800


class Herd:
    def __init__(self, site):
        self._site, self._token, self._lock = site, site.collector.token("agent"), threading.Lock()
        self._due = [(0.0, number, Schedule(INTERVAL, 3600, 0), None) for number in range(NODES)]
        self._began = time.monotonic()
        self.left, self.refusals = NODES, 0

    @property
    def seconds(self):
        return time.monotonic() - self._began

    def drain(self):
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda _: self._work(), range(CONNECTIONS)))

    def _work(self):
        while self.left and self.seconds < GIVE_UP_SECONDS:
            with self._lock:
                agent = heapq.heappop(self._due) if self._due and self._due[0][0] <= self.seconds else None
            self._try(*agent[1:]) if agent else time.sleep(0.5)

    def _try(self, number, schedule, backlog):
        backlog = backlog or self._site.fleet.backlog(number, REPORTS, INTERVAL)
        try:
            with Client(self._site.url, self._token) as client:
                while backlog:
                    client.send(backlog[:BATCH_REPORTS], lambda digest: None)
                    del backlog[:BATCH_REPORTS]
        except UnavailableError as error:
            schedule.record(Task(probe=True), Outcome(waiting=True, retry_after=error.retry_after), self.seconds)
            with self._lock:
                self.refusals += 1
                heapq.heappush(self._due, (schedule.wake_at(), number, schedule, backlog))
        else:
            with self._lock:
                self.left -= 1


def run(folder):
    with running_site(folder, NODES, cycles=2) as site:
        before, herd = site.collector.metric("topowatch_reports_total"), Herd(site)
        cpu = cpu_of(site.pid, herd.drain)
        heading(f"{NODES:,} nodes at once, each with a day's {REPORTS} reports")
        target("until all have caught up", herd.seconds, "s", at_most=600)
        figure("the collector's CPU", cpu, "s")
        figure("its memory at its peak", memory_mib(site.pid, "VmHWM"), "MiB")
        figure("batches turned away with Retry-After", herd.refusals)
        taken = site.collector.metric("topowatch_reports_total") - before
        target("reports lost or counted twice", abs(taken - NODES * REPORTS), at_most=0)
