"""`nvidia-smi topo -m`."""

import re
from collections.abc import Iterator
from itertools import takewhile

from topowatch.errors import InputError
from topowatch.formats.matrix import Line, Row, cpu_list, link_codes, read_rows, split_lines, whole_number
from topowatch.inventory import Cell, GpuListing, ListedGpu

_GPU = re.compile(r"GPU[0-9]+")
_P2P_STATUSES = {"OK", "CNS", "GNS", "TNS", "NS", "U", "DR"}
_MAX_HEADER_LINES = 4
_TOOL_ERROR = r"(NVIDIA-SMI (has failed|couldn't find)|Failed to (run topology|initialize NVML)|Unable to determine).*"


def parse_listing(text: str) -> GpuListing:
    lines = split_lines(text)
    starts = list(_matrix_starts(lines))
    if not starts:
        raise _no_matrix(text, lines)
    ends = [header for header, _ in starts[1:]] + [len(lines)]
    found = {
        lines[header].number: listing
        for (header, first_row), end in zip(starts, ends, strict=True)
        if (listing := _listing(lines[header:first_row], lines[first_row:end]))
    }
    if not found:
        raise InputError("this is peer-to-peer status, which has no link types; use `nvidia-smi topo -m`")
    whole = {number: listing for number, listing in found.items() if listing.sees_direct_links} or found
    first, *others = whole
    for number in others:
        if whole[number] != whole[first]:
            raise InputError(f"line {number}: a second matrix that differs from line {first}'s; give one at a time")
    return whole[first]


def _matrix_starts(lines: list[Line]) -> Iterator[tuple[int, int]]:
    """The positions of each header, which a terminal may have wrapped, and of the first row below it."""
    for position, line in enumerate(lines):
        if not _is_first_row(line):
            continue
        label = _first_gpu(line)
        above = range(position - 1, max(position - _MAX_HEADER_LINES, 0) - 1, -1)
        header = next((index for index in above if _first_gpu(lines[index]) == label), None)
        if header is not None and not _is_first_row(lines[header]):
            yield header, position


def _is_first_row(line: Line) -> bool:
    label = _first_gpu(line)
    return label is not None and line.words[line.words.index(label) + 1 :][:1] == ["X"]


def _first_gpu(line: Line) -> str | None:
    return next(filter(_GPU.fullmatch, line.words), None)


def _no_matrix(text: str, lines: list[Line]) -> InputError:
    if failure := re.search(_TOOL_ERROR, text):
        return InputError(f"nvidia-smi printed an error, not a matrix: {failure[0].strip()[:100]}")
    for line in lines:
        if _first_gpu(line) and ("X" in line.words or "Affinity" in line.words):
            return line.error("cut short: a matrix needs its header and all its rows")
    return InputError("no `nvidia-smi topo -m` matrix found")


def _listing(header: list[Line], below: list[Line]) -> GpuListing | None:
    """None for a `topo -p2p` matrix, which has the same shape."""
    labels, trailing_columns = _columns(header, below[0])
    rows = read_rows(header[0], labels, below, diagonal=("X",))
    codes = [(a, b, code) for a, b, code in link_codes(rows) if _GPU.fullmatch(a)]
    if not trailing_columns and codes and all(code in _P2P_STATUSES for _, _, code in codes):
        return None
    gpus = {label: row for label, row in rows.items() if _GPU.fullmatch(label)}
    last = rows[labels[-1]]
    if labels[-1] in gpus and last.line is below[-1] and rows[labels[0]].rest and not last.rest:
        raise last.line.error(f"cut short in the row of {labels[-1]}")
    names = _nic_names([label for label in labels if label not in gpus], below)
    explained = {word for line in below if "=" in line.words for word in line.words[: line.words.index("=")]}
    # `topo -mp` hides NVLinks, and only its legend says so.
    pcie_only = "PIX" in explained and "NV#" not in explained and not any(c.startswith("NV") for _, _, c in codes)
    return GpuListing(
        tool="nvidia-smi",
        vendor="nvidia",
        gpus=tuple(_gpu(label, row, trailing_columns) for label, row in gpus.items()),
        nics=tuple(names.values()),
        cells=tuple(Cell(a, names.get(b, b), code) for a, b, code in codes),
        sees_direct_links=not pcie_only,
    )


def _columns(header: list[Line], first_row: Line) -> tuple[list[str], int]:
    """The devices' labels, and how many columns follow them."""
    label = _first_gpu(first_row) or ""
    prefix = set(first_row.words[: first_row.words.index(label)])
    words = [word for line in header for word in line.words if word.strip("-:") and word not in prefix]
    words = words[words.index(label) :]
    labels = list(takewhile(lambda word: word != "CPU", words))
    for word in labels:
        if re.search(r".(CPU$|GPU[0-9]|NIC[0-9]|mlx[45]_)", word):
            raise header[0].error(f"cells run together in {word[:40]!r}; save the output to a file, do not copy it")
    return labels, words.count("Affinity") + words.count("ID")


def _gpu(label: str, row: Row, trailing_columns: int) -> ListedGpu:
    cpus, numa = [*row.rest, "", ""][:2]
    if len(row.rest) < trailing_columns and cpus.isdigit():  # the CPU column is empty
        cpus, numa = "", cpus
    return ListedGpu(label, numa=whole_number(numa) if trailing_columns != 1 else None, cpus=cpu_list(cpus))


def _nic_names(labels: list[str], below: list[Line]) -> dict[str, str]:
    """Old drivers label a NIC with its name; newer ones number it and add a legend."""
    legend = {line.words[-2]: line.words[-1] for line in reversed(below) if len(line.words) > 1}
    names = {label: legend.get(f"{label}:", label) for label in labels}
    if len(set(names.values())) < len(names):
        raise InputError("the NIC legend gives two NICs one name: it is cut short or damaged")
    return names
