"""One site's fleet: its store, the view of it, and the one way to judge some of its nodes again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path

from msgspec import structs

from topowatch.judge.review import review
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.judge.summary import summary_of
from topowatch.records import Event, Finding, NodeSummary
from topowatch_collector.census import CensusTaker
from topowatch_collector.config import CollectorConfig
from topowatch_collector.store.changes import Changes, Store
from topowatch_collector.store.database import Database, default_url
from topowatch_collector.tokens import Tokens
from topowatch_collector.view import FleetView

NODES_PER_TRANSACTION = 200
Edit = Callable[[NodeState, Cohort, Outcome], object]


class Site:
    def __init__(self, state_dir: Path, config: CollectorConfig, clock: Callable[[], float] | None = None) -> None:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = Database(config.database or default_url(state_dir))
        self.state_dir, self.config, self.clock = state_dir, config, clock or self.database.clock
        self.database.migrate()
        self.store = Store(self.database)
        self.view = FleetView(self.store)
        self.census = CensusTaker(self.view, self.store)
        self.tokens = Tokens(self.database)
        self.tokens.make_missing(state_dir)

    def changing(self, *, nodes: Iterable[str] = (), cohort: str | None = None) -> AbstractContextManager[Changes]:
        return self.store.changing(self.summary, nodes=nodes, cohort=cohort)

    def summary(self, state: NodeState) -> NodeSummary:
        return summary_of(state, self.view.cohort(state.cohort), with_series=self.config.per_device_series)

    def catch_up_with(self, state: NodeState) -> None:
        """Another collector may have judged it under a newer policy, which the older one would undo."""
        if self.view.cohort(state.cohort).policy < state.policy:
            self.view.refresh()

    def states(self, nodes: Iterable[str]) -> Iterator[NodeState]:
        for some in _in_parts(nodes):
            yield from self.store.states(some)

    def review(self, nodes: Iterable[str], edit: Edit | None = None) -> list[Finding]:
        """Judges these nodes again, each after `edit`. Returns the findings that opened, changed or ended."""
        findings: list[Finding] = []
        for some in _in_parts(nodes):
            with self.changing(nodes=some) as changes:
                for state in filter(None, map(changes.find, some)):
                    self.catch_up_with(state)
                    cohort = self.view.cohort(state.cohort)
                    if edit:
                        edit(state, cohort, changes.outcome)
                    review(state, cohort, self.clock(), changes.outcome)
                    changes.put(state)
            findings += changes.outcome.findings.values()
        return findings

    def amend_cohort(self, name: str, amend: Callable[[Cohort], Cohort], event: Event | None = None) -> None:
        with self.changing(cohort=name) as changes:
            earlier = changes.cohort(name)
            cohort = amend(earlier)
            if cohort != earlier:
                same_policy = structs.replace(cohort, bandwidth=earlier.bandwidth) == earlier
                changes.put_cohort(cohort if same_policy else structs.replace(cohort, policy=earlier.policy + 1))
            if event:
                changes.outcome.events.append(event)
        self.view.refresh()


def _in_parts(nodes: Iterable[str]) -> Iterator[list[str]]:
    """Short transactions, so that reports get their turn in between."""
    remaining = iter(nodes)
    while some := list(islice(remaining, NODES_PER_TRANSACTION)):
        yield some
