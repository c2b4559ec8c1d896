"""What this node knows to identify it. The last gate looks for these in all that it sends."""

import re
from pathlib import Path

from topowatch.errors import InputError
from topowatch.identity import short_name
from topowatch.sanitize import Identifiers
from topowatch.text import read_text

_HOST_FILES = ("etc/hostname", "proc/sys/kernel/hostname")
_ID_FILES = ("etc/machine-id", "var/lib/cloud/data/instance-id")
_DMI_FILES = (
    "product_serial",
    "product_uuid",
    "board_serial",
    "board_asset_tag",
    "chassis_serial",
    "chassis_asset_tag",
)
_LOOPBACK = ("127.", "::1", "0000:")
_PEOPLE_UIDS = range(1000, 65534)


def own_identifiers(root: Path, hostname: str) -> Identifiers:
    """Read from files under the root alone: no name service is asked, and what cannot be read is left out."""
    hosts = [hostname, *(name for file in _HOST_FILES for name in _words(_read(root / file)))]
    addresses = [address for address in _addresses(root) if not address.startswith(_LOOPBACK)]
    own = {short_name(host) for host in hosts} - {"localhost"}
    for line in _read(root / "etc/hosts").splitlines():
        address, *names = _words(line) or [""]
        if address in addresses or own.intersection(map(short_name, names)):
            hosts += [name for name in names if not name.startswith(("localhost", "ip6-"))]
            addresses += [] if address.startswith(_LOOPBACK) else [address]
    return Identifiers(
        hosts=_each_once(hosts),
        users=_each_once(_users(root)),
        addresses=_each_once(addresses),
        ids=_each_once(_ids(root)),
    )


def _addresses(root: Path) -> list[str]:
    ipv4 = re.findall(r"\|-- ([\d.]+)\n\s+/32 host LOCAL", _read(root / "proc/net/fib_trie"))
    ipv6 = re.findall(r"(?m)^[0-9a-f]{32}", _read(root / "proc/net/if_inet6"))
    return [*ipv4, *(":".join(re.findall("....", digits)) for digits in ipv6)]


def _users(root: Path) -> list[str]:
    accounts = re.findall(r"(?m)^([^:\n]+):[^:\n]*:(\d{1,10}):", _read(root / "etc/passwd"))
    return [name for name, uid in accounts if int(uid) in _PEOPLE_UIDS]


def _ids(root: Path) -> list[str]:
    """MAC addresses come first and in the order of their PCI functions, so that like nodes number them alike."""
    interfaces = sorted((root / "sys/class/net").glob("*/device"), key=lambda device: (device.resolve(), device))
    files = [
        *(device.parent / "address" for device in interfaces),
        *sorted((root / "sys/class/infiniband").glob("*/*_guid")),
        *(root / "sys/class/dmi/id" / name for name in _DMI_FILES),
        *(root / name for name in _ID_FILES),
    ]
    # A value with spaces is a firmware's filler, such as "To be filled by O.E.M.", unless it has a number in it.
    values = [_read(file).strip() for file in files]
    return [value for value in values if " " not in value or re.search(r"\d{4}", value)]


def _read(path: Path) -> str:
    try:
        return read_text(path)
    except InputError:
        return ""


def _words(text: str) -> list[str]:
    return re.sub("#.*", "", text).split()


def _each_once(values: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))
