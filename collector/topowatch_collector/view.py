"""The fleet in memory: a cache that follows the database's changes, whichever collector made them."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable

import msgspec
from msgspec.structs import force_setattr
from sqlalchemy import BigInteger, bindparam, select

from topowatch.judge.state import Cohort
from topowatch.records import NodeSummary
from topowatch_collector.store import schema
from topowatch_collector.store.changes import Store

Follower = Callable[[NodeSummary | None, NodeSummary | None], None]
"""Is told a node's summary before and after each change, under the view's lock."""

_SUMMARY = msgspec.msgpack.Decoder(NodeSummary)
_SHARED_TEXT = ("node", "cohort", "inventory", "known", "baseline")
_nodes, _cohorts = schema.nodes.c, schema.cohorts.c
_SINCE = bindparam("since", type_=BigInteger)
_REVISION = select(schema.site.c.revision)
_NODES = select(_nodes.node, _nodes.summary).where(_nodes.revision > _SINCE).execution_options(yield_per=2000)
_COHORTS = select(_cohorts.body).where(_cohorts.revision > _SINCE)


class FleetView:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cohorts: dict[str, Cohort] = {}
        self.nodes: dict[str, NodeSummary] = {}
        self.members: dict[str, dict[str, NodeSummary]] = defaultdict(dict)
        """The same summaries, by cohort."""
        self.followers: list[Follower] = []
        self.lock = threading.RLock()
        """Hold it to iterate over `nodes` or `members`."""

    def cohort(self, name: str) -> Cohort:
        return self._cohorts.get(name) or Cohort(name=name)

    def summaries(self, cohort: str | None = None) -> list[NodeSummary]:
        with self.lock:
            return list((self.nodes if cohort is None else self.members.get(cohort, {})).values())

    def cohort_names(self) -> list[str]:
        with self.lock:
            return sorted(self.members)

    def refresh(self) -> None:
        with self.lock, self._store.database.reading() as connection:
            revision = connection.execute(_REVISION).scalar_one()
            if revision == self._store.followed:
                return
            if revision < self._store.followed:
                self._forget_all()
            since = {"since": self._store.followed}
            for body in connection.scalars(_COHORTS, since).all():
                cohort = self._store.contents.decode(connection, body, Cohort)
                self._cohorts[cohort.name] = cohort
            for node, body in connection.execute(_NODES, since):
                self._replace(node, _compact(_SUMMARY.decode(body)) if body else None)
            self._store.followed = revision

    def _forget_all(self) -> None:
        """The database went back in time: it was restored, or failed over to a replica that lagged."""
        self._store.contents.forget()
        self._store.followed, self._cohorts = -1, {}
        for node in list(self.nodes):
            self._replace(node, None)

    def _replace(self, node: str, summary: NodeSummary | None) -> None:
        earlier = self.nodes.get(node)
        if earlier and (not summary or summary.cohort != earlier.cohort):
            del self.nodes[node], self.members[earlier.cohort][node]
            if not self.members[earlier.cohort]:
                del self.members[earlier.cohort]
        if summary:
            self.nodes[summary.node] = self.members[summary.cohort][summary.node] = summary
        for follower in self.followers:
            follower(earlier, summary)


def _compact(summary: NodeSummary) -> NodeSummary:
    for name in _SHARED_TEXT:
        force_setattr(summary, name, sys.intern(getattr(summary, name)))
    return summary
