"""Settings that keep devices from reaching each other's memory the short way."""

from collections.abc import Iterator

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.problem import Problem
from topowatch.topology import Device, Nic


def refused_over_direct_link(scene: Scene) -> Iterator[Problem]:
    """Over PCIe many healthy machines have no P2P, so there its loss is only ever drift."""
    refused = [path for path in scene.topology.paths if path.path_class == "direct-link" and path.p2p is False]
    ends = [{path.a, path.b} for path in refused]
    if ends:
        blamed = set.intersection(*ends) or set.union(*ends)
        gpus = [gpu for gpu in scene.topology.gpus if gpu.name in blamed and not gpu.partitioned]
        if gpus:
            what = "peer-to-peer access is refused over a direct link"
            yield fault("p2p", "critical", gpus, what, expected="P2P", observed="no P2P", step=advice.P2P)


def acs_redirects(scene: Scene) -> Iterator[Problem]:
    redirecting = {port.address for port in scene.inventory.acs or () if port.redirects}
    if not redirecting or _needs_isolation(scene):
        return
    ports = {f.address for a, b in _switch_pairs(scene) for f in scene.tree.between(a.pci, b.pci)} & redirecting
    switches = sorted({scene.tree.switch_above(port) or port for port in ports})
    if switches:
        what = "ACS sends this PCIe switch's peer-to-peer traffic up through the CPU"
        blamed = [scene.device(switch) for switch in switches]
        yield fault("acs", "warning", blamed, what, expected="no redirection", observed="redirection", step=advice.ACS)


def iommu_translates(scene: Scene) -> Iterator[Problem]:
    dma = scene.inventory.dma
    if dma and dma.iommu == "translated" and not _needs_isolation(scene) and _switch_pairs(scene):
        what = "the IOMMU translates every transfer, which slows or breaks peer-to-peer and GPUDirect traffic"
        yield fault(
            "iommu", "warning", [], what, expected="passthrough or off", observed="translated", step=advice.IOMMU
        )


def no_peer_memory(scene: Scene) -> Iterator[Problem]:
    dma = scene.inventory.dma
    if dma and dma.peer_memory == "none" and any(isinstance(b, Nic) for _, b in _switch_pairs(scene)):
        what = "NICs cannot reach GPU memory, so GPUDirect falls back to copies through the host"
        expected = "a peer-memory module or dma-buf"
        yield fault("peer-memory", "warning", [], what, expected=expected, observed="neither", step=advice.PEER_MEMORY)


def _needs_isolation(scene: Scene) -> bool:
    """Virtual machines and their hosts need ACS and the IOMMU, and so do Arm hosts such as Grace."""
    machine = scene.inventory.machine
    x86 = machine and any(maker in (machine.cpu_model or "") for maker in ("Intel", "INTEL", "AMD"))
    return not machine or not x86 or machine.virtual or any(f.passthrough for f in scene.tree.functions.values())


def _switch_pairs(scene: Scene) -> list[tuple[Device, Device]]:
    """The pairs whose traffic should turn at a PCIe switch: those that no direct link may serve instead."""
    paths = (p for p in scene.topology.paths if p.path_class == "pcie-switch" and p.direct_links_observed)
    pairs = ((scene.device(path.a), scene.device(path.b)) for path in paths)
    return [(a, b) for a, b in pairs if not isinstance(b, Nic) or _carries_rdma(b)]


def _carries_rdma(nic: Nic) -> bool:
    return not nic.software and any(port.state == "active" for port in nic.ports)
