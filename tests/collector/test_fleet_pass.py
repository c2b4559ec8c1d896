from support.reports import id_of, inventory, loopback
from topowatch.api import Action, CohortAction
from topowatch.wire import ProbeRound, Sample
from topowatch_collector import actions

ODD = {"missing": {"nic3"}}


def test_a_node_born_odd_is_an_outlier_once_three_can_vote(fleet):
    fleet.report("odd", inventory(**ODD))
    fleet.report("a")
    assert fleet.findings() == []
    fleet.report("b")
    [finding] = fleet.findings()
    assert (finding.node, finding.kind, finding.severity) == (id_of("odd"), "topology-outlier", "critical")
    assert finding.summary == "the NIC at 0000:b9:00.0 is missing, though its cohort has it (known as mlx5_3)"


def test_nobody_is_an_outlier_in_a_split_cohort(fleet):
    fleet.report("a b")
    fleet.report("c d", inventory(**ODD))
    assert fleet.findings() == []


def test_the_norm_is_agreed_fact_by_fact(fleet):
    for host, knobs in {"a": ODD, "b": {"rates": {"nic0": 200}}, "c": {"numa_per_socket": 1}}.items():
        fleet.report(host, inventory(**knobs))
    assert [len(fleet.findings(host)) for host in "abc"] == [1, 1, 1]


def test_a_label_makes_a_cohort_of_its_own(fleet):
    fleet.report("a b c")
    fleet.report("odd", inventory(**ODD), cohort="storage")
    assert fleet.findings() == []


def test_a_drifted_majority_does_not_move_the_norm(fleet):
    fleet.report("a b c d")
    fleet.report("a b c", inventory(**ODD))
    assert [fleet.kinds(host) for host in "abcd"] == [["topology-drift"]] * 3 + [[]]
    assert len({finding.signature for finding in fleet.findings()}) == 1


def test_a_repair_to_the_norm_becomes_the_baseline(fleet):
    fleet.report("a b")
    fleet.report("odd", inventory(**ODD))
    fleet.report("odd")
    assert [(f.kind, f.ending) for f in fleet.findings("odd", state="all")] == [("topology-outlier", "recovered")]
    fleet.report("odd", inventory(**ODD))
    assert fleet.kinds("odd") == ["topology-drift"]


def test_a_change_to_the_norm_that_worsens_something_is_drift(fleet):
    fleet.report("a b", inventory(**ODD))
    fleet.report("rich")
    fleet.report("rich", inventory(**ODD))
    assert fleet.kinds("rich") == ["topology-drift"]


def test_a_gain_beyond_the_norm_is_drift(fleet):
    fleet.report("a b c", inventory(**ODD))
    fleet.report("a")
    assert [(finding.kind, finding.severity) for finding in fleet.findings()] == [("topology-drift", "warning")]


def test_mending_a_fault_that_a_lone_node_was_born_with_is_no_drift(fleet):
    fleet.report("a", inventory(links={"gpu3": 17}))
    fleet.report("a")
    assert [(f.kind, f.ending) for f in fleet.findings(state="all")] == [("topology-fault", "recovered")]


def test_a_silent_node_is_stale_until_it_reports(fleet):
    fleet.report("a")
    fleet.wait(890)
    assert fleet.findings() == []
    fleet.wait(20)
    assert (fleet.kinds(), fleet.summary("a").status) == (["stale"], "stale")
    fleet.report("a")
    assert fleet.findings() == []


def test_the_collectors_own_downtime_makes_no_node_stale(fleet):
    fleet.report("a b")
    fleet.restart(down_for=86400)
    fleet.wait(600)
    fleet.report("a")
    assert fleet.findings(state="all") == []
    fleet.wait(400)
    assert [finding.node for finding in fleet.findings()] == [id_of("b")]


def test_a_node_born_slow_is_judged_against_its_cohort(fleet):
    for _ in range(10):
        fleet.report("a b c", probes=loopback(mlx5_0=390))
        fleet.report("slow", probes=loopback(mlx5_0=355))
    assert [(finding.node, finding.kind) for finding in fleet.findings()] == [(id_of("slow"), "bandwidth-drift")]


def test_the_end_that_is_slow_with_every_partner_is_blamed(fleet):
    hosts = ["a", "b", "c", "cable"]
    for host in hosts:
        fleet.report(host, probes=loopback(mlx5_0=390))
    for host in hosts:
        samples = (
            Sample("ib-write", 200 if "cable" in (host, peer) else 390, device="mlx5_0", port=1, peer=id_of(peer))
            for peer in hosts
            if peer != host
        )
        fleet.report(host, probes=ProbeRound(tuple(samples)))
    [finding] = fleet.findings()
    assert (finding.node, finding.devices) == (id_of("cable"), ("mlx5_0",))
    assert "cable" in finding.next_step


def test_setting_the_cohorts_numa_mode_is_a_repair(fleet):
    fleet.report("a b")
    fleet.report("odd", inventory(numa_per_socket=1))
    fleet.report("odd")
    assert [(f.kind, f.ending) for f in fleet.findings(state="all")] == [("topology-outlier", "recovered")]


def test_two_of_three_set_the_norm_for_a_device_that_the_third_lacks(fleet):
    fleet.report("a b")
    fleet.report("odd", inventory(missing={"nic3"}))
    norm = fleet.site.view.cohort(fleet.summary("a").cohort).norm
    assert norm.facts == fleet.site.store.state(id_of("a")).baseline.facts


def test_a_reference_that_is_unpinned_during_a_pass_stops_being_the_norm(fleet, monkeypatch):
    fleet.report("a b c", cohort="all")
    fleet.report("odd", inventory(**ODD), cohort="all")
    actions.pin(fleet.site, id_of("odd"), Action())
    fleet.wait(100)
    assert fleet.kinds("a") == ["topology-outlier"]
    names, calls = fleet.site.view.cohort_names, []

    def unpin_once_the_norms_are_done():
        calls.append(None)
        if len(calls) == 2:
            actions.unpin(fleet.site, CohortAction(cohort="all"))
        return names()

    monkeypatch.setattr(fleet.site.view, "cohort_names", unpin_once_the_norms_are_done)
    fleet.wait(150)
    assert [finding.node for finding in fleet.findings()] == [id_of("odd")]
