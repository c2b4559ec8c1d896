"""Finds what time alone changes: nodes that have stopped reporting, and nodes' silences that have run out."""

from sqlalchemy import select, update

from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch_collector.duties.duty import Duty, Pause
from topowatch_collector.site import Site
from topowatch_collector.store import schema

SECONDS_PER_NODE_SCANNED, LONGEST_PAUSE = 0.001, 10
"""The search looks at every node. What it finds has taken three intervals already."""
HEARTBEAT_SECONDS, OUTAGE_SECONDS = 10, 60


class FindOverdue(Duty):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._beat_pause, self._search_pause = Pause(site), Pause(site)
        self._listening_since = 0.0

    def run(self) -> None:
        now = self._site.clock()
        if self._beat_pause.is_over():
            self._beat_pause.begin(HEARTBEAT_SECONDS)
            self._beat(now)
        if self._search_pause.is_over():
            self._search_pause.begin(min(len(self._site.view.nodes) * SECONDS_PER_NODE_SCANNED, LONGEST_PAUSE))
            self._search(now)

    def start_over(self) -> None:
        self._beat_pause.end()
        self._search_pause.end()

    def _beat(self, now: float) -> None:
        """Notes since when some collector has been taking reports: nodes are not silent while nobody listens."""
        row = schema.site.c
        with self._site.database.writing() as connection:
            last, since = connection.execute(select(row.heartbeat, row.listening_since)).one()
            self._listening_since = since if abs(now - last) < OUTAGE_SECONDS else now
            connection.execute(update(schema.site).values(heartbeat=now, listening_since=self._listening_since))

    def _search(self, now: float) -> None:
        def overdue(last_report: float, interval: float) -> bool:
            return now - max(last_report, self._listening_since) > self._site.config.stale_after_intervals * interval

        def mark(state: NodeState, _cohort: Cohort, _outcome: Outcome) -> None:
            state.stale = state.stale or overdue(state.received, state.interval)

        summaries = self._site.view.summaries()
        late = (s for s in summaries if now - s.last_report > s.interval and not s.stale)
        due = {s.node for s in late if overdue(s.last_report, s.interval)}
        due.update(s.node for s in summaries if s.silenced_until and s.silenced_until <= now)
        self._site.review(sorted(due), mark)
