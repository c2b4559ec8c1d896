import pytest

from support.captures import nvidia_matrix
from topowatch import InputError
from topowatch.formats.nvidia_topo import parse_listing
from topowatch.inventory import Cell, ListedGpu

PAIR = nvidia_matrix(["X NV18", "NV18 X"], numa=[0, 1])
P2P = "\tGPU0\tGPU1\n GPU0\tX\tOK\n GPU1\tOK\tX\n"


@pytest.fixture
def sample(samples):
    return (samples / "nvidia_topo_synthetic.txt").read_text()


def prefixed(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def test_gpus_have_their_affinity_and_nics_their_legend_name(sample):
    listing = parse_listing(sample)
    assert listing.gpus[2] == ListedGpu("GPU2", numa=1, cpus="32-63")
    assert listing.nics == ("mlx5_0", "mlx5_1")
    assert Cell("GPU2", "mlx5_1", "PIX") in listing.cells


def test_both_directions_and_unfamiliar_codes_are_kept():
    cells = parse_listing(nvidia_matrix(["X C2C", "SYS X"])).cells
    assert cells == (Cell("GPU0", "GPU1", "C2C"), Cell("GPU1", "GPU0", "SYS"))


def test_an_old_driver_labels_nics_by_name_and_prints_no_numa_node():
    listing = parse_listing("\tGPU0\tmlx5_3\tCPU Affinity\nGPU0\t X \tSOC\t0-9\nmlx5_3\tSOC\t X \n")
    assert listing.gpus == (ListedGpu("GPU0", cpus="0-9"),)
    assert listing.cells == (Cell("GPU0", "mlx5_3", "SOC"),)


@pytest.mark.parametrize(
    ("tail", "cpus", "numa"),
    [("\t3\t\tN/A", None, 3), ("0-71\t0,3-9\t\t2", "0-71", None), ("\t\t\tN/A", None, None), ("5\t1\t\tN/A", "5", 1)],
)
def test_empty_affinity_cells_do_not_shift_the_others(tail, cpus, numa):
    text = f"\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\t X \t{tail}\n"
    assert parse_listing(text).gpus == (ListedGpu("GPU0", numa=numa, cpus=cpus),)


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.expandtabs(),
        lambda text: text.replace("\t", "\xa0"),
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: f"GPU0 is slow:\n```\n$ nvidia-smi topo -m\n{text}```\nWhy is GPU3 fine?",
        lambda text: prefixed(text, "> "),
        lambda text: prefixed(text, "node07: "),
        lambda text: text.replace("\t", " | "),
        lambda text: text.replace("\tGPU NUMA ID", "\n GPU NUMA ID"),
        lambda text: text.replace("\tGPU0", "\ufffd[4mGPU0").replace("NUMA ID", "NUMA ID\ufffd[0m"),
        lambda text: text.replace("_", "\\_").replace("GPU0", "**GPU0**").replace("\t**GPU0", "\\[4m**GPU0"),
        lambda text: text.replace("\n", "<br>\n"),
        lambda text: prefixed(text, "[1,0]<stdout>:"),
        lambda text: P2P + text + text,
    ],
)
def test_a_pasted_matrix_reads_like_the_raw_one(sample, paste):
    assert parse_listing(paste(sample)) == parse_listing(sample)


def test_the_pcie_only_matrix_says_nothing_of_nvlinks():
    pcie_only = nvidia_matrix(["X PIX", "PIX X"]) + "Legend:\n  X = Self\n  PIX = one bridge\n"
    assert not parse_listing(pcie_only).sees_direct_links
    assert parse_listing(pcie_only + "  NV# = NVLinks\n").sees_direct_links
    assert parse_listing(pcie_only + PAIR) == parse_listing(PAIR)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR[: PAIR.rindex("GPU1")], "line 1: cut short: 2 columns, but no row for GPU1"),
        (PAIR[: PAIR.rindex("\t8-15")], "line 3: cut short in the row of GPU1"),
        (PAIR.partition("\n")[2], "line 1: cut short"),
        (PAIR.replace("NV18\t0-7", "NV180-7"), "line 2: 'NV180-7' from GPU0 to GPU1 is no link type"),
        (PAIR.replace("NV18\t0-7", "NV180"), "line 2: 'NV180'"),
        (PAIR.replace("NV18", "SYSSYS"), "line 2: 'SYSSYS'"),
        (PAIR.replace("GPU1\tCPU", "GPU1CPU"), "line 1: cells run together"),
        (PAIR.replace("NV18\tX", "X"), "line 3: GPU1 has '8-15' in its own column"),
        ("\tGPU0\tGPU1\nGPU0\tX\tPIX\nGPU1\tPIX\tX\nGPU2\tSYS\tSYS\n", "line 4: a row for GPU2 but no column"),
        (PAIR + PAIR.replace("NV18", "NV12"), "line 4: a second matrix"),
        ("GPU0 X\n" * 3, "line 1: cut short"),
        (P2P, "peer-to-peer status"),
        ("Failed to run topology matrix\n", "printed an error"),
    ],
)
def test_a_damaged_matrix_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_listing(text)
