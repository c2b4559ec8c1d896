"""A directory of counts as caps-tum/cmn-topology-tool lays it out, and the layout that follows from it."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from topowatch.cpulist import MAX_CPUS, parse_cpulist
from topowatch.errors import InputError
from topowatch.mesh.counts import read_counts
from topowatch.mesh.cpus import Pair, Port, hot_ports, locate_cpus
from topowatch.mesh.grid import find_meshes, fixed_nodes
from topowatch.mesh.layout import Mesh, NodeIdBits, Side, read_json
from topowatch.text import read_text

EVENTS, CROSSPOINTS, NODES, PAIRS = "events.csv", "mxp.csv", "nodes.csv", "cores"
MEASUREMENTS, IDLE, GIVEN = "measurements.csv", "idle.csv", "given.json"


class Given(Struct, frozen=True, omit_defaults=True):
    """What is known beforehand, and so is not inferred."""

    size: tuple[Side, Side] | None = None
    node_id_bits: NodeIdBits | None = None
    cores_per_port: Annotated[int, Meta(ge=1, le=MAX_CPUS)] | None = None
    cpus: str | None = None
    """Those that were to be placed, as a CPU list."""


def pair_path(directory: Path, pair: Pair) -> Path:
    return directory / PAIRS / f"cores_{pair[0]}_{pair[1]}.csv"


def infer_layout(directory: Path, overrides: Given) -> list[Mesh]:
    given = _given(directory, overrides)
    meshes = read_meshes(directory, given)
    runs = {}
    for pair in _saved_pairs(directory):
        counts = read_counts(pair_path(directory, pair))
        with naming(pair_path(directory, pair)):
            runs[pair] = hot_ports(meshes, counts)
    with naming(directory):
        ports = _with_port_mates(locate_cpus(runs), given)
    for mesh in meshes:
        mesh.cpus = {cpu: place for cpu, (pmu, place) in ports.items() if pmu == mesh.pmu}
    return meshes


def read_meshes(directory: Path, overrides: Given) -> list[Mesh]:
    """The meshes with their fixed nodes, and no CPUs."""
    meshes = read_grids(directory, overrides)
    probe = read_counts(directory / NODES)
    with naming(directory / NODES):
        for mesh in meshes:
            mesh.nodes = fixed_nodes(mesh, probe)
    return meshes


def read_grids(directory: Path, overrides: Given) -> list[Mesh]:
    """The meshes with nothing on them."""
    if not (directory / CROSSPOINTS).is_file():
        raise InputError(f"{directory}: not a directory with {CROSSPOINTS}, as `topowatch mesh discover` leaves one")
    given = _given(directory, overrides)
    meshes = find_meshes(read_counts(directory / CROSSPOINTS), given.size, given.node_id_bits)
    # The driver lists events only for the ports that some crosspoint has.
    events = read_text(directory / EVENTS) if (directory / EVENTS).exists() else ""
    for mesh in meshes:
        mesh.ports = 4 if "mxp_p3_" in events else 3 if "mxp_p2_" in events else 2
    return meshes


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _given(directory: Path, overrides: Given) -> Given:
    saved = read_json(directory / GIVEN, Given, "a discovery's settings") if (directory / GIVEN).exists() else Given()
    stated = {name: value for name, value in msgspec.structs.asdict(overrides).items() if value is not None}
    return msgspec.structs.replace(saved, **stated)


def _saved_pairs(directory: Path) -> list[Pair]:
    names = (re.fullmatch(r"cores_([0-9]{1,4})_([0-9]{1,4})\.csv", path.name) for path in directory.glob(f"{PAIRS}/*"))
    pairs = sorted((int(name[1]), int(name[2])) for name in names if name)
    if not pairs:
        raise InputError(f"{directory}: no {PAIRS}/cores_0_N.csv, so no CPU can be placed")
    return pairs


def _with_port_mates(measured: dict[int, Port], given: Given) -> dict[int, Port]:
    """The published tool measures every Nth CPU, and takes those between to share a port with the one before."""
    step = given.cores_per_port or (1 if given.cpus else math.gcd(*measured))
    cpus = sorted(parse_cpulist(given.cpus)) if given.cpus else range((max(measured) // step + 1) * step)
    by_group = {cpu // step: port for cpu, port in measured.items()}
    for cpu, port in measured.items():
        if by_group[cpu // step] != port:
            raise InputError(f"CPU {cpu} is not on the port of its neighbours, so there are not {step} cores to a port")
    for cpu in cpus:
        if cpu // step not in by_group:
            raise InputError(f"no counts for CPU {cpu} in {PAIRS}/; the discovery is incomplete")
    return {cpu: by_group[cpu // step] for cpu in cpus}
