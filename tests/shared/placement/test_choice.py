import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.placement import names, nic, topology
from topowatch.errors import InputError
from topowatch.placement import choice
from topowatch.placement.choice import best_group, link_count
from topowatch.placement.nics import nearest_nics, nic_variables
from topowatch.topology import RANK


def brute_force(node, size, among):
    most = max((link_count(node.path(a, b)) for a, b in combinations(among, 2)), default=0)

    def spread(group):
        paths = [node.path(a, b) for a, b in combinations(group, 2)]
        ends = [(node.device(path.a), node.device(path.b)) for path in paths]
        return (
            sum(most - link_count(path) for path in paths),
            sum(RANK[path.path_class] for path in paths),
            sum((a.socket != b.socket) + (a.numa != b.numa) for a, b in ends),
        )

    def score(group):
        paths = [node.path(a, b) for a, b in combinations(group, 2)]
        worst = max(((RANK[path.path_class], -link_count(path)) for path in paths), default=())
        return worst, spread(group), spread([gpu for gpu in among if gpu not in group])

    return min(combinations(among, size), key=score)


@settings(max_examples=150)
@given(st.data())
def test_the_choice_is_the_one_that_brute_force_finds(data):
    count = data.draw(st.integers(2, 8))
    codes = st.sampled_from([0, 0, 1, 2, 18, "HOP", "WAT"])
    links = {pair: data.draw(codes) for pair in combinations(range(count), 2)}
    node = topology(count, lambda a, b: links[a, b])
    among = names(*sorted(data.draw(st.sets(st.integers(0, count - 1), min_size=1))))
    for size in range(1, len(among) + 1):
        assert best_group(node, size, among) == brute_force(node, size, among)


def test_one_gpu_is_taken_where_it_breaks_no_pair():
    assert best_group(topology(), 1, names(0, 1, 2)) == names(2)


def test_on_a_switched_node_one_socket_is_preferred():
    assert best_group(topology(links=lambda a, b: 18), 3, names(2, 3, 4, 5, 6)) == names(4, 5, 6)


def test_of_64_gpus_those_with_lost_links_are_left_out():
    weak = {3: 17, 20: 16, 40: 17}
    node = topology(64, lambda a, b: min(weak.get(a, 18), weak.get(b, 18)))
    assert best_group(node, 31, names(*range(64))) == names(*(gpu for gpu in range(32, 64) if gpu != 40))


def test_a_search_that_would_not_end_is_refused(monkeypatch):
    monkeypatch.setattr(choice, "_MAX_STATES", 100)
    dice = random.Random(1)
    with pytest.raises(InputError, match="too irregularly"):
        best_group(topology(24, lambda a, b: dice.randint(1, 9)), 12, names(*range(24)))


def test_more_gpus_than_there_are_is_refused():
    with pytest.raises(InputError, match="cannot choose 3 of 2 GPUs"):
        best_group(topology(), 3, names(0, 1))


def nearest(*nics):
    return [adapter.name for adapter in nearest_nics(topology(4, nics=nics)).values()]


def test_equally_near_nics_are_dealt_out():
    assert nearest(nic("a", 0), nic("b", 0), nic("c", 3)) == ["a", "b", "c", "c"]


def test_a_nearer_nic_that_is_down_or_on_another_fabric_is_passed_over():
    others = nic("down", 0, state="down"), nic("management", 0, 25, "ethernet")
    assert nearest(*others, nic("fabric", 3)) == ["fabric"] * 4


@pytest.mark.parametrize(
    ("layer", "variables"),
    [
        ("ethernet", {"NCCL_IB_HCA": "=n1:1", "UCX_NET_DEVICES": "n1:1"}),
        ("slingshot", {"FI_CXI_DEVICE_NAME": "n1"}),
        ("efa", {}),
    ],
)
def test_each_fabric_has_its_own_variables(layer, variables):
    assert nic_variables(list(topology(nics=[nic("n1", 0, layer=layer)]).nics)) == variables
