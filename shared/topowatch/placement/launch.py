"""What a launcher's environment tells one rank: its place on the node, and the CPUs that its job may use."""

import re
from typing import Literal, NamedTuple

from topowatch.cpulist import cpus_of_mask
from topowatch.placement.groups import Environ

Launcher = Literal["torchrun", "mpirun", "srun"]

# The innermost launcher comes first: torchrun and mpirun inherit the variables of the Slurm job around them.
_VARIABLES: tuple[tuple[Launcher, str, str], ...] = (
    ("torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("mpirun", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("mpirun", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("mpirun", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("mpirun", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
)


class Launch(NamedTuple):
    launcher: Launcher | None
    rank: int
    """Counted on this node."""
    ranks: int | None
    """How many run on this node."""


class Allocation(NamedTuple):
    cpus: frozenset[int]
    shared: bool
    """Whether the node's other ranks see the same CPUs, so that they can be divided."""


def launch_of(environ: Environ) -> Launch:
    for launcher, rank_variable, size_variable in _VARIABLES:
        if (rank := count_in(environ, rank_variable)) is not None:
            return Launch(launcher, rank, count_in(environ, size_variable))
    rank = count_in(environ, "SLURM_LOCALID")
    # A batch script is task 0 of no step, and has the whole allocation to itself.
    if rank is None or (rank == 0 and "SLURM_JOB_GPUS" in environ and "SLURM_STEP_ID" not in environ):
        return Launch(None, 0, 1)
    return Launch("srun", rank, _tasks_on_this_node(environ))


def allocation_of(launch: Launch, environ: Environ, own: frozenset[int], parents: frozenset[int]) -> Allocation:
    """The CPUs that a rank may move to, given its affinity and its parent's.

    srun and mpirun have already narrowed the rank, perhaps to the wrong socket, and without a cpuset nothing stops it
    from taking another job's CPUs. So it widens only to what is proven to be the job's.
    """
    if launch.launcher not in ("srun", "mpirun"):
        return Allocation(own, shared=launch.ranks is not None)
    in_slurm = "SLURM_JOB_ID" in environ or launch.launcher == "srun"
    granted = count_in(environ, "SLURM_CPUS_ON_NODE") or 0
    if own < parents and (not in_slurm or len(parents) <= granted):
        return Allocation(parents, shared=True)
    masks = _task_masks(environ)
    if launch.launcher == "srun" and masks and masks[launch.rank % len(masks)] == own:
        return Allocation(own.union(*masks[: launch.ranks]), shared=True)
    return Allocation(own, shared=len(own) == granted)


def count_in(environ: Environ, variable: str) -> int | None:
    found = re.match(r"[0-9]{1,6}\b", environ.get(variable, ""))
    return int(found[0]) if found else None


def _task_masks(environ: Environ) -> list[frozenset[int]]:
    """The CPUs that task/affinity gave to each task on this node."""
    masks = environ.get("SLURM_CPU_BIND_LIST", "").split(",")
    if "mask_cpu" not in environ.get("SLURM_CPU_BIND_TYPE", "mask_cpu"):
        return []
    return (
        [cpus_of_mask(int(mask, 16)) for mask in masks] if all(re.fullmatch("0x[0-9a-fA-F]+", m) for m in masks) else []
    )


def _tasks_on_this_node(environ: Environ) -> int | None:
    """From a list such as `4(x2),3`."""
    node = count_in(environ, "SLURM_NODEID") or 0
    for tasks, nodes in re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?", environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        node -= int(nodes or 1)
        if node < 0:
            return int(tasks)
    return None
