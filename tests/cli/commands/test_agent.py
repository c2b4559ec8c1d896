"""`agent once`, `id` and `acs` on a simulated node."""

import gzip
import json
import os
import ssl

import httpx
import msgspec
import pytest
from msgspec.structs import replace

from support.certificates import certificate
from support.configs import agent_config
from support.inbox import Inbox
from support.machine import Machine
from support.reports import id_of
from topowatch.inventory import Inventory
from topowatch.wire import Batch, ProbeRound, Sample
from topowatch_agent import cycle
from topowatch_agent.config import load_agent_config
from topowatch_agent.published import read_published

URL = "http://127.0.0.1:1"
pytestmark = pytest.mark.respx(assert_all_called=False)


@pytest.fixture(scope="module")
def healthy(written):
    return written(Machine())


@pytest.fixture
def agent(cli, healthy, tmp_path, monkeypatch):
    def run(*args, node=healthy, url=URL, **settings):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(node.bin))
            return cli("agent", *args, "--config", agent_config(tmp_path, node, url, **settings))

    return run


@pytest.fixture
def inbox(respx_mock):
    return Inbox().behind(respx_mock, URL)


def test_a_cycle_reports_the_node_under_its_id_and_publishes_it(agent, inbox, tmp_path):
    assert agent("once", cohort="rack-a").status == 0
    (report,) = inbox.reports
    inventory = msgspec.json.decode(inbox.inventories[report.inventory], type=Inventory)
    assert report.node == agent("id").out.strip() == id_of(Machine.hostname)
    assert (report.cohort, report.failures, report.jobs, report.probes) == ("rack-a", (), (), None)
    assert len(inventory.listings[0].gpus) == 8
    assert read_published(tmp_path / "run") == inventory


def test_an_unchanged_report_is_under_a_kibibyte_even_before_compression(agent, inbox):
    agent("once")
    agent("once")
    assert len(gzip.decompress(inbox.requests[-1].content)) < 1024


def test_no_identifier_is_sent_or_spooled(agent, inbox, tmp_path):
    names = (f"{Machine.hostname}-ib", "mlx5_1", "mlx5_2", "mlx5_3")
    node = Machine(tool="fails", nic_names=names).write(tmp_path / "node")
    agent("once", node=node, cohort=f"{Machine.hostname} {node.machine.ip}")
    sent = b"".join(gzip.decompress(request.content) + repr(request.headers).encode() for request in inbox.requests)
    sent += b"".join(path.read_bytes() for path in (tmp_path / "state/spool").iterdir())
    assert [(failure.source, failure.exit_status) for failure in inbox.reports[0].failures] == [("nvidia-smi", 255)]
    assert not [secret for secret in node.machine.identifiers() if secret.encode() in sent]
    assert any(adapter.name == names[0] for adapter in read_published(tmp_path / "run").adapters)


def test_an_undelivered_report_exits_1_and_goes_with_the_next(agent, inbox):
    inbox.reply = httpx.ConnectError("refused")
    assert agent("once").status == 1
    inbox.reply = None
    assert (agent("once").status, [report.sequence for report in inbox.reports]) == (0, [1, 2])


def test_a_refused_report_exits_1(agent, inbox):
    inbox.refuses = lambda report: True
    assert agent("once").status == 1


def test_a_dry_run_prints_what_then_leaves_and_changes_nothing(agent, inbox, tmp_path):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    agent("once", "--dry-run")
    assert not inbox.requests
    assert not (tmp_path / "state").exists()
    inbox.reply = httpx.Response(503)
    agent("once")
    before, inbox.reply = files(), None
    shown = msgspec.json.decode(agent("once", "--dry-run").out, type=Batch)
    assert files() == before
    agent("once")
    assert [json.loads(bytes(body)) for body in shown.inventories.values()] == [
        *map(json.loads, inbox.inventories.values())
    ]
    assert [replace(report, time=0) for report in shown.reports] == [replace(sent, time=0) for sent in inbox.reports]


def test_cohort_labels_that_are_scrubbed_stay_apart(agent, inbox):
    for label in ("train.example.org", "serve.example.org", "train.example.org", "train"):
        agent("once", cohort=label)
    train, serve, again, plain = (report.cohort for report in inbox.reports)
    assert train == again != serve
    assert ("example" in train, plain) == (False, "train")


def test_a_rise_is_reported_once_and_a_dry_run_does_not_use_it_up(agent, inbox, tmp_path):
    agent("once")
    flapped = Machine(link_downs={"nic1": 2}).write(tmp_path / "node")
    for arguments in (["--dry-run"], [], []):
        agent("once", *arguments, node=flapped)
    assert [[rise.by for rise in report.rises] for report in inbox.reports] == [[], [2], []]


def test_a_round_run_elsewhere_passes_the_gate_too(agent, inbox, healthy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(healthy.bin))
    config = load_agent_config(agent_config(tmp_path, healthy, URL))
    assert cycle.report_round(config, ProbeRound((Sample("ib-write", 390, parameters=f"to {healthy.machine.ip}"),)))
    (sample,) = inbox.reports[0].probes.samples
    assert (sample.value, healthy.machine.ip in sample.parameters) == (390, False)


def test_faults_in_the_side_steps_leave_the_topology_reported(agent, inbox, monkeypatch):
    for step in ("observe_jobs", "run_probes"):
        monkeypatch.setattr(cycle, step, lambda *_, **__: 1 / 0)
    assert agent("once", "--probe", runtime_dir="agent.toml/run").status == 0
    assert (inbox.reports[0].jobs, inbox.reports[0].probes.failures[0].source) == (None, "probes")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token_file": "absent"}, "token_file"),
        ({"hostname": "localhost"}, "set the key hostname"),
        ({"host_root": "."}, "holds no directory sys"),
        ({"state_dir": "agent.toml/state"}, "is not a directory"),
        ({"url": "https://127.0.0.1:1", "ca_file": "site.key"}, "holds no PEM certificate"),
    ],
)
def test_a_bad_setting_is_one_line_and_exit_2(agent, inbox, settings, cause):
    outcome = agent("once", **settings)
    assert (outcome.status, outcome.err.count("\n"), cause in outcome.err) == (2, 1, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another user")
def test_a_cycle_run_by_root_leaves_the_state_to_its_owner(agent, inbox, tmp_path):
    (tmp_path / "state").mkdir()
    os.chown(tmp_path / "state", 4242, 4242)
    agent("once")
    assert {path.stat().st_uid for path in (tmp_path / "state").rglob("*")} == {4242}


def test_acs_settings_reach_an_agent_that_cannot_read_them(agent, inbox, tmp_path):
    assert agent("acs").status == 2
    assert agent("acs", node=Machine(acs={"switch1"}).write(tmp_path / "node")).status == 0
    agent("once")
    assert any(port.redirects for port in read_published(tmp_path / "run").acs)


def test_loopback_goes_through_no_proxy(agent, monkeypatch):
    target, proxy = Inbox(), Inbox()
    with target.listening() as url, proxy.listening() as proxy_url:
        for variable in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(variable, proxy_url)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        assert (agent("once", url=url).status, len(target.reports), proxy.requests) == (0, 1, [])


def test_tls_needs_the_site_s_ca_and_the_right_name(agent, tmp_path):
    tls, inbox = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Inbox()
    tls.load_cert_chain(*certificate(tmp_path, "ca"))
    with inbox.listening(tls) as url:
        assert agent("once", url=url).status == 1
        assert agent("once", url=url.replace("127.0.0.1", "localhost"), ca_file="ca.crt").status == 1
        assert not inbox.requests
        assert (agent("once", url=url, ca_file="ca.crt").status, len(inbox.reports)) == (0, 3)
