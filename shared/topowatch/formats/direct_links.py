"""Cells for the NVLinks and xGMI links that a topology file lists one by one."""

from collections.abc import Iterator, Mapping
from itertools import permutations

from topowatch.graph import components
from topowatch.inventory import Cell

SWITCH = "NVSwitch"
"""Stands for all NVSwitches together, since files leave out the links between them."""

Links = Mapping[str, Mapping[str, int]]
"""For each GPU, the number of links to each peer."""


def nvlink_cells(links: Links) -> Iterator[Cell]:
    for a, peers in links.items():
        for b in links:
            count = peers.get(b) or min(peers.get(SWITCH, 0), links[b].get(SWITCH, 0))
            if count and a != b:
                yield Cell(a, b, f"NV{count}")


def xgmi_cells(links: Links) -> Iterator[Cell]:
    """Unlike NVLink, xGMI is routed through other GPUs by the hardware."""
    for hive in components((a, b) for a, peers in links.items() for b in peers):
        for a, b in permutations([gpu for gpu in links if gpu in hive], 2):
            count = links[a].get(b) or links[b].get(a)
            yield Cell(a, b, "XGMI", links=count) if count else Cell(a, b, "HOP")
