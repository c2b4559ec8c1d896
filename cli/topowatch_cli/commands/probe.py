"""Run bandwidth probes now, alone or between nodes, or tell the agent when to probe and when not to."""

import argparse
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from topowatch.errors import InputError
from topowatch.wire import ProbeRound, Sample
from topowatch_agent.config import AgentConfig, load_agent_config
from topowatch_agent.probes import control
from topowatch_agent.probes.turn import probing_turn
from topowatch_cli.commands.agent import add_config_flag
from topowatch_cli.output import add_json_flag, print_json, print_line, print_table
from topowatch_cli.subcommands import action_adder

if TYPE_CHECKING:
    from topowatch_agent.probes.bench import Bench

EXAMPLE = """topowatch probe now
pdsh -w 'gpu[001-016]' topowatch probe pairs --hosts 'gpu[001-016]'
topowatch probe pause                                   # in a Slurm prolog
topowatch probe resume && topowatch probe request       # in an epilog"""

PAUSE_SECONDS = 86400
OVERRUN_SECONDS = 600
"""How long a job may outlive its time limit while it is being ended."""
STOP_SECONDS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, add_config_flag)
    add_json_flag(add("now", probe_now, "probe this node if it is idle but for the caller's job, and report"))
    pairs = add("pairs", probe_pairs, "probe between nodes, and report; start it on every listed node at once")
    pairs.add_argument("--hosts", metavar="LIST", help="such as gpu[001-016] (default: the Slurm allocation)")
    pairs.add_argument("--me", metavar="NAME", help="this node's entry in the list, if that is not its host name")
    pairs.add_argument("--rounds", type=positive, default=4, metavar="N", help="most partners of a node (default: 4)")
    pairs.add_argument(
        "--deadline", type=positive, default=90, metavar="SECONDS", help="wait for an absent partner (default: 90)"
    )
    add_json_flag(pairs)
    add("request", request, "ask the service for a round as soon as no pause holds")
    pausing = add("pause", pause, "stop a running probe at once, and start none until `resume`")
    pausing.add_argument(
        "--seconds", type=positive, metavar="N", help="lapse after this (default: the job's time limit, else a day)"
    )
    for command in (pausing, add("resume", resume, "end one job's pause")):
        command.add_argument(
            "--job",
            type=job_name,
            default=os.environ.get("SLURM_JOB_ID") or "operator",
            help="whose pause it is (default: $SLURM_JOB_ID, else `operator`)",
        )


def positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,7}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 99999999")
    return int(text)


def job_name(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]{1,64}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not up to 64 letters, digits and . _ + -")
    return text


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args, load_agent_config(args.config))
    return status


def pause(args: argparse.Namespace, config: AgentConfig) -> int:
    job_end = os.environ.get("SLURM_JOB_END_TIME", "")
    left = int(job_end) - time.time() if job_end.isdecimal() else 0
    control.pause(config.runtime_dir, args.job, args.seconds or (left + OVERRUN_SECONDS if left > 0 else PAUSE_SECONDS))
    # The job may need a GPU to itself, so wait until the probe has let go.
    with probing_turn(Path(config.host_root), STOP_SECONDS):
        return 0


def resume(args: argparse.Namespace, config: AgentConfig) -> int:
    control.resume(config.runtime_dir, args.job)
    return 0


def request(args: argparse.Namespace, config: AgentConfig) -> int:
    control.request_round(config.runtime_dir)
    return 0


def probe_now(args: argparse.Namespace, config: AgentConfig) -> int:
    from topowatch_agent.probes.rounds import run_round

    return finish(args, config, run_round(*prepare(config)), {})


def probe_pairs(args: argparse.Namespace, config: AgentConfig) -> int:
    from topowatch_agent.probes.pairs.roster import read_roster
    from topowatch_agent.probes.pairs.session import Session

    hosts = args.hosts or os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_JOB_NODELIST")
    if not hosts:
        raise InputError("outside a Slurm job, name the nodes with --hosts")
    me = args.me or (None if args.hosts else os.environ.get("SLURMD_NODENAME")) or config.host_name()
    roster = read_roster(hosts, me, args.rounds, config.site_key())
    bench, own_jobs = prepare(config)
    outcome = Session(bench, roster, config.host_name()).run(args.deadline, own_jobs)
    return finish(args, config, outcome.round, outcome.names) or int(bool(outcome.missed))


def prepare(config: AgentConfig) -> "tuple[Bench, frozenset[str]]":
    """The node and the caller's own jobs. What would keep the results from being reported fails now, not after."""
    from topowatch_agent.cycle import host_of
    from topowatch_agent.probes.bench import Bench
    from topowatch_agent.probes.idle import jobs_of_this_process
    from topowatch_agent.sources import observe
    from topowatch_agent.statedir import locked
    from topowatch_agent.worker import prepare_process

    prepare_process()
    config.check()
    host = host_of(config)
    with locked(Path(config.state_dir)):
        inventory = observe(host).inventory
    return Bench(host, inventory, config.probes), jobs_of_this_process(host.root)


def finish(args: argparse.Namespace, config: AgentConfig, found: ProbeRound, names: Mapping[str, str]) -> int:
    from topowatch_agent.cycle import report_round

    delivered = report_round(config, found)
    if args.json:
        print_json(
            {"samples": found.samples, "failures": found.failures, "skipped": found.skipped, "delivered": delivered}
        )
    else:
        show(found, names)
    return 0 if delivered and not found.skipped and not found.failures else 1


def show(found: ProbeRound, names: Mapping[str, str]) -> None:
    if found.samples:
        header = ("PROBE", "DEVICE", "TO", "RESULT", "NOMINAL", "PARAMETERS")
        print_table(header, (row(sample, names) for sample in found.samples), right=(3, 4))
    for failure in found.failures:
        print_line(("failed", "red"), f": {failure.source} {failure.device or 'on this node'}: {failure.cause}")
    if found.skipped:
        print_line(("stopped" if found.samples else "skipped", "yellow"), f": {found.skipped}")


def row(sample: Sample, names: Mapping[str, str]) -> list[str]:
    return [
        sample.probe,
        ":".join(str(part) for part in (sample.device, sample.port) if part) or "-",
        f"{names[sample.peer]} {sample.peer_device}" if sample.peer else sample.gpu or "-",
        f"{sample.value:.5g} {'Gbit/s' if sample.unit == 'gbps' else 'us'}",
        f"{sample.nominal:g}" if sample.nominal else "-",
        sample.parameters + ("" if sample.pinned else " (unpinned)"),
    ]
