import pytest

from support.bandwidth import HOUR, Watched, write
from topowatch.drift.blame import blame
from topowatch.drift.watch import MAX_PARTNERS, accept


def fleet(names):
    return {name: Watched() for name in names}


def tournament(nodes, speed, nominal=lambda name: None):
    """Every node sends to every other with which `speed` gives a result."""
    for a, node in nodes.items():
        results = {b: speed(a, b) for b in nodes if b != a}
        node.report(*(write(v, peer=b, peer_device="mlx5_0", nominal=nominal(a)) for b, v in results.items() if v))


def found(nodes):
    verdicts = blame({name: node.watch for name, node in nodes.items()})
    return {name: seen for name, node in nodes.items() if (seen := node.problems(verdicts.get(name, ())))}


def slow_at(end, gbps=200):
    return lambda a, b: gbps if end in (a, b) else 400


@pytest.mark.parametrize("names", ["abc", "abcd", "abcdefgh"])
def test_one_tournament_blames_the_slow_end_alone(names):
    nodes = fleet(names)
    tournament(nodes, slow_at("c"))
    [(name, [problem])] = found(nodes).items()
    assert (name, problem.devices, problem.severity) == ("c", ("mlx5_0",), "critical")
    assert (problem.expected, problem.observed) == ("400 Gb/s", "200 Gb/s")
    assert problem.next_step.startswith("Probe its loopback")


@pytest.mark.parametrize(("loopback", "advice"), [(400, "look at the cable"), (200, "look at the NIC")])
def test_loopback_tells_the_adapter_from_the_cable(loopback, advice):
    nodes = fleet("abcd")
    for name, node in nodes.items():
        node.measure([400] + [loopback if name == "c" else 400] * 3)
    tournament(nodes, slow_at("c"))
    [problem] = found(nodes)["c"]
    assert advice in problem.next_step


def test_end_that_is_slow_only_in_receiving_is_blamed():
    nodes = fleet("abcd")
    tournament(nodes, lambda a, b: 300 if b == "c" else 400)
    assert list(found(nodes)) == ["c"]


def test_end_that_never_sent_is_blamed():
    nodes = fleet("abc")
    tournament(nodes, lambda a, b: a < b and slow_at("c")(a, b))
    assert list(found(nodes)) == ["c"]


@pytest.mark.parametrize(
    "speed",
    [lambda a, b: 200 if {a, b} == {"a", "b"} else 400, lambda a, b: 400 if (a < "d") == (b < "d") else 200],
    ids=["one slow pair", "slow uplink between two switches"],
)
def test_slow_path_blames_no_end(speed):
    nodes = fleet("abcdef")
    tournament(nodes, speed)
    assert found(nodes) == {}


def test_slower_kind_of_adapter_is_not_guilty():
    nodes = fleet("abcd")
    tournament(nodes, slow_at("c", 195), nominal=lambda name: 200 if name == "c" else 400)
    assert found(nodes) == {}


def test_node_whose_only_partner_is_guilty_is_not_accused():
    nodes = fleet("abcd")
    tournament(nodes, lambda a, b: 400)
    for _ in range(3):
        tournament(nodes, lambda a, b: None if a == "a" and b != "c" else slow_at("c")(a, b))
    assert nodes["a"].problems()
    assert list(found(nodes)) == ["c"]


def test_with_two_nodes_a_confirmed_drop_says_either_end():
    nodes = fleet("ab")
    for gbps in (400, 100, 100):
        tournament(nodes, slow_at("a", gbps))
    assert found(nodes) == {}
    tournament(nodes, slow_at("a", 100))
    [problem] = found(nodes)["a"]
    assert problem.summary == "mlx5_0: write to other nodes is 75.0% under its baseline; either end may be at fault"


def test_one_good_tournament_after_a_repair_clears_it():
    nodes = fleet("abcd")
    for gbps in (400, 200, 200, 200):
        tournament(nodes, slow_at("c", gbps))
    assert list(found(nodes)) == ["c"]
    tournament(nodes, slow_at("c", 400))
    assert found(nodes) == {}


def test_old_good_result_does_not_shield_an_end():
    nodes = fleet("abcd")
    tournament(nodes, lambda a, b: 400)
    tournament({name: nodes[name] for name in "abc"}, slow_at("c"))
    assert found(nodes)["c"][0].since == 2 * HOUR


@pytest.mark.parametrize(("later", "blamed"), [([300], []), ([250], ["c"]), ([400, 300], ["c"])])
def test_accepted_blame_returns_when_it_worsens_or_recurs(later, blamed):
    nodes = fleet("abcd")
    tournament(nodes, slow_at("c", 300))
    accept(nodes["c"].watch, found(nodes)["c"][0])
    for gbps in later:
        tournament(nodes, slow_at("c", gbps))
    assert list(found(nodes)) == blamed


def test_only_the_latest_partners_are_kept():
    node = Watched()
    node.report(*(write(400, peer=f"n{n}") for n in range(100)))
    [track] = node.watch.tracks.values()
    assert list(track.partners) == [f"n{n}" for n in range(100 - MAX_PARTNERS, 100)]
