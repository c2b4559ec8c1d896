"""`xpu-smi topology -m`. Its rows are tiles; a GPU is a card, and the best pair of tiles counts."""

import re
from itertools import takewhile

from topowatch.errors import InputError
from topowatch.formats.matrix import cpu_list, link_codes, read_rows, split_lines, whole_number
from topowatch.inventory import Cell, GpuListing, ListedGpu

_TILE = re.compile(r"(GPU[0-9]+)/[0-9]+")
_BEST_FIRST = ("XL*", "PIX", "PXB", "PHB", "NODE", "SYS")


def parse_listing(text: str) -> GpuListing:
    lines = split_lines(re.sub(r"\b(GPU|NIC)[ \t\xa0]+(?=[0-9])", r"\1", text))
    tiled = [position for position, line in enumerate(lines) if any(map(_TILE.fullmatch, line.words))]
    if not tiled:
        raise InputError("no `xpu-smi topology -m` matrix found")
    start, *others = [position for position in tiled if "Affinity" in lines[position].words] or tiled[:1]
    if others:
        raise lines[others[0]].error("a second matrix; give one at a time")
    header = lines[start]
    first = next(position for position, word in enumerate(header.words) if _TILE.fullmatch(word))
    labels = list(takewhile(lambda word: word != "CPU", header.words[first:]))
    rows = read_rows(header, labels, lines[start + 1 :], diagonal=("S",))
    cards = {label: tile[1] for label in labels if (tile := _TILE.fullmatch(label))}
    if labels[-1] in cards and rows[labels[0]].rest and not rows[labels[-1]].rest:
        raise rows[labels[-1]].line.error(f"cut short in the row of {labels[-1]}")
    codes: dict[tuple[str, str], list[str]] = {}
    for a, b, code in link_codes(rows):
        if a in cards and cards[a] != cards.get(b):
            codes.setdefault((cards[a], cards.get(b, b)), []).append(code)
    affinity = {card: cpu_list("".join(rows[tile].rest[:1])) for tile, card in cards.items()}
    return GpuListing(
        tool="xpu-smi",
        vendor="intel",
        gpus=tuple(ListedGpu(card, cpus=cpus) for card, cpus in affinity.items()),
        nics=tuple(label for label in labels if label not in cards),
        cells=tuple(Cell(a, b, min(found, key=_rank)) for (a, b), found in codes.items()),
    )


def _rank(code: str) -> int:
    if code.startswith("XL") and (lanes := whole_number(code[2:])):
        return -lanes
    return _BEST_FIRST.index(code) if code in _BEST_FIRST else len(_BEST_FIRST)
