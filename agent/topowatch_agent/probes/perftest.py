"""perftest in host memory: write, read and send bandwidth, and write latency."""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from topowatch.benchmarks import parse_results
from topowatch.formats.sysfs.files import attribute, entries
from topowatch.wire import Sample
from topowatch_agent.probes.bench import Bench, Run
from topowatch_agent.probes.rails import Rail

TOOLS = {"ib-write": "ib_write_bw", "ib-read": "ib_read_bw", "ib-send": "ib_send_bw", "ib-latency": "ib_write_lat"}
LISTEN_FLAG = "--bind_source_ip"


def plan(name: str, bench: Bench) -> Iterator[Run]:
    tool = TOOLS[name]
    if not bench.installed(tool):
        return
    for rail in verbs_rails(bench):
        nominal = None if name == "ib-latency" else rail.nominal(bench.tree.chain(rail.nic.pci))
        yield perftest_run(name, tool, bench, rail, nominal)
    # Of the verbs that perftest has for large messages, only read works on every EFA that has RDMA.
    if name == "ib-read" and "SRD" in bench.usage(tool):
        for rail in bench.active_rails("efa"):
            yield perftest_run(name, tool, bench, rail, None, options=("-c", "SRD", "-x", "0"))


def verbs_rails(bench: Bench) -> list[Rail]:
    """InfiniBand and RoCE. An iWARP adapter connects through rdma_cm alone, so it would only ever fail."""
    rails = bench.active_rails("infiniband", "ethernet")
    return [rail for rail in rails if "RNIC" not in (attribute(rail.folder(bench.host.root), "../../node_type") or "")]


def perftest_run(
    name: str,
    tool: str,
    bench: Bench,
    rail: Rail,
    nominal: float | None,
    *,
    options: tuple[str, ...] = (),
    gpu: str | None = None,
) -> Run:
    def read(text: str) -> list[Sample]:
        result = parse_results(text, "perftest")[-1]
        row = result.rows[-1]
        settings = {"size": row.bytes, "qps": result.qps, "mtu": result.mtu}
        parameters = " ".join(f"{key}={value}" for key, value in settings.items() if value)
        value, port = row.gbps or row.usec or 0, rail.port.number
        return [Sample(name, value, "gbps" if row.gbps else "usec", rail.nic.name, port, gpu, parameters, nominal)]

    # No --report_gbits: its two decimals are too coarse for a slow link.
    command = (tool, "-d", rail.nic.name, "-i", str(rail.port.number), "-F", *_load(tool, bench, rail), *options)
    gid = roce_gid(rail.folder(bench.host.root)) if rail.port.layer == "ethernet" else None
    return Run(
        probe=name,
        command=(*command, "-x", gid) if gid else command,
        read=read,
        label=rail.nic.name,
        rail=rail,
        # Not its forerunner --source_ip, which a raw Ethernet option of the same name hides, so that it binds nothing.
        listen_flag=LISTEN_FLAG if LISTEN_FLAG in bench.usage(tool) else None,
        nominal=nominal,
    )


def roce_gid(port: Path) -> str | None:
    """The index of the GID most likely to be routed: RoCE v2 before v1, and IPv4 before IPv6 before link-local."""
    ranks = {}
    for index in entries(port / "gids"):
        with suppress(ValueError):
            gid = ipaddress.IPv6Address(attribute(port, f"gids/{index}") or "")
            if int(gid) % 2**64:
                version = attribute(port, f"gid_attrs/types/{index}")
                ranks[index] = (version != "RoCE v2", not gid.ipv4_mapped, (gid.ipv4_mapped or gid).is_link_local)
    return min(ranks, key=ranks.__getitem__, default=None)


def _load(tool: str, bench: Bench, rail: Rail) -> tuple[str, ...]:
    if tool.endswith("_lat"):
        # Counted, not timed: a timed run gives a mean and no median.
        return ("-s", "8", "-n", "1000" if rail.nic.software else "20000")
    # A software device would take minutes to drain the queue that fills a real one.
    size = ("-s", "65536", "-t", "8") if rail.nic.software else ("-s", "1048576", "-q", "2")
    return (*size, "-D", str(bench.config.duration_seconds))
