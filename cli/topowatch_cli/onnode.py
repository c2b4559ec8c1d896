"""What `check` and `locate` share: they look at this node afresh, with or without the agent's configuration."""

import argparse
import logging
import os
from pathlib import Path

from topowatch_agent.config import DEFAULT_PATH, AgentConfig, load_agent_config
from topowatch_agent.host import Host
from topowatch_agent.runner import Runner

LEDGER_DIR = "run/topowatch-check"
"""A scheduler calls `check` every few minutes, and must not pile up tools that will not die. Only root can write it."""


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help=f"the agent's configuration, for its excluded devices and deadline (default: {DEFAULT_PATH}, if readable)",
    )


def this_host(path: str | None) -> Host:
    path = path or (DEFAULT_PATH if os.access(DEFAULT_PATH, os.R_OK) else None)
    config = load_agent_config(path) if path else AgentConfig(collector="http://127.0.0.1")
    root = Path(config.host_root)
    # These commands say themselves which source failed.
    logging.getLogger("topowatch_agent.sources").addHandler(logging.NullHandler())
    ledger = root / LEDGER_DIR if (root / "run").is_dir() else None
    runner = Runner(config.tool_timeout_seconds, ledger)
    return Host(root, runner, config.exclude_devices, config.gpu_vendors, acs_dir=Path(config.acs_dir))
