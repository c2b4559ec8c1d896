"""One round of the probes that need no other node, one run at a time."""

import logging
from functools import partial

from topowatch.wire import ProbeRound
from topowatch_agent.probes import custom
from topowatch_agent.probes.bench import Bench
from topowatch_agent.probes.idle import BusyError, idle_node
from topowatch_agent.probes.launch import Launcher
from topowatch_agent.probes.results import Results

log = logging.getLogger(__name__)


def run_round(bench: Bench, own_jobs: frozenset[str]) -> ProbeRound:
    runs = [*bench.plan(bench.config.run), *custom.plan(bench)]
    if not runs:
        known = bench.inventory.adapters is not None
        return ProbeRound(skipped="nothing-to-probe" if known else "idle-unknown", complete=known)
    state_dir = bench.host.state_dir
    results = Results(state_dir / "probes.json" if state_dir else None)
    try:
        with idle_node(bench, own_jobs) as watch:
            for run in runs:
                results.take(run, partial(Launcher(bench, watch).alone, run))
    except BusyError as busy:
        log.info("not probing: %s", busy)
        return results.finish(busy.reason, complete=False)
    return results.finish(None, complete=True)
