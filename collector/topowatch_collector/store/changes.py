"""The one way to change nodes and cohorts: load them under their locks, judge, and commit all that follows at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import msgspec
from sqlalchemy import Connection, bindparam, insert, select, update

from topowatch.compare.sheet import Sheet
from topowatch.errors import NotFoundError
from topowatch.judge.state import Cohort, Configuration, NodeState, Outcome
from topowatch.records import NodeSummary
from topowatch_collector.store import placements, samples, schema
from topowatch_collector.store.contents import Content, Contents
from topowatch_collector.store.database import Database, StoreError

_ALL_STATES = select(schema.nodes.c.node, schema.nodes.c.state).where(schema.nodes.c.state.is_not(None))
_STATES = _ALL_STATES.where(schema.nodes.c.node.in_(bindparam("nodes", expanding=True)))
_ONE_STATE = _ALL_STATES.where(schema.nodes.c.node == bindparam("node"))
"""Most commits hold one report, and a list of values has its SQL written anew each time."""
_NEXT_REVISION = update(schema.site).values(revision=schema.site.c.revision + 1).returning(schema.site.c.revision)


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self.contents = database, Contents(database)
        self.followed = -1
        """The revision that memory has caught up with."""

    def states(self, nodes: Iterable[str]) -> list[NodeState]:
        """For reading only: they are not locked."""
        with self.database.reading() as connection:
            bodies = _stored_states(connection, nodes).values()
            return [self.contents.decode(connection, body, NodeState) for body in bodies]

    def state(self, node: str) -> NodeState:
        return _the(node, next(iter(self.states([node])), None))

    def configuration(self, digest: str) -> Configuration:
        with self.database.reading() as connection:
            return self.contents.get(connection, Configuration, digest)

    def sheet(self, digest: str) -> Sheet:
        with self.database.reading() as connection:
            return self.contents.get(connection, Sheet, digest)

    @contextmanager
    def changing(
        self, summarize: Callable[[NodeState], NodeSummary], *, nodes: Iterable[str] = (), cohort: str | None = None
    ) -> Iterator[Changes]:
        locked = set(nodes)
        with self.database.writing(locked if cohort is None else {*locked, f"cohort {cohort}"}) as connection:
            changes = Changes(self, connection, locked, summarize)
            yield changes
            changes.write()
        self.contents.committed(changes.unsaved.values())


class Changes:
    def __init__(
        self, store: Store, connection: Connection, nodes: set[str], summarize: Callable[[NodeState], NodeSummary]
    ) -> None:
        self._database, self._contents, self._summarize = store.database, store.contents, summarize
        self.connection, self._followed = connection, store.followed
        self.outcome = Outcome()
        self.unsaved: dict[str, Content] = {}
        self._states = _stored_states(connection, nodes) if nodes else {}
        self._node_rows: dict[str, dict[str, object]] = {}
        self._cohort_rows: list[dict[str, object]] = []

    def find(self, node: str) -> NodeState | None:
        """A copy of its own: changing it changes nothing until it is `put`."""
        body = self._states.get(node)
        return self._contents.decode(self.connection, body, NodeState, self.unsaved) if body else None

    def state(self, node: str) -> NodeState:
        return _the(node, self.find(node))

    def configuration(self, digest: str) -> Configuration:
        return self._contents.get(self.connection, Configuration, digest, self.unsaved)

    def cohort(self, name: str) -> Cohort:
        body = self.connection.scalar(select(schema.cohorts.c.body).where(schema.cohorts.c.name == name))
        return self._contents.decode(self.connection, body, Cohort) if body else Cohort(name=name)

    def keep(self, configuration: Configuration) -> None:
        """History may name an inventory that no state holds any more."""
        self._contents.note(configuration, self.unsaved)

    def put(self, state: NodeState) -> None:
        summary = msgspec.msgpack.encode(self._summarize(state))
        self._states[state.node] = body = self._contents.encode(state, self.unsaved)
        deadlines = {"due": state.placing.due, "overdue": state.placing.overdue}
        self._node_rows[state.node] = {"node": state.node, "summary": summary, "state": body, **deadlines}

    def drop(self, node: str) -> None:
        self._node_rows[node] = {"node": node, "summary": None, "state": None, "due": None, "overdue": None}

    def put_cohort(self, cohort: Cohort) -> None:
        self._cohort_rows.append({"name": cohort.name, "body": self._contents.encode(cohort, self.unsaved)})

    def write(self) -> None:
        connection, outcome, encode = self.connection, self.outcome, msgspec.msgpack.encode
        self._contents.save(connection, self.unsaved)
        if outcome.findings:
            columns = [column.name for column in schema.findings.columns if column.name != "body"]
            rows = [{c: getattr(f, c) for c in columns} | {"body": encode(f)} for f in outcome.findings.values()]
            connection.execute(self._database.upsert(schema.findings), rows)
        if outcome.events:
            rows = [{"node": e.node, "type": e.type, "time": e.time, "body": encode(e)} for e in outcome.events]
            connection.execute(insert(schema.events), rows)
        samples.add(connection, outcome.samples)
        placements.write(connection, outcome.intervals, outcome.placings)
        if self._node_rows or self._cohort_rows:
            # Taken last: its row lock lasts until the commit, so revisions become visible in order.
            revision = {"revision": connection.execute(_NEXT_REVISION).scalar_one()}
            if revision["revision"] <= self._followed:
                # Until the view has noticed, contents that were lost pass for stored.
                raise StoreError("the database went back in time")
            for table, changed in (schema.nodes, self._node_rows.values()), (schema.cohorts, self._cohort_rows):
                if changed:
                    connection.execute(self._database.upsert(table), [row | revision for row in changed])


def _stored_states(connection: Connection, nodes: Iterable[str]) -> dict[str, bytes]:
    names = list(nodes)
    one = len(names) == 1
    rows = connection.execute(_ONE_STATE, {"node": names[0]}) if one else connection.execute(_STATES, {"nodes": names})
    return {row[0]: row[1] for row in rows}


def _the(node: str, state: NodeState | None) -> NodeState:
    if state is None:
        raise NotFoundError(f"no node {node} has reported, or it was retired")
    return state
