"""iperf3, as text or with `--json`: what the receiver got over the whole run, all streams together."""

import re
from collections.abc import Iterator

from msgspec import Struct

from topowatch.benchmarks.reading import NUMBER, json_documents, refuse_failure, sections
from topowatch.benchmarks.result import Result, Row
from topowatch.errors import InputError

_JSON_MARK = r"\"intervals\"\s*:"
MARK = rf"\[\s*ID\](?:\[Role\])?\s+Interval|iperf3: (?:error|interrupt)|{_JSON_MARK}"
_RECEIVED = (
    rf"\[[ \t]*(?P<stream>\d+|SUM)\](?:\[(?P<role>[TR]X)-[CS]\])?[ \t]+\S+[ \t]+sec[ \t]+\S+[ \t]+\w+[ \t]+"
    rf"(?P<rate>{NUMBER})[ \t]+(?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec\b.*receiver"
)


class _Sum(Struct):
    bits_per_second: float
    lost_percent: float = 0


class _End(Struct):
    sum: _Sum | None = None
    sum_received: _Sum | None = None
    sum_received_bidir_reverse: _Sum | None = None


class _Settings(Struct):
    protocol: str = "TCP"


class _Start(Struct):
    test_start: _Settings | None = None


class _Document(Struct):
    start: _Start
    end: _End
    error: str = ""


def parse(text: str) -> Iterator[Result]:
    if re.search(_JSON_MARK, text):
        return map(_from_json, json_documents(text, _Document))
    refuse_failure(text, r"iperf3: (error|interrupt|the client has)")
    return (_from_table(title[0], body) for title, body in sections(text, r"\[[ \t]*ID\].*"))


def _from_table(header: str, body: str) -> Result:
    # The line of a direction's sum comes after those of its streams, and so replaces them.
    received = list(re.finditer(_RECEIVED, body))
    lines = {found["role"]: found for found in received}
    if len(received) > len(lines) and any(line["stream"] != "SUM" for line in lines.values()):
        raise InputError("iperf3's summary is cut short: it has several streams and not their sum")
    if len(lines) < 2 and "Role" in header and lines:
        raise InputError("iperf3's summary has only one of the two directions; give the client's whole output")
    return _result("udp" if "Jitter" in header else "tcp", [_bits_per_second(line) for line in lines.values()])


def _bits_per_second(line: re.Match[str]) -> float:
    power = " KMGT".index(line["prefix"] or " ")
    return float(line["rate"]) * float(1000**power if line["unit"] == "bits" else 8 * 1024**power)


def _from_json(document: _Document) -> Result:
    if document.error:
        raise InputError(f"the run ended in an error: {document.error!r:.160}")
    end = document.end
    rates = [part.bits_per_second for part in (end.sum_received, end.sum_received_bidir_reverse) if part]
    if end.sum and not rates:  # UDP before iperf 3.11, where only the sender's rate is given
        rates = [end.sum.bits_per_second * (1 - end.sum.lost_percent / 100)]
    return _result((document.start.test_start or _Settings()).protocol.lower(), rates)


def _result(protocol: str, rates: list[float]) -> Result:
    """A two-way run with a direction at zero has measured nothing."""
    gbps = sum(rates) / 1e9 if all(rates) else 0
    return Result(test=protocol, bidirectional=len(rates) > 1, rows=(Row(None, gbps),) if rates else ())
