"""What a cohort's nodes teach about each series: its usual level, its noise and its harmless dips."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil, factorial, log
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from topowatch.drift.series import FIRST_SAMPLES, FLAP_WINDOW, MIN_MARGIN, Dips, Norm, Series
from topowatch.drift.state import Watch

MIN_NODES = 3
LIMIT_SIGMAS = 4
CHANCE = 1e-5
"""How likely harmless dips may be to trip a rule, for each sample."""
MIN_RUN, MIN_DEEP_RUN, MAX_RUN = 10, 6, 24
"""Real levels wander across the margin for longer than their short dips foretell."""
MAX_FLAPS = 10
NO_NORM = Norm()


class Norms(Struct, frozen=True, omit_defaults=True):
    series: dict[str, Norm] = {}

    def of(self, key: str) -> Norm:
        return self.series.get(key, NO_NORM)


class DipOdds(NamedTuple):
    """The chance that a harmless dip starts at a sample, and that it lasts into the next."""

    start: float = 0.02
    stay: float = 0.5

    def updated(self, dips: Sequence[Dips], samples: int) -> "DipOdds":
        """These odds count as 200 samples, 10 of them in dips, beside what was seen."""
        count, low = sum(d.count for d in dips), sum(d.samples for d in dips)
        return DipOdds((count + 200 * self.start) / (samples + 200), (low - count + 10 * self.stay) / (low + 10))

    def unlikely_run(self, least: int) -> int:
        return min(max(1 + ceil(log(CHANCE / self.start) / log(self.stay)), least), MAX_RUN)


def cohort_norms(watches: Iterable[Watch]) -> Norms:
    by_key: dict[str, list[Series]] = defaultdict(list)
    for watch in watches:
        for key, track in watch.live().items():
            by_key[key].append(track.series)
    # A small cohort sees few dips in any one series, so each starts from the odds of them all.
    overall = _odds([series for like in by_key.values() for series in like], DipOdds(), DipOdds())
    return Norms({key: _norm(like, *_odds(like, *overall)) for key, like in by_key.items()})


def _odds(like: Sequence[Series], shallow: DipOdds, deep: DipOdds) -> tuple[DipOdds, DipOdds]:
    samples = sum(series.quiet_count for series in like)
    return shallow.updated([s.shallow for s in like], samples), deep.updated([s.deep for s in like], samples)


def _norm(like: Sequence[Series], shallow: DipOdds, deep: DipOdds) -> Norm:
    run = shallow.unlikely_run(MIN_RUN)
    deep_run = min(run, deep.unlikely_run(MIN_DEEP_RUN))
    if len(like) < MIN_NODES:
        return Norm(run=run, deep_run=deep_run)
    level = median(series.baseline for series in like)
    spread = 1.48 * median(abs(series.baseline / level - 1) for series in like)
    limit = level * max(0.0, 1 - max(2 * MIN_MARGIN[like[0].unit], LIMIT_SIGMAS * spread))
    noises = [series.noise for series in like if series.warm_up is None or len(series.warm_up) >= FIRST_SAMPLES]
    flap_rate = median(series.flap_count / (series.quiet_count + FLAP_WINDOW) for series in like)
    return Norm(level, limit, median(noises) if noises else None, run, deep_run, _unlikely_flaps(flap_rate))


def _unlikely_flaps(rate: float) -> int:
    """The fewest separate dips in a window that chance, at this rate for each sample, would hardly bring."""
    counts = range(NO_NORM.flaps, MAX_FLAPS)
    return next((n for n in counts if rate * (rate * FLAP_WINDOW) ** (n - 1) / factorial(n - 1) <= CHANCE), MAX_FLAPS)
