import json
import os
import subprocess
import sys

import pytest

from support.captures import nvidia_matrix
from topowatch.inventory import Cell, GpuListing, Inventory, ListedGpu
from topowatch_agent.published import publish

NVIDIA, ROCM = "nvidia_topo_synthetic.txt", "rocm_showtopo_synthetic.txt"
UNKNOWN = "nvidia_topo_unknown_code_synthetic.txt"


@pytest.fixture
def published_node(tmp_path, monkeypatch):
    gpus = tuple(ListedGpu(f"GPU{n}", numa=n // 2, memory_mib=81920, compute_units=100) for n in range(3))
    cells = (Cell("GPU0", "GPU1", "NV12"), Cell("GPU0", "GPU2", "SYS"), Cell("GPU1", "GPU2", "SYS"))
    monkeypatch.setenv("TOPOWATCH_RUNTIME_DIR", str(tmp_path))
    publish(Inventory(listings=(GpuListing("nvidia-smi", "nvidia", gpus, cells=cells),)))


@pytest.mark.parametrize("name", [NVIDIA, ROCM])
@pytest.mark.parametrize(("group", "path_class"), [("0,1", "direct-link"), ("0,1,2,3", "cross-socket"), ("2", None)])
def test_both_vendors_samples_give_the_same_classes(cli, samples, name, group, path_class):
    outcome = cli("topo", "--input", samples / name, "--group", group, "--json")
    document = json.loads(outcome.out)
    assert (outcome.status, document["group"]["class"], document["findings"]) == (0, path_class, [])
    assert document["islands"] == [["GPU0", "GPU1"], ["GPU2", "GPU3"]]


def test_json_has_every_pair_once(cli, samples):
    paths = json.loads(cli("topo", "--input", samples / NVIDIA, "--json").out)["paths"]
    assert len({frozenset((path["a"], path["b"])) for path in paths}) == len(paths) == 6 + 4 * 2
    assert paths[0].items() >= {"a": "GPU0", "b": "GPU1", "class": "direct-link", "code": "NV12", "links": 12}.items()


def test_the_matrix_reads_without_colour(cli, samples):
    out = cli("topo", "--input", samples / NVIDIA, "--group", "1,2").out
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == f"Input: {samples / NVIDIA} (nvidia-smi topo -m)"
    assert "GPU0 - direct-link:12 cross-socket~ cross-socket~" in lines
    assert "mlx5_1 cross-socket~ cross-socket~ pcie-switch pcie-switch" in lines
    assert "Islands: [GPU0 GPU1] [GPU2 GPU3]" in lines
    assert "Group GPU1,GPU2: cross-socket (worst pair GPU1-GPU2, SYS, assumed)" in lines
    assert "Not observed: sockets" in out
    assert "\x1b" not in out


def test_classes_are_coloured_on_a_terminal(cli, samples, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[31mcross-socket~\x1b[0m" in cli("topo", "--input", samples / NVIDIA).out


def test_an_unfamiliar_code_is_shown_as_unknown(cli, samples):
    assert "unknown:QLNK" in cli("topo", "--input", samples / UNKNOWN).out


def test_a_fault_is_explained_and_leaves_the_status_zero(cli, tmp_path):
    rows = [" ".join("X" if a == b else "NODE" if 7 in (a, b) else "NV18" for b in range(8)) for a in range(8)]
    (tmp_path / "topo.txt").write_text(nvidia_matrix(rows))
    outcome = cli("topo", "--input", tmp_path / "topo.txt")
    assert outcome.status == 0
    assert "GPU0 - link:18 link:18 link:18 link:18 link:18 link:18 host" in " ".join(outcome.out.split())
    assert "critical topology-fault: GPU7" in outcome.out
    assert "next step:" in outcome.out


@pytest.mark.parametrize(
    ("name", "group", "required", "status"),
    [
        (NVIDIA, ["--group", "0,1"], "direct-link", 0),
        (NVIDIA, ["--group", "0,1"], "pcie-host", 0),
        (NVIDIA, ["--group", "3"], "direct-link", 0),
        (NVIDIA, ["--group", "1,2"], "cross-numa", 1),
        (NVIDIA, [], "direct-link", 1),
        (UNKNOWN, ["--group", "0,1"], "cross-socket", 1),
    ],
)
def test_require_is_a_one_line_gate(cli, samples, name, group, required, status):
    outcome = cli("topo", "--input", samples / name, *group, "--require", required)
    assert (outcome.status, len(outcome.out.splitlines())) == (status, 1)
    assert outcome.out.endswith(f"; {'does not meet' if status else 'meets'} {required}\n")


@pytest.mark.parametrize(
    "arguments", [["--group", "0,9"], ["--group", ""], ["--require", "unknown"], ["--vendor", "amd"]]
)
def test_bad_arguments_are_one_line_and_status_two(cli, samples, arguments):
    outcome = cli("topo", "--input", samples / NVIDIA, *arguments)
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)


def test_visible_shows_the_environments_gpus_and_their_totals(cli, published_node, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    document = json.loads(cli("topo", "--visible", "--json").out)
    assert [gpu["name"] for gpu in document["gpus"]] == ["GPU1", "GPU2"]
    assert (len(document["paths"]), document["islands"]) == (1, [])
    assert document["totals"] == {"gpus": 2, "memory_mib": 163840, "compute_units": 200}
    assert "2 GPUs (160 GiB, 200 compute units)" in cli("topo", "--visible").out


def test_the_gate_imports_no_parser_and_nothing_heavy(published_node):
    script = (
        "import sys; before = set(sys.modules); from topowatch_cli.main import main;"
        "status = main('topo --group CUDA_VISIBLE_DEVICES --require direct-link'.split());"
        "print(status, *set(sys.modules) - before)"
    )
    environ = os.environ | {"CUDA_VISIBLE_DEVICES": "0,1"}
    status, *modules = (
        subprocess.check_output([sys.executable, "-c", script], text=True, env=environ).split("\n")[1].split()
    )
    assert status == "0"
    assert not {"rich", "pathlib", "topowatch.reading", "topowatch.formats.matrix", "topowatch.faults"} & set(modules)
