import json
import os
import re
import shutil
import subprocess

import pytest

from support.placement import inventory
from topowatch_agent.published import publish

HPL = ("--shape", "2x4x24", "--bind-to", "core", "--map-by")
OMPI4 = """$ mpirun --report-bindings ./solver
[n1:70] MCW rank 1 bound to socket 0[core 1[hwt 0-1]], socket 1[core 2[hwt 0-1]]: [../BB][BB/..]
Rank 0 bound to GPU 0
[n1:70] MCW rank 0 bound to socket 0[core 0[hwt 1]]: [.B/..][../..]
[n1:70] MCW rank 2 is not bound (or bound to all available processors)
"""
OMPI5 = """[n1:70] Rank 0 bound to package[0][core:L0-1,3]
[n1:70] Rank 1 bound to package[0][core:L7] package[1][core:L8]
"""


def srun(*masks, pid=500):
    return "".join(f"cpu-bind=MASK - n1, task {r:2} {r:2} [{pid + r}]: mask {m:#x} set\n" for r, m in enumerate(masks))


@pytest.fixture
def report(cli, tmp_path):
    def run(*args, log=None):
        if log is not None:
            (tmp_path / "log").write_text(log)
            args = (*args, "--input", tmp_path / "log")
        outcome = cli("bindings", "--json", *args)
        return json.loads(outcome.out) if outcome.status == 0 else outcome.err

    return run


@pytest.fixture
def gpu_node(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOWATCH_RUNTIME_DIR", str(tmp_path))
    publish(inventory())


def column(found, key):
    return [rank[key] for rank in found["ranks"]]


def flaws(run):
    return {flaw["kind"]: flaw["ranks"] for flaw in run["findings"]}


def test_open_mpi_4_is_read_from_among_other_output(report):
    found = report(log=OMPI4.replace("\n", "\r\n"))
    assert (column(found, "sockets"), column(found, "cores")) == ([[0], [0, 1], None], [[0], [1, 2], None])
    assert flaws(found["runs"][0]) == {"unbound": [2], "straddles-sockets": [1]}


@pytest.mark.parametrize(
    ("binding", "cores"),
    [
        ("socket 1[core 0[hwt 0]]: [][B/.]", [0]),
        ("socket 1[core 2[hwt 0]], socket 1[core 3[hwt 0]]:\n[./.][B/B]", [2, 3]),
        ("socket 1[core 2[hwt 0]]: [[<./.>][[<B/.>]", [2]),
        ("socket 1[core 0-1]: [. .][B B]", None),
    ],
    ids=["empty socket", "wrapped", "with NUMA nodes", "release 1.6"],
)
def test_other_pictures_of_open_mpi_give_the_socket(report, binding, cores):
    found = report(log=f"[n1:70] MCW rank 0 bound to {binding}\n")
    assert (column(found, "sockets"), column(found, "cores")) == ([[1]], [cores])


def test_srun_with_no_kind_of_binding_shows_the_inherited_cpus(report):
    assert column(report(log="cpu-bind=NULL - n1, task  0  0 [7]: mask 0x6\n"), "cpus") == [[1, 2]]


def test_open_mpi_5_has_numa_nodes_only_with_a_topology(report):
    alone, placed = report(log=OMPI5), report("--shape", "2x2x4", log=OMPI5)
    assert (column(alone, "sockets"), column(alone, "numa")) == ([[0], [0, 1]], [None, None])
    assert "straddles-numa" in alone["runs"][0]["not_judged"]
    assert column(placed, "numa") == [[0], [1, 2]]


def test_open_mpi_5_core_numbers_yield_to_the_package(report):
    found = report("--shape", "2x2x4", log="[n1:70] Rank 0 bound to package[1][core:L1]")
    assert (column(found, "sockets"), column(found, "numa")) == ([[1]], [None])


def test_srun_masks_of_any_width_and_repeated_lines_are_read(report):
    log = (
        "$ srun --cpu-bind=NONE\n"
        + srun(1 << 200 | 1, 6) * 2
        + "cpu_bind_cores=NONE - n1, task  2  2 [502]: mask 0xf\n"
    )
    assert column(report(log=log), "cpus") == [[0, 200], [1, 2], [0, 1, 2, 3]]


def test_each_step_of_a_log_is_judged_alone(report):
    found = report("--shape", "2x1x2", log=srun(1, 2) + srun(1, 4, pid=600))
    assert [run["ranks_per_socket"] for run in found["runs"]] == [[2, 0], [1, 1]]
    assert [run["fix"] for run in found["runs"]] == [
        "srun --ntasks-per-node=2 --cpus-per-task=2 --distribution=block:block --cpu-bind=cores",
        None,
    ]


def test_an_excerpt_is_not_called_imbalanced(report):
    run = report("--shape", "2x1x4", log=srun(1, 2, 4, 8).partition("\n")[2])["runs"][0]
    assert (flaws(run), run["not_judged"]) == ({}, ["far-from-gpu", "imbalance", "unused-numa"])


def test_threads_count_against_the_cores_that_ranks_share(report):
    assert flaws(report("--threads", 2, log=srun(3, 3, 12))["runs"][0]) == {"oversubscribed": [0, 1]}


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (OMPI4[:80], "line 2: the binding of rank 1 is cut short"),
        (OMPI5[:-8], "line 2: the binding of rank 1 is cut short"),
        (srun(0xFF00)[:-7], "line 1: this binding is cut short"),
        (srun(1 << 40), "no CPU 40"),
        (OMPI4, "2+2 cores, unlike the topology"),
        ("hello\n", "no binding found"),
    ],
)
def test_a_broken_log_or_anothers_topology_is_refused(report, log, cause):
    assert cause in report("--shape", "2x2x4", log=log)


def test_of_a_thread_sweep_only_the_full_node_is_balanced(report):
    runs = report(*HPL, "ppr:8:node:PE=1,2,4,8,16,24")["runs"]
    assert [run["numa_used"] for run in runs] == [1, 1, 2, 3, 6, 8]
    assert [run["ranks_per_socket"] for run in runs] == [[8, 0]] * 4 + [[6, 2], [4, 4]]
    assert [flaws(run).get("straddles-numa") for run in runs] == [None] * 4 + [[1, 4, 7], None]
    fixes = [f"mpirun --map-by ppr:1:numa:PE={threads} --bind-to core" for threads in (1, 2, 4, 8, 16)]
    assert [run["fix"] for run in runs] == [*fixes, None]


def test_the_sweep_is_shown_side_by_side(cli):
    lines = cli("bindings", *HPL, "ppr:8:node:PE=8,16").out.splitlines()
    assert (lines[0].split(), lines[10].split()[-2:]) == (["PE=8", "PE=16"], ["8/0", "6/2"])


def test_where_the_versions_differ_both_are_shown(report):
    found = report(*HPL, "ppr:8:node:PE=20")
    assert [rank["cores"][0] for rank in found["ranks"] if rank["rank"] == 4] == [80, 96]
    assert [flaws(run).get("straddles-sockets") for run in found["runs"]] == [[4], None]


def test_more_threads_than_the_node_has_room_for_lower_the_thread_count(report):
    run = report(*HPL, "ppr:1:numa:PE=8", "--threads", 32)["runs"][0]
    assert run["fix"] == "OMP_NUM_THREADS=24 mpirun --map-by ppr:1:numa:PE=24 --bind-to core"


def test_ranks_far_from_their_gpu_are_named(report, gpu_node):
    run = report("--map-by", "ppr:8:node")["runs"][0]
    assert (flaws(run)["far-from-gpu"], run["fix"]) == ([4, 5, 6, 7], "mpirun --map-by ppr:2:numa:PE=1 --bind-to core")


def test_a_gpu_order_that_no_mapping_follows_needs_the_wrapper(report, gpu_node):
    run = report("--map-by", "ppr:1:numa", "--gpus", "7,5,3,1")["runs"][0]
    assert (flaws(run), run["fix"]) == ({"far-from-gpu": [0, 1, 2, 3]}, "topowatch exec -- COMMAND")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["socket"], "not modelled"),
        (["ppr:2:l3cache"], "not modelled"),
        (["ppr:2:node:PE=2:SPAN"], "not modelled"),
        (["ppr:2:node", "--rank-by", "core"], "unrecognized arguments"),
        (["ppr:2:node", "--bind-to", "numa"], "invalid choice"),
        (["ppr:2:numa:PE=13"], "does not fit"),
        (["ppr:2:node", "-n", 3], "puts 2 ranks on a node"),
        (["ppr:2:socket", "-n", 3], "not modelled for Open MPI 5"),
    ],
)
def test_what_is_not_modelled_is_refused(report, args, cause):
    assert cause in report(*HPL, *args)


@pytest.mark.skipif(not (shutil.which("orterun") and shutil.which("lstopo-no-graphics")), reason="needs Open MPI 4")
@pytest.mark.parametrize(
    ("mapping", "ranks"),
    [
        ("ppr:8:node:PE=16", 8),
        ("ppr:8:node:PE=20", 8),
        ("ppr:3:socket:PE=10", 5),
        ("ppr:2:numa", 16),
        ("ppr:2:numa:PE=13", 16),
        *(pytest.param(f"ppr:8:node:PE={threads}", 8, marks=pytest.mark.slow) for threads in (1, 2, 4, 8, 24)),
    ],
)
def test_the_prediction_is_what_mpirun_maps(report, tmp_path, mapping, ranks):
    machine = tmp_path / "machine.xml"
    subprocess.run(["lstopo-no-graphics", "-i", "package:2 group:4 [numa] core:24 pu:2", machine], check=True)
    flags = ["-n", str(ranks), "--map-by", mapping, "--bind-to", "core"]
    mapped = subprocess.run(
        ["orterun", "--allow-run-as-root", "--do-not-launch", "--display-map", "-H", "localhost:192", *flags, "true"],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HWLOC_XMLFILE": str(machine)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    pictures = re.findall(r"Process rank: \d+ Bound: .*:(\[[][B./]+)", mapped.stdout + mapped.stderr)
    cores = [[core for core, mark in enumerate(re.findall("[B.]+", p)) if "B" in mark] for p in pictures]
    found = report("--topology", machine, "--ompi", 4, *flags)
    if "does not fit" in found:
        assert not cores and "binding" in mapped.stderr
    else:
        assert column(found, "cores") == cores
