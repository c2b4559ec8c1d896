"""Map the Arm CMN mesh inside a socket: where CPUs and controllers sit, and what traffic passes between them."""

import argparse
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from topowatch.cpulist import parse_cpulist
from topowatch.errors import InputError
from topowatch.mesh import survey
from topowatch.mesh.controllers import mark_controllers
from topowatch.mesh.counts import Counts, read_counts
from topowatch.mesh.hops import controller_ports, count_hops, cpu_ports
from topowatch.mesh.layout import (
    LAYOUT_FILE,
    MAX_SIDE,
    Controller,
    Mesh,
    NodeIdBits,
    as_layout,
    keep_controllers,
    read_layout,
    write_layout,
)
from topowatch_cli import mesh_view
from topowatch_cli.output import add_json_flag, print_json, print_line
from topowatch_cli.progress import progress_bar
from topowatch_cli.subcommands import action_adder

EXAMPLE = """sudo topowatch mesh discover --output counts
sudo topowatch mesh record --output stream -- ./stream
topowatch mesh mark memory --input stream
topowatch mesh show --input stream --svg mesh.svg
topowatch mesh hops --cpus 0-7 --to memory"""

CONTROLLERS: tuple[Controller, ...] = get_args(Controller)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, add_json_flag)
    discovering, inferring, recording, marking, showing, hopping = (
        add(action.__name__, action, action.__doc__ or "") for action in (discover, infer, record, mark, show, hops)
    )
    for live in (discovering, recording):
        live.add_argument(
            "--output", type=Path, metavar="DIR", help="a new directory for the counts (default: by the time)"
        )
        live.add_argument("--host-root", type=Path, default=Path("/"), metavar="DIR", help="where sys/ is (default: /)")
    for sized in (discovering, inferring, recording):
        sized.add_argument("--size", type=_size, metavar="XxY", help="the mesh's size, such as 8x6 (default: inferred)")
        sized.add_argument(
            "--node-id-bits", type=int, choices=get_args(NodeIdBits), help="the width of a node id (default: inferred)"
        )
    for placing, default in ((discovering, LAYOUT_FILE), (inferring, None)):
        placing.add_argument(
            "--cores-per-port",
            type=int,
            choices=range(1, 33),
            metavar="N",
            help="take each N CPUs in a row to share a port",
        )
        placing.add_argument(
            "--save",
            type=Path,
            default=default,
            metavar="FILE",
            help=f"write the layout here (default: {default or 'nowhere'})",
        )
    for reading in (marking, showing, hopping):
        reading.add_argument(
            "--layout", type=Path, default=LAYOUT_FILE, metavar="FILE", help="a saved layout (default: %(default)s)"
        )
    discovering.add_argument(
        "benchmark",
        nargs="*",
        metavar="BENCHMARK",
        help="after --: a ping-pong program and its arguments; `--cores A,B` is added",
    )
    inferring.add_argument("--input", type=Path, required=True, metavar="DIR", help="the counts of a discovery")
    recording.add_argument(
        "--events",
        action="append",
        default=[],
        metavar="[PORTS:]EVENT,...",
        help="what to count (default: all data flits)",
    )
    recording.add_argument("--programs", type=Path, metavar="FILE", help="a JSON file of programs to run together")
    recording.add_argument("command", nargs="*", metavar="COMMAND", help="after --: a program and its arguments")
    marking.add_argument("kind", choices=CONTROLLERS, help="what the recorded load kept busy")
    marking.add_argument("--input", type=Path, required=True, metavar="RECORDING", help="a directory or file of counts")
    showing.add_argument("--input", type=Path, metavar="RECORDING", help="draw the traffic in this directory or file")
    showing.add_argument("--svg", type=Path, metavar="FILE", help="also write the picture as SVG")
    hopping.add_argument("--cpus", metavar="LIST", help="count from these CPUs (default: all)")
    hopping.add_argument("--to", help=f"a CPU list, or one of {', '.join(CONTROLLERS)} (default: the same CPUs)")


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args)
    return status


def discover(args: argparse.Namespace) -> int:
    """Measure where each CPU sits. Needs root, an idle machine and a few minutes."""
    from topowatch_agent.mesh import discover

    earlier, directory = _replaceable(args.save), _output(args)
    given = survey.Given(args.size, args.node_id_bits, args.cores_per_port)
    with _stopped_like_ctrl_c(), progress_bar("Placing CPUs") as progress:
        meshes = discover.discover(args.host_root, directory, given, args.benchmark, progress)
    _report_layout(args, earlier, meshes)
    if not args.json:
        print_line(f"Saved the counts in {directory}")
    return 0


def infer(args: argparse.Namespace) -> int:
    """Work out where each CPU sits from saved counts."""
    meshes = survey.infer_layout(args.input, survey.Given(args.size, args.node_id_bits, args.cores_per_port))
    _report_layout(args, _replaceable(args.save) if args.save else [], meshes)
    return 0


def record(args: argparse.Namespace) -> int:
    """Count events at every crosspoint and port while programs run. Needs root."""
    from topowatch_agent.mesh import record
    from topowatch_agent.mesh.programs import Program, read_programs

    if bool(args.command) == bool(args.programs):
        raise InputError("name either a command after --, or a file with --programs")
    programs = read_programs(args.programs) if args.programs else [Program(args.command[0], args.command[1:])]
    requests, directory = " ".join(args.events).replace(",", " ").split(), _output(args)
    with _stopped_like_ctrl_c():
        recording = record.record(
            args.host_root, directory, survey.Given(args.size, args.node_id_bits), requests, programs
        )
    mesh_view.report_recording(recording, directory, as_json=args.json)
    return int(any(program.status for program in recording.programs))


def mark(args: argparse.Namespace) -> int:
    """Find the controllers that a recorded load kept busy, and add them to the layout."""
    meshes, counts = read_layout(args.layout), _recorded(args.input)
    idle = (args.input if args.input.is_dir() else args.input.parent) / survey.IDLE
    idle_counts = read_counts(idle) if idle.exists() else {}
    with survey.naming(args.input):
        mark_controllers(meshes, args.kind, counts, idle_counts)
    write_layout(args.layout, meshes)
    if args.json:
        print_json(as_layout(meshes))
    else:
        print_line(f"Marked as {args.kind} in {args.layout}: {', '.join(controller_ports(meshes, args.kind))}")
    return 0


def show(args: argparse.Namespace) -> int:
    """Draw the mesh, with the traffic of a recording."""
    meshes, counts = read_layout(args.layout), _recorded(args.input) if args.input else {}
    with survey.naming(args.input):
        pictures = mesh_view.with_traffic(meshes, counts)
        if counts and not any(traffic.flits for _, traffic in pictures):
            raise InputError("no traffic to draw; record the events mxp_*_dat_txflit_valid")
    mesh_view.report_pictures(pictures, args.svg, as_json=args.json)
    return 0


def hops(args: argparse.Namespace) -> int:
    """Count the hops between CPUs, or from CPUs to controllers."""
    meshes = read_layout(args.layout)
    origins = cpu_ports(meshes, parse_cpulist(args.cpus) if args.cpus else None)
    if args.to in CONTROLLERS:
        targets = controller_ports(meshes, args.to)
    elif args.to and not args.to[0].isdigit():
        raise InputError(f"--to takes a CPU list, or one of {', '.join(CONTROLLERS)}")
    else:
        ports = cpu_ports(meshes, parse_cpulist(args.to)) if args.to else origins
        targets = {str(cpu): port for cpu, port in ports.items()}
    rows = count_hops(origins, targets)
    if args.json:
        print_json({"hops": rows})
    else:
        mesh_view.print_hops(list(targets), rows)
    return 0


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([1-9][0-9]?)[xX]([1-9][0-9]?)", text)
    if not sides or max(int(sides[1]), int(sides[2])) > MAX_SIDE:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size from 1x1 to {MAX_SIDE}x{MAX_SIDE}")
    return int(sides[1]), int(sides[2])


def _output(args: argparse.Namespace) -> Path:
    return Path(args.output or time.strftime(f"mesh-{args.action.__name__}-%Y%m%dT%H%M%S"))


def _recorded(path: Path) -> Counts:
    return read_counts(path / survey.MEASUREMENTS if path.is_dir() else path)


def _replaceable(path: Path) -> list[Mesh]:
    """The layout that saving will replace. Any other file is refused."""
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such directory to save the layout in")
    return read_layout(path) if path.exists() else []


def _report_layout(args: argparse.Namespace, earlier: list[Mesh], meshes: list[Mesh]) -> None:
    if args.save:
        keep_controllers(earlier, meshes)
        write_layout(args.save, meshes)
    if args.json:
        print_json(as_layout(meshes))
        return
    mesh_view.print_pictures(mesh_view.with_traffic(meshes, {}))
    if args.save:
        print_line(f"Saved the layout in {args.save}")


@contextmanager
def _stopped_like_ctrl_c() -> Iterator[None]:
    """Workloads run in sessions of their own, so they would outlive a plain kill or a closed terminal."""
    stopping = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in stopping:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in stopping:
            signal.signal(number, signal.SIG_DFL)
