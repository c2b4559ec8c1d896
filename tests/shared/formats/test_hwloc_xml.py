import shutil
import subprocess

import pytest

from support.captures import hwloc_gpu, hwloc_matrix, hwloc_package, hwloc_topology
from topowatch import InputError, parse_topology
from topowatch.inventory import NumaNode, Port
from topowatch.reading import parse_inventory


def behind_switch(*devices):
    bridge = 'type="Bridge" pci_busid="0000:00:01.0" pci_type="0604 [1000:c030] [0000:0000] 00"'
    return f'<object type="Bridge" bridge_type="0-1"><object {bridge}>{"".join(devices)}</object></object>'


def adapter(osdev_type):
    return (
        '<object type="PCIDev" pci_busid="0000:15:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00">'
        f'<object type="OSDev" name="mlx5_0" osdev_type="{osdev_type}"><info name="Port1State" value="4"/></object>'
        '<object type="OSDev" name="ib0" osdev_type="2"/></object>'
    )


@pytest.mark.parametrize(("version", "osdev_type"), [(None, 3), ("2.0", 3), ("3.0", 48)])
def test_every_version_gives_sockets_gpus_and_rdma_adapters(version, osdev_type):
    first = hwloc_package(0, behind_switch(hwloc_gpu("10"), adapter(osdev_type)), hwloc_gpu("30", "1a03:2000"))
    text = hwloc_topology(first, hwloc_package(1, hwloc_gpu("90")), version=version)
    node = parse_topology(text if version else text.replace("Package", "Socket"))
    assert node.numa_nodes == (NumaNode(0, "0-7", socket=0, cores=2), NumaNode(1, "8-15", socket=1, cores=2))
    assert [(gpu.pci, gpu.model) for gpu in node.gpus] == [("0000:10:00.0", "Model Z"), ("0000:90:00.0", "Model Z")]
    assert [(nic.name, nic.ports) for nic in node.nics] == [("mlx5_0", (Port(1, "active"),))]
    assert [path.path_class for path in node.paths] == ["cross-socket", "pcie-switch", "cross-socket"]
    assert "direct-links" in node.unobserved
    assert "555000111" not in repr(parse_inventory(text))


def test_memory_without_cpus_of_its_own_is_no_numa_node():
    hbm = '<object type="NUMANode" os_index="2" cpuset="0x000000ff"/>'
    node = parse_topology(hwloc_topology(hwloc_package(0, hbm, hwloc_gpu("10"))))
    assert ([numa.id for numa in node.numa_nodes], node.gpus[0].numa) == ([0], 0)


@pytest.mark.parametrize(
    ("pci_id", "values", "links"),
    [
        ("10de:15f9", "1000000 40000 0  40000 1000000 0  0 0 0", 2),
        ("10de:2330", "1000000 0 450000  0 1000000 425000  450000 425000 0", 17),
    ],
)
def test_nvlinks_are_counted_from_bandwidths_direct_or_through_a_switch(pci_id, values, links):
    switch = '<object type="PCIDev" gp_index="7" pci_busid="0000:70:00.0" pci_type="0680 [10de:22a3] [0000:0000] a1"/>'
    matrix = hwloc_matrix("NVLinkBandwidth", "OSDev:10 OSDev:20 PCIDev:7", values)
    package = hwloc_package(0, hwloc_gpu("10", pci_id), hwloc_gpu("20", pci_id), switch)
    node = parse_topology(hwloc_topology(package, matrix=matrix))
    assert (node.paths[0].path_class, node.paths[0].links) == ("direct-link", links)
    assert "direct-links" not in node.unobserved


def test_an_nvswitch_whose_class_was_not_read_still_counts():
    switch = '<object type="PCIDev" subtype="NVSwitch" gp_index="7" pci_busid="0000:70:00.0" '
    switch += 'pci_type="0000 [0000:0000] [0000:0000] 00"/>'
    matrix = hwloc_matrix("NVLinkBandwidth", "10 20 7", "0 0 150000  0 0 150000  150000 150000 0")
    node = parse_topology(hwloc_topology(hwloc_package(0, hwloc_gpu("10"), hwloc_gpu("20"), switch), matrix=matrix))
    assert node.paths[0].links == 6


def test_a_mesh_of_which_the_exporting_job_saw_a_part_is_not_uneven():
    matrix = hwloc_matrix("NVLinkBandwidth", "10 20 30", "0 75000 0  75000 0 50000  0 50000 0")
    gpus = [hwloc_gpu(bus) for bus in ("10", "20", "30", "40")]
    node = parse_topology(hwloc_topology(hwloc_package(0, *gpus), matrix=matrix))
    assert (node.findings, "direct-links" in node.unobserved) == ((), True)


@pytest.mark.parametrize(
    ("pci_id", "path_class", "assumed"), [("1002:74a1", "direct-link", False), ("1002:740c", "link-hop", True)]
)
def test_an_xgmi_hive_is_direct_only_on_boards_that_join_every_pair(pci_id, path_class, assumed):
    gpus = [hwloc_gpu(bus, pci_id, ("rsmi0", "rsmi1")) for bus in ("10", "20", "30")]
    matrix = hwloc_matrix("XGMIBandwidth", "10 11 20 21 30 31", "100000 " * 36)
    node = parse_topology(hwloc_topology(hwloc_package(0, *gpus), matrix=matrix))
    assert [(path.path_class, path.assumed) for path in node.paths] == [(path_class, assumed)] * 3
    assert node.islands == (("GPU0", "GPU1", "GPU2"),)
    assert {"direct-links", "sockets"} & set(node.unobserved) == ({"direct-links"} if assumed else set())
    assert all(gpu.partitioned for gpu in node.gpus)


@pytest.mark.parametrize(
    ("pci_id", "bandwidths", "hops", "classes"),
    [
        ("1002:740c", "0 2 0 1  2 0 1 0  0 1 0 2  1 0 2 0", "0 1 2 1  1 0 1 2  2 1 0 1  1 2 1 0", "dlddld"),
        ("1002:74a1", "0 " * 16, "1 " * 16, "dddddd"),
    ],
)
def test_with_amd_smi_a_routed_pair_has_hops_but_no_bandwidth(pci_id, bandwidths, hops, classes):
    buses = "10 20 30 40"
    matrix = hwloc_matrix("XGMIBandwidth", buses, bandwidths) + hwloc_matrix("XGMIHops", buses, hops)
    gpus = [hwloc_gpu(bus, pci_id, ("rsmi0",)) for bus in buses.split()]
    node = parse_topology(hwloc_topology(hwloc_package(0, *gpus), matrix=matrix))
    assert [path.path_class for path in node.paths] == [{"d": "direct-link", "l": "link-hop"}[c] for c in classes]


def test_a_slingshot_adapter_is_known_by_its_id():
    cassini = hwloc_gpu("15", "17db:0501", ("hsi0",)).replace("0302", "0200")
    assert [nic.name for nic in parse_topology(hwloc_topology(hwloc_package(0, cassini))).nics] == ["hsi0"]


def test_on_a_flat_virtual_bus_under_two_sockets_the_class_is_assumed():
    gpus = [hwloc_gpu(device).replace(f"{device}:00.0", f"00:{device}.0") for device in ("10", "11")]
    (path,) = parse_topology(hwloc_topology(hwloc_package(0), hwloc_package(1), *gpus)).paths
    assert (path.path_class, path.assumed) == ("pcie-host", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"version": "4.0"}, "version 4"), ({"matrix": hwloc_matrix("NVLinkBandwidth", "10 20", "1 2 3")}, "4 numbers")],
)
def test_what_cannot_be_read_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        parse_topology(hwloc_topology(hwloc_package(0, hwloc_gpu("10")), **options))


@pytest.mark.skipif(not shutil.which("lstopo-no-graphics"), reason="hwloc is not installed")
@pytest.mark.parametrize("flags", ["0", "1"], ids=["current", "v1"])
def test_hwlocs_own_export_is_read(flags):
    machine = ["--input", "package:2 numa:2 core:3 pu:2", "--of", "xml", "--export-xml-flags", flags]
    node = parse_topology(subprocess.check_output(["lstopo-no-graphics", *machine], text=True))
    assert [(numa.cpus, numa.socket, numa.cores) for numa in node.numa_nodes] == [
        ("0-5", 0, 3),
        ("6-11", 0, 3),
        ("12-17", 1, 3),
        ("18-23", 1, 3),
    ]
