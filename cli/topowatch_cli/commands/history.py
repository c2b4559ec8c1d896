"""Show what happened to a node. With no node: who accepted, silenced, pinned or retired what, and why."""

import argparse

from topowatch import api
from topowatch.errors import InputError
from topowatch.records import Event
from topowatch_cli import times
from topowatch_cli.output import add_json_flag, print_line, print_table
from topowatch_cli.remote import NODE_HELP, Remote, add_remote_flags

EXAMPLE = "topowatch history gpu017\ntopowatch history --since 30d"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("node", nargs="?", metavar="NODE", help=f"{NODE_HELP}; it may be retired")
    parser.add_argument("--since", type=times.past, metavar="TIME", help=times.TIME_HELP)
    parser.add_argument(
        "--limit", type=int, default=api.HistoryQuery().limit, metavar="N", help="the latest N (default: %(default)s)"
    )
    add_json_flag(parser)
    add_remote_flags(parser)


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.limit <= api.MAX_LIMIT:
        raise InputError(f"--limit must be from 1 to {api.MAX_LIMIT:,}")
    remote = Remote(args)
    path = "actions" if args.node is None else f"nodes/{remote.node(args.node)}/history"
    answer = remote.call(path, api.History, query=api.HistoryQuery(since=args.since or 0, limit=args.limit))
    if args.json:
        remote.print_json(answer)
    elif not answer.events:
        print_line("Nothing is on record" + (f" since {times.date(args.since)}." if args.since else "."))
    elif args.node:
        rows = ([times.date(event.time), event.type, _story(remote, event)] for event in answer.events)
        print_table(["TIME", "EVENT", "WHAT"], rows)
    else:
        _print_actions(remote, answer.events)
    if answer.more and not args.json:
        print_line(f"These are the latest {args.limit:,}; --limit shows more.")
    return 0


def _story(remote: Remote, event: Event, *, with_author: bool = True) -> str:
    notes = ": ".join(filter(None, (f"by {event.by}" if with_author and event.by else "", event.reason)))
    return remote.names.in_text(f"{event.summary} ({notes})" if notes else event.summary)


def _print_actions(remote: Remote, events: list[Event]) -> None:
    """The same action on several nodes within a minute is one row."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for event in events:
        cohort = "" if event.node else f"cohort {event.cohort}"
        cells = (times.date(event.time), event.by or "-", event.type, cohort, _story(remote, event, with_author=False))
        groups.setdefault(cells, []).extend([event.node] if event.node else [])
    rows = ([*start, cohort or remote.folded(nodes), story] for (*start, cohort, story), nodes in groups.items())
    print_table(["TIME", "BY", "ACTION", "NODES", "WHAT (WHY)"], rows)
