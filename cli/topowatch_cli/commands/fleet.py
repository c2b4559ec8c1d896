"""List like nodes once, as N x configuration: the largest group first, and each smaller one by how it differs."""

import argparse

from topowatch import api
from topowatch.census import Census, GpuKind, Group, Listing, Totals
from topowatch.text import counted
from topowatch.traits import NONE, UNKNOWN, WIRING, gib
from topowatch_cli.output import add_json_flag, print_fields, print_line, print_table
from topowatch_cli.remote import COHORT_HELP, Remote, add_remote_flags

EXAMPLE = "topowatch fleet\ntopowatch fleet --cohort h100 --all"
_IN_HEADLINE = ("GPUs", "GPU model", "GPU memory", "GPU compute units", "NICs")
MAX_COHORTS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cohort", help=f"only this cohort: {COHORT_HELP}")
    parser.add_argument("--all", action="store_true", help="list every node's devices")
    add_json_flag(parser)
    add_remote_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = Remote(args)
    census = remote.call("fleet", Census, query=api.CensusQuery(cohort=remote.cohort(args.cohort), all=args.all))
    if args.json:
        remote.print_json(census)
        return 0
    for number, group in enumerate(census.groups, 1):
        _print_group(remote, number, group, census.groups)
        if group.listings:
            _print_devices(remote, group.listings)
        print()
    print_line(_totals(census.totals, len(census.groups)) if census.groups else "No node has reported yet.")
    return 0


def _print_group(remote: Remote, number: int, group: Group, groups: list[Group]) -> None:
    gpus = " + ".join(map(_kind, group.gpus)) or "no GPU"
    print_line(f"#{number}  ", (f"{group.count:,} x [{gpus}, {counted(int(group.traits['NICs']), 'NIC')}]", "bold"))
    cohorts = [name if len(group.cohorts) == 1 else f"{name} ({count:,})" for name, count in group.cohorts.items()]
    fields = {
        "nodes": remote.folded(member.node for member in group.nodes) if len(group.nodes) == group.count else "",
        "cohort": ", ".join(cohorts[:MAX_COHORTS]) + (", ..." if cohorts[MAX_COHORTS:] else ""),
    }
    print_fields(fields | _features(group, groups))


def _features(group: Group, groups: list[Group]) -> dict[str, str]:
    if group.reference is None:
        told = {name: value for name, value in group.traits.items() if value not in (UNKNOWN, NONE)}
        return {name: value for name, value in told.items() if name not in (*_IN_HEADLINE, WIRING)}
    other = f"#{group.reference + 1}"
    if not group.cohorts.keys().isdisjoint(groups[group.reference].cohorts):
        return {d.property: f"{d.value}  <- {other} has {d.reference}" for d in group.differences}
    # Another kind of machine differs in most things, and what the other has would only be noise.
    own = {d.property: d.value for d in group.differences if d.property not in _IN_HEADLINE}
    shown = {name: value for name, value in own.items() if group.gpus or not name.startswith("GPU")}
    return shown | {"otherwise": f"as {other}"}


def _kind(kind: GpuKind) -> str:
    facts = kind.memory_mib and gib(kind.memory_mib), kind.compute_units and counted(kind.compute_units, "compute unit")
    known = ", ".join(fact for fact in facts if fact)
    return f"{kind.count} x {kind.model or 'GPU'}" + (f" ({known})" if known else "")


def _print_devices(remote: Remote, listings: list[Listing]) -> None:
    devices: dict[str, list[list[str]]] = {}
    for listing in listings:
        rows = [
            [gpu.name, gpu.pci, gpu.model or gpu.pci_id, gpu.memory_mib and gib(gpu.memory_mib), gpu.compute_units]
            for gpu in listing.gpus
        ]
        rows += [[nic.name, nic.pci, nic.pci_id, None, None] for nic in listing.nics]
        cells = [[str(cell or "-") for cell in row] for row in rows or [[None] * 5]]
        devices |= {member.node: cells for member in listing.nodes}
    print()
    print_table(
        ["NODE", "DEVICE", "PCI", "MODEL", "MEMORY", "UNITS"],
        ([remote.names.of(node), *row] for node in sorted(devices, key=remote.names.order) for row in devices[node]),
    )


def _totals(totals: Totals, groups: int) -> str:
    parts = [f"{counted(totals.nodes, 'node')} in {counted(groups, 'configuration')}", counted(totals.gpus, "GPU")]
    sums = {
        f"{gib(totals.memory_mib)} of GPU memory": totals.gpus - totals.gpus_of_unknown_memory,
        counted(totals.compute_units, "compute unit"): totals.gpus - totals.gpus_of_unknown_compute_units,
    }
    for text, telling in sums.items():
        if telling:
            parts.append(text if telling == totals.gpus else f"{text} (known for {counted(telling, 'GPU')})")
    return f"Total: {', '.join(parts)}"
