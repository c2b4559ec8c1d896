"""What hangs beneath what: sockets, NUMA nodes, switches and devices."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from topowatch.drawing.marks import Lost
from topowatch.graph import components
from topowatch.pcitree import card_of
from topowatch.topology import Device, Topology

_IN_TREE = re.compile(r"[0-9]+/")


@dataclass(eq=False)
class Item:
    device: Device
    role: str
    lost: bool = False
    children: list[Item] = field(default_factory=list)

    def leaves(self) -> Iterator[Item]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def depth(self) -> int:
        """How many switches lead to its furthest device, itself included."""
        return max((child.depth() + 1 for child in self.children), default=0)


Sockets = dict[int | None, dict[int | None, list[Item]]]
"""Socket, then NUMA node, then what hangs from its host bridge. None is for "not known", and comes last."""


def arrange(topology: Topology, lost: Iterable[Lost]) -> Sockets:
    leaves = [Item(gpu, "gpu") for gpu in topology.gpus] + [Item(nic, "nic") for nic in topology.nics]
    leaves += [Item(device, role, lost=True) for device, role in lost]
    placed = sorted((leaf for leaf in leaves if _IN_TREE.match(leaf.device.slot)), key=_place)
    loose = [leaf for leaf in leaves if not _IN_TREE.match(leaf.device.slot)]
    switches = {switch.slot: switch for switch in topology.switches}
    socket_of = {node.id: node.socket for node in topology.numa_nodes}
    sockets: Sockets = defaultdict(dict)
    for numa, socket in socket_of.items():
        sockets[socket][numa] = []
    for item in (*_by_slot(placed, 2, switches), *_by_path(loose, topology)):
        devices = [leaf.device for leaf in item.leaves()]
        home = _first(device.numa for device in devices)
        socket = socket_of[home] if home in socket_of else _first(device.socket for device in devices)
        sockets[socket].setdefault(home, []).append(item)
    return {s: {n: sockets[s][n] for n in sorted(sockets[s], key=_none_last)} for s in sorted(sockets, key=_none_last)}


def _place(leaf: Item) -> tuple[int, str]:
    return int(leaf.device.slot.partition("/")[0]), leaf.device.slot


def _by_slot(leaves: list[Item], depth: int, switches: dict[str, Device]) -> Iterator[Item]:
    """Slots that agree in their first `depth` steps lie behind one port."""
    behind: dict[str, list[Item]] = defaultdict(list)
    for leaf in leaves:
        behind["/".join(leaf.device.slot.split("/")[:depth])].append(leaf)
    for port, group in behind.items():
        if any(leaf.device.slot == port for leaf in group):
            yield from group
            continue
        # A switch that has lost all its devices but one is no fork any more, so the topology does not list it.
        forks = len({card_of(leaf.device.slot.split("/")[depth]) for leaf in group}) > 1
        children = list(_by_slot(group, depth + 1, switches))
        if port in switches or forks:
            yield Item(switches.get(port) or Device(name="", slot=port), "switch", children=children)
        else:
            yield from children


def _by_path(leaves: list[Item], topology: Topology) -> Iterator[Item]:
    """A matrix has no tree, but does say which devices share switches."""
    joined = components((path.a, path.b) for path in topology.paths if path.path_class == "pcie-switch")
    group_of = {name: min(group) for group in joined for name in group}
    groups: dict[str, list[Item]] = defaultdict(list)
    for leaf in leaves:
        groups[group_of.get(leaf.device.name, leaf.device.name)].append(leaf)
    for group in groups.values():
        yield Item(Device(name="", slot=""), "switch", children=group) if len(group) > 1 else group[0]


def _first(values: Iterable[int | None]) -> int | None:
    return next((value for value in values if value is not None), None)


def _none_last(number: int | None) -> tuple[bool, int]:
    return number is None, number or 0
