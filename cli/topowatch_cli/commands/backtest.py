"""Run the collector's bandwidth detector over recorded measurements, and print a row as each alarm begins.

The input is a CSV with the columns node, probe, time, and gbps or value (or usec, for latency).
Two more are optional: cohort, and nominal (what the link should carry).
Times are Unix seconds or ISO dates, and are printed as Unix seconds.
"""

import argparse
import sys
from collections import Counter
from operator import itemgetter

from topowatch.drift.backtest import read_measurements, replay
from topowatch.drift.series import SEVERE_RUN
from topowatch.text import read_text
from topowatch_cli.csvout import print_csv
from topowatch_cli.output import add_json_flag, print_json

EXAMPLE = "topowatch backtest --input series.csv > alarms.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="FILE", help="the measurements; - is standard input")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    measurements, unit = read_measurements(read_text(args.input), args.input)
    lengths = Counter(map(itemgetter(1, 2), measurements))
    if short := sum(length < SEVERE_RUN for length in lengths.values()):
        note = f"{short:,} of {len(lengths):,} series have under {SEVERE_RUN} samples, too few to confirm any drop"
        print(f"topowatch: {note}", file=sys.stderr)
    onsets = replay(measurements, unit)
    if args.json:
        print_json({"alarms": list(onsets)})
    else:
        rows = ((o.node, o.probe, int(o.time) if o.time.is_integer() else o.time) for o in onsets)
        print_csv(("node", "probe", "time"), rows)
    return 0
