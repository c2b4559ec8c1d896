"""Probe results: every sample for a while, then a summary for each day."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, delete, insert, select

from topowatch.api import Day, SeriesHistory
from topowatch.drift.state import DAY
from topowatch.drift.watch import SeriesView
from topowatch_collector.store import schema

NODES_PER_FOLD = 200
_RAW, _DAYS = schema.samples, schema.sample_days


def add(connection: Connection, reports: Sequence[tuple[str, float, list[tuple[str, float]]]]) -> None:
    rows = [_row(node, time, {_number(key): value for key, value in values}) for node, time, values in reports]
    if rows:
        connection.execute(insert(_RAW), rows)


def history(connection: Connection, node: str, series: Sequence[SeriesView], since: float) -> list[SeriesHistory]:
    def rows(table: Table) -> list[tuple[float, dict[int, Any]]]:
        query = select(table.c.time, table.c.body).where(table.c.node == node, table.c.time >= since)
        return [(time, msgspec.msgpack.decode(body)) for time, body in connection.execute(query.order_by(table.c.id))]

    raw, days = rows(_RAW), rows(_DAYS)
    return [
        SeriesHistory(
            view,
            [Day(time, *values[number]) for time, values in days if number in values],
            [(time, values[number]) for time, values in raw if number in values],
        )
        for view, number in ((view, _number(view.key)) for view in series)
    ]


def fold(connection: Connection, before: float) -> bool:
    """Turns some nodes' samples from the whole days before that time into summaries. False when none are left."""
    old = _RAW.c.time < before // DAY * DAY
    nodes = set(connection.scalars(select(_RAW.c.node).where(old).order_by(_RAW.c.time).limit(NODES_PER_FOLD)))
    if not nodes:
        return False
    days: dict[tuple[str, float], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    taken = delete(_RAW).where(old, _RAW.c.node.in_(nodes)).returning(_RAW.c.node, _RAW.c.time, _RAW.c.body)
    for node, time, body in connection.execute(taken):
        for number, value in msgspec.msgpack.decode(body).items():
            days[node, time // DAY * DAY][number].append(value)
    rows = [
        _row(node, day, {number: (min(values), median(values), max(values)) for number, values in series.items()})
        for (node, day), series in sorted(days.items())
    ]
    connection.execute(insert(_DAYS), rows)
    return True


def _number(key: str) -> int:
    """Stands for a series' key within one node, at a twentieth of its size."""
    return zlib.crc32(key.encode())


def _row(node: str, time: float, values: object) -> dict[str, object]:
    return {"node": node, "time": time, "body": msgspec.msgpack.encode(values)}
