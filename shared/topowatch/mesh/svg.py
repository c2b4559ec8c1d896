"""Meshes and their traffic as an SVG image."""

from collections.abc import Iterator, Sequence

from topowatch import svg
from topowatch.mesh.layout import Mesh
from topowatch.mesh.picture import HOT_SHARE, LEGEND, TRAFFIC_LEGEND, port_labels, title
from topowatch.mesh.traffic import Traffic, short_count

BOX_WIDTH, ROW, GAP, MARGIN = 104, 20, 44, 44
FILLS = {
    "empty": "#ffffff",
    "node": "#e9ecef",
    "cpu": "#cfe5fa",
    "memory": "#c3ebc9",
    "storage": "#ffe49c",
    "network": "#e3cdf7",
}
HOT, COLD = "#c8321e", "#9aa3ad"
STEPS = {"e": (1, 0), "w": (-1, 0), "n": (0, 1), "s": (0, -1)}


def draw_svg(pictures: Sequence[tuple[Mesh, Traffic]]) -> str:
    parts, top = [], 0
    for mesh, traffic in pictures:
        parts += [f'<g transform="translate(0 {top})">', *_frame(mesh), *_links(mesh, traffic), *_ports(mesh, traffic)]
        parts.append("</g>")
        top += _corner(mesh, 0, -1)[1] + ROW
    legend = [LEGEND, TRAFFIC_LEGEND] if any(traffic.flits for _, traffic in pictures) else [LEGEND]
    parts += [_text(MARGIN, top + line * ROW, text, "start") for line, text in enumerate(legend)]
    width = max(640, *(_corner(mesh, mesh.size[0], 0)[0] for mesh, _ in pictures))
    height = top + len(legend) * ROW
    parts.insert(0, '<rect width="100%" height="100%" fill="#ffffff"/>')
    return svg.document(width, height, "Arm CMN mesh", parts, font_family="sans-serif", font_size=11)


def _corner(mesh: Mesh, x: int, y: int) -> tuple[int, int]:
    """The top left of a crosspoint's box."""
    return MARGIN + x * (BOX_WIDTH + GAP), MARGIN + (mesh.size[1] - 1 - y) * (mesh.ports * ROW + GAP)


def _frame(mesh: Mesh) -> Iterator[str]:
    yield f'<text x="{MARGIN}" y="26" font-size="15" font-weight="bold">{title(mesh)}</text>'
    for x in range(mesh.size[0]):
        left, top = _corner(mesh, x, -1)
        yield _text(left + BOX_WIDTH / 2, top - GAP + 14, f"x={x}")
    for y in range(mesh.size[1]):
        yield _text(MARGIN - 8, _corner(mesh, 0, y)[1] + mesh.ports * ROW / 2, f"y={y}", "end")


def _links(mesh: Mesh, traffic: Traffic) -> Iterator[str]:
    """An arrow for each direction, side by side, as wide as its share of the busiest output."""
    busiest = traffic.busiest()
    for x, y in mesh.crosspoints():
        left, top = _corner(mesh, x, y)
        for output, (east, north) in STEPS.items():
            if not (0 <= x + east < mesh.size[0] and 0 <= y + north < mesh.size[1]):
                continue
            flits = traffic.flits.get((x, y, output))
            share = (flits or 0) / busiest
            lane = 5 if traffic.flits else 0
            start_x = left + (1 + east) * BOX_WIDTH / 2 - north * lane
            start_y = top + (1 - north) * mesh.ports * ROW / 2 - east * lane
            half = 0.5 + 2 * share
            head = f"V{-half - 2:.1f}L{GAP} 0L{GAP - 7} {half + 2:.1f}" if traffic.flits else f"H{GAP}"
            yield (
                f'<path transform="matrix({east} {-north} {north} {east} {start_x} {start_y})" '
                f'd="M0 {-half:.1f}H{GAP - 7}{head}V{half:.1f}H0Z" fill="{_colour(share, COLD)}"/>'
            )
            if traffic.flits:
                middle_x, middle_y = start_x + east * GAP / 2 - north * 7, start_y - north * GAP / 2 - east * 10
                anchor = {"n": "end", "s": "start"}.get(output, "middle")
                yield _count(middle_x, middle_y, flits, busiest, anchor)


def _ports(mesh: Mesh, traffic: Traffic) -> Iterator[str]:
    busiest = traffic.busiest()
    for place, label in port_labels(mesh).items():
        left, top = _corner(mesh, place.x, place.y)
        top += place.port * ROW
        yield (
            f'<rect x="{left}" y="{top}" width="{BOX_WIDTH}" height="{ROW}" fill="{FILLS[label.role]}" '
            f'stroke="#5c6670"><title>{place}</title></rect>'
        )
        yield _text(left + 5, top + ROW / 2, label.text, "start")
        if traffic.flits:
            yield _count(left + BOX_WIDTH - 5, top + ROW / 2, traffic.to_port(place), busiest, "end")


def _colour(share: float, cold: str) -> str:
    return HOT if share >= HOT_SHARE else cold


def _count(x: float, y: float, flits: int | None, busiest: int, anchor: str) -> str:
    return _text(x, y, short_count(flits), anchor, _colour((flits or 0) / busiest, "#66707a"))


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#1c2126") -> str:
    return svg.text(x, y, text, text_anchor=anchor, fill=colour)
