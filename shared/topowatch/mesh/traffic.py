"""Data flits by the way that they leave a crosspoint."""

from msgspec import Struct

from topowatch.mesh.counts import ABSENT, Counts
from topowatch.mesh.grid import CROSSPOINT, counts_on
from topowatch.mesh.layout import Mesh, Place

OUTPUTS = ("e", "w", "n", "s", "p0", "p1", "p2", "p3")
# The driver builds these ids alike for every model: channel << 5 | output << 2 | 1. Channels 3 and 6 carry data.
_DATA_FLITS = {channel << 5 | index << 2 | 1: output for channel in (3, 6) for index, output in enumerate(OUTPUTS)}


class Traffic(Struct, frozen=True):
    flits: dict[tuple[int, int, str], int] = {}
    """By x, y and output. What was not counted is left out."""

    def to_port(self, place: Place) -> int | None:
        return self.flits.get((place.x, place.y, f"p{place.port}"))

    def busiest(self) -> int:
        return max([1, *self.flits.values()])


def traffic_on(mesh: Mesh, counts: Counts) -> Traffic:
    flits: dict[tuple[int, int, str], int] = {}
    for event, count in counts_on(mesh, counts).items():
        if event.type == CROSSPOINT and event.id in _DATA_FLITS and count is not None and count != ABSENT:
            x, y, _ = mesh.place_of(event.node)
            output = x, y, _DATA_FLITS[event.id]
            flits[output] = flits.get(output, 0) + count
    return Traffic(flits)


def short_count(count: int | None) -> str:
    """At most four characters: 950, 1.2k, 498M."""
    if count is None:
        return "?"
    value = float(count)
    for suffix in ("", "k", "M", "G", "T", "P", "E"):
        if value < 999.5:
            return f"{value:.{1 if suffix and value < 9.95 else 0}f}{suffix}"
        value /= 1000
    return "huge"
