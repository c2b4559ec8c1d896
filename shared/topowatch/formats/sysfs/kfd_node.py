"""One node of the topology that AMD's kernel driver publishes."""

import re

from topowatch.formats.sysfs.files import attribute

NODES = "sys/class/kfd/kfd/topology/nodes"
Properties = dict[str, int]


def properties(folder: str) -> Properties:
    """Empty for a GPU that the caller's device cgroup denies."""
    lines = re.findall(r"^(\w+) ([0-9]{1,20})\s*$", attribute(folder, "properties") or "", re.MULTILINE)
    return {key: int(value) for key, value in lines}


def gpu_address(node: Properties) -> str:
    """The partitions of a GPU differ in the function number alone."""
    location = node.get("location_id", 0)
    return f"{node.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.0"
