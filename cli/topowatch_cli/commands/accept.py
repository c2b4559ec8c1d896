"""Accept a change as meant: the baseline moves by that difference alone, and the finding ends.

With nothing named, list the changes that are accepted across a cohort until a date.
"""

import argparse
import re
import time
from collections.abc import Iterator

from msgspec import structs

from topowatch import api
from topowatch.errors import InputError, NotFoundError
from topowatch_cli import times
from topowatch_cli.acting import Result, add_action_flags, author_of, on_cohort, on_node, report
from topowatch_cli.output import print_line, print_table
from topowatch_cli.remote import COHORT_HELP, NODES_HELP, Remote, signature

EXAMPLE = """topowatch accept f-5c1e09a7b3d24f68 --reason 'second NIC fitted'
topowatch accept gpu017 --reason 'rebuilt with 4 GPUs'
topowatch accept --signature 9d41c07e55ab3f12 --cohort h100 --until 7d --reason 'BIOS 2.1 roll-out'"""
_FINDING_ID = re.compile("f-[0-9a-f]{16}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="*", metavar="FINDING|NODE", help=f"a finding's id, or all findings of: {NODES_HELP}"
    )
    parser.add_argument("--signature", type=signature, help="only this change: on the nodes named, else in its cohort")
    parser.add_argument("--cohort", help=f"needed where several have the change: {COHORT_HELP}")
    term = parser.add_mutually_exclusive_group()
    term.add_argument(
        "--until", type=times.future, metavar="TIME", help=f"also on nodes that make it until then: {times.TIME_HELP}"
    )
    term.add_argument("--lift", action="store_true", help="stop accepting it on further nodes")
    add_action_flags(parser)


def run(args: argparse.Namespace) -> int:
    across_cohort = args.signature and not args.targets
    if (args.cohort or args.until or args.lift) and not across_cohort:
        raise InputError("--cohort, --until and --lift go with --signature, and with no node or finding")
    remote = Remote(args)
    if across_cohort:
        body = api.AcceptChange(
            cohort=remote.cohort(args.cohort) or _only_cohort(remote, args.signature),
            signature=args.signature,
            until=0 if args.lift else args.until,
            **structs.asdict(author_of(remote, args)),
        )
        return report(remote, args, [on_cohort(remote, "accept", body)])
    if args.targets:
        return report(remote, args, _accept_each(remote, args))
    if args.reason:
        raise InputError("name a finding, a node or a --signature to accept")
    _list(remote, args)
    return 0


def _accept_each(remote: Remote, args: argparse.Namespace) -> Iterator[Result]:
    ids = dict.fromkeys(word for word in args.targets if _FINDING_ID.fullmatch(word))
    words = [word for word in args.targets if word not in ids]
    nodes = remote.nodes(words) if words else []
    chosen: list[tuple[str, str | None]] = [(_node_of(remote, finding), finding) for finding in ids]
    if args.signature:
        chosen += _having(remote, args.signature, set(nodes))
    else:
        chosen += [(node, None) for node in nodes]
    author = structs.asdict(author_of(remote, args))
    return (on_node(remote, node, "accept", api.Accept(finding=finding, **author)) for node, finding in chosen)


def _node_of(remote: Remote, finding: str) -> str:
    for found in remote.call("findings", api.Findings, query=api.FindingQuery(id=finding)).findings:
        return found.node
    raise NotFoundError(f"no open finding has the id {finding}")


def _having(remote: Remote, change: str, nodes: set[str]) -> list[tuple[str, str]]:
    query = api.FindingQuery(signature=change, limit=api.MAX_LIMIT)
    found = [(f.node, f.id) for f in remote.call("findings", api.Findings, query=query).findings if f.node in nodes]
    if not found:
        raise NotFoundError(f"no node that was named has an open finding with the signature {change}")
    return found


def _only_cohort(remote: Remote, change: str) -> str:
    query = api.FindingQuery(signature=change, state="all", limit=api.MAX_LIMIT)
    cohorts = sorted({finding.cohort for finding in remote.call("findings", api.Findings, query=query).findings})
    if not cohorts:
        raise NotFoundError(f"no finding has the signature {change}")
    if len(cohorts) > 1:
        raise InputError(f"several cohorts have this change; give --cohort with one of {', '.join(map(repr, cohorts))}")
    return cohorts[0]


def _list(remote: Remote, args: argparse.Namespace) -> None:
    cohorts = remote.call("cohorts", api.Cohorts).cohorts
    standing = [(cohort.name, rule) for cohort in cohorts for rule in cohort.acceptances if rule.until > time.time()]
    if args.json:
        remote.print_json({"acceptances": [{"cohort": name, **structs.asdict(rule)} for name, rule in standing]})
    elif standing:
        print_table(
            ["COHORT", "SIGNATURE", "UNTIL", "BY", "REASON", "CHANGE"],
            (
                [name, rule.signature, times.date(rule.until), rule.by, remote.names.in_text(rule.reason), rule.summary]
                for name, rule in standing
            ),
        )
    else:
        print_line("No change is accepted across a cohort. `topowatch accept --help` shows how to accept one.")
