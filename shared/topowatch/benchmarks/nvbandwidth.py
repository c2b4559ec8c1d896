"""NVIDIA's nvbandwidth, as text or with `--json`."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from topowatch.benchmarks.reading import cell_value, json_documents, numbered_matrix, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_GB, Result, Row
from topowatch.errors import InputError
from topowatch.fields import pci_address

MARK = r"GPU\(column\)|\"nvbandwidth\"\s*:|nvbandwidth Version"
_UNIT = r"\((?:GB/s|ns)\)"
_TITLE = (
    rf"^[ \t]*Running[ \t]+(?:benchmark[ \t]+)?(?P<test>\w+)\.|^(?=.*{_UNIT}:?[ \t]*$)(?P<description>.*\(column\).*)"
)
_DEVICE = r"(?:Device |\")(\d{1,6}): [^\"\n]{0,100}\(([0-9A-Fa-f:]{5,14})\)"


class _Testcase(Struct):
    name: str
    status: str = ""
    error: str = ""
    bandwidth_description: str = ""
    bandwidth_matrix: list[list[str | float]] = []


class _Run(Struct):
    error: str | list[str] = ""
    testcases: list[_Testcase] = []


class _Document(Struct):
    nvbandwidth: _Run


def parse(text: str) -> Iterator[Result]:
    addresses = {f"GPU{index}": pci for index, bus in re.findall(_DEVICE, text) if (pci := pci_address(f"{bus}.0"))}
    return _from_json(text, addresses) if '"nvbandwidth"' in text else _from_text(text, addresses)


def _from_text(text: str, addresses: dict[str, str]) -> Iterator[Result]:
    refuse_failure(text, r"CUDA_ERROR_|cudaError|NVML_ERROR|^[ \t]*ERROR\b|ASSERT in expression")
    test = "unknown"
    for title, body in sections(text, _TITLE):
        if title["test"]:
            test = title["test"]
        else:
            yield _result(test, title["description"], numbered_matrix(body), addresses)


def _from_json(text: str, addresses: dict[str, str]) -> Iterator[Result]:
    for document in json_documents(text, _Document):
        run = document.nvbandwidth
        failed = (f"{case.name}: {case.error}" for case in run.testcases if case.error or case.status == "Error")
        if error := run.error or next(failed, None):
            raise InputError(f"the run ended in an error: {error!r:.160}")
        for case in run.testcases:
            cells = (
                (row, column, cell_value(str(cell), f"{case.name}: {cell}"))
                for row, line in enumerate(case.bandwidth_matrix)
                for column, cell in enumerate(line)
            )
            yield _result(case.name, case.bandwidth_description, cells, addresses)


def _result(test: str, description: str, cells: Iterable[tuple[int, int, float]], addresses: dict[str, str]) -> Result:
    row_kind = re.search(r"([CG]PU)\(row\)", description)
    # A two-way copy with the host is timed in one direction, which only the test's name tells.
    from_column = "_to_host" in test or bool(re.search(r"<-(?!>)|\(column\)\s*->", description))
    rows = []
    for row, column, value in cells:
        ends = (f"{row_kind[1]}{row}" if row_kind else None, f"GPU{column}")
        source, target = reversed(ends) if from_column else ends
        if not re.search(_UNIT, description):
            raise InputError(f"nvbandwidth's {test[:80]!r} names no known unit: {description[:120]!r}")
        gbps, usec = (None, value / 1000) if "(ns)" in description else (value * GBPS_PER_GB, None)
        rows.append(Row(None, gbps, usec, source, target))
    part = re.search(r"\b(Read\d|Write\d|Total)\b", description)
    return Result(
        test=test,
        variant=part[1].lower() if part else None,
        bidirectional="<->" in description and "(ns)" not in description,
        addresses=addresses,
        rows=tuple(rows),
    )
