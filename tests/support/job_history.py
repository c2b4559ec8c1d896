"""Fills a store with a simulated fleet's placements, as if its nodes had been reporting for days."""

import itertools
import random

from msgspec import structs

from support import placement
from topowatch.judge.placements import UNSEEN, Holding, Interval
from topowatch.judge.report import new_state, take_report
from topowatch.judge.state import Configuration
from topowatch.placement.verdict import judge_jobs
from topowatch.wire import WIRE_VERSION, GpuUser, Job, Report, encode_inventory

HOUR, DAY = 3600, 86400
RACK = 8
"""Nodes that are filled together. A multi-node job takes all of them."""
CPUS = ("0-7", "8-15")
"""By socket. GPUs 0 to 3 are on the first."""
LAYOUTS = (
    [range(8)],
    [range(4), range(4, 8)],
    [range(2), range(2, 6), range(6, 8)],
    [[0], [1], range(2, 4), range(4, 8)],
)


def job(name, gpus, cpus, scheduler="slurm"):
    return Job(name, scheduler if name else None, (GpuUser(tuple(map(placement.address, gpus)), cpus),))


def fill(site, nodes=10_000, days=30, mean_job_hours=6, seed=0):
    """Returns how many intervals ended. Each node runs up to four jobs at a time, and is running some now."""
    chance, numbers, now = random.Random(seed), itertools.count(1_000_000), site.clock()
    inventory = placement.inventory()
    configuration = Configuration(inventory, encode_inventory(inventory))
    mixes = [_mix(chance, layout, configuration) for layout in LAYOUTS for _ in range(50)]
    count = 0
    for start in range(0, nodes, 25 * RACK):
        ids = [f"n-{number:016x}" for number in range(start, min(start + 25 * RACK, nodes))]
        with site.changing(nodes=ids) as changes:
            for first in range(0, len(ids), RACK):
                rack, cohort = ids[first : first + RACK], f"hall-{(start + first) // RACK % 4}"
                changes.outcome.intervals += _history(chance, numbers, mixes, rack, cohort, now, days, mean_job_hours)
                for node in rack:
                    jobs = tuple(job(str(next(numbers)), *running) for running, _ in chance.choice(mixes))
                    report = Report(
                        WIRE_VERSION, node, "e" * 16, 1, 0, HOUR, configuration.digest, None, cohort, jobs=jobs
                    )
                    state = new_state(node, configuration, now - days * DAY)
                    state.received = now
                    take_report(state, report, configuration, site.view.cohort, now - 60, changes.outcome)
                    changes.put(state)
        count += len(changes.outcome.intervals)
    return count


def _mix(chance, layout, configuration):
    """A node's jobs at one time, each with its placement: most near their GPUs, some unbound, some remote."""
    running = []
    for gpus in layout:
        near = gpus[0] // 4
        running.append((gpus, chance.choices([CPUS[near], "0-15", CPUS[1 - near]], [5, 4, 1])[0]))
    jobs = [job("0", *one) for one in running]
    return list(zip(running, judge_jobs(configuration.topology, configuration.inventory.processors, jobs), strict=True))


def _history(chance, numbers, mixes, rack, cohort, now, days, mean_job_hours):
    since, end = now - days * DAY, now - 60
    while since < end:
        until = min(since + 300 + chance.expovariate(1 / (mean_job_hours * HOUR)), end)
        for together in [rack] if chance.random() < 0.5 else [[node] for node in rack]:
            held = [Holding(_named(judged, numbers), len(judged.gpus), since) for _, judged in chance.choice(mixes)]
            held = [Holding(UNSEEN, 8, since)] if chance.random() < 0.01 else held
            yield from ((node, Interval(cohort, holding, until)) for node in together for holding in held)
        since = until + chance.uniform(0, 1800)


def _named(judged, numbers):
    return structs.replace(judged, job=str(next(numbers)))
