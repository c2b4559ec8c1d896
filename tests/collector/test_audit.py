import random
from collections import Counter

import pytest
from msgspec import structs
from prometheus_client import CollectorRegistry
from sqlalchemy import event, func, select

from support import job_history, placement
from support.job_history import DAY, HOUR, job
from support.reports import id_of
from support.stepped_site import START
from topowatch.api import Action
from topowatch.audit import AuditQuery, GroupQuery, Jobs, JobsQuery, PlacementQuery, Usage, worst_first
from topowatch.errors import InputError, NotFoundError
from topowatch.inventory import Inventory
from topowatch.wire import GpuUser, Job
from topowatch_collector import actions
from topowatch_collector.audit import groups as group_audit
from topowatch_collector.audit import sums
from topowatch_collector.audit.usage import audit, jobs, placements
from topowatch_collector.ingest import ingest
from topowatch_collector.metrics.placements import PlacementMetrics
from topowatch_collector.store import placements as stored
from topowatch_collector.store import schema

BRIDGED = placement.inventory()
REMOTE, CLEAN = job("101", [0, 1], "8-15"), job("102", [6], "8-15")
SPLIT, UNBOUND = job("103", [3, 4], "0-15"), job("104", [2], "0-15")
HIDDEN = Job(None, None, (GpuUser((placement.address(7),)),))


def sample(fleet, hour, jobs, host="a", seen=BRIDGED, **fields):
    fleet.now = START + hour * HOUR
    batch = fleet.batch(host, seen, jobs=jobs and tuple(jobs), **{"interval": HOUR, "cohort": "hall"} | fields)
    [taken] = ingest(fleet.site, [batch])
    assert taken.reports == 1
    return batch


def audited(fleet, hour, since=0, until=None, **query):
    fleet.now = START + hour * HOUR
    return audit(fleet.site, AuditQuery(since=START + since * HOUR, until=until and START + until * HOUR, **query))


def amounts(usage):
    return {name: round(amount, 6) for name, amount in structs.asdict(usage).items() if round(amount, 6)}


def rows_in(fleet, table):
    with fleet.site.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_hours_go_to_each_jobs_worst_verdict_and_the_worst_job_comes_first(fleet):
    sample(fleet, 0, [CLEAN, UNBOUND, SPLIT, REMOTE, HIDDEN])
    sample(fleet, 1, [CLEAN, SPLIT])
    found = audited(fleet, 2)
    assert amounts(found.usage) == {"remote": 2, "split_group": 4, "unobserved": 1, "unbound": 1, "clean": 2}
    assert found.crossing_percent == pytest.approx(100 * 6 / 9)
    assert [row.job for row in found.jobs] == ["103", "101", None, "104", "102"]
    split = found.jobs[0]
    assert (split.verdicts, split.group_class, split.better_free) == (("unbound", "split-group"), "cross-socket", True)
    assert "--sockets-per-node=1" in split.fix
    assert found.nodes[0].fix == found.cohorts[0].fix == found.jobs[1].fix
    assert "topowatch exec" in found.jobs[1].fix
    few = audited(fleet, 2, limit=3)
    assert (few.jobs, few.more_jobs, few.more_nodes) == (found.jobs[:3], True, False)


def test_a_multi_node_job_is_one_job(fleet):
    for hour in 0, 1:
        sample(fleet, hour, [REMOTE], "a")
        sample(fleet, hour, [job("101", [0, 1], "0-7")], "b", cohort="annex")
    sample(fleet, 2, [], "a")
    found = audited(fleet, 2)
    assert [(row.job, row.nodes, amounts(row.usage)) for row in found.jobs] == [("101", 2, {"remote": 4, "clean": 4})]
    assert [row.cohort for row in found.cohorts] == ["hall", "annex"]
    assert amounts(audited(fleet, 2, cohort="annex").jobs[0].usage) == {"clean": 4}
    assert amounts(audited(fleet, 2, node=id_of("a")).jobs[0].usage) == {"remote": 4}


def test_a_shared_gpu_counts_once(fleet):
    sample(fleet, 0, [job("1", [0], "0-7"), job("2", [0], "8-15"), job(None, [1], "0-7"), job(None, [1], "0-3")])
    assert amounts(audited(fleet, 1).usage) == {"remote": 0.5, "clean": 1.5}


def test_a_report_that_changes_no_placement_writes_nothing_about_placements(fleet):
    sample(fleet, 0, [REMOTE])
    statements = []
    event.listen(fleet.site.database.engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    sample(fleet, 1, [REMOTE])
    sample(fleet, 2, [job("101", [0, 1], "8-11")])
    assert statements
    assert not [statement for statement in statements if "placement" in statement]
    assert amounts(audited(fleet, 3).usage) == {"remote": 6}


def test_a_gap_is_unobserved_while_it_lasts_and_afterwards(fleet):
    sample(fleet, 0, [CLEAN])
    assert amounts(audited(fleet, 5).usage) == {"clean": 1, "unobserved": 32}
    assert not placements(fleet.site, PlacementQuery(node=id_of("a"))).observed
    assert amounts(audit(fleet.site, AuditQuery(now=True)).usage) == {"unobserved": 8}
    sample(fleet, 5, [CLEAN])
    assert amounts(audited(fleet, 6).usage) == {"clean": 2, "unobserved": 32}
    assert amounts(audit(fleet.site, AuditQuery(now=True)).usage) == {"clean": 1}


def test_unseen_holders_are_unobserved_and_an_idle_node_is_nothing(fleet):
    sample(fleet, 0, None)
    assert not placements(fleet.site, PlacementQuery(node=id_of("a"))).observed
    sample(fleet, 1, None, seen=Inventory())
    sample(fleet, 2, [])
    assert placements(fleet.site, PlacementQuery(node=id_of("a"))).observed
    found = audited(fleet, 3)
    assert (amounts(found.usage), found.crossing_percent, found.jobs) == ({"unobserved": 16}, None, [])


def test_an_unbound_job_with_a_hidden_process_is_unobserved(fleet):
    sample(fleet, 0, [structs.replace(UNBOUND, users=(*UNBOUND.users, GpuUser(UNBOUND.users[0].gpus)))])
    assert amounts(audited(fleet, 1).usage) == {"unobserved": 1}


def test_replays_count_once_and_spooled_reports_fill_the_gap(fleet):
    first = sample(fleet, 0, [REMOTE])
    spooled = []
    for hour, held in (1, (CLEAN,)), (2, (REMOTE,)), (3, ()):
        fleet.now = START + hour * HOUR
        spooled += fleet.batch("a", BRIDGED, jobs=held, interval=HOUR, cohort="hall").reports
    batch = structs.replace(first, sent=fleet.now, reports=(*first.reports, *spooled))
    ingest(fleet.site, [batch, batch])
    fleet.restart()
    ingest(fleet.site, [batch])
    assert amounts(audited(fleet, 4).usage) == {"remote": 4, "clean": 1}


def test_retiring_a_node_ends_its_intervals(fleet):
    sample(fleet, 0, [REMOTE])
    fleet.now += HOUR / 2
    actions.retire(fleet.site, id_of("a"), Action())
    assert amounts(audited(fleet, 50, node=id_of("a")).usage) == {"remote": 1}
    assert rows_in(fleet, schema.open_placements) == 0


def test_any_range_sums_to_what_the_samples_say(fleet):
    chance, hourly, hour = random.Random(1), {}, 0
    kinds = {REMOTE: ("remote", 2), SPLIT: ("split_group", 2), UNBOUND: ("unbound", 1), CLEAN: ("clean", 1)}
    while hour < 120:
        jobs, step = [one for one in kinds if chance.random() < 0.7], chance.choice([4, 4, 4, 4, 20])
        sample(fleet, hour, jobs, interval=4 * HOUR)
        hourly |= {hour + n: dict(map(kinds.get, jobs)) if n < 4 else {"unobserved": 8} for n in range(step)}
        hour += step
    for since, until in (0, hour), (16, 64), (16, 40), (3.25, 100.5), (17.5, 18), (30, 50), (110.75, hour):
        wanted = Counter()
        for quarter in range(int(since * 4), int(until * 4)):
            wanted.update({grade: gpus / 4 for grade, gpus in hourly[quarter // 4].items()})
        found = audited(fleet, hour, since, until)
        assert amounts(found.usage) == wanted
        assert amounts(Usage.sum(row.usage for row in found.jobs)) == wanted - Counter(unobserved=10**6)


def test_finding_the_worst_jobs_first_agrees_with_paging_through_them_all(fleet, monkeypatch):
    monkeypatch.setattr(sums, "PAGE_INTERVALS", 100)
    job_history.fill(fleet.site, nodes=16, days=3)
    pages = [Jobs([], "")]
    while pages[-1].next is not None:
        pages.append(jobs(fleet.site, JobsQuery(since=START - 60 * HOUR, after=pages[-1].next)))
    every, worst = worst_first(row for page in pages for row in page.jobs), audited(fleet, 0, -60, limit=150).jobs
    assert len(pages) > 3
    assert sorted(row.job for row in every) == sorted(row.job for row in audited(fleet, 0, -60, limit=5000).jobs)
    assert [row.usage.crossing for row in worst] == pytest.approx([row.usage.crossing for row in every[:150]])


def test_old_days_are_forgotten_a_part_at_a_time(fleet, monkeypatch):
    monkeypatch.setattr(stored, "ROWS_PER_FORGETTING", 2)
    sample(fleet, 0, [REMOTE], interval=7 * DAY)
    sample(fleet, 5 * 24, [], interval=7 * DAY)
    actions.retire(fleet.site, id_of("a"), Action())
    fleet.now += 399 * DAY
    fleet.wait(200)
    assert rows_in(fleet, schema.placements) == rows_in(fleet, schema.placement_days) == 2
    assert amounts(audited(fleet, 404 * 24).usage) == {"remote": 2 * 32}


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ({"cohort": "annex"}, NotFoundError),
        ({"node": id_of("b")}, NotFoundError),
        ({"since": START + DAY}, InputError),
        ({"since": START - 1, "until": START - 2}, InputError),
        ({"since": 0, "now": True}, InputError),
    ],
)
def test_a_question_that_can_only_have_an_empty_answer_is_refused(fleet, query, error):
    sample(fleet, 0, [REMOTE])
    with pytest.raises(error):
        audit(fleet.site, AuditQuery(**query))


def test_the_gauge_has_each_held_gpu_under_its_worst_verdict(fleet):
    registry = CollectorRegistry()
    registry.register(PlacementMetrics(fleet.site.view))

    def gauge(name, **labels):
        grades = ("remote", "split-group", "unobserved", "unbound", "clean")
        return [registry.get_sample_value(name, {"verdict": grade, **labels}) for grade in grades]

    sample(fleet, 0, [REMOTE, job("7", [0], "0-7"), SPLIT, CLEAN], interval=60)
    sample(fleet, 0, None, "b", cohort="annex")
    fleet.wait(1)
    assert gauge("topowatch_cohort_placed_gpus", cohort="hall") == [2, 2, 0, 0, 1]
    assert gauge("topowatch_fleet_placed_gpus") == [2, 2, 8, 0, 1]
    fleet.wait(300)
    assert gauge("topowatch_cohort_placed_gpus", cohort="hall") == [0, 0, 8, 0, 0]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({"group": "0,1,2,3"}, {"a": "stays-within", "linked": "stays-within", "four": "crosses", "odd": "unknown"}),
        ({"group": "3-4"}, {"a": "crosses", "linked": "stays-within", "four": "no-such-gpus", "odd": "unknown"}),
        ({"size": 4}, {"a": "avoidable", "linked": "stays-within", "four": "crosses", "odd": "unknown"}),
        ({"size": 8}, {"a": "crosses", "linked": "stays-within", "four": "no-such-gpus", "odd": "unknown"}),
    ],
)
def test_a_group_is_judged_once_for_each_configuration(fleet, monkeypatch, query, wanted):
    kinds = {
        "a": BRIDGED,
        "b": BRIDGED,
        "linked": placement.inventory(links=lambda a, b: 18),
        "four": placement.inventory(4),
        "odd": placement.inventory(links=lambda a, b: "XYZ"),
    }
    for host, seen in kinds.items():
        sample(fleet, 0, [], host, seen)
    asked, configuration = [], fleet.site.store.configuration
    monkeypatch.setattr(fleet.site.store, "configuration", lambda digest: asked.append(digest) or configuration(digest))
    rows = group_audit.groups(fleet.site, GroupQuery(**query)).groups
    prospects = {one: row.prospect for row in rows for one in row.nodes}
    assert prospects == {id_of(host): prospect for host, prospect in (wanted | {"b": wanted["a"]}).items()}
    assert len(asked) == 4


@pytest.mark.parametrize("group", ["", "visible", "0,0", "0-2,1", "3-1", "GPU-0abc", "x", None])
def test_a_group_that_means_nothing_is_refused(fleet, group):
    with pytest.raises(InputError):
        group_audit.groups(fleet.site, GroupQuery(group=group))
