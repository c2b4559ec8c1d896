"""Report this node's faults in one line, with no collector. Exit status: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN."""

import argparse
from typing import Literal

from msgspec import Struct, structs

from topowatch.classify import classify
from topowatch.errors import TopowatchError
from topowatch.problem import Problem
from topowatch.text import counted
from topowatch.wire import Failure
from topowatch_agent.sources import Observation, observe
from topowatch_cli.onnode import add_config_flag, this_host
from topowatch_cli.output import add_json_flag, print_json, print_line

EXAMPLE = """topowatch check
topowatch check --config /etc/topowatch/agent.toml --json
topowatch check --pass-fail         # for node-problem-detector and NHC"""

Status = Literal["OK", "WARNING", "CRITICAL", "UNKNOWN"]
EXIT_STATUS: dict[Status, int] = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
PASS_FAIL: dict[Status, int] = {"OK": 0, "WARNING": 0, "CRITICAL": 1, "UNKNOWN": 3}
"""node-problem-detector reads 1 as a problem and 2 as unknown, so Nagios's codes would hide the critical faults."""
WORST_FIRST: tuple[Status, ...] = ("CRITICAL", "WARNING", "UNKNOWN")


class Verdict(Struct):
    status: Status
    summary: str
    findings: tuple[Problem, ...] = ()
    failures: tuple[Failure, ...] = ()
    unobserved: tuple[str, ...] = ()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_flag(parser)
    parser.add_argument(
        "--pass-fail",
        action="store_true",
        help="exit 1 for a critical fault, 3 where one could have gone unseen, and else 0, also for a warning",
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    try:
        seen = observe(this_host(args.config))
        verdict = unknown_if_blind(judge(seen), seen) if args.pass_fail else judge(seen)
    except (TopowatchError, OSError) as error:
        # The usual status 2 would read as CRITICAL, and a typing mistake would drain every node.
        verdict = Verdict("UNKNOWN", " ".join(str(error).splitlines()))
    if args.json:
        print_json(verdict)
    else:
        print_line(f"{verdict.status}: {verdict.summary}")
    return (PASS_FAIL if args.pass_fail else EXIT_STATUS)[verdict.status]


def unknown_if_blind(verdict: Verdict, seen: Observation) -> Verdict:
    """A pass puts a node back to work, so neither a warning nor a missing vendor tool may stand in for health."""
    if verdict.status == "WARNING" and verdict.failures:
        return structs.replace(verdict, status="UNKNOWN")
    if verdict.status in ("OK", "WARNING") and "direct-links" in verdict.unobserved and not seen.inventory.listings:
        summary = f"no tool on PATH shows the direct links between GPUs; {verdict.summary}"
        return structs.replace(verdict, status="UNKNOWN", summary=summary)
    return verdict


def judge(seen: Observation) -> Verdict:
    topology = classify(seen.inventory)
    remarks = [*map(_of_problem, topology.findings), *map(_of_failure, seen.failures)]
    remarks.sort(key=lambda remark: WORST_FIRST.index(remark[0]))
    if not remarks:
        devices = f"{counted(len(topology.gpus), 'GPU')}, {counted(len(topology.nics), 'NIC')}, no fault"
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
