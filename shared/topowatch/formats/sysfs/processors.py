"""Which CPUs and NUMA nodes make up each socket."""

import re
from collections import defaultdict
from pathlib import Path

from topowatch.cpulist import format_cpulist, parse_cpulist
from topowatch.formats.sysfs.files import attribute, entries, integer
from topowatch.inventory import NumaNode, Processors


def read_processors(root: Path) -> Processors | None:
    """None where no CPU names its package. Offline CPUs are left out."""
    packages = defaultdict(set)
    core_of = {}
    for cpu, folder in _numbered(root / "sys/devices/system/cpu", "cpu"):
        package = integer(folder, "topology/physical_package_id")
        if package is not None:
            packages[package].add(cpu)
            core_of[cpu] = attribute(folder, "topology/thread_siblings_list")
    if not packages:
        return None
    sockets = [packages[package] for package in sorted(packages)]
    nodes = []
    for node, folder in _numbered(root / "sys/devices/system/node", "node"):
        cpus = core_of.keys() & parse_cpulist(attribute(folder, "cpulist") or "")
        if cpus:
            socket = next((index for index, members in enumerate(sockets) if cpus <= members), None)
            cores = {core_of[cpu] for cpu in cpus}
            nodes.append(NumaNode(node, format_cpulist(cpus), socket, None if None in cores else len(cores)))
    return Processors(tuple(map(format_cpulist, sockets)), tuple(nodes))


def _numbered(folder: Path, prefix: str) -> list[tuple[int, str]]:
    names = (re.fullmatch(prefix + "([0-9]+)", name) for name in entries(folder))
    return [(int(name[1]), f"{folder}/{name[0]}") for name in names if name]
