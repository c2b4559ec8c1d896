from itertools import permutations

from support.bandwidth import HOUR, Watched, topology, write
from topowatch.drift.watch import Watch, accept, views, worst_ratio
from topowatch.wire import Sample

GPUS = [f"0000:1{n}:00.0" for n in range(4)]


def halve(node, healthy, slow):
    for samples in (healthy, slow, slow, slow):
        node.report(*samples)
    return node.problems()


def test_adapter_slow_in_every_verb_is_one_problem():
    def verbs(value):
        return [write(value, probe=probe) for probe in ("write", "read", "send")] + [write(400, "mlx5_1")]

    [problem] = halve(Watched(), verbs(400), verbs(200))
    assert problem.devices == ("mlx5_0",)
    assert problem.summary.endswith("also slow: read, send")


def test_gpu_slow_with_every_other_is_blamed_alone():
    def copies(value):
        return [Sample("copy", value if GPUS[2] in (a, b) else 900, device=a, gpu=b) for a, b in permutations(GPUS, 2)]

    assert [p.devices for p in halve(Watched(), copies(900), copies(300))] == [("GPU2",)]


def test_slow_path_between_two_devices_names_both():
    found = halve(Watched(), [write(400, gpu=GPUS[1])], [write(100, gpu=GPUS[1])])
    assert [p.devices for p in found] == [("mlx5_0", "GPU1")]


def test_probe_of_the_whole_node_names_no_device():
    [problem] = halve(Watched(), [Sample("stream", 900)], [Sample("stream", 300)])
    assert (problem.devices, problem.summary) == ((), "the node: stream is 66.7% under its baseline")


def test_device_that_the_topology_lacks_is_still_watched():
    assert Watched().measure([400, 100, 100, 100], device="hsn0")[0].devices == ("hsn0",)


def test_series_survives_a_rename_and_a_gone_device_has_no_problem():
    node = Watched()
    node.measure([400, 200])
    node.topology = topology(("ibp1", "mlx5_0"))
    assert node.measure([200, 200], device="ibp1")[0].devices == ("ibp1",)
    node.topology = topology((None, "mlx5_0"))
    assert node.problems() == []
    assert views(node.watch, node.topology, node.norms) == []


def test_other_parameters_are_another_series():
    node = Watched()
    node.measure([400] * 3, parameters="qps=2")
    assert node.measure([100] * 5, parameters="qps=1") == []


def test_series_that_is_no_longer_probed_ages_out():
    node = Watched()
    node.measure([400, 200, 200, 200])
    for _ in range(10):
        node.report(write(400, "mlx5_1"), after=24 * HOUR)
    assert (node.problems(), worst_ratio(node.watch)) == ([], 1)


def test_long_busy_spell_forgets_nothing():
    node = Watched()
    node.measure([400, 200, 200, 200])
    node.report(write(400, "mlx5_1"), after=365 * 24 * HOUR)
    assert len(node.problems()) == 1


def test_accepting_one_problem_leaves_the_other():
    node = Watched()
    first, second = halve(node, [write(400), write(400, "mlx5_1")], [write(200), write(210, "mlx5_1")])
    accept(node.watch, first)
    assert node.problems() == [second]
    assert [view.baseline for view in views(node.watch, node.topology, node.norms)] == [200, 400]


def test_node_never_probed_has_no_ratio():
    assert worst_ratio(Watch()) is None
