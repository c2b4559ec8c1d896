"""`cxi_write_bw` and `cxi_read_bw` in host memory, for Slingshot adapters."""

from collections.abc import Iterator
from functools import partial

from topowatch.benchmarks import parse_results
from topowatch.wire import Sample
from topowatch_agent.probes.bench import Bench, Run
from topowatch_agent.probes.rails import Rail

TOOLS = {"cxi-write": "cxi_write_bw", "cxi-read": "cxi_read_bw"}


def plan(name: str, bench: Bench) -> Iterator[Run]:
    tool = TOOLS[name]
    for rail in bench.active_rails("slingshot") if bench.installed(tool) else ():
        nominal = rail.nominal(bench.tree.chain(rail.nic.pci))
        yield Run(
            probe=name,
            command=(tool, "-d", rail.nic.name, "-s", "1048576", "-D", str(bench.config.duration_seconds)),
            read=partial(_read, name, rail, nominal),
            label=rail.nic.name,
            rail=rail,
            nominal=nominal,
        )


def _read(name: str, rail: Rail, nominal: float | None, text: str) -> list[Sample]:
    row = parse_results(text, "cxi")[-1].rows[-1]
    port, parameters = rail.port.number, f"size={row.bytes}"
    return [Sample(name, row.gbps or 0, device=rail.nic.name, port=port, parameters=parameters, nominal=nominal)]
