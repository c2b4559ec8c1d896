"""A sheet: the facts of a node that are worth comparing, by slot.

A fact that is not known is simply not there, so it can never differ.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import msgspec

from topowatch.fields import Record
from topowatch.problem import Change, Value
from topowatch.wire import digest

MACHINE = ""
"""The subject of the facts that belong to no device."""
DEVICE = "device"
"""The property that says a slot holds a device. Its value is the role. It is the one fact whose absence is known."""
ABSENT, UNDECIDED = "absent", "undecided"

Fact = tuple[str, str, Value]
Facts = dict[str, dict[str, Value]]
"""Subject, then property."""


class Label(Record, frozen=True):
    """How to name a subject. Labels shift from boot to boot and are never compared."""

    role: Literal["gpu", "nic", "nvswitch", "switch"]
    names: tuple[str, ...]
    pci: str | None = None


class Contents(Record, frozen=True):
    facts: Facts = {}
    labels: dict[str, Label] = {}
    roots: int | None = None
    """How many root complexes the slots were counted over. None where no PCI tree was read."""
    virtual: bool = False


class Sheet:
    """Immutable, and equal by content, so that work on it is done once for all like nodes."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.facts, self.labels = contents.facts, contents.labels

    @classmethod
    def decode(cls, body: bytes) -> Sheet:
        return cls(msgspec.json.decode(body, type=Contents))

    def encode(self) -> bytes:
        return msgspec.json.encode(self.contents, order="deterministic")

    @cached_property
    def digest(self) -> str:
        return digest(self.encode())

    @cached_property
    def devices(self) -> dict[str, Value]:
        return {subject: facts[DEVICE] for subject, facts in self.facts.items() if DEVICE in facts}

    @property
    def size(self) -> int:
        """Roughly its bytes in memory."""
        return 400 * (len(self.facts) + len(self.labels))

    def get(self, subject: str, name: str) -> Value | None:
        return self.facts.get(subject, {}).get(name, ABSENT if name == DEVICE else None)

    def replace(self, **parts: object) -> Sheet:
        return Sheet(msgspec.structs.replace(self.contents, **parts))

    def applied(self, changes: Sequence[Change], labels: dict[str, Label]) -> Sheet:
        """This sheet moved by these changes alone."""
        facts = {subject: dict(values) for subject, values in self.facts.items()}
        if any(map(changes_numa_mode, changes)):
            # A device that is away meanwhile will come back on another NUMA node too.
            for values in facts.values():
                values.pop("numa", None)
        gone = set()
        for change in changes:
            facts.setdefault(change.subject, {})[change.property] = change.after
            if change.after == ABSENT:
                gone.add(change.subject)
        kept = {subject: values for subject, values in facts.items() if gone.isdisjoint(ends(subject))}
        return self.replace(facts=kept, labels=self.labels | labels)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sheet) and self.digest == other.digest


def changes_numa_mode(change: Change) -> bool:
    return change.property in ("sockets", "numa-nodes")


def pair(a: str, b: str) -> str:
    return f"{a}~{b}" if a < b else f"{b}~{a}"


def ends(subject: str) -> list[str]:
    return subject.split("~")
