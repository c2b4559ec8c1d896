import os
import shutil
import subprocess
import sys

import pytest

from support.placement import inventory
from topowatch_agent.published import publish

CPUS = sorted(os.sched_getaffinity(0))[:2]
EXEC = [sys.executable, "-m", "topowatch_cli", "exec"]
SHOW = 'echo "$TOPOWATCH_GPUS" "$UCX_NET_DEVICES" $(grep Cpus_allowed_list /proc/self/status | cut -f2)'
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs a CPU for each of two simulated sockets")


@pytest.fixture
def run(tmp_path):
    publish(inventory(2, numa_cpus=[[cpu] for cpu in CPUS]), tmp_path)

    def start(command, cpus=CPUS, **environ):
        return subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TOPOWATCH_RUNTIME_DIR": str(tmp_path), **environ},
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            capture_output=True,
            text=True,
            timeout=120,
        )

    return start


def test_a_task_that_srun_bound_across_sockets_moves_beside_its_gpu(run):
    masks = ",".join(hex(1 << cpu) for cpu in reversed(CPUS))
    environ = {"SLURM_LOCALID": "1", "SLURM_CPU_BIND_LIST": masks, "CUDA_VISIBLE_DEVICES": "1"}
    done = run([*EXEC, "--verbose", "--", "sh", "-c", SHOW], CPUS[:1], **environ)
    assert done.stdout == f"GPU1 mlx5_1:1 {CPUS[1]}\n"
    assert f"local rank 1: GPU1, CPUs {CPUS[1]}," in done.stderr


def test_with_no_near_cpu_it_says_so_and_runs_where_it_is(run):
    done = run([*EXEC, "--", "sh", "-c", SHOW + "; exit 7"], CPUS[:1], CUDA_VISIBLE_DEVICES="1", UCX_NET_DEVICES="mine")
    assert (done.returncode, done.stdout) == (7, f"GPU1 mine {CPUS[0]}\n")
    assert "0 CPUs on the socket of GPU1" in done.stderr


def test_the_program_gets_its_arguments_and_the_usual_signals(run):
    done = run([*EXEC, "--", "sh", "-c", 'echo "$@"; kill -PIPE $$', "sh", "--", "--help"])
    assert (done.returncode, done.stdout) == (-13, "-- --help\n")


def test_a_missing_program_is_one_line(run):
    done = run([*EXEC, "--", "no-such-program"])
    assert (done.returncode, done.stderr) == (2, "topowatch: cannot run no-such-program: No such file or directory\n")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("orterun"), reason="Open MPI 4 is not installed")
def test_under_mpirun_each_rank_ends_beside_its_gpu(run):
    mpirun = ["orterun", "--allow-run-as-root", "-H", "localhost:2", "-n", "2", "--use-hwthread-cpus"]
    done = run([*mpirun, "--bind-to", "hwthread", *EXEC, "--", "sh", "-c", SHOW], CUDA_VISIBLE_DEVICES="1,0")
    assert sorted(done.stdout.splitlines()) == [f"GPU{gpu} mlx5_{gpu}:1 {cpu}" for gpu, cpu in enumerate(CPUS)]
