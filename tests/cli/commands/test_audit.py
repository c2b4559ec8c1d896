import csv
import json
import time

import pytest

from support import placement
from support.collector_thread import CollectorThread
from support.job_history import HOUR, job
from support.reports import id_of

BRIDGED = placement.inventory()
SACCT = """\
JobID|JobIDRaw|User|Account
100_1|101|=ada|vision
100_1.0|101.0||vision
102|102|bo|vision
"""


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """For the last three hours: 4 GPUs remote in one job on two nodes, 2 split, 10 clean, and 8 not seen."""
    with CollectorThread(tmp_path_factory.mktemp("audit")) as running:
        shared = {"age": 3 * HOUR, "interval": 24 * HOUR}
        jobs = job("101", [0, 1], "8-15"), job("102", range(4, 8), "8-15")
        running.report("gpu[1-2]", BRIDGED, jobs=jobs, cohort="hall", **shared)
        jobs = job("103", [3, 4], "0-15"), job(None, [0, 1], "0-7")
        running.report("gpu3", BRIDGED, jobs=jobs, cohort="hall", **shared)
        running.report("gpu4", placement.inventory(4), cohort="@annex", **shared)
        running.report("gpu5", placement.inventory(4), cohort="@annex", **shared)
        yield running


@pytest.fixture
def audit(cli, collector, monkeypatch):
    for name, value in collector.environment("gpu[1-5]").items():
        monkeypatch.setenv(name, value)
    start = int(time.time()) - 2 * HOUR
    return lambda *args, hour=True: cli("audit", *(["--since", start, "--until", start + HOUR] if hour else []), *args)


@pytest.fixture
def sacct(tmp_path):
    (tmp_path / "jobs.txt").write_text(SACCT)
    return tmp_path / "jobs.txt"


def test_the_tables_name_hosts_and_fixes_worst_first(audit):
    status, out, _ = audit()
    headline, verdicts, cohorts, nodes, jobs = (part.splitlines() for part in out.split("\n\n"))
    assert status == 0
    assert "6.0 of 16.0 observed GPU-hours (37.5%) crossed sockets; 8.0 GPU-hours went unobserved" in headline[0]
    assert verdicts[1].split()[:3] == ["remote", "4.0", "25.0"]
    assert [line.split()[0] for line in cohorts[1:]] == ["hall", "@annex"]
    assert {line.split()[0] for line in nodes[1:4]} == {"gpu1", "gpu2", "gpu3"}
    assert [line.split()[0] for line in jobs[1:]] == ["101", "103", "102", "-"]
    assert jobs[1].endswith("srun --gres-flags=enforce-binding topowatch exec -- COMMAND")


def test_a_list_that_is_cut_short_says_so(audit):
    assert audit("--by", "job", "--limit", 1).out.splitlines()[-1] == "... and more jobs; --limit shows them"


def test_now_counts_gpus(audit):
    found = json.loads(audit("--now", "--json", "--node", "gpu3", hour=False).out)
    assert (found["unit"], found["nodes"][0]["host"]) == ("gpus", "gpu3")
    assert found["usage"] == {"remote": 0, "split-group": 2, "unobserved": 0, "unbound": 0, "clean": 2}


def test_a_join_groups_all_jobs_by_user_and_no_cell_is_a_formula(audit, sacct):
    _, out, err = audit("--join", sacct, "--csv")
    rows = [(row["user"], row["remote"], row["split-group"], row["clean"]) for row in csv.DictReader(out.splitlines())]
    assert rows == [
        ("'=ada", "4.0", "0.0", "0.0"),
        ("(not listed)", "0.0", "2.0", "0.0"),
        ("bo", "0.0", "0.0", "8.0"),
        ("(no job id)", "0.0", "0.0", "2.0"),
    ]
    assert "does not list 1 job" in err
    assert "'@annex" in audit("--csv", "--by", "cohort").out


def test_a_limit_does_not_shorten_an_accounts_hours(audit, sacct):
    found = json.loads(audit("--join", sacct, "--json", "--limit", 1).out)
    assert [(row["job"], row["user"]) for row in found["jobs"]] == [("101", "=ada")]
    assert found["more_jobs"]
    vision = found["accounts"][0]
    assert (vision["name"], vision["jobs"], vision["usage"]["clean"]) == ("vision", 2, 8)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["37.5"], 0, ""),
        (["37%"], 1, "topowatch: --fail-over: 37.5% crossed sockets, which is over 37%\n"),
        (["100", "--cohort", "annex"], 1, "topowatch: --fail-over: no job was observed\n"),
    ],
)
def test_fail_over(audit, args, status, message):
    outcome = audit("--fail-over", *args)
    assert (outcome.status, outcome.err) == (status, message)


def test_a_group_lists_the_nodes_where_it_would_cross(audit):
    lines = audit("--group", "0,1,2,3", hour=False).out.splitlines()
    assert lines[0] == "It would cross sockets on 2 of 5 nodes"
    assert lines[3].split() == ["crosses", "2", "cross-socket", "GPU0,GPU1,GPU2,GPU3", "@annex", "gpu[4-5]"]
    crossing = json.loads(audit("--size", 4, "--json", hour=False).out)["groups"][0]
    assert {"node": id_of("gpu4"), "host": "gpu4"} in crossing["nodes"]
    assert "gpu1,avoidable,hall" in audit("--size", 4, "--csv", hour=False).out


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--by", "user"], "needs --join"),
        (["--fail-over", "nan"], "from 0 to 100"),
        (["--limit", "0"], "--limit is from 1"),
        (["--size", "4", "--fail-over", "0"], "does not go with"),
        (["--since", "1h", "--until", "2h"], "before it ends"),
        (["--node", "gpu9"], "no node gpu9"),
    ],
)
def test_bad_usage_names_its_cause(audit, args, cause):
    status, out, err = audit(*args, hour=False)
    assert (status, out) == (2, "")
    assert cause in err
