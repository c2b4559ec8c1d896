"""The class of every path as a table, and the baseline's beside it. Devices are matched by slot."""

from typing import NamedTuple

from topowatch.topology import Device, Path, PathClass, Topology

SHORT: dict[PathClass, str] = {
    "direct-link": "link",
    "link-hop": "hop",
    "pcie-switch": "sw",
    "pcie-host": "host",
    "cross-numa": "numa",
    "cross-socket": "sock",
    "unknown": "?",
}


class Cell(NamedTuple):
    text: str
    path_class: str
    changed: bool = False


class Matrix(NamedTuple):
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def matrices(now: Topology, baseline: Topology | None) -> list[Matrix]:
    """One where no cell has changed, and none where there are no paths."""
    if baseline:
        both = [_matrix("Now", now, baseline, baseline), _matrix("Baseline", baseline, now, baseline)]
        if any(cell.changed for _, cells in both[0].rows for cell in cells):
            return both
    return [_matrix("Now", now, now, now)] if now.paths else []


def _matrix(title: str, own: Topology, other: Topology, baseline: Topology) -> Matrix:
    """Both tables have the baseline's order, with a gap for each device that only the other has."""
    mine, theirs = _devices(own), _devices(other)
    gpus = list(dict.fromkeys(gpu.slot for side in (baseline, own, other) for gpu in side.gpus))
    nics = list(dict.fromkeys(key for side in (baseline, own, other) for key in _devices(side) if key not in gpus))

    def cell(gpu: str, key: str) -> Cell:
        path, was = _path(own, mine, gpu, key), _path(other, theirs, gpu, key)
        if not path:
            return Cell("\N{EN DASH}" if was else "", "absent", bool(was))
        known = path.direct_links_observed and (not was or was.direct_links_observed)
        changed = not was or (known and (path.path_class, path.links) != (was.path_class, was.links))
        doubt = "~" if path.assumed or not path.direct_links_observed else ""
        return Cell(f"{path.links or SHORT[path.path_class]}{doubt}", path.path_class, changed)

    names = {key: mine[key].name if key in mine else "absent" for key in gpus + nics}
    columns = [names[gpu].removeprefix("GPU") for gpu in gpus]
    return Matrix(title, columns, [(names[key], [cell(gpu, key) for gpu in gpus]) for key in gpus + nics])


def _devices(topology: Topology) -> dict[str, Device]:
    """By slot. Further adapters on one PCI function add their name to it."""
    devices: dict[str, Device] = {}
    for device in (*topology.gpus, *topology.nics):
        devices[f"{device.slot} {device.name}" if device.slot in devices else device.slot] = device
    return devices


def _path(topology: Topology, devices: dict[str, Device], gpu: str, key: str) -> Path | None:
    present = gpu != key and devices.get(gpu) in topology.gpus and key in devices
    return topology.path(devices[gpu].name, devices[key].name) if present else None
