"""Samples from a GPU vendor's matrices of copies. A GPU goes by its PCI address, since its number shifts."""

from collections.abc import Collection, Sequence

from topowatch.benchmarks import Result, ZeroResultError
from topowatch.errors import InputError
from topowatch.inventory import Vendor
from topowatch.wire import Sample
from topowatch_agent.probes.bench import Bench
from topowatch_agent.probes.rails import pcie_nominal


def whole_gpus(bench: Bench, vendor: Vendor) -> list[str]:
    """The addresses of the vendor's GPUs. None of them where one is partitioned: its parts are not comparable."""
    gpus = [gpu for gpu in bench.topology.gpus if gpu.vendor == vendor and not gpu.passthrough]
    return [] if any(gpu.partitioned for gpu in gpus) else [gpu.pci for gpu in gpus if gpu.pci]


def copy_samples(name: str, bench: Bench, results: Sequence[Result], order: Sequence[str]) -> list[Sample]:
    """A sample for each way between two GPUs, and between a GPU and the host's memory that is nearest to it.

    `order` lists the GPUs as the tool counts them.
    """
    addresses = _addresses(results, order)
    best: dict[tuple[str | None, str | None], float] = {}
    for row in (row for result in results for row in result.rows):
        source, target = addresses.get(row.source or ""), addresses.get(row.target or "")
        if row.gbps and source != target:
            best[source, target] = max(row.gbps, best.get((source, target), 0))
    if not best:
        raise InputError("no copy to or from a GPU was measured")
    _check_none_missing(bench, best.keys(), order)
    return [_sample(name, bench, source, target, gbps) for (source, target), gbps in best.items()]


def _check_none_missing(bench: Bench, ways: Collection[tuple[str | None, str | None]], order: Sequence[str]) -> None:
    """A copy that measured nothing has no row, and must not vanish among the good ones."""
    address = {gpu.name: gpu.pci for gpu in bench.topology.gpus if gpu.pci in order}
    direct = (p for p in bench.topology.paths if p.path_class == "direct-link" and p.a in address and p.b in address)
    between_gpus = [{address[path.a], address[path.b]} for path in direct] if any(map(all, ways)) else []
    with_host = [{gpu, None} for gpu in order] if not all(map(all, ways)) else []
    measured = {frozenset(way) for way in ways}
    if not measured.issuperset(map(frozenset, between_gpus + with_host)):
        raise ZeroResultError("a copy between a GPU and the host, or over a direct link, measured nothing")


def _addresses(results: Sequence[Result], order: Sequence[str]) -> dict[str, str]:
    ends = {end for result in results for row in result.rows for end in (row.source, row.target)}
    gpus = {end for end in ends if end and end.startswith("GPU")}
    printed = results[0].addresses
    if all(printed.get(gpu) in order for gpu in gpus):
        return printed
    counted = {f"GPU{index}": address for index, address in enumerate(order)}
    if gpus != counted.keys():
        raise InputError(f"it lists {len(gpus)} of {len(order)} GPUs, and does not say which")
    return counted


def _sample(name: str, bench: Bench, source: str | None, target: str | None, gbps: float) -> Sample:
    if source and target:
        return Sample(name, gbps, device=source, gpu=target, parameters="gpu-to-gpu")
    gpu, way = (source, "gpu-to-host") if source else (target, "host-to-gpu")
    return Sample(name, gbps, device=gpu, parameters=way, nominal=pcie_nominal(bench.tree.chain(gpu)))
