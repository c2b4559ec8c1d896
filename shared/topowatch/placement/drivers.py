"""The GPUs as their driver shows them to this very process, which a device cgroup or a container may confine."""

import os
import re

from msgspec import Struct

from topowatch.fields import address_order, pci_address
from topowatch.formats.sysfs.files import attribute, entries
from topowatch.formats.sysfs.kfd_node import NODES, gpu_address, properties


class DriverGpu(Struct, frozen=True):
    pci: str
    minor: int
    """The number of its device file."""
    uuid: str | None
    usable: bool
    kfd_id: str | None = None


def driver_gpus(root: str = "/") -> list[DriverGpu]:
    """In the order that CUDA (by PCI address) or ROCm (by KFD node) counts them. An AMD partition is one entry."""
    return _nvidia_gpus(root) + amd_gpus(root)


def _nvidia_gpus(root: str) -> list[DriverGpu]:
    folder = os.path.join(root, "proc/driver/nvidia/gpus")
    gpus = []
    for name in entries(folder):
        text = attribute(folder, f"{name}/information") or ""
        minor = re.search(r"^Device Minor:\s*([0-9]+)", text, re.MULTILINE)
        uuid = re.search(r"^GPU UUID:\s*(GPU-[0-9a-f-]+)$", text, re.MULTILINE)
        if minor and (address := pci_address(name)):
            usable = _may_open(root, f"dev/nvidia{minor[1]}")
            gpus.append(DriverGpu(address, int(minor[1]), uuid[1] if uuid else None, usable))
    return sorted(gpus, key=lambda gpu: address_order(gpu.pci))


def amd_gpus(root: str) -> list[DriverGpu]:
    folder = os.path.join(root, NODES)
    gpus = []
    for node in entries(folder):
        facts = properties(f"{folder}/{node}")
        if facts.get("simd_count"):
            minor = facts.get("drm_render_minor", 0)
            uuid = f"GPU-{facts['unique_id']:016x}" if facts.get("unique_id") else None
            usable = _may_open(root, f"dev/dri/renderD{minor}")
            gpus.append(DriverGpu(gpu_address(facts), minor, uuid, usable, attribute(folder, f"{node}/gpu_id")))
    return gpus


def _may_open(root: str, device_file: str) -> bool:
    # access(2) asks the device cgroup too, and unlike open(2) it does not wake the GPU.
    return os.access(os.path.join(root, device_file), os.R_OK | os.W_OK)
