"""What a rule says is wrong with a node now. The collector keeps it over time as a finding."""

import zlib
from typing import Literal, get_args

from msgspec import Struct

Kind = Literal[
    "topology-drift", "topology-outlier", "topology-fault", "bandwidth-drift", "source-failed", "stale", "duplicate-id"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Severity = Literal["critical", "warning"]
Value = str | int | float | bool


class Change(Struct, frozen=True):
    """One fact that differs. The subject is a slot, two slots joined by `~`, or empty for the machine."""

    subject: str
    property: str
    before: Value
    after: Value


class Problem(Struct, frozen=True, kw_only=True):
    kind: Kind
    cause: str
    """Tells it from the node's other problems of its kind. Made of slots, never names, so that it outlasts renames."""
    severity: Severity
    devices: tuple[str, ...] = ()
    """Only those at fault, by name; a lost one by its last PCI address."""
    summary: str
    expected: str
    observed: str
    next_step: str
    signature: str
    """The same for the same change on any node."""
    slots: tuple[str, ...] = ()
    """Where those at fault sit. For a fault or a failed source, one for each of `devices`, in its order."""
    changes: tuple[Change, ...] = ()
    since: float | None = None
    """When it began, where the rule knows that better than the time at which it spoke."""


def signature_of(*parts: object) -> str:
    # hashlib would add a sixth to the start-up time of the commands that run once for each rank of a job.
    text = repr(parts).encode()
    return f"{zlib.crc32(text):08x}{zlib.crc32(text[::-1]):08x}"


def severity_of_drop(share_left: float) -> Severity:
    """A width or rate that is halved surely slows jobs."""
    return "critical" if share_left <= 0.5 else "warning"
