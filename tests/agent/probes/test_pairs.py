import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import combinations

import pytest

from topowatch.errors import InputError
from topowatch_agent.probes.pairs.link import Finished, Link, OfferedRail, PeerGoneError, Serve
from topowatch_agent.probes.pairs.meeting import like_rails
from topowatch_agent.probes.pairs.rollcall import roll_call
from topowatch_agent.probes.pairs.roster import read_roster

KEY = b"k" * 32


def nothing():
    pass


def rails(*places, kind="infiniband"):
    return [OfferedRail(place, kind, "any", {}) for place in places]


@pytest.fixture
def sockets():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as near,
        server.accept()[0] as far,
    ):
        yield near, far


@pytest.mark.parametrize("count", [2, 3, 4, 7, 12])
def test_with_enough_rounds_all_nodes_meet_once_and_none_waits_for_ever(count):
    names = [f"gpu{n}" for n in range(count)]
    waiting = {name: read_roster(f"gpu[0-{count - 1}]", name, 99, KEY).partners() for name in names}
    met, steps = [], 0
    while ready := [(a, b) for a, b in combinations(names, 2) if waiting[a][:1] == [b] and waiting[b][:1] == [a]]:
        met, steps = met + ready, steps + 1
        for name in (name for pair in ready for name in pair):
            waiting[name].pop(0)
    assert sorted(met) == sorted(combinations(names, 2))
    assert steps == count - 1 + count % 2


@pytest.mark.parametrize(
    "spelling", ["gpu[01-04]", "gpu04,gpu[01-03],gpu02", "gpu03 gpu01\r\ngpu02\tgpu04,\n", "gpu[01,02-04]"]
)
def test_any_spelling_of_a_host_list_gives_the_same_schedule(spelling):
    roster = read_roster(spelling, "GPU02.example.org", 2, KEY)
    assert (roster.hosts, roster.me) == (("gpu01", "gpu02", "gpu03", "gpu04"), "gpu02")
    assert roster.partners() == ["gpu03", "gpu04"]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ("gpu[1-", "not a host name or a range"),
        ("gpu1", "names 1"),
        ("gpu[1-9999999]", "names over"),
        ("gpu[2-3]", "gpu1, is not in"),
        ("gpu1.a,gpu1.b", "exactly once"),
    ],
)
def test_a_bad_host_list_is_named(hosts, message):
    with pytest.raises(InputError, match=message):
        read_roster(hosts, "gpu1", 4, KEY)


def test_a_lost_adapter_shifts_no_other_rail():
    assert like_rails(rails("0", "2", "3"), rails("0", "1", "3")) == [(0, 0), (2, 2)]


def test_unlike_machines_pair_in_slot_order_within_each_kind_of_network():
    assert like_rails(rails("a", kind="ethernet") + rails("b", "c"), rails("x", "y", "z")) == [(1, 0), (2, 1)]


@pytest.mark.slow
def test_a_partner_that_is_alive_is_waited_for_beyond_the_deadline(sockets):
    with closing(Link(sockets[0], 2)) as near, closing(Link(sockets[1], 2)) as far:
        looks = iter(range(50))
        assert near.receive(Serve, lambda: next(looks, None) == 49 and far.send(Serve(3))) == Serve(3)


def test_a_silent_partner_costs_one_deadline(sockets):
    with closing(Link(sockets[0], 0.1)) as near, pytest.raises(PeerGoneError, match="fell silent"):
        near.receive(Finished, nothing)


@pytest.mark.parametrize("said", [b"hello\n", b"\xff\n", b'{"type": "Serve", "run": 1}\n'])
def test_a_partner_that_says_something_else_is_dropped(sockets, said):
    sockets[1].sendall(said)
    with closing(Link(sockets[0], 20)) as near, pytest.raises(PeerGoneError, match="not understood"):
        near.receive(Finished, nothing)


@pytest.mark.parametrize(("key", "deadline", "heard"), [(KEY, 20, ["127.0.0.2"]), (b"x" * 32, 0.6, [])])
def test_only_a_caller_with_the_site_key_is_taken(key, deadline, heard):
    with socket.create_server(("127.0.0.2", 0)) as taken:
        port = taken.getsockname()[1]

    def call(me, key):
        with roll_call(read_roster("127.0.0.[2-3]", me, 4, key), port, deadline, nothing) as links:
            return list(links)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(call, "127.0.0.2", key)
        assert call("127.0.0.3", KEY) == heard
