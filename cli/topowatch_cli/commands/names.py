"""Map node ids to host names and back, on your side. It needs the site key, and no collector.

What --rules and --json write tells which host is which: keep it as private as the host list.
"""

import argparse
import json

from topowatch.errors import InputError, NotFoundError
from topowatch.hostlist import expand
from topowatch.names import ID_PREFIX, Names
from topowatch_cli.naming import add_name_flags, load_names
from topowatch_cli.output import print_json, print_table

EXAMPLE = """topowatch names --site-key-file site.key --hosts 'gpu[001-512]' --rules > topowatch-names.yml
sinfo | topowatch names --site-key-file site.key --hosts - --json > names.json
topowatch names gpu017 n-3f9a"""
RULES_HEAD = """\
# Written by `topowatch names --rules`. Run it again when hosts are added.
groups:
  - name: topowatch-names
    interval: 1m
    rules:"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs="*", metavar="HOST|ID", help="look up these names, ranges or ids (default: all of --hosts)"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--rules", action="store_true", help="print Prometheus recording rules for topowatch_node_name")
    form.add_argument("--json", action="store_true", help="print the file that the pages apply in the browser")
    add_name_flags(parser)


def run(args: argparse.Namespace) -> int:
    names = load_names(args, trial=False)
    nodes = [node for word in expand(" ".join(args.words)) for node in _look_up(names, word)] or list(names.hosts)
    if not nodes:
        raise InputError("give --hosts, or host names to look up")
    hosts = {node: names.hosts[node] for node in nodes}
    if args.rules:
        print(RULES_HEAD, *(_rule(node, host) for node, host in hosts.items()), sep="\n")
    elif args.json:
        print_json(hosts)
    else:
        print_table(["HOST", "NODE"], ([host, node] for node, host in hosts.items()))
    return 0


def _look_up(names: Names, word: str) -> list[str]:
    if not ID_PREFIX.fullmatch(word) or word in names.hosts.values():
        return [names.learn(word)]
    if matches := [node for node in names.hosts if node.startswith(word)]:
        return matches
    raise NotFoundError(f"no host in --hosts has the id {word} under this site key")


def _rule(node: str, host: str) -> str:
    """A rule for each host takes linear time, where one long `or` would not. Quotes keep `007` and `no` text."""
    labels = json.dumps({"node": node, "host": host})
    return f"      - {{record: topowatch_node_name, expr: vector(1), labels: {labels}}}"
