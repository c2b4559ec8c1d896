"""CSV that is safe to open in a spreadsheet."""

import csv
import sys
from collections.abc import Iterable, Sequence

from topowatch_cli.output import printable


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers go as they are, None as an empty cell, and text that would be read as a formula behind an apostrophe."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
