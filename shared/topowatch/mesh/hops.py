"""How many crosspoint links lie between CPUs, and between CPUs and controllers."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from topowatch.errors import InputError
from topowatch.mesh.cpus import Port
from topowatch.mesh.layout import Controller, Mesh


class Hops(Struct, frozen=True):
    cpu: int
    to: dict[str, int | None]
    """By CPU number or controller. None where that is on another mesh."""


def cpu_ports(meshes: Sequence[Mesh], cpus: Iterable[int] | None) -> dict[int, Port]:
    """The ports of these CPUs, or of all."""
    known = {cpu: (mesh.pmu, place) for mesh in meshes for cpu, place in mesh.cpus.items()}
    try:
        return {cpu: known[cpu] for cpu in sorted(known if cpus is None else cpus)}
    except KeyError as error:
        raise InputError(f"the layout has no CPU {error}") from None


def controller_ports(meshes: Sequence[Mesh], kind: Controller) -> dict[str, Port]:
    ports = {
        f"{mesh.pmu}:" * (len(meshes) > 1) + str(place): (mesh.pmu, place)
        for mesh in meshes
        for place in mesh.controllers.get(kind, ())
    }
    if not ports:
        raise InputError(f"the layout has no {kind} controller; mark one with `topowatch mesh mark {kind}`")
    return ports


def count_hops(origins: dict[int, Port], targets: dict[str, Port]) -> list[Hops]:
    return [
        Hops(cpu, {name: place.hops_to(goal) if other == pmu else None for name, (other, goal) in targets.items()})
        for cpu, (pmu, place) in origins.items()
    ]
