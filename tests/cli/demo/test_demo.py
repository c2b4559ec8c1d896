import re
import socket
import time
from collections import Counter

import pytest

from topowatch import api
from topowatch.classify import classify
from topowatch.errors import InputError
from topowatch.placement.verdict import judge_jobs
from topowatch_agent.client import Client
from topowatch_cli import trial
from topowatch_cli.demo import fleet as fleet_module
from topowatch_cli.demo.fleet import MIN_NODES, Fleet
from topowatch_cli.demo.machines import build
from topowatch_cli.demo.node import Node

NUMA = ("topology-drift", "warning", "8 NUMA nodes, was 2")
FINDINGS = [
    ("gpu003", 9, "topology-drift", "critical", "GPU5: 17 direct links, was 18"),
    ("gpu003", 9, "topology-fault", "critical", "GPU5: 17 links where like GPUs have 18"),
    ("gpu007", 12, "bandwidth-drift", "warning", "mlx5_2: 32.0% slower with 3 partners than they are with others"),
    ("gpu018", 3, "topology-drift", "critical", "the GPU at 0000:c3:00.0 is gone (known as GPU6)"),
    ("gpu019", 67, "bandwidth-drift", "warning", "mlx5_4: ib-write is 4.8% under its baseline"),
    (
        "gpu021",
        168,
        "topology-outlier",
        "critical",
        "the NIC at 0000:e4:00.0 is missing, though its cohort has it (known as mlx5_7)",
    ),
    ("gpu024", 30, "topology-drift", "critical", "GPU2: PCIe x8, was x16"),
    ("gpu024", 30, "topology-fault", "critical", "GPU2: PCIe link trained to x8 where like devices have x16"),
    ("gpu027", 5, "source-failed", "warning", "nvidia-smi did not answer in time"),
    ("gpu032", 27, *NUMA),
    ("gpu033", 26, *NUMA),
    ("gpu034", 4, *NUMA),
    ("gpu035", 2, *NUMA),
    ("gpu039", 18, "bandwidth-drift", "critical", "mlx5_3: ib-write is 50.0% under its baseline"),
    ("gpu043", 0, "stale", "warning", "the node stopped reporting"),
]
"""Host, hours since it began, kind, severity and summary."""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    state_dir = tmp_path_factory.mktemp("demo")
    with trial.collector(state_dir, "127.0.0.1:0") as url, Client(url, None) as client:
        fleet = Fleet(url, state_dir, MIN_NODES)
        fleet.fill()
        yield fleet, client, state_dir


def findings_of(demo, state="open"):
    fleet, client, _ = demo
    hosts = {node.id: host for host, node in fleet.nodes.items()}
    findings = client.call("findings", api.Findings, query=api.FindingQuery(state=state)).findings
    return [(hosts[finding.node], finding) for finding in findings]


def test_the_open_findings_are_the_stories_and_no_others(demo):
    now = time.time()
    found = [(host, round((now - f.since) / 3600), f.kind, f.severity, f.summary) for host, f in findings_of(demo)]
    assert sorted(found) == FINDINGS


def test_a_next_step_names_only_the_tools_of_the_device_s_vendor(demo):
    steps = {(host, finding.kind): finding.next_step for host, finding in findings_of(demo)}
    assert steps["gpu003", "topology-drift"] == steps["gpu003", "topology-fault"]
    assert steps["gpu003", "topology-drift"].startswith("Run `nvidia-smi nvlink -s`, and look for Xid 74")
    assert "Xid 79" in steps["gpu018", "topology-drift"]
    assert "Xid" not in steps["gpu021", "topology-outlier"]


def test_the_blamed_cable_stands_out_from_its_adapter_s_loopback(demo, cli):
    fleet, client, _ = demo
    lines = cli("nodes", fleet.nodes["gpu007"].id, "--collector", client.url).out.splitlines()
    shares = {line.split("  ")[0]: re.search(r"\d+%", line)[0] for line in lines if re.match("ib-write.* mlx5_2", line)}
    assert shares == {"ib-write": "100%", "ib-write to other nodes": "68%"}


def test_the_only_ended_finding_is_the_repaired_port(demo):
    ended = [(host, f.summary, f.ending) for host, f in findings_of(demo, "all") if f.ending]
    assert ended == [("gpu020", "mlx5_1: port 1 down, was active", "recovered")]


def test_the_bios_roll_out_has_one_signature_and_names_the_bios(demo):
    changes = {(f.signature, f.also_changed) for _, f in findings_of(demo) if "NUMA" in f.summary}
    assert [context for _, context in changes] == [("rebooted", "BIOS 2.4.1 to 2.6.0")]


def test_a_healthy_node_has_a_week_of_history_with_a_driver_update(demo):
    fleet, client, _ = demo
    events = client.call(f"nodes/{fleet.nodes['gpu022'].id}/history", api.History).events
    assert [(round((time.time() - event.time) / 3600), event.summary) for event in events] == [
        (168, "8 GPUs, 8 NICs"),
        (90, "rebooted; GPU driver 570.124.06 to 570.133.20"),
    ]


def test_every_cohort_says_that_it_is_simulated(demo):
    names = [cohort.name for cohort in demo[1].call("cohorts", api.Cohorts).cohorts]
    assert [name.split()[0] for name in names] == ["simulated"] * 6


def test_a_collector_that_has_nodes_is_not_filled(demo):
    _, client, state_dir = demo
    with pytest.raises(InputError, match="has nodes already"):
        Fleet(client.url, state_dir).fill()


def test_all_nodes_but_the_silent_one_keep_reporting_in_time(demo, monkeypatch):
    fleet, client, _ = demo
    pauses, started = [], time.time()

    def pause(seconds):
        if sum(pauses) + seconds > fleet_module.INTERVAL + 0.001:
            raise KeyboardInterrupt
        pauses.append(seconds)

    monkeypatch.setattr(fleet_module, "sleep", pause)
    with pytest.raises(KeyboardInterrupt):
        fleet.keep_reporting()
    quiet = [summary.node for summary in client.call("nodes", api.Nodes).nodes if summary.last_report < started]
    assert quiet == [fleet.nodes["gpu043"].id]
    assert len(findings_of(demo)) == len(FINDINGS)


def week_of(node):
    return [node.report(hour, 0, 3600) for hour in range(-168, 0)]


def test_a_node_has_the_same_week_each_time():
    assert week_of(Node(7)) == week_of(Node(7))


def test_some_jobs_are_badly_placed_and_probes_wait_for_them():
    verdicts = Counter()
    for node in map(Node, (1, 23, 25, 26)):
        inventory = build(node.model)
        topology = classify(inventory)
        for report in week_of(node):
            assert bool(report.jobs) != bool(report.probes.samples)
            for placement in judge_jobs(topology, inventory.processors, report.jobs):
                verdicts.update(placement.verdicts or ["fine"])
    assert set(verdicts) == {"fine", "remote", "unbound", "split-group"}
    assert verdicts.most_common(1)[0][0] == "fine"


def test_a_directory_that_holds_anything_is_left_alone(cli, tmp_path):
    (tmp_path / "admin.token").write_text("a real site's")
    status, _, err = cli("demo", "--state-dir", tmp_path, "--listen", "127.0.0.1:0")
    assert (status, "is not empty" in err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["admin.token"]


def test_too_few_nodes_for_the_stories_are_refused(cli):
    status, _, err = cli("demo", "--nodes", 10, "--listen", "127.0.0.1:0")
    assert (status, "--nodes must be from 50" in err) == (2, True)


@pytest.mark.parametrize("command", ["up", "demo"])
def test_a_taken_port_is_named_with_a_way_out_and_nothing_is_written(cli, tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        status, _, err = cli(command, "--state-dir", tmp_path, "--listen", listen)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert f"{listen}: Address already in use" in err
    assert "--listen 127.0.0.1:0" in err


@pytest.mark.parametrize("command", ["up", "demo"])
def test_a_trial_stays_on_loopback(cli, tmp_path, command):
    status, _, err = cli(command, "--state-dir", tmp_path, "--listen", "0.0.0.0:0")
    assert (status, "takes a loopback HOST:PORT" in err) == (2, True)
