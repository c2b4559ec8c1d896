"""What rocm-smi and amd-smi share: a table for each property of a pair of GPUs, as text or as JSON."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from typing import Literal

from topowatch.errors import InputError
from topowatch.formats.matrix import Line, link_codes, read_rows, whole_number
from topowatch.inventory import Cell, GpuListing, ListedGpu
from topowatch.partitions import marked
from topowatch.text import plain

Property = Literal["type", "weight", "bandwidth", "access"]
Tables = dict[Property, dict[tuple[str, str], str]]

_ACCESS = {"ENABLED": True, "True": True, "DISABLED": False, "False": False}
_DIAGONAL = ("0", "SELF", "N/A", *_ACCESS)


def find_json(text: str) -> object:
    """The JSON object or list of objects that starts a line, whatever stands around it. None where there is none."""
    text = plain(text)
    start = re.search(r'^[ \t\ufeff]*((?:\[\s*)?\{\s*")', text, re.MULTILINE)
    try:
        return json.JSONDecoder().raw_decode(text, start.start(1))[0] if start else None
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: the JSON is cut short or damaged: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply or holds too long a number") from None


def read_tables(
    lines: list[Line], title: str, properties: Mapping[str, Property], is_label: Callable[[str], object]
) -> tuple[list[str], Tables]:
    """The labels of the link type table, and the tables. `title` matches every heading, and its group names it."""
    headings = [(at, found[1]) for at, line in enumerate(lines) if (found := re.search(title, " ".join(line.words)))]
    gpus: list[str] = []
    tables: Tables = {}
    for index, (start, name) in enumerate(headings):
        if not (kind := properties.get(name.lower())):
            continue
        end = headings[index + 1][0] if index + 1 < len(headings) else len(lines)
        body = [line for line in lines[start + 1 : end] if any(map(is_label, line.words))]
        if not body:
            raise lines[start].error(f"cut short: the {name.lower()} table is empty")
        labels = list(filter(is_label, body[0].words))
        rows = read_rows(body[0], labels, body[1:], _DIAGONAL)
        if kind == "type":
            gpus, table = labels, {(a, b): code for a, b, code in link_codes(rows)}
            if cut := next((a for (a, _), code in table.items() if code in ("X", "XG", "XGM", "P", "PC", "PCI")), None):
                raise rows[cut].line.error(f"cut short in the row of {cut}")
        else:
            table = {(a, b): cell for a, row in rows.items() for b, cell in row.cells.items()}
        if tables.setdefault(kind, table) != table:
            raise lines[start].error(f"a second {name.lower()} table that differs; give one capture at a time")
    return gpus, tables


def build_listing(tool: str, gpus: Sequence[ListedGpu], tables: Tables) -> GpuListing:
    """The tables are keyed by the GPUs' names, and a pair may stand in one direction only."""
    if not gpus or ("type" not in tables and len(gpus) > 1):
        command = "rocm-smi --showtopo" if tool == "rocm-smi" else "amd-smi topology"
        raise InputError(f"no link type table: this is cut short, or is not the whole output of `{command}`")
    cells = tuple(_cell(a.name, b.name, tables) for a, b in permutations(gpus, 2))
    return marked(GpuListing(tool, "amd", tuple(gpus), cells=cells))


def _cell(a: str, b: str, tables: Tables) -> Cell:
    values = {kind: table.get((a, b), table.get((b, a), "")) for kind, table in tables.items()}
    if not values["type"]:
        raise InputError(f"cut short: no link type from {a} to {b}")
    # The least bandwidth is one link's and the most is all links', in MB/s.
    least, _, most = values.get("bandwidth", "").partition("-")
    one_link, all_links = (whole_number(least), whole_number(most)) if values["type"] == "XGMI" else (None, None)
    return Cell(
        a,
        b,
        values["type"],
        links=all_links // one_link if one_link and all_links else None,
        weight=whole_number(values.get("weight")),
        gbps=all_links * 8 / 1000 if all_links else None,
        p2p=_ACCESS.get(values.get("access", "")),
    )
