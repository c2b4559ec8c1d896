"""Synthetic nodes, drivers and job processes for the placement tests."""

from itertools import combinations

from support.machine_tree import put
from topowatch.classify import classify
from topowatch.cpulist import format_cpulist
from topowatch.inventory import (
    Adapter,
    Cell,
    GpuListing,
    Inventory,
    ListedGpu,
    NumaNode,
    Port,
    Processors,
)


def address(gpu):
    return f"0000:{0x10 + gpu:02x}:00.0"


def bridges(a, b):
    return 4 if a // 2 == b // 2 else 0


def inventory(gpus=8, links=bridges, numa_cpus=None, vendor="nvidia", nics=None, **listed):
    """Two sockets, with the GPUs dealt evenly over their NUMA nodes, and by default a NIC on each of those."""
    numa_cpus = numa_cpus or [range(4 * n, 4 * n + 4) for n in range(4)]
    half = len(numa_cpus) // 2
    nodes = tuple(NumaNode(n, format_cpulist(cpus), n // half, len(cpus)) for n, cpus in enumerate(numa_cpus))
    sockets = tuple(format_cpulist(c for cpus in part for c in cpus) for part in (numa_cpus[:half], numa_cpus[half:]))
    numa = [gpu * len(nodes) // gpus for gpu in range(gpus)]
    nics = [nic(f"mlx5_{node.id}", node.id) for node in nodes] if nics is None else nics
    listing = GpuListing(
        "synthetic",
        vendor,
        tuple(ListedGpu(f"GPU{g}", address(g), numa[g], **listed.get(f"gpu{g}", {})) for g in range(gpus)),
        tuple(adapter.name for adapter in nics),
        (
            *(Cell(f"GPU{a}", f"GPU{b}", _code(links(a, b))) for a, b in combinations(range(gpus), 2)),
            *(Cell(f"GPU{gpu}", adapter.name, "SYS") for gpu in range(gpus) for adapter in nics),
        ),
    )
    return Inventory(processors=Processors(sockets, nodes), adapters=tuple(nics), listings=(listing,))


def _code(links):
    return links if isinstance(links, str) else f"NV{links}" if links else "SYS"


def topology(*args, **options):
    return classify(inventory(*args, **options), judge=False)


def nic(name, numa, gbps=400, layer="infiniband", state="active"):
    return Adapter(name, numa=numa, ports=(Port(1, state, gbps, layer),))


def names(*gpus):
    return tuple(f"GPU{gpu}" for gpu in gpus)


def nvidia_driver(root, usable, minors=range(8)):
    for gpu, minor in enumerate(minors):
        text = f"Model: \t\t Example\nGPU UUID: \t GPU-{gpu}abc0000-1111-2222\nDevice Minor: \t {minor}"
        put(root, {f"proc/driver/nvidia/gpus/{address(gpu)}/information": text})
        put(root, {f"dev/nvidia{minor}": ""} if gpu in usable else {})
    return str(root)


def amd_driver(root, order, usable=range(8)):
    """`order` holds the GPU of each KFD node; one that stands twice is partitioned."""
    nodes = "sys/class/kfd/kfd/topology/nodes"
    put(root, {f"{nodes}/0/properties": "cpu_cores_count 8\nsimd_count 0"})
    (root / "sys/class/kfd/kfd/proc").mkdir()
    for node, gpu in enumerate(order, 1):
        location = (0x10 + gpu) << 8 | order[: node - 1].count(gpu)
        facts = f"simd_count 8\nlocation_id {location}\ndrm_render_minor {127 + node}\nunique_id {0xA0 + gpu}"
        put(root, {f"{nodes}/{node}/properties": facts, f"{nodes}/{node}/gpu_id": 5000 + node})
        put(root, {f"dev/dri/renderD{127 + node}": ""} if gpu in usable else {})
    return str(root)


def slurm_cgroup(job):
    return f"0::/system.slice/larkspur-042_slurmstepd.scope/job_{job}/step_0/user/task_0"


def process(root, pid, *threads, name="python3", parent=1, cgroup="0::/user.slice", title="python3\0train.py"):
    """Each of `threads` is the list of CPUs that one may use."""
    put(root / f"proc/{pid}", {"status": f"Name:\t{name}\nPPid:\t{parent}", "cgroup": cgroup, "cmdline": title})
    for thread, cpus in enumerate(threads, pid):
        put(root / f"proc/{pid}/task/{thread}", {"status": f"Name:\t{name}\nCpus_allowed_list:\t{cpus}"})
