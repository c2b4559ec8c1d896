"""Show the class of every GPU-GPU and GPU-NIC path, on this machine or from saved files.

With --require it is a gate for a job launcher: one line, and exit status 1 when the group is worse than CLASS.
"""

import argparse
import os
from collections.abc import Sequence
from itertools import combinations
from typing import get_args

import msgspec
from msgspec.structs import replace

from topowatch.classify import classify
from topowatch.errors import InputError
from topowatch.inventory import Inventory, Vendor
from topowatch.merging import merge, of_vendor
from topowatch.placement.groups import GROUP_HELP, resolve_group, visible_gpus
from topowatch.topology import CLASSES, RANK, PathClass, Topology
from topowatch_cli.output import add_json_flag, print_json, print_line
from topowatch_cli.topo_view import Group, group_line, print_topology, totals

EXAMPLE = """topowatch topo
nvidia-smi topo -m | topowatch topo --input - --group 0,1
topowatch topo --svg > node.svg
topowatch topo --group CUDA_VISIBLE_DEVICES --require direct-link && ./train"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        metavar="FILE|DIR",
        help="a capture, an NCCL or hwloc XML file, a directory that holds sys/, or - for standard input; "
        "repeat it for several views of one node (default: this machine)",
    )
    parser.add_argument(
        "--vendor", choices=("auto", *get_args(Vendor)), default="auto", help="read only this vendor's GPUs"
    )
    parser.add_argument("--group", metavar="GPUS", help=f"classify these GPUs by their worst pair: {GROUP_HELP}")
    parser.add_argument(
        "--require",
        choices=CLASSES[:-1],
        metavar="CLASS",
        help=f"exit 1 unless the group (default: all shown) is this good; best first: {', '.join(CLASSES[:-1])}",
    )
    parser.add_argument("--visible", action="store_true", help="show only the GPUs that this environment selects")
    output = parser.add_mutually_exclusive_group()
    add_json_flag(output)
    output.add_argument("--svg", action="store_true", help="print a drawing of the node as SVG, with its faults marked")


def run(args: argparse.Namespace) -> int:
    origin, inventory = _load(args.input, None if args.vendor == "auto" else args.vendor)
    node = classify(inventory, judge=args.json or args.svg or not args.require)
    shown = _only(node, visible_gpus(node, os.environ)) if args.visible else node
    group = None
    if args.group is not None:
        group = _judge(node, resolve_group(node, args.group, os.environ), args.require)
    elif args.require:
        group = _judge(node, [gpu.name for gpu in shown.gpus], args.require)
    if args.json:
        print_json({"input": origin, **msgspec.to_builtins(shown), "totals": totals(shown), "group": group})
    elif args.svg:
        _print_drawing(shown)
    elif group and args.require:
        print_line(*group_line(group))
    else:
        print_topology(shown, origin, group)
    return 1 if group and group.met is False else 0


def _print_drawing(node: Topology) -> None:
    from topowatch.drawing.picture import draw

    print(draw(node, node.findings, listed=True).encode("ascii", "xmlcharrefreplace").decode(), end="")


def _load(paths: list[str] | None, vendor: Vendor | None) -> tuple[str, Inventory]:
    if not paths:
        from topowatch_cli.local import local_inventory

        return "this machine", of_vendor(local_inventory(), vendor)
    from topowatch.reading import read_sources

    sources = read_sources(paths, vendor)
    return ", ".join(f"{source.name} ({source.format})" for source in sources), merge(sources)


def _judge(node: Topology, gpus: Sequence[str], required: PathClass | None) -> Group:
    names = tuple(dict.fromkeys(gpus))
    if not names:
        raise InputError("the group is empty: no GPU was found")
    paths = (node.path(a, b) for a, b in combinations(names, 2))
    worst = max(paths, key=lambda path: (RANK[path.path_class], not path.assumed), default=None)
    met = None if required is None else worst is None or RANK[worst.path_class] <= RANK[required]
    return Group(names, worst.path_class if worst else None, worst, required, met)


def _only(node: Topology, gpus: Sequence[str]) -> Topology:
    hidden = {gpu.name for gpu in node.gpus} - set(gpus)
    islands = (tuple(name for name in island if name not in hidden) for island in node.islands)
    return replace(
        node,
        gpus=tuple(gpu for gpu in node.gpus if gpu.name not in hidden),
        paths=tuple(path for path in node.paths if hidden.isdisjoint((path.a, path.b))),
        islands=tuple(island for island in islands if len(island) > 1),
        findings=tuple(found for found in node.findings if not found.devices or not hidden.issuperset(found.devices)),
    )
