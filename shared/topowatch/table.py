"""Tables as people save and paste them: any usual separator, titles above the header, numbers in either style."""

import csv
import io
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from itertools import islice
from typing import NamedTuple

from topowatch.errors import InputError
from topowatch.text import counted

SEPARATORS = ",;\t| "
MAX_TITLE_LINES = 100
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}

_DECORATION = re.compile(r"[-=+:|\s]*|```\w*|#.*", re.DOTALL)
_POINT_STYLE = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?")
_COMMA_STYLE = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?")
_DATE = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?)? ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)

Wanted = Mapping[str, Sequence[str]]
"""By column, the headings that it may have, in lower case and best first."""


class Table(NamedTuple):
    source: str
    separator: str
    headings: dict[str, str]
    """The heading that each column was found under. An absent column is not listed, here or in `columns`."""
    columns: dict[str, list[str]]
    lines: list[int]

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.source}, line {self.lines[row]}: {cause}")

    def numbers(self, column: str) -> list[float]:
        """NaN stands for a cell that is empty or says N/A."""
        cells = self.columns[column]
        with suppress(ValueError):
            return list(map(float, cells))
        if not any("," in cell for cell in cells):
            return self._converted(column, lambda cell: float(_ungrouped(cell)), "a number")
        style, group, decimal = self._number_style(column)

        def number(cell: str) -> float:
            if not style.fullmatch(digits := _ungrouped(cell)):
                raise ValueError(cell)
            return float(digits.replace(group, "").replace(decimal, "."))

        return self._converted(column, number, f"a number with {decimal!r} before the decimals, as the others are")

    def times(self, column: str) -> list[float]:
        """Unix seconds, from numbers or ISO dates. A date with no zone is in UTC."""
        with suppress(InputError):
            return self.numbers(column)
        return self._converted(column, unix_seconds, "Unix seconds or an ISO date such as 2026-01-31 14:00")

    def _number_style(self, column: str) -> tuple[re.Pattern[str], str, str]:
        """The first cell that only one style can read decides for the column."""
        cells = self.columns[column]
        for cell in map(_ungrouped, cells):
            point, comma = _POINT_STYLE.fullmatch(cell), _COMMA_STYLE.fullmatch(cell)
            if point and not comma:
                return _POINT_STYLE, ",", "."
            if comma and not point:
                return _COMMA_STYLE, ".", ","
        if self.separator == ";":
            return _COMMA_STYLE, ".", ","
        row = next(row for row, cell in enumerate(cells) if "," in cell)
        raise self.error(row, f"the comma in {cells[row][:40]!r} is ambiguous; write plain numbers, such as 1234.5")

    def _converted(self, column: str, convert: Callable[[str], float], what: str) -> list[float]:
        convert = cache(convert)
        values = []
        for row, cell in enumerate(self.columns[column]):
            try:
                values.append(math.nan if cell.lower() in MISSING else convert(cell))
            except ValueError:
                raise self.error(row, f"{self.headings[column]} {cell[:40]!r} is not {what}") from None
        return values


def read_table(text: str, source: str, required: Wanted, optional: Wanted | None = None) -> Table:
    """The wanted columns, stripped, under the first line that names all the required ones. `source` is for messages."""
    stream = io.StringIO(text)
    title_lines, separator, header = _find_header(stream, source, required)
    headings = {
        column: heading
        for column, choices in {**required, **(optional or {})}.items()
        if (heading := next((choice for choice in choices if choice in header), None))
    }
    if twice := [heading for heading in headings.values() if header.count(heading) > 1]:
        raise InputError(f"{source}, line {title_lines}: two columns are called {twice[0]}")
    places = [header.index(heading) for heading in headings.values()]
    cells: list[str] = []
    lines = []
    for line, row in _rows(stream, source, separator, header, title_lines):
        lines.append(line)
        # Names repeat on every row of a long file.
        cells += [sys.intern(row[place].strip()) for place in places]
    columns = {column: cells[n :: len(places)] for n, column in enumerate(headings)}
    return Table(source, separator, headings, columns, lines)


def _find_header(stream: io.StringIO, source: str, required: Wanted) -> tuple[int, str, list[str]]:
    closest = list(required.values())
    for number, line in enumerate(islice(stream, MAX_TITLE_LINES), 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                header = _as_header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
                absent = [choices for choices in required.values() if set(header).isdisjoint(choices)]
                if not absent:
                    return number, separator, header
                closest = min(closest, absent, key=len)
    names = "; ".join(" or ".join(choices) for choices in closest)
    raise InputError(f"{source}: no header line with the column{'s' * (len(closest) > 1)} {names}")


def _rows(
    stream: io.StringIO, source: str, separator: str, header: list[str], skipped: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    width = max(place for place, heading in enumerate(header, 1) if heading)
    try:
        for row in reader:
            first = row[0].strip().lower() if row else ""
            usual = len(row) == width and first[:1].isalnum() and first != header[0]
            if not usual:
                if _DECORATION.fullmatch("".join(row).strip()) or _as_header(row)[:width] == header[:width]:
                    continue
                if len(row) < width or any(cell.strip() for cell in row[len(header) :]):
                    hint = "; write decimals with a point" if separator == "," and len(row) > width else ""
                    raise csv.Error(f"{counted(len(row), 'cell')} under a header of {width}{hint}")
            yield skipped + reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{source}, line {skipped + reader.line_num}: {error}") from None


def _as_header(row: list[str]) -> list[str]:
    return [cell.lstrip("\ufeff#").strip().lower() for cell in row]


def _ungrouped(cell: str) -> str:
    """Without the spaces or apostrophes that some countries put between thousands."""
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", cell)


def unix_seconds(cell: str) -> float:
    found = _DATE.fullmatch(cell)
    if not found:
        return float(cell)
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    fraction, sign, hours, minutes = found.groups("0")[6:]
    offset = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
    return moment.timestamp() + float(fraction.replace(",", ".")) - offset
