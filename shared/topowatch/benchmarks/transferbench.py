"""AMD's TransferBench: the matrices of its `p2p` preset, and the lines that it prints for single transfers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from topowatch.benchmarks.reading import NUMBER, broken_row, cell_value, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_GB, Result, Row

MARK = r"TransferBench v\d|SRC(?:\+EXE)?\\DST|Executor: [A-Z]{3} \d"
_END = r"([CG]PU)[ \t]+(\d{1,6})"
_TRANSFER = (
    rf"Transfer\s+\d+\s+({NUMBER})\s+GB/s\s+{NUMBER}\s+ms\s+(\d{{1,20}})\s+bytes\s+(\w+)\s+->\s+\S+\s+->\s+(\w+)"
)


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"\[ERROR\]|Encountered HIP error")
    text = re.sub("[|│]", " ", text)
    size = re.search(r"Bytes\s+Per\s+Direction\s+(\d{1,20})", text)
    for title, body in sections(text, r"(Uni|Bi)directional\s+copy\s+peak\s+bandwidth\s+GB/s\s+\["):
        both_ways = title[1] == "Bi"
        rows = _matrix_rows(body, "<->" if both_ways else "->", int(size[1]) if size else None)
        yield Result(test="p2p", bidirectional=both_ways, rows=tuple(rows))
    transfers = defaultdict(list)
    for rate, count, source, target in re.findall(_TRANSFER, text):
        row = Row(int(count), float(rate) * GBPS_PER_GB, source=_memory(source), target=_memory(target))
        transfers[source, target].append(row)
    for sweep in transfers.values():
        yield Result(test="transfer", rows=tuple(sweep))


def _matrix_rows(body: str, arrow: str, size: int | None) -> Iterator[Row]:
    header, _, table = body.partition("\\DST")[2].partition("\n")
    targets = [f"{kind}{int(index)}" for kind, index in re.findall(_END, header)]
    for found in re.finditer(rf"(?m)^[ \t]*{_END}[ \t]+{arrow}(.*)", table.partition("Averages")[0]):
        cells, source = found[3].split(), f"{found[1]}{int(found[2])}"
        if len(cells) != len(targets):
            raise broken_row(found[0])
        for target, cell in zip(targets, cells, strict=True):
            yield Row(size, cell_value(cell, found[0]) * GBPS_PER_GB, source=source, target=target)


def _memory(code: str) -> str:
    """`G0` and `C1` are plain GPU and host memory. Other kinds keep the tool's code."""
    return re.sub(r"^([CG])(\d+)$", r"\1PU\2", code)
