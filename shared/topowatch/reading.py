"""From files to one node's inventory. A format is recognised by its content, and its parser is imported only then."""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

import msgspec

from topowatch.errors import InputError
from topowatch.inventory import Inventory, Vendor
from topowatch.merging import Source, merge, of_vendor
from topowatch.text import plain, read_text

InputPath = str | os.PathLike[str]


class Format(NamedTuple):
    """The module in `topowatch.formats` has `parse_listing` if the format is one vendor's, else `parse_inventory`."""

    name: str
    module: str
    vendor: Vendor | None
    marker: str


SYSFS = "sysfs"
_NVIDIA_SMI_ERROR = "NVIDIA-SMI [hc]|Failed to (run topology|initialize NVML)|determine the device handle"
# Where several inputs tell the same fact, a sysfs tree counts first, and then the earlier format.
FORMATS = (
    Format("amd-smi topology", "amdsmi_topo", "amd", r'(?s:TABLE:.{0,99}[0-9a-f]{4}:)|"gpu"\s*:'),
    Format("rocm-smi --showtopo", "rocm_topo", "amd", r'(?i:between (two GPUs|DRM))|ROCm System Management|"card\d+"'),
    Format("xpu-smi topology -m", "xpu_topo", "intel", r"GPU ?\d+/\d+[\s|]+(GPU|NIC|CPU|S)\b"),
    Format("nvidia-smi topo -m", "nvidia_topo", "nvidia", rf"GPU\d+[\s|*]+(X|GPU\d+|CPU)\b|{_NVIDIA_SMI_ERROR}"),
    Format("hwloc XML", "hwloc_xml", None, r"<topology[\s>]"),
    Format("NCCL XML", "nccl_xml", None, r"<(system|graphs)[\s>]"),
)


def read_inventory(paths: Sequence[InputPath], vendor: Vendor | None = None) -> Inventory:
    """The one node that these files and saved sysfs trees describe together. `-` is standard input."""
    return merge(read_sources(paths, vendor))


def read_sources(paths: Sequence[InputPath], vendor: Vendor | None = None) -> list[Source]:
    """What each input says, the most trusted first."""
    trust = [SYSFS, *(known.name for known in FORMATS)]
    sources = [_read(path, vendor) for path in dict.fromkeys(os.fspath(path) for path in paths)]
    return sorted(sources, key=lambda source: trust.index(source.format))


def parse_inventory(text: str, vendor: Vendor | None = None) -> Inventory:
    return _parse(text, vendor)[1]


def _read(path: str, vendor: Vendor | None) -> Source:
    name = "standard input" if path == "-" else path
    if path != "-" and os.path.isdir(path):
        return Source(name, SYSFS, of_vendor(_read_tree(path), vendor))
    text = read_text(path)
    try:
        return Source(name, *_parse(text, vendor))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_tree(root: str) -> Inventory:
    from pathlib import Path

    from topowatch.formats.sysfs.tree import read_sysfs

    return read_sysfs(Path(root))


def _parse(text: str, vendor: Vendor | None) -> tuple[str, Inventory]:
    """The text around a capture may look like another format, so each that it resembles is tried."""
    text = plain(text)
    if not text.strip():
        raise InputError("it is empty")
    resembled = [known for known in FORMATS if re.search(known.marker, text)]
    if not resembled:
        raise InputError(f"no topology found; the formats are {', '.join(known.name for known in FORMATS)}")
    errors = []
    for known in resembled:
        try:
            if vendor and known.vendor not in (None, vendor):
                raise InputError(f"this is the output of {known.name}, but the vendor asked for is {vendor}")
            return known.name, of_vendor(_parse_as(known, text), vendor)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _parse_as(known: Format, text: str) -> Inventory:
    module = import_module(f"topowatch.formats.{known.module}")
    inventory = Inventory(listings=(module.parse_listing(text),)) if known.vendor else module.parse_inventory(text)
    try:
        return msgspec.json.decode(msgspec.json.encode(inventory), type=Inventory)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"holds a value that no node has: {error}") from None
