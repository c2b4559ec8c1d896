"""Finds the command, imports it alone, and turns errors into one line and an exit status.

A command's module has a docstring, `EXAMPLE`, `add_arguments(parser)` and `run(args)`, which returns the exit status.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from topowatch.errors import InputError, TopowatchError
from topowatch.version import __version__

# The collections at exit would take a tenth of the time of the commands that run once for each rank of a job.
atexit.register(gc.freeze)

COMMANDS = {
    "Try it": {
        "up": "run a collector and this machine's agent together",
        "demo": "run a collector with a simulated fleet",
    },
    "Look at one node": {
        "topo": "show the class of every GPU-GPU and GPU-NIC path",
        "check": "report this node's faults in one line, with Nagios exit codes",
        "locate": "show a device's physical slot and serial number",
        "bw": "read a bandwidth benchmark's output",
        "sanitize": "strip names and addresses from a tool's output",
        "mesh": "map the Arm CMN mesh inside a socket",
    },
    "Watch the fleet": {
        "nodes": "list nodes and their status",
        "findings": "list what is wrong, and what to do",
        "fleet": "list like nodes once, as N x configuration",
        "compare": "show nodes or captures side by side",
        "history": "show what happened to a node, and who did what",
        "backtest": "run the drift detector over a CSV of measurements",
    },
    "Act on findings": {
        "accept": "make a change the new baseline",
        "silence": "keep a node's findings from alerting for a while",
        "pin": "make one node its cohort's reference",
        "retire": "take a node out of the fleet",
    },
    "Place jobs": {
        "audit": "sum GPU-hours spent across sockets",
        "place": "choose the best N GPUs, with their NICs and CPUs",
        "exec": "run one rank bound to its GPU's CPUs and NIC",
        "bindings": "judge or predict MPI and Slurm CPU bindings",
    },
    "Run the services": {
        "init": "make a site key and an agent configuration",
        "agent": "run the node agent",
        "collector": "run, back up or move the collector",
        "probe": "ask for, pause or pair bandwidth probes",
        "names": "map node ids back to host names, on your side",
        "doctor": "tell what works on this node, and how to mend the rest",
    },
}
COLLECTOR_PACKAGES = {"alembic", "isal", "jinja2", "prometheus_client", "sqlalchemy", "starlette", "uvicorn"}


class Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # With no width given, argparse imports shutil for every argument that is added.
        super().__init__(prog, max_help_position=30, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: object) -> None:
        super().__init__(**{"formatter_class": Formatter, "allow_abbrev": False, **options})  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def overview() -> str:
    lines = ["usage: topowatch COMMAND [ARGUMENT...]", "", "Finds silent topology and bandwidth faults on GPU nodes."]
    for task, commands in COMMANDS.items():
        lines += ["", task, *(f"  {name:<11}{purpose}" for name, purpose in commands.items())]
    lines += ["", "`topowatch COMMAND --help` shows a command's options and an example."]
    lines += ["Exit status: 0 fine, 1 a negative verdict or an undelivered report, 2 bad input or usage."]
    return "\n".join(lines)


def load(name: str) -> tuple[ModuleType, Parser]:
    command = import_module(f"topowatch_cli.commands.{name}")
    examples = "".join(f"\n  {line}" for line in command.EXAMPLE.splitlines())
    parser = Parser(prog=f"topowatch {name}", description=command.__doc__, epilog=f"example:{examples}")
    command.add_arguments(parser)
    return command, parser


def dispatch(argv: list[str]) -> int:
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help", "--version"):
        print(f"topowatch {__version__}" if name == "--version" else overview())
        return 0
    names = [known for commands in COMMANDS.values() for known in commands]
    if name not in names:
        close = import_module("difflib").get_close_matches(name, names, n=1)
        raise InputError(
            f"no command {name!r}; " + (f"did you mean {close[0]}?" if close else "see `topowatch --help`")
        )
    command, parser = load(name)
    status: int = command.run(parser.parse_args(argv[1:]))
    sys.stdout.flush()
    return status


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return dispatch(sys.argv[1:] if argv is None else argv)
    except TopowatchError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if error.name not in COLLECTOR_PACKAGES:
            raise
        message = f'{error.name} is not installed; in the checkout, run: pip install ".[collector]"'
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print("topowatch:", " ".join(message.splitlines()), file=sys.stderr)
    return 2
