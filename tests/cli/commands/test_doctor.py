import json
import resource

import httpx
import pytest

from support.configs import agent_config
from support.inbox import Inbox
from support.machine import Machine

URL = "http://127.0.0.1:1"
pytestmark = pytest.mark.respx(assert_all_called=False)


@pytest.fixture
def inbox(respx_mock):
    return Inbox().behind(respx_mock, URL)


@pytest.fixture
def doctor(cli, inbox, tmp_path, monkeypatch):
    """Gives the exit status and the checks by name."""

    def run(change=lambda node: None, settings=None, **knobs):
        node = Machine(**knobs).write(tmp_path)
        monkeypatch.setenv("PATH", str(node.bin))
        config = agent_config(tmp_path, node, URL, **(settings or {}))
        change(node)
        outcome = cli("doctor", "--config", config, "--json")
        assert "agent-secret" not in outcome.out
        return outcome.status, {check["name"]: check for check in json.loads(outcome.out)["checks"]}

    return run


def having(status, checks):
    return {name for name, check in checks.items() if check["status"] == status}


def test_a_sound_node_passes_and_nothing_is_written_or_sent(doctor, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    status, checks = doctor(lambda node: node.tools.answer("ib_write_bw", "--help", ""), acs=set())
    assert (status, having("failed", checks), having("warning", checks)) == (0, set(), {"service"})
    assert checks["nvidia-smi"]["detail"] == "lists 8 GPUs"
    assert checks["probe ib-write"]["detail"] == "4 runs of ib_write_bw a round"
    assert (inbox.reports, (tmp_path / "state").exists()) == ([], False)


def test_what_is_missing_comes_with_its_remedy(doctor, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (65536, 65536))
    status, checks = doctor(tool="absent")
    remedies = {"nvidia-smi": "PATH", "acs": "agent acs", "probe ib-write": "perftest", "memlock": "LimitMEMLOCK"}
    assert (status, having("warning", checks)) == (0, {*remedies, "processes", "service"})
    assert all(word in checks[name]["remedy"] for name, word in remedies.items())


@pytest.mark.parametrize(("capabilities", "status"), [("000001ffffffffff", "ok"), ("00000000a80425fb", "warning")])
def test_a_low_memlock_limit_does_not_hold_for_root_outside_a_container(doctor, monkeypatch, capabilities, status):
    def grant(node):
        (node.root / "proc/self").mkdir(exist_ok=True)
        (node.root / "proc/self/status").write_text(f"Name:\ttopowatch\nCapEff:\t{capabilities}\n")

    monkeypatch.setattr(resource, "getrlimit", lambda _: (65536, 65536))
    assert doctor(grant)[1]["memlock"]["status"] == status


def test_a_port_without_counters_is_named_as_what_keeps_the_probes_from_running(doctor):
    counter = {"sys/class/infiniband/mlx5_2/ports/1/counters/port_rcv_data": "N/A (no PMA)"}
    check = doctor(lambda node: node.put(counter))[1]["traffic"]
    assert (check["status"], check["detail"][:13]) == ("warning", "mlx5_2 port 1")


def test_a_broken_source_fails(doctor):
    status, checks = doctor(tool="no-driver")
    assert (status, having("failed", checks)) == (1, {"nvidia-smi"})
    assert "Load the GPU driver" in checks["nvidia-smi"]["remedy"]


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (httpx.Response(401), "Copy agent.token"),
        (httpx.Response(200, json={"role": "admin"}), "agent.token alone"),
        (httpx.Response(200, text="<html>"), "Check that the URL"),
        (httpx.ConnectError("[SSL: CERTIFICATE_VERIFY_FAILED]"), "ca_file"),
        (httpx.ConnectError("refused"), "Check that the collector runs"),
    ],
)
def test_each_way_of_missing_the_collector_has_its_remedy(doctor, inbox, reply, remedy):
    inbox.reply = reply
    status, checks = doctor()
    assert (status, having("failed", checks), remedy in checks["collector"]["remedy"]) == (1, {"collector"}, True)


def test_every_fault_of_the_setup_is_told_at_once(doctor):
    settings = {"token_file": "absent", "site_key_file": "agent.token", "state_dir": "site.key"}
    assert having("failed", doctor(settings=settings)[1]) == {"token", "site key", "spool"}


def test_a_secret_that_anyone_may_read_is_pointed_out(doctor, tmp_path):
    assert "site key" in having("warning", doctor(lambda node: (tmp_path / "site.key").chmod(0o644))[1])


def test_without_a_configuration_this_machine_is_still_examined(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = cli("doctor", "--config", tmp_path / "absent.toml")
    assert (outcome.status, "topowatch init" in outcome.out, "processors" in outcome.out) == (1, True, True)
