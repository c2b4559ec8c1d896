"""The rules that judge one series, a sample at a time.

They work on levels, of which more is better: a bandwidth as it is, a latency as its reciprocal.
"""

from bisect import insort
from statistics import median
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

Unit = Literal["gbps", "usec"]
Alarm = Literal["drop", "flapping", "cohort", "nominal"]
"""Under its own baseline for good, or time and again; under like nodes; under what its link should carry."""

WARM_UP = 24
FIRST_SAMPLES = 8
MIN_MARGIN: dict[Unit, float] = {"gbps": 0.02, "usec": 0.05}
MAX_MARGIN = 0.2
MARGIN_SIGMAS = 2
SEVERE, SEVERE_RUN = 0.6, 3
FAR_UNDER_NOMINAL = 0.75
BEHIND_RUN = 8
FLAP_DEPTH, FLAP_WINDOW = 0.2, 48
CLEAR_RUN, SETTLED_RUN = 6, 48
LOWS_KEPT = 5


class Norm(Struct, frozen=True, array_like=True):
    """What one series does on the nodes of a cohort."""

    level: float = 0.0
    """The median baseline; 0 where too few nodes have the series."""
    limit: float = 0.0
    """A baseline under this is not the cohort's."""
    noise: float | None = None
    run: int = 12
    deep_run: int = 12
    """How many samples in a row, under the margin and under twice the margin, are no longer a harmless dip."""
    flaps: int = 5


class Dips(Struct, array_like=True):
    """The run of samples under some depth, and the earlier runs that ended with no alarm."""

    run: int = 0
    count: int = 0
    samples: int = 0

    def step(self, low: bool, harmless: bool) -> None:
        if self.run and not low and harmless:
            self.count += 1
            self.samples += self.run
        self.run = self.run + 1 if low else 0


class Series(Struct, array_like=True):
    unit: Unit = "gbps"
    baseline: float = 0.0
    noise: float = 0.0
    warm_up: list[float] | None = []
    """The levels that the baseline is being learnt from; None once it is frozen."""
    waived: float = 0.0
    """What was expected when an operator accepted less. Until repair, neither cohort nor link is held against it."""
    last: float = 0.0
    count: int = 0
    quiet_count: int = 0
    """Samples judged against the frozen baseline with no alarm on; `shallow`, `deep` and `flap_count` are of these."""
    shallow: Dips = field(default_factory=Dips)
    deep: Dips = field(default_factory=Dips)
    flap_count: int = 0
    flaps: list[tuple[int, float]] = []
    """The sample number and time at which each recent deep dip began."""
    severe_run: int = 0
    behind_run: int = 0
    """Samples in a row that, like the baseline, are under the cohort's limit."""
    good_run: int = 0
    recovered_run: int = 0
    """Samples in a row that have come back from an alarm, or from an accepted level."""
    lows: list[float] = []
    alarm: Alarm | None = None
    expected: float = 0.0
    """The level that the alarm measures against."""
    since: float = 0.0
    repair_run: int = CLEAR_RUN
    """How many samples in a row show that an accepted fault was repaired. One that flaps has good spells anyway."""

    def convert(self, figure: float) -> float:
        """A measured value as a level, or a level as a value."""
        return 1 / figure if self.unit == "usec" else figure

    @property
    def observed(self) -> float:
        """The typical level of the latest low samples."""
        return median(self.lows)

    @property
    def low(self) -> bool:
        return self.count > 0 and self.good_run == 0

    @property
    def severe(self) -> bool:
        return self.alarm not in (None, "flapping") and self.observed < SEVERE * self.expected

    @property
    def ratio(self) -> float:
        return self.last / (self.expected if self.alarm else self.baseline)

    def margin(self, norm: Norm) -> float:
        """The smallest drop that is seen. It is wider while the baseline rests on few samples."""
        noise = self.noise if norm.noise is None else norm.noise
        margin = max(MIN_MARGIN[self.unit], MARGIN_SIGMAS * noise)
        if self.warm_up is not None:
            margin = max(2 * margin, MAX_MARGIN / max(len(self.warm_up), 1))
        return min(margin, MAX_MARGIN)

    def observe(self, value: float, time: float, norm: Norm, nominal: float = 0.0, clear_run: int = CLEAR_RUN) -> bool:
        """Takes one cycle's result, and tells whether an alarm begins with it."""
        level, before = self.convert(value), self.alarm
        if self.waived:
            norm, nominal = replace(norm, level=0.0, limit=0.0), 0.0
        margin = self.margin(norm)
        limit = FAR_UNDER_NOMINAL * nominal if 0 < norm.level < FAR_UNDER_NOMINAL * nominal else norm.limit
        dropped = level < self.baseline * (1 - margin)
        behind = level < limit and self.baseline < limit
        severe = level < SEVERE * max(self.baseline, norm.level, nominal)
        low = dropped or behind or severe

        if low or not self.good_run:
            self._count_dips(level, time, margin)
            self.behind_run = self.behind_run + 1 if behind else 0
            self.severe_run = self.severe_run + 1 if severe else 0
        if low:
            self._judge(level, time, norm, nominal)
        self.good_run = 0 if low else self.good_run + 1
        self.last = level
        self.count += 1
        if self.alarm:
            self._recover(norm, clear_run, born_slow=self.baseline < max(limit, SEVERE * nominal))
        elif self.waived:
            self._notice_repair()
        if self.warm_up is None:
            self.quiet_count += not self.alarm
        elif not dropped and not (self.waived and self.recovered_run):
            self._learn(self.warm_up, level)
        return self.alarm is not None and before is None

    def accept(self) -> None:
        """Makes the level of the alarm the baseline."""
        self.baseline, self.waived = self.observed, self.expected
        self.repair_run = SETTLED_RUN if self.alarm == "flapping" else CLEAR_RUN
        if self.warm_up is not None:
            self.warm_up = [self.baseline]
        self.shallow.run = self.deep.run = self.severe_run = self.behind_run = self.recovered_run = 0
        self.alarm, self.lows, self.flaps, self.good_run = None, [], [], 1

    def _count_dips(self, level: float, time: float, margin: float) -> None:
        harmless = self.warm_up is None and not self.alarm
        self.shallow.step(level < self.baseline * (1 - margin), harmless)
        self.deep.step(level < self.baseline * (1 - 2 * margin), harmless)
        counted = self.flaps and self.flaps[-1][0] > self.count - self.shallow.run
        if level < self.baseline * (1 - max(FLAP_DEPTH, 2 * margin)) and not counted:
            self.flaps = [*self._recent_flaps(), (self.count, time)]
            self.flap_count += harmless

    def _recent_flaps(self) -> list[tuple[int, float]]:
        return [flap for flap in self.flaps if flap[0] > self.count - FLAP_WINDOW]

    def _judge(self, level: float, time: float, norm: Norm, nominal: float) -> None:
        if not self.alarm and not self.low:
            self.since, self.lows = time, []
        self.lows = [*self.lows[1 - LOWS_KEPT :], level]
        severe = self.severe_run >= SEVERE_RUN
        sustained = self.shallow.run >= norm.run or self.deep.run >= norm.deep_run
        if severe and level < SEVERE * self.baseline:
            self.alarm, self.expected = "drop", self.baseline
        elif severe and level < SEVERE * nominal:
            self.alarm, self.expected = "nominal", nominal
        elif severe:
            self.alarm, self.expected = "cohort", norm.level
        elif sustained:
            self.alarm, self.expected = "drop", self.baseline
        elif self.behind_run >= BEHIND_RUN:
            self.alarm, self.expected = ("cohort", norm.level) if level < norm.limit else ("nominal", nominal)
        elif not self.alarm and len(flaps := self._recent_flaps()) >= norm.flaps:
            self.alarm, self.expected, self.since = "flapping", self.baseline, flaps[0][1]

    def _recover(self, norm: Norm, clear_run: int, born_slow: bool) -> None:
        # A level that hovers about the margin is one alarm, so only a fuller recovery clears it soon.
        recovered = not self.low and self.last >= self.baseline * (1 - self.margin(norm) / 2)
        self.recovered_run = self.recovered_run + 1 if recovered else 0
        settled = self.recovered_run >= clear_run or self.good_run >= SETTLED_RUN
        if settled and len(self._recent_flaps()) < norm.flaps:
            self.alarm, self.lows = None, []
            if born_slow:
                self.warm_up = []

    def _notice_repair(self) -> None:
        """Otherwise a fault that was accepted, then repaired, could come back unseen."""
        self.recovered_run = self.recovered_run + 1 if self.last > (self.baseline + self.waived) / 2 else 0
        if self.recovered_run >= self.repair_run:
            self.waived, self.warm_up = 0.0, []

    def _learn(self, levels: list[float], level: float) -> None:
        insort(levels, level)
        self.baseline = median(levels)
        # Dips spoil only the lower half, so the upper half tells the noise: its 90th percentile lies 1.28 sigma up.
        self.noise = (levels[round(0.9 * (len(levels) - 1))] / self.baseline - 1) / 1.28
        if len(levels) >= WARM_UP:
            self.warm_up = None
