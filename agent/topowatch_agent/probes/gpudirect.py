"""`ib_write_bw` in the memory of each adapter's nearest GPU."""

from collections.abc import Iterator
from dataclasses import replace

from topowatch.placement.drivers import amd_gpus
from topowatch.topology import RANK, Gpu
from topowatch_agent.probes.bench import EVERY_GPU, Bench, Run
from topowatch_agent.probes.perftest import perftest_run, verbs_rails

TOOL = "ib_write_bw"


def plan(name: str, bench: Bench) -> Iterator[Run]:
    gpus = [gpu for gpu in bench.topology.gpus if gpu.pci and not gpu.passthrough and not gpu.partitioned]
    if not gpus or not bench.installed(TOOL):
        return
    for rail in verbs_rails(bench):
        paths = {gpu.name: bench.topology.path(gpu.name, rail.nic.name).path_class for gpu in gpus}
        gpu = min(gpus, key=lambda gpu: (RANK[paths[gpu.name]], gpu.slot))
        if not rail.nic.software and (options := _memory_options(bench, gpu)):
            # Through a host bridge, peer traffic is as fast as the CPU's design makes it, which nothing states.
            switched = paths[gpu.name] == "pcie-switch"
            nominal = rail.nominal(bench.tree.between(gpu.pci, rail.nic.pci)) if switched else None
            yield replace(perftest_run(name, TOOL, bench, rail, nominal, options=options, gpu=gpu.pci), env=EVERY_GPU)


def _memory_options(bench: Bench, gpu: Gpu) -> tuple[str, ...]:
    """Empty where this perftest was built without the GPU's runtime."""
    usage = bench.usage(TOOL)
    amd = [known.pci for known in amd_gpus(str(bench.host.root)) if known.usable]
    if gpu.vendor == "nvidia" and "--use_cuda_bus_id" in usage:
        memory, dma_buf = f"--use_cuda_bus_id={gpu.pci}", "--use_cuda_dmabuf"
    elif gpu.pci in amd and "--use_rocm" in usage:
        memory, dma_buf = f"--use_rocm={amd.index(gpu.pci)}", "--use_rocm_dmabuf"
    else:
        return ()
    needs_dma_buf = bench.inventory.dma and bench.inventory.dma.peer_memory == "dma-buf"
    return (memory, dma_buf) if needs_dma_buf and dma_buf in usage else (memory,)
