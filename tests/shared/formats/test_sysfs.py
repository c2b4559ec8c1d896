import shutil

import pytest

from support.machine import Machine
from support.machine_tree import BRIDGE, function, link, put, rdma_device
from topowatch.errors import InputError
from topowatch.formats.kfd import read_kfd
from topowatch.formats.sysfs.adapters import read_adapters
from topowatch.formats.sysfs.machine import read_machine
from topowatch.formats.sysfs.pci import read_pci
from topowatch.formats.sysfs.processors import read_processors
from topowatch.formats.sysfs.tree import read_sysfs
from topowatch.inventory import Adapter, Cell, DmaSettings, NumaNode, PcieLink, PciFunction, Port

GPU = (0x030200, "10de:2330")
address = Machine().address


@pytest.fixture
def read(tmp_path):
    return lambda **knobs: read_sysfs(Machine(**knobs).write(tmp_path).root)


def functions(tree):
    return {function.address: function for function in tree.functions}


def test_the_tree_holds_gpus_adapters_nvswitches_and_their_bridges_only(read):
    tree = read().pci
    roles = [function.role for function in tree.functions]
    assert {role: roles.count(role) for role in roles} == {"gpu": 8, "nic": 4, "nvswitch": 2, "bridge": 22}
    assert tree.roots == 5
    assert functions(tree)[address("gpu2")] == PciFunction(
        address("gpu2"), "gpu", 2, "0000:52:00.0", "10de:2330", 1, PcieLink(16, None, 16, 32.0)
    )


def test_only_a_links_lower_end_has_the_link(read):
    found = functions(read(widths={"switch0": 8}, speeds={"nic0": 16}).pci)
    assert found[address("switch0")].link == PcieLink(8, 32.0, 16, 32.0)
    assert found[address("nic0")].link == PcieLink(16, 16.0, 16, 32.0)
    assert found["0000:20:01.1"].link is found["0000:22:00.0"].link is None


def test_an_amd_cards_own_bridge_has_the_slots_width_and_no_speed(read):
    found = functions(read(vendor="amd", widths={"gpu0": 8}, load="idle").pci)
    assert found["0000:23:00.0"].link == PcieLink(8, None, 16, 32.0)
    assert found[address("gpu0")].link.width == 16


def test_the_maximum_is_what_both_ends_allow(tmp_path):
    port = function(tmp_path, tmp_path / "sys/devices/pci0000:00/0000:00:01.0", BRIDGE, "8086:2030")
    function(tmp_path, port / "0000:01:00.0", *GPU, width=8)
    put(port, {"max_link_width": 8, "max_link_speed": "8 GT/s"})
    assert read_pci(tmp_path).functions[1].link == PcieLink(8, None, 8, 8.0)
    put(port, {"max_link_width": 1, "max_link_speed": "Unknown speed"})
    assert read_pci(tmp_path).functions[1].link == PcieLink(8)


def test_a_gpu_that_fell_off_the_bus_has_no_width(read):
    assert functions(read(fallen_off={"gpu1"}).pci)[address("gpu1")].link.width is None


def test_an_emptied_root_complex_does_not_shift_the_next(tmp_path):
    function(tmp_path, tmp_path / "sys/devices/pci0000:80/0000:80:00.0", *GPU)
    function(tmp_path, tmp_path / "sys/devices/pci10000:00/10000:00:00.0", *GPU)
    (tmp_path / "sys/devices/pci0000:40").mkdir()
    link(tmp_path / "sys/class/pci_bus/2000:00", tmp_path / "sys/devices/platform/soc/pci2000:00/pci_bus/2000:00")
    tree = read_pci(tmp_path)
    assert ([function.root for function in tree.functions], tree.roots) == ([1, 3], 4)


def test_vmd_is_no_root_complex(tmp_path):
    vmd = function(tmp_path, tmp_path / "sys/devices/pci0000:16/0000:16:05.5", 0x010400, "8086:201d")
    port = function(tmp_path, vmd / "pci10000:00/10000:00:02.0", BRIDGE, "8086:2032")
    function(tmp_path, port / "10000:01:00.0", *GPU)
    tree = read_pci(tmp_path)
    assert tree.roots == 1
    assert [(f.root, f.parent, bool(f.link)) for f in tree.functions] == [
        (0, None, False),
        (0, "0000:16:05.5", False),
        (0, "10000:00:02.0", True),
    ]


def test_a_lost_vmbus_device_does_not_shift_the_next(tmp_path):
    vmbus = tmp_path / "sys/devices/LNXSYSTM:00/VMBUS:00"
    for domain in ("0001", "0002"):
        function(tmp_path, vmbus / f"guid{domain}/pci{domain}:00/{domain}:00:00.0", *GPU)
    before = read_pci(tmp_path)
    (tmp_path / "sys/bus/pci/devices/0001:00:00.0").unlink()
    after = read_pci(tmp_path)
    assert before.functions[0].root != before.functions[1].root
    assert (after.functions, after.roots) == (before.functions[1:], before.roots)


def test_hyper_vs_accelerated_networking_function_is_virtual(tmp_path):
    nic = function(tmp_path, tmp_path / "sys/devices/VMBUS:00/guid/pci7870:00/7870:00:02.0", 0x020000, "15b3:101a")
    rdma_device(tmp_path, nic, "mlx5_an0")
    link(tmp_path / "sys/devices/eth0/device/driver", tmp_path / "sys/bus/vmbus/drivers/hv_netvsc")
    link(nic / "net/eth1/master", tmp_path / "sys/devices/eth0")
    assert read_pci(tmp_path).functions == read_adapters(tmp_path) == ()


@pytest.mark.parametrize(
    ("name", "kind", "pci_id", "roles"),
    [
        ("0000:00:02.0", 0x030000, "8086:4680", []),
        ("0000:00:0b.0", 0x120000, "8086:7d1d", []),
        ("0000:00:03.0", 0x030000, "1002:515e", []),
        ("0000:00:03.0", 0x020000, "8086:1521", []),
        ("0000:00:03.0", 0x038000, "8086:0bd5", ["gpu"]),
        ("0000:00:03.0", 0x038000, "1234:1111", ["gpu"]),
        ("0000:00:03.0", 0x020000, "1d0f:efa1", ["nic"]),
    ],
)
def test_which_functions_count(tmp_path, name, kind, pci_id, roles):
    function(tmp_path, tmp_path / "sys/devices/pci0000:00" / name, kind, pci_id)
    assert [f.role for f in read_pci(tmp_path, gpu_vendors=["1234"]).functions] == roles


def test_devices_handed_to_a_guest_stay_without_links(read):
    inventory = read(vendor="amd", passthrough={"gpu0", "nic0"})
    found = functions(inventory.pci)
    for device, role in (("gpu0", "gpu"), ("nic0", "nic")):
        assert (found[address(device)].role, found[address(device)].passthrough) == (role, True)
    assert found[address("gpu0")].link is found[address("nic0")].link is found["0000:23:00.0"].link is None
    assert len(inventory.adapters) == 3


def test_a_nic_without_its_driver_stays_and_is_unknown_only_just_after_boot(read):
    tree = read(driverless={"nic1"}).pci
    assert (functions(tree)[address("nic1")].role, tree.excluded) == ("nic", ())
    assert read(driverless={"nic1"}, uptime=30).pci.excluded == (address("nic1"),)


def test_unreadable_devices_keep_their_place(read):
    inventory = read(unreadable={"gpu3", "nic2"})
    assert inventory.pci.excluded == (address("gpu3"), address("nic2"))
    assert functions(inventory.pci)[address("gpu3")] == PciFunction(address("gpu3"), "gpu", 2, "0000:52:01.0")
    assert inventory.adapters[2] == Adapter("mlx5_2", address("nic2"), ports=(Port(1),))


def test_ports(read):
    ports = [adapter.ports[0] for adapter in read(rates={"nic1": 200, "nic2": 0}).adapters]
    assert ports[1:3] == [Port(1, "active", 200, "infiniband"), Port(1, "down", None, "infiniband")]


def test_a_port_that_is_not_up_just_after_boot_is_unknown(read):
    assert [a.ports[0].state for a in read(rates={"nic1": 0}, uptime=599).adapters[:2]] == ["active", None]


def test_efa_slingshot_and_soft_roce(tmp_path):
    bus = tmp_path / "sys/devices/pci0000:00"
    rdma_device(tmp_path, function(tmp_path, bus / "0000:00:01.0", 0x020000, "1d0f:efa1", driver="efa"), "efa_0", 100)
    cassinis = [
        {"port/link": "up", "port/speed": "BS_200G"},
        {"port/0/link/state": "up", "port/0/link/speed": "ck400G"},
    ]
    for n, files in enumerate([*cassinis, {"port/link": "down"}]):
        cassini = function(tmp_path, bus / f"0000:00:1{n}.0", 0x020000, "17db:0501")
        put(cassini, files)
        link(cassini / f"cxi/cxi{n}/device", cassini)
        link(tmp_path / f"sys/class/cxi/cxi{n}", cassini / f"cxi/cxi{n}")
    virtio = function(tmp_path, bus / "0000:00:03.0", 0x020000, "1af4:1041")
    link(tmp_path / "sys/class/net/ens3", virtio / "virtio0/net/ens3")
    rxe = tmp_path / "sys/devices/virtual/infiniband/rxe0"
    put(rxe, {"parent": "ens3", "ports/1/state": "2: INIT", "ports/1/link_layer": "Ethernet"})
    link(tmp_path / "sys/class/infiniband/rxe0", rxe)
    link(tmp_path / "sys/class/infiniband/scif0", tmp_path / "sys/devices/scif/infiniband/scif0")
    assert read_adapters(tmp_path) == (
        Adapter("efa_0", "0000:00:01.0", ports=(Port(1, "active", 100, "efa"),)),
        Adapter("rxe0", "0000:00:03.0", ports=(Port(1, "init", None, "ethernet"),), software=True),
        Adapter("cxi0", "0000:00:10.0", ports=(Port(1, "active", 200, "slingshot"),)),
        Adapter("cxi1", "0000:00:11.0", ports=(Port(1, "active", 400, "slingshot"),)),
        Adapter("cxi2", "0000:00:12.0", ports=(Port(1, "down", None, "slingshot"),)),
    )
    assert [f.role for f in read_pci(tmp_path).functions] == ["nic"] * 5


def test_numa_nodes_map_to_sockets_in_package_order(tmp_path):
    system = tmp_path / "sys/devices/system"
    for cpu, (package, siblings) in enumerate([(8, "0-1"), (8, "0-1"), (3, "2"), (8, "3"), (3, "4")]):
        put(system / f"cpu/cpu{cpu}/topology", {"physical_package_id": package, "thread_siblings_list": siblings})
    (system / "cpu/cpu5").mkdir()
    put(
        system / "node", {"node0/cpulist": "0-1,5", "node2/cpulist": "2", "node10/cpulist": "3-4", "node11/cpulist": ""}
    )
    processors = read_processors(tmp_path)
    assert processors.sockets == ("2,4", "0-1,3")
    assert processors.numa_nodes == (NumaNode(0, "0-1", 1, 1), NumaNode(2, "2", 0, 1), NumaNode(10, "3-4", None, 2))


@pytest.mark.parametrize(
    ("product", "cpuinfo", "cpu_model", "virtual"),
    [
        ("p4d.24xlarge", "model name\t: Xeon  8275\nflags\t: fpu hypervisor", "Xeon 8275", True),
        ("g5g.xlarge", "CPU implementer\t: 0x41\nCPU part\t: 0xd0c", "Arm 0x41 0xd0c", True),
        ("g5g.metal", "CPU implementer\t: 0x41\nCPU part\t: 0xd0c", "Arm 0x41 0xd0c", False),
    ],
)
def test_machine(tmp_path, product, cpuinfo, cpu_model, virtual):
    put(tmp_path, {"proc/cpuinfo": cpuinfo})
    put(tmp_path / "sys/class/dmi/id", {"sys_vendor": "Amazon EC2", "product_name": product})
    machine = read_machine(tmp_path)
    assert (machine.model, machine.cpu_model, machine.virtual) == (f"Amazon EC2 {product}", cpu_model, virtual)


@pytest.mark.parametrize(
    ("knobs", "settings"),
    [
        ({}, DmaSettings("passthrough", "module")),
        ({"iommu": "translated", "peer_memory": "dma-buf"}, DmaSettings("translated", "dma-buf")),
        ({"iommu": "off", "peer_memory": "none"}, DmaSettings("off", "none")),
        ({"peer_memory": "none", "uptime": 20}, DmaSettings("passthrough")),
        ({"peer_memory": "dma-buf", "kernel": "4.18.0-553"}, DmaSettings("passthrough")),
        ({"tool": "no-driver"}, DmaSettings("passthrough")),
        ({"vendor": "amd", "peer_memory": "dma-buf"}, DmaSettings("passthrough", "dma-buf")),
    ],
)
def test_dma_settings(read, knobs, settings):
    assert read(**knobs).dma == settings


def test_kfd_counts_links_and_tells_routed_ones(read):
    (listing,) = read(vendor="amd", links={"gpu3": 6}).listings
    gpu = listing.gpus[3]
    assert (gpu.pci, gpu.numa, gpu.memory_mib, gpu.compute_units) == (address("gpu3"), 1, 196608, 304)
    assert [gpu.links for gpu in listing.gpus] == [6, 7, 7, 6, 7, 7, 7, 7]
    assert {Cell("GPU0", "GPU3", "XGMI", None, 30), Cell("GPU1", "GPU3", "XGMI", 1, 15, 512)} < set(listing.cells)


def test_kfd_folds_partitions(read):
    (listing,) = read(vendor="amd", fabric="bridges", partitioned={"gpu0", "gpu1"}).listings
    assert [(gpu.partitioned, gpu.links) for gpu in listing.gpus] == [(True, None)] * 2 + [(False, 1)] * 6
    assert listing.cells[:2] == (Cell("GPU0", "GPU1", "XGMI", None, 41), Cell("GPU0", "GPU2", "PCIE"))


def test_kfd_inside_a_job_is_incomplete(tmp_path):
    listing = read_kfd(Machine(vendor="amd", job_gpus={"gpu2", "gpu3"}).write(tmp_path).root)
    assert ([gpu.links for gpu in listing.gpus], listing.complete) == ([7, 7], False)


def test_an_unreadable_kfd_link_is_not_a_lost_one(tmp_path):
    root = Machine(vendor="amd").write(tmp_path).root
    (root / "sys/class/kfd/kfd/topology/nodes/4/io_links/3/properties").unlink()
    listing = read_kfd(root)
    assert ({cell.code for cell in listing.cells}, listing.gpus[0].links) == ({"XGMI"}, None)


def test_an_unreadable_folder_of_ports_spares_the_other_adapters(tmp_path):
    node = Machine().write(tmp_path)
    ports = node.function("nic0") / "infiniband/mlx5_0/ports"
    shutil.rmtree(ports)
    ports.symlink_to("ports")
    assert [len(adapter.ports) for adapter in read_adapters(node.root)] == [0, 1, 1, 1]


def test_a_folder_that_is_no_saved_tree_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no sys/"):
        read_sysfs(tmp_path)
    (tmp_path / "sys").mkdir()
    with pytest.raises(InputError, match="shows no CPUs"):
        read_sysfs(tmp_path)


def test_a_tree_saved_without_its_links_has_no_pci_section(tmp_path):
    root = Machine().write(tmp_path).root
    shutil.rmtree(root / "sys/bus/pci/devices")
    put(root, {"sys/bus/pci/devices/0000:25:00.0/class": "0x030200"})
    assert read_sysfs(root).pci is None
