"""What the collector keeps and shows about the fleet. Times are Unix seconds."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from topowatch.compare.sheet import Fact
from topowatch.drift.series import Unit
from topowatch.problem import Kind, Problem, Severity
from topowatch.wire import SkipReason, Versions

Ending = Literal["recovered", "accepted", "retired"]
Status = Literal["critical", "stale", "warning", "silenced", "ok"]
"""Most urgent first."""
EventType = Literal[
    "joined",
    "inventory",
    "context",
    "opened",
    "changed",
    "recovered",
    "accepted",
    "silenced",
    "lifted",
    "pinned",
    "unpinned",
    "retired",
]


class Finding(Problem, frozen=True, kw_only=True):
    """A problem on one node, from when it began until it ends."""

    id: str
    node: str
    cohort: str
    since: float
    also_changed: tuple[str, ...] = ()
    """Versions that changed, and a reboot, when it began."""
    silenced_until: float | None = None
    ended: float | None = None
    ending: Ending | None = None


class Author(Struct, frozen=True, kw_only=True):
    by: str = ""
    reason: str = ""


NOBODY = Author()


class Event(Author, frozen=True, kw_only=True):
    """A line of a node's history, or of a cohort's where there is no node."""

    time: float
    type: EventType
    summary: str
    node: str | None = None
    cohort: str | None = None
    finding: str | None = None
    inventory: str | None = None
    earlier_versions: Versions | None = None
    """Of a `context` event: the node's until then."""


class Silence(Author, frozen=True, kw_only=True):
    """Covers every finding, or only those of one kind or signature."""

    until: float
    kind: Kind | None = None
    signature: str | None = None

    def covers(self, kind: Kind, signatures: Collection[str]) -> bool:
        return self.kind in (None, kind) and (self.signature is None or self.signature in signatures)


class Acceptance(Author, frozen=True, kw_only=True):
    """A change that is accepted on every node of a cohort as it comes, until a date."""

    signature: str
    summary: str
    until: float
    facts: frozenset[Fact] = frozenset()
    """Before and after the change: while it rolls out, neither side is an outlier."""


class Flag(Struct, frozen=True, gc=False):
    """An open finding in brief."""

    kind: Kind
    severity: Severity
    signature: str
    silenced: bool
    devices: tuple[str, ...] = ()


class SeriesBrief(Struct, frozen=True, gc=False, array_like=True):
    """A series as the metrics show it."""

    key: str
    probe: str
    device: str | None
    unit: Unit
    last: float
    baseline: float
    ratio: float
    margin: float


class NodeSummary(Struct, frozen=True, kw_only=True, gc=False):
    node: str
    cohort: str
    status: Status
    flags: tuple[Flag, ...]
    sockets: int | None
    gpus: int
    gpu_model: str | None
    nics: int
    unobserved: tuple[str, ...]
    first_report: float
    last_report: float
    interval: float
    stale: bool
    last_probe: float | None
    """When a probe last gave a result."""
    probe_skipped: SkipReason | None
    last_pairs: float | None
    """When a node-to-node probe last gave a result."""
    worst_ratio: float | None
    silenced_until: float | None
    """When the first of the node's own silences ends."""
    inventory: str
    known: str
    """The digest of its last known facts. Nodes that agree in it agree in everything that is compared."""
    baseline: str
    policy: int
    """The version of its cohort's norm, acceptances and silences that it was last judged under."""
    placed: tuple[int, ...] = ()
    """Its held GPUs under each of the placement `GRADES`."""
    series: tuple[SeriesBrief, ...] = ()
    """Only where per-device series are turned on."""
