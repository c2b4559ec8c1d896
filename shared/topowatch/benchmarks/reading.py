"""What the parsers share: failures, matrices and JSON among other text."""

import json
import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from topowatch.errors import InputError

T = TypeVar("T")
NUMBER = r"\d{1,20}(?:\.\d+)?(?:e[+-]?\d\d?)?"
_CRASH = r"Segmentation fault|core dumped|^Killed$|^Terminated$"


def quoted(text: str, position: int) -> str:
    """The line around a position, with its number, for a message."""
    line = text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    return f"line {text.count(chr(10), 0, position) + 1}: {' '.join(line.split())[:120]!r}"


def refuse_failure(text: str, pattern: str, start: int = 0) -> None:
    if found := re.compile(f"{pattern}|{_CRASH}", re.MULTILINE).search(text, start):
        raise InputError(f"the run ended in an error, {quoted(text, found.start())}")


def broken_row(line: str) -> InputError:
    return InputError(f"a row is cut short or garbled: {' '.join(line.split())[:120]!r}")


def sections(text: str, title: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each title, with the text from there to the next."""
    titles = list(re.finditer(title, text, re.MULTILINE))
    for number, found in enumerate(titles, 1):
        yield found, text[found.end() : titles[number].start() if number < len(titles) else None]


def cell_value(word: str, line: str) -> float:
    """A cell's figure, and 0 for one that was not measured."""
    if word.lower() in ("n/a", "nan", "-nan", "inf"):
        return 0
    if not re.fullmatch(NUMBER, word):
        raise broken_row(line)
    return float(word)


def numbered_matrix(text: str) -> Iterator[tuple[int, int, float]]:
    """Row, column and figure of each cell in the matrix that opens the text. Its first line numbers the columns."""
    header, *lines = [line for line in text.splitlines() if line.strip()] or [""]
    columns = header.replace("D/D", "").split()
    if not columns or not all(re.fullmatch(r"\d{1,6}", column) for column in columns):
        raise InputError(f"a matrix lacks its column numbers: {header.strip()[:120]!r}")
    for line in lines:
        if not re.match(r"\s*\d{1,6}(\s+(\d|N/A)|\s*$)", line):
            return
        row, *cells = line.split()
        if len(cells) != len(columns):
            raise broken_row(line)
        for column, cell in zip(columns, cells, strict=True):
            yield int(row), int(column), cell_value(cell, line)


def json_documents(text: str, shape: type[T]) -> Iterator[T]:
    """The JSON objects that start a line. Prompts, fences and warnings around them are passed over."""
    opening, position = re.compile(r"^[ \t]*\{", re.MULTILINE), 0
    while found := opening.search(text, position):
        try:
            document, position = json.JSONDecoder().raw_decode(text, found.end() - 1)
            yield msgspec.convert(document, shape)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"the JSON is cut short or not the tool's own: {error}") from None
