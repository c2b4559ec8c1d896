"""Turns a node's samples of who holds its GPUs into intervals. A sample holds until the next, unless that is late."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb

import msgspec
from msgspec import Struct

from topowatch.compare.sheet import Sheet
from topowatch.inventory import Processors
from topowatch.placement.groups import working_gpus
from topowatch.placement.verdict import GRADES, Placement, judge_jobs
from topowatch.topology import Topology
from topowatch.wire import Job, digest

LATE_INTERVALS, LATE_SECONDS = 1.5, 30
MAX_USERS, MAX_PAIRS = 4096, 2**15
"""In all of a sample's jobs. A larger one counts as unobserved."""
UNSEEN = Placement(job=None, scheduler=None, gpus=(), observable=False)
"""Stands for all of a node's GPUs while it is not known who holds them."""


class Holding(Struct, frozen=True, array_like=True):
    placement: Placement
    gpus: float
    """A GPU that several jobs hold is divided among them."""
    since: float


class Interval(Struct, frozen=True):
    cohort: str
    holding: Holding
    until: float


class Placing(Struct, kw_only=True, omit_defaults=True):
    """A node's open intervals."""

    sample: str = ""
    """A digest of all that they were judged from."""
    cohort: str = ""
    gpus: int = 0
    holdings: tuple[Holding, ...] = ()
    counts: tuple[int, ...] = ()
    """The held GPUs, each under its worst grade, in the order of `GRADES`."""
    due: float = 0.0
    overdue: float = 0.0
    """If no sample comes by then, the node was unobserved from `due` on."""

    def is_current(self, sample: str, time: float) -> bool:
        return sample == self.sample and time <= self.overdue

    def expect_next(self, time: float, interval: float) -> None:
        self.due, self.overdue = time + interval, time + LATE_INTERVALS * interval + LATE_SECONDS

    def ended(self, time: float) -> list[Interval]:
        """All its intervals, were they to end at that time."""
        held_until = time if time <= self.overdue else self.due
        gap = Interval(self.cohort, Holding(UNSEEN, self.gpus, held_until), time)
        intervals = [*(Interval(self.cohort, holding, held_until) for holding in self.holdings), gap]
        return [interval for interval in intervals if interval.holding.gpus and interval.holding.since < interval.until]

    def take(
        self, sample: str, placements: Sequence[Placement] | None, gpus: int, cohort: str, time: float
    ) -> list[Interval] | None:
        """Returns the intervals that this sample ends, or None if the open ones stay just as they are."""
        unbroken = time <= self.overdue and cohort == self.cohort
        began = {(held.placement, held.gpus): held.since for held in self.holdings if unbroken}
        shares = {UNSEEN: float(gpus)} if placements is None else _shares(placements)
        holdings = tuple(Holding(*share, began.get(share, time)) for share in shares.items())
        same = unbroken and (holdings, gpus) == (self.holdings, self.gpus)
        ended = [interval for interval in self.ended(time) if interval.holding not in holdings]
        self.sample, self.cohort, self.gpus, self.holdings = sample, cohort, gpus, holdings
        self.counts = all_unobserved(gpus) if placements is None else _counts(placements)
        return None if same else ended


def sample_digest(inventory: str, cohort: str, jobs: Sequence[Job] | None) -> str:
    return digest(msgspec.msgpack.encode((inventory, cohort, jobs)))[:16]


def judge_sample(
    topology: Topology, processors: Processors | None, known: Sheet, jobs: Sequence[Job] | None
) -> tuple[list[Placement] | None, int]:
    """The placements, and how many GPUs jobs could hold: the last known number, where no source shows any."""
    gpus = len(working_gpus(topology)) if topology.gpus else list(known.devices.values()).count("gpu")
    return None if jobs is None or _too_large(jobs) else judge_jobs(topology, processors, jobs), gpus


def all_unobserved(gpus: int) -> tuple[int, ...]:
    return tuple(gpus if grade == "unobserved" else 0 for grade in GRADES)


def _too_large(jobs: Sequence[Job]) -> bool:
    pairs = sum(comb(len({gpu for user in job.users for gpu in user.gpus}), 2) for job in jobs)
    return pairs > MAX_PAIRS or sum(len(job.users) for job in jobs) > MAX_USERS


def _shares(placements: Sequence[Placement]) -> dict[Placement, float]:
    holders = Counter(gpu for placement in placements for gpu in placement.gpus)
    shares: dict[Placement, float] = defaultdict(float)
    for placement in placements:
        shares[placement] += sum(1 / holders[gpu] for gpu in placement.gpus)
    return shares


def _counts(placements: Sequence[Placement]) -> tuple[int, ...]:
    best_first = sorted(placements, key=lambda placement: -GRADES.index(placement.grade))
    worst = list({gpu: placement.grade for placement in best_first for gpu in placement.gpus}.values())
    return tuple(map(worst.count, GRADES))
