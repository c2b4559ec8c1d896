"""Runs the manual's examples that need only the samples or the demo fleet."""

import os
import re
import subprocess

import pytest
from msgspec.structs import replace

from support.manual import PAGES, blocks, sessions, shell_lines
from support.programs import CHECKOUT, PROGRAM
from support.reports import inventory
from support.trial import running
from topowatch import faults
from topowatch.classify import classify

ON_SAMPLES = re.compile(r"topowatch .* samples/")
ON_FLEET = re.compile(
    r"(\w+=\$\()?topowatch (nodes|findings|fleet|compare|history|accept|silence|pin|retire|audit|names)\b"
)


def shell(script, folder, **variables):
    environment = {"PATH": f"{PROGRAM.parent}:{os.defpath}", "HOME": str(folder), **variables}
    environment["TOPOWATCH_RUNTIME_DIR"] = str(folder / "run")
    done = subprocess.run(["sh", "-exc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("line", [line for page in PAGES for line in shell_lines(page) if ON_SAMPLES.match(line)])
def test_an_example_on_the_samples_runs(line, tmp_path):
    (tmp_path / "samples").symlink_to(CHECKOUT / "samples")
    assert shell(line, tmp_path) or (tmp_path / line.split()[-1]).read_text()


@pytest.mark.parametrize(("command", "shown"), [session for page in PAGES for session in sessions(page)])
def test_a_session_prints_what_the_manual_shows(command, shown, tmp_path):
    pattern = "".join("(?:.*\n)*" if line == "…" else re.escape(line) + "\n" for line in shown)
    assert re.fullmatch(pattern, shell(command, tmp_path))


def test_the_python_example_prints_what_its_comments_say(capsys, monkeypatch):
    (example,) = blocks(CHECKOUT / "docs/python-api.md", "python")
    monkeypatch.chdir(CHECKOUT)
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall("# (.*)", example)


def test_the_contributing_page_s_rule_works_with_its_one_line(monkeypatch):
    page = CHECKOUT / "docs/contributing.md"
    module = type(faults)("numa")
    exec(*blocks(page, "python"), vars(module))
    line = re.search("Its line is `(.*?)`", page.read_text())[1]
    monkeypatch.setattr(faults, "RULES", faults.RULES | eval(f"{{{line}}}", {"numa": module}))
    sound = inventory()
    assert classify(sound).findings == ()
    functions = tuple(replace(function, numa=None) for function in sound.pci.functions)
    listings = tuple(replace(one, gpus=tuple(replace(gpu, numa=None) for gpu in one.gpus)) for one in sound.listings)
    (finding,) = classify(replace(sound, pci=replace(sound.pci, functions=functions), listings=listings)).findings
    assert (finding.kind, len(finding.devices), finding.observed) == ("topology-fault", 8, "none")


@pytest.mark.slow
def test_the_examples_on_the_demo_fleet_run(tmp_path):
    with running(tmp_path, "demo", "--nodes", "50", "--state-dir", "demo") as trial:
        variables = dict(re.findall(r"export (TOPOWATCH_\w+)=(\S+)", trial.printed))
        findings = shell("topowatch findings gpu018", tmp_path, **variables)
        signature = re.search(r"signature +(\w+)", findings)[1]
        for page in PAGES:
            lines = (line.partition("  #")[0] for line in shell_lines(page) if ON_FLEET.match(line))
            # Enough of the demo's jobs cross sockets to fail an audit's gate.
            script = "\n".join(f"{line} || test $? = 1" if "--fail-over" in line else line for line in lines)
            shell(re.sub(r"\b[0-9a-f]{16}\b", signature, script), tmp_path / "demo", **variables)
        record = shell("topowatch history", tmp_path, **variables)
    assert {"accepted", "silenced", "lifted", "pinned", "unpinned", "retired"} <= set(record.split())
