"""The spool, the client and the delivery that joins them."""

import errno
import itertools
import os
import time

import httpx
import pytest

from support.inbox import Inbox
from topowatch.wire import WIRE_VERSION, ProbeRound, Report, Sample, digest
from topowatch_agent import spool as spool_module
from topowatch_agent.config import AgentConfig
from topowatch_agent.delivery import Delivery
from topowatch_agent.spool import Spool

URL, SECOND = "http://127.0.0.1:1", "http://127.0.0.1:2"
HEALTHY, FAULTY = b'{"a":1}', b'{"a":2}'
pytestmark = pytest.mark.respx(assert_all_called=False)


class Node:
    """Every call opens the spool afresh, as a new worker does."""

    def __init__(self, folder):
        self.folder, self.max_bytes = folder / "spool", 2**24
        self.token = folder / "agent.token"
        self.token.write_text("secret\n")

    def spool(self):
        return Spool(self.folder, self.max_bytes)

    def add(self, body=HEALTHY, spool=None, **fields):
        fields = {"node": "n-" + "0" * 16, "boot": "b" * 16, "time": time.time(), "interval": 300, **fields}
        report = Report(version=WIRE_VERSION, epoch="", sequence=0, inventory=digest(body), **fields)
        return (spool or self.spool()).add(report, body)

    def deliver(self, *urls, spool=None):
        delivery = Delivery(spool or self.spool())
        delivery.attempt(AgentConfig(urls or URL, token_file=str(self.token)))
        return delivery

    def sequences(self):
        return [waiting.report.sequence for waiting in self.spool().waiting()]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.fixture
def inbox(respx_mock):
    return Inbox().behind(respx_mock, URL)


def sequences(inbox):
    return [report.sequence for report in inbox.reports]


def test_an_inventory_travels_only_when_the_collector_lacks_it(node, inbox):
    for _ in range(2):
        node.add()
        assert node.deliver().drained
    assert [len(batch.inventories) for batch in inbox.batches] == [0, 1, 0]
    assert (sequences(inbox), node.sequences()) == ([1, 2], [])
    assert inbox.requests[-1].headers["Authorization"] == "Bearer secret"


def test_a_collector_restored_from_a_backup_gets_the_inventory_again(node, inbox):
    for _ in range(2):
        inbox.inventories.clear()
        node.add()
        node.deliver()
    assert (sequences(inbox), list(inbox.inventories.values())) == ([1, 2], [HEALTHY])


def test_a_backlog_drains_oldest_first_in_batches(node, inbox, monkeypatch):
    monkeypatch.setattr("topowatch_agent.delivery.BATCH_REPORTS", 4)
    for number in range(10):
        node.add(FAULTY if number == 1 else HEALTHY)
    node.deliver()
    assert sequences(inbox) == list(range(1, 11))
    assert [len(batch.reports) for batch in inbox.batches] == [4, 4, 4, 2]


def test_a_boot_a_new_name_or_lost_state_each_begin_an_epoch(node, inbox):
    node.add()
    node.add()
    node.add(boot="c" * 16)
    node.add(boot="c" * 16, node="n-" + "1" * 16)
    (node.folder / "position.json").write_text('{"node": "n')
    node.add(boot="c" * 16, node="n-" + "1" * 16)
    node.deliver()
    assert sequences(inbox) == [1, 2, 1, 1, 1]
    assert len({report.epoch for report in inbox.reports}) == 4


@pytest.mark.parametrize(
    "reply",
    [
        *(httpx.Response(status, json={}) for status in (202, 401, 403, 404, 409, 426, 429, 500, 503)),
        httpx.Response(200, text="<html>Sign in</html>"),
        httpx.Response(200, text=""),
        httpx.Response(200, content=itertools.repeat(b" " * 4096)),
        httpx.Response(200, json={"missing": ["0" * 64]}),
        httpx.Response(409, json={"missing": ["0" * 64]}),
        httpx.Response(409, json={"missing": [digest(HEALTHY)]}),
        httpx.Response(307, headers={"Location": f"{SECOND}/api/v1/reports"}),
        httpx.ConnectError("refused"),
        httpx.ReadTimeout(""),
    ],
    ids=repr,
)
def test_a_report_is_kept_until_it_is_committed(node, inbox, reply):
    node.add()
    inbox.reply = reply
    assert (node.deliver().drained, node.sequences()) == (False, [1])
    inbox.reply = None
    assert (node.deliver().drained, sequences(inbox)) == (True, [1])


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "9" * 400}, 3600),
        ({"Retry-After": "soon"}, 0),
        ({"Retry-After": "Mon, 01 Jan 2001 00:01:30 GMT", "Date": "Mon, 01 Jan 2001 00:00:00 GMT"}, 90),
    ],
)
def test_retry_after_is_passed_on(node, inbox, headers, seconds):
    node.add()
    inbox.reply = httpx.Response(429, headers=headers)
    assert node.deliver().retry_after == seconds


def test_the_next_url_takes_over(node, inbox, respx_mock):
    second = Inbox().behind(respx_mock, SECOND)
    inbox.reply = httpx.Response(503)
    node.add()
    assert (node.deliver(URL, SECOND).drained, sequences(second)) == (True, [1])


def test_a_report_that_will_never_be_taken_does_not_block_the_rest(node, inbox):
    for _ in range(7):
        node.add()
    inbox.refuses = lambda report: report.sequence == 3
    assert node.deliver().drained
    assert (sequences(inbox), node.sequences(), node.spool().set_aside_count()) == ([1, 2, 4, 5, 6, 7], [], 1)


def test_only_the_latest_refused_reports_are_kept(node, inbox, monkeypatch):
    monkeypatch.setattr(spool_module, "MAX_SET_ASIDE", 3)
    inbox.refuses = lambda report: True
    for _ in range(5):
        node.add()
    node.deliver()
    assert node.spool().set_aside_count() == 3


def test_a_server_that_refuses_everything_costs_no_report(node, inbox):
    node.add()
    inbox.reply = httpx.Response(400, text="The plain HTTP request was sent to HTTPS port")
    assert (node.deliver().drained, node.sequences()) == (False, [1])


@pytest.mark.parametrize("left", [b"", b'{"report":{"ver', b"\0" * 300, b"\xff\xfe"])
def test_a_torn_report_is_set_aside(node, inbox, left):
    names = [node.add() for _ in range(3)]
    (node.folder / names[1]).write_bytes(left)
    assert node.deliver().drained
    assert (sequences(inbox), node.spool().set_aside_count()) == ([1, 3], 1)


def test_a_torn_inventory_is_written_again_or_costs_only_its_own_reports(node, inbox):
    node.add(FAULTY)
    node.add()
    for path in node.folder.glob("*.inventory"):
        path.write_bytes(b"{")
    node.add()
    node.deliver()
    assert sequences(inbox) == [2, 3]


def test_a_full_spool_gives_up_unchanged_reports_then_samples_then_changes(node):
    node.max_bytes = 6 * 4096  # two inventories and four reports
    node.add()
    node.add(probes=ProbeRound((Sample("ib-write", 390),)))
    node.add()
    node.add(FAULTY)
    for _ in range(4):
        node.add(FAULTY)
    assert node.sequences() == [1, 2, 4, 8]
    node.add()
    node.add()
    assert node.sequences() == [1, 4, 9, 10]


def test_inventories_and_drafts_go_when_nothing_needs_them(node, inbox):
    node.add(FAULTY)
    node.deliver()
    (node.folder / ".draft-x").touch()
    name = node.add()
    assert set(os.listdir(node.folder)) == {name, f"{digest(HEALTHY)}.inventory", "position.json"}


def test_a_full_disk_still_delivers_and_never_uses_a_number_twice(node, inbox, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    node.add()
    with monkeypatch.context() as disk:
        disk.setattr(spool_module, "write_atomically", full)
        spool = node.spool()
        node.add(FAULTY, spool)
        assert node.deliver(spool=spool).drained
    node.add()
    node.deliver()
    assert [inbox.inventories[report.inventory] for report in inbox.reports] == [HEALTHY, FAULTY, HEALTHY]
    assert len({(report.epoch, report.sequence) for report in inbox.reports}) == 3


def test_a_clock_that_jumps_does_not_age_a_waiting_report(node, inbox):
    node.add(time=time.time() - 5 * 3600)
    node.deliver()
    assert inbox.batches[-1].sent - inbox.reports[0].time == pytest.approx(0, abs=600)
