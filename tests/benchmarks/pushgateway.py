"""The collector beside Pushgateway, both holding the same series of 10,000 nodes."""

import re
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from benchmarks.load import get, request, scrape, send_all
from benchmarks.processes import cpu_of, memory_mib, peer
from benchmarks.score import figure, heading, target
from benchmarks.site import running_site

NODES, SCRAPES, INTERVAL_SECONDS, IDLE_SECONDS, CHECKED_PUSHES = 10_000, 5, 300, 10, 5


class Load(NamedTuple):
    clients: int
    probe_all: bool


LOADS = {
    "64 at a time, all with probe results": Load(64, True),
    "one at a time, a twelfth with probe results": Load(1, False),
    "one at a time, all with probe results": Load(1, True),
}
"""The second is what agents do by default: spread over the interval, so that no two share a commit."""


class Cost(NamedTuple):
    reports: dict[str, float]
    scrapes: float
    idle: float
    mib: float

    def interval(self, load):
        return self.reports[load] + self.scrapes + self.idle


def run(folder):
    for per_device in (True, False):
        name = "per-device" if per_device else "default"
        with running_site(folder / name, NODES, per_device_series=per_device) as site:
            reports = {
                n: site.cpu_for(site.fleet.cycle(probe_all=load.probe_all), load.clients) for n, load in LOADS.items()
            }
            ours = _cost(site.pid, site.url, reports)
            pushes, series = _as_pushes(get(site.url, "/metrics").decode())
            findings = len(site.collector.get("findings")["findings"])
        theirs, checked = _pushgateway(folder / name / "pushed", pushes)
        heading(
            f"{NODES:,} nodes, {name} series: {series / NODES:.0f} a node, {site.fleet.configurations} inventories, "
            f"{findings} findings"
        )
        _show(ours, theirs, checked, target if per_device else lambda what, value, unit, **_: figure(what, value, unit))


def _cost(pid, url, reports):
    scrapes = cpu_of(pid, lambda: [scrape(url) for _ in range(SCRAPES)])
    mib = memory_mib(pid)
    return Cost(reports, scrapes, cpu_of(pid, lambda: time.sleep(IDLE_SECONDS)) * INTERVAL_SECONDS / IDLE_SECONDS, mib)


def _as_pushes(exposition):
    """Each node's own series, as the request that pushes them."""
    lines, header = defaultdict(dict), ""
    for line in exposition.splitlines(keepends=True):
        if line.startswith("#"):
            header = line if line.startswith("# HELP") else header + line
        elif node := re.search(r'node="([^"]+)"', line):
            lines[node[1]].setdefault(header, []).append(line)
    bodies = {node: "".join(header + "".join(own) for header, own in by.items()) for node, by in lines.items()}
    series = sum(len(own) for by in lines.values() for own in by.values())
    return [
        request("PUT", f"/metrics/job/topowatch/node/{node}", body.encode()) for node, body in bodies.items()
    ], series


def _pushgateway(file, pushes):
    """With its consistency check off; then one push as shipped, on the same series, which it keeps in the file."""
    flags = f"--persistence.file={file}", "--persistence.interval=1h"
    with peer("prometheus-pushgateway", *flags, "--push.disable-consistency-check") as (process, url):
        send_all(url, pushes, 8)
        reports = {n: cpu_of(process.pid, partial(send_all, url, pushes, load.clients)) for n, load in LOADS.items()}
        cost = _cost(process.pid, url, reports)
    with peer("prometheus-pushgateway", *flags) as (process, url):
        assert get(url, "/metrics").count(b"\ntopowatch_node_info") == len(pushes)
        return cost, cpu_of(process.pid, lambda: send_all(url, pushes[:CHECKED_PUSHES], 1)) / CHECKED_PUSHES


def _show(ours, theirs, checked, mark):
    for name, cost in ("topowatch", ours), ("Pushgateway, check off", theirs):
        for load in LOADS:
            figure(f"{name}: CPU for a report, {load}", 1000 * cost.reports[load] / NODES, "ms")
        figure(f"{name}: CPU for a gzip scrape", cost.scrapes / SCRAPES, "s")
        figure(f"{name}: CPU for {INTERVAL_SECONDS} s of waiting", cost.idle, "s")
        figure(f"{name}: memory after scrapes", cost.mib, "MiB")
    figure("Pushgateway as shipped: CPU for a report", 1000 * checked, "ms")
    for load in LOADS:
        mark(f"less CPU for an interval, {load}", theirs.interval(load) / ours.interval(load), "times", at_least=2)
    dearest = max(ours.reports.values()) / NODES
    mark("less CPU for a report, at our dearest, than Pushgateway as shipped", checked / dearest, "times", at_least=100)
    mark("less CPU for a gzip scrape", theirs.scrapes / ours.scrapes, "times", at_least=15)
    mark("less memory after scrapes", theirs.mib / ours.mib, "times", at_least=2)
