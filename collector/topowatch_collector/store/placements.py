"""Placement intervals: the open ones, the ended ones cut at UTC midnights, and their sums by node and day."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, case, delete, insert, or_, select, tuple_

from topowatch.drift.state import DAY
from topowatch.judge.placements import UNSEEN, Holding, Interval, Placing
from topowatch.placement.verdict import GRADES, VERDICTS, Placement
from topowatch.topology import RANK
from topowatch_collector.store import schema
from topowatch_collector.store.database import dialect_insert

ROWS_PER_FORGETTING = 5000
NOBODY = ""
"""The owner of GPUs whose holders were not seen."""
SUMS = tuple(grade.replace("-", "_") for grade in GRADES)
"""The columns of `placement_days` that hold GPU-seconds."""
_ENDED, _OPEN, _DAYS = schema.placements, schema.open_placements, schema.placement_days
_DROP_OPEN = delete(_OPEN).where(_OPEN.c.node.in_(bindparam("nodes", expanding=True)))

Row = dict[str, Any]


def write(connection: Connection, ended: Sequence[tuple[str, Interval]], placings: Mapping[str, Placing]) -> None:
    """`placings` holds the nodes whose open intervals changed."""
    if rows := [row for node, interval in ended for row in _by_day(node, interval)]:
        connection.execute(insert(_ENDED), rows)
        connection.execute(_add_to_days(connection.dialect.name), _day_sums(rows))
    if placings:
        connection.execute(_DROP_OPEN, {"nodes": list(placings)})
        if rows := [row for node, placing in placings.items() for row in _open_rows(node, placing)]:
            connection.execute(insert(_OPEN), rows)


def forget(connection: Connection, before: float) -> bool:
    """Drops some of the whole days before that time. False when none are left."""
    midnight = before // DAY * DAY
    old = select(_ENDED.c.id).where(_ENDED.c.grade.in_(range(len(GRADES))), _ENDED.c.until <= midnight)
    old_days = select(*_DAYS.primary_key).where(_DAYS.c.day < midnight)
    dropped = (
        connection.execute(delete(table).where(tuple_(*table.primary_key).in_(keys.limit(ROWS_PER_FORGETTING))))
        for table, keys in ((_ENDED, old), (_DAYS, old_days))
    )
    return max(result.rowcount for result in dropped) == ROWS_PER_FORGETTING


def fix_of(advice: str | None) -> str | None:
    return advice and advice[1:]


def _advice(placement: Placement) -> str | None:
    """The fix behind a digit that makes the worst verdict's the greatest, so that `max` finds it at any level."""
    return placement.fix and f"{len(GRADES) - GRADES.index(placement.grade)}{placement.fix}"


def _row(node: str, cohort: str, holding: Holding) -> Row:
    placement = holding.placement
    return {
        "node": node,
        "cohort": cohort,
        "owner": NOBODY if placement == UNSEEN else placement.job or node,
        "scheduler": placement.scheduler,
        "gpus": holding.gpus,
        "grade": GRADES.index(placement.grade),
        "verdicts": sum(1 << VERDICTS.index(verdict) for verdict in placement.verdicts),
        "class_rank": placement.group_class and RANK[placement.group_class],
        "better_free": int(placement.better_free),
        "advice": _advice(placement),
        "since": holding.since,
    }


def _open_rows(node: str, placing: Placing) -> list[Row]:
    silence = _row(node, placing.cohort, Holding(UNSEEN, placing.gpus, 0)) | {"since": None}
    return [row for row in (*(_row(node, placing.cohort, held) for held in placing.holdings), silence) if row["gpus"]]


def _by_day(node: str, interval: Interval) -> Iterator[Row]:
    row, since = _row(node, interval.cohort, interval.holding), interval.holding.since
    while since < interval.until:
        until = min(interval.until, (since // DAY + 1) * DAY)
        yield row | {"since": since, "until": until}
        since = until


def _day_sums(rows: list[Row]) -> list[Row]:
    days: dict[tuple[float, str, str], Row] = {}
    for row in rows:
        key = {"day": row["since"] // DAY * DAY, "node": row["node"], "cohort": row["cohort"]}
        day = days.setdefault(tuple(key.values()), key | dict.fromkeys(SUMS, 0.0) | {"advice": None})
        day[SUMS[row["grade"]]] += row["gpus"] * (row["until"] - row["since"])
        day["advice"] = max(day["advice"] or "", row["advice"] or "") or None
    return list(days.values())


@cache
def _add_to_days(dialect: str) -> Executable:
    statement = dialect_insert(_DAYS, dialect)
    old, new = _DAYS.c, statement.excluded
    advice = case((or_(old.advice.is_(None), new.advice > old.advice), new.advice), else_=old.advice)
    sums = {name: old[name] + new[name] for name in SUMS}
    return statement.on_conflict_do_update(index_elements=list(_DAYS.primary_key), set_={**sums, "advice": advice})
