"""The fleet pass: what one node's report cannot settle. It works over what changed, and may be repeated at any time."""

import heapq
from collections import Counter
from collections.abc import Iterable

from msgspec import structs
from sqlalchemy import select, update

from topowatch.compare.differences import departures
from topowatch.compare.norm import norm_of
from topowatch.compare.sheet import Sheet
from topowatch.drift.blame import blame
from topowatch.drift.state import DAY
from topowatch.drift.watch import cohort_norms
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.records import NodeSummary
from topowatch_collector.site import Site
from topowatch_collector.store import history, placements, samples, schema

NORM_SAMPLE = 300
"""How many of a cohort's nodes its bandwidth statistics are taken from."""
SMALL_COHORT = 5
"""Those are renewed about once in each round of probes, and in a cohort this small with every result."""
NORM_BYTES = 128 * 2**20
"""A cohort whose distinct baselines take more memory than this gets its norm from some of its nodes."""
SECONDS_PER_NODE_READ = 0.1
"""Blame reads every paired node, and waits this long for each before it is repeated, beyond the first few dozen."""
FREE_READS = 50
LONGEST_PAUSE = 300
SECONDS_PER_NODE_SCANNED, LONGEST_SCAN_PAUSE = 0.001, 10
"""The search for silent nodes looks at every node. What it finds has taken three intervals already."""
HEARTBEAT_SECONDS, OUTAGE_SECONDS = 10, 60
TIDY_SECONDS = 3600


class FleetPass:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._reported: set[str] = set()
        self._new_baselines: set[str] = set()
        self._results_awaited: Counter[str] = Counter()
        self._new_pairs = False
        self._swept: dict[str, int] = {}
        self._not_before: dict[str, float] = {}
        self._listening_since = 0.0
        self.last_run = 0.0
        site.view.followers.append(self._follow)

    def run(self) -> None:
        site = self._site
        with site.database.fleet_turn() as ours:
            if ours:
                site.view.refresh()
                self._beat()
                for name in site.view.cohort_names():
                    self._update_cohort(name)
                self._judge_under_new_policies()
                self._assign_blame()
                self._find_silent()
                self._tidy()
        site.view.refresh()
        self.last_run = site.clock()

    def _follow(self, earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        if not (earlier and now and (earlier.cohort, earlier.baseline) == (now.cohort, now.baseline)):
            self._new_baselines.update(summary.cohort for summary in (earlier, now) if summary)
        if now:
            self._reported.add(now.node)
            if now.last_probe != (earlier and earlier.last_probe):
                self._results_awaited[now.cohort] -= 1
                self._new_pairs |= now.last_pairs is not None

    def _due(self, task: str, pause: float) -> bool:
        now = self._site.clock()
        # A clock that was set back must not hold the task up.
        if now < self._not_before.get(task, 0) <= now + pause:
            return False
        self._not_before[task] = now + pause
        return True

    def _beat(self) -> None:
        """Notes since when some collector has been taking reports: nodes are not silent while nobody listens."""
        if self._due("heartbeat", HEARTBEAT_SECONDS):
            now, row = self._site.clock(), schema.site.c
            with self._site.database.writing() as connection:
                last, since = connection.execute(select(row.heartbeat, row.listening_since)).one()
                self._listening_since = since if abs(now - last) < OUTAGE_SECONDS else now
                connection.execute(update(schema.site).values(heartbeat=now, listening_since=self._listening_since))

    def _update_cohort(self, name: str) -> None:
        site, now = self._site, self._site.clock()
        cohort = site.view.cohort(name)
        if any(rule.until <= now for rules in (cohort.acceptances, cohort.silences) for rule in rules):
            site.amend_cohort(name, lambda stored: _without_expired(stored, now))
        if name in self._new_baselines or self._swept.get(name) != cohort.policy:
            self._new_baselines.discard(name)
            norm = norm_of(self._baselines(name))
            if not cohort.pinned and _facts(norm) != _facts(cohort.norm):
                site.amend_cohort(name, lambda stored: stored if stored.pinned else structs.replace(stored, norm=norm))
        if self._results_awaited.get(name, 1) <= 0:
            probed = [summary.node for summary in site.view.summaries(name) if summary.last_probe]
            self._results_awaited[name] = max(1, len(probed) - SMALL_COHORT)
            norms = cohort_norms(state.watch for state in site.states(heapq.nsmallest(NORM_SAMPLE, probed)))
            site.amend_cohort(name, lambda stored: structs.replace(stored, bandwidth=norms))

    def _baselines(self, cohort: str) -> dict[Sheet, int]:
        """Node ids are hashes, so those with the lowest are a fair sample, and the same one in every collector."""
        counts: Counter[str] = Counter()
        sheets, size = {}, 0
        for summary in sorted(self._site.view.summaries(cohort), key=lambda summary: summary.node):
            if summary.baseline not in sheets:
                if size > NORM_BYTES:
                    break
                sheet = sheets[summary.baseline] = self._site.store.sheet(summary.baseline)
                size += sheet.size
            counts[summary.baseline] += 1
        return {sheets[digest]: count for digest, count in counts.items()}

    def _judge_under_new_policies(self) -> None:
        view = self._site.view
        with view.lock:
            reported, self._reported = self._reported, set()
            candidates = [view.nodes[node] for node in reported if node in view.nodes]
        policies = {name: view.cohort(name).policy for name in view.cohort_names()}
        for name, policy in policies.items():
            if self._swept.get(name) != policy:
                candidates += view.summaries(name)
        self._site.review(sorted(self._affected(candidates)))
        self._swept = policies

    def _affected(self, summaries: Iterable[NodeSummary]) -> set[str]:
        """A new policy can only matter to a node that has findings or differs from the norm."""
        affected, differs = set(), {}
        for summary in summaries:
            cohort = self._site.view.cohort(summary.cohort)
            if summary.policy != cohort.policy:
                if (key := (cohort.name, summary.known)) not in differs:
                    differs[key] = cohort.norm and departures(cohort.norm, self._site.store.sheet(summary.known))
                if summary.flags or differs[key]:
                    affected.add(summary.node)
        return affected

    def _assign_blame(self) -> None:
        if not self._new_pairs:
            return
        paired = [summary.node for summary in self._site.view.summaries() if summary.last_pairs]
        if not self._due("blame", _pause(len(paired))):
            return
        self._new_pairs = False
        states = {state.node: (state.watch, state.verdicts) for state in self._site.states(paired)}
        verdicts = blame({node: watch for node, (watch, _) in states.items()})

        def hand_down(state: NodeState, _cohort: Cohort, _outcome: Outcome) -> None:
            state.verdicts = verdicts.get(state.node, ())

        self._site.review([node for node, (_, held) in states.items() if held != verdicts.get(node, ())], hand_down)

    def _find_silent(self) -> None:
        now, allowed = self._site.clock(), self._site.config.stale_after_intervals

        def overdue(last_report: float, interval: float) -> bool:
            return now - max(last_report, self._listening_since) > allowed * interval

        def mark(state: NodeState, _cohort: Cohort, _outcome: Outcome) -> None:
            state.stale = state.stale or overdue(state.received, state.interval)

        if self._due("silent", min(len(self._site.view.nodes) * SECONDS_PER_NODE_SCANNED, LONGEST_SCAN_PAUSE)):
            summaries = self._site.view.summaries()
            late = (s for s in summaries if now - s.last_report > s.interval and not s.stale)
            due = {s.node for s in late if overdue(s.last_report, s.interval)}
            due.update(s.node for s in summaries if s.silenced_until and s.silenced_until <= now)
            self._site.review(sorted(due), mark)

    def _tidy(self) -> None:
        site, now = self._site, self._site.clock()
        if self._due("tidy", TIDY_SECONDS):
            with site.database.writing() as connection:
                oldest = now - site.config.history_days * DAY
                folded = samples.fold(connection, now - site.config.sample_days * DAY)
                if folded or placements.forget(connection, oldest):
                    del self._not_before["tidy"]
                else:
                    history.forget(connection, oldest)

    def start_over(self) -> None:
        """After a pass that failed half way, looks at everything again."""
        names = self._site.view.cohort_names()
        self._new_baselines.update(names)
        self._results_awaited = Counter(dict.fromkeys(names, 0))
        self._new_pairs = True
        self._swept, self._not_before = {}, {}


def _pause(nodes_read: int) -> float:
    return min(max(0, nodes_read - FREE_READS) * SECONDS_PER_NODE_READ, LONGEST_PAUSE)


def _facts(sheet: Sheet | None) -> object:
    return sheet and sheet.facts


def _without_expired(cohort: Cohort, now: float) -> Cohort:
    return structs.replace(
        cohort,
        acceptances=tuple(rule for rule in cohort.acceptances if rule.until > now),
        silences=tuple(rule for rule in cohort.silences if rule.until > now),
    )
