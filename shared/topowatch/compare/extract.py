"""Which facts of a classified node go on its sheet. What is left out here can never be drift."""

from collections.abc import Iterator

from topowatch.compare.sheet import DEVICE, MACHINE, Contents, Facts, Label, Sheet, pair
from topowatch.inventory import Inventory
from topowatch.pcitree import Tree, card_of
from topowatch.problem import Value, signature_of
from topowatch.topology import RANK, Topology

Stated = Iterator[tuple[str, dict[str, Value | None]]]


def sheet_of(inventory: Inventory, topology: Topology) -> Sheet:
    tree = Tree(inventory.pci)
    facts: Facts = {}
    parts = _machine(inventory), _tree(inventory, tree), _gpus(topology), _nics(inventory, tree), _pairs(tree, topology)
    for part in parts:
        for subject, values in part:
            if known := {name: value for name, value in values.items() if value is not None}:
                facts.setdefault(subject, {}).update(known)
    virtual = bool(inventory.machine and inventory.machine.virtual)
    return Sheet(Contents(facts, _labels(tree, topology), inventory.pci.roots if inventory.pci else None, virtual))


def _machine(inventory: Inventory) -> Stated:
    if processors := inventory.processors:
        yield MACHINE, {"sockets": len(processors.sockets) or None, "numa-nodes": len(processors.numa_nodes) or None}
    if dma := inventory.dma:
        # A module and dma-buf do the same job, so a move from one to the other is no change.
        yield MACHINE, {"iommu": dma.iommu, "peer-memory": dma.peer_memory and dma.peer_memory != "none"}
    if inventory.meshes:
        yield MACHINE, {"mesh": signature_of(inventory.meshes)[:8]}


def _tree(inventory: Inventory, tree: Tree) -> Stated:
    for address, function in tree.functions.items():
        slot = tree.slot(address)
        if function.role != "bridge":
            yield slot, {DEVICE: function.role, "id": function.id, "numa": function.numa}
        if link := function.link:
            yield card_of(slot), {"width": link.width or None, "speed": link.speed, "max-speed": link.max_speed}
    for port in inventory.acs or ():
        if port.address in tree.functions:
            yield tree.slot(port.address), {"acs": port.redirects}


def _gpus(topology: Topology) -> Stated:
    # Partitioning a GPU, or handing it to a virtual machine, takes down the far ends of its links too.
    counts_hold = all(gpu.listed is not None and not gpu.partitioned for gpu in topology.gpus)
    for gpu in topology.gpus:
        yield gpu.slot, {DEVICE: "gpu", "listed": gpu.listed, "links": gpu.links if counts_hold else None}


def _nics(inventory: Inventory, tree: Tree) -> Stated:
    if inventory.adapters is None:
        return
    served = {adapter.pci for adapter in inventory.adapters}
    for address, function in tree.functions.items():
        if function.role == "nic" and not function.passthrough and address not in tree.excluded:
            yield tree.slot(address), {"listed": address in served}
    for adapter in inventory.adapters:
        for port in adapter.ports if adapter.pci in tree.functions else ():
            active = port.state and port.state == "active"
            rate = port.gbps if active and not adapter.software else None
            yield tree.slot(adapter.pci or ""), {f"port {port.number}": active, f"rate {port.number}": rate}


def _pairs(tree: Tree, topology: Topology) -> Stated:
    gpus = {gpu.name: gpu for gpu in topology.gpus}
    for path in topology.paths:
        if path.b not in gpus or not path.direct_links_observed or path.path_class == "unknown":
            continue
        a, b = gpus[path.a], gpus[path.b]
        direct = RANK[path.path_class] <= RANK["link-hop"]
        # Within a tree the PCIe class follows from slots and NUMA nodes, which are compared already.
        told = not (direct or path.assumed or (tree.chain(a.pci) and tree.chain(b.pci)))
        values: dict[str, Value | None] = {
            "direct": path.path_class if direct else "none",
            "links": path.links,
            "p2p": None if a.partitioned or b.partitioned else path.p2p,
            "class": path.path_class if told else None,
        }
        yield pair(a.slot, b.slot), values


def _labels(tree: Tree, topology: Topology) -> dict[str, Label]:
    def name(address: str) -> str:
        device = topology.device(address)
        return device.name if device else address

    def blaming(owners: list[str], address: str) -> Label:
        role = tree.functions[owners[0]].role
        return Label("switch" if role == "bridge" else role, tuple(map(name, owners)), address)

    labels = {gpu.slot: Label("gpu", (gpu.name,), gpu.pci) for gpu in topology.gpus}
    for address, function in tree.functions.items():
        slot = tree.slot(address)
        if function.role != "bridge" or tree.is_switch(address):
            labels[slot] = blaming([address], address)
        else:
            switch = tree.switch_above(address)
            labels[slot] = blaming([switch] if switch else tree.link_owners(tree.lower_end(address)), address)
        if function.link:
            labels[card_of(slot)] = blaming(tree.link_owners(address), address)
    return labels
