"""Collectors that share one PostgreSQL, as real processes."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from msgspec.structs import replace
from sqlalchemy import select

from support.reports import two_gpus
from support.spooling import SpoolingNode, progress, reporting, sent_numbers
from support.stored import rows, stored_numbers
from support.waiting import PATIENCE_SECONDS, eventually
from topowatch_agent.client import Client
from topowatch_collector.store import schema

pytestmark = pytest.mark.slow


@pytest.fixture
def pair(collectors, postgres):
    """Started at once on an empty database. The first is the one that made the tokens."""
    url = postgres.new_database()
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda collector: collector.start(), [collectors(database=url), collectors(database=url)])
    return sorted(both, key=lambda collector: not (collector.state_dir / "agent.token").exists())


def balanced(tmp_path, pair, count):
    nodes = [SpoolingNode(tmp_path, f"node{n}", *pair) for n in range(count)]
    for node in nodes[::2]:
        node.config = replace(node.config, collector=node.config.collector[::-1])
    return nodes


def events(collector):
    return Counter(rows(collector.database, select(schema.events.c.node, schema.events.c.type)))


def test_one_of_two_is_killed_under_load(pair, tmp_path):
    nodes = balanced(tmp_path, pair, 6)
    with reporting(nodes):
        for victim in pair * 2:
            progress(nodes)
            time.sleep(random.uniform(0, 0.2))
            victim.kill()
            progress(nodes)
            victim.start()
    assert stored_numbers(pair[0].database) == sent_numbers(nodes)


def test_a_report_sent_to_both_at_once_counts_once(pair, tmp_path):
    nodes = balanced(tmp_path, pair, 6)
    histories = [[node.report(two_gpus((16, 8)[n % 2])) for n in range(20)] for node in nodes]

    def send(collector, history):
        with Client(collector.url, pair[0].token("agent")) as client:
            for report, body in history:
                client.send([report], lambda digest, body=body: body)

    with ThreadPoolExecutor(12) as pool:
        for sending in [pool.submit(send, collector, history) for history in histories for collector in pair]:
            sending.result()
    assert stored_numbers(pair[0].database) == sent_numbers(nodes)
    for_each_gpu = {"opened": 10, "recovered": 9}
    expected = {"joined": 1, "inventory": 19} | {kind: 2 * count for kind, count in for_each_gpu.items()}
    assert events(pair[0]) == {(node.id, kind): count for node in nodes for kind, count in expected.items()}
    assert not any("ERROR" in collector.log() for collector in pair)


def test_both_show_the_same_findings_and_each_opens_once(pair, tmp_path):
    odd, silent, *rest = balanced(tmp_path, pair, 5)
    silent.observe(interval=0.2)
    odd.observe(two_gpus(8))
    for node in rest:
        node.observe()
    assert all(node.deliver().drained for node in (silent, odd, *rest))
    eventually(lambda: len(pair[0].get("findings")["findings"]) >= 3)
    for collector in pair:
        collector.passed()
    first, second = (collector.get("findings", state="all")["findings"] for collector in pair)
    assert first == second
    assert Counter((f["node"], f["kind"]) for f in first) == {(odd.id, "topology-outlier"): 2, (silent.id, "stale"): 1}
    assert {key: count for key, count in events(pair[0]).items() if key[1] != "joined"} == {
        (odd.id, "opened"): 2,
        (silent.id, "opened"): 1,
    }
    assert pair[0].get("nodes") == pair[1].get("nodes")


def test_a_token_rotated_at_one_works_at_the_other_with_no_gap(cli, pair, tmp_path):
    def role_at_second(token):
        return (
            httpx.get(
                f"{pair[1].url}/api/v1/whoami", headers={"Authorization": f"Bearer {token}"}, timeout=PATIENCE_SECONDS
            )
            .json()
            .get("role")
        )

    old, nodes = pair[0].token("agent"), balanced(tmp_path, pair, 2)
    with reporting(nodes):
        assert cli("collector", "rotate-token", "agent", "--config", pair[0].config).status == 0
        progress(nodes)
    assert pair[0].token("agent") != old
    assert (role_at_second(old), role_at_second(pair[0].token("agent"))) == ("agent", "agent")
    assert [c.metric('topowatch_refused_batches_total{reason="unauthorized"}') for c in pair] == [0, 0]
    assert cli("collector", "rotate-token", "agent", "--grace", "0", "--config", pair[0].config).status == 0
    eventually(lambda: role_at_second(old) is None)
