"""The nodes' gauges, kept ready for the next scrape.

Most nodes read alike, so prometheus_client renders each distinct line once, and a scrape only joins in the node ids.
"""

from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from topowatch.records import NodeSummary
from topowatch_collector.metrics.families import Family, Reading
from topowatch_collector.view import FleetView

PREFIX = "topowatch_"
_NODE = "\0"
"""Stands for the id while a line is rendered. No label holds it, as the collector takes no text with it."""


class _Only:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Iterable[Metric]:
        return [self._metric]


class _Lines:
    """One family's lines: for each distinct reading, the nodes that have it."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self._header = self._render([])
        self._nodes: dict[Reading, dict[str, None]] = {}
        self._around: dict[Reading, list[str]] = {}

    def remove(self, node: str, readings: Iterable[Reading]) -> None:
        for reading in readings:
            nodes = self._nodes[reading]
            del nodes[node]
            if not nodes:
                del self._nodes[reading]
                self._around.pop(reading, None)

    def add(self, node: str, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self._nodes.setdefault(reading, {})[node] = None

    def text(self) -> bytes:
        if new := [reading for reading in self._nodes if reading not in self._around]:
            lines = self._render(new).removeprefix(self._header).split("\n")
            self._around.update((r, f"{line}\n".split(_NODE)) for r, line in zip(new, lines, strict=False))
        parts = [self._header]
        for reading, nodes in self._nodes.items():
            before, after = self._around[reading]
            parts += before, (after + before).join(nodes), after
        return "".join(parts).encode()

    def _render(self, readings: list[Reading]) -> str:
        family = self.family
        metric = GaugeMetricFamily(PREFIX + family.name, family.help, labels=("node", *family.labels))
        for labels, value in readings:
            metric.add_metric((_NODE, *labels), value)
        return generate_latest(_Only(metric)).decode()


class NodeMetrics:
    def __init__(self, view: FleetView, families: Iterable[Family]) -> None:
        self._view = view
        self._lines = [_Lines(family) for family in families]
        view.followers.append(self._follow)

    def texts(self) -> Iterator[bytes]:
        for lines in self._lines:
            with self._view.lock:
                text = lines.text()
            yield text

    def _follow(self, earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        for lines in self._lines:
            source, readings = lines.family.source, lines.family.readings
            if earlier and now and source(earlier) == source(now):
                continue
            if earlier:
                lines.remove(earlier.node, readings(source(earlier)))
            if now:
                lines.add(now.node, readings(source(now)))
