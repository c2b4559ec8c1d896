"""The sys, proc and etc files of a simulated node."""

import os
import struct
import uuid

BRIDGE = 0x060400
GPU_KINDS = {"nvidia": (0x030200, "10de:2330", "nvidia"), "amd": (0x120000, "1002:74a1", "amdgpu")}
RATE_NAMES = {400: "4X NDR", 200: "4X HDR", 100: "4X EDR"}


def put(folder, files):
    for name, value in files.items():
        path = f"{folder}/{name}"
        if not os.path.isdir(os.path.dirname(path)):
            os.makedirs(os.path.dirname(path))
        with open(path, "wb", buffering=0) as file:
            file.write(value if isinstance(value, bytes) else f"{value}\n".encode())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def span(numbers):
    return f"{numbers[0]}-{numbers[-1]}"


def function(root, path, kind, pci_id, *, numa=0, driver=None, width=16, speed=32.0):
    """One PCI function, at a path below sys/devices."""
    vendor, device = pci_id.split(":")
    put(path, {"class": f"0x{kind:06x}", "vendor": f"0x{vendor}", "device": f"0x{device}", "numa_node": numa})
    put(path, {"current_link_width": width, "current_link_speed": f"{speed:.1f} GT/s PCIe" if speed else "Unknown"})
    put(path, {"max_link_width": 16, "max_link_speed": "32.0 GT/s PCIe"})
    link(root / "sys/bus/pci/devices" / path.name, path)
    if driver:
        link(path / "driver", root / "sys/bus/pci/drivers" / driver)
    return path


def rdma_device(root, pci_function, name, rate=400):
    path = pci_function / "infiniband" / name
    state = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": f"{rate} Gb/sec ({RATE_NAMES.get(rate, '1X')})"}
    down = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
    put(path / "ports/1", {**(state if rate else down), "link_layer": "InfiniBand"})
    link(path / "device", pci_function)
    link(root / "sys/class/infiniband" / name, path)
    return path


def config_space(redirects):
    """Error reporting, then ACS. For None, the 64 bytes that a reader without privilege gets."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x148 << 20 | 1 << 16 | 0x0001)
    struct.pack_into("<IHH", space, 0x148, 1 << 16 | 0x000D, 0x005F, 0x001D if redirects else 0x0001)
    return bytes(space[:64] if redirects is None else space)


def write(machine, root):
    _host(machine, root)
    _processors(machine, root)
    chipset = root / "sys/devices/pci0000:00"
    function(root, chipset / "0000:00:1c.0", 0x030000, "1a03:2000", driver="ast")
    for n in range(2 if (machine.vendor, machine.fabric) == ("nvidia", "switch") else 0):
        port = _bridge(machine, root, chipset / f"0000:00:0{n + 1}.0", "switch0", "1022:14ab")
        if f"nvswitch{n}" not in machine.missing:
            function(root, port / f"0000:0{n + 1}:00.0", 0x068000, "10de:22a3", driver="nvidia-nvswitch", width=2)
    for n in range(4):
        _switch(machine, root, n)


def _host(machine, root):
    put(root / "etc", {"hostname": machine.hostname, "machine-id": machine.token("machine-id", 32)})
    put(root / "etc", {"hosts": f"127.0.0.1 localhost\n{machine.ip} {machine.hostname}"})
    put(root / "etc", {"passwd": f"root:x:0:0::/root:/bin/sh\n{machine.user}:x:1000:1000::/home/{machine.user}:"})
    scope = "topowatch-agent.service" if machine.job_gpus is None else "slurmstepd.scope/job_77/step_0/user/task_0"
    put(root / "proc", {"uptime": f"{machine.uptime:.2f} 1.00", "self/cgroup": f"0::/system.slice/{scope}"})
    put(root / "proc/1", {"comm": "systemd", "cgroup": "0::/init.scope", "status": "Name:\tsystemd\nUid:\t0\t0\t0\t0"})
    kernel = root / "proc/sys/kernel"
    put(kernel, {"hostname": machine.hostname, "osrelease": machine.kernel})
    put(kernel, {"random/boot_id": uuid.UUID(machine.token(f"boot {machine.boots}", 32))})
    dmi = root / "sys/class/dmi/id"
    put(dmi, {"sys_vendor": "Simulated", "product_name": "GX-8", "bios_version": machine.bios})
    put(dmi, {"product_serial": machine.serial("chassis")})
    (root / "sys/class/iommu" / ("" if machine.iommu == "off" else "ivhd0")).mkdir(parents=True)


def _processors(machine, root):
    system = root / "sys/devices/system"
    put(system, {"cpu/online": span(range(machine.cpus))})
    for cpu in range(machine.cpus):
        topology = {"physical_package_id": 2 * cpu // machine.cpus, "thread_siblings_list": cpu}
        put(system / f"cpu/cpu{cpu}/topology", topology)
    for numa in range(2 * machine.numa_per_socket):
        put(system, {f"node/node{numa}/cpulist": span(machine.numa_cpus(numa))})
    flags = "fpu sse2 hypervisor" if machine.virtual else "fpu sse2"
    put(root, {"proc/cpuinfo": f"processor\t: 0\nmodel name\t: AMD EPYC (simulated)\nflags\t\t: {flags}\n"})


def _bridge(machine, root, path, switch, pci_id, **trained):
    function(root, path, BRIDGE, pci_id, numa=machine.numa(switch), driver="pcieport", **trained)
    put(path, {"config": config_space(None if machine.acs is None else switch in machine.acs)})
    return path


def _trained(machine, device):
    if not machine.present(device):
        return {"width": 0, "speed": 2.5}
    return {"width": machine.widths.get(device, 16), "speed": machine.speed(device)}


def _switch(machine, root, n):
    switch, bus = f"switch{n}", machine.bus(n)
    port = root / f"sys/devices/pci0000:{bus:02x}/0000:{bus:02x}:01.1"
    _bridge(machine, root, port, switch, "1022:14ab", **_trained(machine, switch))
    if not machine.present(switch):
        return
    upstream = _bridge(machine, root, port / machine.address(switch), switch, "1000:c030", **_trained(machine, switch))
    _errors(machine, upstream, switch)
    for number, device in enumerate((f"gpu{2 * n}", f"gpu{2 * n + 1}", f"nic{n}")):
        downstream = upstream / f"0000:{bus + 2:02x}:{number:02x}.0"
        _bridge(machine, root, downstream, switch, "1000:c030", **_trained(machine, device))
        put(root / "sys/bus/pci/slots", {f"{device.upper()}_SLOT/address": machine.address(device)[:-2]})
        if machine.present(device):
            path = (_nic if device.startswith("nic") else _gpu)(machine, root, downstream, device)
            _endpoint(machine, root, path, device)


def _gpu(machine, root, port, gpu):
    kind, pci_id, driver = GPU_KINDS[machine.vendor]
    trained = {"width": 63, "speed": None} if gpu in machine.fallen_off else _trained(machine, gpu)
    bus, switch = int(machine.address(gpu)[5:7], 16), f"switch{machine.switch(gpu)}"
    if machine.vendor == "amd":
        # The slot's link ends at a bridge on the card. The GPU's own link is internal, and always reads full.
        card = _bridge(machine, root, port / f"0000:{bus - 2:02x}:00.0", switch, "1022:1500", **trained)
        port, trained = _bridge(machine, root, card / f"0000:{bus - 1:02x}:00.0", switch, "1022:1501"), {}
    driver = "vfio-pci" if gpu in machine.passthrough else driver
    return function(root, port / machine.address(gpu), kind, pci_id, numa=machine.numa(gpu), driver=driver, **trained)


def _nic(machine, root, port, nic):
    n, numa = machine.switch(nic), machine.numa(nic)
    driver = "vfio-pci" if nic in machine.passthrough else None if nic in machine.driverless else "mlx5_core"
    path = port / machine.address(nic)
    function(root, path, 0x020700, "15b3:1021", numa=numa, driver=driver, **_trained(machine, nic))
    fields = b"PN\x07SIM-400" + b"SN\x0d" + machine.serial(nic).encode()
    put(path, {"vpd": b"\x82\x03\x00NIC" + b"\x90" + struct.pack("<H", len(fields)) + fields + b"\x78"})
    if driver != "mlx5_core":
        return path
    name, guid = machine.nic_names[n], machine.guid(nic)
    device = rdma_device(root, path, name, machine.rates.get(nic, 400))
    put(device, {"node_guid": guid, "sys_image_guid": guid, "node_desc": f"{machine.hostname} {name}"})
    put(
        device, {"fw_ver": machine.nic_firmware, "ports/1/gids/0": f"fe80:0000:0000:0000:{guid}", "ports/1/lid": "0x2a"}
    )
    counters = {"link_downed": machine.link_downs.get(nic, 0), "port_xmit_data": 0, "port_rcv_data": 0}
    put(device / "ports/1/counters", counters)
    put(path, {f"net/ib{n}/address": machine.mac(nic)})
    link(root / f"sys/class/net/ib{n}", path / f"net/ib{n}")
    for number in range(1, machine.virtual_functions + 1):
        virtual = function(root, path.with_suffix(f".{number}"), 0x020700, "15b3:101e", numa=numa, driver=driver)
        link(virtual / "physfn", path)
        rdma_device(root, virtual, f"mlx5_{10 * (n + 1) + number}", 0)
    return path


def _endpoint(machine, root, path, device):
    _errors(machine, path, device)
    if machine.iommu != "off":
        group = root / "sys/kernel/iommu_groups" / str(int(path.name[5:7], 16))
        put(group, {"type": "identity" if machine.iommu == "passthrough" else "DMA-FQ"})
        link(path / "iommu_group", group)
    if device in machine.unreadable:
        # A folder in a file's place fails to read even for root.
        for file in [file for pattern in ("*", "infiniband/*/ports/1/*") for file in path.glob(pattern)]:
            if file.is_file():
                file.unlink()
                file.mkdir()


def _errors(machine, path, device):
    totals = machine.pcie_errors.get(device, (0, 0, 0))
    names = {"correctable": "COR", "nonfatal": "NONFATAL", "fatal": "FATAL"}
    for (name, word), total in zip(names.items(), totals, strict=True):
        put(path, {f"aer_dev_{name}": f"Bad TLP {total}\nTOTAL_ERR_{word} {total}"})
