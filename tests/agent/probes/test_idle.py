import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support import machine_tree
from support.standins import SLEEP
from topowatch.inventory import Port
from topowatch.topology import Nic
from topowatch.wire import ProbeRound
from topowatch_agent.probes import control, idle
from topowatch_agent.probes.config import CustomProbe
from topowatch_agent.probes.rails import Rail
from topowatch_agent.probes.traffic import Traffic
from topowatch_agent.probes.turn import probing_turn

TWO_PORTS = {"nic2": 0, "nic3": 0}


@pytest.fixture(autouse=True)
def short_looks(monkeypatch):
    monkeypatch.setattr(idle, "BURST_SECONDS", 0.5)
    monkeypatch.setattr(idle, "LOOK_SECONDS", 0.1)


@contextmanager
def traffic(probed, device, gbps):
    """The counter starts past 10^15, which a fast port reaches in a day."""
    done = threading.Event()

    def count():
        while not done.wait(0.002):
            probed.count(device, 10**17 + int(time.monotonic() * gbps * 1e9 / 32))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(count)
        try:
            yield
        finally:
            done.set()


def disturbances(probed):
    return {
        "paused": lambda: control.pause(str(probed.host.runtime_dir), "9", 600),
        "scheduler-job": lambda: probed.start_job(9),
        "gpu-process": lambda: probed.hold_gpu(5001),
        "rdma-traffic": lambda: probed.count("mlx5_0", 10**13),
    }


@pytest.mark.parametrize("reason", ["paused", "scheduler-job", "gpu-process"])
def test_a_busy_node_is_not_probed(node, reason):
    probed = node()
    disturbances(probed)[reason]()
    assert probed.probe() == ProbeRound(skipped=reason)
    assert probed.commands() == []


@pytest.mark.parametrize(("gbps", "skipped"), [(400, "rdma-traffic"), (0.05, None)])
def test_traffic_makes_a_node_busy_but_a_trickle_does_not(node, monkeypatch, gbps, skipped):
    monkeypatch.setattr(idle, "TICK_SECONDS", 0.3)
    probed = node()
    probed.count("mlx5_0", 10**17 + int(time.monotonic() * gbps * 1e9 / 32))
    with traffic(probed, "mlx5_0", gbps):
        assert probed.probe().skipped == skipped


@pytest.mark.parametrize("reason", ["paused", "scheduler-job", "gpu-process", "rdma-traffic"])
def test_a_job_that_starts_stops_the_probe_and_voids_that_run_alone(node, reason):
    probed = node(rates=TWO_PORTS)
    probed.measures(mlx5_1=["hangs"])
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(probed.probe)
        probed.wait_for("mlx5_1", "client")
        disturbances(probed)[reason]()
        found = running.result()
    assert [sample.device for sample in found.samples] == ["mlx5_0"]
    assert (found.skipped, found.failures, found.complete) == (reason, (), False)
    assert probed.survivors() == []


@pytest.mark.parametrize("status", [0, 1])
def test_a_job_that_came_as_the_run_ended_voids_its_result_or_failure(node, status):
    probed = node()
    table = "Function Best Rate MB/s\nCopy: 1000.0 0.1 0.1 0.1"
    hold = f"echo 5001, {probed.machine.address('gpu0')} > {probed.folder}/holders"
    probed.tools.script("stream", "*", f"echo '{table}'; {hold}; exit {status}")
    found = probed.probe(run=(), custom=(CustomProbe("memory", ("stream",), "stream"),))
    assert found == ProbeRound(skipped="gpu-process")


def test_a_probes_own_gpu_processes_do_not_count(node):
    probed = node()
    table = "Function Best Rate MB/s\nCopy: 1000.0 0.1 0.1 0.1"
    hold = f"echo $$, {probed.machine.address('gpu0')} > {probed.folder}/holders"
    probed.tools.script("stream", "*", f"{hold}; {SLEEP} 0.4; echo '{table}'")
    found = probed.probe(run=(), custom=(CustomProbe("memory", ("stream",), "stream"),))
    assert [sample.value for sample in found.samples] == [8]


@pytest.mark.parametrize(
    "config", [{}, {"run": (), "custom": (CustomProbe("own", ("ib_write_bw", "-p", "1", "127.0.0.1"), "perftest"),)}]
)
def test_a_probes_own_traffic_does_not_count(node, config):
    probed = node()
    counter = probed.node.root / "sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data"
    table = "#bytes #iterations BW average[Gb/sec] MsgRate[Mpps]\n1048576 9 390.0 0.04"
    flood = f"echo 99999999999999 1<> {counter}; {SLEEP} 0.4; echo '{table}'"
    probed.tools.script("ib_write_bw", "*[0-9] 127.0.0.1", flood)
    assert [sample.value for sample in probed.probe(**config).samples] == [390]
    assert counter.read_text() == "99999999999999\n"


def test_the_probers_own_job_does_not_count_but_another_does(node):
    probed = node()
    probed.start_job(7)
    control.pause(str(probed.host.runtime_dir), "7", 600)
    assert probed.probe(frozenset({"7"})).complete
    probed.start_job(8, pid=5002)
    assert probed.probe(frozenset({"7"})).skipped == "scheduler-job"


@pytest.mark.parametrize(("name", "daemons"), [("nv-hostengine", ()), ("site-gpu-watche", ("site-gpu-watcher",))])
def test_monitoring_daemons_do_not_count(node, name, daemons):
    probed = node()
    probed.put({"proc/5001/status": f"Name:\t{name}"})
    probed.hold_gpu(5001)
    assert probed.probe(gpu_daemons=daemons).complete


@pytest.mark.parametrize(
    "blind",
    [
        lambda probed: probed.tools.answer("nvidia-smi", "--query-compute-apps*", "", 255),
        lambda probed: probed.hold_gpu("[N/A]"),
        lambda probed: shutil.rmtree(probed.node.root / "proc/1"),
        lambda probed: probed.count("mlx5_0", "N/A (no PMA)"),
        lambda probed: probed.count("mlx5_0", 2**32 - 1),
        lambda probed: probed.host.runtime_dir.touch(),
    ],
    ids=["gpu-tool-fails", "gpu-process-hidden", "hidepid", "no-counter", "saturated-counter", "pauses-unreadable"],
)
def test_a_node_that_cannot_be_seen_to_be_idle_is_busy(node, blind):
    probed = node()
    blind(probed)
    assert probed.probe() == ProbeRound(skipped="idle-unknown")
    assert probed.commands() == []


def test_two_probers_never_overlap(node, monkeypatch):
    monkeypatch.setattr(idle, "TURN_SECONDS", 0.05)
    probed = node()
    with probing_turn(probed.node.root, 0):
        assert probed.probe() == ProbeRound(skipped="paused")


@pytest.mark.parametrize(
    ("layer", "folder", "files", "counted"),
    [
        (
            "infiniband",
            "infiniband/d/ports/1/counters",
            {"port_xmit_data": 10**18, "port_rcv_data": 2},
            [4 * 10**18, 8],
        ),
        ("efa", "infiniband/d/ports/1/hw_counters", {"tx_bytes": 5, "rx_bytes": 6}, [5, 6]),
        (
            "slingshot",
            "cxi/d/device/telemetry",
            {"hni_sts_tx_ok_octets": "7@1700000000.5", "hni_sts_rx_ok_octets": "8@1700000000.5"},
            [7, 8],
        ),
    ],
)
def test_counters_are_read_in_bytes(tmp_path, layer, folder, files, counted):
    machine_tree.put(tmp_path / "sys/class" / folder, files)
    rail = Rail(Nic(name="d", slot="d"), Port(1, "active", 200, layer))
    assert Traffic(tmp_path, [rail]).bytes == {rail: counted}
