"""Run the node agent: as a service, for one cycle, or to print this node's id."""

import argparse
import os
from pathlib import Path

from topowatch.identity import node_id
from topowatch.text import counted
from topowatch_agent.config import DEFAULT_PATH, load_agent_config
from topowatch_cli.output import print_json
from topowatch_cli.subcommands import action_adder

EXAMPLE = """topowatch agent run --config /etc/topowatch/agent.toml
topowatch agent once --probe --dry-run"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, add_config_flag)
    add("run", serve, "report in cycles until stopped")
    once = add("once", report_once, "run one cycle and send the whole spool; exit 1 if that is not delivered")
    add("id", print_id, "print this node's id")
    add("acs", publish_acs, "as root: leave the PCIe ACS settings where the unprivileged agent reads them")
    once.add_argument("--probe", action="store_true", help="run the probes too, if the node is idle")
    once.add_argument("--dry-run", action="store_true", help="print all that would be sent, and send nothing")


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", default=DEFAULT_PATH, metavar="FILE", help=f"the agent's configuration (default: {DEFAULT_PATH})"
    )


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args)
    return status


def serve(args: argparse.Namespace) -> int:
    from topowatch_agent.client import Client
    from topowatch_agent.statedir import check_writable
    from topowatch_agent.supervisor import Plan, become_supervisor

    config = load_agent_config(args.config)
    config.check()
    check_writable(Path(config.state_dir))
    node = node_id(config.site_key(), config.host_name())
    for url in config.urls:
        Client(url, config.token(), config.ca_file).close()
    print(f"Node {node} reports to {', '.join(config.urls)} every {config.interval_seconds:g} s", flush=True)
    become_supervisor(
        Plan(
            os.path.abspath(args.config),
            config.runtime_dir,
            config.interval_seconds,
            config.probes.interval_seconds,
            config.cycle_timeout_seconds,
        )
    )


def report_once(args: argparse.Namespace) -> int:
    from topowatch_agent.cycle import preview, run_cycle
    from topowatch_agent.schedule import Task
    from topowatch_agent.worker import prepare_process

    config = load_agent_config(args.config)
    prepare_process()
    if args.dry_run:
        print_json(preview(config, probe=args.probe))
        return 0
    return 0 if run_cycle(config, Task(probe=args.probe)).delivered else 1


def print_id(args: argparse.Namespace) -> int:
    config = load_agent_config(args.config)
    print(node_id(config.site_key(), config.host_name()))
    return 0


def publish_acs(args: argparse.Namespace) -> int:
    from topowatch_agent.acs import publish

    config = load_agent_config(args.config)
    count = publish(Path(config.host_root), Path(config.acs_dir), config.exclude_devices, config.gpu_vendors)
    print(f"Left the ACS settings of {counted(count, 'bridge')} in {config.acs_dir}")
    return 0
