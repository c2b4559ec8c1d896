"""What is wrong with a run's bindings, and the mapping that mends it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from topowatch.bindings.layout import Layout, Rank
from topowatch.bindings.predict import Mapping, predict
from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.text import counted

Kind = Literal[
    "unbound", "straddles-sockets", "straddles-numa", "oversubscribed", "far-from-gpu", "imbalance", "unused-numa"
]


class Setting(NamedTuple):
    """What is known of the nodes and the program, beside the bindings."""

    layout: Layout | None = None
    sockets: int | None = None
    gpus: Sequence[tuple[str, int | None]] = ()
    """The name and socket of each local rank's GPU; further ranks start over."""
    threads: int = 1


class Flaw(Struct, frozen=True):
    kind: Kind
    summary: str
    ranks: tuple[int, ...] = ()


class Run(Struct, frozen=True, kw_only=True):
    name: str
    threads: int
    ranks_per_socket: tuple[int, ...] | None
    """On the fullest node, as is `numa_used`."""
    numa_used: int | None
    findings: tuple[Flaw, ...]
    not_judged: tuple[Kind, ...]
    """What would need a topology, or the whole log."""
    fix: str | None


def judge_run(name: str, ranks: Sequence[Rank], setting: Setting) -> tuple[Run, list[Rank]]:
    """The verdict, and the ranks with their GPUs."""
    hosts = _hosts(ranks, setting)
    flaws, fullest = _flaws(hosts, setting), max(hosts, key=len)
    numa = _numa_used(fullest)
    seen: dict[Kind, object] = {
        "straddles-sockets": all(rank.sockets for rank in ranks if rank.places),
        "straddles-numa": all(rank.numa for rank in ranks if rank.places),
        "far-from-gpu": all(rank.gpu and rank.sockets for host in hosts for rank in host if rank.places),
        "imbalance": _is_whole(ranks) and _per_socket(fullest, setting),
        "unused-numa": _is_whole(ranks) and numa,
    }
    run = Run(
        name=name,
        threads=setting.threads,
        ranks_per_socket=_per_socket(fullest, setting),
        numa_used=len(numa) or None,
        findings=tuple(flaws),
        not_judged=tuple(kind for kind, judged in seen.items() if not judged),
        fix=_fix(fullest, flaws, setting) if flaws and _is_whole(ranks) else None,
    )
    return run, sorted((rank for host in hosts for rank in host), key=lambda rank: rank.rank)


def _is_whole(ranks: Sequence[Rank]) -> bool:
    """An excerpt of a log tells neither balance nor local ranks."""
    return max(rank.rank for rank in ranks) + 1 == len(ranks)


def _hosts(ranks: Sequence[Rank], setting: Setting) -> list[list[Rank]]:
    hosts: dict[str | None, list[Rank]] = defaultdict(list)
    gpus = setting.gpus if _is_whole(ranks) else ()
    for rank in ranks:
        name, socket = gpus[len(hosts[rank.host]) % len(gpus)] if gpus else (None, None)
        hosts[rank.host].append(replace(rank, gpu=None if socket is None else name))
    return list(hosts.values())


def _flaws(hosts: list[list[Rank]], setting: Setting) -> list[Flaw]:
    ranks, socket_of = [rank for host in hosts for rank in host], dict(setting.gpus)
    sharers = Counter(map(_binding, ranks))
    tests: tuple[tuple[Kind, str, Callable[[Rank], object]], ...] = (
        ("unbound", "not bound", lambda rank: not rank.places),
        ("straddles-sockets", "on more than one socket", lambda rank: len(rank.sockets or ()) > 1),
        ("straddles-numa", "on more than one NUMA node", lambda rank: len(rank.numa or ()) > 1),
        (
            "oversubscribed",
            f"too few cores for {counted(setting.threads, 'thread')} a rank",
            lambda rank: 0 < len(rank.places) < setting.threads * sharers[_binding(rank)],
        ),
        (
            "far-from-gpu",
            "no core on the GPU's socket",
            lambda rank: rank.gpu and rank.sockets and socket_of[rank.gpu] not in rank.sockets,
        ),
    )
    flaws = []
    for kind, what, holds in tests:
        if numbers := sorted(rank.rank for rank in ranks if holds(rank)):
            flaws.append(Flaw(kind, f"rank{'s' * (len(numbers) > 1)} {format_cpulist(numbers)}: {what}", (*numbers,)))
    if _is_whole(ranks):
        flaws += dict.fromkeys(flaw for host in hosts for flaw in _node_flaws(host, setting))
    return flaws


def _binding(rank: Rank) -> tuple[object, ...]:
    return rank.host, rank.sockets, rank.places


def _node_flaws(ranks: list[Rank], setting: Setting) -> Iterator[Flaw]:
    per_socket, used = _per_socket(ranks, setting), _numa_used(ranks)
    per_numa = Counter(rank.numa for rank in ranks).values()
    if per_socket and max(per_socket) - min(per_socket) > 1:
        yield Flaw("imbalance", f"the sockets hold {'/'.join(map(str, per_socket))} ranks")
    elif all(len(rank.numa or ()) == 1 for rank in ranks) and max(per_numa) - min(per_numa) > 1:
        yield Flaw("imbalance", f"the NUMA nodes in use hold from {min(per_numa)} to {max(per_numa)} ranks")
    if used and setting.layout and (unused := {node.id for node in setting.layout.numa_nodes} - used):
        yield Flaw("unused-numa", f"no rank on NUMA node{'s' * (len(unused) > 1)} {format_cpulist(unused)}")


def _per_socket(ranks: list[Rank], setting: Setting) -> tuple[int, ...] | None:
    """A rank counts on each socket that it is on."""
    if not all(rank.sockets for rank in ranks):
        return None
    counts = Counter(socket for rank in ranks for socket in rank.sockets or ())
    # With no topology, ranks on socket 0 alone do not tell whether there is another.
    sockets = setting.sockets or (max(counts) and max(counts) + 1)
    return tuple(counts[socket] for socket in range(sockets)) or None


def _numa_used(ranks: list[Rank]) -> set[int]:
    return {node for rank in ranks for node in rank.numa or ()} if all(rank.numa for rank in ranks) else set()


def _fix(ranks: list[Rank], flaws: list[Flaw], setting: Setting) -> str | None:
    """The mapping with the fewest flaws for as many ranks, where that is fewer than now."""
    layout, slurm = setting.layout, any(rank.cpus for rank in ranks)
    if not layout:
        sockets = len(_per_socket(ranks, setting) or ())
        if not sockets or len(ranks) % sockets:
            return None
        return _mpirun(Mapping(len(ranks) // sockets, "socket", setting.threads))
    left, fix = flaws, []
    for mapping, threads in _candidates(layout, ranks, setting.threads, slurm):
        with suppress(InputError):
            better = setting._replace(threads=threads)
            remaining = _flaws(_hosts(predict(layout, mapping, 4, len(ranks)), better), better)
            if _weight(remaining) < _weight(left):
                flags = _srun(layout, mapping, len(ranks)) if slurm else _mpirun(mapping)
                left, fix = remaining, [f"OMP_NUM_THREADS={threads}"] * (threads != setting.threads) + [flags]
    if any(flaw.kind == "far-from-gpu" for flaw in left):
        fix.append("topowatch exec -- COMMAND")
    return " ".join(fix) or None


def _weight(flaws: list[Flaw]) -> tuple[int, int]:
    """Flaws of single ranks cost more than idle memory channels."""
    return sum(bool(flaw.ranks) and flaw.kind != "straddles-numa" for flaw in flaws), len(flaws)


def _candidates(layout: Layout, ranks: list[Rank], threads: int, slurm: bool) -> Iterator[tuple[Mapping, int]]:
    width = max(threads, *(len(rank.cores or ()) for rank in ranks))
    for per, objects in (("numa", len(layout.numa_nodes)), ("socket", len(layout.sockets))):
        each, rest = divmod(len(ranks), objects)
        if not rest and (room := len(layout.cores) // objects // each):
            # srun has no mapping by NUMA node. Tasks that fill the node in blocks spread over them all the same.
            for cores in (room,) if slurm else (min(width, room), room):
                yield Mapping(each, per, cores), min(threads, room)


def _mpirun(mapping: Mapping) -> str:
    return f"mpirun --map-by {mapping} --bind-to core"


def _srun(layout: Layout, mapping: Mapping, tasks: int) -> str:
    cpus = mapping.cores * len(layout.cpus) // len(layout.cores)
    return f"srun --ntasks-per-node={tasks} --cpus-per-task={cpus} --distribution=block:block --cpu-bind=cores"
