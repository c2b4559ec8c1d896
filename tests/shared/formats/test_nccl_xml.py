import pytest

from support.captures import nccl_gpu, nccl_link, nccl_switch, nccl_system
from topowatch import InputError, parse_topology
from topowatch.inventory import PcieLink, Port

NIC = (
    '<pci busid="0000:15:00.0" class="0x020700"><nic>'
    '<net name="mlx5_0" port="1" speed="400000" gdr="1" guid="0xabc123"/></nic></pci>'
)
ONE_GPU = nccl_system(nccl_gpu("11", 0))


def classes(node):
    return {(path.a, path.b): path.path_class for path in node.paths}


def test_nested_switches_and_numa_nodes_give_the_pcie_classes():
    near = nccl_switch("10", nccl_switch("11", nccl_gpu("12", 3)), nccl_switch("14", NIC))
    node = parse_topology(nccl_system(near + nccl_gpu("30", 0), nccl_gpu("90", 7)))
    assert [(gpu.name, gpu.pci, gpu.cpus) for gpu in node.gpus] == [
        ("GPU0", "0000:30:00.0", "0-7"),
        ("GPU3", "0000:12:00.0", "0-7"),
        ("GPU7", "0000:90:00.0", "8-15"),
    ]
    assert [node.path(gpu.name, "mlx5_0").path_class for gpu in node.gpus] == [
        "pcie-host",
        "pcie-switch",
        "cross-socket",
    ]
    assert node.path("GPU7", "mlx5_0").assumed
    assert node.gpus[0].link == PcieLink(max_width=16, max_speed=32)
    assert (node.nics[0].ports, node.nics[0].gpudirect) == ((Port(1, "active", 400),), True)


def test_through_nvswitches_a_pair_has_the_links_of_its_weaker_end():
    def to_switches(*counts):
        return [nccl_link("nvlink", f"a{n}", count, "0x068000") for n, count in enumerate(counts)]

    node = parse_topology(nccl_system(nccl_gpu("11", 0, *to_switches(9, 9)) + nccl_gpu("12", 1, *to_switches(9, 8))))
    assert (node.paths[0].path_class, node.paths[0].links) == ("direct-link", 17)


@pytest.mark.parametrize(("tag", "ends"), [("xgmi", "link-hop"), ("nvlink", "pcie-host")])
def test_only_xgmi_is_routed_through_another_gpu(tag, ends):
    chain = (
        nccl_gpu("11", 0, nccl_link(tag, "12", 4))
        + nccl_gpu("12", 1, nccl_link(tag, "11", 4), nccl_link(tag, "13", 2))
        + nccl_gpu("13", 2, nccl_link(tag, "12", 2))
    )
    paths = parse_topology(nccl_system(chain)).paths
    assert [(path.path_class, path.links) for path in paths] == [("direct-link", 4), (ends, None), ("direct-link", 2)]


def test_a_hint_file_counts_in_address_order_and_leaves_direct_links_unobserved():
    devices = [("0002:00:00.0", "0x030200"), ("0001:00:00.0", "0x030200"), ("0101:00:00.0", "0x020700")]
    hints = "".join(f'<pci busid="{address}" class="{kind}"/>' for address, kind in devices)
    node = parse_topology(nccl_system(nccl_switch("ff", hints)))
    assert [gpu.pci for gpu in node.gpus] == ["0001:00:00.0", "0002:00:00.0"]
    assert classes(node)["GPU0", "0101:00:00.0"] == "pcie-switch"
    assert "direct-links" in node.unobserved


def test_a_link_to_its_own_gpu_is_a_placeholder():
    node = parse_topology(nccl_system(nccl_gpu("11", 0, nccl_link("nvlink", "11", 12)) + nccl_gpu("12", 1)))
    assert (node.paths[0].path_class, node.paths[0].direct_links_observed) == ("pcie-host", False)


def test_an_interface_under_several_cpus_gets_its_best_path():
    eth = '<nic><net name="eth0" speed="200000000"/></nic>'
    node = parse_topology(nccl_system(nccl_gpu("11", 0) + eth, nccl_gpu("12", 1) + eth, nccl_gpu("13", 2)))
    assert [node.path(gpu.name, "eth0").path_class for gpu in node.gpus] == ["pcie-host", "pcie-host", "cross-socket"]
    assert node.nics[0].ports[0].gbps is None


def test_a_machine_without_numa_nodes_is_one_host():
    text = nccl_system(nccl_gpu("11", 0) + nccl_gpu("12", 1)).replace('numaid="0"', 'numaid="-1"')
    assert classes(parse_topology(text)) == {("GPU0", "GPU1"): "pcie-host"}


def test_a_second_function_of_one_card_is_not_beside_another_card():
    node = parse_topology(nccl_system(nccl_gpu("11", 0) + NIC.replace("15:00.0", "15:00.1")))
    assert classes(node) == {("GPU0", "mlx5_0"): "pcie-host"}


@pytest.mark.parametrize("bus", ["15", "10"], ids=["the adapter's", "another switch's"])
def test_a_switch_may_reuse_an_address(bus):
    text = nccl_system(
        nccl_switch("10", nccl_gpu("11", 0), NIC), nccl_switch(bus, nccl_gpu("91", 1), nccl_gpu("92", 2))
    )
    found = classes(parse_topology(text))
    assert [pair for pair in found if found[pair] == "pcie-switch"] == [("GPU1", "GPU2"), ("GPU0", "mlx5_0")]


@pytest.mark.parametrize(("links", "blamed"), [([nccl_link("nvlink", "99", 2)], []), ([], [("GPU3",)])])
def test_a_gpu_whose_links_lead_outside_the_job_is_not_cut_off(links, blamed):
    buses = ["11", "12", "13"]
    joined = (nccl_gpu(a, n, *(nccl_link("nvlink", b, 2) for b in buses if b != a)) for n, a in enumerate(buses))
    node = parse_topology(nccl_system("".join(joined) + nccl_gpu("14", 3, *links)))
    assert [fault.devices for fault in node.findings] == blamed


def test_a_web_page_around_the_file_is_ignored():
    assert parse_topology(f"The <system> element & more\nRaw\n{ONE_GPU}Footer <b>") == parse_topology(ONE_GPU)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\n" + ONE_GPU[: ONE_GPU.index("</pci>")], "line 6: the XML is cut short"),
        (ONE_GPU.replace("</pci>", ""), "line 6: the XML is damaged: mismatched tag"),
        (ONE_GPU.replace("0000:11:00.0", "eleven"), "line 3: busid 'eleven' is not a PCI address"),
        (ONE_GPU * 2, "more than one"),
        (nccl_system('<pci busid="0000:00:16.0"/>'), "no device can be identified"),
        (nccl_system(nccl_gpu("11", 0) + nccl_gpu("12", 0)), "the same dev"),
        (nccl_system("", "").replace("numaid", "host_hash"), "merges 2 hosts"),
        ('<graphs version="1"><graph><gpu dev="0"/></graph></graphs>', "graph file"),
        ('<!DOCTYPE system [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + nccl_system("&b;"), "undefined entity"),
        pytest.param(nccl_system("<pci>" * 5000 + "</pci>" * 5000), "nested more than", id="nested"),
    ],
)
def test_damaged_or_foreign_xml_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_topology(text)
