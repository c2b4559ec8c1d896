"""The placement audit as tables, CSV and JSON."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from topowatch.audit import GENERAL_FIXES, Audit, Groups, JobRow, Row, Usage
from topowatch.names import Names
from topowatch.placement.owners import Owners, by_owner, owner_of_job
from topowatch.placement.verdict import GRADES
from topowatch.text import counted
from topowatch_cli import output, times
from topowatch_cli.csvout import print_csv
from topowatch_cli.remote import Remote

GROUPINGS = ("verdict", "cohort", "node", "job", "user", "account")
_PROSPECT_STYLES = {"crosses": "red", "unknown": "magenta", "avoidable": "yellow", "stays-within": "green"}

Cell = str | int | float | None


class Listing(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]
    more: bool = False


class AuditView:
    def __init__(self, audit: Audit, owners: Owners, names: Names, limit: int) -> None:
        self._audit, self._owners, self._names, self._limit = audit, owners.by_job, names, limit

    def as_json(self) -> object:
        audit, limit = self._audit, self._limit
        jobs = [msgspec.to_builtins(job) | self._owned(job) for job in audit.jobs[:limit]]
        return {
            **structs.asdict(audit),
            "nodes": audit.nodes[:limit],
            "jobs": jobs,
            "more_nodes": audit.more_nodes or len(audit.nodes) > limit,
            "more_jobs": audit.more_jobs or len(audit.jobs) > limit,
            **{f"{kind}s": by_owner(audit.jobs, owners) for kind, owners in self._owners.items()},
        }

    def print_csv(self, grouping: str) -> None:
        header, rows, _ = self._listing(grouping)
        print_csv(header, ([round(cell, 6) if isinstance(cell, float) else cell for cell in row] for row in rows))

    def print_tables(self, groupings: Sequence[str]) -> None:
        output.print_line(self._headline())
        for grouping in groupings if self._audit.cohorts else ():
            header, rows, more = self._listing(grouping)
            if rows:
                numeric = [n for n in range(len(header)) if any(isinstance(row[n], int | float) for row in rows)]
                cells = ([_shown(cell) for cell in row] for row in rows)
                print()
                output.print_table([title.upper() for title in header], cells, right=numeric)
            if more:
                print(f"... and more {grouping}s; --limit shows them")

    def _headline(self) -> str:
        audit, usage = self._audit, self._audit.usage
        now = audit.unit == "gpus"
        unit = "GPUs" if now else "GPU-hours"
        when = times.date(audit.until) if now else f"{times.date(audit.since)} to {times.date(audit.until)}"
        found = "no job was observed"
        if audit.crossing_percent is not None:
            amounts = f"{_shown(usage.crossing)} of {_shown(usage.observed)} observed {unit}"
            found = f"{amounts} ({_shown(audit.crossing_percent)}%) crossed sockets"
        return f"{when}: {found}; {_shown(usage.unobserved)} {unit} went unobserved"

    def _listing(self, grouping: str) -> Listing:
        audit, limit, host = self._audit, self._limit, self._names.of
        if grouping == "verdict":
            return _verdicts(audit.usage, audit.unit)
        if grouping == "cohort":
            return _listed(["cohort", "nodes"], [([row.cohort, row.nodes], row) for row in audit.cohorts])
        if grouping == "node":
            nodes = [([host(row.node), row.cohort], row) for row in audit.nodes[:limit]]
            return _listed(["node", "cohort"], nodes, audit.more_nodes or len(audit.nodes) > limit)
        if grouping == "job":
            header = ["job", *self._owners, "nodes", "node", "verdicts", "class", "better-free"]
            jobs = [(self._job_cells(job), job) for job in audit.jobs[:limit]]
            return _listed(header, jobs, audit.more_jobs or len(audit.jobs) > limit)
        owners = by_owner(audit.jobs, self._owners[grouping])
        return _listed([grouping, "jobs"], [([row.name, row.jobs], row) for row in owners[:limit]], len(owners) > limit)

    def _owned(self, job: JobRow) -> dict[str, str]:
        return {kind: owner_of_job(job, owners) for kind, owners in self._owners.items()}

    def _job_cells(self, job: JobRow) -> list[Cell]:
        node = self._names.of(job.node) if job.nodes == 1 else None
        facts = " ".join(job.verdicts) or None, job.group_class, "yes" if job.better_free else "no"
        return [job.job, *self._owned(job).values(), job.nodes, node, *facts]


def print_groups(answer: Groups, remote: Remote, *, as_csv: bool) -> None:
    if as_csv:
        print_csv(
            ["node", "prospect", "cohort", "gpus", "class"],
            (
                [remote.names.of(node), row.prospect, row.cohort, " ".join(row.gpus), row.group_class]
                for row in answer.groups
                for node in row.nodes
            ),
        )
        return
    crossing = sum(len(row.nodes) for row in answer.groups if row.prospect == "crosses")
    unknown = sum(len(row.nodes) for row in answer.groups if row.prospect == "unknown")
    fleet = counted(sum(len(row.nodes) for row in answer.groups), "node")
    print(f"It would cross sockets on {crossing:,} of {fleet}" + (f"; unknown on {unknown:,}" if unknown else ""))
    if answer.groups:
        print()
        rows: list[list[str | output.Styled]] = [
            [
                (row.prospect, _PROSPECT_STYLES.get(row.prospect, "")),
                _shown(len(row.nodes)),
                output.styled(row.group_class or "-"),
                ",".join(row.gpus) or "-",
                row.cohort,
                remote.folded(row.nodes),
            ]
            for row in answer.groups
        ]
        output.print_table(["PROSPECT", "NODES", "CLASS", "GPUS", "COHORT", "WHICH"], rows, right=[1])


def _verdicts(usage: Usage, unit: str) -> Listing:
    rows: list[list[Cell]] = []
    for grade, amount in zip(GRADES, structs.astuple(usage), strict=True):
        share = 100 * amount / usage.observed if usage.observed and grade != "unobserved" else None
        rows.append([grade, amount, share, GENERAL_FIXES.get(grade) if amount else None])
    return Listing(["verdict", unit, "percent", "fix"], rows)


def _listed(header: list[str], rows: Sequence[tuple[Sequence[Cell], Row]], more: bool = False) -> Listing:
    cells = [[*labels, *structs.astuple(row.usage), row.usage.crossing_percent, row.fix] for labels, row in rows]
    return Listing([*header, *GRADES, "crossing-percent", "fix"], cells, more)


def _shown(cell: Cell) -> str:
    if isinstance(cell, float):
        return "<0.1" if 0 < cell < 0.05 else f"{cell:,.1f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or "-"
