"""Places in a text that hold an identifier, and what takes their place."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

Kind = Literal["HOST", "USER", "IP", "LID", "ID"]
Span = tuple[int, int, Kind]

SEPARATORS = ":-_."
_NO_SEPARATORS = str.maketrans("", "", SEPARATORS)


def folded(text: str) -> str:
    """Lower case with every character in its place. The dotted capital I alone would become two."""
    return text.replace("İ", "i").lower()


def compact(text: str) -> str:
    """What is the same in all spellings of a MAC address, GUID or UUID."""
    return text.translate(_NO_SEPARATORS)


def on_cued_lines(text: str, cue: str, pattern: str) -> Iterator[re.Match[str]]:
    """A slow pattern's matches on the lines that hold a quick one. Without such a line it is not even compiled."""
    compiled = None
    for rest in re.finditer(f"(?:{cue}).*", text):
        compiled = compiled or re.compile(pattern, re.MULTILINE)
        yield from compiled.finditer(text, text.rfind("\n", 0, rest.start()) + 1, rest.end())


class Placeholders:
    """`HOST_1`, `ID_2`: counted, not derived from what they hide, so that nothing can be guessed from them."""

    def __init__(self) -> None:
        self._given: dict[tuple[Kind, str], str] = {}
        self._counts = Counter[Kind]()

    def of(self, kind: Kind, identifier: str) -> str:
        name = folded(identifier)
        if kind == "ID":
            name = compact(name).removeprefix("0x")
        elif kind == "HOST":
            name = name.partition(".")[0]
        if (kind, name) not in self._given:
            self._counts[kind] += 1
            self._given[kind, name] = f"{kind}_{self._counts[kind]}"
        return self._given[kind, name]

    def put_in(self, text: str, spans: Iterable[Span]) -> str:
        merged: list[Span] = []
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, kind))
        pieces, position = [], 0
        for start, end, kind in merged:
            pieces += [text[position:start], self.of(kind, text[start:end])]
            position = end
        return "".join([*pieces, text[position:]])
