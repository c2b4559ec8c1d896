"""The operator's own commands, read in any format that `topowatch bw` knows."""

from collections.abc import Iterator
from functools import partial

from topowatch.benchmarks import parse_results
from topowatch.fields import MAX_TEXT
from topowatch.wire import Sample
from topowatch_agent.probes.bench import Bench, Run
from topowatch_agent.probes.config import CustomProbe

NAME = "custom"


def plan(bench: Bench) -> Iterator[Run]:
    for probe in bench.config.custom:
        if bench.installed(probe.command[0]):
            yield Run(
                probe=NAME, command=probe.command, read=partial(_read, probe), label=probe.name, loads_any_port=True
            )


def _read(probe: CustomProbe, text: str) -> list[Sample]:
    """A sample for each table, or for each cell of a matrix. Of a sweep, the largest size counts."""
    samples = {}
    for result in parse_results(text, probe.format):
        for row in sorted(result.rows, key=lambda row: row.bytes or 0):
            ends = f"{row.source or ''}>{row.target or ''}".strip(">")
            words = (probe.name, result.test, result.variant, "both-ways" if result.bidirectional else None, ends)
            series = " ".join(filter(None, words))
            parameters = (f"{series} size={row.bytes}" if row.bytes else series)[:MAX_TEXT]
            value = row.gbps or row.usec or 0
            samples[series] = Sample(NAME, value, "gbps" if row.gbps else "usec", parameters=parameters)
    return list(samples.values())
