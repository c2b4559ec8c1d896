import os
import subprocess
import sys

import pytest

from topowatch_agent.probes import control


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "run")


def test_overlapping_jobs_each_keep_their_pause(folder):
    control.pause(folder, "1", 600)
    control.pause(folder, "2", 600)
    control.resume(folder, "1")
    assert control.paused_by(folder) == {"2"}
    control.resume(folder, "2")
    assert control.paused_by(folder) == set()


def test_a_pause_lapses_and_the_next_resume_clears_it_away(folder):
    control.pause(folder, "lost", -1)
    assert control.paused_by(folder) == set()
    control.resume(folder, "another")
    assert os.listdir(folder) == []


def test_a_missing_directory_holds_no_pause_and_no_request(folder):
    control.resume(folder, "1")
    assert (control.paused_by(folder), control.take_request(folder)) == (set(), False)


def test_requests_wait_for_the_last_pause_and_are_taken_once(folder):
    control.pause(folder, "1", 600)
    control.request_round(folder)
    control.request_round(folder)
    assert not control.take_request(folder)
    control.resume(folder, "1")
    assert [control.take_request(folder), control.take_request(folder)] == [True, False]


def test_a_link_in_the_directory_is_not_followed(tmp_path):
    (tmp_path / "pause-1").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="symbolic links"):
        control.pause(str(tmp_path), "1", 600)
    assert not (tmp_path / "elsewhere").exists()


def test_the_supervisor_can_import_it_without_the_rest():
    code = "import sys, topowatch_agent.probes.control; print('msgspec' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
