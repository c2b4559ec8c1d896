"""Sends the simulated fleet's week to a collector, and then keeps it reporting."""

from collections.abc import Callable
from functools import partial
from itertools import count, cycle
from pathlib import Path
from time import monotonic, sleep, time

from topowatch.api import Cohorts, FindingQuery, Findings, Role
from topowatch.errors import InputError, TopowatchError
from topowatch.text import read_text
from topowatch_agent.client import Client
from topowatch_cli.demo.node import Node, host_name
from topowatch_cli.demo.stories import FIRST_HOUR, ROW
from topowatch_collector.tokens import token_file

MIN_NODES, DEFAULT_NODES = len(ROW), 2 * len(ROW)
HOUR = 3600
INTERVAL = 300
PATIENCE_SECONDS = 120


class Fleet:
    """For the running collector at `url`, whose tokens are in `state_dir`."""

    def __init__(self, url: str, state_dir: Path, size: int = DEFAULT_NODES) -> None:
        self.nodes = {host_name(number): Node(number) for number in range(1, size + 1)}
        self.hosts = f"gpu[001-{size:03}]"
        self._url, self._state_dir, self._start = url, state_dir, time()

    def fill(self, progress: Callable[[int, int], object] = lambda done, total: None) -> None:
        """Gives the empty collector the week, and returns once it shows every finding."""
        sent = count(1)
        with self._client("agent") as agent, self._client("read") as reader:

            def send(*, with_story: bool) -> None:
                for node in self.nodes.values():
                    if bool(node.story) == with_story:
                        self._send_week(node, agent)
                        progress(next(sent), len(self.nodes))

            if reader.call("cohorts", Cohorts).cohorts:
                raise InputError(f"{self._url} has nodes already, and simulated ones must not join them")
            # The others go first, so that a story is judged against its cohort from its first hour.
            send(with_story=False)
            _wait_for("norms", lambda: all(cohort.has_norm for cohort in reader.call("cohorts", Cohorts).cohorts))
            send(with_story=True)
            for node in self.nodes.values():
                if node.story and (node.story.bad_cable or node.story.falls_silent):
                    _wait_for("finding of the fleet pass", partial(_has_finding, reader, node))

    def keep_reporting(self) -> None:
        """For ever, one node after another."""
        living = [node for node in self.nodes.values() if not _falls_silent(node)]
        with self._client("agent") as agent:
            for node in cycle(living):
                sleep(INTERVAL / len(living))
                now = time()
                agent.send([node.report(int((now - self._start) // HOUR), now, INTERVAL)], node.inventories.get)

    def _client(self, role: Role) -> Client:
        return Client(self._url, read_text(token_file(self._state_dir, role)).strip())

    def _send_week(self, node: Node, agent: Client) -> None:
        reports = [node.report(hour, self._start + hour * HOUR, HOUR) for hour in range(FIRST_HOUR, 0)]
        # Silence counts from a report's arrival, so only a short interval makes a node stale within seconds.
        reports.append(node.report(0, self._start, 1 if _falls_silent(node) else INTERVAL))
        agent.send(reports, node.inventories.get)


def _falls_silent(node: Node) -> bool:
    return bool(node.story and node.story.falls_silent)


def _has_finding(reader: Client, node: Node) -> bool:
    return bool(reader.call("findings", Findings, query=FindingQuery(node=node.id)).findings)


def _wait_for(what: str, ready: Callable[[], object]) -> None:
    deadline = monotonic() + PATIENCE_SECONDS
    while not ready():
        if monotonic() > deadline:
            raise TopowatchError(f"the collector shows no {what} after {PATIENCE_SECONDS} s")
        sleep(0.1)
