import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import eventually
from topowatch_agent import runner as runner_module
from topowatch_agent.runner import Runner, StoppedError, ToolError


@pytest.fixture
def runner(tmp_path):
    return Runner(30, tmp_path)


def ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def gone(pid):
    return eventually(lambda: ended(pid))


def failure(call, *args, **options):
    with pytest.raises(ToolError) as caught:
        call(*args, **options)
    return caught.value


def test_arguments_reach_the_program_untouched_by_a_shell(runner):
    assert runner.run(["echo", "$HOME; *"]) == (0, "$HOME; *\n", "")


def test_streams_stay_apart_and_bad_bytes_are_replaced(runner):
    assert runner.run(["sh", "-c", r"printf 'a\377'; echo b >&2"]) == (0, "a\ufffd", "b\n")


def test_the_environment_is_the_c_locale_without_the_service_s_variables(runner, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", "/nowhere")
    monkeypatch.setenv("DROPPED", "1")
    lines = runner.run(["env"], env={"ADDED": "2", "DROPPED": None}).stdout.splitlines()
    assert {"LC_ALL=C", "ADDED=2"} <= set(lines)
    assert not [line for line in lines if line.startswith(("NOTIFY_SOCKET=", "DROPPED="))]


def test_an_exit_status_is_a_failure_unless_accepted(runner):
    command = ["sh", "-c", "echo no device >&2; exit 6"]
    error = failure(runner.run, command)
    assert (error.cause, error.exit_status, str(error)) == ("exit-status", 6, "sh: exit-status 6: no device")
    assert runner.run(command, accept=(0, 6)).status == runner.run(command, accept=None).status == 6


def test_a_program_that_cannot_start_is_a_failure(runner, tmp_path):
    (tmp_path / "tool").write_text("")
    assert failure(runner.run, [str(tmp_path / "tool")]).cause == "not-permitted"
    assert failure(runner.run, [str(tmp_path / "absent")]).exit_status == 127


def test_a_deadline_ends_the_program(runner):
    child = runner.start(["sleep", "600"])
    assert failure(child.wait, 0.1).cause == "timeout"
    assert child.poll() == -signal.SIGTERM


def test_a_program_that_ignores_sigterm_is_killed(runner, tmp_path):
    ready = tmp_path / "ready"
    child = runner.start(["sh", "-c", f"trap '' TERM; : > {ready}; sleep 600"])
    with pytest.raises(StoppedError):
        child.wait(stop=ready.exists)
    assert gone(child.pid)
    assert child.poll() == -signal.SIGKILL


def test_what_a_program_leaves_running_is_ended_too(runner):
    assert gone(int(runner.run(["sh", "-c", "sleep 600 & echo $!"]).stdout))


def test_endless_output_is_cut_off(runner, monkeypatch):
    monkeypatch.setattr(runner_module, "MAX_OUTPUT_BYTES", 100_000)
    assert failure(runner.run, ["yes"]).cause == "unreadable"


def test_a_program_is_pinned_and_the_agent_is_not(runner):
    before = os.sched_getaffinity(0)
    child = runner.start(["grep", "Cpus_allowed_list", "/proc/self/status"], cpus=[max(before)])
    assert (child.pinned, child.wait().stdout.split()[1]) == (True, str(max(before)))
    assert os.sched_getaffinity(0) == before


def test_a_program_that_cannot_be_pinned_runs_and_says_so(runner):
    child = runner.start(["true"], cpus=[60_000])
    assert (child.pinned, child.wait().status) == (False, 0)


def test_a_program_that_will_not_die_is_not_started_again_until_it_has(runner, tmp_path, monkeypatch):
    monkeypatch.setattr(runner_module, "KILL_SECONDS", 0.01)
    child = runner.start(["sleep", "600"])
    with monkeypatch.context() as wedged:
        wedged.setattr(os, "killpg", lambda *_: None)
        child.stop()
        for later in (runner, Runner(30, tmp_path)):
            assert failure(later.run, ["sleep", "0"]).cause == "stuck"
            assert later.run(["true"]).status == 0
    os.kill(child.pid, signal.SIGKILL)
    assert gone(child.pid)
    assert Runner(30, tmp_path).run(["sleep", "0"]).status == 0
    assert not list((tmp_path / "children").iterdir())
    assert child.poll() == -signal.SIGKILL


def test_two_copies_may_run_side_by_side(runner, tmp_path):
    with runner.start(["sleep", "600"]) as server:
        assert Runner(30, tmp_path).run(["sleep", "0"]).status == 0
        assert server.poll() is None


def test_a_dead_worker_s_program_is_ended_by_the_next_worker(runner, tmp_path):
    script = (
        "import os, pathlib, sys; from topowatch_agent.runner import Runner;"
        "print(Runner(30, pathlib.Path(sys.argv[1])).start(['sleep', '600']).pid, flush=True); os._exit(0)"
    )
    orphan = int(subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True).stdout)
    runner.run(["true"])
    assert gone(orphan)
