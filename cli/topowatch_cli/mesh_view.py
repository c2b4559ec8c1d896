"""How `topowatch mesh` shows meshes, traffic, recordings and hops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from topowatch.mesh.counts import ABSENT, Counts
from topowatch.mesh.grid import CROSSPOINT
from topowatch.mesh.hops import Hops
from topowatch.mesh.layout import Mesh, Place, as_layout
from topowatch.mesh.picture import HOT_SHARE, LEGEND, TRAFFIC_LEGEND, Label, port_labels, title
from topowatch.mesh.svg import draw_svg
from topowatch.mesh.traffic import Traffic, short_count, traffic_on
from topowatch.text import counted
from topowatch_cli.output import Styled, print_json, print_line, print_table

if TYPE_CHECKING:
    from topowatch_agent.mesh.record import Recording

Picture = tuple[Mesh, Traffic]
ROLE_STYLES = {
    "cpu": "cyan",
    "memory": "bold green",
    "storage": "bold yellow",
    "network": "bold magenta",
}
ARROWS = {"e": ">", "w": "<", "n": "^", "s": "v"}
BUSIEST_SHOWN = 10


class NodeCount(Struct, frozen=True):
    pmu: int
    event: str
    x: int
    y: int
    port: int | None
    """None for a crosspoint's own event, whose name tells the port."""
    node_id: int
    count: int | None


def with_traffic(meshes: Sequence[Mesh], counts: Counts) -> list[Picture]:
    return [(mesh, traffic_on(mesh, counts)) for mesh in meshes]


def report_pictures(pictures: Sequence[Picture], svg: Path | None, *, as_json: bool) -> None:
    if svg:
        svg.write_text(draw_svg(pictures))
    if not as_json:
        print_pictures(pictures)
        return
    flits = [
        {"pmu": mesh.pmu, "x": x, "y": y, "output": output, "flits": count}
        for mesh, traffic in pictures
        for (x, y, output), count in traffic.flits.items()
    ]
    print_json({"layout": as_layout([mesh for mesh, _ in pictures]), "traffic": flits})


def print_pictures(pictures: Sequence[Picture]) -> None:
    for mesh, traffic in pictures:
        print_line((title(mesh), "bold"))
        for line in _lines(mesh, traffic):
            print_line(*line)
    print_line(LEGEND)
    if any(traffic.flits for _, traffic in pictures):
        print_line(TRAFFIC_LEGEND)


def _lines(mesh: Mesh, traffic: Traffic) -> Iterator[list[str | Styled]]:
    """A box for each crosspoint, with its ports and then its four links."""
    labels = port_labels(mesh)
    boxes = {(x, y): _box(mesh, labels, traffic, x, y) for x, y in mesh.crosspoints()}
    columns = range(mesh.size[0])
    width = max(len(left) + len(right) + bool(right) for box in boxes.values() for (left, _), (right, _) in box)
    rule = "   +" + ("-" * width + "+") * len(columns)
    yield ["    " + " ".join(f"x={x}".center(width) for x in columns).rstrip()]
    for y in reversed(range(mesh.size[1])):
        yield [(rule, "dim")]
        for index, cells in enumerate(zip(*(boxes[x, y] for x in columns), strict=True)):
            line: list[str | Styled] = ["   " if index else f"{y:>2} ", ("|", "dim")]
            for left, right in cells:
                line += [left, " " * (width - len(left[0]) - len(right[0])), right, ("|", "dim")]
            yield line
    yield [(rule, "dim")]


def _box(mesh: Mesh, labels: dict[Place, Label], traffic: Traffic, x: int, y: int) -> list[tuple[Styled, Styled]]:
    """What stands on the left and on the right of each line."""
    hot = HOT_SHARE * traffic.busiest()

    def flits(output: str) -> Styled:
        count = traffic.flits.get((x, y, output))
        text = ARROWS.get(output, "") + short_count(count) if traffic.flits else ""
        return text, "bold red" if (count or 0) >= hot else "dim"

    ports = (labels[Place(x, y, port)] for port in range(mesh.ports))
    lines = [
        ((text or ".", ROLE_STYLES.get(role, "dim")), flits(f"p{port}")) for port, (text, role) in enumerate(ports)
    ]
    return [*lines, (flits("w"), flits("e")), (flits("n"), flits("s"))] if traffic.flits else lines


def report_recording(recording: Recording, directory: Path, *, as_json: bool) -> None:
    rows = _node_counts(recording)
    if as_json:
        print_json(
            {"directory": str(directory), "seconds": recording.seconds, "programs": recording.programs, "counts": rows}
        )
        return
    busiest = sorted(rows, key=lambda row: -(row.count or 0))[:BUSIEST_SHOWN]
    print_table(["mesh", "x", "y", "port", "event", "count"], map(_cells, busiest), right=[5])
    print_line(f"The highest of {counted(len(rows), 'count')} over {recording.seconds:.1f} s")
    print_line(f"Saved all counts and each program's output in {directory}")
    if missed := sum(row.count is None for row in rows):
        print_line((f"perf had no turn for {missed:,} of them; record for longer, or fewer events", "yellow"))
    for program in recording.programs:
        if program.status:
            print_line((f"{program.binary} ended with status {program.status}; see {program.stderr}", "bold red"))


def _node_counts(recording: Recording) -> list[NodeCount]:
    meshes, rows = {mesh.pmu: mesh for mesh in recording.meshes}, []
    for event, count in recording.counts.items():
        if count != ABSENT:
            x, y, port = meshes[event.pmu].place_of(event.node)
            shown_port = None if event.type == CROSSPOINT else port
            rows.append(NodeCount(event.pmu, recording.names[event], x, y, shown_port, event.node, count))
    return rows


def _cells(row: NodeCount) -> list[str]:
    place = [str(row.pmu), str(row.x), str(row.y), "-" if row.port is None else str(row.port)]
    return [*place, row.event, "not counted" if row.count is None else f"{row.count:,}"]


def print_hops(targets: Sequence[str], rows: Sequence[Hops]) -> None:
    table = ([str(row.cpu), *("-" if hops is None else str(hops) for hops in row.to.values())] for row in rows)
    print_table(["CPU", *targets], table, right=range(len(targets) + 1))
    if any(None in row.to.values() for row in rows):
        print_line("-: on another mesh")
