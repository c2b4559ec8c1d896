"""The processes that hold GPUs, from nvidia-smi and from KFD."""

import logging
import os
from collections import defaultdict
from typing import NamedTuple

from topowatch.errors import InputError, TopowatchError
from topowatch.fields import pci_address
from topowatch.formats.sysfs.files import attribute, entries, integer, link_name
from topowatch.inventory import GPU_VENDORS, Inventory, Vendor
from topowatch.placement.drivers import amd_gpus
from topowatch_agent.host import Host
from topowatch_agent.jobs.processes import Processes

log = logging.getLogger(__name__)

MONITORS = frozenset(
    name[:15]  # all that the kernel keeps of a name
    for name in (
        "amd-metrics-exporter", "amd-smi", "dcgm-exporter", "gpuagent", "gpud", "nv-fabricmanager", "nv-hostengine",
        "nvidia-imex", "nvidia-persistenced", "nvidia-smi", "nvtop", "rdcd", "rocm-smi",
    )
)  # fmt: skip
_HOST_PID_NAMESPACE = "pid:[4026531836]"

Held = list[tuple[int | None, str]]


class Holder(NamedTuple):
    pid: int | None
    """None for whatever runs on a GPU whose processes are hidden."""
    gpus: frozenset[str]
    """PCI addresses."""


def gpu_holders(host: Host, inventory: Inventory) -> list[Holder] | None:
    """Monitoring daemons aside. None where it cannot be seen who holds the GPUs."""
    vendors = _vendors(inventory)
    if not vendors:
        return None if inventory.pci is None else []
    # The drivers know a process by its number on the host, which means another or none inside a container.
    if "intel" in vendors or link_name(host.root, "proc/self/ns/pid") not in (None, _HOST_PID_NAMESPACE):
        return None
    try:
        held = (_amd(host) if "amd" in vendors else []) + (_nvidia(host, inventory) if vendors != {"amd"} else [])
    except (TopowatchError, OSError) as error:
        log.info("cannot see who holds the GPUs: %s", error)
        return None
    gpus_of = defaultdict(set)
    for pid, address in held:
        if pid is not None:
            gpus_of[pid].add(address)
    processes = Processes(host.root)
    holders = [Holder(pid, frozenset(gpus)) for pid, gpus in gpus_of.items() if not _is_monitor(processes, pid)]
    return holders + [Holder(None, frozenset([address])) for pid, address in dict.fromkeys(held) if pid is None]


def _vendors(inventory: Inventory) -> set[Vendor | None]:
    functions = inventory.pci.functions if inventory.pci else ()
    ids = [function.id for function in functions if function.role == "gpu" and not function.passthrough]
    on_the_bus = {GPU_VENDORS.get(pci_id[:4]) for pci_id in ids if pci_id}
    return on_the_bus | {listing.vendor for listing in inventory.listings if listing.gpus and listing.vendor}


def _is_monitor(processes: Processes, pid: int) -> bool:
    process = processes.get(pid)
    return process is not None and process.name in MONITORS


def _nvidia(host: Host, inventory: Inventory) -> Held:
    query = ["nvidia-smi", "--query-compute-apps=pid,gpu_bus_id", "--format=csv,noheader,nounits"]
    held: Held = []
    for line in filter(str.strip, host.runner.run(query).stdout.splitlines()):
        pid, _, bus_id = (cell.strip() for cell in line.partition(","))
        if address := pci_address(bus_id):
            held.append((int(pid) if pid.isdecimal() else None, address))
        elif not line.startswith(("No running", "WARNING: infoROM")):
            raise InputError(f"nvidia-smi: {line!r} is not a process and its GPU")
    if os.geteuid():
        # Under MIG, only root is shown the processes.
        listed = (gpu for listing in inventory.listings if listing.vendor == "nvidia" for gpu in listing.gpus)
        held += [(None, gpu.pci) for gpu in listed if gpu.partitioned and gpu.pci]
    return held


def _amd(host: Host) -> Held:
    folder = host.root / "sys/class/kfd/kfd/proc"
    address_of = {gpu.kfd_id: gpu.pci for gpu in amd_gpus(str(host.root))}
    held: Held = []
    for pid in filter(str.isdecimal, os.listdir(folder)):
        # KFD lists every GPU under every process that has opened it. Only memory or a queue is use.
        process = folder / pid
        used = {name[5:] for name in entries(process) if name.startswith("vram_") and integer(process, name)}
        queues = (attribute(process, f"queues/{queue}/gpuid") for queue in entries(process / "queues"))
        for kfd_id in used.union(filter(None, queues)):
            if kfd_id not in address_of:
                raise InputError(f"KFD does not describe its GPU {kfd_id}")
            held.append((int(pid), address_of[kfd_id]))
    return held
