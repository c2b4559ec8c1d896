"""Choose the best N GPUs, each with its nearest NIC and CPUs.

Best is: the class of the worst pair, then link counts, then nearness, then what is left for others.
"""

import argparse
import os
from itertools import combinations

from msgspec import Struct, field

from topowatch.classify import classify
from topowatch.cpulist import format_cpulist, parse_cpulist
from topowatch.placement.choice import best_group, link_count
from topowatch.placement.groups import GROUP_HELP, resolve_group, selecting_variables, working_gpus
from topowatch.placement.nics import nearest_nics, nic_variables
from topowatch.text import counted
from topowatch.topology import PathClass, Topology
from topowatch_cli.local import local_inventory
from topowatch_cli.output import Styled, add_json_flag, print_json, print_line, print_table, styled

EXAMPLE = """topowatch place 4
eval "$(topowatch place 2 --among 4-7 --shell)\""""


class Chosen(Struct):
    name: str
    pci: str | None
    socket: int | None
    numa: int | None
    cpus: str | None
    nic: str | None
    nic_class: PathClass | None


class Choice(Struct):
    gpus: list[Chosen]
    group_class: PathClass | None = field(name="class")
    links: int | None
    """The fewest direct links between two of them."""
    unobserved: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("count", type=int, metavar="N", help="how many GPUs")
    parser.add_argument("--among", metavar="GPUS", help=f"{GROUP_HELP} (default: visible)")
    parser.add_argument("--input", action="append", metavar="FILE|DIR", help="a capture, in place of this machine")
    form = parser.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--shell", action="store_true", help="print export lines for eval")


def run(args: argparse.Namespace) -> int:
    if args.input:
        from topowatch.reading import read_inventory

    topology = classify(read_inventory(args.input) if args.input else local_inventory(), judge=False)
    among = {gpu.name for gpu in working_gpus(topology)}
    if args.among is not None or not args.input:
        among &= set(resolve_group(topology, "visible" if args.among is None else args.among, os.environ))
    choice = _describe(topology, best_group(topology, args.count, among))
    if args.json:
        print_json(choice)
    elif args.shell:
        _print_exports(topology, choice)
    else:
        _print_choice(choice)
    return 0


def _describe(topology: Topology, names: tuple[str, ...]) -> Choice:
    nics = {gpu: nic.name for gpu, nic in nearest_nics(topology).items()}
    classes = {gpu: topology.path(gpu, nic).path_class for gpu, nic in nics.items()}
    gpus = [gpu for gpu in topology.gpus if gpu.name in names]
    return Choice(
        [Chosen(g.name, g.pci, g.socket, g.numa, g.cpus, nics.get(g.name), classes.get(g.name)) for g in gpus],
        topology.group_class(names),
        min((link_count(topology.path(a, b)) for a, b in combinations(names, 2)), default=0) or None,
        [gap for gap in topology.unobserved if gap in ("direct-links", "sockets")],
    )


def _print_choice(choice: Choice) -> None:
    rows: list[list[str | Styled]] = []
    for gpu in choice.gpus:
        facts = (gpu.name, gpu.pci, gpu.socket, gpu.numa, gpu.cpus, gpu.nic)
        rows.append([*("-" if fact is None else str(fact) for fact in facts), styled(gpu.nic_class or "-")])
    print_table(["GPU", "PCI", "SOCKET", "NUMA", "CPUS", "NIC", "NIC PATH"], rows)
    if choice.group_class:
        links = f", at least {counted(choice.links, 'link')} between any two" if choice.links else ""
        print_line("Group: ", styled(choice.group_class), links)
    if choice.unobserved:
        print_line(f"Not observed: {', '.join(choice.unobserved)}")


def _print_exports(topology: Topology, choice: Choice) -> None:
    import shlex

    names = [gpu.name for gpu in choice.gpus]
    nearest = nearest_nics(topology)
    variables = {
        **selecting_variables(topology, names, os.environ),
        **nic_variables([nearest[name] for name in names if name in nearest]),
        "TOPOWATCH_GPUS": ",".join(names),
        "TOPOWATCH_CPUS": format_cpulist(cpu for gpu in choice.gpus for cpu in parse_cpulist(gpu.cpus or "")) or None,
    }
    for name, value in variables.items():
        print_line(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
