"""Reads ACS from PCI configuration space, which takes CAP_SYS_ADMIN, and leaves the result for an agent without it."""

import struct
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from topowatch.errors import TopowatchError
from topowatch.files import write_atomically
from topowatch.formats.sysfs.bus import function_folder
from topowatch.formats.sysfs.files import attribute, boot_id, seconds_since_boot
from topowatch.formats.sysfs.pci import read_pci
from topowatch.inventory import AcsPort, PciTree
from topowatch_agent.host import Host

FILE = "acs.json"
MAX_AGE_SECONDS = 2 * 3600

_EXTENDED_START = 0x100
_ACS = 0x000D
_REQUEST_OR_COMPLETION_REDIRECT = 0x04 | 0x08


class Reading(msgspec.Struct, frozen=True):
    boot: str | None
    uptime: float | None
    ports: tuple[AcsPort, ...]


def publish(root: Path, directory: Path, exclude: Collection[str] = (), gpu_vendors: Collection[str] = ()) -> int:
    """Write a file that anyone may read, and return how many bridges it covers."""
    bridges = bridges_of(read_pci(root, exclude, gpu_vendors))
    ports = read_ports(root, bridges)
    if bridges and not ports:
        raise TopowatchError("PCI configuration space cannot be read; this takes root, or CAP_SYS_ADMIN")
    if not directory.is_dir():
        directory.mkdir(parents=True)
        directory.chmod(0o755)
    reading = Reading(boot_id(root), seconds_since_boot(root), ports)
    write_atomically(directory / FILE, msgspec.json.encode(reading), mode=0o644)
    return len(ports)


def published_ports(host: Host) -> tuple[AcsPort, ...]:
    """Nothing from another boot, or so old that the reader must have stopped."""
    try:
        reading = msgspec.json.decode(attribute(host.acs_dir, FILE) or "", type=Reading)
    except msgspec.DecodeError:
        return ()
    now = host.seconds_since_boot()
    fresh = now is not None and reading.uptime is not None and now - reading.uptime <= MAX_AGE_SECONDS
    return reading.ports if fresh and reading.boot == host.boot_id() else ()


def bridges_of(tree: PciTree | None) -> list[str]:
    return [f.address for f in tree.functions if f.role == "bridge" and f.address not in tree.excluded] if tree else []


def read_ports(root: Path, bridges: Iterable[str]) -> tuple[AcsPort, ...]:
    """Only the bridges that could be read."""
    found = ((address, _redirects(f"{function_folder(root, address)}/config")) for address in bridges)
    return tuple(AcsPort(address, redirects) for address, redirects in found if redirects is not None)


def _redirects(path: str) -> bool | None:
    """Follows the list of extended capabilities. Each word read is a bus transaction, so only those on it are."""
    try:
        with open(path, "rb", buffering=0) as space:

            def word(offset: int) -> int:
                space.seek(offset)
                return int(struct.unpack("<I", space.read(4))[0])

            offset, visited = _EXTENDED_START, set()
            while offset >= _EXTENDED_START and offset not in visited:
                visited.add(offset)
                header = word(offset)
                if header == 0xFFFFFFFF:
                    return None
                if header & 0xFFFF == _ACS:
                    return bool(word(offset + 4) >> 16 & _REQUEST_OR_COMPLETION_REDIRECT)
                offset = header >> 20 & 0xFFC
    except (OSError, struct.error):
        return None
    return False
