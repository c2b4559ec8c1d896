"""A mesh, what sits on it, and the file that keeps it."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from topowatch.cpulist import MAX_CPUS
from topowatch.errors import InputError
from topowatch.files import write_atomically
from topowatch.text import read_text

LAYOUT_FILE = Path("mesh.json")
MAX_SIDE = 12
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
NodeIdBits = Literal[7, 9, 11]
NodeKind = Literal["hnf", "hni", "rnid", "gateway"]
Controller = Literal["memory", "storage", "network"]
T = TypeVar("T")


class Place(NamedTuple):
    """A device port of a crosspoint. East is +x and north is +y."""

    x: int
    y: int
    port: int

    def __str__(self) -> str:
        return f"({self.x},{self.y}) p{self.port}"

    def hops_to(self, other: "Place") -> int:
        """Flits travel along x and then along y, so the way is never longer than this."""
        return abs(self.x - other.x) + abs(self.y - other.y)


class Mesh(Struct, kw_only=True):
    size: tuple[Side, Side] = field(name="mesh")
    pmu: int = 0
    """The N of arm_cmn_N."""
    node_id_bits: NodeIdBits
    ports: Literal[2, 3, 4] = 2
    cpus: dict[Annotated[int, Meta(ge=0, lt=MAX_CPUS)], Place] = {}
    nodes: dict[NodeKind, list[Place]] = {}
    controllers: dict[Controller, list[Place]] = {}

    def __post_init__(self) -> None:
        if outside := {*self.cpus.values(), *self.fixed_places(), *self.marked_places()} - set(self.places()):
            raise ValueError(f"{min(outside)} is outside a mesh of {self.size[0]}x{self.size[1]}")

    def crosspoints(self) -> Iterator[tuple[int, int]]:
        return product(range(self.size[0]), range(self.size[1]))

    def places(self) -> list[Place]:
        return [Place(x, y, port) for x, y in self.crosspoints() for port in range(self.ports)]

    def fixed_places(self) -> set[Place]:
        return {place for places in self.nodes.values() for place in places}

    def marked_places(self) -> set[Place]:
        return {place for places in self.controllers.values() for place in places}

    def crosspoint_id(self, x: int, y: int) -> int:
        return (x << self._y_bits | y) << 3

    def device_ids(self, place: Place) -> range:
        first = self.crosspoint_id(place.x, place.y) | place.port << self._device_bits
        return range(first, first + (1 << self._device_bits))

    def place_of(self, node_id: int) -> Place:
        x, y = divmod(node_id >> 3, 1 << self._y_bits)
        return Place(x, y, (node_id & 7) >> self._device_bits)

    @property
    def _y_bits(self) -> int:
        return (self.node_id_bits - 3) // 2

    @property
    def _device_bits(self) -> int:
        return 2 if self.ports == 2 else 1


class Layout(Mesh, kw_only=True):
    """A machine's meshes as JSON. Most machines have one, so the first stands at the top level."""

    other_meshes: list[Mesh] = []


def as_layout(meshes: Sequence[Mesh]) -> Layout:
    return Layout(**msgspec.structs.asdict(meshes[0]), other_meshes=list(meshes[1:]))


def read_json(path: Path, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not {what}: {error}") from None


def read_layout(path: Path) -> list[Mesh]:
    first = msgspec.structs.asdict(read_json(path, Layout, "a mesh layout"))
    others = first.pop("other_meshes")
    return [Mesh(**first), *others]


def write_layout(path: Path, meshes: Sequence[Mesh]) -> None:
    # Root discovers the layout, and the agent reads it as another user.
    write_atomically(path, msgspec.json.encode(as_layout(meshes)) + b"\n", mode=0o644)


def keep_controllers(earlier: Sequence[Mesh], meshes: Sequence[Mesh]) -> None:
    """Carry marks over to a new layout of the same chip: firmware renumbers CPUs, but moves no controller."""
    for old, new in product(earlier, meshes):
        if (old.pmu, old.size, old.nodes) == (new.pmu, new.size, new.nodes):
            new.controllers = old.controllers
