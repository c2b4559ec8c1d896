"""Keeps each cohort up to date: its standing rules, its topology's norm and its bandwidth statistics."""

import heapq
from collections import Counter

from msgspec import structs

from topowatch.compare.norm import norm_of
from topowatch.compare.sheet import Sheet
from topowatch.drift.watch import cohort_norms
from topowatch.judge.state import Cohort
from topowatch.records import NodeSummary
from topowatch_collector.duties.duty import Duty
from topowatch_collector.site import Site

NORM_SAMPLE = 300
"""How many of a cohort's nodes its bandwidth statistics are taken from."""
SMALL_COHORT = 5
"""Those are renewed about once in each round of probes, and in a cohort this small with every result."""
NORM_BYTES = 128 * 2**20
"""A cohort whose distinct baselines take more memory than this gets its norm from some of its nodes."""


class UpdateCohorts(Duty):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._normed: dict[str, int] = {}
        """The policy under which each norm was worked out. A cohort drops out when its baselines change."""
        self._results_awaited: Counter[str] = Counter()
        site.view.followers.append(self._follow)

    def run(self) -> None:
        for name in self._site.view.cohort_names():
            cohort = self._site.view.cohort(name)
            if cohort.acceptances or cohort.silences:
                self._end_expired_rules(cohort)
            if self._normed.get(name) != cohort.policy:
                self._renew_norm(cohort)
            if self._results_awaited.get(name, 1) <= 0:
                self._renew_bandwidth(name)

    def start_over(self) -> None:
        self._normed = {}
        self._results_awaited = Counter(dict.fromkeys(self._site.view.cohort_names(), 0))

    def _follow(self, earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        if not (earlier and now and (earlier.cohort, earlier.baseline) == (now.cohort, now.baseline)):
            for summary in filter(None, (earlier, now)):
                self._normed.pop(summary.cohort, None)
        if now and now.last_probe != (earlier and earlier.last_probe):
            self._results_awaited[now.cohort] -= 1

    def _end_expired_rules(self, cohort: Cohort) -> None:
        now = self._site.clock()
        if any(rule.until <= now for rules in (cohort.acceptances, cohort.silences) for rule in rules):
            self._site.amend_cohort(cohort.name, lambda stored: _without_expired(stored, now))

    def _renew_norm(self, cohort: Cohort) -> None:
        # Noted first, so that a baseline that changes meanwhile takes the note away again.
        self._normed[cohort.name] = cohort.policy
        if not cohort.pinned and _facts(norm := norm_of(self._baselines(cohort.name))) != _facts(cohort.norm):
            self._site.amend_cohort(
                cohort.name, lambda stored: stored if stored.pinned else structs.replace(stored, norm=norm)
            )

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

    def _renew_bandwidth(self, name: str) -> None:
        probed = [summary.node for summary in self._site.view.summaries(name) if summary.last_probe]
        self._results_awaited[name] = max(1, len(probed) - SMALL_COHORT)
        norms = cohort_norms(state.watch for state in self._site.states(heapq.nsmallest(NORM_SAMPLE, probed)))
        self._site.amend_cohort(name, lambda stored: structs.replace(stored, bandwidth=norms))


def _facts(sheet: Sheet | None) -> object:
    return sheet and sheet.facts


def _without_expired(cohort: Cohort, now: float) -> Cohort:
    return structs.replace(
        cohort,
        acceptances=tuple(rule for rule in cohort.acceptances if rule.until > now),
        silences=tuple(rule for rule in cohort.silences if rule.until > now),
    )
