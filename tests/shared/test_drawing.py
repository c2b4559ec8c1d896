from itertools import pairwise
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from topowatch.classify import classify
from topowatch.compare.differences import drift
from topowatch.compare.extract import sheet_of
from topowatch.drawing.picture import draw
from topowatch.inventory import Adapter, Cell, GpuListing, Inventory, ListedGpu
from topowatch_cli.demo.machines import (
    A100_PCIE,
    H100,
    MI250,
    MI300X,
    NO_GPU,
    V100_16,
    build,
    lose_device,
    lose_nvlink,
    lose_vendor_tool,
    narrow_link,
)


class Picture:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)

    def all(self, tag, *classes):
        found = self.root.iterfind(f".//{{*}}{tag}")
        return [element for element in found if set(classes) <= set(element.get("class", "").split())]

    def words(self, *classes):
        return [element.text for element in self.all("text", *classes) if element.text]

    def height_of(self, words):
        (element,) = (element for element in self.all("text") if element.text == words)
        return float(element.get("y"))

    def arcs(self, *classes):
        return sorted(path[0].text for path in self.all("path", "link", *classes) if "A" in path.get("d"))


def picture(inventory, before=None):
    topology = classify(inventory)
    former = before and sheet_of(before, classify(before))
    changes = drift(former, sheet_of(inventory, topology)) if former else ()
    return Picture(draw(topology, [*changes, *topology.findings], former))


def without_link(inventory, *gpus):
    (listing,) = inventory.listings
    cells = tuple(Cell(c.a, c.b, "PCIE") if set(gpus) <= {c.a, c.b} and "GPU" in c.b else c for c in listing.cells)
    return replace(inventory, listings=(replace(listing, cells=cells),))


@pytest.mark.parametrize("model", [H100, A100_PCIE, V100_16, MI300X, MI250, NO_GPU, replace(H100, gpus=64)])
def test_a_healthy_machine_has_each_device_once_on_a_row_of_its_own_and_no_mark(model):
    drawn = picture(build(model))
    names = [f"GPU{n}" for n in range(model.gpus)] + [f"mlx5_{n}" for n in range(model.nics)]
    rows = sorted(map(drawn.height_of, names))
    assert min(lower - upper for upper, lower in pairwise(rows)) > 32
    assert rows[-1] < float(drawn.root.get("height"))
    assert float(drawn.root.get("width")) < 600
    assert drawn.all("*", "critical") == drawn.all("*", "warning") == []


def test_devices_stand_under_their_socket_and_switch():
    drawn = picture(build(H100))
    order = ["Socket 0", "GPU0", "mlx5_0", "GPU3", "mlx5_3", "Socket 1", "GPU4", "mlx5_7"]
    assert sorted(order, key=drawn.height_of) == order
    assert drawn.words().count("switch") == 8


def test_all_to_all_links_are_one_bar_and_a_mesh_has_an_arc_for_each_linked_pair():
    switched, mesh = picture(build(V100_16)), picture(build(MI250))
    assert (switched.arcs(), switched.words("count")) == ([], ["6"] * 16)
    assert len(mesh.arcs()) == 12
    assert {"GPU0 to GPU1: 4 direct links", "GPU0 to GPU2: 1 direct link"} <= set(mesh.arcs())


@pytest.mark.parametrize("before", [None, build(H100)])
def test_a_lost_nvlink_marks_only_its_gpus_spoke(before):
    drawn = picture(lose_nvlink(build(H100), "GPU5"), before)
    assert drawn.words("count", "critical") == ["17"]
    assert len(drawn.all("path", "link", "critical")) == len(drawn.all("circle", "badge")) == 1


def test_a_gpu_that_is_cut_off_keeps_a_broken_spoke():
    drawn = picture(without_link(build(H100), "GPU4"))
    assert (drawn.words("count", "critical"), drawn.arcs()) == (["0"], [])


@pytest.mark.parametrize("model", [MI300X, MI250, A100_PCIE])
def test_a_link_that_one_pair_lost_is_drawn_and_marked(model):
    drawn = picture(without_link(build(model), "GPU2", "GPU3"), build(model))
    assert drawn.arcs("critical") == ["GPU2 to GPU3: no direct link"]
    assert drawn.words("count", "critical") == []


def test_a_narrow_link_marks_the_wire_and_says_its_width():
    drawn = picture(narrow_link(build(H100), "mlx5_2"), build(H100))
    assert drawn.words("critical") == ["PCIe x8", "x8"]
    assert len(drawn.all("path", "wire", "critical")) == 1


def test_a_lost_gpu_keeps_its_place_and_the_gpu_that_took_its_name_is_not_marked():
    drawn = picture(lose_device(build(H100), "GPU6"), build(H100))
    order = ["mlx5_5", "GPU 0000:c3:00.0", "mlx5_6", "GPU6"]
    assert sorted(order, key=drawn.height_of) == order
    assert drawn.words("critical") == ["missing (GPU6)"]
    assert drawn.words().count("switch") == 8


def test_links_that_no_tool_told_are_said_to_be_unobserved():
    assert "Not observed: direct-links." in picture(lose_vendor_tool(build(H100))).words()


def test_a_matrix_alone_gives_switches_but_no_sockets():
    cells = (Cell("GPU0", "GPU1", "SYS"), Cell("GPU0", "ib0", "SYS"), Cell("GPU1", "ib0", "PIX"))
    listing = GpuListing("nvidia-smi", "nvidia", (ListedGpu("GPU0"), ListedGpu("GPU1")), ("ib0",), cells)
    drawn = picture(Inventory(listings=(listing,)))
    order = ["Socket not known", "GPU0", "GPU1", "switch", "ib0"]
    assert sorted(order, key=drawn.height_of) == order


def test_a_name_stays_text():
    assert '<b x="&"/>?' in picture(Inventory(adapters=(Adapter('<b x="&"/>\x01'),))).words("name")


def test_topo_prints_the_drawing_with_its_findings_spelt_out(cli, tmp_path):
    capture = tmp_path / "topo.txt"
    rows = (["X" if a == b else "SYS" if 3 in (a, b) else "NV4" for b in range(4)] for a in range(4))
    capture.write_text("\tGPU0\tGPU1\tGPU2\tGPU3\n" + "".join(f"GPU{n}\t{' '.join(r)}\n" for n, r in enumerate(rows)))
    status, out, _ = cli("topo", "--input", capture, "--svg")
    assert status == 0
    assert "critical: GPU3: cut off from the direct links" in " ".join(Picture(out).words("small"))
