"""Identifiers in the columns of a table, known by their titles. All text here is in lower case."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from topowatch.sanitize.labels import HOST_KEYS, HOST_LIST, ID_KEYS, NUMBERED, USER_KEYS, USER_NAME
from topowatch.sanitize.spans import Kind, Span
from topowatch.sanitize.words import is_blank_value, is_tool_word

_WORDS = r"\S+"
# For each kind, its titles and what its cells look like.
_COLUMNS: list[tuple[Kind, str, str]] = [
    ("ID", ID_KEYS, r"(?=.*\d)[\w:.-]{6,}"),
    ("HOST", rf"{HOST_KEYS}|hostnames|nodelist\(reason\)", HOST_LIST),
    ("HOST", "host|node", NUMBERED + HOST_LIST),
    ("USER", rf"{USER_KEYS}|uid|group|defaultaccount", USER_NAME),
    ("LID", "lid", r"0x[0-9a-f]+|\d+"),
]


class _Header(NamedTuple):
    cell: str
    """The pattern of a cell."""
    titles: list[re.Match[str]]
    columns: list[tuple[int, Kind, str]]


def by_column(text: str) -> Iterator[Span]:
    """Tables such as squeue's or `nvidia-smi --format=csv`. One ends at the first line with far fewer cells."""
    header = None
    for line in re.finditer(r".+", text) if "\n" in text else ():
        if found := _header(line[0]):
            header = found
        elif header:
            cells = list(re.finditer(header.cell, line[0]))
            least = (
                len(header.titles) if header.cell != _WORDS else min(len(header.titles), 2 + len(header.titles) // 3)
            )
            if len(cells) < least:
                header = None
            else:
                yield from (
                    (line.start() + start, line.start() + end, kind) for start, end, kind in _row(header, cells)
                )


def _header(line: str) -> _Header | None:
    if re.search(r"[\d=$]", line) or not re.search("serial|id|host|node|user|tag|account", line):
        return None
    separator = next((mark for mark in "|," if mark in line), None)
    # An empty cell counts too, or the cells after it would shift.
    cell = rf"(?:^|(?<=[{separator}]))[^{separator}]*" if separator else _WORDS
    titles = list(re.finditer(cell, line))
    words = [_bare(title) for title in titles]
    is_sentence = {"the", "a", "to", "of", "is", "on", "for", "in"} & set(words) or words[-1].endswith(".")
    if is_sentence or any(word.endswith(":") for word in words):
        return None
    columns = [
        (index, kind, shape)
        for index, word in enumerate(words)
        for kind, keys, shape in _COLUMNS
        if re.fullmatch(keys, word)
    ]
    return _Header(cell, titles, columns) if columns else None


def _row(header: _Header, cells: list[re.Match[str]]) -> Iterator[Span]:
    for index, kind, shape in header.columns:
        cell = cells[index] if len(cells) >= len(header.titles) else None
        if header.cell == _WORDS and len(cells) != len(header.titles):
            # A blank cell, or one of several words, shifts the rest; the title's edges still tell which is meant.
            title = header.titles[index]
            cell = next((c for c in cells if c.start() == title.start() or c.end() == title.end()), cell)
        if cell and _fits(kind, shape, value := _bare(cell)):
            start = cell.start() + cell[0].index(value)
            yield start, start + len(value), kind


def _bare(cell: re.Match[str]) -> str:
    return cell[0].strip(' \t\r"')


def _fits(kind: Kind, shape: str, value: str) -> bool:
    if not re.fullmatch(shape, value) or is_blank_value(value):
        return False
    return kind in ("ID", "LID") or not (value.isalpha() or kind == "USER") or not is_tool_word(value)
