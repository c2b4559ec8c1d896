"""All that is remembered of a node and of a cohort."""

from __future__ import annotations

from functools import cached_property

import msgspec
from msgspec import Struct, field

from topowatch.classify import classify
from topowatch.compare.extract import sheet_of
from topowatch.compare.sheet import Fact, Sheet
from topowatch.drift.blame import Verdict
from topowatch.drift.watch import Norms, Watch
from topowatch.errors import InputError
from topowatch.faults.scene import Scene
from topowatch.inventory import Inventory, Machine
from topowatch.judge.link_errors import LinkErrors
from topowatch.judge.placements import Interval, Placing
from topowatch.pcitree import Tree
from topowatch.problem import Problem
from topowatch.records import NOBODY, Acceptance, Author, Event, EventType, Finding, Silence
from topowatch.wire import Failure, SkipReason, Versions, digest


class Configuration:
    """An inventory, classified once for all the nodes that have it."""

    def __init__(self, inventory: Inventory, body: bytes) -> None:
        self.inventory, self._body, self.digest = inventory, body, digest(body)
        self.topology = classify(inventory)
        self.sheet = sheet_of(inventory, self.topology)

    @classmethod
    def decode(cls, body: bytes) -> Configuration:
        try:
            return cls(msgspec.json.decode(body, type=Inventory), body)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise InputError(f"not an inventory: {error}") from None

    def encode(self) -> bytes:
        """As it came, so that fields from a newer agent are there after an upgrade."""
        return self._body

    @property
    def size(self) -> int:
        """Roughly its bytes in memory."""
        return 6 * len(self._body) + 150 * len(self.topology.paths) + self.sheet.size

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.inventory, Tree(self.inventory.pci), self.topology)


class Epoch(Struct, frozen=True, array_like=True):
    sequence: int
    boot: str | None


class NodeState(Struct, kw_only=True, omit_defaults=True):
    node: str
    configuration: Configuration
    known: Sheet
    baseline: Sheet
    first_report: float
    cohort: str = ""
    machine: Machine | None = None
    policy: int = 0

    epochs: dict[str, Epoch] = {}
    """How far each of its latest epochs has come, the present one last."""
    twin_until: float = 0.0
    time: float = 0.0
    """When its latest report was made, by the collector's clock."""
    received: float = 0.0
    interval: float = 0.0
    stale: bool = False

    versions: Versions = Versions()
    context: tuple[str, ...] = ()
    """The latest changes of version, and reboot. They came at `context_time`."""
    context_time: float = 0.0
    failures: tuple[Failure, ...] = ()
    faults: tuple[Problem, ...] = ()
    link_errors: LinkErrors = field(default_factory=LinkErrors)
    placing: Placing = field(default_factory=Placing)

    watch: Watch = field(default_factory=Watch)
    verdicts: tuple[Verdict, ...] = ()
    probe_failures: tuple[Failure, ...] = ()
    probe_skipped: SkipReason | None = None
    last_probe: float | None = None
    last_pairs: float | None = None

    meant: frozenset[str] = frozenset()
    """The marks of accepted problems that have no baseline to move. Each is forgotten once its problem is over."""
    excused: frozenset[Fact] = frozenset()
    """Accepted facts, which make it no outlier."""
    silences: tuple[Silence, ...] = ()
    findings: dict[str, Finding] = {}
    """The open ones, by kind and cause."""


class Cohort(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    policy: int = 0
    """Rises whenever the norm, the acceptances or the silences change, so that its nodes are judged again."""
    norm: Sheet | None = None
    pinned: str | None = None
    """The node whose facts were pinned as the norm."""
    acceptances: tuple[Acceptance, ...] = ()
    silences: tuple[Silence, ...] = ()
    bandwidth: Norms = Norms()


class Outcome(Struct):
    """What judging has to put on record."""

    events: list[Event] = []
    findings: dict[str, Finding] = {}
    """Those that opened, changed or ended, by id."""
    samples: list[tuple[str, float, list[tuple[str, float]]]] = []
    """Node, time, and each series' value."""
    intervals: list[tuple[str, Interval]] = []
    """The placements that ended, each with its node."""
    placings: dict[str, Placing] = {}
    """The open placements of the nodes where those changed."""

    def log(
        self,
        node: str,
        kind: EventType,
        summary: str,
        time: float,
        author: Author = NOBODY,
        *,
        finding: str | None = None,
        inventory: str | None = None,
        earlier_versions: Versions | None = None,
    ) -> None:
        event = Event(time=time, type=kind, summary=summary, node=node, by=author.by, reason=author.reason)
        self.events.append(
            msgspec.structs.replace(event, finding=finding, inventory=inventory, earlier_versions=earlier_versions)
        )

    def place(self, node: str, ended: list[Interval], placing: Placing) -> None:
        self.intervals += [(node, interval) for interval in ended]
        self.placings[node] = placing

    def extend(self, other: Outcome) -> None:
        self.events += other.events
        self.findings |= other.findings
        self.samples += other.samples
        self.intervals += other.intervals
        self.placings |= other.placings
