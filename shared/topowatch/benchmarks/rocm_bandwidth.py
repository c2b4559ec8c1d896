"""AMD's rocm-bandwidth-test: its matrices of all pairs, and its sweep of one pair."""

import re
from collections import Counter
from collections.abc import Iterator

from topowatch.benchmarks.reading import broken_row, cell_value, numbered_matrix, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_GB, Result, Row

MARK = r"RocmBandwidthTest|directional\s+Benchmark\s+Result|bandwidth\s+GB/s\s+D/D"
# Release 1 prints "Bdirectional".
_TITLE = r"(Uni|Bi?)directional\s+(?:Benchmark\s+Result|(?P<matrix>copy\s+peak\s+bandwidth\s+GB/s)(?=\s+D/D))"
_DEVICE = r"(?m)^[ \t]*Device:[ \t]*(\d{1,6}),.*?(?:\b([0-9a-f]{2}):([0-9a-f]{1,2})\.([0-7]))?[ \t]{0,40}$"
_BYTES_PER_UNIT = {"Bytes": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, r"HSA Error|HSA_STATUS_ERROR|Memory access fault|\bFAIL\b")
    names, addresses = _devices(text)
    for title, body in sections(text, _TITLE):
        rows = _matrix_rows(body, names) if title["matrix"] else _sweep_rows(body, names)
        yield Result(test="copy", bidirectional=title[1] != "Uni", addresses=addresses, rows=tuple(rows))


def _devices(text: str) -> tuple[dict[int, str], dict[str, str]]:
    """The tool numbers CPUs and GPUs in one series, and prints a PCI address, less its domain, for a GPU alone.

    Older releases print none, and so do not tell which devices are GPUs.
    """
    names, addresses, seen = {}, {}, Counter[str]()
    for index, bus, device, function in dict.fromkeys(re.findall(_DEVICE, text)):
        kind = "GPU" if bus else "CPU"
        name = names[int(index)] = f"{kind}{seen[kind]}"
        seen[kind] += 1
        if bus:
            addresses[name] = f"0000:{bus}:{device:0>2}.{function}"
    if not addresses:
        return {}, {}
    differ_in_domain_only = len(set(addresses.values())) < len(addresses)
    return names, {} if differ_in_domain_only else addresses


def _name(index: int, names: dict[int, str]) -> str:
    return names.get(index, f"device{index}")


def _matrix_rows(body: str, names: dict[int, str]) -> Iterator[Row]:
    for row, column, value in numbered_matrix(body):
        yield Row(None, value * GBPS_PER_GB, source=_name(row, names), target=_name(column, names))


def _sweep_rows(body: str, names: dict[int, str]) -> Iterator[Row]:
    ends = {end: _name(int(index), names) for end, index in re.findall(r"(Src|Dst)\s+Device\s+Id:\s*(\d{1,6})", body)}
    for found in re.finditer(r"(?m)^[ \t]*(\d{1,20})[ \t]+(Bytes|[KMG]B)\b(.*)", body):
        figures = found[3].split()
        if len(figures) < 4:
            raise broken_row(found[0])
        size, average = int(found[1]) * _BYTES_PER_UNIT[found[2]], cell_value(figures[1], found[0])
        yield Row(size, average * GBPS_PER_GB, source=ends.get("Src"), target=ends.get("Dst"))
