"""Show captures, nodes, or one node at two times side by side. A cell that equals the first column reads "same"."""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

from topowatch import api
from topowatch.classify import classify
from topowatch.errors import InputError
from topowatch.reading import read_inventory
from topowatch.sidebyside import SAME, Row, side_by_side, version_rows
from topowatch.topology import Topology
from topowatch.traits import UNKNOWN
from topowatch.wire import Versions
from topowatch_cli import times
from topowatch_cli.naming import is_path
from topowatch_cli.output import STYLES, Styled, add_json_flag, print_json, print_line, print_table
from topowatch_cli.remote import Remote, add_remote_flags

EXAMPLE = """topowatch compare gpu001 'gpu[017-018]'
topowatch compare gpu017@7d gpu017
topowatch compare before.txt after.txt"""
MAX_COLUMNS = 32


class Column(NamedTuple):
    title: str
    topology: Topology
    node: str | None = None
    at: float | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sides",
        nargs="+",
        metavar="FILE|NODE[@TIME]",
        help=f"what `topowatch topo --input` reads, or nodes; TIME is {times.TIME_HELP}",
    )
    parser.add_argument("--differences", action="store_true", help="only the rows that differ")
    add_json_flag(parser)
    add_remote_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = None if all(map(is_path, args.sides)) else Remote(args)
    columns = [column for word in args.sides for column in _columns(remote, word)]
    if len(columns) < 2:
        raise InputError("give two or more files or nodes, as in: compare gpu017@7d gpu017")
    rows = side_by_side([column.topology for column in columns])
    if remote and all(column.node for column in columns):
        rows += version_rows([_versions(remote, column) for column in columns])
    shown = [row for row in rows if row.differs or not args.differences]
    if args.json:
        heads = [{"title": column.title, "node": column.node, "at": column.at} for column in columns]
        (remote.print_json if remote else print_json)({"columns": heads, "rows": shown})
        return 0
    print_table(["", *(column.title for column in columns)], map(_cells, shown))
    if not any(row.differs for row in rows):
        print_line()
        print_line("No difference in what was observed.")
    return 0


def _columns(remote: Remote | None, word: str) -> Iterator[Column]:
    if not remote or is_path(word):
        yield Column(word, classify(read_inventory([word])))
        return
    hosts, timed, when = word.partition("@")
    at = times.past(when) if timed else None
    nodes = remote.ids([hosts])
    if len(nodes) > MAX_COLUMNS:
        raise InputError(f"{hosts} is over {MAX_COLUMNS} columns; `topowatch fleet` groups any number of nodes")
    for node in nodes:
        topology = remote.call(f"nodes/{node}/topology", Topology, query=api.Moment(at=at))
        yield Column(remote.names.of(node) + timed + when, topology, node, at)


def _versions(remote: Remote, column: Column) -> Versions:
    """What the first change after the column's time replaced, else the present ones."""
    if column.at is not None:
        since = api.HistoryQuery(since=column.at, limit=api.MAX_LIMIT)
        for event in remote.call(f"nodes/{column.node}/history", api.History, query=since).events:
            if event.earlier_versions:
                return event.earlier_versions
        # A retired node has a past, but no present.
        if not remote.has(str(column.node)):
            return Versions()
    return remote.call(f"nodes/{column.node}", api.NodeDetail).versions


def _cells(row: Row) -> list[str | Styled]:
    others = ((cell, "dim" if cell in (SAME, UNKNOWN) else STYLES["warning"]) for cell in row.cells[1:])
    return [(row.property, "bold" if row.differs else ""), row.cells[0], *others]
