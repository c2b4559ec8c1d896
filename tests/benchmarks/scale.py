"""100,000 nodes on one core; what TLS costs; and the disk that a node uses."""

import sqlite3
import subprocess
import time
from contextlib import closing

from benchmarks import answers
from benchmarks.fleet import CYCLES_PER_PROBE
from benchmarks.load import scrape
from benchmarks.processes import memory_mib, on_one_core, seconds_of
from benchmarks.score import figure, heading, target
from benchmarks.site import running_site

NODES, FEW = 100_000, 1000
TLS_REPORTS, DISK_NODES, DISK_DAYS = 5000, 100, 2


def run(folder):
    with running_site(folder / "few", FEW) as site:
        on_one_core(site.pid)
        small = site.cpu_for([part for _ in range(20) for part in site.fleet.cycle()]) / (20 * FEW)
    with running_site(folder / "many", NODES, cycles=2) as site:
        heading(f"{NODES:,} nodes on one core, default series, plain HTTP, {site.fleet.configurations} inventories")
        on_one_core(site.pid)
        cycle, began = site.fleet.cycle(), time.perf_counter()
        large = site.cpu_for(cycle) / NODES
        target("reports a second, a twelfth with probe results", NODES / (time.perf_counter() - began), at_least=1000)
        figure("CPU for a report", 1000 * large, "ms")
        target(f"CPU for a report, against that at {FEW:,} nodes", large / small, "times", at_most=1.5)
        cycle = site.fleet.cycle(probe_all=True, nodes=NODES // 5)
        figure("reports a second, all with probe results", NODES / 5 / seconds_of(lambda: site.send(cycle)))
        target(
            "slowest of three gzip scrapes", max(seconds_of(lambda: scrape(site.url)) for _ in range(3)), "s", at_most=1
        )
        target("memory at its peak", memory_mib(site.pid, "VmHWM"), "MiB", at_most=600)
        site.collector.kill()
        target(
            "from a restart to the first whole scrape",
            seconds_of(lambda: scrape(site.collector.start().url)),
            "s",
            at_most=15,
        )
        on_one_core(site.pid)
        answers.show(site)
    _over_tls(folder / "tls")
    _on_disk(folder / "disk")


def _over_tls(folder):
    with running_site(folder, TLS_REPORTS) as site:
        heading("TLS on one core: P-256, a handshake for each report")
        options = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=c -keyout key.pem -out cert.pem"
        )
        command = ["openssl", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        site.collector.kill()
        site.collector.configure(tls_cert_file="cert.pem", tls_key_file="key.pem")
        site.collector.start()
        on_one_core(site.pid)
        cycle = site.fleet.cycle()
        figure("reports a second", TLS_REPORTS / seconds_of(lambda: site.send(cycle, 16, ca_file=folder / "cert.pem")))


def _on_disk(folder):
    with running_site(folder, DISK_NODES) as site:
        heading("SQLite: a report every five minutes, eight probe results every hour, jobs of six hours")

        def size():
            with closing(sqlite3.connect(site.collector.state_dir / "topowatch.db")) as database:
                pages, page_size = (database.execute(f"PRAGMA page_{what}").fetchone()[0] for what in ("count", "size"))
            return pages * page_size

        def day():
            site.send([part for _ in range(24 * CYCLES_PER_PROBE) for part in site.fleet.cycle()])
            return size()

        sizes = [day() for _ in range(DISK_DAYS)]
        figure("disk for a node and day", (sizes[-1] - sizes[-2]) / DISK_NODES / 1024, "KiB")
