"""The fleet page. Every list on it is bounded, so its size does not grow with the fleet."""

import heapq
from collections import Counter, defaultdict
from typing import Annotated, NamedTuple, get_args

from msgspec import Meta, Struct, structs

from topowatch.api import CensusQuery, CohortSummary, FindingQuery, Remark
from topowatch.problem import KINDS, Kind
from topowatch.records import Finding, Flag, NodeSummary, Status
from topowatch_collector import queries
from topowatch_collector.pages.causes import together
from topowatch_collector.site import Site

STATUSES: tuple[Status, ...] = get_args(Status)
MAX_CELLS, MAX_COHORTS, MAX_CAUSES, MAX_GROUPS, ROWS = 600, 24, 50, 12, 100
_URGENCY = {status: rank for rank, status in enumerate(STATUSES)}


class Filter(Struct, frozen=True):
    cohort: Remark | None = None
    status: Status | None = None
    kind: Kind | None = None
    signature: Remark | None = None
    id: Remark | None = None
    """The start of a node's id."""
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1

    def narrows(self) -> bool:
        return any((self.cohort, self.status, self.kind, self.signature, self.id))

    def takes(self, flag: Flag) -> bool:
        return self.kind in (None, flag.kind) and self.signature in (None, flag.signature)


class Cause(NamedTuple):
    findings: list[Finding]
    """As they read on its first node."""
    nodes: list[str]
    silenced: bool


class Grid(NamedTuple):
    cohort: CohortSummary
    cells: list[NodeSummary]
    matching: int


def context(site: Site, query: Filter) -> dict[str, object]:
    cohorts = queries.cohorts(site).cohorts
    members = {
        c.name: nodes for c in cohorts if query.cohort in (None, c.name) and (nodes := _matching(site, c, query))
    }
    shown = sorted((cohort for cohort in cohorts if cohort.name in members), key=_need)[:MAX_COHORTS]
    cells = MAX_CELLS // max(len(shown), 1)
    chosen = [summary for nodes in members.values() for summary in nodes]
    causes, more_causes = _causes(site, chosen, query)
    census = queries.fleet(site, CensusQuery(cohort=query.cohort))
    return {
        "statuses": STATUSES,
        "kinds": KINDS,
        "cohorts": cohorts,
        "counts": sum((Counter(c.statuses) for c in cohorts if query.cohort in (None, c.name)), Counter[Status]()),
        "causes": causes,
        "more_causes": more_causes,
        "grids": [Grid(c, _most_urgent(members[c.name], cells), len(members[c.name])) for c in shown],
        "more_cohorts": len(members) - len(shown),
        "groups": census.groups[:MAX_GROUPS],
        "more_groups": census.groups[MAX_GROUPS:],
        "totals": census.totals,
        "matching": len(chosen),
        "rows": _most_urgent(chosen, query.page * ROWS)[(query.page - 1) * ROWS :] if query.narrows() else [],
        "pages": -(-len(chosen) // ROWS),
    }


def _matching(site: Site, cohort: CohortSummary, query: Filter) -> list[NodeSummary]:
    nodes = site.view.summaries(cohort.name)
    if query.status or query.id:
        nodes = [s for s in nodes if query.status in (None, s.status) and s.node.startswith(query.id or "")]
    return [s for s in nodes if any(map(query.takes, s.flags))] if query.kind or query.signature else nodes


def _need(cohort: CohortSummary) -> list[int]:
    return [-cohort.statuses.get(status, 0) for status in STATUSES]


def _most_urgent(nodes: list[NodeSummary], count: int) -> list[NodeSummary]:
    return heapq.nsmallest(count, nodes, key=lambda summary: (_URGENCY[summary.status], summary.node))


def _causes(site: Site, nodes: list[NodeSummary], query: Filter) -> tuple[list[Cause], int]:
    """The same change in one cohort is one cause. Also tells how many findings were left out."""
    having: dict[tuple[str, Flag], list[str]] = defaultdict(list)
    for summary in nodes:
        # The signature goes by slot. What a node calls the device in it is no part of the cause.
        for flag in {structs.replace(f, devices=()) for f in summary.flags if query.takes(f)} if summary.flags else ():
            having[summary.cohort, flag].append(summary.node)
    order = sorted(having, key=lambda key: (key[1].silenced, key[1].severity, -len(having[key]), min(having[key])))
    examples: dict[tuple[bool, tuple[str, ...]], list[Finding]] = defaultdict(list)
    for cohort, flag in order[:MAX_CAUSES]:
        affected = tuple(sorted(having[cohort, flag]))
        asked = FindingQuery(node=affected[0], kind=flag.kind, signature=flag.signature, limit=1)
        examples[flag.silenced, affected] += queries.findings(site, asked).findings
    causes = [
        Cause(findings, list(affected), silenced)
        for (silenced, affected), found in examples.items()
        for findings in together(found)
    ]
    causes.sort(key=lambda c: (c.silenced, c.findings[0].severity, -len(c.nodes), -c.findings[0].since))
    return causes, sum(len(having[key]) for key in order[MAX_CAUSES:])
