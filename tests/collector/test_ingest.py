import msgspec
import pytest
from msgspec.structs import replace

from support.reports import id_of, inventory, loopback
from topowatch.api import Moment, Period
from topowatch.errors import InputError, NotFoundError
from topowatch.inventory import Inventory
from topowatch.wire import Failure, ProbeRound, Sample
from topowatch_collector import queries
from topowatch_collector.ingest import Taken, ingest

LOST_NIC = {"missing": {"nic3"}}


def test_an_unknown_inventory_is_asked_for_once(fleet):
    batch = fleet.batch("a")
    assert fleet.send(replace(batch, inventories={})).receipt.missing == (batch.reports[0].inventory,)
    assert not fleet.site.view.nodes
    assert fleet.send(batch).reports == 1
    assert fleet.send(replace(fleet.batch("b"), inventories={})).reports == 1


def test_an_inventory_under_another_hash_is_refused(fleet):
    batch = fleet.batch("a")
    with pytest.raises(InputError, match="another hash"):
        fleet.send(replace(batch, inventories={batch.reports[0].inventory: msgspec.Raw(b"{}")}))


def test_a_replayed_report_counts_once(fleet):
    fleet.report("a")
    faulty = fleet.batch("a", inventory(**LOST_NIC), probes=loopback(mlx5_0=390))
    fleet.send(faulty)
    fleet.report("a")
    assert fleet.send(faulty).reports == 0
    assert [finding.ending for finding in fleet.findings("a", state="all")] == ["recovered"]
    [series] = queries.measurements(fleet.site, id_of("a"), Period()).series
    assert [value for _, value in series.samples] == [390]


def test_a_bad_batch_does_not_spoil_the_commit_that_it_shares(fleet):
    mixed = replace(fleet.batch("a"), reports=fleet.batch("a").reports + fleet.batch("b").reports)
    results = ingest(fleet.site, [fleet.batch("c"), mixed, fleet.batch("c", inventory(**LOST_NIC))])
    assert [type(result) for result in results] == [Taken, InputError, Taken]
    assert [(finding.node, finding.kind) for finding in fleet.findings()] == [(id_of("c"), "topology-drift")]


@pytest.mark.parametrize("skew", [-9 * 3600, 9 * 3600])
def test_a_report_is_dated_by_its_wait_and_not_by_the_nodes_clock(fleet, skew):
    fleet.report("a")
    fleet.now += 600
    batch = fleet.batch("a", inventory(**LOST_NIC), time=fleet.now + skew - 200)
    fleet.send(replace(batch, sent=fleet.now + skew))
    assert fleet.findings("a")[0].since == fleet.now - 200


def test_a_node_that_lost_its_state_goes_on_with_its_baseline(fleet):
    fleet.report("a a a", boot="1" * 16)
    fleet.report("a", inventory(**LOST_NIC), epoch="f" * 16, sequence=1, boot="1" * 16)
    assert fleet.kinds("a") == ["topology-drift"]


def test_two_machines_with_one_id_get_a_finding_until_one_stops(fleet):
    first, second = {"epoch": "a" * 16, "boot": "1" * 16}, {"epoch": "b" * 16, "boot": "2" * 16}
    fleet.report("a", **first)
    fleet.report("a", **second)
    assert fleet.kinds("a") == []
    fleet.report("a", **first)
    assert fleet.kinds("a") == ["duplicate-id"]
    for _ in range(7):
        fleet.now += 300
        fleet.report("a", **first)
    assert fleet.kinds("a") == []


def test_an_agent_whose_disk_was_read_only_for_a_while_is_one_machine(fleet):
    for epoch, sequence in ("a", 1), ("a", 2), ("b", 1), ("c", 1), ("a", 3):
        fleet.report("a", epoch=epoch * 16, sequence=sequence, boot="1" * 16)
    assert fleet.findings(state="all") == []


def test_baselines_and_findings_outlast_a_restart(fleet):
    fleet.report("a")
    fleet.report("a", inventory(**LOST_NIC))
    before = fleet.findings()
    fleet.restart()
    fleet.report("a", inventory(**LOST_NIC))
    assert fleet.findings() == before != []


def test_a_worsening_fault_stays_the_same_finding(fleet):
    fleet.report("a")
    fleet.report("a", inventory(links={"gpu3": 17}))
    [before] = fleet.findings(kind="topology-drift")
    fleet.report("a", inventory(links={"gpu3": 12}))
    [after] = fleet.findings(kind="topology-drift")
    assert (after.id, after.since, after.summary) == (before.id, before.since, "GPU3: 12 direct links, was 18")


def test_a_node_is_not_lost_when_nothing_can_be_read(fleet):
    fleet.report("a")
    cohort = fleet.summary("a").cohort
    fleet.report("a", Inventory(), failures=(Failure("pci", "unreadable"),))
    assert (fleet.kinds("a"), fleet.summary("a").cohort) == (["source-failed"], cohort)


def test_a_node_whose_first_report_was_blind_gets_its_baseline_from_the_next(fleet):
    fleet.report("a", Inventory())
    fleet.report("a")
    assert fleet.kinds("a", state="all") == []
    fleet.report("a", inventory(**LOST_NIC))
    assert fleet.kinds("a") == ["topology-drift"]


def test_no_fault_moves_a_node_out_of_its_cohort(fleet):
    fleet.report("a b")
    fleet.report("a", inventory(missing={f"switch{n}" for n in range(4)}))
    assert fleet.summary("a").cohort == fleet.summary("b").cohort


def test_the_topology_at_an_earlier_time(fleet):
    fleet.report("a")
    earlier = fleet.now
    fleet.report("a", inventory(**LOST_NIC))
    assert [len(queries.topology(fleet.site, id_of("a"), Moment(at=at)).nics) for at in (earlier, None)] == [4, 3]
    with pytest.raises(NotFoundError):
        queries.topology(fleet.site, id_of("a"), Moment(at=earlier - 100))


def test_a_low_result_is_suspect_until_it_is_confirmed(fleet):
    results = [fleet.report("a", probes=loopback(mlx5_0=gbps)).receipt.suspect for gbps in (390, 190, 190, 190)]
    assert results == [False, True, True, False]
    assert [(finding.kind, finding.devices) for finding in fleet.findings()] == [("bandwidth-drift", ("mlx5_0",))]


def test_a_failed_probe_stands_until_that_probe_works(fleet):
    failures = Failure("ib-write", "zero", device="mlx5_0"), Failure("ib-write-pairs", "timeout", device="mlx5_0")
    fleet.report("a", probes=ProbeRound(failures=failures))
    fleet.report("a", probes=ProbeRound(skipped="gpu-process"))
    assert sorted(finding.cause for finding in fleet.findings()) == ["ib-write", "ib-write-pairs"]
    fleet.report("a", probes=loopback(mlx5_0=390))
    assert [finding.cause for finding in fleet.findings()] == ["ib-write-pairs"]
    fleet.report("a", probes=ProbeRound((Sample("ib-write", 390, device="mlx5_0", peer=id_of("b")),)))
    assert fleet.findings() == []


def test_old_samples_become_daily_summaries(fleet):
    for gbps in (391, 389, 390):
        fleet.report("a", probes=loopback(mlx5_0=gbps))
    fleet.restart(down_for=32 * 86400)
    fleet.report("a", probes=loopback(mlx5_0=392))
    [series] = queries.measurements(fleet.site, id_of("a"), Period()).series
    assert [(day.low, day.median, day.high) for day in series.days] == [(389, 390, 391)]
    assert [value for _, value in series.samples] == [392]


def test_a_gpu_that_keeps_all_its_links_is_not_blamed_for_its_peers(fleet):
    fleet.report("a")
    fleet.report("a", inventory(links={f"gpu{n}": 16 for n in range(7)}))
    assert [finding.devices for finding in fleet.findings()] == [tuple(f"GPU{n}" for n in range(7))] * 2


def test_a_fault_follows_its_gpu_through_a_renumbering_while_the_tool_fails(fleet):
    fleet.report("a", inventory(links={"gpu3": 17}))
    fleet.report("a", inventory(missing={"gpu0"}, tool="fails"))
    [fault] = fleet.findings(kind="topology-fault")
    assert (fault.devices, fault.summary) == (("GPU2",), "GPU2: 17 links where like GPUs have 18")


def test_a_failed_probe_follows_its_nic_through_a_rename_and_goes_with_it(fleet):
    fleet.report("a", probes=ProbeRound(failures=(Failure("ib-write-pairs", "zero", device="mlx5_3"),)))
    [first] = fleet.findings()
    fleet.report("a", inventory(nic_names=("mlx5_3", "mlx5_2", "mlx5_1", "mlx5_0")))
    assert [(f.id, f.signature, f.devices) for f in fleet.findings()] == [(first.id, first.signature, ("mlx5_0",))]
    fleet.report("a", inventory(missing={"nic3"}))
    assert fleet.kinds() == ["topology-drift"]
