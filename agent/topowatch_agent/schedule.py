"""When the next worker starts, and what it does. The supervisor holds this, so it imports next to nothing."""

from __future__ import annotations

import os
from typing import NamedTuple

FIRST_RETRY_SECONDS = 10
REQUEST_GAP_SECONDS = 60
MAX_EARLY_ROUNDS = 6


class Task(NamedTuple):
    observe: bool = True
    probe: bool = False
    send: bool = True


class Outcome(NamedTuple):
    delivered: bool = False
    """The spool is drained, and this cycle's report was committed."""
    waiting: bool = False
    """The spool holds reports for a later try."""
    skipped: bool = False
    """The probes were due, and did not all run."""
    suspect: bool = False
    retry_after: float = 0


def between(low: float, high: float) -> float:
    return low + (high - low) * int.from_bytes(os.urandom(4), "big") / 2**32


class Schedule:
    """Times are seconds on a monotonic clock."""

    def __init__(self, interval: float, probe_interval: float, now: float) -> None:
        self._interval, self._probe_interval = interval, probe_interval
        self._cycle_at = now
        # Probing with the second cycle, at a random time, spreads out nodes that were started together.
        self._probe_at = now + min(interval, probe_interval) * between(0.1, 0.8)
        self._retry_at = float("inf")
        self._silent_until = self._requests_from = now
        self._failures = self._early_rounds = 0
        self._told_to_wait = False

    def wake_at(self) -> float:
        return min(self._cycle_at, self._probe_at, self._retry_at)

    def takes_requests(self, now: float) -> bool:
        return now >= self._requests_from

    def probe_now(self, now: float) -> None:
        self._probe_at = now

    def due(self, now: float) -> Task | None:
        if now < self.wake_at():
            return None
        probe = now >= self._probe_at
        return Task(observe=probe or now >= self._cycle_at, probe=probe, send=now >= self._silent_until)

    def record(self, task: Task, outcome: Outcome, now: float) -> None:
        if task.observe:
            self._cycle_at = now + self._interval * between(0.85, 1)
        if task.probe and outcome.skipped:
            self._probe_at = self._cycle_at
        elif task.probe:
            self._probe_at = now + self._probe_interval * between(0.9, 1.1)
            self._requests_from = now + min(REQUEST_GAP_SECONDS, self._probe_interval)
        if task.send:
            self._plan_retry(outcome, now)
        if outcome.delivered:
            self._follow_suspicion(outcome.suspect)

    def _plan_retry(self, outcome: Outcome, now: float) -> None:
        if not outcome.waiting:
            self._failures, self._retry_at = 0, float("inf")
            return
        # A collector that is back, but busy, need not be left for as long as one that was away.
        if outcome.retry_after and not self._told_to_wait:
            self._failures = 0
        self._told_to_wait = bool(outcome.retry_after)
        pause = min(FIRST_RETRY_SECONDS * 2 ** min(self._failures, 16), self._interval)
        self._failures += 1
        self._silent_until = now + outcome.retry_after
        self._retry_at = self._silent_until + pause * between(0.5, 1.5)

    def _follow_suspicion(self, suspect: bool) -> None:
        """The collector may hasten a few rounds in a row, and no more until its doubt has cleared."""
        if not suspect:
            self._early_rounds = 0
        elif self._early_rounds < MAX_EARLY_ROUNDS and self._probe_at > self._cycle_at:
            self._probe_at = self._cycle_at
            self._early_rounds += 1
