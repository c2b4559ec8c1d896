"""How fast one node may send, and how fast the database may grow."""

import time
from collections.abc import Callable

from topowatch.drift.state import DAY
from topowatch.errors import TopowatchError

NODE_BURST_BYTES = 32 * 2**20
"""Twice an agent's default spool."""
NODE_BYTES_PER_SECOND = 8 * 2**10
MIN_REPORT_BYTES = 2**10
_PRUNE_FROM = 1024


class TooFastError(TopowatchError):
    """A node has sent more than its share."""


class NodeAllowances:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paid_off: dict[str, float] = {}
        """When each node's allowance is whole again."""
        self._prune_at = _PRUNE_FROM

    def spend(self, node: str, reports: int, size: int) -> None:
        now = self._clock()
        cost = max(size, reports * MIN_REPORT_BYTES)
        paid_off = max(self._paid_off.get(node, now), now) + cost / NODE_BYTES_PER_SECOND
        if (paid_off - now) * NODE_BYTES_PER_SECOND > NODE_BURST_BYTES:
            raise TooFastError(f"{node} sends over {NODE_BYTES_PER_SECOND:,} bytes a second; try again later")
        self._paid_off[node] = paid_off
        if len(self._paid_off) > self._prune_at:
            self._paid_off = {name: when for name, when in self._paid_off.items() if when > now}
            self._prune_at = _PRUNE_FROM + 2 * len(self._paid_off)


class Growth:
    """Whoever holds the agent token can make up node ids, so only a bound on the whole site protects the disk."""

    def __init__(self, bytes_per_day: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._bytes_per_day, self._clock = bytes_per_day, clock
        self._last: tuple[float, int] | None = None
        self.spent = 0.0
        """The share of a day's allowance that recent growth has used up."""

    def note(self, size: int) -> None:
        now = self._clock()
        then, earlier = self._last or (now, size)
        self.spent = max(self.spent + (size - earlier) / self._bytes_per_day - (now - then) / DAY, 0)
        self._last = now, size
