"""The job that a process belongs to, from `/proc/PID/cgroup`. Paths hold host names and uids; only the id is kept."""

import re
from typing import Literal, NamedTuple

Scheduler = Literal["slurm", "kubernetes"]

_SLURM_JOB = re.compile(
    r"(?:/slurm[^/]*/uid_[0-9]+|slurmstepd\.scope)/(?:job_([0-9]{1,12})|(s[0-9A-Z]{13}))(?:/|$)", re.MULTILINE
)
# A static pod's UID is a hash without dashes.
_POD = re.compile(r"[/-]pod([0-9a-f]{8})(?:(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{24})(?![0-9a-f])")


class Owner(NamedTuple):
    scheduler: Scheduler
    id: str


def owner_of(cgroup: str) -> Owner | None:
    """Slurm comes first, since slurmd may itself run in a pod."""
    if job := _SLURM_JOB.search(cgroup):
        return Owner("slurm", job[1] or job[2])
    if pod := _POD.search(cgroup):
        return Owner("kubernetes", pod[1])
    return None
