"""nccl-tests and rccl-tests: the bus bandwidth of each size, out of place and in place."""

import re
from collections.abc import Iterator

from topowatch.benchmarks.reading import NUMBER, broken_row, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_GB, Result, Row
from topowatch.errors import InputError

MARK = r"algbw\s+busbw|nThread\s+\d+\s+nGpus|Test NCCL failure"
_FIRST_COLUMNS = r"\b(?:size[ \t]+count|bytes[ \t]+N)"
_TITLE = rf"Collective test starting:[ \t]*(?P<test>\w+)|{_FIRST_COLUMNS}[ \t]+type\b(?P<columns>.*)"
# With NCCL_DEBUG set, the library's lines land in the middle of rows.
_HOST = r"(?:^[\w.-]{1,253}|[0-9a-f]{12}|[A-Za-z][\w.-]{0,252})"
_LOG_LINE = rf"(?m)(?:\[[\d :.-]{{19,30}}\] )?{_HOST}:\d+:\d+ \[\d+\] NCCL INFO.*\n|NCCL version \d.*\n"
_ROW_START = r"(?m)^[ \t]*(\d{1,20})[ \t]+\d+[ \t]+[a-z].*"
_FIGURES = rf"[ \t]{NUMBER}[ \t]+\d+\.\d+[ \t]+(\d+\.\d+|N/A)[ \t]+(N/A|{NUMBER})(?!\S)"
_ITERATION_TIMES = r"(?:[ \t]+\S+){4}"
_PLACES = ("out-of-place", "in-place")


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"Test (NCCL |CUDA |HIP )?(failure|timeout)|Out of bounds values.{0,30}FAILED")
    test = "collective"
    for title, body in sections(text, _TITLE):
        if title["test"]:
            test = title["test"].removesuffix("_perf")
            continue
        places = _PLACES if title["columns"].count("busbw") > 1 else _PLACES[1:]
        lines = re.finditer(_ROW_START, re.sub(_LOG_LINE, " ", body))
        table = [_rows(line, title["columns"]) for line in lines]
        for place, rows in zip(places, zip(*table, strict=True), strict=False):
            yield Result(test=test, variant=place, rows=rows)


def _rows(line: re.Match[str], columns: str) -> list[Row]:
    figures = re.findall(_FIGURES + (_ITERATION_TIMES if "i_min" in columns else ""), line[0])
    if len(figures) != columns.count("busbw"):
        raise broken_row(line[0])
    if "#wrong" in columns and any(wrong not in ("0", "N/A") for _, wrong in figures):
        raise InputError(f"the run ended in an error: it computed wrong values at {line[1]} bytes")
    return [Row(int(line[1]), float(busbw.replace("N/A", "0")) * GBPS_PER_GB) for busbw, _ in figures]
