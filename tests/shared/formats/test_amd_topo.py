import json

import pytest

from support.captures import amdsmi_text, rocm_text
from topowatch import InputError, parse_topology
from topowatch.formats import amdsmi_topo, rocm_topo
from topowatch.inventory import Cell, ListedGpu
from topowatch.partitions import whole_gpus

ADDRESSES = ["0000:1a:00.0", "0000:9b:00.0"]
PAIR = rocm_text(["0 XGMI", "XGMI 0"], ["0 15", "15 0"], numa=[1, -1])
FOUR_LINKS = Cell("GPU0", "GPU1", "XGMI", links=4, weight=15, gbps=1600, p2p=True)


def test_rocm_text_gives_weights_and_numa_nodes_despite_warnings():
    listing = rocm_topo.parse_listing(PAIR.replace("\nGPU1", "\nERROR: GPU[1] : busy\nGPU1"))
    assert listing.gpus == (ListedGpu("GPU0", numa=1), ListedGpu("GPU1"))
    assert listing.cells == (Cell("GPU0", "GPU1", "XGMI", weight=15), Cell("GPU1", "GPU0", "XGMI", weight=15))


def test_rocm_json_reads_like_the_text():
    document = {
        "card0": {"(Topology) Numa Affinity": "1"},
        "system": {
            "(Topology) Weight between DRM devices 0 and 1": "15",
            "(Topology) Link type between DRM devices 0 and 1": "XGMI",
        },
    }
    text = f"WARNING: low power\n{json.dumps(document)}\n$ "
    assert rocm_topo.parse_listing(text) == rocm_topo.parse_listing(PAIR)


def test_rocm_bus_lines_give_addresses():
    assert rocm_topo.parse_listing(PAIR + "GPU[1]\t\t: PCI Bus: 0000:9B:00.0\n").gpus[1].pci == ADDRESSES[1]


def test_weights_tell_routed_xgmi_from_direct():
    node = parse_topology(rocm_text(["0 XGMI XGMI", "XGMI 0 XGMI", "XGMI XGMI 0"], ["0 15 30", "15 0 15", "30 15 0"]))
    assert [path.path_class for path in node.paths] == ["direct-link", "link-hop", "direct-link"]


def test_a_lone_capture_keeps_its_partitions_and_they_fold_into_their_gpu():
    types = ["0 XGMI XGMI XGMI", "XGMI 0 XGMI XGMI", "XGMI XGMI 0 XGMI", "XGMI XGMI XGMI 0"]
    text = rocm_text(types, ["0 13 41 41", "13 0 41 41", "41 41 0 13", "41 41 13 0"])
    node = parse_topology(text)
    assert [(gpu.name, gpu.partitioned) for gpu in node.gpus] == [(f"GPU{n}", True) for n in range(4)]
    assert ({path.path_class for path in node.paths}, node.findings) == ({"direct-link"}, ())
    listing = whole_gpus(rocm_topo.parse_listing(text))
    assert listing.gpus == (ListedGpu("GPU0", partitioned=True), ListedGpu("GPU2", partitioned=True))
    assert [(cell.a, cell.b) for cell in listing.cells] == [("GPU0", "GPU2"), ("GPU2", "GPU0")]


def test_a_table_rewritten_in_markdown_is_read():
    text = "**Link Type Between Two GPUs**\n| | GPU0 | GPU1 |\n|:-|:-:|:-:|\n"
    text += "| **GPU0** | 0 | XGMI |\n| **GPU1** | XGMI | 0 |\n"
    assert [path.path_class for path in parse_topology(text).paths] == ["direct-link"]


def test_amdsmi_text_is_recognised_behind_a_host_prefix():
    text = amdsmi_text(ADDRESSES, LINK_TYPE=["SELF XGMI", "XGMI SELF"])
    assert parse_topology("".join(f"node7: {line}\n" for line in text.splitlines())) == parse_topology(text)


def test_amdsmi_text_gives_addresses_link_counts_and_access():
    text = amdsmi_text(
        ADDRESSES,
        ACCESS=["ENABLED ENABLED", "ENABLED ENABLED"],
        WEIGHT=["0 15", "15 0"],
        LINK_TYPE=["SELF XGMI", "XGMI SELF"],
        NUMA_BW=["N/A 50000-200000", "0-0 N/A"],
        DMA=["SELF T", "T SELF"],
    )
    listing = amdsmi_topo.parse_listing(text)
    assert [gpu.pci for gpu in listing.gpus] == ADDRESSES
    assert listing.cells == (FOUR_LINKS, Cell("GPU1", "GPU0", "XGMI", weight=15, p2p=True))


def test_both_json_layouts_of_amdsmi_give_the_same_cells():
    link = {"link_type": "XGMI", "weight": 15, "bandwidth": "50000-200000", "link_status": "ENABLED"}
    newer = [{"gpu": n, "bdf": ADDRESSES[n], "links": [{"gpu": 1 - n, **link}]} for n in (0, 1)]
    names = {"bandwidth": "numa_bandwidth", "link_status": "link_accessibility"}
    older = [{"gpu": n} | {names.get(k, k): {f"gpu_{1 - n}": v} for k, v in link.items()} for n in (0, 1)]
    new, old = (amdsmi_topo.parse_listing(json.dumps(document, indent=2)) for document in (newer, older))
    assert new.cells == old.cells
    assert (new.cells[0], new.gpus[1].pci) == (FOUR_LINKS, ADDRESSES[1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR[: PAIR.index("==== Link")], "no link type table"),
        (PAIR[: PAIR.rindex("GPU1")], "line 6: cut short"),
        (PAIR[: PAIR.rindex("GPU[1]")], "line 10: cut short: no NUMA node for GPU1"),
        (PAIR[: PAIR.index("GPU[0]")], "line 9: cut short: no NUMA node"),
        ('{"gpu": 0, "links": [{"gpu": 1, "link_type": "XGMI"}]}', "GPU1, which is not listed"),
        (PAIR + PAIR.replace("XGMI", "PCIE"), "a second link type table"),
        (amdsmi_text(ADDRESSES, DMA=["SELF T", "T SELF"]), "no link type table"),
        ('[\n{"gpu": 0,\n"links": [', "line 3: the JSON is cut short"),
        ('[{"gpu": 0, "links": 7}]', "not the output of `amd-smi topology --json`"),
        ('[{"gpu": 0, "asic": {}}]', "no link type table"),
        pytest.param('{"gpu": ' + "[" * 100_000, "nested too deeply|cut short", id="nested"),
    ],
)
def test_damaged_captures_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_topology(text)
