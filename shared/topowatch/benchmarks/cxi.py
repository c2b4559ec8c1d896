"""`cxi_read_bw`, `cxi_write_bw` and `cxi_send_bw`, for Slingshot adapters."""

import re
from collections.abc import Iterator

from topowatch.benchmarks.reading import broken_row, cell_value, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_MB, Result, Row

MARK = r"CXI\s+(?:RDMA\s+)?(\w+)\s+Bandwidth\s+Test"


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"^[ \t]*Failed to |\(\) failed|event RC != RC_OK")
    for title, run in sections(text, MARK):
        settings, _, table = run.partition("BW[MB/s]")
        device = re.search(r"Device\s*:\s*(\S+)", settings)
        yield Result(
            test=title[1].lower(),
            device=device[1] if device else None,
            bidirectional=bool(re.search(r"Bidirectional\s*:\s*Enabled", settings)),
            rows=tuple(map(_row, re.findall(r"(?m)^[ \t]*\d{1,20}(?:[ \t]+[\d-].*|[ \t]*\Z)", table))),
        )


def _row(line: str) -> Row:
    words = line.split()
    if len(words) < 4:
        raise broken_row(line)
    return Row(int(words[0]), cell_value(words[2], line) * GBPS_PER_MB)
