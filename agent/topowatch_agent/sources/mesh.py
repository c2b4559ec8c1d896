"""The layout that `topowatch mesh discover` saved. The agent only reads it, and never measures the mesh itself."""

from topowatch.inventory import Inventory, MeshLayout
from topowatch.mesh.layout import LAYOUT_FILE, read_layout
from topowatch_agent.host import Host
from topowatch_agent.sources.observation import Observation


def read(host: Host, known: Inventory) -> Observation:
    """Most nodes have no layout. Only a file that the operator named is missed."""
    path = host.mesh_layout_file
    if not path and host.state_dir and (host.state_dir / LAYOUT_FILE).exists():
        path = host.state_dir / LAYOUT_FILE
    if not path:
        return Observation()
    layouts = (
        MeshLayout(mesh.size, tuple((cpu, *place) for cpu, place in sorted(mesh.cpus.items())))
        for mesh in read_layout(path)
    )
    # The kernel numbers PMUs in the order that it probes them, which can change at a reboot.
    return Observation(Inventory(meshes=tuple(sorted(layouts, key=lambda layout: layout.cpus))))
