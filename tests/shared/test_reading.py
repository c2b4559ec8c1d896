from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.captures import (
    amdsmi_text,
    hwloc_gpu,
    hwloc_package,
    hwloc_topology,
    nccl_gpu,
    nccl_link,
    nccl_switch,
    nccl_system,
    nvidia_matrix,
    rocm_text,
)
from topowatch import InputError, parse_topology, read_topology

TWO_SOCKETS = hwloc_topology(hwloc_package(0, hwloc_gpu("10")), hwloc_package(1, hwloc_gpu("90")))
BRIDGED = nvidia_matrix(["X NV4", "NV4 X"], numa=[0, 1])
ROCM = rocm_text(["0 PCIE", "PCIE 0"], numa=[0, 1])


@pytest.fixture
def read(tmp_path):
    def read_texts(*texts, **options):
        paths = [tmp_path / f"input{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_topology(*paths, **options)

    return read_texts


def test_a_capture_is_joined_to_a_tree_in_address_order(read):
    node = read(BRIDGED, TWO_SOCKETS)
    assert [(gpu.name, gpu.pci, gpu.socket) for gpu in node.gpus] == [
        ("GPU0", "0000:10:00.0", 0),
        ("GPU1", "0000:90:00.0", 1),
    ]
    assert node.paths[0].links == 4
    assert node == read(TWO_SOCKETS, BRIDGED)


def test_a_tree_tells_that_sys_stays_inside_one_socket(read):
    matrix = nvidia_matrix(["X SYS", "SYS X"], numa=[0, 1])
    groups = TWO_SOCKETS.replace("Package", "Group").replace("Machine", "Package")
    assert (read(matrix).paths[0].path_class, read(matrix).paths[0].assumed) == ("cross-socket", True)
    assert (read(matrix, groups).paths[0].path_class, read(matrix, groups).paths[0].assumed) == ("cross-numa", False)


def test_a_dump_tells_the_addresses_of_a_tool_that_does_not_count_in_address_order(read):
    first = nccl_gpu("90", 0, nccl_link("xgmi", "10", 1), vendor="0x1002")
    second = nccl_gpu("10", 1, nccl_link("xgmi", "90", 1), vendor="0x1002")
    node = read(rocm_text(["0 XGMI", "XGMI 0"]), nccl_system(first + second))
    assert [(gpu.name, gpu.pci) for gpu in node.gpus] == [("GPU0", "0000:90:00.0"), ("GPU1", "0000:10:00.0")]


def test_an_export_without_devices_lends_its_sockets(read):
    node = read(nvidia_matrix(["X SYS", "SYS X"], numa=[0, 1]), hwloc_topology(hwloc_package(0), hwloc_package(1)))
    assert (node.paths[0].path_class, node.paths[0].assumed) == ("cross-socket", False)


def test_beside_a_tree_partitions_are_one_gpu(read):
    tree = hwloc_topology(hwloc_package(0, hwloc_gpu("10", "1002:74a1")))
    node = read(rocm_text(["0 XGMI", "XGMI 0"], ["0 13", "13 0"]), tree)
    assert [(gpu.name, gpu.pci, gpu.partitioned) for gpu in node.gpus] == [("GPU0", "0000:10:00.0", True)]


def test_a_second_input_that_tells_less_hides_no_fault(read):
    mesh = nvidia_matrix(["X NV2 NV2 NV2", "NV2 X NV1 NV2", "NV2 NV1 X NV2", "NV2 NV2 NV2 X"])
    tree = hwloc_topology(hwloc_package(0, *(hwloc_gpu(bus) for bus in ("10", "20", "30", "40"))))
    assert [fault.devices for fault in read(mesh, tree).findings] == [("GPU1", "GPU2")]


def test_two_tools_fill_each_others_gaps(read):
    node = read(ROCM, amdsmi_text(["0000:10:00.0", "0000:90:00.0"], LINK_TYPE=["SELF PCIE", "PCIE SELF"]))
    assert [(gpu.pci, gpu.numa) for gpu in node.gpus] == [("0000:10:00.0", 0), ("0000:90:00.0", 1)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            (nvidia_matrix(["X"]), TWO_SOCKETS),
            "input0 and .*input1 do not fit together: 1 GPU with no address against 2",
        ),
        ((nvidia_matrix(["X NV4", "NV4 X"], numa=[1, 0]), TWO_SOCKETS), "one is on NUMA node 1 and the other on 0"),
        ((nccl_system(nccl_gpu("55", 0)), TWO_SOCKETS), "a GPU at 0000:55:00.0"),
        ((ROCM, TWO_SOCKETS), "2 GPUs with no address against 0"),
        ((BRIDGED, BRIDGED.replace("NV4", "NV2")), "inputs describe one node"),
        ((BRIDGED, ROCM), "different vendors"),
        (("hello",), "input0: no topology found"),
        (("\n",), "input0: it is empty"),
        ((BRIDGED.replace("NV4", "Z" * 500),), "a value that no node has"),
    ],
)
def test_inputs_that_are_not_one_node_are_refused(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_a_directory_is_a_sysfs_root(tmp_path):
    for cpu in (0, 1):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{cpu}/topology"
        folder.mkdir(parents=True)
        (folder / "physical_package_id").write_text(f"{cpu}\n")
    assert read_topology(tmp_path).sockets == 2


@pytest.mark.parametrize(("package", "sockets"), [("0\n\0", 1), ("-1\n", None)])
def test_an_old_kernels_tree_is_read(tmp_path, package, sockets):
    system = tmp_path / "sys/devices/system"
    for name, text in {"cpu/cpu0/topology/physical_package_id": package, "node/node0/cpulist": "0\n\0"}.items():
        (system / name).parent.mkdir(parents=True)
        (system / name).write_text(text)
    assert read_topology(tmp_path).sockets == sockets


def test_a_vendor_picks_its_own_gpus_and_refuses_anothers_capture(read):
    mixed = hwloc_topology(hwloc_package(0, hwloc_gpu("10"), hwloc_gpu("20", "1002:74a1")))
    assert [gpu.pci for gpu in read(mixed, vendor="amd").gpus] == ["0000:20:00.0"]
    assert read(ROCM + BRIDGED, vendor="nvidia") == read(BRIDGED)
    with pytest.raises(InputError, match="output of rocm-smi --showtopo, but the vendor asked for is nvidia"):
        read(ROCM, vendor="nvidia")


@st.composite
def nodes(draw):
    """Each GPU's NUMA node and switch, each pair's number of direct links, and another numbering of the GPUs."""
    places = draw(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=2, max_size=6))
    links = {frozenset(pair): draw(st.sampled_from([0, 0, 1, 4])) for pair in combinations(range(len(places)), 2)}
    return places, links, draw(st.permutations(range(len(places))))


def as_nvidia(places, links, order):
    def code(a, b):
        over_pcie = "PIX" if places[a] == places[b] else "NODE" if places[a][0] == places[b][0] else "SYS"
        return "X" if a == b else f"NV{count}" if (count := links[frozenset((a, b))]) else over_pcie

    return nvidia_matrix([" ".join(code(a, b) for b in order) for a in order], [places[gpu][0] for gpu in order])


def as_rocm(places, links, order):
    rows = [" ".join("0" if a == b else "XGMI" if links[frozenset((a, b))] else "PCIE" for b in order) for a in order]
    return rocm_text(rows, numa=[places[gpu][0] for gpu in order])


def as_rccl(places, links, order):
    def element(n, gpu):
        counts = {m: links.get(frozenset((gpu, peer))) for m, peer in enumerate(order)}
        xgmi = [nccl_link("xgmi", f"4{m}", count) for m, count in counts.items() if count]
        return nccl_gpu(f"4{n}", n, *xgmi, vendor="0x1002")

    def switch(numa, number):
        below = [element(n, gpu) for n, gpu in enumerate(order) if places[gpu] == (numa, number)]
        return nccl_switch(f"{numa}{number}", *below)

    return nccl_system(*(switch(numa, 0) + switch(numa, 1) for numa in (0, 1)))


@pytest.mark.parametrize("render", [as_nvidia, as_rocm, as_rccl])
@settings(max_examples=50)
@given(node=nodes())
def test_renumbering_gpus_never_changes_a_class(render, node):
    places, links, order = node
    before = parse_topology(render(places, links, range(len(places))))
    after = parse_topology(render(places, links, order))
    for a, b in combinations(range(len(order)), 2):
        was, now = before.path(f"GPU{order[a]}", f"GPU{order[b]}"), after.path(f"GPU{a}", f"GPU{b}")
        assert (now.path_class, now.links, now.assumed) == (was.path_class, was.links, was.assumed)


@pytest.mark.parametrize("text", [BRIDGED, TWO_SOCKETS, nccl_system(nccl_gpu("11", 0) + nccl_gpu("12", 1))])
def test_a_capture_cut_anywhere_is_refused_or_keeps_its_paths(text):
    whole = parse_topology(text).paths
    for length in range(0, len(text), 1 + len(text) // 300):
        try:
            paths = parse_topology(text[:length]).paths
        except InputError:
            continue
        assert paths == whole
