"""Judge the CPU bindings in a job's log, or predict Open MPI's, and name the mapping that mends them.

It reads `mpirun --report-bindings` (Open MPI 4 and 5) and `srun --cpu-bind=verbose`. A log alone does not show NUMA
nodes or GPUs: add --topology, --shape or --local. Findings leave the exit status 0.
"""

import argparse
from collections.abc import Iterator

from msgspec.structs import replace

from topowatch.bindings.judge import Run, Setting, judge_run
from topowatch.bindings.layout import Layout, Rank
from topowatch.bindings.logs import read_log
from topowatch.bindings.predict import Version, parse_mappings, predict
from topowatch.classify import classify
from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.placement.groups import resolve_group, working_gpus
from topowatch.reading import read_inventory
from topowatch.text import read_text
from topowatch_cli.local import local_inventory
from topowatch_cli.output import add_json_flag, print_json, print_line, print_table

EXAMPLE = """topowatch bindings --input job.log --local --threads 8
topowatch bindings --shape 2x4x24 --map-by ppr:8:node:PE=1,2,4,8,16,24 --bind-to core"""

Judged = tuple[Run, list[Rank]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", metavar="LOG", help="a job's log, or - for standard input")
    source.add_argument("--map-by", metavar="MAPPING", help="predict ppr:N:node|socket|numa[:PE=n[,n...]]")
    parser.add_argument("--bind-to", choices=["core"], help="the only binding that is modelled, and the default")
    parser.add_argument("-n", "-np", "--np", type=int, dest="ranks", help="fewer ranks than the mapping has room for")
    parser.add_argument("--ompi", type=int, choices=[4, 5], help="Open MPI's version (default: both, if they differ)")
    parser.add_argument("--threads", type=int, help="OpenMP threads of a rank (default: PE, or 1 for a log)")
    node = parser.add_mutually_exclusive_group()
    node.add_argument("--topology", action="append", metavar="FILE|DIR", help="hwloc XML, a sysfs tree or a capture")
    node.add_argument("--local", action="store_true", help="the topology is this machine's (default for --map-by)")
    parser.add_argument("--shape", metavar="SxNxC", help="sockets x NUMA nodes of each x cores of each, as in 2x4x24")
    parser.add_argument("--gpus", metavar="GPUS", help="the GPUs of local ranks 0, 1, ... (default: all, in order)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.threads is not None and args.threads < 1:
        raise InputError("--threads must be 1 or more")
    if args.input is not None and (args.bind_to or args.ranks is not None or args.ompi):
        raise InputError("--bind-to, -n and --ompi go with --map-by; a log already shows what they did")
    setting = _setting(args)
    judged = list(_predicted(args, setting) if args.input is None else _logged(args.input, setting))
    runs = [run for run, _ in judged]
    if args.json:
        ranks = [replace(rank, run=number) for number, (_, own) in enumerate(judged) for rank in own]
        print_json({"ranks": ranks, "runs": runs})
        return 0
    side_by_side = len(judged) > 1 and args.input is None
    if side_by_side:
        _print_side_by_side(judged)
        print_line()
    for verdict, ranks in judged:
        print_line((verdict.name, "bold"))
        if not side_by_side:
            _print_ranks(ranks)
        _print_verdict(verdict)
    if unjudged := dict.fromkeys(kind for run in runs for kind in run.not_judged):
        print_line(f"Not judged: {', '.join(unjudged)}. That takes every rank's line, and a topology that shows it.")
    return 0


def _setting(args: argparse.Namespace) -> Setting:
    layout = None if args.shape is None else Layout.of_shape(args.shape)
    gpus = []
    if args.topology or args.local or (args.input is None and not layout):
        inventory = read_inventory(args.topology) if args.topology else local_inventory()
        layout, topology = layout or Layout(inventory.processors), classify(inventory, judge=False)
        socket_of = {node.id: node.socket for node in layout.numa_nodes}
        names = resolve_group(topology, args.gpus, {}) if args.gpus else [gpu.name for gpu in working_gpus(topology)]
        numa_of = {gpu.name: -1 if gpu.numa is None else gpu.numa for gpu in topology.gpus}
        gpus = [(name, socket_of.get(numa_of[name])) for name in names]
    elif args.gpus:
        raise InputError("--gpus needs --topology or --local, which tell where the GPUs are")
    return Setting(layout, len(layout.sockets) if layout else None, gpus, args.threads or 1)


def _logged(path: str, setting: Setting) -> Iterator[Judged]:
    text = read_text(path)
    try:
        runs = read_log(text, setting.layout)
    except InputError as error:
        raise InputError(f"{'standard input' if path == '-' else path}: {error}") from None
    for number, logged in enumerate(runs, 1):
        name = logged.style + (f", run {number}" if len(runs) > 1 else "")
        yield judge_run(name, logged.ranks, setting._replace(sockets=setting.sockets or logged.sockets))


def _predicted(args: argparse.Namespace, setting: Setting) -> Iterator[Judged]:
    assert setting.layout
    versions: list[Version] = [args.ompi] if args.ompi else [4, 5]
    for mapping in parse_mappings(args.map_by):
        outcomes = [predict(setting.layout, mapping, version, args.ranks) for version in versions]
        alike = outcomes[0] == outcomes[-1]
        for version, ranks in zip(versions, outcomes[:1] if alike else outcomes, strict=False):
            name = str(mapping) if alike else f"{mapping} (v{version})"
            yield judge_run(name, ranks, setting._replace(threads=args.threads or mapping.cores))


def _print_side_by_side(judged: list[Judged]) -> None:
    runs = [run for run, _ in judged]
    rows = [
        [f"cores of rank {ranks[0].rank}", *(_listed(rank.cores) for rank in ranks)]
        for ranks in zip(*(ranks for _, ranks in judged), strict=True)
    ]
    rows.append(["NUMA nodes used", *(str(run.numa_used) for run in runs)])
    rows.append(["ranks per socket", *("/".join(map(str, run.ranks_per_socket or ())) for run in runs)])
    for kind in ("straddles-numa", "straddles-sockets", "oversubscribed", "far-from-gpu"):
        cells = [tuple(rank for flaw in run.findings if flaw.kind == kind for rank in flaw.ranks) for run in runs]
        if any(cells):
            rows.append([kind, *map(_listed, cells)])
    print_table(["", *(run.name.rpartition(":")[2] for run in runs)], rows)


def _print_ranks(ranks: list[Rank]) -> None:
    columns = {"RANK": [str(rank.rank) for rank in ranks], "HOST": [rank.host or "-" for rank in ranks]}
    for name in ("sockets", "numa", "cores", "hwthreads", "cpus"):
        columns[name.upper()] = [_listed(getattr(rank, name)) for rank in ranks]
    columns["GPU"] = [rank.gpu or "-" for rank in ranks]
    known = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    print_table(list(known), zip(*known.values(), strict=True), right=[0])


def _print_verdict(run: Run) -> None:
    for flaw in run.findings:
        print_line("  ", (flaw.kind, "yellow"), f": {flaw.summary}")
    if not run.findings:
        print_line("  ", ("nothing found", "green"))
    if run.fix:
        print_line(f"  fix: {run.fix}")


def _listed(numbers: tuple[int, ...] | None) -> str:
    return format_cpulist(numbers or ()) or "-"
