"""Identifiers in the columns of a table, known by their titles. All text here is in lower case."""

import re
from collections.abc import Iterator

from topowatch.sanitize.labels import HOST_KEYS, HOST_LIST, ID_KEYS, NUMBERED, USER_KEYS, USER_NAME
from topowatch.sanitize.spans import Kind, Span
from topowatch.sanitize.words import is_blank_value, is_tool_word

_COLUMNS: list[tuple[Kind, str]] = [
    ("ID", ID_KEYS),
    ("HOST", rf"{HOST_KEYS}|hostnames|nodelist\(reason\)|host|node"),
    ("USER", USER_KEYS),
    ("LID", "lid"),
]


def by_column(text: str) -> Iterator[Span]:
    """Tables such as squeue's or `nvidia-smi --format=csv`. One ends at the first line that has fewer cells."""
    if "\n" not in text:
        return
    columns: dict[int, Kind] = {}
    width, cell = 0, re.compile(r"\S+")
    for line in re.finditer(r".+", text):
        if not re.search(r"[\d=]", line[0]) and re.search("serial|id|host|node|user|tag|account", line[0]):
            # An empty cell counts too, or the cells after it would shift.
            pattern = r"(?:^|(?<=[,|]))[^,|]*" if re.search("[,|]", line[0]) else r"\S+"
            titles = re.findall(pattern, line[0])
            if found := _column_kinds(titles):
                columns, width, cell = found, len(titles), re.compile(pattern)
                continue
        cells = list(cell.finditer(line[0])) if columns else []
        if len(cells) < width:
            columns = {}
        for index, kind in columns.items():
            value = cells[index][0].strip(' \t\r"')
            if _fits(kind, value):
                start = line.start() + cells[index].start() + cells[index][0].index(value)
                yield start, start + len(value), kind


def _column_kinds(titles: list[str]) -> dict[int, Kind]:
    """A sentence is no header, though it may hold the word `node` or `user`."""
    if {"the", "a", "to", "of", "is", "on", "for", "in"} & set(titles) or titles[-1].endswith((".", ":")):
        return {}
    bare = [title.strip(' \t\r"') for title in titles]
    return {index: kind for index, title in enumerate(bare) for kind, keys in _COLUMNS if re.fullmatch(keys, title)}


def _fits(kind: Kind, value: str) -> bool:
    pattern = {"HOST": rf"{NUMBERED}{HOST_LIST}", "USER": USER_NAME, "LID": r"0x[0-9a-f]+|\d+"}.get(
        kind, r"[\w:.-]{6,}"
    )
    if kind == "USER" and is_tool_word(value):
        return False
    return bool(re.fullmatch(pattern, value)) and not is_blank_value(value)
