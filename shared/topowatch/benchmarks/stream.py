"""STREAM, the benchmark of host memory: the best rate of each kernel."""

import re
from collections.abc import Iterator

from topowatch.benchmarks.reading import broken_row, cell_value, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_MB, Result, Row

_HEADER = r"Function\s+(?:Best\s+Rate\s+MB/s|Rate\s+\(MB/s\))"
MARK = rf"{_HEADER}|STREAM version"


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"Failed Validation")
    for _, table in sections(text, _HEADER):
        for found in re.finditer(r"(?m)^[ \t]*(Copy|Scale|Add|Triad):(.*)", table):
            figures = found[2].split()
            if len(figures) < 4:
                raise broken_row(found[0])
            yield Result(test=found[1].lower(), rows=(Row(None, cell_value(figures[0], found[0]) * GBPS_PER_MB),))
