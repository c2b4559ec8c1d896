"""`amd-smi topology`, as text or in either of its JSON layouts."""

import re

import msgspec

from topowatch.errors import InputError
from topowatch.fields import pci_address
from topowatch.formats.amd_tables import Property, Tables, build_listing, find_json, read_tables
from topowatch.formats.matrix import split_lines
from topowatch.inventory import GpuListing, ListedGpu

_TITLE = r"\b((?:[A-Z-]{1,20} )?[A-Z-]{1,20}) TABLE:"
_PROPERTIES: dict[str, Property] = {"link type": "type", "weight": "weight", "numa bw": "bandwidth", "access": "access"}

_Value = str | int | None


class _Link(msgspec.Struct):
    gpu: int
    link_type: _Value = None
    weight: _Value = None
    bandwidth: _Value = None
    link_status: _Value = None


class _Gpu(msgspec.Struct):
    """Newer versions fill `links`; older ones have a table for each property, with keys such as `gpu_1`."""

    gpu: int
    bdf: str = ""
    links: list[_Link] = []
    link_type: dict[str, _Value] = {}
    weight: dict[str, _Value] = {}
    numa_bandwidth: dict[str, _Value] = {}
    link_accessibility: dict[str, _Value] = {}

    def all_links(self) -> list[_Link]:
        return self.links or [
            _Link(
                int(key[4:]), code, self.weight.get(key), self.numa_bandwidth.get(key), self.link_accessibility.get(key)
            )
            for key, code in self.link_type.items()
            if re.fullmatch(r"gpu_[0-9]{1,4}", key)
        ]


def parse_listing(text: str) -> GpuListing:
    return _from_json(find_json(text)) if re.search(r'"gpu"\s*:', text) else _from_text(text)


def _from_text(text: str) -> GpuListing:
    addresses, tables = read_tables(split_lines(text), _TITLE, _PROPERTIES, pci_address)
    names = {address: f"GPU{position}" for position, address in enumerate(addresses)}
    named: Tables = {
        kind: {(names.get(a, a), names.get(b, b)): value for (a, b), value in table.items()}
        for kind, table in tables.items()
    }
    return build_listing("amd-smi", [ListedGpu(name, pci_address(address)) for address, name in names.items()], named)


def _from_json(document: object) -> GpuListing:
    try:
        gpus = msgspec.convert([document] if isinstance(document, dict) else document, list[_Gpu], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"this JSON is not the output of `amd-smi topology --json`: {error}") from None
    numbers = {gpu.gpu for gpu in gpus}
    if len(numbers) < len(gpus):
        raise InputError("the JSON lists a GPU twice")
    tables: Tables = {}
    for gpu in gpus:
        for link in gpu.all_links():
            if link.gpu not in numbers:
                raise InputError(f"cut short: GPU{gpu.gpu} has a link to GPU{link.gpu}, which is not listed")
            values: dict[Property, _Value] = {
                "type": link.link_type,
                "weight": link.weight,
                "bandwidth": link.bandwidth,
                "access": link.link_status,
            }
            for kind, value in values.items():
                if value is not None:
                    tables.setdefault(kind, {})[f"GPU{gpu.gpu}", f"GPU{link.gpu}"] = str(value)
    listed = [ListedGpu(f"GPU{gpu.gpu}", pci_address(gpu.bdf)) for gpu in gpus]
    return build_listing("amd-smi", listed if "type" in tables else [], tables)
