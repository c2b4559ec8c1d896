"""Reads the output of bandwidth benchmarks.

A format is a module with `MARK`, a pattern that only its tool prints, and `parse(text)`, which yields results.
"""

import math
import re

from msgspec.structs import replace

from topowatch.benchmarks import cxi, iperf3, nccl_tests, nvbandwidth, perftest, rocm_bandwidth, stream, transferbench
from topowatch.benchmarks.reading import refuse_failure
from topowatch.benchmarks.result import Result, Row, ZeroResultError, saturation_bytes
from topowatch.errors import InputError
from topowatch.text import plain

__all__ = ["FORMATS", "Result", "Row", "ZeroResultError", "parse_results"]

FORMATS = {
    "perftest": perftest,
    "cxi": cxi,
    "nvbandwidth": nvbandwidth,
    "rocm-bandwidth-test": rocm_bandwidth,
    "transferbench": transferbench,
    "nccl-tests": nccl_tests,
    "iperf3": iperf3,
    "stream": stream,
}
_LINE_TAGS = (
    r"^(?:> ?)+",  # quoted in a mail or an issue
    r"\[(?:[\w.-]{1,99}@)?\d+,\d+\]<std(?:out|err)>:",  # mpirun --tag-output, also in the middle of a line
    r"^[ \t]*\d{1,6}:(?= |$)",  # srun --label
    r"^\[\d{1,6}\] (?![ \t]*[\d.]+-[\d.]+[ \t]+sec)",  # mpiexec -l, but no stream of iperf3
    r"^[a-z][\w.-]{0,62}\d\d: ",  # pdsh and clush
    r"^\d{4}-\d\d-\d\dT[\d:.]+Z ",  # kubectl logs --timestamps
)


def parse_results(text: str, format: str | None = None) -> list[Result]:
    """Every table that holds a measurement. Without a format, the text itself tells which tools printed it.

    Raises `ZeroResultError` where all figures are zero, and `InputError` for a failed or unreadable run.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"no benchmark format {format!r}; there are {', '.join(FORMATS)}")
    text = re.sub("|".join(_LINE_TAGS), "", plain(text).replace("\r\n", "\n"), flags=re.MULTILINE)
    names = [format] if format else [name for name, module in FORMATS.items() if re.search(module.MARK, text)]
    tables = [(name, result) for name in names for result in FORMATS[name].parse(text) if result.rows]
    if not tables:
        refuse_failure(text, perftest.FAILURE)
        raise InputError(
            f"this {names[0]} output has no result rows: it is cut short, or from the end that prints none"
            if names
            else f"no table of results from {', '.join(FORMATS)}; include the lines above the figures"
        )
    results = [
        replace(result, format=name, rows=rows, saturation_bytes=saturation_bytes(rows))
        for name, result in tables
        if (rows := tuple(row for row in result.rows if 0 < (row.gbps or row.usec or 0) < math.inf))
    ]
    if not results:
        raise ZeroResultError("the run measured nothing: every figure is zero")
    return results
