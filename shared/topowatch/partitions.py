"""AMD's tools list each compute partition as a GPU. The PCI tree, and so the fleet, knows only whole ones."""

from msgspec.structs import replace

from topowatch.inventory import GpuListing, ListedGpu

WEIGHT_INSIDE_ONE_GPU = 13


def marked(listing: GpuListing) -> GpuListing:
    """The listing with `partitioned` set on each partition."""
    parts = {name for group in _groups(listing) if len(group) > 1 for name in group}
    return replace(listing, gpus=tuple(replace(g, partitioned=True) if g.name in parts else g for g in listing.gpus))


def whole_gpus(listing: GpuListing) -> GpuListing:
    """The listing in which a GPU's first partition stands for all."""
    dropped = {name for group in _groups(listing) for name in group[1:]}
    return replace(
        listing,
        gpus=tuple(gpu for gpu in marked(listing).gpus if gpu.name not in dropped),
        cells=tuple(cell for cell in listing.cells if dropped.isdisjoint((cell.a, cell.b))),
    )


def _groups(listing: GpuListing) -> list[list[str]]:
    """The names that belong to each physical GPU."""
    weights = {(cell.a, cell.b): cell.weight for cell in listing.cells}
    groups: dict[ListedGpu, list[str]] = {}
    for gpu in listing.gpus:
        first = next((other for other in groups if _is_one_gpu(other, gpu, weights.get((other.name, gpu.name)))), gpu)
        groups.setdefault(first, []).append(gpu.name)
    return list(groups.values())


def _is_one_gpu(a: ListedGpu, b: ListedGpu, weight: int | None) -> bool:
    """The addresses of a GPU's partitions differ at most in the function."""
    if weight:
        return weight == WEIGHT_INSIDE_ONE_GPU
    return bool(a.pci and b.pci and a.pci[:-1] == b.pci[:-1])
