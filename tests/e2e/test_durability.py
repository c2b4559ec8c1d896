"""Faults of either end, on real processes: no acknowledged report is lost, and none counts twice."""

import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from msgspec.structs import replace

from support.configs import agent_config
from support.machine import Machine
from support.programs import PROGRAM
from support.reports import two_gpus
from support.spooling import SpoolingNode, progress, reporting, sent_numbers
from support.stored import stored_numbers
from support.waiting import eventually
from topowatch.wire import Batch
from topowatch_agent.client import Client, UnavailableError
from topowatch_agent.delivery import BATCH_REPORTS, Delivery
from topowatch_collector.config import CollectorConfig
from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.ingest import ingest
from topowatch_collector.site import Site

pytestmark = pytest.mark.slow
HOUR, DAY = 3600, 86400


@pytest.fixture
def collector(collectors):
    return collectors().start()


@pytest.fixture
def node(tmp_path, collector):
    return SpoolingNode(tmp_path, "a", collector)


@pytest.fixture
def on_small_disk(tmp_path):
    """A command that runs another with a file system of 8 MiB at `tmp_path/disk`, which `seen_by` reaches."""
    (tmp_path / "disk").mkdir()
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', tmp_path / "disk"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("this user cannot mount a tmpfs in a namespace of its own")
    return wrapper


def seen_by(process, path):
    return Path(f"/proc/{process.pid}/root{path}")


def fill(ballast):
    with suppress(OSError), ballast.open("ab", buffering=0) as file:
        for _ in range(2**12):
            file.write(bytes(4096))


def measured(collector, node):
    [series] = collector.get(f"nodes/{node.id}/measurements")["series"]
    return series["samples"]


def test_a_collector_killed_at_random_moments_under_load(collectors, database_url, tmp_path):
    collector = collectors(database=database_url).start()
    nodes = [SpoolingNode(tmp_path, f"node{n}", collector) for n in range(6)]
    with reporting(nodes):
        for _ in range(4):
            progress(nodes)
            time.sleep(random.uniform(0, 0.2))
            collector.kill()
            collector.start()
    assert stored_numbers(database_url) == sent_numbers(nodes)


def test_an_agent_killed_at_random_moments(collector, node, tmp_path):
    machine = Machine(hostname="a", tool="absent").write(tmp_path)
    config = agent_config(tmp_path, machine, collector.url, token_file=node.config.token_file)
    node.spool_dir = tmp_path / "state/spool"
    command = [PROGRAM, "agent", "once", "--config", config]
    for attempt in range(12):
        for _ in range(20):
            node.observe()
        newest = node.spool.names()[-1]
        with subprocess.Popen(command, env={"PATH": str(machine.bin)}) as agent:
            # What can go wrong begins when it spools its own report, and ends some milliseconds later.
            while attempt % 4 and agent.poll() is None and newest == max(node.spool.names(), default=""):
                time.sleep(0.001)
            time.sleep(random.uniform(0, 0.15))
            agent.kill()
    assert subprocess.run(command, env={"PATH": str(machine.bin)}).returncode == 0
    assert stored_numbers(collector.database) == sent_numbers([node])
    assert node.spool.set_aside_count() == 0


def test_an_acknowledgement_that_is_lost_after_many_boots(collector, node, tmp_path):
    for boot in range(20):
        node.observe(boot=f"{boot:016x}")
    shutil.copytree(node.spool_dir, tmp_path / "before")
    assert node.deliver().drained
    node.spool_dir = tmp_path / "before"
    assert len(node.deliver().committed) == 20
    assert stored_numbers(collector.database) == sent_numbers([node])


def test_postgresql_crashes_under_load(collectors, postgres, tmp_path):
    collector = collectors(database=postgres.new_database()).start()
    nodes = [SpoolingNode(tmp_path, f"node{n}", collector) for n in range(6)]
    with reporting(nodes):
        for _ in range(2):
            progress(nodes)
            postgres.crash()
            try:
                eventually(lambda: collector.status("-/ready") == 503)
            finally:
                postgres.start()
            eventually(lambda: collector.status("-/ready") == 200)
        progress(nodes)
    assert stored_numbers(collector.database) == sent_numbers(nodes)
    assert "Traceback" not in collector.log()


def test_the_collectors_disk_fills(collectors, on_small_disk, tmp_path):
    collector = collectors(wrapper=on_small_disk, database=f"sqlite:///{tmp_path}/disk/site.db").start()
    node, ballast = SpoolingNode(tmp_path, "a", collector), seen_by(collector.process, tmp_path / "disk/ballast")
    node.observe()
    assert node.deliver().drained
    fill(ballast)
    refused = eventually(lambda: node.observe() and not (delivery := node.deliver()).drained and delivery)
    assert refused.retry_after > 0
    assert "disk is full" in collector.log()
    ballast.unlink()
    assert node.deliver().drained
    assert [value for _, value in measured(collector, node)] == node.numbers


def test_the_agents_disk_fills(collector, node, on_small_disk, tmp_path):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*on_small_disk, "sh", "-c", "echo; exec cat"], **streams) as holder:
        holder.stdout.readline()
        disk = seen_by(holder, tmp_path / "disk")
        node.spool_dir = disk / "spool"
        node.observe()
        for _ in range(3):
            fill(disk / "ballast")
            spool = node.spool
            spool.add(*node.report())
            delivery = Delivery(spool)
            delivery.attempt(node.config)
            assert delivery.drained
        (disk / "ballast").unlink()
        node.observe()
        assert node.deliver().drained
    assert stored_numbers(collector.database) == sent_numbers([node])


def test_a_torn_spool_file_costs_only_itself(collector, node):
    names = [node.observe() for _ in range(3)]
    os.truncate(node.spool_dir / names[1], 50)
    assert node.deliver().drained
    assert (stored_numbers(collector.database), node.spool.set_aside_count()) == ({node.id: [1, 3]}, 1)


def test_a_report_that_will_never_be_taken_costs_only_itself(collector, node):
    [gpu, _] = two_gpus().pci.functions
    its_own_parent = replace(two_gpus(), pci=replace(two_gpus().pci, functions=(replace(gpu, parent=gpu.address),)))
    for seen in (None, None, its_own_parent, None, None):
        node.observe(seen)
    assert node.deliver().drained
    assert (stored_numbers(collector.database), node.spool.set_aside_count()) == ({node.id: [1, 2, 4, 5]}, 1)


def test_a_nodes_clock_is_hours_off_and_jumps(collector, node):
    def off_by(seconds):
        return mock.patch("time.time", lambda: time.time_ns() / 1e9 + seconds)

    start = time.time()
    for when_made, when_sent in (9, 9), (-9, -9), (-9, 9), (9, -9):
        with off_by(when_made * HOUR):
            node.observe(boot="1" * 16)
        with off_by(when_sent * HOUR):
            assert node.deliver().drained
    collector.passed()
    times, numbers = zip(*measured(collector, node), strict=True)
    assert list(numbers) == node.numbers
    assert start - 1 < min(times) <= max(times) < time.time()
    assert collector.get("findings", state="all")["findings"] == []


def test_an_agent_that_lost_its_state_keeps_its_history_and_baseline(collector, node):
    for width in (16, 16, 8):
        node.observe(two_gpus(width), boot="1" * 16)
        assert node.deliver().drained
        shutil.rmtree(node.spool_dir)
    assert stored_numbers(collector.database) == sent_numbers([node])
    assert {finding["kind"] for finding in collector.get("findings")["findings"]} == {"topology-drift"}


def test_a_collector_restored_from_an_older_backup_catches_up(cli, collector, tmp_path):
    nodes, backup = [SpoolingNode(tmp_path, f"node{n}", collector) for n in range(3)], tmp_path / "backup"
    with reporting(nodes):
        progress(nodes)
        before = {node.id: node.acknowledged for node in nodes}
        assert cli("collector", "backup", backup, "--config", collector.config).status == 0
        progress(nodes)
    nodes[0].observe(two_gpus(8))
    assert nodes[0].deliver().drained
    collector.kill()
    shutil.rmtree(collector.state_dir)
    assert cli("collector", "restore", backup, "--config", collector.config).status == 0
    restored = stored_numbers(collector.database)
    assert all(restored[node.id] == node.numbers[: max(len(restored[node.id]), before[node.id])] for node in nodes)

    collector.start()
    nodes[0].observe(two_gpus(8))
    assert nodes[0].deliver().drained
    assert stored_numbers(collector.database)[nodes[0].id] == [*restored[nodes[0].id], nodes[0].numbers[-1]]
    findings = collector.get("findings")["findings"]
    assert {(finding["node"], finding["kind"]) for finding in findings} == {(nodes[0].id, "topology-drift")}


def test_every_agent_at_once_after_a_days_outage(collector, tmp_path):
    collector.kill()
    yesterday = time.time() - DAY
    site = Site(collector.state_dir, CollectorConfig(), lambda: yesterday)
    with closing(site.database):
        fleet_pass, nodes = FleetPass(site), [SpoolingNode(tmp_path, f"node{n}", collector) for n in range(200)]
        firsts = [node.report(time=yesterday) for node in nodes]
        ingest(site, [Batch(yesterday, (first,), {first.inventory: msgspec.Raw(body)}) for first, body in firsts])
        fleet_pass.run()
    collector.start().passed()

    def drain(node):
        backlog = [node.report(time=yesterday + 300 * n)[0] for n in range(1, DAY // 300 + 1)]
        with Client(collector.url, collector.token("agent")) as client:
            while backlog:
                try:
                    client.send(backlog[:BATCH_REPORTS], lambda digest: None)
                    del backlog[:BATCH_REPORTS]
                except UnavailableError as error:
                    assert error.retry_after or "timed out" in str(error)
                    time.sleep(error.retry_after / 30)

    with ThreadPoolExecutor(len(nodes)) as pool:
        list(pool.map(drain, nodes))
    assert stored_numbers(collector.database) == sent_numbers(nodes)
    assert collector.get("findings", state="all", kind="stale")["findings"] == []
    assert collector.peak_mib() < 200
