"""Run a collector on loopback and this machine's agent together, for a trial."""

import argparse
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from topowatch.api import Nodes
from topowatch.errors import ConfigError, TopowatchError
from topowatch.files import write_atomically
from topowatch.identity import node_id
from topowatch.text import counted
from topowatch_agent.client import Client
from topowatch_agent.config import AgentConfig, load_agent_config
from topowatch_cli import trial
from topowatch_cli.naming import SITE_KEY_FILE
from topowatch_cli.places import default_state_dir
from topowatch_cli.remote import DEFAULT_URL
from topowatch_collector.tokens import token_file

EXAMPLE = "topowatch up"
TOUR = ("nodes", "findings", "topo")
PR_SET_PDEATHSIG = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    trial.add_listen_flag(parser)
    parser.add_argument(
        "--state-dir",
        type=Path,
        default=default_state_dir(),
        metavar="DIR",
        help="the tokens, the database and the agent's state (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    state_dir = args.state_dir.absolute()
    with trial.until_stopped(), trial.collector(state_dir, args.listen) as url:
        print(f"The collector keeps its state in {state_dir}", flush=True)
        config = _configure_agent(url, state_dir)
        with _agent(config) as agent:
            _await_report(url, load_agent_config(config), agent)
            settings = {} if url == DEFAULT_URL else {"COLLECTOR": url}
            if state_dir != default_state_dir():
                settings["TOKEN_FILE"] = str(token_file(state_dir, "admin"))
            trial.print_invitation(url, settings, TOUR)
            raise _ended(agent.wait())
    return 0


def _configure_agent(url: str, state_dir: Path) -> Path:
    path = state_dir / "agent" / "agent.toml"
    settings = {"collector": url, "token_file": str(token_file(state_dir, "agent")), "state_dir": str(path.parent)}
    # The other commands take this key by default, and would not know this machine under another.
    if os.access(SITE_KEY_FILE, os.R_OK):
        settings["site_key_file"] = SITE_KEY_FILE
    try:
        AgentConfig(collector=url).host_name()
    except ConfigError:
        settings["hostname"] = "trial"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
    write_atomically(path, "".join(["# `topowatch up` writes this anew at each start.\n", *lines]).encode())
    return path


@contextmanager
def _agent(config: Path) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "topowatch_cli", "agent", "run", "--config", str(config)]
    end_with_parent = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    # `-m` would import from the working directory.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd="/", preexec_fn=end_with_parent) as agent:
        try:
            yield agent
        finally:
            agent.terminate()
            agent.wait()


def _await_report(url: str, config: AgentConfig, agent: "subprocess.Popen[bytes]") -> None:
    node, started = node_id(config.site_key(), config.host_name()), time.time()
    with Client(url, None) as client:
        while not (
            nodes := [s for s in client.call("nodes", Nodes).nodes if s.node == node and s.last_report > started]
        ):
            if agent.poll() is not None:
                raise _ended(agent.returncode)
            time.sleep(0.1)
    print(f"This machine has reported {counted(nodes[0].gpus, 'GPU')} and {counted(nodes[0].nics, 'NIC')}.")


def _ended(status: int) -> TopowatchError:
    return TopowatchError(f"the agent ended with status {status}, so the collector was stopped too")
