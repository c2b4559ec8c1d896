"""The picture as a whole, and the PCIe tree in it."""

from collections.abc import Sequence
from textwrap import wrap

from topowatch.compare.sheet import Sheet
from topowatch.compare.wording import ROLES
from topowatch.drawing.layout import Item, Sockets, arrange
from topowatch.drawing.links import DirectLinks
from topowatch.drawing.marks import Mark, Marks
from topowatch.drawing.style import (
    BOX_HEIGHT,
    DEVICE_WIDTH,
    MARGIN,
    NUMA_WIDTH,
    ROW,
    STYLE,
    SWITCH_WIDTH,
    WIRE,
    badge,
    small,
)
from topowatch.problem import Problem
from topowatch.svg import document, element, text, tooltip
from topowatch.text import counted
from topowatch.topology import Device, Gpu, Nic, Topology

HEADING, LINE, LETTER = 24, 15, 5.8


def draw(topology: Topology, findings: Sequence[Problem], former: Sheet | None = None, *, listed: bool = False) -> str:
    """`former` knows the lost devices. `listed` spells the findings out beneath, for a picture that stands alone."""
    marks = Marks(topology, findings, former)
    tree = _Tree(topology, arrange(topology, marks.lost.values()), marks)
    links = DirectLinks(topology, marks, tree.device_left + DEVICE_WIDTH, tree.gpu_rows)
    width = tree.device_left + DEVICE_WIDTH + links.width + MARGIN
    notes = _legend(topology, links) + [f"{f.severity}: {f.summary}" for f in findings if listed]
    lines = [line for note in notes for line in wrap(note, int((width - 2 * MARGIN) / LETTER))]
    height = tree.bottom + LINE * len(lines) + MARGIN
    parts = [
        element("style", STYLE),
        element("rect", width="100%", height="100%", class_="paper"),
        *tree.back,
        *links.draw(),
        *tree.front,
        *(small(MARGIN, tree.bottom + LINE * (number + 0.5), line) for number, line in enumerate(lines)),
    ]
    counts = [counted(len(topology.gpus), "GPU"), counted(len(topology.nics), "NIC"), counted(len(findings), "finding")]
    return document(width, height, f"Topology: {', '.join(counts)}", parts, class_="drawing")


def _legend(topology: Topology, links: DirectLinks) -> list[str]:
    notes = {
        "Bar: direct links from each GPU on it to every other, and how many.": links.bars,
        "Arc: the direct links of one pair; a thicker one has more.": links.arcs,
        f"Not observed: {', '.join(topology.unobserved)}.": topology.unobserved,
    }
    return [note for note, applies in notes.items() if applies]


class _Tree:
    """Draws from the top down, a row for each device."""

    def __init__(self, topology: Topology, sockets: Sockets, marks: Marks) -> None:
        self._marks, self._cpus = marks, {node.id: node.cpus for node in topology.numa_nodes}
        depths = (item.depth() for nodes in sockets.values() for items in nodes.values() for item in items)
        self.device_left = 2 * MARGIN + NUMA_WIDTH + WIRE + max(depths, default=0) * (SWITCH_WIDTH + WIRE)
        self.back: list[str] = []
        self.front: list[str] = []
        self.gpu_rows: dict[str, float] = {}
        self.bottom: float = MARGIN
        for socket, nodes in sockets.items():
            self._socket(socket, nodes)

    def _socket(self, socket: int | None, nodes: dict[int | None, list[Item]]) -> None:
        top, behind = self.bottom, len(self.back)
        name = "Socket not known" if socket is None else f"Socket {socket}"
        self.front.append(text(2 * MARGIN, top + HEADING / 2 + 2, name, class_="name"))
        self.bottom += HEADING
        for numa, items in nodes.items():
            self._numa(numa, items)
        size = {"width": self.device_left + DEVICE_WIDTH, "height": self.bottom - top + 2}
        self.back.insert(behind, element("rect", x=MARGIN, y=top, rx=10, class_="socket", **size))
        self.bottom += MARGIN + 2

    def _numa(self, numa: int | None, items: list[Item]) -> None:
        top, left = self.bottom, 2 * MARGIN
        for item in items:
            self._item(item, left + NUMA_WIDTH, None)
        self.bottom = max(self.bottom, top + BOX_HEIGHT)
        cpus = self._cpus.get(numa) if numa is not None else None
        hint = tooltip(f"CPUs {cpus}" if cpus else "Its CPUs are not known")
        height = self.bottom - top - (ROW - BOX_HEIGHT)
        box = element("rect", hint, x=left, y=top + 3, width=NUMA_WIDTH, height=height, rx=6, class_="box")
        name = f"NUMA {'?' if numa is None else numa}"
        self.front += [box, text(left + NUMA_WIDTH / 2, (top + self.bottom) / 2, name, text_anchor="middle")]
        self.bottom += 4

    def _item(self, item: Item, start: float, parent: list[float] | None) -> None:
        """`start` is where its wire begins. Its height is added to `parent`, a switch's list of them."""
        left = start + WIRE - (0 if parent is None else 10) if item.children else self.device_left
        y = self._switch(item, left) if item.children else self._device(item)
        if parent is not None:
            parent.append(y)
        mark = Mark("critical", "") if item.lost else self._marks.uplinks.get(item.device.name)
        severity = mark.severity if mark else ""
        self.back.append(element("path", d=f"M{start:g} {y:g}H{left:g}", class_=f"wire {severity}"))
        if item.device.link and item.device.link.width:
            width = f"x{item.device.link.width}"
            self.front.append(text(left - 5, y - 8, width, class_=f"small {severity}", text_anchor="end"))

    def _switch(self, item: Item, left: float) -> float:
        rows: list[float] = []
        trunk = left + SWITCH_WIDTH + 10
        for child in item.children:
            self._item(child, trunk, rows)
        y, mark = (rows[0] + rows[-1]) / 2, self._marks.devices.get(item.device.name)
        self.back.append(
            element("path", d=f"M{left:g} {y:g}H{trunk:g}M{trunk:g} {rows[0]:g}V{rows[-1]:g}", class_="wire")
        )
        hint = tooltip(_joined(f"PCIe switch {item.device.name}", mark and mark.note))
        classes = f"box {mark.severity if mark else ''}"
        self.front.append(element("rect", hint, x=left, y=y - 11, width=SWITCH_WIDTH, height=22, rx=3, class_=classes))
        self.front.append(small(left + SWITCH_WIDTH / 2, y - 0.5, "switch", "middle"))
        if mark:
            self.front.append(badge(left + SWITCH_WIDTH - 2, y - 13, mark.severity))
        return y

    def _device(self, item: Item) -> float:
        device, left, y = item.device, self.device_left, self.bottom + ROW / 2
        self.bottom += ROW
        name, detail = device.name, _detail(device)
        mark = self._marks.devices.get(name)
        if item.lost:
            name = f"{ROLES[item.role]} {device.pci or device.name}"
            mark = Mark("critical", "missing" if device.name in name else f"missing ({device.name})")
        elif item.role == "gpu":
            self.gpu_rows[name] = y
        second = mark.note if mark else detail
        classes = f"box {item.role} {mark.severity if mark else ''}{' lost' * item.lost}"
        shape = {"width": DEVICE_WIDTH, "height": BOX_HEIGHT, "rx": BOX_HEIGHT // 2 if item.role == "nic" else 4}
        parts = [
            tooltip(_joined(name, device.model if isinstance(device, Gpu) else None, detail, mark and mark.note)),
            element("rect", x=left, y=y - BOX_HEIGHT / 2, class_=classes, **shape),
            text(left + 12, y - 6.5 if second else y, _cut(name, 19), class_="name"),
            text(left + 12, y + 6.5, _cut(second, 23 if mark else 28), class_=f"small {mark.severity if mark else ''}"),
            badge(left + DEVICE_WIDTH - 14, y, mark.severity) if mark else "",
        ]
        self.front.append(element("g", *parts))
        return y


def _detail(device: Device) -> str:
    ports = device.ports if isinstance(device, Nic) else ()
    rates = ", ".join(f"{port.gbps:g} Gb/s" if port.gbps else port.state or "unknown" for port in ports)
    return _joined(device.pci if device.pci != device.name else None, rates)


def _joined(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _cut(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most - 1].rstrip()}…"
