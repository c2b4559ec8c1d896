"""PCIe error and link-down counters. A rise shows a flap that came and went between two cycles."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from topowatch.files import write_atomically
from topowatch.formats.sysfs.adapters import find_adapters
from topowatch.formats.sysfs.bus import function_folder
from topowatch.formats.sysfs.files import attribute, device_entries, integer, just_booted
from topowatch.inventory import Inventory
from topowatch.wire import Rise
from topowatch_agent.host import Host
from topowatch_agent.sources.observation import Counters, Observation

Kind = Literal["link-down", "pcie-correctable", "pcie-nonfatal", "pcie-fatal"]
FILE = "counters.json"
_AER_FILES: dict[Kind, str] = {
    "pcie-correctable": "aer_dev_correctable",
    "pcie-nonfatal": "aer_dev_nonfatal",
    "pcie-fatal": "aer_dev_fatal",
}


def read(host: Host, known: Inventory) -> Observation:
    """A counter that fell was reset, and one that is new has nothing to rise from."""
    boot = host.boot_id()
    # Links train, and ports bounce, while a node comes up.
    if host.state_dir is None or boot is None or just_booted(host.root):
        return Observation()
    try:
        last = msgspec.json.decode(attribute(host.state_dir, FILE) or "", type=Counters)
    except msgspec.DecodeError:
        last = Counters(boot, {})
    totals = dict(last.totals) if last.boot == boot else {}
    rises: Counter[tuple[str, Kind]] = Counter()
    for address, kind, port, total in (*_pcie_errors(host, known), *_link_downs(host)):
        key = f"{address} {kind} {port}"
        rises[address, kind] += max(0, total - totals.get(key, total))
        totals[key] = total
    risen = tuple(Rise(address, kind, by) for (address, kind), by in rises.items() if by)
    return Observation(rises=risen, counters=Counters(boot, totals))


def remember_counters(host: Host, observation: Observation) -> None:
    """Call this once the report that holds the rises is spooled. Until then, each cycle sees them again."""
    if host.state_dir and observation.counters:
        content = msgspec.json.encode(observation.counters)
        if content.decode() != attribute(host.state_dir, FILE):
            host.state_dir.mkdir(parents=True, exist_ok=True)
            write_atomically(host.state_dir / FILE, content)


def _pcie_errors(host: Host, known: Inventory) -> Iterator[tuple[str, Kind, str, int]]:
    """Either end of a link may be the one that counts, so the bridges are read too."""
    for function in known.pci.functions if known.pci else ():
        if function.id and not function.passthrough:
            for kind, name in _AER_FILES.items():
                text = attribute(function_folder(host.root, function.address), name) or ""
                if total := re.search(r"TOTAL_ERR_\w+ ([0-9]{1,15})", text):
                    yield function.address, kind, "", int(total[1])


def _link_downs(host: Host) -> Iterator[tuple[str, Kind, str, int]]:
    for adapter in find_adapters(host.root, host.exclude):
        if adapter.pci and not (adapter.excluded or adapter.software):
            for port in device_entries(f"{adapter.folder}/ports"):
                total = integer(adapter.folder, f"ports/{port}/counters/link_downed")
                if total is not None:
                    yield adapter.pci, "link-down", port, total
