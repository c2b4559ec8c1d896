"""Whose each job is, from `sacct -P` or a CSV. This is read on the operator's side, and never sent."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from topowatch.audit import JobRow, OwnerRow, summed, worst_first
from topowatch.errors import InputError
from topowatch.table import read_table
from topowatch.text import plain

SACCT = "sacct -a -X -P -S START -o JobIDRaw,User,Account"
NOT_LISTED, AMBIGUOUS, NO_JOB = "(not listed)", "(ambiguous)", "(no job id)"
_IDS = ("jobidraw", "job_id_raw", "job id raw", "jobid", "job_id", "job id", "job", "pod_uid", "pod", "sluid")
_OWNERS = {"user": ("user", "username", "user_name", "owner"), "account": ("account", "project", "namespace")}
_SLUIDS = {"sluid": ("sluid",), "original": ("originalsluid",)}
_SLURM_ID = re.compile(r"([0-9]{1,12})(?:\+([0-9]{1,4})|_[0-9]+|_\[.*)?(?:\.(?:[A-Za-z]+|[0-9+]+))?")
_THOUSANDS = re.compile(r"[0-9]{1,3}\.[0-9]{3}")
_OTHER_ID = re.compile(r"(s[0-9A-Z]{13})(?:\.[\w+.-]+)?|([0-9a-f]{8})(?:[-_]?[0-9a-f]{4}){0,6}")
_HEAD = 2000
_SACCT_COMMAND = re.compile(r"^[^|,;\n]*\bsacct +-.*", re.MULTILINE)
_SACCT_HEADER = re.compile(r'^[^"\n]*\|JobID|^JobID\w*\|', re.MULTILINE)


class Owners(NamedTuple):
    by_job: dict[str, dict[str, str]]
    """For `user` and `account`, where the file has them: each job's."""
    lacks_raw_ids: bool
    """It lists array tasks as `123_4`, while each runs under an id of its own."""


def read_owners(text: str, source: str) -> Owners:
    any_owner = [heading for headings in _OWNERS.values() for heading in headings]
    table = read_table(_as_table(plain(text)), source, {"job": _IDS, "owner": any_owner}, _OWNERS | _SLUIDS)
    if not table.lines:
        raise InputError(f"{source} lists no job; try: {SACCT}")
    by_job: dict[str, dict[str, str]] = {kind: {} for kind in _OWNERS if kind in table.columns}
    sluids = [table.columns[column] for column in _SLUIDS if column in table.columns]
    for row, cell in enumerate(table.columns["job"]):
        job = _job_id(cell)
        if not job or (table.separator != "|" and _THOUSANDS.fullmatch(cell)):
            raise table.error(row, f"{cell[:40]!r} is not a Slurm job id or a pod's UID")
        for kind, owners in by_job.items():
            owner = table.columns[kind][row]
            if table.separator == " " and owner.endswith("+"):
                raise table.error(row, f"the {kind} {owner!r} is cut short; run sacct with -P")
            for name in (job, *(column[row] for column in sluids)) if owner else ():
                owners[name] = owner if owners.get(name, owner) == owner else AMBIGUOUS
    return Owners(by_job, any(re.fullmatch("[0-9]+_[0-9]+", cell) for cell in table.columns["job"]))


def owner_of_job(job: JobRow, owners: dict[str, str]) -> str:
    return owners.get(job.job, NOT_LISTED) if job.job else NO_JOB


def by_owner(jobs: Iterable[JobRow], owners: dict[str, str]) -> list[OwnerRow]:
    """The jobs must come worst first."""
    owned = defaultdict(list)
    for job in jobs:
        owned[owner_of_job(job, owners)].append(job)
    return worst_first(OwnerRow(name=name, jobs=len(rows), **summed(rows)) for name, rows in owned.items())


def _as_table(text: str) -> str:
    head, rest = text[:_HEAD], text[_HEAD:]
    # A pasted command lists the columns too, and would pass for the header.
    text = _SACCT_COMMAND.sub("", head, 1) + rest
    # sacct quotes nothing, so a quotation mark in a job's name must not open a cell.
    return text.replace('"', "'") if _SACCT_HEADER.search(head) else text


def _job_id(cell: str) -> str | None:
    """As the agent sees it. A step belongs to its job; the parts of a heterogeneous job have consecutive ids."""
    if slurm := _SLURM_ID.fullmatch(cell):
        return str(int(slurm[1]) + int(slurm[2])) if slurm[2] else slurm[1]
    other = _OTHER_ID.fullmatch(cell)
    return other and (other[1] or other[2])
