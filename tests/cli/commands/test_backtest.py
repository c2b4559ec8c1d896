import json
import random

import pytest

HALVED = [f"a,ib0,{time},{gbps}" for time, gbps in enumerate([400, 200, 200, 200, 200])]


@pytest.fixture
def backtest(cli, tmp_path):
    def run(rows, *options, header="node,probe,time,gbps"):
        (tmp_path / "series.csv").write_text("\n".join([header, *rows]))
        return cli("backtest", "--input", tmp_path / "series.csv", *options)

    return run


def test_one_row_as_the_alarm_begins(backtest):
    assert backtest(HALVED) == (0, "node,probe,time\na,ib0,3\n", "")


def test_json_tells_why(backtest):
    [alarm] = json.loads(backtest(HALVED, "--json").out)["alarms"]
    assert [alarm[key] for key in ("alarm", "severe", "expected", "observed", "since")] == ["drop", True, 400, 200, 1]


def test_unsorted_and_repeated_rows_change_nothing(backtest):
    assert backtest(HALVED[::-1] * 3).out == "node,probe,time\na,ib0,3\n"


def test_failed_probes_are_no_samples(backtest):
    rows = [f"a,ib0,{time},{gbps}" for time, gbps in enumerate([400, 0, 0, 0, "", "N/A", "nan", -1, 400, 400])]
    assert backtest(rows) == (0, "node,probe,time\n", "")


def test_spreadsheet_export_with_dates(backtest):
    rows = [f"a;ib0;1970-01-01 0{hour}:00;{gbps}" for hour, gbps in enumerate(["400,5", "200,1", "200,2", "200,3"])]
    assert backtest(rows, header="Bandwidth\n\nNode;Probe;Time;Gbps").out == "node,probe,time\na,ib0,10800\n"


def test_names_cannot_become_formulas(backtest):
    assert backtest(row.replace("a,ib0", "=1+1,@x") for row in HALVED).out == "node,probe,time\n'=1+1,'@x,3\n"


def test_latency_alarms_on_a_rise(backtest):
    rows = [f"{node},lat,{t},{v if t else 2}" for node, v in (("up", 4), ("down", 1)) for t in range(5)]
    assert backtest(rows, header="node,probe,time,usec").out == "node,probe,time\nup,lat,3\n"


def test_nominal_is_a_floor(backtest):
    rows = [f"a,ib0,{time},200,400" for time in range(4)]
    assert backtest(rows, header="node,probe,time,gbps,nominal").out == "node,probe,time\na,ib0,2\n"


def test_nodes_are_compared_only_within_their_cohort(backtest):
    rows = [f"n{n},ib0,{t},{400 if n else 200},{'new' if n else 'old'}" for n in range(5) for t in range(9)]
    assert backtest(rows, header="node,probe,time,gbps,cohort").out == "node,probe,time\n"
    assert backtest(rows, header="node,probe,time,gbps,rack").out == "node,probe,time\nn0,ib0,3\n"


def test_series_too_short_to_judge_are_not_passed_in_silence(backtest):
    assert "1 of 2 series have under 3 samples" in backtest([*HALVED, "b,ib0,0,1"]).err


def test_noisy_fleet_alarms_on_its_steps_alone_and_never_looks_ahead(backtest):
    rng, steps = random.Random(7), {3: 0.97, 11: 0.95, 17: 0.9}
    rows = [
        f"n{n},ib0,{t},{rng.gauss(400, 1) * (steps.get(n, 1) if t >= 100 else 1) * (0.9 if rng.random() < 0.03 else 1)}"
        for t in range(200)
        for n in range(20)
    ]
    alarms = backtest(rows).out.splitlines()[1:]
    delays = {node: int(time) - 99 for node, _, time in (alarm.split(",") for alarm in alarms)}
    assert sorted(delays) == ["n11", "n17", "n3"]
    assert 1 < delays["n17"] <= delays["n3"] <= 10
    for cut in range(103, 110):
        so_far = [alarm for alarm in alarms if int(alarm.rsplit(",", 1)[1]) < cut]
        assert backtest(rows[: 20 * cut]).out.splitlines()[1:] == so_far


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([], "no row has a gbps above zero"), (["a,ib0,,400"], "line 2: a measurement needs a node, a probe and a time")],
)
def test_bad_input_names_its_cause(backtest, rows, cause):
    status, out, err = backtest(rows)
    assert (status, out) == (2, "")
    assert cause in err
