"""One cycle: observe, probe, sanitize, spool, send."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from topowatch.fields import MAX_TEXT
from topowatch.formats.sysfs.files import boot_id
from topowatch.identity import keyed_hash, node_id
from topowatch.inventory import Inventory
from topowatch.sanitize import Gate
from topowatch.version import __version__
from topowatch.wire import WIRE_VERSION, Batch, Failure, ProbeRound, Report, digest, encode_inventory
from topowatch_agent.config import AgentConfig
from topowatch_agent.delivery import Delivery
from topowatch_agent.host import Host
from topowatch_agent.identifiers import own_identifiers
from topowatch_agent.jobs import observe_jobs
from topowatch_agent.probes import run_probes
from topowatch_agent.published import publish
from topowatch_agent.runner import Runner
from topowatch_agent.schedule import Outcome, Task
from topowatch_agent.sources import Observation, observe, remember_counters
from topowatch_agent.spool import Spool
from topowatch_agent.statedir import locked

Prober = Callable[[Host, Inventory], ProbeRound]

log = logging.getLogger(__name__)


class Sanitized(NamedTuple):
    """All that may leave the node. The spool numbers the report."""

    report: Report
    inventory: bytes


def host_of(config: AgentConfig, *, keeps_state: bool = True) -> Host:
    state_dir = Path(config.state_dir)
    return Host(
        Path(config.host_root),
        Runner(config.tool_timeout_seconds, state_dir if keeps_state else None),
        exclude=config.exclude_devices,
        gpu_vendors=config.gpu_vendors,
        state_dir=state_dir,
        runtime_dir=Path(config.runtime_dir),
        acs_dir=Path(config.acs_dir),
        mesh_layout_file=Path(config.mesh_layout_file) if config.mesh_layout_file else None,
    )


def spool_of(config: AgentConfig) -> Spool:
    return Spool(Path(config.state_dir, "spool"), config.spool_mib * 2**20)


def run_cycle(config: AgentConfig, task: Task) -> Outcome:
    return _cycle(config, task, partial(run_probes, config=config.probes) if task.probe else None)


def report_round(config: AgentConfig, probes: ProbeRound) -> bool:
    """Report a round that was run elsewhere, in a cycle of its own. True once the collector has it."""
    return _cycle(config, Task(), lambda host, inventory: probes).delivered


def preview(config: AgentConfig, *, probe: bool) -> Batch:
    """What a cycle would send to a collector that lacks every inventory. Nothing is written."""

    def prober(host: Host, inventory: Inventory) -> ProbeRound:
        return run_probes(dataclasses.replace(host, state_dir=None), inventory, config.probes)

    host, spool = host_of(config, keeps_state=False), spool_of(config)
    report, inventory = _sanitized(config, host, observe(host), prober if probe else None)
    earlier = [waiting.report for waiting in spool.waiting()]
    bodies = {old.inventory: spool.inventory(old.inventory) for old in earlier} | {report.inventory: inventory}
    raw = {name: msgspec.Raw(body) for name, body in bodies.items() if body}
    return Batch(time.time(), (*earlier, spool.numbered(report)), raw)


def _cycle(config: AgentConfig, task: Task, prober: Prober | None) -> Outcome:
    config.check()
    spool, name, skipped = spool_of(config), None, False
    delivery = Delivery(spool)
    with locked(Path(config.state_dir)):
        if task.observe:
            host = host_of(config)
            seen = observe(host)
            _publish(host, seen.inventory)
            report, inventory = _sanitized(config, host, seen, prober)
            name = spool.add(report, inventory)
            skipped = bool(report.probes and report.probes.skipped)
            with _surviving("keeping the error counters"):
                remember_counters(host, seen)
        if task.send:
            delivery.attempt(config)
    delivered = delivery.drained and (name is None or name in delivery.committed)
    return Outcome(delivered, not delivery.drained, skipped, delivery.suspect, delivery.retry_after)


def _sanitized(config: AgentConfig, host: Host, seen: Observation, prober: Prober | None) -> Sanitized:
    key, hostname, boot = config.site_key(), config.host_name(), host.boot_id()
    jobs = probes = None
    with _surviving("looking for jobs"):
        jobs = observe_jobs(host, seen.inventory)
    if prober:
        probes = ProbeRound(failures=(Failure("probes", "unreadable"),))
        with _surviving("probing"):
            probes = prober(host, seen.inventory)
    gate = Gate(own_identifiers(host.root, hostname))
    inventory = encode_inventory(gate.clean(seen.inventory))
    report = Report(
        version=WIRE_VERSION,
        node=node_id(key, hostname),
        epoch="",
        sequence=0,
        time=round(time.time(), 3),
        interval=config.interval_seconds,
        inventory=digest(inventory),
        boot=keyed_hash(key, "boot", boot) if boot else None,
        cohort=config.cohort,
        versions=msgspec.structs.replace(seen.versions, agent=__version__),
        failures=seen.failures,
        rises=seen.rises,
        loaded_links=seen.loaded_links,
        probes=probes,
        jobs=jobs,
    )
    return Sanitized(_with_distinct_cohort(gate.clean(report), config.cohort, key), inventory)


def _with_distinct_cohort(report: Report, label: str | None, key: bytes) -> Report:
    """Two labels that are scrubbed alike must not make one cohort of unlike nodes."""
    if not label or not report.cohort or report.cohort == label:
        return report
    mark = f"-{keyed_hash(key, 'cohort', label)[:6]}"
    return msgspec.structs.replace(report, cohort=report.cohort[: MAX_TEXT - len(mark)] + mark)


def _publish(host: Host, inventory: Inventory) -> None:
    """Jobs are placed by what is published, so a copy of another machine's tree does not go where they look."""
    if host.runtime_dir == Path("/run/topowatch") and host.boot_id() != boot_id(Path("/")):
        return
    try:
        publish(inventory, host.runtime_dir)
    except OSError as error:
        log.debug("the inventory was not published in %s: %s", host.runtime_dir, error.strerror)


@contextmanager
def _surviving(step: str) -> Iterator[None]:
    """Whatever goes wrong in a side step, the topology is still reported."""
    try:
        yield
    except Exception as error:
        log.warning("%s failed: %s", step, error, exc_info=not isinstance(error, OSError))
