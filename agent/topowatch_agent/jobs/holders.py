"""The processes that hold GPUs, from nvidia-smi, KFD and i915."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from topowatch.errors import InputError, TopowatchError
from topowatch.fields import pci_address
from topowatch.formats.sysfs.bus import function_folder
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
        "nvidia-imex", "nvidia-persistenced", "nvidia-smi", "nvtop", "rdcd", "rocm-smi", "xpu-smi", "xpumd",
    )
)  # fmt: skip
_DISPLAY_DRIVERS = ("nouveau", "radeon")
_HOST_PID_NAMESPACE = "pid:[4026531836]"

Held = list[tuple[int | None, str]]


class Holder(NamedTuple):
    pid: int | None
    """None for whatever runs on a GPU whose processes are hidden."""
    gpus: frozenset[str]
    """PCI addresses."""


def gpu_holders(host: Host, inventory: Inventory) -> list[Holder] | None:
    """Monitoring daemons aside. None where it cannot be seen who holds the GPUs."""
    vendors = _vendors_by_address(host, inventory)
    if not vendors:
        return None if inventory.pci is None else []
    # The drivers know a process by its number on the host, which means another or none inside a container.
    if link_name(host.root, "proc/self/ns/pid") not in (None, _HOST_PID_NAMESPACE):
        return None
    try:
        held = _held(host, inventory, vendors)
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


def _vendors_by_address(host: Host, inventory: Inventory) -> dict[str, Vendor | None]:
    """Of the GPUs that a job here could hold."""
    on_the_bus = {
        function.address: GPU_VENDORS.get(function.id[:4])
        for function in (inventory.pci.functions if inventory.pci else ())
        if function.role == "gpu" and function.id and not function.passthrough
        if link_name(function_folder(host.root, function.address), "driver") not in _DISPLAY_DRIVERS
    }
    return on_the_bus | {gpu.pci: listing.vendor for listing in inventory.listings for gpu in listing.gpus if gpu.pci}


def _held(host: Host, inventory: Inventory, vendors: dict[str, Vendor | None]) -> Held:
    held = [use for address, vendor in vendors.items() if vendor == "intel" for use in _intel(host, address)]
    if "amd" in vendors.values():
        held += _amd(host)
    if set(vendors.values()) - {"amd", "intel"}:
        held += _nvidia(host, inventory)
    return held


def _is_monitor(processes: Processes, pid: int) -> bool:
    process = processes.get(pid)
    return process is not None and process.name in MONITORS


def _nvidia(host: Host, inventory: Inventory) -> Held:
    listings = [listing for listing in inventory.listings if listing.vendor == "nvidia"]
    if not all(listing.complete for listing in listings):
        raise InputError("nvidia-smi is shown only some of them")
    query = ["nvidia-smi", "--query-compute-apps=pid,gpu_bus_id", "--format=csv,noheader,nounits"]
    held: Held = []
    for line in filter(str.strip, host.runner.run(query).stdout.splitlines()):
        pid, _, bus_id = (cell.strip() for cell in line.partition(","))
        if address := pci_address(bus_id):
            held.append((int(pid) if pid.isdecimal() else None, address))
        elif not line.startswith(("No running", "WARNING: infoROM")):
            raise InputError(f"nvidia-smi: {line!r} is not a process and its GPU")
    # Under MIG, one permission shows a GPU's memory and its processes. Without it, the list is silently empty.
    gpus = (gpu for listing in listings for gpu in listing.gpus)
    return held + [(None, gpu.pci) for gpu in gpus if gpu.partitioned and gpu.pci and gpu.memory_mib is None]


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


def _intel(host: Host, address: str) -> Held:
    """What `xpu-smi ps` reads. Intel's own build of i915 has it; the kernel's i915 and xe do not."""
    clients = next(Path(function_folder(host.root, address)).glob("drm/card*/clients"), None)
    if clients is None:
        raise InputError(f"the driver of {address} does not list its clients")
    # A client that has closed the GPU reads <PID>.
    pids = (attribute(clients / client, "pid") or "" for client in entries(clients))
    return [(int(pid), address) for pid in pids if pid.isdecimal()]
