import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.bandwidth import HOUR, Watched, run_cohort, write
from topowatch.drift.watch import accept, cohort_norms, is_suspect, views, worst_ratio


@pytest.fixture
def node():
    """With a frozen baseline of 400."""
    node = Watched()
    node.measure([400] * 30)
    return node


def baseline(node):
    return views(node.watch, node.topology, node.norms)[0].baseline


def test_three_per_cent_step_is_a_warning_with_its_figures(node):
    assert node.measure([388] * 9) == []
    [problem] = node.measure([388] * 3)
    assert (problem.kind, problem.severity, problem.devices) == ("bandwidth-drift", "warning", ("mlx5_0",))
    assert problem.summary == "mlx5_0: write is 3.0% under its baseline"
    assert (problem.expected, problem.observed, problem.since) == ("400 Gb/s", "388 Gb/s", 31 * HOUR)


def test_lasting_step_is_never_absorbed(node):
    assert len(node.measure([380] * 300)) == 1
    assert baseline(node) == 400


def test_slow_decay_is_found(node):
    assert node.measure(400 * 0.999**n for n in range(40))[0].severity == "warning"


def test_flapping_is_found_and_outlasts_its_quiet_spells(node):
    assert node.measure([300, 400, 400] * 4) == []
    [problem] = node.measure([300] + [400] * 10)
    assert (problem.summary, problem.since) == ("mlx5_0: write is time and again 25.0% under its baseline", 31 * HOUR)
    assert node.measure([400] * 30) == []


def test_one_ragged_dip_is_not_flapping(node):
    assert node.measure([300, 340] * 5) == []


@pytest.mark.parametrize("values", [[150, 150, 400, 150, 150], [440] * 60 + [400] * 20, [394] * 100])
def test_short_dips_rises_and_drops_within_the_margin_are_harmless(node, values):
    assert not any(node.measure([value]) for value in values)


def test_noisy_series_gets_a_wider_margin():
    node, rng = Watched(), random.Random(1)
    assert not any(node.measure([rng.gauss(100, 5)]) for _ in range(300))
    assert 0.05 < views(node.watch, node.topology, node.norms)[0].margin < 0.2


def test_level_that_hovers_about_the_margin_stays_one_alarm(node):
    node.measure([388] * 12)
    assert node.measure([393] * 20)
    assert node.measure([400] * 6) == []


@pytest.mark.parametrize("nominal", [None, 400])
def test_halving_in_warm_up_alarms_clears_and_leaves_the_baseline_alone(nominal):
    node = Watched()
    assert node.measure([390, 195, 195], nominal=nominal) == []
    assert is_suspect(node.watch)
    [problem] = node.measure([195], nominal=nominal)
    assert (problem.severity, problem.expected, worst_ratio(node.watch)) == ("critical", "390 Gb/s", 0.5)
    assert not is_suspect(node.watch)
    assert node.measure([195] * 40, nominal=nominal)
    assert node.measure([390] * 8, nominal=nominal) == []
    assert baseline(node) == 390


@pytest.mark.parametrize(("samples", "level"), [(1, 300), (3, 360), (5, 380), (8, 360)])
def test_drop_in_warm_up_is_not_learnt(samples, level):
    assert Watched().measure([400] * samples + [level] * 30)[0].expected == "400 Gb/s"


def test_repeats_in_one_report_confirm_nothing(node):
    assert node.report(write(190), write(195), write(192)) == [("write 0/00.0 port=1 gbps", 195)]
    assert node.problems() == []


def test_floor_holds_by_the_third_cycle_and_a_repair_is_learnt():
    node = Watched()
    assert node.measure([200, 200], nominal=400) == []
    assert node.measure([200], nominal=400)[0].summary == "mlx5_0: write is 50.0% under what its link should carry"
    assert node.measure([200] * 30 + [390] * 6, nominal=400) == []
    assert baseline(node) == 390


def test_software_adapter_has_no_floor():
    assert Watched(software=True).measure([1] * 5, nominal=10) == []


def test_latency_alarms_on_a_rise_only():
    node = Watched()
    assert node.measure([2.0] * 24 + [1.0] * 20, unit="usec") == []
    [problem] = node.measure([2.4] * 12, unit="usec")
    assert problem.summary == "mlx5_0: write is 20.0% over its baseline"
    assert (problem.expected, problem.observed) == ("2 µs", "2.4 µs")


@pytest.mark.parametrize(("value", "cycles", "severity"), [(368, 9, "warning"), (200, 4, "critical")])
def test_node_born_slow_is_judged_by_its_cohort(value, cycles, severity):
    nodes = [Watched() for _ in range(4)]
    run_cohort(nodes, [value, 400, 400, 401], cycles)
    assert [[(p.severity, p.expected) for p in n.problems()] for n in nodes] == [[(severity, "400 Gb/s")], [], [], []]


def test_two_nodes_cannot_outvote_each_other():
    nodes = [Watched(), Watched()]
    run_cohort(nodes, [200, 400], 30)
    assert nodes[0].problems() == []


def test_roll_out_is_one_group_and_does_not_drag_the_norm():
    nodes = [Watched() for _ in range(3)]
    run_cohort(nodes, [400, 398, 403], 26)
    run_cohort(nodes, [380, 375, 384], 12)
    assert len({node.problems()[0].signature for node in nodes}) == 1
    [view] = views(nodes[0].watch, nodes[0].topology, nodes[0].norms)
    assert (view.cohort_median, view.cohort_limit, view.alarm) == (400, 384, "drop")


@pytest.mark.parametrize(("value", "found"), [(280, 1), (330, 0)])
def test_whole_cohort_far_under_nominal(value, found):
    nodes = [Watched() for _ in range(3)]
    run_cohort(nodes, [value] * 3, 9, nominal=400)
    assert [len(node.problems()) for node in nodes] == [found] * 3


def test_cohort_with_long_harmless_dips_needs_longer_runs():
    def runs(pattern):
        node = Watched()
        node.measure([400] * 24 + pattern * 40)
        [norm] = cohort_norms([node.watch]).series.values()
        return norm.run, norm.deep_run

    quiet, contended = runs([400] * 7 + [370]), runs([400] * 4 + [370] * 4)
    assert (quiet, contended) == ((10, 6), (24, 24))


def test_accepted_level_is_quiet_against_floor_and_cohort_but_a_further_drop_is_not():
    nodes = [Watched() for _ in range(4)]
    run_cohort(nodes, [200, 390, 390, 390], 3, nominal=400)
    slow = nodes[0]
    accept(slow.watch, slow.problems()[0])
    assert slow.problems() == []
    run_cohort(nodes, [200, 390, 390, 390], 30, nominal=400)
    assert slow.problems() == []
    assert slow.measure([180] * 12, nominal=400)[0].expected == "200 Gb/s"


@pytest.mark.parametrize(("before", "accepted_for"), [(1, 0), (1, 12), (30, 0)])
def test_fault_that_was_accepted_then_repaired_is_seen_when_it_returns(before, accepted_for):
    node = Watched()
    [problem] = node.measure([400] * before + [200] * 3)
    accept(node.watch, problem)
    assert node.measure([200] * accepted_for + [400] * 6) == []
    assert node.measure([200] * 3)[0].severity == "critical"


def test_good_spell_of_accepted_flapping_is_no_repair(node):
    flapping = ([290] + [400] * 7) * 8
    [problem] = node.measure(flapping)
    accept(node.watch, problem)
    assert node.measure(flapping * 2) == []


@given(st.lists(st.floats(1e-6, 1e9), min_size=1, max_size=40), st.sampled_from(["gbps", "usec"]))
def test_any_results_leave_a_baseline_among_them(values, unit):
    node = Watched()
    node.measure(values, unit=unit, nominal=400)
    assert min(values) * 0.999 <= baseline(node) <= max(values) * 1.001
