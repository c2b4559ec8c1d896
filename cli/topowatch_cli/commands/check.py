"""Report this node's faults in one line, with no collector. Exit status: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN."""

import argparse
from typing import Literal

from msgspec import Struct

from topowatch.classify import classify
from topowatch.errors import TopowatchError
from topowatch.problem import Problem
from topowatch.text import counted
from topowatch.wire import Failure
from topowatch_agent.sources import Observation, observe
from topowatch_cli.onnode import add_config_flag, this_host
from topowatch_cli.output import add_json_flag, print_json, print_line

EXAMPLE = """topowatch check
topowatch check --config /etc/topowatch/agent.toml --json"""

Status = Literal["OK", "WARNING", "CRITICAL", "UNKNOWN"]
EXIT_STATUS: dict[Status, int] = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
WORST_FIRST: tuple[Status, ...] = ("CRITICAL", "WARNING", "UNKNOWN")


class Verdict(Struct):
    status: Status
    summary: str
    findings: tuple[Problem, ...] = ()
    failures: tuple[Failure, ...] = ()
    unobserved: tuple[str, ...] = ()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_flag(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    try:
        verdict = judge(observe(this_host(args.config)))
    except TopowatchError as error:
        # The usual status 2 would read as CRITICAL, and a typing mistake would drain every node.
        verdict = Verdict("UNKNOWN", " ".join(str(error).splitlines()))
    if args.json:
        print_json(verdict)
    else:
        print_line(f"{verdict.status}: {verdict.summary}")
    return EXIT_STATUS[verdict.status]


def judge(seen: Observation) -> Verdict:
    topology = classify(seen.inventory)
    remarks = [*map(_of_problem, topology.findings), *map(_of_failure, seen.failures)]
    remarks.sort(key=lambda remark: WORST_FIRST.index(remark[0]))
    if not remarks:
        devices = f"{counted(len(topology.gpus), 'GPU')}, {counted(len(topology.nics), 'adapter')}, no fault"
        gaps = f" (not observed: {', '.join(topology.unobserved)})" if topology.unobserved else ""
        remarks = [("OK", devices + gaps)]
    summary = "; ".join(text for _, text in remarks)
    return Verdict(remarks[0][0], summary, topology.findings, seen.failures, topology.unobserved)


def _of_problem(problem: Problem) -> tuple[Status, str]:
    return "CRITICAL" if problem.severity == "critical" else "WARNING", problem.summary


def _of_failure(failure: Failure) -> tuple[Status, str]:
    if failure.cause == "gpu-lost":
        return "CRITICAL", f"{failure.device or 'a GPU'}: lost, says {failure.source}"
    status = f" {failure.exit_status}" if failure.cause == "exit-status" else ""
    return "UNKNOWN", f"{failure.source} failed ({failure.cause}{status})"
