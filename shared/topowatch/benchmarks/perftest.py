"""perftest (`ib_write_bw`, `ib_read_lat` and the like): its tables, and the files of `--out_json`."""

import math
import re
from collections.abc import Iterable, Iterator

from topowatch.benchmarks.reading import NUMBER, broken_row, cell_value, refuse_failure, sections
from topowatch.benchmarks.result import GBPS_PER_MB, GBPS_PER_MIB, Result, Row
from topowatch.errors import InputError

MARK = r"#bytes\s+#iterations|\btest_info\b|\bMsgSize\b|Dual-port\s*:"
FAILURE = (
    r"Couldn't |Unable to |Failed to |Did not detect devices|state is Down|Unexpected CM event|unrecognized option"
    r"|IB device \S+ not found|exited with Error"
)
# Standard error is not buffered, so in a saved log these can stand above the rows that came before them.
_FAILURE_IN_TRAFFIC = (
    r"Completion with error|Failed status|Failed to (complete|exchange)|Can't produce a report|Error occurred while"
)

_VERB = r"RDMA_Write|RDMA_Read|Send|Atomic"
_SETTING = (
    rf"(?P<title>(?:{_VERB})[\w \t]{{0,60}}(?:BW|Latency)[ _\t]+(?:Multicast[ _])?Test)"
    r"|\bDevice\"?[ \t]*:[ \t]*\"?(?P<device>[\w.-]+)"
    r"|Number[ _\t]+of[ _\t]+qps\"?[ \t]*:[ \t]*\"?(?P<qps>\d{1,9})"
    r"|Mtu\"?[ \t]*:[ \t]*\"?(?P<mtu>\d{1,9})"
    r"|(?P<variant>Local|Remote) results"
)
_HEADER = r"#bytes[ \t]+#iterations(.*)"
_JSON_OBJECT = r"\"?[ \t]*:\s*\{([^{}]*\}?)"
_ROW = r"(?m)^[ \t]*\d{1,20}(?:[ \t]+\d.*|[ \t]*\Z)"
# What perftest calls MB/sec is MiB/s.
_GBPS_PER_UNIT = {"Gb/sec": 1, "MB/sec": GBPS_PER_MIB, "MiB/sec": GBPS_PER_MIB}


def parse(text: str) -> Iterator[Result]:
    refuse_failure(text, _FAILURE_IN_TRAFFIC)
    settings: dict[str, str] = {}
    position = 0
    for header, body in sections(text, _HEADER):
        for found in re.finditer(_SETTING, text[position : header.start()]):
            settings = ({} if found["title"] else settings) | _settings([found])
        position = header.end()
        yield _result(settings, tuple(_table_rows(header[1], body)))
    # A client that came too early fails to connect, and may be run again: only what follows the last table counts.
    refuse_failure(text, FAILURE, position)
    infos = iter(re.findall(rf"test_info{_JSON_OBJECT}", text))
    for results in re.findall(rf"\bresults{_JSON_OBJECT}", text):
        yield _result(_settings(re.finditer(_SETTING, next(infos, ""))), (_json_row(results),))


def _settings(matches: Iterable[re.Match[str]]) -> dict[str, str]:
    return {key: value for found in matches for key, value in found.groupdict().items() if value}


def _result(settings: dict[str, str], rows: tuple[Row, ...]) -> Result:
    title, variant = settings.get("title", ""), settings.get("variant", "").lower()
    verb = re.match(_VERB, title)
    return Result(
        test=verb[0].removeprefix("RDMA_").lower() if verb else "unknown",
        variant=variant or None,
        device=settings.get("device"),
        bidirectional="Bidirectional" in title and not variant,
        mtu=int(settings["mtu"]) if "mtu" in settings else None,
        qps=int(settings["qps"]) if "qps" in settings else None,
        rows=rows,
    )


def _table_rows(header: str, body: str) -> Iterator[Row]:
    columns = re.findall(r"(\w{1,20})\[([\w/]+)\]", header)
    names = [name for name, _ in columns]
    wanted = next((name for name in ("average", "t_typical", "t_avg") if name in names), None)
    if wanted is None:
        raise broken_row(f"#bytes #iterations{header}")
    index = names.index(wanted)
    unit = columns[index][1]
    if unit != "usec" and unit not in _GBPS_PER_UNIT:
        raise InputError(f"perftest has no unit {unit!r}")
    for line in re.findall(_ROW, body):
        words = line.split()
        # The column after the figure shows that the figure itself is whole.
        if len(words) < 2 + min(index + 2, len(columns)):
            raise broken_row(line)
        # A warning can follow the last column with no space between.
        size, value = int(words[0]), cell_value(re.sub(r"(?<=\d)[A-Z].*", "", words[2 + index]), line)
        yield Row(size, usec=value) if unit == "usec" else Row(size, value * _GBPS_PER_UNIT[unit])


def _json_row(results: str) -> Row:
    """Read by pattern, since before release 24.01 the file is not valid JSON."""
    pairs = re.findall(rf"\b(\w+)\"?[ \t]*:[ \t]*\"?({NUMBER})", results)
    fields = {key: float(value) for key, value in pairs}
    latency = fields.get("t_typical", fields.get("t_avg"))
    needed = {"MsgSize", "BW_average", "MsgRate"} if latency is None else {"MsgSize"}
    if not results.endswith("}") or needed - fields.keys():
        raise InputError("perftest's JSON is cut short: its results lack a size or a figure")
    size = int(fields["MsgSize"])
    if latency is not None:
        return Row(size, usec=latency)
    return Row(size, _in_gbps(fields["BW_average"], size * fields["MsgRate"] * GBPS_PER_MB))


def _in_gbps(average: float, implied_gbps: float) -> float:
    """The file names no unit. The two that it may use are 119 times apart, so a rough message rate tells which."""
    for gbps in (average, average * GBPS_PER_MIB):
        if not gbps or math.isclose(gbps, implied_gbps, rel_tol=0.75):
            return gbps
    raise InputError(f"perftest's JSON names no unit, and neither fits BW_average {average:g} to its MsgRate")
