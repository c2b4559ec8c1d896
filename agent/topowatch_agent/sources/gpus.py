"""What the sources of all GPU vendors share."""

import os
import re

from msgspec.structs import replace

from topowatch.formats.sysfs.bus import matches
from topowatch.formats.sysfs.files import attribute
from topowatch.inventory import GPU_VENDORS, GpuListing, Inventory, Vendor
from topowatch.partitions import whole_gpus
from topowatch_agent.host import Host

_JOB_CGROUP = r"/job_[0-9]+|slurmstepd\.scope/(?!system)|pbs_jobs|/lsf/"
_CONTAINER_CGROUP = r"(?m)docker|kubepods|libpod|^0::/$"


def gpus_on_bus(known: Inventory, vendor: Vendor) -> set[str]:
    """The addresses of those that the vendor's driver should have."""
    functions = known.pci.functions if known.pci else ()
    gpus = (f for f in functions if f.role == "gpu" and not f.passthrough)
    return {gpu.address for gpu in gpus if gpu.id and GPU_VENDORS.get(gpu.id[:4]) == vendor}


def worth_asking(host: Host, known: Inventory, tool: str, vendor: Vendor) -> bool:
    """One image often serves all of a site's nodes, so a tool may be installed with none of its GPUs."""
    return bool(host.runner.which(tool)) and (known.pci is None or bool(gpus_on_bus(known, vendor)))


def may_hide_gpus(host: Host) -> bool:
    """Whether this process runs in a job or a container that need not have been given every GPU."""
    cgroup = attribute(host.root, "proc/self/cgroup") or ""
    given = os.environ.get("NVIDIA_VISIBLE_DEVICES")
    return bool(re.search(_JOB_CGROUP, cgroup) or (given != "all" and re.search(_CONTAINER_CGROUP, cgroup)))


def as_inventory(host: Host, known: Inventory, listing: GpuListing) -> Inventory:
    """A tool does not say when GPUs are hidden from it."""
    unlisted = gpus_on_bus(known, listing.vendor) - {gpu.pci for gpu in listing.gpus} if listing.vendor else set()
    hidden = (bool(unlisted) or known.pci is None) and may_hide_gpus(host)
    return Inventory(listings=(trimmed(host, replace(whole_gpus(listing), complete=not hidden)),))


def trimmed(host: Host, listing: GpuListing) -> GpuListing:
    """The listing as a report carries it: without excluded GPUs, nor the NICs and CPUs that sysfs tells better."""
    gpus = tuple(replace(gpu, cpus=None) for gpu in listing.gpus if not (gpu.pci and matches(gpu.pci, host.exclude)))
    names = {gpu.name for gpu in gpus}
    cells = tuple(cell for cell in listing.cells if cell.a in names and cell.b in names)
    return replace(listing, gpus=gpus, nics=(), cells=cells)
