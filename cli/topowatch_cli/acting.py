"""What the commands that act on the fleet share: who acts and why, and telling what was done."""

import argparse
import getpass
import os
from collections.abc import Iterable

from msgspec import Struct

from topowatch import api
from topowatch.records import Author, Finding
from topowatch_cli.output import add_json_flag, print_line
from topowatch_cli.remote import Remote, add_remote_flags

MAX_LISTED = 20


class Result(Struct, frozen=True):
    node: str | None
    cohort: str | None
    summary: str
    findings: list[Finding]


def add_action_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", default="", metavar="TEXT", help="why; kept on record with your login name")
    add_json_flag(parser)
    add_remote_flags(parser)


def author_of(remote: Remote, args: argparse.Namespace) -> Author:
    return Author(by=_login_name(), reason=remote.names.concealed(args.reason, lambda node: node in remote.fleet))


def on_node(remote: Remote, node: str, action: str, body: api.Action) -> Result:
    done = remote.call(f"nodes/{node}/{action}", api.Done, body=body)
    return Result(node, None, done.summary, done.findings)


def on_cohort(remote: Remote, action: str, body: api.CohortAction | api.QuietCohort) -> Result:
    done = remote.call(f"cohorts/{action}", api.Done, body=body)
    return Result(None, body.cohort, done.summary, done.findings)


def report(remote: Remote, args: argparse.Namespace, results: Iterable[Result]) -> int:
    """Each result is printed as it comes, so that a failure half way leaves a record of what was done."""
    if args.json:
        remote.print_json({"results": list(results)})
        return 0
    for result in results:
        summary = remote.names.in_text(result.summary)
        subject = remote.names.of(result.node) if result.node else f"cohort {result.cohort}"
        print_line(summary if subject in summary else f"{subject}: {summary}")
        for finding in result.findings[:MAX_LISTED]:
            state = finding.ending or ("silenced" if finding.silenced_until else "open")
            print_line(f"  {state}: ", remote.names.in_text(f"{finding.node} {finding.kind}: {finding.summary}"))
        if len(result.findings) > MAX_LISTED:
            print_line(f"  and {len(result.findings) - MAX_LISTED:,} more")
    return 0


def _login_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
