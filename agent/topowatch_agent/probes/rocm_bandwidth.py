"""AMD's rocm-bandwidth-test: one-way copies between the host and each GPU, and between GPUs."""

from collections.abc import Iterator

from topowatch.benchmarks import parse_results
from topowatch.placement.drivers import amd_gpus
from topowatch_agent.probes.bench import EVERY_GPU, Bench, Run
from topowatch_agent.probes.copies import copy_samples, whole_gpus

TOOL = "rocm-bandwidth-test"


def plan(name: str, bench: Bench) -> Iterator[Run]:
    # ROCm 7 gives the name to another program: a set of plugins around TransferBench, with other options.
    if whole_gpus(bench, "amd") and bench.installed(TOOL) and "plugin" not in bench.usage(TOOL):
        order = [gpu.pci for gpu in amd_gpus(str(bench.host.root))]
        yield Run(
            probe=name,
            command=(TOOL, "-a"),
            read=lambda text: copy_samples(name, bench, parse_results(text, TOOL), order),
            env=EVERY_GPU,
        )
