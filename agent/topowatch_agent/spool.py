"""Reports that the collector has not yet committed, a file each, with the inventories that they name.

Whoever changes the spool holds the state directory's lock. What a full disk will not take is kept in memory, so it is
still delivered if the collector is up.
"""

import errno
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from topowatch.fields import Count, Nonce, Record
from topowatch.files import write_atomically
from topowatch.wire import Report, digest

UNCHANGED, MEASURED, CHANGED = "0", "1", "2"
"""What a report is worth when the spool is full: nothing new, new samples or jobs, or a new topology or failure."""
MAX_SET_ASIDE = 100
_BLOCK = 4096
_TRIES_FOR_ROOM = 8
_POSITION = "position.json"
_REPORT = re.compile(r"(?P<number>\d{12})-(?P<worth>[012])-(?P<inventory>[0-9a-f]{64})\.report")
_INVENTORY = re.compile(r"[0-9a-f]{64}\.inventory")
_SET_ASIDE = re.compile(r"\d+\.refused")
_DRAFT = re.compile(r"\.draft-.*")

log = logging.getLogger(__name__)


class _Entry(Record, frozen=True):
    report: Report
    uptime: float


class _Position(Record, frozen=True):
    """The last report's place in its epoch, and digests that tell whether the next one differs."""

    node: str
    boot: str | None
    epoch: Nonce
    sequence: Count
    outline: str
    content: str


class Waiting(NamedTuple):
    name: str
    report: Report
    size: int


class Spool:
    def __init__(self, directory: Path, max_bytes: float) -> None:
        self._directory, self._max_bytes = directory, max_bytes
        self._unsaved: dict[str, bytes] = {}

    def numbered(self, report: Report) -> Report:
        """The report with the epoch and sequence number that it would get."""
        last = self._position()
        if last and (last.node, last.boot) == (report.node, report.boot):
            return replace(report, epoch=last.epoch, sequence=last.sequence + 1)
        return _in_new_epoch(report)

    def add(self, report: Report, inventory: bytes) -> str:
        """Number and store the report, and give its name."""
        last, report = self._position(), self.numbered(report)
        position = _Position(report.node, report.boot, report.epoch, report.sequence, *_digests(report))
        # The position is saved first: the collector would drop a number that was used twice as a duplicate.
        if not self._write(_POSITION, msgspec.json.encode(position)):
            self.remove(_POSITION)
            report = _in_new_epoch(report)
        if self.inventory(report.inventory) is None:
            self._write(f"{report.inventory}.inventory", inventory)
        number = max((int(found["number"]) for found in self._matching(_REPORT)), default=0) + 1
        name = f"{number:012d}-{_worth(report, position, last)}-{report.inventory}.report"
        self._write(name, msgspec.json.encode(_Entry(report, _uptime())))
        self._trim()
        return name

    def names(self) -> list[str]:
        return [found[0] for found in self._matching(_REPORT)]

    def set_aside_count(self) -> int:
        return len(self._matching(_SET_ASIDE))

    def waiting(self, torn: list[tuple[str, str]] | None = None) -> Iterator[Waiting]:
        """Oldest first. Files that cannot be read are added to `torn`, with the cause.

        A report of this boot is dated by its true age, so a clock that jumped since does not misplace it.
        """
        last = self._position()
        for name in self.names():
            try:
                content = self._read(name)
                entry = msgspec.json.decode(content, type=_Entry)
            except (OSError, msgspec.DecodeError, UnicodeError) as error:
                if torn is not None:
                    torn.append((name, str(error)))
                continue
            report, age = entry.report, _uptime() - entry.uptime
            if last and report.boot and report.boot == last.boot and age >= 0:
                report = replace(report, time=round(max(time.time() - age, 0), 3))
            yield Waiting(name, report, len(content))

    def inventory(self, wanted: str) -> bytes | None:
        with suppress(OSError):
            body = self._read(f"{wanted}.inventory")
            return body if digest(body) == wanted else None
        return None

    def remove(self, name: str) -> None:
        self._unsaved.pop(name, None)
        with suppress(OSError):
            (self._directory / name).unlink()

    def set_aside(self, name: str, reason: str) -> None:
        """Take a report out of the queue, and keep the latest such files for a person to look at."""
        kept = [found[0] for found in self._matching(_SET_ASIDE)]
        place = self._directory / f"{time.time_ns()}.refused"
        log.warning("a report was set aside as %s: %s", place, reason)
        with suppress(OSError):
            (self._directory / name).rename(place)
        for old in [name, *kept[: 1 - MAX_SET_ASIDE]]:
            self.remove(old)

    def _trim(self) -> None:
        """Hold the bound, giving up the least and oldest first but never the newest; drop what nothing needs."""
        reports = self._matching(_REPORT)
        users = Counter(f"{found['inventory']}.inventory" for found in reports)
        for found in self._matching(_INVENTORY) + self._matching(_DRAFT):
            if found[0] not in users:
                self.remove(found[0])
        sizes = {name: self._size(name) for name in [*users, *(found[0] for found in reports)]}
        excess, given_up = sum(sizes.values()) - self._max_bytes, 0
        for found in sorted(reports[:-1], key=lambda found: found["worth"]):
            if excess <= 0:
                break
            inventory = f"{found['inventory']}.inventory"
            users[inventory] -= 1
            for name in [found[0]] if users[inventory] else [found[0], inventory]:
                self.remove(name)
                excess -= sizes[name]
            given_up += 1
        if given_up:
            log.warning("the spool is full: gave up %d of its reports, unchanged ones first", given_up)

    def _write(self, name: str, content: bytes) -> bool:
        """Whether it reached the disk. Where that is full, a few unchanged reports may make room."""
        for _ in range(_TRIES_FOR_ROOM):
            try:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(self._directory / name, content)
                return True
            except OSError as error:
                cause = error
            spare = [found[0] for found in self._matching(_REPORT) if found["worth"] == UNCHANGED]
            if cause.errno not in (errno.ENOSPC, errno.EDQUOT) or not spare:
                break
            self.remove(spare[0])
        if not self._unsaved and name != _POSITION:
            log.warning("%s: %s; this report is lost unless it is delivered now", self._directory, cause.strerror)
        self._unsaved[name] = content
        return False

    def _read(self, name: str) -> bytes:
        return self._unsaved.get(name) or (self._directory / name).read_bytes()

    def _size(self, name: str) -> int:
        with suppress(OSError):
            return -(-os.stat(f"{self._directory}/{name}").st_size // _BLOCK) * _BLOCK
        return 0

    def _position(self) -> _Position | None:
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(self._read(_POSITION), type=_Position)
        return None

    def _matching(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        names = set(self._unsaved)
        with suppress(OSError):
            names.update(os.listdir(self._directory))
        return list(filter(None, map(pattern.fullmatch, sorted(names))))


def _in_new_epoch(report: Report) -> Report:
    return replace(report, epoch=os.urandom(8).hex(), sequence=1)


def _digests(report: Report) -> tuple[str, str]:
    outline = report.inventory, report.failures, report.versions, report.cohort, report.boot
    return digest(msgspec.json.encode(outline)), digest(msgspec.json.encode((report.jobs, report.loaded_links)))


def _worth(report: Report, position: _Position, last: _Position | None) -> str:
    if not last or last.outline != position.outline:
        return CHANGED
    measured = report.rises or (report.probes and (report.probes.samples or report.probes.failures))
    return MEASURED if measured or last.content != position.content else UNCHANGED


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
