"""The questions and answers of the collector's HTTP API. Times are Unix seconds."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from topowatch.drift.watch import SeriesView
from topowatch.problem import Kind, Severity
from topowatch.records import Acceptance, Event, Finding, NodeSummary, Silence, Status
from topowatch.wire import Versions

Role = Literal["agent", "read", "admin"]
Remark = Annotated[str, Meta(max_length=500, pattern=r"\A[^\x00]*\Z")]
Time = Annotated[float, Meta(ge=0, le=2**33)]
MAX_LIMIT = 1_000_000
Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT)]


class Question(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A query string or a request's body. A misspelt field is refused, since ignoring it would widen the request."""


class NodeQuery(Question, frozen=True, kw_only=True):
    cohort: Remark | None = None
    status: Status | None = None


class FindingQuery(Question, frozen=True, kw_only=True):
    node: Remark | None = None
    state: Literal["open", "all"] = "open"
    id: Remark | None = None
    cohort: Remark | None = None
    kind: Kind | None = None
    severity: Severity | None = None
    signature: Remark | None = None
    limit: Limit = 10_000


class CensusQuery(Question, frozen=True, kw_only=True):
    cohort: Remark | None = None
    all: bool = False
    """List every node with its devices."""


class Moment(Question, frozen=True, kw_only=True):
    at: Time | None = None


class Period(Question, frozen=True, kw_only=True):
    since: Time = 0


class HistoryQuery(Period, frozen=True, kw_only=True):
    limit: Limit = 1000


class Action(Question, frozen=True, kw_only=True):
    by: Remark = ""
    reason: Remark = ""


class Accept(Action, frozen=True, kw_only=True):
    finding: Remark | None = None
    """All of the node's open findings where None."""


class CohortAction(Action, frozen=True, kw_only=True):
    cohort: Remark


class AcceptChange(CohortAction, frozen=True, kw_only=True):
    signature: Remark
    until: Time | None = None
    """Nodes that make the same change are accepted too, until then. A time that has passed ends that."""


class Quiet(Action, frozen=True, kw_only=True):
    until: Time
    """A time that has passed lifts the silence."""
    kind: Kind | None = None
    signature: Remark | None = None


class QuietCohort(Quiet, frozen=True, kw_only=True):
    cohort: Remark


class Identity(Struct, frozen=True):
    role: Role


class Refusal(Struct, frozen=True):
    error: str


class Done(Struct, frozen=True):
    summary: str
    findings: list[Finding] = []
    """Those that it ended, opened or changed."""


class Nodes(Struct, frozen=True):
    nodes: list[NodeSummary]


class NodeDetail(Struct, frozen=True):
    summary: NodeSummary
    versions: Versions
    findings: list[Finding]
    series: list[SeriesView]
    silences: list[Silence]


class Findings(Struct, frozen=True):
    findings: list[Finding]
    """Critical before warning, then newest first."""
    more: bool
    """The limit cut the list short."""


class History(Struct, frozen=True):
    events: list[Event]
    """The latest, oldest first."""
    more: bool


class Day(Struct, frozen=True):
    time: float
    low: float
    median: float
    high: float


class SeriesHistory(Struct, frozen=True):
    series: SeriesView
    days: list[Day]
    """Summaries of the days whose samples are no longer kept."""
    samples: list[tuple[float, float]]
    """Time and value."""


class Measurements(Struct, frozen=True):
    series: list[SeriesHistory]


class CohortSummary(Struct, frozen=True):
    name: str
    nodes: int
    statuses: dict[Status, int]
    has_norm: bool
    pinned: str | None
    acceptances: list[Acceptance]
    silences: list[Silence]


class StandingSilence(Silence, frozen=True, kw_only=True):
    node: str | None
    """None where it covers the whole cohort."""
    cohort: str


class Silences(Struct, frozen=True):
    silences: list[StandingSilence]


class Cohorts(Struct, frozen=True):
    cohorts: list[CohortSummary]
