"""The one classifier: from an inventory's facts to the class of every path."""

from __future__ import annotations

import re
from itertools import combinations, product

from msgspec import structs

from topowatch.devices import Devices
from topowatch.graph import components
from topowatch.inventory import Cell, Inventory
from topowatch.pcitree import Tree, card_of, link_gbps, narrowest_gbps
from topowatch.topology import RANK, Device, Gpu, Path, PathClass, Topology

_BY_CODE: dict[str, PathClass] = {"PIX": "pcie-switch", "PXB": "pcie-switch", "PHB": "pcie-host", "NODE": "pcie-host"}
_PCIE_CODES = {*_BY_CODE, "SYS", "SOC", "PCIE"}
_DIRECT_CODE = re.compile(r"(?:NV|XL)([1-9][0-9]{0,3})|XGMI([1-9][0-9]{0,3})?")
_ROUTED_CODES = ("HOP", "XL*", "XGMI?")
_XGMI_HOP_WEIGHT = 15


def classify(inventory: Inventory, *, judge: bool = True) -> Topology:
    """`judge=False` leaves out the findings, for callers that only need the paths and need them quickly."""
    tree = Tree(inventory.pci)
    devices = Devices(inventory, tree)
    sockets = len(inventory.processors.sockets) or None if inventory.processors else None
    numa_nodes = inventory.processors.numa_nodes if inventory.processors else ()
    paths = _Paths(tree, devices, sockets, len(numa_nodes)).all()
    order = [gpu.name for gpu in devices.gpus]
    joined = components((p.a, p.b) for p in paths if RANK[p.path_class] <= RANK["link-hop"] and p.b in order)
    islands = sorted(([name for name in order if name in island] for island in joined), key=lambda i: order.index(i[0]))
    topology = Topology(
        sockets=sockets,
        numa_nodes=numa_nodes,
        gpus=devices.gpus,
        nics=devices.nics,
        switches=devices.switches,
        paths=paths,
        islands=tuple(map(tuple, islands)),
        unobserved=_unobserved(inventory, devices, paths),
        dma=inventory.dma,
        acs_redirecting=None if inventory.acs is None else tuple(p.address for p in inventory.acs if p.redirects),
    )
    if not judge:
        return topology
    from topowatch.faults import face_faults

    return structs.replace(topology, findings=face_faults(inventory, tree, topology))


def _unobserved(inventory: Inventory, devices: Devices, paths: tuple[Path, ...]) -> tuple[str, ...]:
    endpoints: tuple[Device, ...] = (*devices.gpus, *devices.nics)
    trained = any(device.link and device.link.width for device in endpoints)
    peer_to_peer = any(path.path_class == "pcie-switch" for path in paths)
    gaps = {
        "direct-links": not all(path.direct_links_observed for path in paths),
        "sockets": not inventory.processors or any(p.assumed and p.path_class != "link-hop" for p in paths),
        "pcie-links": not inventory.pci or (bool(endpoints) and not trained),
        "ports": inventory.adapters is None or any(not nic.ports for nic in devices.nics),
        "acs": peer_to_peer and inventory.acs is None,
        "iommu": peer_to_peer and not (inventory.dma and inventory.dma.iommu),
    }
    return tuple(name for name, missing in gaps.items() if missing)


class _Paths:
    def __init__(self, tree: Tree, devices: Devices, sockets: int | None, numa_nodes: int) -> None:
        self._tree, self._devices, self._sockets, self._numa_nodes = tree, devices, sockets, numa_nodes

    def all(self) -> tuple[Path, ...]:
        gpus, nics = self._devices.gpus, self._devices.nics
        return tuple(self._path(a, b) for a, b in (*combinations(gpus, 2), *product(gpus, nics)))

    def _path(self, a: Gpu, b: Device) -> Path:
        cells = [cell for ends in ((a.name, b.name), (b.name, a.name)) if (cell := self._devices.cells.get(ends))]
        ways = [self._one_way(a, b, cell) for cell in cells if cell.code] or [self._one_way(a, b, None)]
        worse, better = max(ways, key=_badness), min(ways, key=_badness)
        if not isinstance(b, Gpu):
            return worse
        surveyed = any(a.name in gpus and b.name in gpus for gpus in self._devices.surveyed)
        direct = RANK[worse.path_class] <= RANK["link-hop"] and not worse.assumed
        return structs.replace(
            worse,
            reverse_code=better.code if _badness(better) != _badness(worse) else None,
            p2p=min((cell.p2p for cell in cells if cell.p2p is not None), default=None),
            direct_links_observed=direct or (surveyed and not a.partitioned and not b.partitioned),
        )

    def _one_way(self, a: Gpu, b: Device, cell: Cell | None) -> Path:
        code = cell.code if cell else None
        if cell and cell.code not in _PCIE_CODES:
            return _beside_pcie(a, b, cell)
        path_class, assumed = self._over_pcie(a, b, code)
        rated = link_gbps(a.link) and link_gbps(b.link)
        gbps = narrowest_gbps(self._tree.between(a.pci, b.pci)) if rated else None
        return Path(a.name, b.name, path_class, code, gbps=gbps, assumed=assumed)

    def _over_pcie(self, a: Device, b: Device, code: str | None) -> tuple[PathClass, bool]:
        """The class, and whether it is assumed."""
        chain_a, chain_b = self._tree.chain(a.pci), self._tree.chain(b.pci)
        in_tree = bool(chain_a and chain_b)
        if in_tree and (chain_a[0] is chain_b[0] or card_of(a.slot) == card_of(b.slot)):
            return "pcie-switch", False
        if code in _BY_CODE and not in_tree:
            return _BY_CODE[code], False
        if a.numa is not None and b.numa is not None:
            return _between_numa_nodes(a, b)
        if code in _BY_CODE:
            return "pcie-host", False
        if in_tree and chain_a[0].root == chain_b[0].root:
            # A hypervisor puts devices of every socket straight on one root bus.
            return "pcie-host", self._numa_nodes > 1 and len(chain_a) == len(chain_b) == 1
        if code is None and not in_tree:
            return "unknown", False
        if self._sockets == 1:
            return ("pcie-host", False) if self._numa_nodes <= 1 else ("cross-numa", True)
        return "pcie-host" if code == "PCIE" else "cross-socket", True


def _between_numa_nodes(a: Device, b: Device) -> tuple[PathClass, bool]:
    if a.numa == b.numa:
        return "pcie-host", False
    if a.socket is None or b.socket is None:
        return "cross-socket", True
    return "cross-numa" if a.socket == b.socket else "cross-socket", False


def _beside_pcie(a: Gpu, b: Device, cell: Cell) -> Path:
    direct = _DIRECT_CODE.fullmatch(cell.code)
    # KFD weighs each physical hop 15. Partitions weigh 13 and 41, and some healthy boards 0: all of them direct.
    hops, rest = divmod(cell.weight or 0, _XGMI_HOP_WEIGHT)
    if cell.code in _ROUTED_CODES or (cell.code == "XGMI" and hops > 1 and not rest):
        return Path(a.name, b.name, "link-hop", cell.code, assumed=cell.code == "XGMI?")
    if not direct:
        return Path(a.name, b.name, "unknown", cell.code)
    links = int(direct[1] or direct[2] or 0) or cell.links or None
    gbps = cell.gbps or (round(links * a.link_gbps, 1) if links and a.link_gbps else None)
    return Path(a.name, b.name, "direct-link", cell.code, links, gbps)


def _badness(path: Path) -> tuple[int, int]:
    return RANK[path.path_class], -(path.links or 0)
