"""The handling of processes, against the real `perf` with software events."""

import os
import shutil
import subprocess
import sys

import pytest

from topowatch_agent.mesh import pingpong
from topowatch_agent.mesh.perf import PerfError, count_command, counting

PAGE_FAULTS, NO_SUCH_EVENT = "software/config=0x2,config1=0x0/", "software/config=0xfff/"
TOUCH_PAGES = [sys.executable, "-IS", "-c", "import mmap\nfor _ in range(3000): mmap.mmap(-1, 1)[0] = 1"]


@pytest.fixture(scope="module")
def perf():
    trial = ["perf", "stat", "-a", "-e", PAGE_FAULTS, "true"]
    if not shutil.which("perf") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs perf, and the right to count system-wide")


def test_a_command_is_counted_and_an_event_that_does_not_exist_is_not_zero(perf):
    counts = count_command([PAGE_FAULTS, NO_SUCH_EVENT], TOUCH_PAGES)
    assert counts[PAGE_FAULTS] >= 3000
    assert counts[NO_SUCH_EVENT] == -1


def test_a_block_is_counted_from_its_start(perf):
    with counting([PAGE_FAULTS]) as counts:
        subprocess.run(TOUCH_PAGES, check=True)
    assert counts[PAGE_FAULTS] >= 3000


def test_a_workload_cannot_forge_a_count(perf):
    forgery = f"echo '5;;{NO_SUCH_EVENT};1;100.00;;' >&2"
    assert count_command([NO_SUCH_EVENT], ["sh", "-c", forgery]) == {NO_SUCH_EVENT: -1}


@pytest.mark.parametrize(
    ("command", "message"),
    [(["sh", "-c", "sleep 0.2; exit 7"], "sh failed with status 7"), (["no-such-program"], "No such file")],
)
def test_a_failed_workload_is_an_error(perf, command, message):
    with pytest.raises(PerfError, match=message):
        count_command([PAGE_FAULTS], command)


def test_a_block_does_not_run_where_perf_cannot_count(perf):
    with pytest.raises(PerfError, match="arm_cmn_99"), counting(["arm_cmn_99/type=0x6/"]):
        pytest.fail("the block ran")


def test_perf_ends_when_the_block_fails(perf, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **options: started.append(start(*args, **options)) or started[-1]
    )
    with pytest.raises(ZeroDivisionError), counting([PAGE_FAULTS]):
        raise ZeroDivisionError
    assert [process.returncode for process in started] == [0]


def play(cores):
    return subprocess.run(
        [sys.executable, "-IS", pingpong.__file__, "0.5", "--cores", cores], capture_output=True, text=True
    )


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_the_ping_pong_makes_round_trips():
    first, second, *_ = os.sched_getaffinity(0)
    assert int(play(f"{first},{second}").stdout.split()[0]) > 1


@pytest.mark.parametrize("cores", ["{},9999", "9999,{}"])
def test_the_ping_pong_never_runs_unpinned(cores):
    result = play(cores.format(min(os.sched_getaffinity(0))))
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot run on CPUs" in result.stderr
