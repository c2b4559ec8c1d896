"""`rocm-smi --showtopo`, as text or with `--json`."""

import re

from topowatch.errors import InputError
from topowatch.fields import pci_address
from topowatch.formats.amd_tables import Property, Tables, build_listing, find_json, read_tables
from topowatch.formats.matrix import split_lines, whole_number
from topowatch.inventory import GpuListing, ListedGpu

_TITLE = r"(?i)\b(Weight|Hops|Link Type|Link accessibility|Bandwidth|Numa Nodes)(?= between two GPUs| ==)"
_PROPERTIES: dict[str, Property] = {
    "link type": "type",
    "weight": "weight",
    "bandwidth": "bandwidth",
    "link accessibility": "access",
}


def parse_listing(text: str) -> GpuListing:
    """With `--showbus` beside `--showtopo`, the GPUs have their addresses."""
    return _from_json(find_json(text)) if re.search(r'"(card[0-9]+|system)"\s*:\s*\{', text) else _from_text(text)


def _from_text(text: str) -> GpuListing:
    lines = split_lines(text)
    names, tables = read_tables(lines, _TITLE, _PROPERTIES, re.compile(r"GPU[0-9]+").fullmatch)
    facts: dict[str, dict[str, object]] = {name: {} for name in names}
    for line in lines:
        fact = re.search(r"GPU[ \[]([0-9]+)\]? ?: ([^:]+): (\S+)", " ".join(line.words))
        if fact and f"GPU{fact[1]}" in facts:
            facts[f"GPU{fact[1]}"][fact[2]] = fact[3]
    unfinished = names and "Numa Nodes" in text and "End of ROCm SMI Log" not in text
    if unfinished and len(facts[names[-1]]) < max(len(facts[names[0]]), 1):
        raise lines[-1].error(f"cut short: no NUMA node for {names[-1]}")
    return build_listing("rocm-smi", [_gpu(name, known) for name, known in facts.items()], tables)


def _from_json(document: object) -> GpuListing:
    if not isinstance(document, dict) or not all(isinstance(section, dict) for section in document.values()):
        raise InputError("this JSON is not the whole output of `rocm-smi --showtopo --json`")
    tables: Tables = {}
    cards = {int(key[4:]): facts for key, facts in document.items() if re.fullmatch(r"card[0-9]{1,4}", key)}
    for key, value in document.get("system", {}).items():
        pair = re.fullmatch(r"\(Topology\) (.+) between DRM devices ([0-9]{1,4}) and ([0-9]{1,4})", key)
        if pair and (kind := _PROPERTIES.get(pair[1].lower())):
            tables.setdefault(kind, {})[f"GPU{pair[2]}", f"GPU{pair[3]}"] = str(value)
            cards.setdefault(int(pair[2]), {})
            cards.setdefault(int(pair[3]), {})
    return build_listing("rocm-smi", [_gpu(f"GPU{index}", cards[index]) for index in sorted(cards)], tables)


def _gpu(name: str, facts: dict[str, object]) -> ListedGpu:
    # "Numa Node" is KFD's own numbering, and reads 0 where the kernel does not know.
    numa = whole_number(facts.get("(Topology) Numa Affinity"))
    return ListedGpu(name, pci=pci_address(str(facts.get("PCI Bus"))), numa=numa)
