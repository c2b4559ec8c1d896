"""What all commands print with. rich is imported only for colours."""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

import msgspec

Styled = tuple[str, str]
"""Text and the rich style to show it in."""

STYLES = {
    "direct-link": "bold green",
    "link-hop": "green",
    "pcie-switch": "cyan",
    "pcie-host": "blue",
    "cross-numa": "yellow",
    "cross-socket": "red",
    "unknown": "magenta",
    "critical": "bold red",
    "warning": "yellow",
    "stale": "magenta",
    "silenced": "dim",
    "ok": "green",
}


def add_json_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def styled(word: str) -> Styled:
    """A class, severity or status in its usual colour."""
    return word, STYLES.get(word, "")


def printable(text: str) -> str:
    """Text from a node or a file, which must not steer the terminal."""
    return text if text.isprintable() else re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def print_line(*parts: str | Styled) -> None:
    print("".join(_painted(part) for part in parts))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | Styled]], *, right: Sequence[int] = ()) -> None:
    """Aligned columns, never wrapped or cut, so that a row stays one line for grep. `right` lists numeric columns."""
    table = [[(title, "bold") for title in header], *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(len(text) for text, _ in column) for column in zip(*table, strict=True)]
    for row in table:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - len(cell[0]))
            cells.append(padding + _painted(cell) if column in right else _painted(cell) + padding)
        print("  ".join(cells).rstrip())


def print_fields(fields: Mapping[str, str]) -> None:
    """Indented names with their values aligned. A name without a value is left out."""
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if value:
            print_line("  ", (name.ljust(width), "dim"), "  ", value)


def _cell(cell: str | Styled) -> Styled:
    return (cell, "") if isinstance(cell, str) else cell


def _painted(part: str | Styled) -> str:
    text, style = _cell(part)
    if not style or not _in_colour():
        return printable(text)
    from rich.style import Style

    return Style.parse(style).render(printable(text))


def _in_colour() -> bool:
    capable = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return not os.environ.get("NO_COLOR") and bool(os.environ.get("FORCE_COLOR") or capable)
