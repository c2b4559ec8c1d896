"""Joins what the sources said about each GPU and NIC into one device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec import Struct, structs

from topowatch.errors import InputError
from topowatch.fields import MAX_GPUS, MAX_NICS, MAX_NVSWITCHES
from topowatch.inventory import GPU_VENDORS, Adapter, Cell, GpuListing, Inventory, ListedGpu, Vendor
from topowatch.pcitree import Tree
from topowatch.topology import Device, Gpu, Nic

_BESIDE = ("PIX", "PXB", "PHB", "NODE")
StructT = TypeVar("StructT", bound=Struct)


def filled(first: StructT | None, later: StructT) -> StructT:
    """The first, with its gaps filled from the later."""
    if first is None:
        return later
    gaps = [name for name in first.__struct_fields__ if getattr(first, name) in (None, "")]
    return structs.replace(first, **{name: getattr(later, name) for name in gaps})


class Devices:
    def __init__(self, inventory: Inventory, tree: Tree) -> None:
        self._inventory, self._tree = inventory, tree
        self._numa_nodes = {node.id: node for node in inventory.processors.numa_nodes} if inventory.processors else {}
        self._listed: dict[str, ListedGpu] = {}
        self._vendors: dict[str, Vendor | None] = {}
        self._name_at: dict[str, str] = {}
        self.cells: dict[tuple[str, str], Cell] = {}
        self.surveyed: list[frozenset[str]] = []
        """Sets of GPUs among which a tool looked for direct links."""
        for listing in inventory.listings:
            self._take(listing)
        self.gpus = tuple(self._gpu(listed) for listed in [*self._listed.values(), *self._unlisted()])
        self.nics = tuple(self._nic(adapter) for adapter in self._adapters())
        self.switches = tuple(
            Device(**self._place(address, address, None)) for address in tree.functions if tree.is_switch(address)
        )
        self._check_counts()

    def _check_counts(self) -> None:
        """Each section is bounded, but they can name different devices, and the pairs grow with the square."""
        roles = Counter(function.role for function in self._tree.functions.values())
        for count, limit, what in (
            (len(self.gpus), MAX_GPUS, "GPUs"),
            (max(len(self.nics), roles["nic"]), MAX_NICS, "NICs"),
            (roles["nvswitch"], MAX_NVSWITCHES, "NVSwitches"),
        ):
            if count > limit:
                raise InputError(f"{count:,} {what} are more than the {limit} that a node may have")

    def _take(self, listing: GpuListing) -> None:
        names = {}
        for gpu in listing.gpus:
            name = names[gpu.name] = self._name_for(gpu)
            merged = filled(self._listed.get(name), structs.replace(gpu, name=name))
            self._listed[name] = structs.replace(merged, partitioned=merged.partitioned or gpu.partitioned)
            self._vendors[name] = self._vendors.get(name) or listing.vendor
            if gpu.pci:
                self._name_at[gpu.pci] = name
        for cell in listing.cells:
            ends = names.get(cell.a, cell.a), names.get(cell.b, cell.b)
            self.cells[ends] = filled(self.cells.get(ends), cell)
        if listing.sees_direct_links:
            self.surveyed.append(frozenset(names.values()))

    def _name_for(self, gpu: ListedGpu) -> str:
        if not gpu.pci:
            return gpu.name
        namesake = self._listed.get(gpu.name)
        return self._name_at.get(gpu.pci) or (gpu.pci if namesake and namesake.pci else gpu.name)

    def _unlisted(self) -> list[ListedGpu]:
        """GPUs that only the tree shows. Beside listed ones they have no index, and go by their address."""
        addresses = [a for a, f in self._tree.functions.items() if f.role == "gpu" and a not in self._name_at]
        return [ListedGpu(a if self._listed else f"GPU{index}", a) for index, a in enumerate(addresses)]

    def _adapters(self) -> Iterable[Adapter]:
        adapters = {adapter.name: adapter for adapter in self._inventory.adapters or ()}
        for listing in self._inventory.listings:
            adapters |= {name: Adapter(name) for name in listing.nics if name not in adapters}
        return (adapter for name, adapter in adapters.items() if name not in self._listed)

    def _gpu(self, listed: ListedGpu) -> Gpu:
        place = self._place(listed.name, listed.pci, listed.numa)
        vendor = self._vendors.get(listed.name) or GPU_VENDORS.get((place["pci_id"] or "")[:4])
        asked = vendor and any(one.complete and one.vendor == vendor for one in self._inventory.listings)
        hidden = place["passthrough"] or listed.pci in self._tree.excluded
        place["cpus"] = place["cpus"] or listed.cpus
        return Gpu(
            **place,
            vendor=vendor,
            model=listed.model,
            memory_mib=listed.memory_mib,
            compute_units=listed.compute_units,
            partitioned=listed.partitioned,
            links=listed.links,
            link_gbps=listed.link_gbps,
            fabric=listed.fabric,
            listed=True if listed.name in self._listed else False if asked and not hidden else None,
        )

    def _nic(self, adapter: Adapter) -> Nic:
        numa = self._numa_beside(adapter.name) if adapter.numa is None else adapter.numa
        place = self._place(adapter.name, adapter.pci, numa)
        return Nic(**place, ports=adapter.ports, software=adapter.software, gpudirect=adapter.gpudirect)

    def _numa_beside(self, nic: str) -> int | None:
        """A matrix gives a NIC no NUMA node, but does say which GPUs share it."""
        nodes = {gpu.numa for gpu in self.gpus if (cell := self.cells.get((gpu.name, nic))) and cell.code in _BESIDE}
        return nodes.pop() if len(nodes) == 1 else None

    def _place(self, name: str, address: str | None, numa: int | None) -> dict[str, Any]:
        function = self._tree.functions.get(address or "")
        if function and function.numa is not None:
            numa = function.numa
        node = None if numa is None else self._numa_nodes.get(numa)
        processors = self._inventory.processors
        return {
            "name": name,
            "slot": self._tree.slot(function.address) if function else name,
            "pci": address,
            "pci_id": function and function.id,
            "numa": numa,
            "socket": 0 if processors and len(processors.sockets) == 1 else node and node.socket,
            "cpus": node and node.cpus,
            "switch": function and self._tree.switch_above(function.address),
            "link": function and function.link,
            "passthrough": bool(function and function.passthrough),
        }
