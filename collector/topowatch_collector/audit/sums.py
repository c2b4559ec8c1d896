"""The audit's SQL. Each sum is one statement, so an interval that ends meanwhile is still counted once."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, Connection, FromClause, Select, Subquery, case, func, select, true, union_all

from topowatch.drift.state import DAY
from topowatch.placement.verdict import GRADES, VERDICTS
from topowatch_collector.store import schema
from topowatch_collector.store.placements import NOBODY, SUMS

if TYPE_CHECKING:
    from typing_extensions import Unpack

HOUR = 3600
PAGE_INTERVALS = 20_000
"""Few enough that turning them into JSON does not hold up the thread that commits reports."""
_TIERS = ((0, 1), (2,), (3,), (4,))
"""Grades, as `Usage.badness` weighs them."""
_EVERY_GRADE = range(len(GRADES))
_NODE_FACTS = ("node", "cohort", "advice")
_JOB_FACTS = ("owner", "node", "scheduler", "verdicts", "class_rank", "better_free", "advice")
_ENDED, _OPEN, _DAYS, _NODES = schema.placements, schema.open_placements, schema.placement_days, schema.nodes

Choice = Callable[[ColumnElement[str]], ColumnElement[bool]]
Number = ColumnElement[float]
Statement: TypeAlias = "Select[Unpack[tuple[Any, ...]]]"


class Scope(NamedTuple):
    since: float
    until: float
    now: float
    instant: bool
    """Count the GPUs that are held now, instead of hours."""
    cohort: str | None
    node: str | None


def by_node(connection: Connection, scope: Scope) -> Sequence[Any]:
    """Node, cohort, advice and the amount under each grade. Whole days come from their sums."""
    first, last = math.ceil(scope.since / DAY) * DAY, scope.until // DAY * DAY
    edges = [(scope.since, first), (last, scope.until)] if first < last else [(scope.since, scope.until)]
    ended = [_ended(scope._replace(since=a, until=b), _NODE_FACTS, _EVERY_GRADE) for a, b in edges if a < b]
    pieces = union_all(_open(scope, _NODE_FACTS), *ended).subquery()
    days = select(*(_DAYS.c[name] for name in _NODE_FACTS), *(_DAYS.c[name] / HOUR for name in SUMS))
    both = union_all(
        select(*(pieces.c[name] for name in _NODE_FACTS), *_amounts(pieces)),
        days.where(_DAYS.c.day >= first, _DAYS.c.day < last, *_filters(_DAYS, scope)),
    ).subquery()
    sums = select(both.c.node, both.c.cohort, func.max(both.c.advice), *(func.sum(both.c[name]) for name in SUMS))
    return connection.execute(sums.group_by(both.c.node, both.c.cohort)).all()


def worst_jobs(connection: Connection, scope: Scope, limit: int) -> Sequence[Any]:
    owners = _worst_owners(connection, scope, limit)
    return connection.execute(_by_job(scope, lambda owner: owner.in_(owners)).limit(limit)).all()


def page_of_jobs(connection: Connection, scope: Scope, after: str) -> tuple[Sequence[Any], str | None]:
    """The jobs whose ids follow `after`, and the id that the page ends at unless it is the last."""
    owner = _ENDED.c.owner
    following = select(owner).where(
        owner > after, _ENDED.c.until > scope.since, _ENDED.c.until <= _midnight_after(scope)
    )
    last = None if scope.instant else connection.scalar(following.order_by(owner).offset(PAGE_INTERVALS).limit(1))
    statement = _by_job(scope, lambda owner: (owner > after) & (true() if last is None else owner <= last))
    return connection.execute(statement).all(), last


def _by_job(scope: Scope, chosen: Choice) -> Statement:
    """Worst first. A row begins with the amount under each grade."""
    pieces = _pieces(scope, _JOB_FACTS, None, chosen)
    row = pieces.c
    remote, split, *others = sums = [func.sum(amount) for amount in _amounts(pieces)]
    verdicts = [func.max(row.verdicts.bitwise_and(1 << bit)) for bit in range(len(VERDICTS))]
    statement = select(
        *sums,
        row.owner,
        func.count(row.node.distinct()).label("nodes"),
        sum(verdicts[1:], verdicts[0]).label("verdicts"),
        *(func.max(row[name]).label(name) for name in ("node", "scheduler", "class_rank", "better_free", "advice")),
    ).group_by(row.owner)
    order = (amount.desc() for amount in (remote + split, *others))
    return statement.order_by(*order, row.owner)


def _worst_owners(connection: Connection, scope: Scope, limit: int) -> set[str]:
    """Reads only an index, and only as far down the grades as it takes to find that many."""
    owners: set[str] = set()
    for grades in _TIERS:
        if len(owners) < limit:
            row = _pieces(scope, ("owner",), grades, lambda owner: owner != NOBODY).c
            worst = select(row.owner).group_by(row.owner).order_by(func.sum(row.amount).desc(), row.owner)
            owners.update(connection.scalars(worst.limit(limit)))
    return owners


def _pieces(scope: Scope, facts: Sequence[str], grades: Sequence[int] | None, chosen: Choice) -> Subquery:
    """Some owners' intervals, open and ended."""
    held = _open(scope, facts).where(_OPEN.c.grade.in_(grades or _EVERY_GRADE), chosen(_OPEN.c.owner))
    ended = [] if scope.instant else [_ended(scope, facts, grades).where(chosen(_ENDED.c.owner))]
    return union_all(held, *ended).subquery()


def _midnight_after(scope: Scope) -> float:
    """No interval that begins within the range ends later."""
    return math.ceil(scope.until / DAY) * DAY


def _ended(scope: Scope, facts: Sequence[str], grades: Sequence[int] | None) -> Statement:
    """The index by time begins with the grade, so naming grades is what makes the database use it."""
    row = _ENDED.c
    statement = _clipped(_ENDED, scope, facts, row.since, row.until)
    statement = statement.where(row.until <= _midnight_after(scope))
    return statement.where(row.grade.in_(grades)) if grades and not scope.node else statement


def _open(scope: Scope, facts: Sequence[str]) -> Statement:
    """As `Placing.ended` would end them now."""
    row, node = _OPEN.c, _NODES.c
    late, silence = node.overdue < scope.now, row.since.is_(None)
    if scope.instant:
        statement = select(*(row[name] for name in facts), row.grade, row.gpus.label("amount"))
        statement = statement.where(late == silence, *_filters(_OPEN, scope))
    else:
        held_until = case((late, node.due), else_=scope.now)
        since, until = func.coalesce(row.since, held_until), case((silence, scope.now), else_=held_until)
        statement = _clipped(_OPEN, scope, facts, since, until).where(since < until)
    return statement.join_from(_OPEN, _NODES, row.node == node.node)


def _clipped(table: FromClause, scope: Scope, facts: Sequence[str], since: Number, until: Number) -> Statement:
    start = case((since > scope.since, since), else_=scope.since)
    end = case((until < scope.until, until), else_=scope.until)
    amount = (table.c.gpus * (end - start) / HOUR).label("amount")
    statement = select(*(table.c[name] for name in facts), table.c.grade, amount)
    return statement.where(until > scope.since, since < scope.until, *_filters(table, scope))


def _filters(table: FromClause, scope: Scope) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name in ("cohort", "node") if (value := getattr(scope, name)) is not None]


def _amounts(pieces: Subquery) -> list[Number]:
    return [case((pieces.c.grade == grade, pieces.c.amount), else_=0.0).label(name) for grade, name in enumerate(SUMS)]
