"""Reading findings and events, and forgetting the old ones."""

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, select

from topowatch.api import FindingQuery, Findings, History, HistoryQuery
from topowatch.errors import NotFoundError
from topowatch.records import Event, EventType, Finding
from topowatch_collector.store import schema

ACTIONS: tuple[EventType, ...] = ("accepted", "silenced", "lifted", "pinned", "unpinned", "retired")
_NAMES_INVENTORY: tuple[EventType, ...] = ("joined", "inventory")
_ROUTINE: tuple[EventType, ...] = ("opened", "changed", "recovered")
_FINDING, _EVENT = msgspec.msgpack.Decoder(Finding), msgspec.msgpack.Decoder(Event)
_findings, _events = schema.findings.c, schema.events.c


def findings(connection: Connection, query: FindingQuery) -> Findings:
    filters = ("id", "node", "cohort", "kind", "severity", "signature")
    conditions = [_findings[name] == value for name in filters if (value := getattr(query, name)) is not None]
    if query.state == "open":
        conditions.append(_findings.ended.is_(None))
    order = _findings.ended.is_not(None), _findings.severity, _findings.since.desc(), _findings.id
    bodies = connection.scalars(select(_findings.body).where(*conditions).order_by(*order).limit(query.limit + 1)).all()
    return Findings([_FINDING.decode(body) for body in bodies[: query.limit]], len(bodies) > query.limit)


def node_events(connection: Connection, node: str, query: HistoryQuery) -> History:
    return _latest(connection, query, _events.node == node)


def actions(connection: Connection, query: HistoryQuery) -> History:
    return _latest(connection, query, _events.type.in_(ACTIONS))


def inventory_at(connection: Connection, node: str, time: float) -> str:
    conditions = _events.node == node, _events.type.in_(_NAMES_INVENTORY), _events.time <= time
    for event in _latest(connection, HistoryQuery(limit=1), *conditions).events:
        if event.inventory:
            return event.inventory
    raise NotFoundError(f"node {node} had not reported by that time")


def inventories(connection: Connection, node: str) -> list[str]:
    """The digests of those that a node has had, the latest first."""
    found = _latest(connection, HistoryQuery(), _events.node == node, _events.type.in_(_NAMES_INVENTORY))
    return list(dict.fromkeys(event.inventory for event in reversed(found.events) if event.inventory))


def forget(connection: Connection, before: float) -> None:
    """Operators' actions stay for good, and so do inventories and versions, which say what a node was at any time."""
    connection.execute(delete(schema.findings).where(_findings.ended < before))
    connection.execute(delete(schema.events).where(_events.type.in_(_ROUTINE), _events.time < before))
    connection.execute(delete(schema.sample_days).where(schema.sample_days.c.time < before))


def _latest(connection: Connection, query: HistoryQuery, *conditions: ColumnElement[bool]) -> History:
    chosen = select(_events.body).where(*conditions, _events.time >= query.since)
    bodies = connection.scalars(chosen.order_by(_events.time.desc(), _events.id.desc()).limit(query.limit + 1)).all()
    return History([_EVENT.decode(body) for body in reversed(bodies[: query.limit])], len(bodies) > query.limit)
