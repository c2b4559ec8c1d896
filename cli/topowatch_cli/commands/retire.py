"""Take nodes out of the fleet: their findings end and their metrics go, while their history stays.

A node that reports again comes back with a new baseline, so stop its agent first.
"""

import argparse

from msgspec import structs

from topowatch import api
from topowatch_cli.acting import add_action_flags, author_of, on_node, report
from topowatch_cli.remote import NODES_HELP, Remote

EXAMPLE = "topowatch retire 'gpu[001-004]' --reason 'sent back to the vendor'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODE", help=NODES_HELP)
    add_action_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = Remote(args)
    nodes = remote.nodes(args.nodes)
    body = api.Action(**structs.asdict(author_of(remote, args)))
    return report(remote, args, (on_node(remote, node, "retire", body) for node in nodes))
