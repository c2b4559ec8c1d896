"""Before anything runs: on which nodes would a group of GPUs cross sockets? Like nodes are judged once."""

import re
from collections import defaultdict

from topowatch.audit import PROSPECTS, GroupQuery, GroupRow, Groups, Prospect
from topowatch.errors import InputError
from topowatch.fields import pci_address
from topowatch.placement.choice import best_group
from topowatch.placement.groups import resolve_group, working_gpus
from topowatch.placement.verdict import is_joined, is_split
from topowatch.topology import PathClass, Topology
from topowatch_collector.audit.members import members
from topowatch_collector.site import Site

Answer = tuple[Prospect, tuple[str, ...], PathClass | None]
_NUMBERS = re.compile(r"(?:GPU)?([0-9]{1,3})|([0-9]{1,3})-([0-9]{1,3})", re.IGNORECASE)


def groups(site: Site, query: GroupQuery) -> Groups:
    """Whether a group of GPUs, or the best one of a size, would cross sockets on each node."""
    if (query.group is None) == (query.size is None):
        raise InputError("give either a group or a size")
    if query.group not in (None, "all"):
        _check_group(query.group or "")
    answers: dict[str, Answer] = {}
    nodes = defaultdict(list)
    for summary in members(site, query.cohort, query.node):
        if summary.inventory not in answers:
            answers[summary.inventory] = _answer(site.store.configuration(summary.inventory).topology, query)
        nodes[summary.cohort, answers[summary.inventory]].append(summary.node)
    rows = [
        GroupRow(prospect=prospect, cohort=cohort, gpus=gpus, group_class=group_class, nodes=sorted(ids))
        for (cohort, (prospect, gpus, group_class)), ids in nodes.items()
    ]
    return Groups(sorted(rows, key=lambda row: (PROSPECTS.index(row.prospect), -len(row.nodes), row.nodes[0])))


def _check_group(group: str) -> None:
    """So that a mistake is not taken for GPUs that no node has. UUIDs and variables mean nothing across a fleet."""
    named: list[int | str] = []
    for word in group.replace(",", " ").split() or [group]:
        found = _NUMBERS.fullmatch(word)
        numbers = range(int(found[1] or found[2]), int(found[1] or found[3]) + 1) if found else ()
        if not (numbers or pci_address(word)):
            raise InputError(f"{word!r} in the group is not a GPU's number, a range of them, or a PCI address")
        named += numbers or [word]
    if len(set(named)) < len(named):
        raise InputError("the group names a GPU twice")


def _answer(topology: Topology, query: GroupQuery) -> Answer:
    usable = [gpu.name for gpu in working_gpus(topology)]
    if query.size and query.size > len(usable):
        return "no-such-gpus", (), None
    try:
        gpus = (
            best_group(topology, query.size, usable) if query.size else resolve_group(topology, query.group or "", {})
        )
    except InputError:
        return "unknown" if query.size else "no-such-gpus", (), None
    if not gpus or not set(gpus) <= set(usable):
        return "no-such-gpus", (), None
    has_choice = query.size is not None and 1 < query.size < len(usable)
    return _prospect(topology, gpus, usable if has_choice else []), gpus, topology.group_class(gpus)


def _prospect(topology: Topology, gpus: tuple[str, ...], choices: list[str]) -> Prospect:
    if is_split(topology, gpus):
        return "crosses"
    if topology.sockets == 1:
        return "stays-within"
    if not is_joined(topology, gpus):
        return "unknown"
    return "avoidable" if topology.group_class(choices) in ("cross-socket", "unknown") else "stays-within"
