"""The amdgpu driver's files and a stand-in amd-smi or rocm-smi for a simulated node."""

from support.machine_tree import put

MODEL = "AMD Instinct MI300X"
NODES = "sys/class/kfd/kfd/topology/nodes"
PARTITIONS = 2


def write(machine, root, tools):
    gpus = machine.listed_gpus()
    (_amd_smi if machine.amd_tool == "amd-smi" else _rocm_smi)(machine, tools, gpus)
    tools.misbehave(machine.amd_tool, machine)
    if machine.tool == "no-driver":
        tools.answer(machine.amd_tool, "*", "", stderr="ERROR:root:Driver not initialized (amdgpu not found)\n")
        return
    put(root, {"sys/module/amdgpu/version": machine.driver})
    if machine.peer_memory == "module":
        put(root, {"sys/kernel/mm/memory_peers/amdkfd/version": "1.0"})
    for gpu in set(machine.driven_gpus()) - set(machine.unreadable):
        card = {"product_name": MODEL, "serial_number": machine.serial(gpu), "vbios_version": "113-M3000100-102"}
        put(root / "sys/bus/pci/devices" / machine.address(gpu), card)
    _kfd(machine, root)


def _xgmi_weight(machine, a, b):
    """None without xGMI. A GPU that is short of links has lost those to its first peers, and is routed to them."""
    if not machine.joined(a, b) or 0 in (machine.links.get(a), machine.links.get(b)):
        return None
    for end, other in ((a, b), (b, a)):
        peers = [gpu for gpu in sorted(machine.gpu_order) if gpu != end and machine.joined(end, gpu)]
        if other in peers[: len(peers) - machine.links.get(end, len(peers))]:
            return 30
    return 41 if {a, b} & set(machine.partitioned) else 15


def _properties(**values):
    return "\n".join(f"{key} {value}" for key, value in values.items())


def _kfd(machine, root):
    cpu_nodes = 2 * machine.numa_per_socket
    for number in range(cpu_nodes):
        put(root / NODES, {f"{number}/properties": _properties(cpu_cores_count=4, simd_count=0)})
    shares = {gpu: PARTITIONS if gpu in machine.partitioned else 1 for gpu in machine.driven_gpus()}
    nodes = dict(enumerate(((gpu, part) for gpu in shares for part in range(shares[gpu])), cpu_nodes))
    for number, (gpu, part) in nodes.items():
        folder = root / NODES / str(number)
        if gpu not in machine.listed_gpus():
            (folder / "properties").mkdir(parents=True)
            continue
        location, unique = int(machine.address(gpu)[5:7], 16) << 8 | part, int(machine.uuid(gpu)[-12:], 16)
        own = _properties(simd_count=1216 // shares[gpu], simd_per_cu=4, location_id=location, domain=0)
        put(folder, {"properties": f"{own}\nunique_id {unique}"})
        put(folder, {"mem_banks/0/properties": _properties(heap_type=1, size_in_bytes=(192 << 30) // shares[gpu])})
        links = [_properties(type=2, node_to=machine.numa(gpu), weight=20, min_bandwidth=0, max_bandwidth=64000)]
        for peer_number, (peer, _) in nodes.items():
            weight = 13 if peer == gpu else _xgmi_weight(machine, gpu, peer)
            if weight and peer_number != number:
                rate = 64000 if weight == 15 else 0
                links += [
                    _properties(type=11, node_to=peer_number, weight=weight, min_bandwidth=rate, max_bandwidth=rate)
                ]
        put(folder / "io_links", {f"{n}/properties": link for n, link in enumerate(links)})


def _way(machine, a, b):
    """Weight, hops and link type."""
    weight = _xgmi_weight(machine, a, b)
    if weight:
        return weight, 1, "XGMI"
    if machine.numa(a) == machine.numa(b):
        return 40, 2, "PCIE"
    return 52 if machine.switch(a) // 2 == machine.switch(b) // 2 else 72, 3, "PCIE"


def _table(machine, labels, column, diagonal):
    rows = [["", *labels.values()]]
    rows += [[labels[a], *(diagonal if a == b else _way(machine, a, b)[column] for b in labels)] for a in labels]
    return "".join("".join(f"{cell:<13}" for cell in row).rstrip() + "\n" for row in rows) + "\n"


def _amd_smi(machine, tools, gpus):
    labels = {gpu: machine.address(gpu) for gpu in gpus}
    tables = (("WEIGHT", 0), ("HOPS", 0), ("LINK TYPE", "SELF"))
    text = "".join(f"{name} TABLE:\n{_table(machine, labels, n, own)}" for n, (name, own) in enumerate(tables))
    tools.answer("amd-smi", "topology", text)


def _rocm_smi(machine, tools, gpus):
    labels = {gpu: f"GPU{n}" for n, gpu in enumerate(gpus)}
    text = f"{' ROCm System Management Interface ':=^80}\n"
    for column, name in enumerate(("Weight", "Hops", "Link Type")):
        text += f"{f' {name} between two GPUs ':=^80}\n{_table(machine, labels, column, 0)}"
    text += f"{' Numa Nodes ':=^80}\n"
    for n, gpu in enumerate(gpus):
        text += "".join(f"GPU[{n}]\t\t: (Topology) Numa {key}: {machine.numa(gpu)}\n" for key in ("Node", "Affinity"))
    text += f"{' PCI Bus ID ':=^80}\n"
    text += "".join(f"GPU[{n}]\t\t: PCI Bus: {machine.address(gpu).upper()}\n" for n, gpu in enumerate(gpus))
    tools.answer("rocm-smi", "--showtopo --showbus", f"{text}{' End of ROCm SMI Log ':=^80}\n")
