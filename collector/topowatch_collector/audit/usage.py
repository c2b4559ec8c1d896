"""Where jobs run now, and the GPU-hours that they spent under each verdict."""

from collections import defaultdict
from typing import Any

from topowatch.audit import (
    MAX_RANKED,
    Audit,
    AuditQuery,
    CohortRow,
    JobRow,
    Jobs,
    JobsQuery,
    NodeRow,
    PlacementQuery,
    Placements,
    ScopeQuery,
    Usage,
    summed,
    worst_first,
)
from topowatch.drift.state import DAY
from topowatch.errors import InputError
from topowatch.judge.placements import UNSEEN
from topowatch.placement.verdict import GRADES, VERDICTS
from topowatch.topology import CLASSES
from topowatch_collector.audit import sums
from topowatch_collector.audit.members import members
from topowatch_collector.site import Site
from topowatch_collector.store.placements import fix_of


def placements(site: Site, query: PlacementQuery) -> Placements:
    """The jobs that hold a node's GPUs now, with their verdicts."""
    placing = site.store.state(query.node).placing
    held = [holding.placement for holding in placing.holdings]
    observed = UNSEEN not in held and site.clock() <= placing.overdue
    return Placements(held if observed else [], observed)


def audit(site: Site, query: AuditQuery) -> Audit:
    """GPU-hours by verdict, cohort, node and job, worst first."""
    scope, job_limit = _scope(query, site.clock()), min(query.limit, MAX_RANKED)
    with site.database.reading() as connection:
        node_sums = sums.by_node(connection, scope)
        job_sums = sums.worst_jobs(connection, scope, job_limit + 1) if query.jobs else []
    if not node_sums:
        members(site, query.cohort, query.node)
    nodes = [NodeRow(node=row[0], cohort=row[1], fix=fix_of(row[2]), usage=Usage(*row[3:])) for row in node_sums]
    nodes = worst_first(sorted(nodes, key=lambda row: row.node))
    cohorts = worst_first(_cohorts(nodes))
    usage = Usage.sum(cohort.usage for cohort in cohorts)
    return Audit(
        since=scope.since,
        until=scope.until,
        unit="gpus" if query.now else "gpu-hours",
        usage=usage,
        crossing_percent=usage.crossing_percent,
        cohorts=cohorts,
        nodes=nodes[: query.limit],
        jobs=[_job(row) for row in job_sums[:job_limit]],
        more_nodes=len(nodes) > query.limit,
        more_jobs=len(job_sums) > job_limit,
    )


def jobs(site: Site, query: JobsQuery) -> Jobs:
    """Every job of a range, a page at a time."""
    with site.database.reading() as connection:
        rows, last = sums.page_of_jobs(connection, _scope(query, site.clock()), query.after)
    return Jobs([_job(row) for row in rows], last)


def _scope(query: ScopeQuery, now: float) -> sums.Scope:
    if query.now:
        if query.since is not None or query.until is not None:
            raise InputError("an audit is of now or of a range, not of both")
        return sums.Scope(now, now, now, True, query.cohort, query.node)
    until = now if query.until is None else min(query.until, now)
    since = until - DAY if query.since is None else query.since
    if since >= until:
        raise InputError("the range must begin in the past, and before it ends")
    return sums.Scope(since, until, now, False, query.cohort, query.node)


def _cohorts(nodes: list[NodeRow]) -> list[CohortRow]:
    cohorts = defaultdict(list)
    for node in nodes:
        cohorts[node.cohort].append(node)
    return [CohortRow(cohort=name, nodes=len(rows), **summed(rows)) for name, rows in sorted(cohorts.items())]


def _job(row: Any) -> JobRow:
    return JobRow(
        job=None if row.owner == row.node else row.owner,
        scheduler=row.scheduler,
        nodes=row.nodes,
        node=row.node,
        verdicts=tuple(verdict for bit, verdict in enumerate(VERDICTS) if row.verdicts >> bit & 1),
        group_class=None if row.class_rank is None else CLASSES[row.class_rank],
        better_free=bool(row.better_free),
        usage=Usage(*row[: len(GRADES)]),
        fix=fix_of(row.advice),
    )
