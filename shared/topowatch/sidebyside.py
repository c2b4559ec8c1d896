"""Topologies side by side, a row for each property."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from topowatch.topology import Device, Topology
from topowatch.traits import (
    NONE,
    PATH_TRAITS,
    UNKNOWN,
    WIRING,
    Traits,
    gpu_traits,
    link_text,
    nic_traits,
    path_text,
    traits_of,
    version_traits,
)
from topowatch.wire import Versions

SAME, ABSENT = "same", "absent"
MAX_DETAILS = 16
"""Rows for single devices, and again for single paths."""


class Row(Struct, frozen=True):
    property: str
    values: tuple[str, ...]
    cells: tuple[str, ...]
    """The values, with `same` for those that equal the first. What is unknown is never the same."""
    differs: bool


def row_of(name: str, values: Iterable[str]) -> Row:
    first, *others = values
    cells = (SAME if value == first != UNKNOWN else value for value in others)
    return Row(name, (first, *others), (first, *cells), any(value != first for value in others))


def side_by_side(topologies: Sequence[Topology]) -> list[Row]:
    """What the nodes are made of. Then, for nodes of one build, the devices and paths that differ, matched by slot."""
    rows = trait_rows([traits_of(topology) for topology in topologies])
    devices = [_devices(topology) for topology in topologies]
    # Without a PCI tree a slot is only a name, and two like nodes may be numbered differently.
    slots_hold = all("/" in gpu.slot for topology in topologies for gpu in topology.gpus)
    one_build = all(2 * len(devices[0].keys() & other.keys()) > max(len(devices[0]), len(other)) for other in devices)
    if one_build and (slots_hold or any(row.differs for row in rows)):
        names = {slot: device.name for found in reversed(devices) for slot, (device, _) in found.items()}
        rows += _bounded(_device_rows(devices, names), "device") + _bounded(_path_rows(topologies, names), "path")
    return rows


def trait_rows(traits: Sequence[Traits]) -> list[Row]:
    """Without the rows that say nothing. The wiring shows only where nothing else about the paths tells two apart."""
    rows = {name: row_of(name, (node[name] for node in traits)) for name in traits[0]}
    if len({tuple(node[name] for name in PATH_TRAITS) for node in traits}) >= len(set(rows[WIRING].values)):
        del rows[WIRING]
    return [row for row in rows.values() if set(row.values) - {UNKNOWN, NONE}]


def version_rows(versions: Sequence[Versions]) -> list[Row]:
    named = [version_traits(one) for one in versions]
    known = (name for name in named[0] if any(node[name] for node in named))
    return [row_of(name, (node[name] or UNKNOWN for node in named)) for name in known]


def _devices(topology: Topology) -> dict[str, tuple[Device, Traits]]:
    described: list[tuple[Device, Traits]] = [
        *((gpu, gpu_traits(gpu)) for gpu in topology.gpus),
        *((nic, nic_traits(nic)) for nic in topology.nics),
        *((switch, {"PCIe link": link_text(switch)}) for switch in topology.switches),
    ]
    return {device.slot: (device, traits) for device, traits in described}


def _device_rows(devices: list[dict[str, tuple[Device, Traits]]], names: dict[str, str]) -> Iterator[Row]:
    for slot in dict.fromkeys(slot for node in devices for slot in node):
        present = [node[slot][1] for node in devices if slot in node]
        if len(present) < len(devices):
            yield row_of(names[slot], ("present" if slot in node else ABSENT for node in devices))
        for trait in present[0]:
            # Where one side does not know a trait, it does not for any device, and the rows above say so.
            if len({traits.get(trait, UNKNOWN) for traits in present} - {UNKNOWN}) > 1:
                values = (node[slot][1].get(trait, UNKNOWN) if slot in node else ABSENT for node in devices)
                yield row_of(f"{names[slot]} {trait}", values)


def _path_rows(topologies: Sequence[Topology], names: dict[str, str]) -> Iterator[Row]:
    paths = [_paths(topology) for topology in topologies]
    for ends, text in paths[0].items():
        if any(other.get(ends, text) != text for other in paths):
            yield row_of("-".join(sorted(names[slot] for slot in ends)), (other.get(ends, ABSENT) for other in paths))


def _paths(topology: Topology) -> dict[frozenset[str], str]:
    slots = {device.name: device.slot for device in (*topology.nics, *topology.gpus)}
    return {frozenset((slots[path.a], slots[path.b])): path_text(path) for path in topology.paths}


def _bounded(found: Iterable[Row], noun: str) -> list[Row]:
    rows = list(found)
    if len(rows) <= MAX_DETAILS:
        return rows
    rest = rows[MAX_DETAILS - 1 :]
    counts = (sum(row.values[column] != row.values[0] for row in rest) for column in range(1, len(rest[0].values)))
    more = row_of(f"more {noun} rows", ["-", *(f"{count:,} differ" if count else "-" for count in counts)])
    return [*rows[: MAX_DETAILS - 1], more]
