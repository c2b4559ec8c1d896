"""Which programs the agent has started, kept so that the next worker knows those that were left behind.

An entry is an empty file whose name says it all, so none can be torn.
"""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from topowatch.formats.sysfs.files import boot_id

_NOBODY = "nobody"
_ORPHAN_SECONDS = 0.5


class _Entry(NamedTuple):
    child: str
    owner: str
    tool: str


class Ledger:
    """A failure to write, as on a full disk, never keeps a tool from running."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._own: dict[int, _Entry] = {}

    def add(self, tool: str, pid: int) -> None:
        if child := _identity(pid):
            self._write(pid, _Entry(child, _identity(os.getpid()) or _NOBODY, tool))

    def remove(self, pid: int) -> None:
        if entry := self._own.pop(pid, None):
            self._erase(entry)

    def abandon(self, pid: int) -> None:
        if entry := self._own.get(pid):
            self._write(pid, entry._replace(owner=_NOBODY))
            self._erase(entry)

    def stuck_tools(self) -> set[str]:
        """Kills what a dead worker left running, and names the tools that are there even so."""
        stuck = set()
        for entry in {*self._own.values(), *self._stored()}:
            if _alive(entry.owner):
                continue
            if _alive(entry.child):
                _kill(entry.child, wait=0 if entry.owner == _NOBODY else _ORPHAN_SECONDS)
            if _alive(entry.child):
                stuck.add(entry.tool)
            else:
                self._erase(entry)
        return stuck

    def _stored(self) -> list[_Entry]:
        with suppress(OSError):
            names = os.listdir(self._directory) if self._directory else []
            return [_Entry(*name.split(",", 2)) for name in names if name.count(",") >= 2]
        return []

    def _write(self, pid: int, entry: _Entry) -> None:
        self._own[pid] = entry
        if self._directory:
            with suppress(OSError):
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self._directory / ",".join(entry)).touch()

    def _erase(self, entry: _Entry) -> None:
        if self._directory:
            with suppress(OSError):
                (self._directory / ",".join(entry)).unlink()


def _identity(pid: int) -> str | None:
    """A name that no later process will have, or None for one that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    state, threads, started = fields[0], int(fields[17]), int(fields[19])
    if state == b"Z" and threads <= 1:
        return None
    return f"{pid}-{started}-{boot_id('/')}"


def _pid(identity: str) -> int:
    number = identity.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def _alive(identity: str) -> bool:
    return _identity(_pid(identity)) == identity


def _kill(identity: str, wait: float) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(_pid(identity), signal.SIGKILL)
    deadline = time.monotonic() + wait
    while _alive(identity) and time.monotonic() < deadline:
        time.sleep(0.01)
