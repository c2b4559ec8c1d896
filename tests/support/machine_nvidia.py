"""The NVIDIA driver's files and a stand-in nvidia-smi for a simulated node."""

from support.machine_tree import put, span
from support.standins import AWK

MODEL = "NVIDIA H100 80GB HBM3"
GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5}
FABRIC = {"ready": ("Completed", "Success"), "pending": ("In Progress", "N/A"), "failed": ("Completed", "Timeout")}
# Prints the asked columns of a table whose first line names them.
SELECT = r"""
BEGIN { FS = "\t"; match(args, /--query-[a-z-]+=[^ ]+/); asked = substr(args, RSTART, RLENGTH); sub(/.*=/, "", asked) }
NR == 1 {
    for (i = 1; i <= NF; i++) column[$i] = i
    count = split(asked, names, ",")
    for (i = 1; i <= count; i++)
        if (!(names[i] in column)) { print "Field \"" names[i] "\" is not a valid field to query."; exit 2 }
    if (args ~ /noheader/) next
}
{ line = $column[names[1]]; for (i = 2; i <= count; i++) line = line ", " $column[names[i]]; print line }
"""


def write(machine, root, tools):
    flavour = "Open Kernel Module for x86_64" if machine.peer_memory == "dma-buf" else "x86_64 Kernel Module"
    if machine.tool != "no-driver":
        put(root, {"proc/driver/nvidia/version": f"NVRM version: NVIDIA UNIX {flavour}  {machine.driver}"})
        put(root, {"sys/module/nvidia/version": machine.driver})
        if machine.peer_memory == "module":
            put(root, {"sys/module/nvidia_peermem/version": machine.driver})
    gpus = machine.listed_gpus()
    if gpus:
        _answers(machine, tools, gpus)
    else:
        tools.answer("nvidia-smi", "*", "No devices were found\n", 6)
    for gpu in machine.fallen_off:
        text = f"Unable to determine the device handle for GPU{machine.address(gpu).upper()}: Unknown Error\n"
        tools.answer("nvidia-smi", "*", text, 255)
    if machine.tool == "no-driver":
        tools.answer("nvidia-smi", "*", "NVIDIA-SMI has failed because it couldn't communicate with the driver.\n", 9)
    tools.misbehave("nvidia-smi", machine)


def _answers(machine, tools, gpus):
    rows = {gpu: _fields(machine, gpu, index) for index, gpu in enumerate(gpus)}
    processes = [{**rows[gpu], "pid": pid} for pid, gpu in machine.gpu_processes.items() if gpu in rows]
    for query, table in (("gpu", list(rows.values())), ("compute-apps", processes)):
        lines = [[*rows[gpus[0]], "pid"], *(row.values() for row in table)]
        data = tools.data("".join("\t".join(map(str, line)) + "\n" for line in lines))
        tools.script("nvidia-smi", f"*--query-{query}=*", f'{AWK} -v args="$*" -f {tools.data(SELECT)} {data}')
    for gpu in gpus:
        labels = f"<serial>{machine.serial(gpu)}</serial><module_id>{int(gpu[-1]) + 1}</module_id>"
        tools.answer("nvidia-smi", f"-q -x -i {machine.address(gpu)}", f"<gpu>{labels}</gpu>\n")
    tools.answer("nvidia-smi", "topo -m", _matrix(machine, gpus))
    tools.answer("nvidia-smi", "topo -p2p *", _p2p(machine, gpus))
    tools.answer("nvidia-smi", "nvlink -s", "".join(_nvlinks(machine, gpu, n) for n, gpu in enumerate(gpus)))


def _fields(machine, gpu, index):
    busy = machine.load == "busy" or gpu in machine.gpu_processes.values()
    address = f"0000{machine.address(gpu).upper()}"
    fields = {
        "index": index,
        "name": MODEL,
        "pci.bus_id": address,
        "gpu_bus_id": address,
        "uuid": machine.uuid(gpu),
        "gpu_uuid": machine.uuid(gpu),
        "serial": machine.serial(gpu),
        "memory.total": 81559,
        "memory.used": 30000 if busy else 0,
        "used_gpu_memory": 30000,
        "driver_version": machine.driver,
        "vbios_version": "96.00.99.00.01",
        "mig.mode.current": "Enabled" if gpu in machine.partitioned else "Disabled",
        "utilization.gpu": 98 if busy else 0,
        "pstate": "P8" if machine.load == "idle" else "P0",
        "pcie.link.gen.current": GENERATIONS[machine.speed(gpu)],
    }
    if machine.driver >= "525":
        fabric = FABRIC[machine.fabric_state] if machine.fabric == "switch" else ("[N/A]", "[N/A]")
        fields["fabric.state"], fields["fabric.status"] = fabric
    return fields


def _links(machine, gpu):
    """A bridge's links are up at both of its ends or at neither."""
    if machine.fabric == "bridges":
        partner = f"gpu{int(gpu[-1]) ^ 1}"
        return min(machine.links.get(end, 12) if end in machine.driven_gpus() else 0 for end in (gpu, partner))
    return machine.links.get(gpu, 18) if machine.fabric == "switch" else 0


def _code(machine, a, b):
    if a == b:
        return " X "
    if a[:3] == b[:3] == "gpu" and machine.joined(a, b) and not {a, b} & set(machine.partitioned):
        links = min(_links(machine, a), _links(machine, b))
        if links:
            return f"NV{links}"
    if machine.switch(a) == machine.switch(b):
        return "PIX"
    return "NODE" if machine.numa(a) == machine.numa(b) and machine.driver >= "560" else "SYS"


def _matrix(machine, gpus):
    unbound = {*machine.passthrough, *machine.driverless}
    nics = [nic for nic in (f"nic{n}" for n in range(4)) if machine.present(nic) and nic not in unbound]
    labels = {device: f"{device[:3].upper()}{n}" for kind in (gpus, nics) for n, device in enumerate(kind)}
    lines = ["\t\x1b[4m" + "\t".join([*labels.values(), "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"]) + "\x1b[0m"]
    for a, label in labels.items():
        affinity = [span(machine.numa_cpus(machine.numa(a))), str(machine.numa(a)), "", "N/A"] if a in gpus else []
        lines.append("\t".join([label, *(_code(machine, a, b) for b in labels), *affinity]))
    lines += ["", "Legend:", "", "  X    = Self", "", "NIC Legend:", ""]
    lines += [f"  {labels[nic]}: {machine.nic_names[machine.switch(nic)]}" for nic in nics]
    return "\n".join(lines) + "\n"


def _p2p(machine, gpus):
    cut = {*machine.no_p2p, *machine.partitioned}
    lines = [" \t" + "\t".join(f"GPU{n}" for n in range(len(gpus)))]
    for n, a in enumerate(gpus):
        lines.append("\t".join([f" GPU{n}", *("X" if a == b else "NS" if {a, b} & cut else "OK" for b in gpus)]))
    return "\n".join(lines) + "\n\nLegend:\n\n  X    = Self\n  OK   = Status Ok\n"


def _nvlinks(machine, gpu, index):
    head, up = f"GPU {index}: {MODEL} (UUID: {machine.uuid(gpu)})\n", _links(machine, gpu)
    if gpu in machine.partitioned:
        return head + "Nvlink queries are not supported for Devices in MIG mode\n"
    if not up:
        return head + "NVML: Unable to retrieve NVLink information as all links are inActive\n"
    return head + "".join(f"\t Link {n}: {'26.562 GB/s' if n < up else '<inactive>'}\n" for n in range(18))
