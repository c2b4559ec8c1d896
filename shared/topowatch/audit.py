"""The questions and answers of the placement audit. Times are Unix seconds."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, TypeVar, get_args

from msgspec import Meta, Struct, field, structs

from topowatch.api import Limit, Question, Remark, Time
from topowatch.fields import MAX_GPUS
from topowatch.placement.cgroup import Scheduler
from topowatch.placement.verdict import Grade, Placement, Verdict
from topowatch.topology import PathClass

MAX_RANKED = 5000
"""The most jobs that an audit lists. All of them come in pages."""
Prospect = Literal["crosses", "unknown", "avoidable", "stays-within", "no-such-gpus"]
"""`avoidable`: the best group of that size crosses no sockets, but another pair of GPUs may."""
PROSPECTS: tuple[Prospect, ...] = get_args(Prospect)
GENERAL_FIXES: dict[Grade, str] = {
    "remote": "topowatch exec -- COMMAND",
    "split-group": "topowatch place N",
    "unobserved": "topowatch doctor, on the node",
    "unbound": "topowatch exec -- COMMAND",
}


class PlacementQuery(Question, frozen=True, kw_only=True):
    node: Remark


class ScopeQuery(Question, frozen=True, kw_only=True):
    since: Time | None = None
    """A day before `until` where None."""
    until: Time | None = None
    now: bool = False
    """Count the GPUs that are held at this moment, instead of hours."""
    cohort: Remark | None = None
    node: Remark | None = None


class AuditQuery(ScopeQuery, frozen=True, kw_only=True):
    limit: Limit = 20
    """How many of the worst nodes to list, and of the worst jobs."""
    jobs: bool = True
    """Listing them is most of the work."""


class JobsQuery(ScopeQuery, frozen=True, kw_only=True):
    after: Remark = ""
    """The previous page's `next`."""


class GroupQuery(Question, frozen=True, kw_only=True):
    group: Remark | None = None
    size: Annotated[int, Meta(ge=1, le=MAX_GPUS)] | None = None
    cohort: Remark | None = None
    node: Remark | None = None


class Placements(Struct, frozen=True):
    placements: list[Placement]
    observed: bool
    """False where it is not known who holds the GPUs now. An empty list then does not mean idle."""


class Usage(Struct, frozen=True, gc=False):
    """GPU-hours or GPUs, each under one grade, in the order of `GRADES`."""

    remote: float = 0.0
    split_group: float = field(name="split-group", default=0.0)
    unobserved: float = 0.0
    unbound: float = 0.0
    clean: float = 0.0

    @classmethod
    def sum(cls, parts: Iterable["Usage"]) -> "Usage":
        return cls(*map(sum, zip(*map(structs.astuple, parts), strict=True)))

    @property
    def crossing(self) -> float:
        return self.remote + self.split_group

    @property
    def observed(self) -> float:
        return self.crossing + self.unbound + self.clean

    @property
    def crossing_percent(self) -> float | None:
        """Of what was observed. None where nothing was."""
        return 100 * self.crossing / self.observed if self.observed else None

    @property
    def badness(self) -> tuple[float, ...]:
        return self.crossing, self.unobserved, self.unbound, self.clean


class Row(Struct, frozen=True, kw_only=True, gc=False):
    usage: Usage
    fix: str | None
    """What would have avoided the worst verdict in it."""


class CohortRow(Row, frozen=True, kw_only=True):
    cohort: str
    nodes: int


class NodeRow(Row, frozen=True, kw_only=True):
    node: str
    cohort: str


class JobRow(Row, frozen=True, kw_only=True):
    job: str | None
    """None for all that ran outside a scheduler on one node."""
    scheduler: Scheduler | None
    nodes: int
    node: str
    """One of them."""
    verdicts: tuple[Verdict, ...]
    group_class: PathClass | None = field(name="class")
    better_free: bool


class OwnerRow(Row, frozen=True, kw_only=True):
    name: str
    jobs: int


class Audit(Struct, frozen=True, kw_only=True):
    """Every list has the worst first."""

    since: float
    until: float
    unit: Literal["gpu-hours", "gpus"]
    usage: Usage
    crossing_percent: float | None
    cohorts: list[CohortRow]
    nodes: list[NodeRow]
    jobs: list[JobRow]
    more_nodes: bool
    more_jobs: bool


class Jobs(Struct, frozen=True):
    jobs: list[JobRow]
    next: str | None


class GroupRow(Struct, frozen=True, kw_only=True):
    prospect: Prospect
    cohort: str
    gpus: tuple[str, ...]
    """The group that was asked about, or the best of that size."""
    group_class: PathClass | None = field(name="class")
    nodes: list[str]


class Groups(Struct, frozen=True):
    groups: list[GroupRow]


RowT = TypeVar("RowT", bound=Row)


def worst_first(rows: Iterable[RowT]) -> list[RowT]:
    return sorted(rows, key=lambda row: row.usage.badness, reverse=True)


def summed(rows: Sequence[Row]) -> dict[str, Any]:
    """The fields of a row that stands for these, which come worst first."""
    return {"usage": Usage.sum(row.usage for row in rows), "fix": next((row.fix for row in rows if row.fix), None)}
