"""What a source returns, and how the sources' results add up."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct, structs

from topowatch.fields import MAX_TEXT
from topowatch.inventory import Inventory
from topowatch.wire import Cause, Failure, LoadedLink, Rise, Versions
from topowatch_agent.runner import ToolError

log = logging.getLogger(__name__)

StructT = TypeVar("StructT", bound=Struct)


class Counters(Struct, frozen=True):
    boot: str
    totals: dict[str, int]


class Observation(Struct, frozen=True):
    inventory: Inventory = Inventory()
    failures: tuple[Failure, ...] = ()
    versions: Versions = Versions()
    rises: tuple[Rise, ...] = ()
    loaded_links: tuple[LoadedLink, ...] = ()
    counters: Counters | None = None
    """What the next cycle's rises are counted from. They stay on the node."""


def merged(earlier: StructT, later: StructT) -> StructT:
    """Tuples are joined and structs merged. Otherwise the earlier value counts, unless it is None."""
    values = []
    for first, second in zip(structs.astuple(earlier), structs.astuple(later), strict=True):
        if first is None or second is None:
            values.append(second if first is None else first)
        elif isinstance(first, Struct):
            values.append(merged(first, second))
        else:
            values.append(first + second if isinstance(first, tuple) else first)
    return type(earlier)(*values)


def failure_of(source: str, error: Exception) -> Failure:
    """The error's text can name other hosts, so it goes to the log alone."""
    log.warning("%s failed: %s", source, error)
    if isinstance(error, ToolError):
        return Failure(source, error.cause, error.exit_status)
    cause: Cause = "not-permitted" if isinstance(error, PermissionError) else "unreadable"
    return Failure(source, cause)


def distinct(versions: Iterable[str | None]) -> str | None:
    return ",".join(sorted(set(filter(None, versions))))[:MAX_TEXT] or None
