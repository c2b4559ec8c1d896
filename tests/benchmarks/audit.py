"""The placement audit over a month of 10,000 nodes, and a node's pages over 90 days of samples."""

import subprocess
import time
from contextlib import closing

from benchmarks import answers
from benchmarks.fleet import node_name
from benchmarks.load import get
from benchmarks.processes import seconds_of
from benchmarks.score import figure, heading, target
from benchmarks.site import Site, running_site
from support import job_history
from support.collector_process import CollectorProcess
from support.programs import PROGRAM
from topowatch_collector.config import CollectorConfig
from topowatch_collector.site import Site as Store

NODES, DAYS = 10_000, 30
FEW, LONG_DAYS = 10, 90


def run(folder):
    collector = CollectorProcess(folder / "audit")
    store = Store(collector.state_dir, CollectorConfig())
    with closing(store.database):
        intervals = job_history.fill(store, NODES, DAYS)
    collector.start()
    try:
        heading(f"topowatch audit on {NODES:,} nodes, with {intervals:,} placements in {DAYS} days")
        for flags, most in ("--now", 1), ("--size 4", 1), (f"--since {DAYS}d", 5):
            argv = [PROGRAM, "audit", *flags.split(), "--collector", collector.url]
            taken = seconds_of(lambda argv=argv: subprocess.run(argv, stdout=subprocess.DEVNULL, check=True))
            target(flags, taken, "s", at_most=most)
        wait = answers.longest_wait(Site(collector, 200), f"/api/v1/audit?since={time.time() - DAYS * 86400:.0f}")
        figure("longest wait of a report while the month is asked for without pause", 1000 * wait, "ms")
    finally:
        collector.kill()
    with running_site(folder / "long", FEW, cycles=24 * LONG_DAYS, sample_days=LONG_DAYS) as site:
        heading(f"{FEW} nodes, each with as many probe results as {LONG_DAYS} days bring")
        assert get(site.url, f"/api/v1/nodes/{node_name(1)}/measurements").count(b"],[") > 8 * 24 * (LONG_DAYS - 1)
        answers.show(site)
