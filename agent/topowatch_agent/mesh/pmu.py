"""The CMN PMUs in sysfs, and the names by which perf knows their events."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from topowatch.cpulist import parse_cpulist
from topowatch.errors import InputError
from topowatch.mesh.grid import CROSSPOINT
from topowatch.mesh.layout import Mesh
from topowatch.text import read_text


class Pmu(Struct, frozen=True):
    number: int
    events: dict[str, str]
    """Definitions by name. They differ from model to model."""

    def at(self, name: str, node_ids: Iterable[int]) -> list[str]:
        return [f"arm_cmn_{self.number}/{self.definition(name)},bynodeid=0x1,nodeid={node:#x}/" for node in node_ids]

    def across(self, mesh: Mesh, request: str) -> list[str]:
        """`[PORTS:]NAME` at every crosspoint; a device's event at every device of those ports, or of all."""
        prefix, _, name = request.rpartition(":")
        if not set(prefix) <= {str(port) for port in range(mesh.ports)}:
            raise InputError(f"{request}: the ports are 0 to {mesh.ports - 1}, written as in 0:{name} or 01:{name}")
        if name in self.of_type(CROSSPOINT):
            return self.at(name, (mesh.crosspoint_id(x, y) for x, y in mesh.crosspoints()))
        places = (place for place in mesh.places() if not prefix or str(place.port) in prefix)
        return self.at(name, (node for place in places for node in mesh.device_ids(place)))

    def definition(self, name: str) -> str:
        if name not in self.events:
            close = difflib.get_close_matches(name, self.events, n=1)
            raise InputError(
                f"arm_cmn_{self.number} has no event {name!r}" + (f"; did you mean {close[0]}?" if close else "")
            )
        if "eventid=" not in self.events[name] or "?" in self.events[name]:
            raise InputError(f"{name} cannot be counted node by node")
        return self.events[name]

    def of_type(self, node_type: int) -> list[str]:
        return [name for name, definition in self.events.items() if definition.startswith(f"type={node_type:#x},")]


def find_pmus(root: Path) -> dict[int, Pmu]:
    devices = root / "sys/bus/event_source/devices"
    pmus = {}
    for device in sorted(devices.glob("arm_cmn_[0-9]*")):
        number = int(device.name.removeprefix("arm_cmn_"))
        pmus[number] = Pmu(number, {path.name: read_text(path).strip() for path in sorted(device.glob("events/*"))})
    if not pmus:
        raise InputError(
            f"no Arm CMN PMU in {devices}; on a Neoverse host run `modprobe arm-cmn` (CONFIG_ARM_CMN), and have the "
            "firmware expose the PMU. x86 machines and most virtual machines have none"
        )
    return pmus


def write_events(path: Path, pmus: Iterable[Pmu]) -> None:
    events = {name: definition for pmu in pmus for name, definition in pmu.events.items()}
    path.write_text("".join(f'"{name}";"{definition}"\n' for name, definition in events.items()))


def cpus_by_mesh(root: Path, meshes: Sequence[Mesh]) -> list[list[int]]:
    """The online CPUs; where there are several meshes, socket by socket. The counts tell which socket has which."""
    folder = root / "sys/devices/system/cpu"
    groups = defaultdict(list)
    for cpu in sorted(parse_cpulist(read_text(folder / "online"))):
        groups[read_text(folder / f"cpu{cpu}/topology/physical_package_id") if meshes[1:] else ""].append(cpu)
    if len(groups) < len(meshes):
        raise InputError(
            "a socket has several meshes, and nothing tells which CPUs are on which; that is not supported"
        )
    return list(groups.values())
