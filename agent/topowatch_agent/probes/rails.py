"""The adapters' ports, in an order that like nodes share whatever they call their devices."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from topowatch.fields import address_order
from topowatch.formats.sysfs.files import attribute, entries
from topowatch.inventory import PcieLink, PciFunction, Port
from topowatch.pcitree import link_gbps
from topowatch.topology import Nic, Topology

PORT_EFFICIENCY = 0.97
PCIE_EFFICIENCY = 0.85


@dataclass(frozen=True)
class Rail:
    nic: Nic
    port: Port

    @property
    def place(self) -> str:
        return f"{self.nic.slot}:{self.port.number}"

    def folder(self, root: Path) -> Path:
        if self.port.layer == "slingshot":
            return root / "sys/class/cxi" / self.nic.name / "device"
        return root / "sys/class/infiniband" / self.nic.name / "ports" / str(self.port.number)

    def nominal(self, functions: Iterable[PciFunction]) -> float | None:
        """The payload that the port should carry by way of these functions' links."""
        if self.nic.software or not self.port.gbps:
            return None
        return min(round(self.port.gbps * PORT_EFFICIENCY, 1), pcie_nominal(functions) or self.port.gbps)


def list_rails(topology: Topology) -> list[Rail]:
    """Those that are down too, so that the others keep their place. Slots count in address order."""
    nics = sorted(topology.nics, key=lambda nic: address_order(nic.pci or ""))
    return [Rail(nic, port) for nic in nics for port in nic.ports]


def data_rails(root: Path, rails: Iterable[Rail]) -> list[Rail]:
    """Without the devices that only manage a multi-plane adapter's planes, such as `smi0`: those have no verbs."""
    folder = root / "sys/class/infiniband_verbs"
    with_verbs = set(filter(None, (attribute(folder / name, "ibdev") for name in entries(folder))))
    return [rail for rail in rails if not with_verbs or rail.nic.name in with_verbs or rail.port.layer == "slingshot"]


def pcie_nominal(functions: Iterable[PciFunction]) -> float | None:
    """By what the links are capable of: one that trained narrow must not lower the bar that it is held to."""
    links = [function.link for function in functions if function.link]
    rates = (link_gbps(PcieLink(link.max_width or link.width, link.max_speed or link.speed)) for link in links)
    return min((round(rate * PCIE_EFFICIENCY, 1) for rate in rates if rate), default=None)
