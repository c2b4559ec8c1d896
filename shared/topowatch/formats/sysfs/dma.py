"""The settings that decide whether an adapter can reach GPU memory directly."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from topowatch.formats.sysfs.bus import function_folder
from topowatch.formats.sysfs.files import attribute, entries, just_booted
from topowatch.inventory import Adapter, DmaSettings, PciFunction, PciTree

_DMA_BUF_KERNEL = (5, 12)
"""The first that registers a dma-buf for RDMA."""
_PEER_MODULES = ("module/nvidia_peermem", "module/nv_peer_mem", "kernel/mm/memory_peers/amdkfd")


def read_dma(root: Path, tree: PciTree | None, adapters: Sequence[Adapter] | None) -> DmaSettings | None:
    devices = [f for f in (tree.functions if tree else ()) if f.role in ("gpu", "nic") and f.id and not f.passthrough]
    settings = DmaSettings(_iommu(root, devices), _peer_memory(root, adapters or ()))
    return None if settings == DmaSettings() else settings


def _iommu(root: Path, devices: Sequence[PciFunction]) -> Literal["off", "passthrough", "translated"] | None:
    types = {attribute(function_folder(root, device.address), "iommu_group/type") for device in devices}
    if types & {"DMA", "DMA-FQ"}:
        return "translated"
    if "identity" in types:
        return "passthrough"
    units = root / "sys/class/iommu"
    if not units.is_dir():
        return None
    if not entries(units):
        return "off"
    asked = set((attribute(root, "proc/cmdline") or "").split())
    return "passthrough" if asked & {"iommu=pt", "iommu.passthrough=1"} else None


def _peer_memory(root: Path, adapters: Sequence[Adapter]) -> Literal["module", "dma-buf", "none"] | None:
    if any(os.path.isdir(root / "sys" / module) for module in _PEER_MODULES):
        return "module"
    release = re.match(r"([0-9]+)\.([0-9]+)", attribute(root, "proc/sys/kernel/osrelease") or "")
    if not release or just_booted(root):
        return None
    nvidia = attribute(root, "proc/driver/nvidia/version")
    exports_dma_buf = "Open Kernel Module" in nvidia if nvidia else os.path.isdir(root / "sys/module/amdgpu")
    if exports_dma_buf:
        # An older kernel may have it from its distribution.
        return "dma-buf" if (int(release[1]), int(release[2])) >= _DMA_BUF_KERNEL else None
    # The Slingshot and EFA drivers call the GPU's driver themselves, and need no module.
    layers = {port.layer for adapter in adapters if not adapter.software for port in adapter.ports}
    return "none" if nvidia and layers and not layers & {"slingshot", "efa"} else None
