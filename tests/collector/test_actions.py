import pytest

from support.reports import id_of, inventory, loopback
from topowatch.api import Accept, AcceptChange, Action, CohortAction, HistoryQuery, Quiet, QuietCohort
from topowatch.errors import InputError, NotFoundError
from topowatch_collector import actions, queries

NEW_BIOS = {"numa_per_socket": 1}
LOST_NIC = {"missing": {"nic3"}}


def test_accepting_one_finding_moves_the_baseline_by_it_alone(fleet):
    fleet.report("a")
    fleet.report("a", inventory(**NEW_BIOS, **LOST_NIC))
    lost, numa = fleet.findings("a")
    actions.accept(fleet.site, id_of("a"), Accept(finding=numa.id, by="ops", reason="planned"))
    assert [finding.id for finding in fleet.findings("a")] == [lost.id]
    fleet.report("a", inventory(**NEW_BIOS))
    assert fleet.findings("a") == []
    [record] = queries.actions(fleet.site, HistoryQuery()).events
    assert (record.by, record.reason, record.summary) == ("ops", "planned", "2 NUMA nodes, was 4")


@pytest.mark.parametrize(
    "knobs", [LOST_NIC, {"links": {"gpu3": 17}}, {"missing": {"switch1"}}, {"widths": {"gpu0": 8}}]
)
def test_an_accepted_change_does_not_come_back_as_an_outlier(fleet, knobs):
    fleet.report("a")
    fleet.report("a", inventory(**knobs))
    actions.accept(fleet.site, id_of("a"), Accept())
    fleet.report("b c d")
    fleet.report("a", inventory(**knobs))
    assert fleet.findings() == []


def test_an_accepted_fault_is_raised_again_when_it_worsens(fleet):
    fleet.report("a", inventory(links={"gpu3": 17}))
    actions.accept(fleet.site, id_of("a"), Accept())
    fleet.report("a", inventory(links={"gpu3": 16}))
    assert fleet.kinds() == ["topology-drift", "topology-fault"]


def test_an_accepted_outlier_stays_quiet(fleet):
    fleet.report("a b")
    fleet.report("odd", inventory(**LOST_NIC))
    actions.accept(fleet.site, id_of("odd"), Accept())
    fleet.report("odd", inventory(**LOST_NIC))
    assert [finding.ending for finding in fleet.findings(state="all")] == ["accepted"]


def test_accepted_bandwidth_is_the_new_baseline(fleet):
    for gbps in (390, 200, 200, 200):
        fleet.report("a", probes=loopback(mlx5_0=gbps))
    assert actions.accept(fleet.site, id_of("a"), Accept()).summary == "accepted 1 finding"
    for _ in range(5):
        fleet.report("a", probes=loopback(mlx5_0=200))
    assert fleet.findings() == []


def test_accepting_what_is_not_there_says_so(fleet):
    fleet.report("a")
    with pytest.raises(NotFoundError, match="no open finding"):
        actions.accept(fleet.site, id_of("a"), Accept(finding="f-0"))
    with pytest.raises(NotFoundError, match="no node"):
        actions.accept(fleet.site, id_of("b"), Accept())


def test_a_roll_out_is_accepted_once_and_nothing_else_with_it(fleet):
    fleet.report("a b c d e f", interval=86400)
    fleet.report("a", inventory(**NEW_BIOS), interval=86400)
    [first] = fleet.findings()
    actions.accept_change(
        fleet.site, AcceptChange(cohort=first.cohort, signature=first.signature, until=fleet.now + 100)
    )
    fleet.report("b c d", inventory(**NEW_BIOS), interval=86400)
    fleet.report("e", inventory(**NEW_BIOS, **LOST_NIC), interval=86400)
    assert [(f.node, f.ending) for f in fleet.findings(state="all")] == [(id_of("e"), None), (id_of("a"), "accepted")]
    fleet.wait(100)
    assert fleet.kinds("f") == ["topology-outlier"]


def test_a_change_after_the_date_is_not_accepted(fleet):
    fleet.report("a b c d")
    fleet.report("a", inventory(**NEW_BIOS))
    [first] = fleet.findings()
    actions.accept_change(fleet.site, AcceptChange(cohort=first.cohort, signature=first.signature, until=fleet.now + 5))
    fleet.wait(10)
    fleet.report("b", inventory(**NEW_BIOS))
    assert fleet.kinds() == ["topology-drift"]


def test_a_silence_covers_its_kind_until_it_expires(fleet):
    fleet.report("a")
    actions.silence(fleet.site, id_of("a"), Quiet(until=fleet.now + 100, kind="topology-drift", reason="RMA"))
    fleet.report("a", inventory(**LOST_NIC))
    assert fleet.summary("a").status == "silenced"
    fleet.report("a", inventory(**LOST_NIC, iommu="translated"))
    assert fleet.summary("a").status == "warning"
    fleet.wait(100)
    assert fleet.summary("a").status == "critical"


@pytest.mark.parametrize("ended_by", ["lifting", "time"])
def test_a_cohorts_silence_covers_its_nodes(fleet, ended_by):
    fleet.report("a")
    fleet.report("a", inventory(**LOST_NIC))
    cohort = fleet.summary("a").cohort
    actions.silence_cohort(fleet.site, QuietCohort(cohort=cohort, until=fleet.now + 100, reason="maintenance"))
    assert fleet.summary("a").status == "silenced"
    if ended_by == "lifting":
        actions.silence_cohort(fleet.site, QuietCohort(cohort=cohort, until=0))
    else:
        fleet.wait(100)
    assert fleet.summary("a").status == "critical"


def test_a_silence_needs_a_reason(fleet):
    fleet.report("a")
    with pytest.raises(InputError, match="reason"):
        actions.silence(fleet.site, id_of("a"), Quiet(until=fleet.now + 100))


def test_a_pinned_reference_outvotes_the_cohort_until_it_is_unpinned(fleet):
    fleet.report("a b", inventory(**LOST_NIC))
    fleet.report("golden")
    actions.pin(fleet.site, id_of("golden"), Action())
    fleet.wait(1)
    assert {finding.node for finding in fleet.findings()} == {id_of("a"), id_of("b")}
    actions.unpin(fleet.site, CohortAction(cohort=fleet.summary("a").cohort))
    fleet.wait(1)
    assert {finding.node for finding in fleet.findings()} == {id_of("golden")}


def test_a_retired_node_is_gone_and_keeps_its_history(fleet):
    fleet.report("a")
    fleet.report("a", inventory(**LOST_NIC))
    actions.retire(fleet.site, id_of("a"), Action(reason="sold"))
    fleet.wait(1000)
    assert not fleet.site.view.nodes
    assert [finding.ending for finding in fleet.findings(state="all")] == ["retired"]
    assert (fleet.events("a")[0].type, fleet.events("a")[-1].reason) == ("joined", "sold")
    fleet.report("a", inventory(**LOST_NIC))
    assert fleet.findings() == []


WEAK = {"links": {"gpu3": 17}}
BOTH_WEAK = {"links": {"gpu3": 17, "gpu5": 12}}


@pytest.mark.parametrize("kind", ["topology-drift", "topology-fault"])
@pytest.mark.parametrize("knobs", [WEAK, {"iommu": "translated"}, {"widths": {"switch1": 8}}])
def test_a_roll_out_that_is_also_a_fault_is_accepted_once_by_either_signature(fleet, kind, knobs):
    fleet.report("a b")
    fleet.report("a", inventory(**knobs))
    [first] = fleet.findings(kind=kind)
    change = AcceptChange(cohort=first.cohort, signature=first.signature, until=fleet.now + 100)
    assert actions.accept_change(fleet.site, change).summary.startswith("accepted 2 findings")
    fleet.report("a b", inventory(**knobs))
    assert [(finding.node, finding.ending) for finding in fleet.findings(state="all")] == [(id_of("a"), "accepted")] * 2


@pytest.mark.parametrize("kind", ["topology-drift", "topology-fault"])
def test_silencing_a_signature_covers_its_twin_and_no_other_device(fleet, kind):
    fleet.report("a")
    fleet.report("a", inventory(**WEAK))
    [first] = fleet.findings(kind=kind)
    actions.silence(fleet.site, id_of("a"), Quiet(until=fleet.now + 100, signature=first.signature, reason="RMA"))
    assert fleet.summary("a").status == "silenced"
    fleet.report("a", inventory(**BOTH_WEAK))
    assert [finding.silenced_until for finding in fleet.findings() if "GPU5" in finding.devices] == [None, None]


def test_one_of_two_weak_gpus_is_accepted_and_the_other_repaired(fleet):
    fleet.report("a")
    fleet.report("a", inventory(**BOTH_WEAK))
    [weak] = [finding for finding in fleet.findings() if finding.devices == ("GPU3",)]
    actions.accept(fleet.site, id_of("a"), Accept(finding=weak.id))
    assert fleet.kinds() == ["topology-drift", "topology-fault"]
    fleet.report("a", inventory(**WEAK))
    assert fleet.findings() == []


def test_two_weak_gpus_are_accepted_and_one_is_repaired(fleet):
    fleet.report("a b c")
    fleet.report("a", inventory(**BOTH_WEAK))
    actions.accept(fleet.site, id_of("a"), Accept())
    fleet.report("a", inventory(**WEAK))
    assert fleet.findings() == []
    fleet.report("a", inventory(**BOTH_WEAK))
    assert [finding.summary for finding in fleet.findings(kind="topology-drift")] == ["GPU5: 12 direct links, was 18"]
