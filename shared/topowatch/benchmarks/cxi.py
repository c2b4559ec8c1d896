"""`cxi_read_bw`, `cxi_write_bw` and their kin, for Slingshot adapters."""

import re
from collections.abc import Iterator

from topowatch.benchmarks.reading import broken_row, cell_value, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_MB, Result, Row

MARK = r"CXI\s+(?:RDMA\s+)?(\w+)\s+(?:Memory\s+Operation\s+)?Bandwidth\s+Test"
_ROW = r"(?m)^[ \t]*\d{1,20}(?:[ \t]+[\d-].*|[ \t]*\Z)"
_GBPS_PER_UNIT = {"MB/s": GBPS_PER_MB, "Gb/s": 1}


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"^[ \t]*Failed to |\(\) failed|event RC != RC_OK")
    for title, run in sections(text, MARK):
        header = re.search(r"BW\[(MB/s|Gb/s)\]", run)
        if not header:
            continue
        settings, table = run[: header.start()], run[header.end() :]
        device = re.search(r"Device\s*:\s*(\S+)", settings)
        yield Result(
            test=title[1].lower(),
            device=device[1] if device else None,
            bidirectional=bool(re.search(r"Bidirectional\s*:\s*Enabled", settings)),
            rows=tuple(_row(line, header[1]) for line in re.findall(_ROW, table)),
        )


def _row(line: str, unit: str) -> Row:
    words = line.split()
    if len(words) < 4:
        raise broken_row(line)
    return Row(int(words[0]), cell_value(words[2], line) * _GBPS_PER_UNIT[unit])
