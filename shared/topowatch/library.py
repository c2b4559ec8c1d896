"""The functions of the public API. Import them from `topowatch`."""

from topowatch.classify import classify
from topowatch.inventory import Vendor
from topowatch.reading import InputPath, parse_inventory, read_inventory
from topowatch.topology import Topology


def read_topology(path: InputPath, *more: InputPath, vendor: Vendor | None = None) -> Topology:
    """The one node that these captures, XML files and sysfs roots describe together. Raises `InputError`."""
    return classify(read_inventory((path, *more), vendor))


def parse_topology(text: str, *, vendor: Vendor | None = None) -> Topology:
    """The node that this capture or XML document describes. Raises `InputError`."""
    return classify(parse_inventory(text, vendor))
