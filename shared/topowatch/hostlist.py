"""Lists of host names: ranges such as `gpu[001-512]`, files, and what `sinfo` prints."""

import math
import re
from collections.abc import Iterable

from topowatch.errors import InputError
from topowatch.text import plain

MAX_HOSTS = 500_000
_RANGE = r"\d{1,18}(?:-\d{1,18}(?:/\d{1,18})?)?"
_PATTERN = re.compile(rf"(?![.-])(?:[\w.-]|\[{_RANGE}(?:,{_RANGE})*\])+", re.ASCII)
_WORD = re.compile(r"(?:[^\s,;\[]|\[[^\[\]]*\]|\[)+")
_NO_HOSTS = re.compile(
    r"#|```|~~~|CLUSTER: |(?:\[[^\]]*@[^\]]*\]|\S*)[$#%>](?: |$)|.*:$|\w{3} \w{3} +\d+ \d\d:\d\d:\d\d"
)
"""A comment, a code fence, sinfo's cluster line, a prompt, a title, or the date above `sinfo -l`."""
_HOST_COLUMNS = ("NODELIST", "HOSTNAMES")
_AVAILABILITY = ("up", "down", "drain", "inact")


def expand(text: str) -> list[str]:
    """The hosts of names and ranges that commas or white space separate, each once and in the order given."""
    return _expanded(_patterns(text))


def parse_hosts(text: str) -> list[str]:
    """The hosts in a file of names and ranges, an MPI host file, or sinfo's output."""
    patterns: list[str] = []
    header: list[str] = []
    barred = False
    for number, raw in enumerate(plain(text).splitlines(), 1):
        line = raw.strip()
        cells = (line if header else line.partition("#")[0]).replace("|", " ").split()
        if not cells or _NO_HOSTS.match(line):
            continue
        if any(title in cells for title in _HOST_COLUMNS):
            barred = "|" in line
            header = _between_bars(line) if barred else cells
            continue
        try:
            cells = _between_bars(line) if barred else cells
            patterns += _patterns(_under(header, cells) if header else _without_header(cells))
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    if not patterns:
        raise InputError("it names no host")
    return _expanded(patterns)


def fold(hosts: Iterable[str]) -> str:
    """Distinct hosts as ranges over their last number. NodeSet folds over every number, which takes quadratic time."""
    from ClusterShell.RangeSet import RangeSet

    by_shape: dict[str, list[str]] = {}
    for host in hosts:
        found = re.fullmatch(r"(.*\D|)(\d{1,8})(\D*)", host)
        by_shape.setdefault(f"{found[1]}*{found[3]}" if found else host, []).append(found[2] if found else "")
    return ",".join(
        shape.replace("*", numbers[0] if len(numbers) == 1 else f"[{RangeSet(','.join(numbers))}]")
        for shape, numbers in by_shape.items()
    )


def _between_bars(line: str) -> list[str]:
    """Such a cell may be empty or hold spaces, as in `sinfo -o %all`."""
    return [cell.strip() for cell in line.split("|")]


def _under(header: list[str], cells: list[str]) -> str:
    column = next(header.index(title) for title in _HOST_COLUMNS if title in header)
    if header[0] == "REASON":
        # A reason has any number of words.
        column += len(cells) - len(header)
    elif column == len(header) - 1 and len(cells) > 1:
        # `sinfo -l` leaves RESERVATION blank, and a partition with no nodes has the state n/a and no list.
        return "" if cells[-1] == "n/a" else cells[-1]
    return cells[column] if 0 <= column < len(cells) else ""


def _without_header(cells: list[str]) -> str:
    if len(cells) > 2 and cells[1] in _AVAILABILITY:
        return "" if cells[-1] == "n/a" else cells[-1]
    if len(cells) > 1 and (cells[1].isdigit() or "=" in cells[1]):
        return cells[0]
    return " ".join(cells)


def _patterns(text: str) -> list[str]:
    """NodeSet would read `@`, `*`, `!`, `&` and `^` as groups and operators, so they are refused here."""
    words = _WORD.findall(text)
    for word in words:
        if not _PATTERN.fullmatch(word):
            raise InputError(f"{word[:60]!r} is not a host name or a range such as gpu[001-016]")
    return words


def _expanded(patterns: list[str]) -> list[str]:
    distinct = dict.fromkeys(patterns)
    # NodeSet holds every number of a range, so a slip of the finger could fill the memory.
    if sum(map(_size, distinct)) > MAX_HOSTS:
        raise InputError(f"the host list names over {MAX_HOSTS:,} hosts")
    return list(dict.fromkeys(host for word in distinct for host in (_hosts_of(word) if "[" in word else [word])))


def _size(pattern: str) -> int:
    def width(part: str) -> int:
        ends = part.partition("/")[0].split("-")
        return abs(int(ends[-1]) - int(ends[0])) + 1

    return math.prod(sum(map(width, ranges.split(","))) for ranges in re.findall(r"\[(.*?)\]", pattern))


def _hosts_of(pattern: str) -> list[str]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(pattern, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise InputError(f"{pattern[:60]!r} is not a range such as gpu[001-016]: {error}") from None
