"""Run a collector with a simulated fleet: NVIDIA and AMD nodes, a week of history, and a few faults."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from topowatch.errors import InputError
from topowatch.files import write_atomically
from topowatch_agent.config import KEY_NAME
from topowatch_cli import trial
from topowatch_cli.demo.fleet import DEFAULT_NODES, MIN_NODES, Fleet
from topowatch_cli.demo.node import SITE_KEY
from topowatch_cli.progress import progress_bar
from topowatch_collector.tokens import token_file

EXAMPLE = "topowatch demo\ntopowatch demo --nodes 500 --listen 127.0.0.1:0"
MAX_NODES = 2000
TOUR = ("findings", "fleet", "history gpu020", "compare gpu022 gpu021", "audit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    trial.add_listen_flag(parser)
    parser.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help="a new or empty directory, which is kept (default: a temporary one)",
    )
    parser.add_argument(
        "--nodes",
        type=int,
        default=DEFAULT_NODES,
        metavar="N",
        help=f"{MIN_NODES} to {MAX_NODES} (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    if not MIN_NODES <= args.nodes <= MAX_NODES:
        raise InputError(f"--nodes must be from {MIN_NODES}, which the faults need, to {MAX_NODES}")
    if args.state_dir and args.state_dir.exists() and any(args.state_dir.iterdir()):
        raise InputError(f"{args.state_dir} is not empty; simulated nodes go only into a new or empty directory")
    with trial.until_stopped(), ExitStack() as stack:
        folder = args.state_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="topowatch-demo-"))
        state_dir = Path(folder).absolute()
        url = stack.enter_context(trial.collector(state_dir, args.listen))
        print(f"Simulating {args.nodes} nodes and a week of their reports. Nothing here was measured.", flush=True)
        fleet = Fleet(url, state_dir, args.nodes)
        with progress_bar("Sending") as progress:
            fleet.fill(progress)
        _invite(fleet, url, state_dir)
        fleet.keep_reporting()
    return 0


def _invite(fleet: Fleet, url: str, state_dir: Path) -> None:
    key_file, hosts_file, names_file = state_dir / KEY_NAME, state_dir / "hosts.txt", state_dir / "names.json"
    write_atomically(key_file, SITE_KEY + b"\n")
    write_atomically(hosts_file, f"{fleet.hosts}\n".encode())
    write_atomically(names_file, msgspec.json.encode({node.id: host for host, node in fleet.nodes.items()}))
    print(f"The simulated fleet {fleet.hosts} is ready.")
    print(f"For host names on the pages, load {names_file} under Names.")
    settings = {
        "COLLECTOR": url,
        "TOKEN_FILE": token_file(state_dir, "admin"),
        "SITE_KEY_FILE": key_file,
        "HOSTS": hosts_file,
    }
    trial.print_invitation(url, settings, TOUR)
