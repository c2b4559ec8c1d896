import os
import shutil

import pytest

from support import machine_tree
from topowatch.wire import Failure, ProbeRound
from topowatch_agent.probes.perftest import TOOLS, roce_gid

REAL_PERFTEST = shutil.which("ib_write_bw")
HAS_RDMA = os.path.exists("/dev/infiniband")


def figures(found):
    return [(sample.device, round(sample.value)) for sample in found.samples]


def test_each_active_port_gives_one_sample_and_a_down_port_none(node):
    probed = node(rates={"nic1": 0, "nic3": 200})
    probed.measures(mlx5_2=[380], mlx5_3=[195])
    found = probed.probe()
    assert figures(found) == [("mlx5_0", 390), ("mlx5_2", 380), ("mlx5_3", 195)]
    assert [sample.nominal for sample in found.samples] == [388, 388, 194]
    assert {(s.probe, s.port, s.parameters) for s in found.samples} == {("ib-write", 1, "size=1048576 qps=2 mtu=4096")}
    assert (found.failures, found.skipped, found.complete) == ((), None, True)
    assert len(probed.commands()) == 6
    assert probed.survivors() == []


@pytest.mark.parametrize(
    ("flags", "ending"), [(["--bind_source_ip"], "--bind_source_ip 127.0.0.1"), (["--source_ip"], "")]
)
def test_the_server_listens_on_loopback_where_the_version_can(node, flags, ending):
    probed = node()
    probed.measures(flags)
    probed.probe()
    server, client = probed.commands()
    assert server == f"{client.removesuffix(' 127.0.0.1')} {ending}".strip()


def test_both_ends_are_pinned_to_the_adapters_numa_node(node):
    probed, cpu = node(), max(os.sched_getaffinity(0))
    probed.put({"sys/devices/system/node/node0/cpulist": cpu})
    assert probed.probe().samples[0].pinned
    assert [cpus for *_, cpus in probed.processes()] == [str(cpu)] * 2


def test_a_probe_that_cannot_be_pinned_runs_and_says_so(node):
    probed = node()
    probed.put({"sys/devices/system/node/node0/cpulist": "16000-16003"})
    assert [sample.pinned for sample in probed.probe().samples] == [False]


def test_a_link_that_trained_narrow_does_not_lower_the_nominal(node):
    assert node(widths={"nic0": 8, "switch0": 4}).probe().samples[0].nominal == 388


def test_the_least_capable_link_above_the_adapter_sets_the_nominal(node):
    probed = node()
    machine_tree.put(probed.node.function("switch0"), {"max_link_speed": "16.0 GT/s", "current_link_speed": "8.0 GT/s"})
    assert probed.probe().samples[0].nominal == pytest.approx(0.85 * 252, abs=0.2)


def test_a_software_device_has_a_light_load_and_no_nominal(node):
    probed = node(rates=dict.fromkeys(["nic0", "nic1", "nic2", "nic3"], 0))
    folder = probed.node.root / "sys/devices/virtual/infiniband/rxe0"
    port = {"state": "4: ACTIVE", "rate": "2.5 Gb/sec (1X SDR)", "link_layer": "Ethernet"}
    machine_tree.put(folder / "ports/1", {**port, "hw_counters/sent_pkts": 0, "hw_counters/rcvd_pkts": 0})
    machine_tree.put(folder, {"ports/1/gids/1": "::ffff:192.0.2.1", "parent": "ib0"})
    machine_tree.link(probed.node.root / "sys/class/infiniband/rxe0", folder)
    probed.measures(rxe0=[0.002])
    (sample,) = probed.probe().samples
    assert (sample.nominal, sample.parameters) == (None, "size=65536 qps=1 mtu=4096")
    assert sample.value == pytest.approx(0.002, rel=0.02)
    assert all(" -x 1 " in command for command in probed.commands())


@pytest.mark.parametrize(
    ("runs", "believed"), [([200, 390], 390), ([200, 190], 200), ([0, 390], 390), (["fails", 200, 385], 385)]
)
def test_a_low_or_failed_run_is_repeated_before_it_is_believed(node, runs, believed):
    probed = node()
    probed.measures(mlx5_0=runs)
    found = probed.probe()
    assert (figures(found), found.failures) == ([("mlx5_0", believed)], ())
    assert len(probed.commands()) == 2 * len(runs)


def test_a_small_drop_from_the_last_round_is_repeated_too(node):
    probed = node()
    probed.measures(mlx5_0=[390, 378, 389])
    probed.probe()
    assert figures(probed.probe()) == [("mlx5_0", 389)]


@pytest.mark.parametrize(
    ("outcome", "cause", "status"),
    [(0, "zero", None), ("fails", "exit-status", 1), ("no-server", "exit-status", 1), ("garbage", "unreadable", None)],
)
def test_a_run_that_gives_nothing_is_a_failure_and_spares_the_others(node, outcome, cause, status):
    probed = node(rates={"nic2": 0, "nic3": 0})
    probed.measures(mlx5_0=[outcome])
    found = probed.probe()
    assert figures(found) == [("mlx5_1", 390)]
    assert (found.failures, found.complete) == ((Failure("ib-write", cause, status, "mlx5_0"),), True)


@pytest.mark.slow
def test_a_hung_run_is_ended_at_its_deadline_and_not_repeated(node):
    probed = node()
    probed.measures(mlx5_0=["hangs"])
    found = probed.probe(duration_seconds=1, timeout_seconds=3)
    assert found.failures == (Failure("ib-write", "timeout", None, "mlx5_0"),)
    assert (len(probed.commands()), probed.survivors()) == (2, [])


def test_a_tool_that_is_not_installed_is_no_failure(node):
    probed = node()
    (probed.node.bin / "ib_write_bw").unlink()
    assert probed.probe(run=("ib-write", "nvbandwidth")) == ProbeRound(skipped="nothing-to-probe", complete=True)


def test_an_iwarp_adapter_is_not_probed(node):
    probed = node()
    probed.put({"sys/class/infiniband/mlx5_0/node_type": "4: RNIC"})
    assert probed.probe().skipped == "nothing-to-probe"


@pytest.mark.parametrize(
    ("gids", "chosen"),
    [
        ([("fe80::1", 1), ("fe80::1", 2), ("::ffff:10.0.0.1", 1), ("::ffff:10.0.0.1", 2)], "3"),
        ([("fe80::1", 2), ("::", 0), ("::ffff:169.254.0.1", 2), ("2001:db8::1", 2), ("::ffff:10.0.0.1", 2)], "4"),
        ([("fe80::1", 2), ("2001:db8::1", 1), ("2001:db8::1", 2)], "2"),
        ([("fe80::", 0), ("fe80::1", 1)], "1"),
        ([("::", 0), ("garbage", 2)], None),
    ],
)
def test_the_gid_most_likely_to_be_routed_is_chosen(tmp_path, gids, chosen):
    for index, (gid, version) in enumerate(gids):
        machine_tree.put(tmp_path, {f"gids/{index}": gid})
        if version:
            machine_tree.put(tmp_path, {f"gid_attrs/types/{index}": "RoCE v2" if version == 2 else "IB/RoCE v1"})
    assert roce_gid(tmp_path) == chosen


@pytest.mark.slow
@pytest.mark.skipif(not REAL_PERFTEST or HAS_RDMA, reason="needs perftest, and no RDMA device that it could use")
@pytest.mark.parametrize(("probe", "tool"), TOOLS.items())
def test_the_real_perftest_takes_the_options_and_stops_only_for_want_of_a_device(node, caplog, probe, tool):
    probed = node()
    probed.tools.script(tool, "*", f'exec {os.path.dirname(REAL_PERFTEST)}/{tool} "$@"')
    assert [failure.cause for failure in probed.probe(run=(probe,)).failures] == ["exit-status"]
    assert "Did not detect devices" in caplog.text
