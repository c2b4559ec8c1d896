"""Make one node, as it is now, the reference that its cohort is compared with.

With nothing named, list the cohorts and their references.
"""

import argparse

from msgspec import structs

from topowatch import api
from topowatch.errors import InputError
from topowatch_cli.acting import add_action_flags, author_of, on_cohort, on_node, report
from topowatch_cli.output import print_line, print_table
from topowatch_cli.remote import COHORT_HELP, NODE_HELP, Remote

EXAMPLE = "topowatch pin gpu001 --reason 'passed acceptance'\ntopowatch pin --unpin h100"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("node", nargs="?", metavar="NODE", help=NODE_HELP)
    choice.add_argument("--unpin", metavar="COHORT", help=f"let the majority decide again: {COHORT_HELP}")
    add_action_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = Remote(args)
    author = structs.asdict(author_of(remote, args))
    if args.node:
        [node] = remote.nodes([remote.node(args.node)])
        return report(remote, args, [on_node(remote, node, "pin", api.Action(**author))])
    if cohort := remote.cohort(args.unpin):
        return report(remote, args, [on_cohort(remote, "unpin", api.CohortAction(cohort=cohort, **author))])
    if args.reason:
        raise InputError("name a node to pin, or give --unpin")
    answer = remote.call("cohorts", api.Cohorts)
    if args.json:
        remote.print_json(answer)
    elif answer.cohorts:
        rows = ([cohort.name, f"{cohort.nodes:,}", _reference(remote, cohort)] for cohort in answer.cohorts)
        print_table(["COHORT", "NODES", "COMPARED WITH"], rows, right=(1,))
    else:
        print_line("No node has reported yet.")
    return 0


def _reference(remote: Remote, cohort: api.CohortSummary) -> str:
    if cohort.pinned:
        return f"{remote.names.of(cohort.pinned)}, as it was when pinned"
    return "what two thirds agree on" if cohort.has_norm else "nothing: too few nodes agree; pin one"
