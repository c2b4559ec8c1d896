"""NVIDIA's nvbandwidth: copies between the host and each GPU, and between GPUs."""

from collections.abc import Iterator

from topowatch.benchmarks import parse_results
from topowatch.fields import address_order
from topowatch_agent.probes.bench import EVERY_GPU, Bench, Run
from topowatch_agent.probes.copies import copy_samples, whole_gpus

TOOL = "nvbandwidth"
TESTS = ("host_to_device_memcpy_ce", "device_to_host_memcpy_ce", "device_to_device_memcpy_write_ce")


def plan(name: str, bench: Bench) -> Iterator[Run]:
    order = sorted(whole_gpus(bench, "nvidia"), key=address_order)
    if order and bench.installed(TOOL):
        yield Run(
            probe=name,
            command=(TOOL, "-t", *TESTS),
            read=lambda text: copy_samples(name, bench, parse_results(text, "nvbandwidth"), order),
            env=EVERY_GPU,
        )
