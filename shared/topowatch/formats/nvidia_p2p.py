"""`nvidia-smi topo -p2p r`."""

import re

from topowatch.errors import InputError
from topowatch.formats.matrix import read_rows, split_lines

_STATUSES = {"OK": True, "CNS": False, "GNS": False, "TNS": False, "NS": False, "DR": False}


def parse_p2p(text: str) -> dict[tuple[str, str], bool | None]:
    """Whether each GPU can reach each other's memory. None where the tool does not know."""
    lines = split_lines(text)
    for position, line in enumerate(lines):
        if all(re.fullmatch("GPU[0-9]+", word) for word in line.words):
            rows = read_rows(line, line.words, lines[position + 1 :], diagonal=("X",))
            return {(a, b): _STATUSES.get(status) for a, row in rows.items() for b, status in row.cells.items()}
    raise InputError("no `nvidia-smi topo -p2p` matrix found")
