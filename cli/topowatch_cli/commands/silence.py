"""Keep the findings of some nodes or of a cohort from alerting until a time. They stay open and listed.

With nothing named, list the silences.
"""

import argparse

from msgspec import structs

from topowatch import api
from topowatch.errors import InputError, NotFoundError
from topowatch.problem import KINDS
from topowatch_cli import times
from topowatch_cli.acting import add_action_flags, author_of, on_cohort, on_node, report
from topowatch_cli.output import print_line, print_table
from topowatch_cli.remote import COHORT_HELP, NODES_HELP, Remote, signature

EXAMPLE = """topowatch silence 'gpu[017-018]' --until 3d --reason 'riser on order, ticket 4711'
topowatch silence --cohort h100 --kind stale --until 6h --reason 'power work'
topowatch silence gpu017 --lift"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help=NODES_HELP)
    parser.add_argument("--cohort", help=f"all nodes of a cohort: {COHORT_HELP}")
    term = parser.add_mutually_exclusive_group()
    term.add_argument("--until", type=times.future, metavar="TIME", help=f"when it ends: {times.TIME_HELP}")
    term.add_argument("--lift", action="store_true", help="end the silence now")
    parser.add_argument("--kind", choices=KINDS, metavar="KIND", help=f"only this kind: {', '.join(KINDS)}")
    parser.add_argument("--signature", type=signature, help="only this change")
    add_action_flags(parser)


def run(args: argparse.Namespace) -> int:
    if not any((args.nodes, args.cohort, args.until, args.lift, args.kind, args.signature, args.reason)):
        _list(Remote(args), args)
        return 0
    if bool(args.nodes) == bool(args.cohort):
        raise InputError("name either nodes or a --cohort")
    if not args.lift and not (args.until and args.reason.strip()):
        raise InputError("a silence needs an end and a reason, as in --until 3d --reason 'ticket 4711'")
    remote = Remote(args)
    cohort = remote.cohort(args.cohort)
    nodes = [] if cohort else remote.nodes(args.nodes)
    if args.lift:
        nodes = _silenced(remote, args, nodes, cohort)
    author = structs.asdict(author_of(remote, args))
    quiet = api.Quiet(until=args.until or 0, kind=args.kind, signature=args.signature, **author)
    if cohort:
        body = api.QuietCohort(cohort=cohort, **structs.asdict(quiet))
        return report(remote, args, [on_cohort(remote, "silence", body)])
    return report(remote, args, (on_node(remote, node, "silence", quiet) for node in nodes))


def _silenced(remote: Remote, args: argparse.Namespace, nodes: list[str], cohort: str | None) -> list[str]:
    """Lifting a silence that is not there must not seem to have worked, as a wider one may still hold."""
    owners = {
        silence.node or silence.cohort
        for silence in remote.call("silences", api.Silences).silences
        if args.kind in (None, silence.kind) and args.signature in (None, silence.signature)
    }
    if owners.isdisjoint([cohort] if cohort else nodes):
        subject = f"cohort {cohort}" if cohort else remote.folded(nodes)
        raise NotFoundError(f"{subject} has no such silence of its own; `topowatch silence` lists them all")
    return [node for node in nodes if node in owners]


def _list(remote: Remote, args: argparse.Namespace) -> None:
    answer = remote.call("silences", api.Silences)
    if args.json:
        remote.print_json(answer)
        return
    groups: dict[tuple[str, ...], list[str]] = {}
    for silence in sorted(answer.silences, key=lambda silence: silence.until):
        scope = " ".join(filter(None, (silence.kind, silence.signature))) or "all"
        cells = (scope, times.date(silence.until), silence.by, remote.names.in_text(silence.reason))
        nodes = groups.setdefault(("" if silence.node else f"cohort {silence.cohort}", *cells), [])
        nodes += [silence.node] if silence.node else []
    if not groups:
        print_line("Nothing is silenced.")
        return
    rows = ([cohort or remote.folded(nodes), *cells] for (cohort, *cells), nodes in groups.items())
    print_table(["NODES", "FINDINGS", "UNTIL", "BY", "REASON"], rows)
