import json
import time

import pytest

from support.configs import agent_config
from support.inbox import Inbox
from support.probing import ONE_PORT, ProbedNode
from topowatch_agent.probes import control


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def probed(tmp_path, monkeypatch):
    probed = ProbedNode(tmp_path, rates=ONE_PORT)
    monkeypatch.setenv("PATH", str(probed.node.bin))
    monkeypatch.setattr("topowatch_agent.worker.prepare_process", lambda: None)
    return probed


@pytest.fixture
def probe(cli, probed, inbox, tmp_path):
    with inbox.listening() as url:
        config = agent_config(tmp_path, probed.node, url)
        yield lambda *args: cli("probe", *args, "--config", config)


def test_now_reports_and_shows_a_round_from_inside_its_own_job(probe, probed, inbox, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    probed.start_job(7)
    probe("pause")
    outcome = probe("now")
    assert outcome.status == 0
    assert outcome.out.splitlines()[1].split()[:6] == ["ib-write", "mlx5_0:1", "-", "390", "Gbit/s", "388"]
    assert [round(sample.value) for sample in inbox.reports[0].probes.samples] == [390]


def test_now_exits_1_on_a_node_that_an_operator_paused(probe):
    probe("pause")
    outcome = probe("now", "--json")
    assert outcome.status == 1
    assert json.loads(outcome.out) == {"samples": [], "failures": [], "skipped": "paused", "delivered": True}


def test_now_names_a_failure_and_exits_1(probe, probed):
    probed.measures(mlx5_0=[0])
    assert probe("now")[:2] == (1, "failed: ib-write mlx5_0: zero\n")


def test_a_prolog_and_an_epilog_pause_and_then_ask_for_a_round(probe, probed, monkeypatch):
    folder, end = probed.host.runtime_dir, int(time.time()) + 3 * 86400
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(end))
    assert probe("pause") == (0, "", "")
    assert (folder / "pause-7").stat().st_mtime == pytest.approx(end + 600, abs=60)
    assert [probe("resume").status, probe("request").status] == [0, 0]
    assert control.take_request(str(folder))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["pause", "--job", "../x"], "is not up to 64 letters"),
        (["pause", "--seconds", "0"], "is not a whole number"),
        (["pairs"], "name the nodes with --hosts"),
        (["pairs", "--hosts", "gpu[1-2]"], "larkspur-042, is not in the host list"),
    ],
)
def test_bad_usage_is_named(probe, args, message):
    outcome = probe(*args)
    assert outcome.status == 2
    assert message in outcome.err
