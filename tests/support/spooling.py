"""Nodes that deliver to collector processes with the agent's own spool and client."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.reports import id_of, report_of, two_gpus
from support.waiting import eventually
from topowatch.wire import ProbeRound, Sample
from topowatch_agent.config import AgentConfig
from topowatch_agent.delivery import Delivery
from topowatch_agent.spool import Spool


class SpoolingNode:
    """Each report carries its number as a measurement, so the store shows what was taken, and in what order."""

    def __init__(self, folder, name, *collectors):
        self.name, self.id, self.spool_dir, self.numbers = name, id_of(name), folder / name, []
        self.acknowledged = 0
        self.config = AgentConfig(
            collector=tuple(collector.url for collector in collectors),
            token_file=str(collectors[0].state_dir / "agent.token"),
        )

    @property
    def spool(self):
        return Spool(self.spool_dir, 2**30)

    def report(self, seen=None, **fields):
        self.numbers.append(len(self.numbers) + 1)
        probes = ProbeRound((Sample("count", self.numbers[-1]),))
        defaults = {"sequence": self.numbers[-1], "time": time.time(), "probes": probes}
        return report_of(self.name, seen or two_gpus(), **defaults | fields)

    def observe(self, seen=None, **fields):
        return self.spool.add(*self.report(seen, **fields))

    def deliver(self):
        delivery = Delivery(self.spool)
        delivery.attempt(self.config)
        self.acknowledged += len(delivery.committed)
        return delivery


@contextmanager
def reporting(nodes):
    """Each node reports as fast as it can meanwhile, and afterwards delivers what is left."""
    stop = threading.Event()

    def work(node):
        while not stop.is_set():
            if len(node.spool.names()) < 20:
                node.observe()
            if not node.deliver().drained:
                stop.wait(0.05)
        eventually(lambda: node.deliver().drained)

    with ThreadPoolExecutor(len(nodes)) as pool:
        working = [pool.submit(work, node) for node in nodes]
        try:
            yield
        finally:
            stop.set()
    for result in working:
        result.result()


def progress(nodes, reports=3):
    """Waits until each node has had some more of its reports acknowledged."""
    goals = {node: node.acknowledged + reports for node in nodes}
    eventually(lambda: all(node.acknowledged >= goal for node, goal in goals.items()))


def sent_numbers(nodes):
    return {node.id: node.numbers for node in nodes}
