"""`topowatch probe pairs` in real processes on loopback addresses, with a stand-in for perftest."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import msgspec
import pytest

from support.configs import agent_config
from support.inbox import Inbox
from support.probing import ONE_PORT, ProbedNode
from support.reports import id_of

TWO_PORTS = {"nic2": 0, "nic3": 0}


def identity(number):
    return id_of(f"larkspur-{number}")


class Cluster:
    """Node N is at 127.0.0.N."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._inbox = folder, stack, Inbox()
        self._url = stack.enter_context(self._inbox.listening())
        with socket.create_server(("127.0.0.2", 0)) as taken:
            self._port = taken.getsockname()[1]
        self.nodes, self.processes, self.errors = {}, {}, {}

    def add(self, number, rates=ONE_PORT, **knobs):
        node = self.nodes[number] = ProbedNode(
            self._folder / str(number), hostname=f"larkspur-{number}", rates=rates, **knobs
        )
        config = agent_config(node.folder, node.node, self._url)
        config.write_text(f"{config.read_text()}[probes]\npair_port = {self._port}\n")
        return node

    def start(self, hosts, deadline=60):
        for number, node in self.nodes.items():
            slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": hosts, "SLURMD_NODENAME": f"127.0.0.{number}"}
            command = ["probe", "pairs", "--deadline", str(deadline), "--config", node.folder / "agent.toml"]
            process = self.processes[number] = subprocess.Popen(
                [sys.executable, "-m", "topowatch_cli", *command],
                env={"PATH": str(node.node.bin), **slurm},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            self._stack.enter_context(process)
            self._stack.callback(process.terminate)

    def finish(self):
        """Each node's exit status."""
        self.errors = {number: process.communicate(timeout=120)[1] for number, process in self.processes.items()}
        assert [pid for node in self.nodes.values() for pid in node.survivors()] == []
        return [process.returncode for process in self.processes.values()]

    def round(self, number):
        (report,) = (report for report in self._inbox.reports if report.node == identity(number))
        return report.probes

    def results(self, number):
        numbers = {identity(peer): peer for peer in self.nodes}
        return {(s.device, numbers[s.peer], s.peer_device): round(s.value) for s in self.round(number).samples}

    def sent(self):
        return msgspec.json.encode(self._inbox.batches).decode()


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def test_two_nodes_measure_like_rails_both_ways_whatever_their_names(cluster):
    cluster.add(2, TWO_PORTS).start_job(7)
    cluster.add(3, {**TWO_PORTS, "nic1": 200}, nic_names=("z", "larkspur-3-ib", "b", "a")).measures(
        **{"larkspur-3-ib": [190]}
    )
    cluster.start("127.0.0.[2-3]")
    assert cluster.finish() == [0, 0]
    scrubbed = cluster.round(3).samples[1].device
    assert cluster.results(2) == {("mlx5_0", 3, "z"): 390, ("mlx5_1", 3, scrubbed): 190}
    assert cluster.results(3) == {("z", 2, "mlx5_0"): 390, (scrubbed, 2, "mlx5_1"): 190}
    assert [sample.nominal for sample in cluster.round(2).samples] == [388, 194]
    assert not cluster.round(2).complete
    assert "larkspur" not in cluster.sent()
    assert "127.0.0" not in cluster.sent()


@pytest.mark.slow
def test_nodes_that_are_absent_or_busy_cost_the_others_only_their_own_results(cluster):
    for number in (2, 3, 4):
        cluster.add(number)
    cluster.nodes[3].measures(mlx5_0=[200])
    cluster.add(5).start_job(8)
    cluster.start("127.0.0.[2-6]", deadline=10)
    assert cluster.finish() == [1, 1, 1, 1]
    assert (cluster.round(5).skipped, cluster.nodes[5].commands()) == ("scheduler-job", [])
    assert cluster.results(2) == {("mlx5_0", 3, "mlx5_0"): 200, ("mlx5_0", 4, "mlx5_0"): 390}
    assert "going on without 127.0.0.6: it did not come" in cluster.errors[2]
    assert [cluster.round(number).failures for number in (2, 3, 4)] == [(), (), ()]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["fails", "no-server"])
def test_only_the_end_that_fails_with_every_partner_reports_a_failure(cluster, fault):
    for number in (2, 3, 4):
        cluster.add(number)
    cluster.nodes[4].measures(mlx5_0=[fault])
    cluster.start("127.0.0.[2-4]")
    assert cluster.finish() == [0, 0, 1]
    assert cluster.results(2) == {("mlx5_0", 3, "mlx5_0"): 390}
    assert [(f.source, f.device) for f in cluster.round(4).failures] == [("ib-write-pairs", "mlx5_0")]


@pytest.mark.slow
@pytest.mark.parametrize("taken", [2, 3], ids=["sender", "receiver"])
def test_a_job_on_either_end_stops_both_and_voids_the_run(cluster, taken):
    cluster.add(2).measures(mlx5_0=["hangs"])
    cluster.add(3)
    cluster.start("127.0.0.[2-3]")
    cluster.nodes[2].wait_for("mlx5_0", "client")
    cluster.nodes[taken].start_job(8)
    assert cluster.finish() == [1, 1]
    assert cluster.round(taken).skipped == "scheduler-job"
    assert [(cluster.round(n).samples, cluster.round(n).failures) for n in (2, 3)] == [((), ()), ((), ())]


@pytest.mark.slow
def test_a_cancelled_node_leaves_no_process_behind(cluster):
    cluster.add(2).measures(mlx5_0=["hangs"])
    cluster.add(3)
    cluster.start("127.0.0.[2-3]")
    cluster.nodes[2].wait_for("mlx5_0", "client")
    cluster.processes[2].terminate()
    assert cluster.finish() == [143, 1]
