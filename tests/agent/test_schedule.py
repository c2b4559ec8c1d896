from itertools import pairwise

from topowatch_agent.schedule import MAX_EARLY_ROUNDS, Outcome, Schedule

HOUR = 3600
FINE = Outcome(delivered=True)


def tasks(seconds, outcome):
    """Each task of a schedule with the default intervals, and when it ran."""
    schedule, done = Schedule(300, HOUR, 0), []
    while (now := schedule.wake_at()) < seconds:
        task = schedule.due(now)
        done.append((now, task))
        schedule.record(task, outcome, now)
    return done


def gaps(done, step):
    return [later - earlier for earlier, later in pairwise(now for now, task in done if getattr(task, step))]


def test_the_first_report_goes_at_once_and_none_is_late():
    done = tasks(24 * HOUR, FINE)
    assert done[0] == (0, (True, False, True))
    assert max(gaps(done, "observe")) <= 300
    assert len(set(gaps(done, "observe"))) > 100


def test_probes_run_about_hourly():
    between = gaps(tasks(24 * HOUR, FINE), "probe")
    assert 0.9 * HOUR <= min(between) < max(between) <= 1.1 * HOUR


def test_a_skipped_round_is_tried_with_each_cycle():
    done = tasks(HOUR, Outcome(delivered=True, skipped=True))
    assert all(task.probe for _, task in done[2:])
    assert min(gaps(done, "probe")) >= 250


def test_a_suspicious_collector_hastens_only_a_few_rounds():
    between = gaps(tasks(24 * HOUR, Outcome(delivered=True, suspect=True)), "probe")
    assert len([gap for gap in between if gap <= 300]) == MAX_EARLY_ROUNDS


def test_retries_begin_soon_and_back_off():
    done = tasks(2 * HOUR, Outcome(waiting=True))
    assert done[1][0] <= 15
    assert done[1][1] == (False, False, True)
    assert 12 <= len([now for now, task in done if now > HOUR and task.send]) <= 27


def test_nothing_is_sent_before_retry_after_and_cycles_go_on():
    done = tasks(2 * HOUR, Outcome(waiting=True, retry_after=1000))
    assert min(gaps(done, "send")) >= 1000
    assert max(gaps(done, "observe")) <= 300


def test_a_request_waits_a_minute_after_a_round():
    schedule = Schedule(300, HOUR, 0)
    schedule.probe_now(5)
    task = schedule.due(5)
    schedule.record(task, FINE, 20)
    assert (task.probe, schedule.takes_requests(79), schedule.takes_requests(80)) == (True, False, True)


def test_a_collector_that_is_back_but_busy_is_tried_again_soon():
    schedule = Schedule(300, HOUR, 0)
    for outcome in [Outcome(waiting=True)] * 50 + [Outcome(waiting=True, retry_after=30)]:
        now = schedule.wake_at()
        schedule.record(schedule.due(now), outcome, now)
    assert schedule.due(now + 45).send
