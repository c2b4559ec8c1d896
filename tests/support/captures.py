"""Synthetic topology captures, laid out as each tool prints them."""


def table(labels, rows):
    """`rows` holds one string of space-separated cells for each label."""
    lines = [["", *labels], *([label, *row.split()] for label, row in zip(labels, rows, strict=True))]
    return "".join("".join(cell.ljust(14) for cell in line).rstrip() + "\n" for line in lines)


def gpu_labels(count):
    return [f"GPU{index}" for index in range(count)]


def nvidia_matrix(rows, numa=None):
    labels = gpu_labels(len(rows))
    lines = ["\t\x1b[4m" + "\t".join(labels) + "\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"]
    for label, row, node in zip(labels, rows, numa or [0] * len(rows), strict=True):
        lines.append("\t".join([label, *row.split(), f"{node * 8}-{node * 8 + 7}", str(node), "", "N/A"]))
    return "\n".join(lines) + "\n"


def rocm_text(types, weights=None, numa=()):
    labels = gpu_labels(len(types))
    text = f"==== Weight between two GPUs ====\n{table(labels, weights)}" if weights else ""
    text += f"==== Link Type between two GPUs ====\n{table(labels, types)}"
    text += "==== Numa Nodes ====\n" if numa else ""
    return text + "".join(f"GPU[{n}]\t\t: (Topology) Numa Affinity: {node}\n" for n, node in enumerate(numa))


def amdsmi_text(addresses, **tables):
    return "".join(f"{name.replace('_', ' ')} TABLE:\n{table(addresses, rows)}\n" for name, rows in tables.items())


def nccl_gpu(bus, dev, *links, vendor="0x10de"):
    return (
        f'<pci busid="0000:{bus}:00.0" class="0x030200" vendor="{vendor}" device="0x2330" '
        f'link_speed="32.0 GT/s PCIe" link_width="16">\n<gpu dev="{dev}" rank="0">{"".join(links)}</gpu>\n</pci>\n'
    )


def nccl_link(tag, bus, count, tclass="0x030200"):
    return f'<{tag} target="0000:{bus}:00.0" count="{count}" tclass="{tclass}"/>'


def nccl_switch(bus, *below):
    return f'<pci busid="0000:{bus}:00.0" class="0x060400">\n{"".join(below)}</pci>\n'


def nccl_system(*cpus):
    body = "".join(f'<cpu numaid="{n}" affinity="{0xFF << 8 * n:08x}">\n{cpu}</cpu>\n' for n, cpu in enumerate(cpus))
    return f'<system version="1">\n{body}</system>\n'


def hwloc_gpu(bus, pci_id="10de:2330", devices=("nvml0",)):
    """Its OS devices have the indices bus, bus + 1 and so on, with the bus read as a decimal number."""
    below = "".join(
        f'<object type="OSDev" gp_index="{int(bus) + n}" name="{name}" osdev_type="1">'
        '<info name="GPUModel" value="Model Z"/><info name="NVIDIASerial" value="555000111"/></object>'
        for n, name in enumerate(devices)
    )
    return (
        f'<object type="PCIDev" pci_busid="0000:{bus}:00.0" pci_type="0302 [{pci_id}] [0000:0000] a1">{below}</object>'
    )


def hwloc_package(number, *children):
    """Package n has the CPUs 8n to 8n + 7, in two cores and one NUMA node."""
    cpus = f'os_index="{number}" cpuset="{0xFF << 8 * number:#010x}"'
    cores = "".join(f'<object type="Core" cpuset="{mask << 8 * number:#010x}"/>' for mask in (0x0F, 0xF0))
    return f'<object type="Package" {cpus}><object type="NUMANode" {cpus}/>{cores}\n{"".join(children)}</object>\n'


def hwloc_matrix(name, indexes, values):
    body = f"<indexes>{indexes}</indexes><u64values>{values}</u64values>"
    return f'<distances2hetero name="{name}">{body}</distances2hetero>'


def hwloc_topology(*packages, matrix="", version="2.0"):
    root = f'<topology version="{version}">' if version else "<topology>"
    machine = f'<object type="Machine" cpuset="0x0000ffff">\n{"".join(packages)}</object>'
    return f'<?xml version="1.0"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n{root}\n{machine}\n{matrix}</topology>\n'
