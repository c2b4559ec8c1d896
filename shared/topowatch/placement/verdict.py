"""Judges where a node's jobs run. A placement is the job's affair, never a fault of the node."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Literal, get_args

from msgspec import Struct, field

from topowatch.cpulist import mask_of_cpulist
from topowatch.errors import InputError
from topowatch.graph import components
from topowatch.inventory import Processors
from topowatch.placement.cgroup import Scheduler
from topowatch.placement.choice import best_group
from topowatch.placement.groups import working_gpus
from topowatch.topology import RANK, Gpu, Path, PathClass, Topology
from topowatch.wire import Job

Verdict = Literal["remote", "unbound", "split-group"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
Grade = Literal["remote", "split-group", "unobserved", "unbound", "clean"]
GRADES: tuple[Grade, ...] = get_args(Grade)
"""Worst first."""
MAX_SEARCHED_GPUS, MAX_SEARCHED_JOBS = 16, 64
"""Beyond either, no better group is looked for: the search can take exponential time, and ingest waits for it."""
_CROSSING = RANK["cross-socket"]


class Placement(Struct, frozen=True, kw_only=True):
    job: str | None
    scheduler: Scheduler | None
    gpus: tuple[str, ...]
    verdicts: tuple[Verdict, ...] = ()
    observable: bool = True
    """False where a verdict may hold unseen. Those that are listed hold all the same."""
    group_class: PathClass | None = field(name="class", default=None)
    """None for a single GPU."""
    better_free: bool = False
    """Whether the job's own and the idle GPUs held a group of a better class."""
    fix: str | None = None
    """The command or flag that would have avoided the verdicts."""

    @property
    def grade(self) -> Grade:
        """The one heading that its GPUs count under. What went unseen may be worse than `unbound`."""
        holding = (*self.verdicts, "clean" if self.observable else "unobserved")
        return next(grade for grade in GRADES if grade in holding)


def judge_jobs(topology: Topology, processors: Processors | None, jobs: Sequence[Job]) -> list[Placement]:
    held = {address for job in jobs for user in job.users for address in user.gpus}
    searched = len(topology.gpus) <= MAX_SEARCHED_GPUS and len(jobs) <= MAX_SEARCHED_JOBS
    idle = [gpu.name for gpu in working_gpus(topology) if searched and gpu.pci not in held]
    return [_judge(topology, processors.sockets if processors else (), job, idle) for job in jobs]


def is_split(topology: Topology, gpus: Sequence[str]) -> bool:
    """Whether the GPUs fall into parts that surely reach each other only across sockets."""
    return _falls_apart(gpus, (path for path in _paths(topology, gpus) if not _surely_crosses(path)))


def is_joined(topology: Topology, gpus: Sequence[str]) -> bool:
    """Whether the GPUs surely reach each other without crossing sockets."""
    return not _falls_apart(gpus, (path for path in _paths(topology, gpus) if RANK[path.path_class] < _CROSSING))


def _judge(topology: Topology, sockets: tuple[str, ...], job: Job, idle: list[str]) -> Placement:
    held = {address for user in job.users for address in user.gpus}
    gpus = [gpu for gpu in topology.gpus if gpu.pci in held]
    names = [gpu.name for gpu in gpus]
    socket_of = {gpu.pci: 0 if len(sockets) == 1 else gpu.socket for gpu in gpus}
    allowed = [_sockets_of(user.cpus or "", sockets) for user in job.users]
    seen = [(user.gpus, reach) for user, reach in zip(job.users, allowed, strict=True) if reach]

    placed = {address for address, socket in socket_of.items() if socket is not None}
    near = [{gpu for gpu in own if socket_of.get(gpu) in reach} for own, reach in seen]
    far = [placed.intersection(own) - local for (own, _), local in zip(seen, near, strict=True)]
    # Ranks often leave a stray context on the first GPU. That is no verdict while its own rank is beside it.
    served = set().union(*near)
    remote = any(away and (not local or away - served) for local, away in zip(near, far, strict=True))

    split = is_split(topology, names)
    holds = {"remote": remote, "unbound": any(len(reach) > 1 for reach in allowed), "split-group": split}
    verdicts = tuple(verdict for verdict in VERDICTS if holds[verdict])
    has_near_cpus = {socket_of[address] for address in placed} <= frozenset().union(*allowed)
    fixes = [_binding_fix(job.scheduler, has_near_cpus)] if remote or holds["unbound"] else []
    fixes += [_group_fix(topology, job.scheduler, gpus)] if split else []
    return Placement(
        job=job.id,
        scheduler=job.scheduler,
        gpus=(*names, *sorted(held - socket_of.keys())),
        verdicts=verdicts,
        observable=all(allowed) and placed == held and (split or is_joined(topology, names) or len(sockets) == 1),
        group_class=topology.group_class(names),
        better_free=_better_free(topology, names, idle),
        fix="; ".join(fixes) or None,
    )


def _sockets_of(cpus: str, sockets: tuple[str, ...]) -> frozenset[int]:
    """Empty where that cannot be told."""
    try:
        allowed = mask_of_cpulist(cpus)
        return frozenset(index for index, socket in enumerate(sockets) if allowed & mask_of_cpulist(socket))
    except InputError:
        return frozenset()


def _paths(topology: Topology, gpus: Sequence[str]) -> list[Path]:
    return [topology.path(a, b) for a, b in combinations(gpus, 2)]


def _surely_crosses(path: Path) -> bool:
    return path.path_class == "cross-socket" and path.direct_links_observed and not path.assumed


def _falls_apart(gpus: Sequence[str], paths: Iterable[Path]) -> bool:
    return len(gpus) > 1 and set(gpus) not in components((path.a, path.b) for path in paths)


def _better_free(topology: Topology, gpus: list[str], idle: list[str]) -> bool:
    present = topology.group_class(gpus)
    if idle and present not in (None, "direct-link", "unknown"):
        with suppress(InputError):
            best = topology.group_class(best_group(topology, len(gpus), gpus + idle))
            return best != present
    return False


def _binding_fix(scheduler: Scheduler | None, has_near_cpus: bool) -> str:
    if scheduler == "kubernetes":
        return "kubelet --cpu-manager-policy=static --topology-manager-policy=restricted, and a Guaranteed pod"
    if scheduler == "slurm":
        return f"srun {'' if has_near_cpus else '--gres-flags=enforce-binding '}topowatch exec -- COMMAND"
    return "topowatch exec -- COMMAND"


def _group_fix(topology: Topology, scheduler: Scheduler | None, gpus: list[Gpu]) -> str:
    size, room = len(gpus), max(Counter(gpu.socket for gpu in working_gpus(topology)).values(), default=0)
    if size > room:
        return f"no socket has {size} GPUs: keep each tensor-parallel group to {room}"
    if scheduler == "kubernetes":
        return "kubelet --topology-manager-policy=restricted --topology-manager-scope=pod"
    if scheduler == "slurm":
        return f"sbatch --sockets-per-node=1 --gpus-per-socket={size} --gres-flags=enforce-binding"
    return f'eval "$(topowatch place {size} --shell)"'
