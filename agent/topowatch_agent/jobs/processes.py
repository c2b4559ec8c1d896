"""What any user may read of a process in `/proc`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from topowatch.cpulist import parse_cpulist
from topowatch.formats.sysfs.files import attribute, entries
from topowatch.placement.cgroup import Owner, owner_of

_SLURM_CGROUPS = ("system.slice/*slurmstepd.scope/*", "freezer/slurm*/uid_*/*")
_MAX_ANCESTORS = 64


class Process(NamedTuple):
    name: str
    parent: int
    owner: Owner | None


class Processes:
    """Reads each process once, so keep one for as long as you poll, and no longer."""

    def __init__(self, root: Path) -> None:
        self._root, self._proc = root, root / "proc"
        self._known: dict[int, Process | None] = {}

    def get(self, pid: int, ancestors: int = _MAX_ANCESTORS) -> Process | None:
        """None where it is hidden or gone."""
        if pid not in self._known:
            self._known[pid] = self._read(pid, ancestors)
        return self._known[pid]

    def cpus(self, pid: int) -> frozenset[int]:
        """Where any of its threads may run, since OpenMP narrows the main one's. Empty where it is hidden or gone."""
        tasks = self._proc / str(pid) / "task"
        try:
            statuses = [attribute(tasks, f"{task}/status") or "" for task in entries(tasks)]
        except OSError:
            return frozenset()
        return parse_cpulist(",".join({_field(status, "Cpus_allowed_list") for status in statuses}))

    def slurm_jobs(self) -> frozenset[str] | None:
        """The ids of the Slurm jobs that run now, or None where that cannot be seen. Cheap from the second call on."""
        if not self.get(1):
            return self._slurm_cgroups()
        pids = {int(name) for name in os.listdir(self._proc) if name.isdecimal()}
        self._known = {pid: process for pid, process in self._known.items() if pid in pids}
        owners = {process.owner for process in map(self.get, pids) if process}
        return frozenset(owner.id for owner in owners if owner and owner.scheduler == "slurm")

    def _slurm_cgroups(self) -> frozenset[str] | None:
        """`hidepid` hides other users' processes, but not their cgroups."""
        cgroups = self._root / "sys/fs/cgroup"
        if not any(any(cgroups.glob(tree)) for tree in ("system.slice/*slurmstepd.scope", "freezer/slurm*")):
            return None
        owners = (owner_of(str(path)) for pattern in _SLURM_CGROUPS for path in cgroups.glob(pattern))
        return frozenset(owner.id for owner in owners if owner)

    def _read(self, pid: int, ancestors: int) -> Process | None:
        status = attribute(self._proc, f"{pid}/status")
        if not status:
            return None
        name, parent = _field(status, "Name"), int(_field(status, "PPid") or 0)
        owner = owner_of(attribute(self._proc, f"{pid}/cgroup") or "")
        # Where Slurm tracks no cgroups, only the title of the step's daemon names the job.
        if name == "slurmstepd" and not (owner and owner.scheduler == "slurm"):
            title = re.match(r"slurmstepd: \[([0-9]{1,12})[.\]]", attribute(self._proc, f"{pid}/cmdline") or "")
            owner = Owner("slurm", title[1]) if title else owner
        elif not owner and parent and ancestors and (above := self.get(parent, ancestors - 1)):
            owner = above.owner
        return Process(name, parent, owner)


def _field(status: str, key: str) -> str:
    found = re.search(rf"^{key}:\s(.*)", status, re.MULTILINE)
    return found[1].strip() if found else ""
