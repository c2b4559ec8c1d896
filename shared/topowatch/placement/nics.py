"""Each GPU's nearest NIC, and the variables that make a program use it."""

from collections import Counter

from topowatch.inventory import Port
from topowatch.topology import RANK, Nic, Topology


def nearest_nics(topology: Topology) -> dict[str, Nic]:
    """By GPU name. Equally near NICs are dealt out over the whole node, so that two jobs do not pick the same one."""
    nics = _main_fabric([nic for nic in topology.nics if not nic.passthrough and (_port(nic) or not nic.ports)])
    uses: Counter[str] = Counter()
    nearest = {}
    for gpu in topology.gpus:
        choices = [
            (RANK[path_class], nic.switch != gpu.switch, -_gbps(nic), uses[nic.name], position)
            for position, nic in enumerate(nics)
            if (path_class := topology.path(gpu.name, nic.name).path_class) != "unknown"
        ]
        if choices:
            nearest[gpu.name] = nic = nics[min(choices)[-1]]
            uses[nic.name] += 1
    return nearest


def nic_variables(nics: list[Nic]) -> dict[str, str]:
    """For NCCL, RCCL and UCX, or for libfabric on Slingshot. EFA's plugin chooses by itself."""
    ports = {nic.name: _port(nic) or Port(1) for nic in nics}
    layers = {port.layer for port in ports.values()}
    if not ports or "efa" in layers:
        return {}
    if "slingshot" in layers:
        return {"FI_CXI_DEVICE_NAME": ",".join(ports)}
    devices = ",".join(f"{name}:{port.number}" for name, port in ports.items())
    # Without the leading `=`, NCCL takes mlx5_1 as a prefix of mlx5_10 too.
    return {"NCCL_IB_HCA": f"={devices}", "UCX_NET_DEVICES": devices}


def _main_fabric(nics: list[Nic]) -> list[Nic]:
    """Those of the link layer that carries most. A management NIC may be nearer, but reaches no other rank."""
    hardware = [nic for nic in nics if not nic.software] or nics
    carried: Counter[str | None] = Counter()
    for nic in hardware:
        carried[_layer(nic)] += round(_gbps(nic))
    main = max(carried, key=carried.__getitem__, default=None)
    return [nic for nic in hardware if _layer(nic) == main]


def _port(nic: Nic) -> Port | None:
    return next((port for port in nic.ports if port.state in ("active", None)), None)


def _layer(nic: Nic) -> str | None:
    port = _port(nic)
    return port.layer if port else None


def _gbps(nic: Nic) -> float:
    port = _port(nic)
    return port.gbps or 0 if port else 0
