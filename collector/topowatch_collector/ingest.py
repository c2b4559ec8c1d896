"""Commits reports. Batches that wait at the same time share one transaction, and so one sync of the disk."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from time import thread_time
from typing import NamedTuple, TypeVar

from sqlalchemy.exc import SQLAlchemyError

from topowatch.drift.state import DAY
from topowatch.drift.watch import is_suspect
from topowatch.errors import InputError, NotFoundError, TopowatchError
from topowatch.judge.report import is_replay, new_state, take_report
from topowatch.judge.state import Configuration, NodeState, Outcome
from topowatch.wire import Batch, Receipt, Report, digest
from topowatch_collector.site import Site
from topowatch_collector.store.changes import Changes

BATCH_CPU_SECONDS = 2.0
T = TypeVar("T")
log = logging.getLogger(__name__)


class FleetFullError(TopowatchError):
    """A new node would be one more than `max_nodes`."""


class Taken(NamedTuple):
    receipt: Receipt
    reports: int = 0
    """How many were new."""


def ingest(site: Site, batches: Sequence[Batch]) -> list[Taken | Exception]:
    """One batch's failure is its own. A failure of the database is raised, and then nothing is committed."""
    results: list[Taken | Exception] = []
    with site.changing(nodes=(batch.reports[0].node for batch in batches)) as changes:
        for batch in batches:
            try:
                results.append(_take(site, changes, batch))
            except TopowatchError as error:
                results.append(error)
            except SQLAlchemyError:
                raise
            except Exception as error:
                log.exception("could not judge a report of %s", batch.reports[0].node)
                results.append(error)
    return results


def _take(site: Site, changes: Changes, batch: Batch) -> Taken:
    node, now = batch.reports[0].node, site.clock()
    if any(report.node != node for report in batch.reports):
        raise InputError("a batch must hold one node's reports")
    state = changes.find(node)
    if not state and len(site.view.nodes) >= site.config.max_nodes:
        raise FleetFullError(f"the fleet has max_nodes = {site.config.max_nodes} nodes; retire some, or raise it")
    if state:
        site.catch_up_with(state)
    fresh, deadline = _fresh(state, batch.reports), thread_time() + BATCH_CPU_SECONDS
    named = {report.inventory for report in fresh}
    configurations = {name: _configuration(changes, batch, name) for name in _until(deadline, named)}
    if missing := tuple(sorted(name for name, found in configurations.items() if not found)):
        return Taken(Receipt(missing))
    outcome, taken = Outcome(), 0
    for report in _until(deadline, fresh):
        configuration = configurations[report.inventory]
        assert configuration
        # The node's clock may be hours off, but it does tell how long the report waited in the spool.
        time = now - min(max(batch.sent - report.time, 0), site.config.history_days * DAY)
        state = state or new_state(node, configuration, time)
        if not is_replay(state, report):
            state.received = now
            take_report(state, report, configuration, site.view.cohort, time, outcome)
            changes.keep(configuration)
            taken += 1
    assert state
    if taken:
        changes.put(state)
        changes.outcome.extend(outcome)
    return Taken(Receipt(suspect=is_suspect(state.watch)), taken)


def _fresh(state: NodeState | None, reports: Sequence[Report]) -> Sequence[Report]:
    """Only the latest epochs are remembered. One that comes before a report that was taken has been taken too."""
    if not state:
        return reports
    last_taken = max((index for index, report in enumerate(reports) if is_replay(state, report)), default=-1)
    unforgotten = (r for index, r in enumerate(reports) if index > last_taken or r.epoch in state.epochs)
    return [report for report in unforgotten if not is_replay(state, report)]


def _until(deadline: float, work: Iterable[T]) -> Iterator[T]:
    """An agent halves a batch that is refused. A single report never is."""
    for index, item in enumerate(work):
        if index and thread_time() > deadline:
            raise InputError(f"this batch takes over {BATCH_CPU_SECONDS:g} s to judge; send fewer reports at a time")
        yield item


def _configuration(changes: Changes, batch: Batch, name: str) -> Configuration | None:
    try:
        return changes.configuration(name)
    except NotFoundError:
        if name not in batch.inventories:
            return None
    body = bytes(batch.inventories[name])
    if digest(body) != name:
        raise InputError(f"the inventory sent as {name} has another hash")
    return Configuration.decode(body)
