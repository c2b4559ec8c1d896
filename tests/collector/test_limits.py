import asyncio
import socket
from contextlib import ExitStack, closing, suppress
from unittest import mock

import httpx
import pytest
from msgspec.structs import replace

from support.collector_thread import CollectorThread
from support.outsized import address, outsized
from support.reports import id_of, two_gpus
from support.stepped_site import SteppedSite
from support.waiting import PATIENCE_SECONDS, eventually
from topowatch.classify import classify
from topowatch.compare import relabel
from topowatch.compare.cache import SheetCaches
from topowatch.compare.diff import changes_between
from topowatch.compare.extract import sheet_of
from topowatch.compare.sheet import Contents, Sheet
from topowatch.drift.watch import MAX_SERIES
from topowatch.errors import InputError
from topowatch.judge.placements import UNSEEN
from topowatch.wire import GpuUser, Job, ProbeRound, Sample
from topowatch_agent.client import UnavailableError
from topowatch_agent.config import AgentConfig
from topowatch_collector import allowances, ingest, intake
from topowatch_collector.allowances import Growth, NodeAllowances, TooFastError
from topowatch_collector.duties import cohorts
from topowatch_collector.ingest import FleetFullError
from topowatch_collector.intake import BusyError, Intake
from topowatch_collector.store import contents
from topowatch_collector.web import connections

REQUEST = b"GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def site(tmp_path):
    with closing(SteppedSite(tmp_path, max_nodes=5)) as stepped:
        yield stepped


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("limits")) as running:
        yield running


def connect(collector):
    return socket.create_connection(("127.0.0.1", httpx.URL(collector.url).port), timeout=20)


def is_cut_off(connection):
    """Times out where it stays open."""
    with suppress(ConnectionError):
        while connection.recv(65536):
            pass
    return True


@pytest.mark.parametrize(
    ("devices", "cause"),
    [({"gpus": 129}, "129 GPUs"), ({"nics": 257}, "257 NICs"), ({"nvswitches": 65}, "65 NVSwitches")],
)
def test_devices_that_only_the_pci_tree_names_count_too(devices, cause):
    with pytest.raises(InputError, match=cause):
        classify(replace(outsized(**{"gpus": 1, "nics": 1} | devices), listings=(), adapters=None))


def test_a_full_fleet_takes_only_the_nodes_that_it_has(site):
    site.report("a b c d e", two_gpus())
    with pytest.raises(FleetFullError, match="max_nodes = 5"):
        site.report("f", two_gpus())
    assert site.report("a", two_gpus()).reports == 1


def test_a_node_keeps_only_its_latest_series(site):
    for probe, count in ("old", 10), ("new", MAX_SERIES):
        site.report("a", two_gpus(), probes=ProbeRound(tuple(Sample(probe, 1, port=n) for n in range(count))))
    tracks = site.site.store.state(id_of("a")).watch.tracks.values()
    assert [track.probe for track in tracks] == ["new"] * MAX_SERIES


@pytest.mark.parametrize(("jobs", "users", "gpus"), [(9, 512, 1), (5, 1, 128)])
def test_too_intricate_a_sample_of_jobs_counts_as_unobserved(site, jobs, users, gpus):
    user = GpuUser(tuple(map(address, range(gpus))), "0-3")
    site.report("a", two_gpus(), jobs=tuple(Job(str(n), "slurm", (user,) * users) for n in range(jobs)))
    assert [held.placement for held in site.site.store.state(id_of("a")).placing.holdings] == [UNSEEN]


def test_a_costly_batch_is_refused_whole_but_a_single_report_never(site, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH_CPU_SECONDS", -1)
    first, second = site.batch("a", two_gpus()), site.batch("a", two_gpus())
    with pytest.raises(InputError, match="fewer reports"):
        site.send(replace(first, reports=first.reports + second.reports))
    assert [site.send(batch).reports for batch in (first, second)] == [1, 1]


def test_one_odd_gpu_among_like_ones_is_matched_without_a_search():
    healthy = outsized(8, 0)
    *others, last = healthy.pci.functions
    odd = replace(healthy, pci=replace(healthy.pci, functions=(*others, replace(last, numa=1))))
    before, after = (sheet_of(seen, classify(seen)) for seen in (healthy, odd))
    with mock.patch.object(relabel, "_clashes", wraps=relabel._clashes) as tries:
        assert [change.property for change in changes_between(before, relabel.aligned(before, after))] == ["numa"]
    assert tries.call_count <= 8 * 8


def test_a_sheet_cache_lets_go_once_it_holds_too_much():
    sheets = [Sheet(Contents({"slot": {"width": width}})) for width in range(4)]
    computed = []
    remember = SheetCaches(2 * sheets[0].size)(computed.append)
    for index in (0, 1, 0, 2, 3, 0):
        remember(sheets[index])
    assert computed == [sheets[index] for index in (0, 1, 2, 3, 0)]


def test_judging_needs_nothing_cached(site, monkeypatch):
    monkeypatch.setattr(contents, "CACHED_BYTES", 0)
    site.report("a", two_gpus())
    site.report("a", two_gpus(8))
    assert site.kinds("a") == ["topology-drift"] * 2


def test_a_cohort_too_varied_to_hold_gets_its_norm_from_a_sample(site, monkeypatch):
    monkeypatch.setattr(cohorts, "NORM_BYTES", 0)
    *first, last = sorted("abcd", key=id_of)
    site.report(last, two_gpus(8))
    site.report(" ".join(first), two_gpus())
    assert {(finding.node, finding.kind) for finding in site.findings()} == {(id_of(last), "topology-outlier")}


def test_a_node_may_drain_a_full_spool_at_once_but_not_flood():
    now, spool = 0, int(AgentConfig("http://localhost").spool_mib * 2**20)
    nodes = NodeAllowances(lambda: now)
    for _ in range(2):
        nodes.spend("a", 4096, spool)
    for other in range(3000):
        nodes.spend(str(other), 1, 500)
    with pytest.raises(TooFastError):
        nodes.spend("a", 1, 500)
    now += 1
    nodes.spend("a", 1, 500)


def test_growth_is_forgiven_at_the_daily_rate():
    now = 0
    growth = Growth(1000, lambda: now)
    spent = []
    for now, size in (0, 9000), (0, 9800), (43200, 9800), (86400, 9800):  # noqa: B007
        growth.note(size)
        spent.append(growth.spent)
    assert spent == pytest.approx([0, 0.8, 0.3, 0])


def test_too_fast_a_node_is_told_when_to_come_back(collector, monkeypatch):
    monkeypatch.setattr(allowances, "NODE_BURST_BYTES", 0)
    with pytest.raises(UnavailableError, match="HTTP 429") as refusal:
        collector.report("a", two_gpus())
    assert refusal.value.retry_after >= 5


def test_a_database_that_grows_too_fast_stops_taking_reports(tmp_path):
    with CollectorThread(tmp_path, max_growth_gib_per_day=1e-6) as collector:

        def refusal():
            try:
                collector.report("a", two_gpus(), probes=ProbeRound(tuple(Sample("p", 1, port=n) for n in range(99))))
            except UnavailableError as error:
                return str(error)

        assert "HTTP 503" in eventually(refusal) and "max_growth_gib_per_day" in refusal()


def test_routine_reports_pass_while_all_else_is_turned_away(site, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING_SLOW", 1)

    async def crowd(queue):
        async with queue.slow_lane():
            with pytest.raises(BusyError, match="catching up"):
                await queue.slow_lane().__aenter__()
        queue.growth.spent = 0.6
        with pytest.raises(BusyError, match="grows faster"):
            await queue.slow_lane().__aenter__()
        with queue.room() as large, queue.room() as too_large, queue.room() as small:
            large(intake.MAX_WAITING_BYTES // 2)
            with pytest.raises(BusyError):
                too_large(intake.ROUTINE_BYTES + 1)
            small(intake.ROUTINE_BYTES)
            return await queue.submit(site.batch("a", two_gpus()), 500)

    with closing(Intake(site.site)) as queue:
        assert (asyncio.run(crowd(queue)).reports, queue.waiting_bytes) == (1, 0)


@pytest.mark.parametrize(
    "sent",
    [b"", REQUEST, b"POST /api/v1/reports HTTP/1.1\r\nAuthorization: Bearer TOKEN\r\nContent-Length: 9\r\n\r\nhalf"],
    ids=["nothing", "half a head", "half a body"],
)
def test_a_request_that_never_ends_is_cut_off(collector, monkeypatch, sent):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.05)
    with connect(collector) as connection, suppress(ConnectionError):
        connection.sendall(sent.replace(b"TOKEN", collector.token_file("agent").read_bytes().strip()))
        assert is_cut_off(connection)


@pytest.mark.parametrize("sent", [b"X: " + b"x" * 40_000, b"X: x\r\n" * 200], ids=["long", "many"])
def test_an_endless_head_is_cut_off_at_once(collector, sent):
    with connect(collector) as connection:
        connection.sendall(REQUEST + sent)
        assert is_cut_off(connection)


def test_idle_connections_make_way_for_those_with_a_request(collector, monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNFINISHED", 5)
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(collector)) for _ in range(8)]
        assert httpx.get(f"{collector.url}/-/healthy", timeout=PATIENCE_SECONDS).status_code == 200
        assert all(map(is_cut_off, idle[:4]))


def test_half_a_request_does_not_hold_up_a_stop(tmp_path, caplog):
    with ExitStack() as outlasting, CollectorThread(tmp_path) as collector:
        connection = outlasting.enter_context(connect(collector))
        connection.sendall(b"POST /sign-in HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
