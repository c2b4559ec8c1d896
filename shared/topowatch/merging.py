"""Several inputs as one node. Inputs that cannot be shown to fit are refused, never guessed at."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from topowatch.errors import InputError
from topowatch.fields import address_order
from topowatch.inventory import GPU_VENDORS, GpuListing, Inventory, PciFunction, Vendor
from topowatch.partitions import whole_gpus
from topowatch.text import counted


class Source(NamedTuple):
    name: str
    format: str
    inventory: Inventory


def merge(sources: Sequence[Source]) -> Inventory:
    """Each section comes from the first source that has it, and the GPU listings from all."""
    if len(sources) < 2:
        return sources[0].inventory if sources else Inventory()
    first_of: dict[str, Source] = {}
    for source in sources:
        first = first_of.setdefault(source.format, source)
        if first.inventory != source.inventory:
            raise InputError(
                f"{first.name} and {source.name} differ; inputs describe one node (see `topowatch compare`)"
            )
    sections = {
        section: value
        for source in reversed(first_of.values())
        for section, value in asdict(source.inventory).items()
        if value is not None
    }
    listings = [
        _fitted(whole_gpus(listing), source, sources)
        for source in first_of.values()
        for listing in source.inventory.listings
    ]
    # A PCIe code must not hide a direct link, and a vendor's tool names the GPUs as its users know them.
    listings.sort(key=lambda listing: (not listing.sees_direct_links, not listing.tool.endswith("-smi")))
    return replace(Inventory(**sections), listings=tuple(listings))


def of_vendor(inventory: Inventory, vendor: Vendor | None) -> Inventory:
    """Without the other vendors' GPUs."""
    if vendor is None:
        return inventory
    listings = tuple(listing for listing in inventory.listings if listing.vendor in (None, vendor))
    tree = inventory.pci
    foreign = {gpu.pci for listing in inventory.listings if listing not in listings for gpu in listing.gpus}
    if tree:
        kept = [f for f in tree.functions if f.role != "gpu" or (_is_gpu_of(f, vendor) and f.address not in foreign)]
        tree = replace(tree, functions=tuple(kept))
    return replace(inventory, pci=tree, listings=listings)


def _is_gpu_of(function: PciFunction, vendor: Vendor | None) -> bool:
    known = GPU_VENDORS.get((function.id or "")[:4])
    return function.role == "gpu" and (vendor is None or known in (None, vendor))


def _fitted(listing: GpuListing, owner: Source, sources: Sequence[Source]) -> GpuListing:
    """The listing with its GPUs at the addresses of the first source that has any."""
    listing = _addressed_by_dump(listing, sources)
    for source in sources:
        if source.inventory.pci:
            gpus = [f for f in source.inventory.pci.functions if _is_gpu_of(f, listing.vendor) and not f.passthrough]
            return listing if source is owner else _joined(listing, {f.address: f.numa for f in gpus}, owner, source)
    for source in sources:
        for other in map(whole_gpus, source.inventory.listings):
            if addresses := {gpu.pci: gpu.numa for gpu in other.gpus if gpu.pci and other.vendor == listing.vendor}:
                return _joined(listing, addresses, owner, source)
    if any(other.vendor != listing.vendor for source in sources for other in source.inventory.listings):
        raise InputError("captures of different vendors can be joined only through a sysfs tree or an XML file")
    return listing


def _addressed_by_dump(listing: GpuListing, sources: Sequence[Source]) -> GpuListing:
    """An NCCL dump holds the address of each of the vendor tool's numbers, which need not follow address order."""
    for other in (other for source in sources for other in source.inventory.listings):
        if other.tool == "nccl-xml" and other.sees_direct_links and other.vendor == listing.vendor:
            addresses = {gpu.name: gpu.pci for gpu in other.gpus}
            if addresses.keys() == {gpu.name for gpu in listing.gpus if not gpu.pci}:
                return replace(listing, gpus=tuple(replace(g, pci=g.pci or addresses[g.name]) for g in listing.gpus))
    return listing


def _joined(listing: GpuListing, numa_at: Mapping[str, int | None], owner: Source, other: Source) -> GpuListing:
    misfit = f"{owner.name} and {other.name} do not fit together"
    if all(gpu.pci for gpu in listing.gpus):
        if stray := next((gpu.pci for gpu in listing.gpus if gpu.pci not in numa_at), None):
            raise InputError(f"{misfit}: only the first has a GPU at {stray}")
        return listing
    if len(listing.gpus) != len(numa_at):
        raise InputError(f"{misfit}: {counted(len(listing.gpus), 'GPU')} with no address against {len(numa_at)}")
    gpus = []
    for gpu, address in zip(listing.gpus, sorted(numa_at, key=address_order), strict=True):
        if None not in (gpu.numa, numa_at[address]) and gpu.numa != numa_at[address]:
            raise InputError(
                f"{misfit}: in address order {gpu.name} is {address}, "
                f"but one is on NUMA node {gpu.numa} and the other on {numa_at[address]}"
            )
        gpus.append(replace(gpu, pci=address))
    return replace(listing, gpus=tuple(gpus))
