"""Gathers the GPUs' holders into jobs. No user name, command line or process id is kept."""

from collections import defaultdict

from topowatch.cpulist import format_cpulist
from topowatch.fields import address_order
from topowatch.inventory import Inventory
from topowatch.placement.cgroup import Owner
from topowatch.wire import GpuUser, Job
from topowatch_agent.host import Host
from topowatch_agent.jobs.holders import Holder, gpu_holders
from topowatch_agent.jobs.processes import Processes
from topowatch_agent.sources.gpus import gpus_on_bus

MAX_ENTRIES = 512
"""What a report holds, of jobs and of each job's users."""
_STARTS_STRANGERS = ("bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh", "systemd", "init")
_MPS_SERVER = "nvidia-cuda-mps"


def observe_jobs(host: Host, inventory: Inventory) -> tuple[Job, ...] | None:
    """None where it cannot be seen who holds the GPUs."""
    holders = gpu_holders(host, inventory)
    # Intel's driver tells who has opened a GPU, which need not be who uses it.
    if holders is None or any(holder.gpus & gpus_on_bus(inventory, "intel") for holder in holders):
        return None
    processes = Processes(host.root)
    users: dict[Owner | Holder | int, set[GpuUser]] = defaultdict(set)
    for holder in holders:
        gpus = tuple(sorted(holder.gpus, key=address_order))
        process = processes.get(holder.pid) if holder.pid else None
        # The MPS server stands for its clients, and its own CPUs say nothing of theirs.
        if holder.pid and process and process.name != _MPS_SERVER:
            cpus = format_cpulist(processes.cpus(holder.pid)) or None
            users[process.owner or _launcher(processes, process.parent) or holder.pid].add(GpuUser(gpus, cpus))
        else:
            users[holder._replace(pid=None)].add(GpuUser(gpus))
    jobs = sorted({_job(key, members) for key, members in users.items()}, key=repr)
    if max([len(jobs), *(len(job.users) for job in jobs)]) > MAX_ENTRIES:
        return None
    return tuple(jobs)


def _launcher(processes: Processes, parent: int) -> int | None:
    """Outside a scheduler, the children of one launcher are one job. Those of one shell may be strangers."""
    process = processes.get(parent)
    return parent if parent > 1 and process and process.name not in _STARTS_STRANGERS else None


def _job(key: Owner | Holder | int, users: set[GpuUser]) -> Job:
    scheduler, job_id = key if isinstance(key, Owner) else (None, None)
    return Job(job_id, scheduler, tuple(sorted(users, key=repr)))
