import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from support.programs import CHECKOUT
from support.prometheus import prometheus, query
from support.trial import running
from support.waiting import PATIENCE_SECONDS, eventually
from topowatch import api
from topowatch.formats.sysfs.tree import read_sysfs
from topowatch.topology import Topology
from topowatch_agent.client import Client

pytestmark = pytest.mark.slow
STOPS = {
    "Ctrl-C": lambda process: os.killpg(process.pid, signal.SIGINT),
    "SIGTERM": lambda process: process.terminate(),
}


def nodes_of(trial):
    with Client(trial.url, None) as client:
        return client.call("nodes", api.Nodes).nodes


def assert_stops_cleanly(trial, stop):
    STOPS[stop](trial.process)
    assert (trial.process.wait(60), trial.process.stdout.read()) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.killpg(trial.process.pid, 0)


@pytest.mark.parametrize("stop", STOPS)
def test_the_demo_offers_commands_that_work_and_leaves_nothing_behind(tmp_path, stop):
    with running(tmp_path, "demo", "--nodes", "50") as trial:
        assert "simulated fleet gpu[001-050]" in trial.printed
        assert "gpu003" in trial.paste()
        assert_stops_cleanly(trial, stop)
    assert list(tmp_path.rglob("*")) == [tmp_path / "tmp"]


def test_no_host_name_reaches_the_demos_database(tmp_path):
    with running(tmp_path, "demo", "--state-dir", "kept") as trial:
        assert len(nodes_of(trial)) == 100
    kept = {path.name: path.read_bytes() for path in (tmp_path / "kept").iterdir()}
    assert "topowatch.db" in kept
    assert [name for name, content in kept.items() if b"gpu0" in content] == ["names.json"], "the browser's own file"
    assert (tmp_path / "kept/hosts.txt").read_text() == "gpu[001-100]\n"


@pytest.mark.parametrize("stop", STOPS)
def test_up_shows_this_machine_and_stops_its_agent_too(tmp_path, stop):
    real = read_sysfs(Path("/"))
    with running(tmp_path, "up") as trial, Client(trial.url, None) as client:
        (node,) = nodes_of(trial)
        topology = client.call(f"nodes/{node.node}/topology", Topology)
        assert topology.numa_nodes == (real.processors.numa_nodes if real.processors else ())
        assert node.sockets == (len(real.processors.sockets) if real.processors else None)
        assert node.cohort in trial.paste()
        assert_stops_cleanly(trial, stop)


def test_ups_agent_does_not_outlive_a_kill(tmp_path):
    with running(tmp_path, "up") as trial:
        trial.process.kill()
        try:
            # The agent holds the output's pipe open for as long as it runs.
            assert trial.process.communicate(timeout=60)[0] == ""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(trial.process.pid, signal.SIGKILL)


def test_up_keeps_its_node_from_one_start_to_the_next(tmp_path):
    with running(tmp_path, "up") as trial:
        (first,) = nodes_of(trial)
    with running(tmp_path, "up") as trial:
        (second,) = nodes_of(trial)
    assert (second.node, second.first_report) == (first.node, first.first_report)
    assert second.last_report > first.last_report


def test_a_real_prometheus_scrapes_up(tmp_path):
    with running(tmp_path, "up") as trial:
        (node,) = nodes_of(trial)
        targets = [{"targets": [trial.url.removeprefix("http://")]}]
        job = {"job_name": "topowatch", "scrape_interval": "1s", "static_configs": targets}
        with prometheus(tmp_path, {"scrape_configs": [job]}) as client:
            (series,) = eventually(lambda: query(client, "topowatch_node_topology_drift"))
    assert (series["metric"]["node"], series["value"][1]) == (node.node, "0")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(tmp_path, source):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    run(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run("venv/bin/pip", "wheel", "--quiet", "--no-deps", CHECKOUT)
        origin = next(tmp_path.glob("topowatch-*.whl")).as_uri()
    elif (CHECKOUT / ".git").exists():
        # Older versions of pip take no such URL without a host.
        origin = f"git+{CHECKOUT.as_uri()}".replace("file://", "file://localhost")
    else:
        pytest.skip("needs a git checkout")
    run("venv/bin/pip", "install", "--quiet", f"topowatch[collector] @ {origin}")
    with running(tmp_path, "demo", program=tmp_path / "venv/bin/topowatch") as trial:
        assert "gpu003" in trial.paste()
        assert httpx.get(f"{trial.url}/", follow_redirects=True, timeout=PATIENCE_SECONDS).status_code == 200
