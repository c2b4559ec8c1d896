"""The square tables that vendor tools print: a header of labels, then a row for each label."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from topowatch.errors import InputError
from topowatch.fields import MAX_GPUS, MAX_NICS
from topowatch.text import counted, plain

_MARKUP = r"(?:\ufffd|\u241b|\^\[|\\x1b|\\033|\\e|\\)?\[[04]m|\ufeff|\\(?=[_\[\]])"
"""What is left of a terminal's escapes, a byte order mark, and Markdown's escapes."""
_SEPARATOR = r"[|`]|\*\*|</?[a-z]{1,10} ?/?>:?"
"""Table bars, Markdown's code and bold, and tags such as HTML's `<br>` or mpirun's `<stdout>:`."""
_DEVICE = r"(GPU|NIC|mlx[45]_)[0-9/]+|[0-9a-f:]+\.[0-7]"
_FAMILIAR_CODE = r"(?:NV[0-9]{1,2}|XL[0-9]{1,2}|PIX|PXB|PHB|NODE|SYS|SOC|XGMI|PCIE)"
_RUN_TOGETHER = rf"{_FAMILIAR_CODE}(?:{_FAMILIAR_CODE}+X?|X)|X{_FAMILIAR_CODE}+|(?:NV|XL)[0-9]{{3,}}"


class Line(NamedTuple):
    number: int
    words: list[str]

    def error(self, cause: str) -> InputError:
        return InputError(f"line {self.number}: {cause}")


class Row(NamedTuple):
    line: Line
    cells: dict[str, str]
    """By the column's label, without the diagonal."""
    rest: list[str]
    """The words after the last cell."""


def split_lines(text: str) -> list[Line]:
    """The lines that hold words. Tabs, spaces and bars all separate words, since pasting changes one into another."""
    cleaned = re.sub(_SEPARATOR, " ", re.sub(_MARKUP, "", plain(text)))
    return [Line(number, words) for number, line in enumerate(cleaned.split("\n"), 1) if (words := line.split())]


def read_rows(header: Line, labels: Sequence[str], below: Sequence[Line], diagonal: Sequence[str]) -> dict[str, Row]:
    """A row for each label. A prefix before the label, as pdsh or a quotation adds, and stray lines are passed over."""
    if len(labels) > MAX_GPUS + MAX_NICS:
        raise header.error(f"{len(labels)} columns are more than a node has")
    if len(set(labels)) < len(labels):
        raise header.error("the header names a device twice")
    lines = iter(below)
    rows: dict[str, Row] = {}
    for label in labels:
        line = next((line for line in lines if label in line.words), None)
        if line is None:
            raise header.error(f"cut short: {counted(len(labels), 'column')}, but no row for {label}")
        rows[label] = _row(line, label, labels, diagonal)
    after = next(lines, None)
    if (
        after
        and len(after.words) > len(labels)
        and re.fullmatch(_DEVICE, after.words[0])
        and after.words[0] not in rows
    ):
        raise after.error(f"a row for {after.words[0]} but no column: the lines are cut short")
    return rows


def link_codes(rows: dict[str, Row]) -> Iterator[tuple[str, str, str]]:
    """Row label, column label and code. An unfamiliar code passes; what cannot be a code at all does not."""
    for a, row in rows.items():
        for b, code in row.cells.items():
            if not re.fullmatch(r"[A-Za-z][\w*#+/]*(-[A-Za-z]\w*)*", code) or re.fullmatch(_RUN_TOGETHER, code):
                raise row.line.error(
                    f"{code[:40]!r} from {a} to {b} is no link type: cells run together or are missing"
                )
            yield a, b, code


def whole_number(word: object) -> int | None:
    """None for a tool's ways to say that it does not know, such as N/A and -1."""
    text = str(word)
    return int(text) if re.fullmatch(r"[0-9]{1,15}", text) else None


def cpu_list(word: str) -> str | None:
    return word if re.fullmatch(r"[0-9]{1,4}(-[0-9]{1,4})?(,[0-9]{1,4}(-[0-9]{1,4})?)*", word) else None


def _row(line: Line, label: str, labels: Sequence[str], diagonal: Sequence[str]) -> Row:
    words = line.words[line.words.index(label) + 1 :]
    if len(words) < len(labels):
        found = counted(len(words), "cell")
        raise line.error(f"{label} has {found} for {len(labels)} columns: it is cut short, or cells run together")
    cells = dict(zip(labels, words, strict=False))
    if (own := cells.pop(label)) not in diagonal:
        raise line.error(f"{label} has {own[:40]!r} in its own column: cells run together or are missing")
    return Row(line, cells, words[len(labels) :])
