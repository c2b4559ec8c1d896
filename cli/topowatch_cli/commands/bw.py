"""Read a bandwidth benchmark's output, and show it in Gb/s and GB/s with the size at which it saturates."""

import argparse

from topowatch.benchmarks import FORMATS, Result, Row, parse_results
from topowatch.benchmarks.result import GBPS_PER_GB, SATURATION_SHARE
from topowatch.errors import InputError
from topowatch.text import read_text
from topowatch_cli.output import add_json_flag, print_json, print_line, print_table

EXAMPLE = """topowatch bw --input samples/ib_write_bw_synthetic.txt
nvbandwidth -t host_to_device_memcpy_ce | topowatch bw --input - --report gbytes"""

UNITS = {"gbits": {"Gb/s": 1}, "gbytes": {"GB/s": GBPS_PER_GB}, "both": {"Gb/s": 1, "GB/s": GBPS_PER_GB}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", required=True, metavar="FILE", help=f"output of {', '.join(FORMATS)}; - is standard input"
    )
    parser.add_argument("--report", choices=UNITS, default="both", help="the units to show (default: both)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    name = "standard input" if args.input == "-" else args.input
    text = read_text(args.input)
    try:
        results = parse_results(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if args.json:
        print_json({"results": results})
        return 0
    print_line(f"Read {name}")
    for result in results:
        print()
        print_result(result, UNITS[args.report])
    return 0


def print_result(result: Result, units: dict[str, int]) -> None:
    details = [
        result.variant,
        result.device,
        "bidirectional" if result.bidirectional else None,
        f"MTU {result.mtu}" if result.mtu else None,
        f"QPs {result.qps}" if result.qps else None,
    ]
    print_line((f"{result.format} {result.test}", "bold"), *(f", {detail}" for detail in details if detail))
    table = [cells(row, units) for row in result.rows]
    header = [title for title in table[0] if any(line[title] for line in table)]
    print_table(header, ([line[title] or "-" for title in header] for line in table), right=range(len(header)))
    if result.saturation_bytes:
        best = max(row.gbps or 0 for row in result.rows)
        peak = " = ".join(f"{figure(best / divisor)} {unit}" for unit, divisor in units.items())
        print_line(f"Peak {peak}; reaches {SATURATION_SHARE:.0%} of it at {result.saturation_bytes:,} bytes")


def cells(row: Row, units: dict[str, int]) -> dict[str, str | None]:
    return {
        "from": row.source,
        "to": row.target,
        "bytes": f"{row.bytes:,}" if row.bytes else None,
        **{unit: figure(row.gbps / divisor) if row.gbps else None for unit, divisor in units.items()},
        "usec": figure(row.usec) if row.usec else None,
    }


def figure(value: float) -> str:
    """Two decimals, and more where those would show a measurement as zero."""
    return f"{value:.2f}" if value >= 0.1 else f"{value:.6f}"
