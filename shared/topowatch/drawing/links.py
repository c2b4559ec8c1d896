"""Direct links: a bar where each GPU of a set reaches every other, and an arc for a pair elsewhere."""

from collections.abc import Iterator
from itertools import combinations
from math import tanh

from topowatch.drawing.marks import Mark, Marks
from topowatch.drawing.style import badge
from topowatch.svg import element, text, tooltip
from topowatch.text import counted
from topowatch.topology import Topology

SMALLEST_BAR, BAR_SHARE, LANE = 3, 0.8, 44
MAX_BULGE, MAX_LABELLED_ARCS = 130, 32
Pair = frozenset[str]


class DirectLinks:
    def __init__(self, topology: Topology, marks: Marks, left: float, rows: dict[str, float]) -> None:
        """The links start at `left`, and `rows` has the height of each GPU."""
        self._marks, self._left, self._rows = marks, left, rows
        self._links = {Pair((p.a, p.b)): p.links or 0 for p in topology.paths if p.path_class == "direct-link"}
        """0 where the number is not known."""
        self._widest: dict[str, int] = {}
        for pair, links in self._links.items():
            self._widest |= {name: max(links, self._widest.get(name, 0)) for name in pair}
        self.bars = [list(island) for island in topology.islands if self._is_all_to_all(island)]
        self._take_in_cut_off()
        on_bar = {pair for bar in self.bars for pair in map(Pair, combinations(bar, 2))}
        odd = {pair for pair in on_bar | {*self._links, *marks.pairs} if not (pair in on_bar and self._is_told(pair))}
        self.arcs = sorted(odd, key=lambda pair: (pair in marks.pairs, sorted(pair)))
        self._lanes = self._assign_lanes()
        self.width = max([0, *self._lanes, *map(self._reach, self.arcs)]) + 14

    def draw(self) -> Iterator[str]:
        for bar, lane in zip(self.bars, self._lanes, strict=True):
            yield from self._bar(bar, self._left + lane)
        yield from map(self._arc, self.arcs)
        yield from map(self._arc_label, self.arcs)

    def _is_all_to_all(self, gpus: tuple[str, ...]) -> bool:
        usual = [self._is_usual(Pair(pair)) for pair in combinations(gpus, 2)]
        return len(gpus) >= SMALLEST_BAR and sum(usual) >= BAR_SHARE * len(usual)

    def _is_usual(self, pair: Pair) -> bool:
        """Behind an NVSwitch, and in an even mesh, a pair has all the links of its weaker end."""
        return pair in self._links and self._links[pair] == min(self._widest[name] for name in pair)

    def _is_told(self, pair: Pair) -> bool:
        """Whether the spokes of its ends say all about it."""
        return self._is_usual(pair) or not pair <= self._widest.keys()

    def _take_in_cut_off(self) -> None:
        """A GPU that lost all its links keeps a broken spoke to the nearest bar."""
        for name in self._marks.spokes if self.bars else ():
            if name in self._rows and name not in self._widest:
                distances = [min(abs(self._rows[name] - self._rows[other]) for other in bar) for bar in self.bars]
                self.bars[distances.index(min(distances))].append(name)

    def _assign_lanes(self) -> list[int]:
        """Bars that overlap stand side by side."""
        taken: list[tuple[float, float, int]] = []
        for bar in self.bars:
            top, bottom = self._span(bar)
            beside = (lane for start, end, lane in taken if start < bottom and top < end)
            taken.append((top, bottom, max(beside, default=LANE - 14) + 14))
        return [lane for _, _, lane in taken]

    def _span(self, gpus: Pair | list[str]) -> tuple[float, float]:
        heights = [self._rows[name] for name in gpus]
        return min(heights), max(heights)

    def _bar(self, gpus: list[str], x: float) -> Iterator[str]:
        top, bottom = self._span(gpus)
        hint = tooltip(f"Direct links among {', '.join(name for name in gpus if name in self._widest)}")
        yield element(
            "path", hint, d=f"M{x:g} {top:g}V{bottom:g}", class_="link", stroke_width=5, stroke_linecap="round"
        )
        for name in gpus:
            y, links = self._rows[name], self._widest.get(name)
            weakened = links is None or links < max(self._widest.get(other, 0) for other in gpus)
            changed = all(Pair((name, other)) in self._marks.pairs for other in gpus if other != name)
            mark = self._marks.spokes.get(name) if weakened or changed else None
            yield element("path", d=f"M{self._left:g} {y:g}H{x:g}", class_=_classes("link", mark), stroke_width=1.5)
            if links != 0:
                yield _count(self._left + LANE / 2 + 3, y - 8, links or 0, mark)

    def _reach(self, pair: Pair) -> float:
        top, bottom = self._span(pair)
        return round(max(self._lanes, default=0) + 6 + MAX_BULGE * tanh((bottom - top) / (2 * MAX_BULGE)))

    def _mark(self, pair: Pair) -> Mark | None:
        """Where no finding names a pair, it is at fault if both its ends are."""
        ends = [mark for name in pair if (mark := self._marks.spokes.get(name))]
        return self._marks.pairs.get(pair) or (min(ends) if len(ends) == 2 and not self._marks.pairs else None)

    def _arc(self, pair: Pair) -> str:
        (top, bottom), links = self._span(pair), self._links.get(pair)
        what = "no direct link" if links is None else counted(links, "direct link") if links else "a direct link"
        return element(
            "path",
            tooltip(f"{' to '.join(sorted(pair))}: {what}"),
            d=f"M{self._left:g} {top:g}A{self._reach(pair)} {(bottom - top) / 2:g} 0 0 1 {self._left:g} {bottom:g}",
            class_=_classes("link", self._mark(pair)),
            stroke_width=round(min(4.0, 0.4 + 0.8 * (links or 1)), 1),
        )

    def _arc_label(self, pair: Pair) -> str:
        x, y = self._left + self._reach(pair), sum(self._span(pair)) / 2
        links, mark = self._links.get(pair), self._mark(pair)
        if links is None and mark:
            return badge(x, y, mark.severity)
        if links != 0 and (mark or (links != 1 and len(self.arcs) <= MAX_LABELLED_ARCS)):
            return element("circle", cx=x, cy=y, r=9, class_="box") + _count(x, y - 0.5, links or 0, mark)
        return ""


def _classes(usual: str, mark: Mark | None) -> str:
    return f"{usual} {mark.severity}" if mark else usual


def _count(x: float, y: float, links: int, mark: Mark | None) -> str:
    return text(x, y, str(links), class_=_classes("count", mark), text_anchor="middle")
