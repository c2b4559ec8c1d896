"""How long each API call, page and fleet command takes, and whether the slowest holds up reports."""

import subprocess
import threading
from statistics import median

from benchmarks.fleet import node_name
from benchmarks.load import get, send_all
from benchmarks.processes import seconds_of
from benchmarks.score import figure
from support.programs import PROGRAM

A, B = node_name(1), node_name(2)
PATHS = (
    "/api/v1/findings",
    "/api/v1/fleet",
    "/api/v1/cohorts",
    "/api/v1/nodes",
    f"/api/v1/nodes/{A}/topology",
    f"/api/v1/nodes/{A}/measurements",
    "/api/v1/audit",
    "/",
    f"/nodes/{A}",
    f"/compare?node={A}&node={B}",
    "/audit",
)
COMMANDS = ("nodes", "findings", "fleet", f"history {A}", f"compare {A} {B}", "audit", "audit --size 4")


def show(site):
    def short(text):
        return text.replace(A, "A").replace(B, "B")

    seconds = {path: median(seconds_of(lambda path=path: get(site.url, path)) for _ in range(3)) for path in PATHS}
    for path, taken in seconds.items():
        figure(f"GET {short(path)}", 1000 * taken, "ms")
    for command in COMMANDS:
        argv = [PROGRAM, *command.split(), "--collector", site.url]
        taken = seconds_of(lambda argv=argv: subprocess.run(argv, stdout=subprocess.DEVNULL, check=True))
        figure(f"topowatch {short(command)}", 1000 * taken, "ms")
    slowest = max(seconds, key=seconds.get)
    figure(
        f"longest wait of a report while {short(slowest)} is asked for without pause",
        1000 * longest_wait(site, slowest),
        "ms",
    )


def longest_wait(site, path):
    requests, done = (
        [one for part in site.fleet.cycle(nodes=min(200, site.fleet.size)) for one in part],
        threading.Event(),
    )

    def ask():
        while not done.is_set():
            get(site.url, path)

    asking = threading.Thread(target=ask)
    asking.start()
    try:
        return max(seconds_of(lambda one=one: send_all(site.url, [one], 1)) for one in requests)
    finally:
        done.set()
        asking.join()
