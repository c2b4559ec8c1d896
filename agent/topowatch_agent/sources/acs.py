"""Whether the bridges redirect peer-to-peer traffic. Without a reading that is unknown, not off."""

from topowatch.inventory import Inventory
from topowatch_agent.acs import bridges_of, published_ports, read_ports
from topowatch_agent.host import Host
from topowatch_agent.sources.observation import Observation


def read(host: Host, known: Inventory) -> Observation:
    bridges = bridges_of(known.pci)
    ports = read_ports(host.root, bridges) or published_ports(host)
    return Observation(Inventory(acs=tuple(port for port in ports if port.address in bridges) or None))
