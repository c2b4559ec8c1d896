import pytest

from topowatch import InputError, parse_topology
from topowatch.formats.xpu_topo import parse_listing
from topowatch.inventory import Cell, ListedGpu

TILES = """
         GPU 0/0  GPU 0/1  GPU 1/0  GPU 1/1  CPU Affinity
GPU 0/0  S        MDF      SYS      XL*      0-7
GPU 0/1  MDF      S        XL8      XL4      0-7
GPU 1/0  SYS      XL8      S        MDF      8-15
GPU 1/1  XL*      XL4      MDF      S        8-15
"""


@pytest.mark.parametrize("text", [TILES, TILES.replace("  ", "|")])
def test_a_gpu_is_a_card_and_its_best_tile_pair_counts(text):
    listing = parse_listing(text)
    assert listing.gpus == (ListedGpu("GPU0", cpus="0-7"), ListedGpu("GPU1", cpus="8-15"))
    assert listing.cells == (Cell("GPU0", "GPU1", "XL8"), Cell("GPU1", "GPU0", "XL8"))
    assert parse_topology(text).islands == (("GPU0", "GPU1"),)


@pytest.mark.parametrize(
    ("text", "message"), [(TILES[: TILES.rindex("GPU")], "line 2: cut short"), (TILES * 2, "line 8: a second matrix")]
)
def test_a_damaged_matrix_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_listing(text)
