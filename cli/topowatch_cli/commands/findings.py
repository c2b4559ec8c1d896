"""List what is wrong, and what to do. The same change on many nodes is shown once.

The exit status is 0 whatever is found.
"""

import argparse
from collections import Counter
from typing import get_args

from topowatch import api
from topowatch.problem import KINDS, Severity
from topowatch.records import Finding
from topowatch.text import counted
from topowatch_cli import times
from topowatch_cli.finding_view import print_findings, state_of
from topowatch_cli.output import add_json_flag, print_line
from topowatch_cli.remote import COHORT_HELP, NODES_HELP, Remote, add_remote_flags, signature

EXAMPLE = "topowatch findings --severity critical\ntopowatch findings 'gpu[001-016]' --all --since 30d"
MAX_FINDINGS = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help=f"only these: {NODES_HELP}")
    parser.add_argument("--cohort", help=f"only this cohort: {COHORT_HELP}")
    parser.add_argument("--kind", choices=KINDS, metavar="KIND", help=f"only this kind: {', '.join(KINDS)}")
    parser.add_argument("--severity", choices=get_args(Severity), help="only this severity")
    parser.add_argument("--signature", type=signature, help="only this change")
    parser.add_argument("--since", type=times.past, metavar="TIME", help=f"only those begun since: {times.TIME_HELP}")
    parser.add_argument("--all", action="store_true", help="also those that have ended")
    add_json_flag(parser)
    add_remote_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = Remote(args)
    nodes = set(remote.ids(args.nodes))
    query = api.FindingQuery(
        node=next(iter(nodes)) if len(nodes) == 1 else None,
        state="all" if args.all else "open",
        cohort=remote.cohort(args.cohort),
        kind=args.kind,
        severity=args.severity,
        signature=args.signature,
        limit=MAX_FINDINGS,
    )
    answer = remote.call("findings", api.Findings, query=query)
    findings = [f for f in answer.findings if (not nodes or f.node in nodes) and f.since >= (args.since or 0)]
    if args.nodes and not (args.all and findings):
        # A node that never reported has no findings either, and must not look healthy.
        remote.nodes(args.nodes, lenient=True)
    if args.json:
        remote.print_json(api.Findings(findings, answer.more))
        return 0
    print_findings(remote, findings)
    print_line(_totals(findings) if findings else _nothing(remote, args))
    if answer.more:
        print_line(f"Only the first {MAX_FINDINGS:,} were read; narrow it with --cohort or --kind.")
    return 0


def _totals(findings: list[Finding]) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(map(state_of, findings)).items())
    return f"{counted(len(findings), 'finding')} on {counted(len({f.node for f in findings}), 'node')}: {states}"


def _nothing(remote: Remote, args: argparse.Namespace) -> str:
    what = "findings" if args.all else "open findings"
    if any((args.nodes, args.cohort, args.kind, args.severity, args.signature, args.since)):
        return f"No {what} match."
    size = sum(cohort.nodes for cohort in remote.call("cohorts", api.Cohorts).cohorts)
    return f"No {what} on {counted(size, 'node')}." if size else "No node has reported yet."
