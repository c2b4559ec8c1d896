import json

import pytest

from support.placement import address, inventory
from topowatch_agent.published import publish


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOWATCH_RUNTIME_DIR", str(tmp_path))
    publish(inventory())


def test_each_gpu_comes_with_its_nic_and_cpus(cli):
    choice = json.loads(cli("place", 2, "--among", "1-4", "--json").out)
    assert (choice["class"], choice["links"]) == ("direct-link", 4)
    assert [(gpu["pci"], gpu["nic"], gpu["cpus"]) for gpu in choice["gpus"]] == [
        (address(2), "mlx5_1", "4-7"),
        (address(3), "mlx5_1", "4-7"),
    ]


def test_the_table_names_the_groups_class(cli):
    lines = cli("place", 3).out.splitlines()
    assert lines[1].split() == ["GPU0", address(0), "0", "0", "0-3", "mlx5_0", "pcie-host"]
    assert lines[-1] == "Group: cross-numa"


def test_inside_a_job_the_exports_use_the_jobs_own_numbers(cli, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "3,6,7")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    assert cli("place", 2, "--shell").out.splitlines() == [
        "export CUDA_DEVICE_ORDER=PCI_BUS_ID",
        "export CUDA_VISIBLE_DEVICES=1,2",
        "export NCCL_IB_HCA==mlx5_3:1",
        "export UCX_NET_DEVICES=mlx5_3:1",
        "export TOPOWATCH_GPUS=GPU6,GPU7",
        "export TOPOWATCH_CPUS=12-15",
    ]


def test_a_capture_is_not_narrowed_by_this_shells_gpus(cli, samples, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    outcome = cli("place", 2, "--input", samples / "nvidia_topo_synthetic.txt", "--json")
    assert json.loads(outcome.out)["class"] == "direct-link"


@pytest.mark.parametrize("count", [0, 9])
def test_an_impossible_count_is_bad_input(cli, count):
    assert cli("place", count) == (2, "", f"topowatch: cannot choose {count} of 8 GPUs\n")
