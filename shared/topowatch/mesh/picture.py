"""What a picture of a mesh says, whether it is drawn in a terminal or as SVG."""

from collections import defaultdict
from typing import NamedTuple

from topowatch.cpulist import format_cpulist
from topowatch.mesh.layout import Mesh, Place

HOT_SHARE = 0.25
"""An output is highlighted from this share of the busiest one's flits."""
NODE_NAMES = {"hnf": "HN-F", "hni": "HN-I", "rnid": "RN-I/D", "gateway": "gateway"}
LEGEND = "Numbers are CPUs. HN-F: cache home. HN-I, RN-I/D: I/O bridges. Port 0 is on top."
TRAFFIC_LEGEND = "Counts are data flits that leave a crosspoint that way, or for that port. ?: not counted."


class Label(NamedTuple):
    text: str = ""
    role: str = "empty"
    """`cpu`, `node`, `empty`, or a kind of controller."""


def title(mesh: Mesh) -> str:
    cpus = f", {len(mesh.cpus)} CPUs on {len(set(mesh.cpus.values()))} ports" if mesh.cpus else ""
    return f"arm_cmn_{mesh.pmu}: {mesh.size[0]}x{mesh.size[1]} mesh{cpus}"


def port_labels(mesh: Mesh) -> dict[Place, Label]:
    labels = dict.fromkeys(mesh.places(), Label())
    for node, places in mesh.nodes.items():
        labels |= dict.fromkeys(places, Label(NODE_NAMES[node], "node"))
    cpus = defaultdict(list)
    for cpu, place in mesh.cpus.items():
        cpus[place].append(cpu)
    labels |= {place: Label(format_cpulist(numbers), "cpu") for place, numbers in cpus.items()}
    for place in mesh.marked_places():
        kinds = [kind for kind, places in mesh.controllers.items() if place in places]
        labels[place] = Label("+".join(kind[:3] for kind in kinds) if kinds[1:] else kinds[0], kinds[0])
    return labels
