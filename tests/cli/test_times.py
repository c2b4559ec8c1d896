import time

import pytest

from topowatch.errors import InputError
from topowatch_cli import times

NOW = 1_800_000_000


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


@pytest.mark.parametrize(("text", "seconds"), [("7d", 604800), ("1h30m", 5400), ("1.5 hours", 5400), ("2w", 1209600)])
def test_a_duration_counts_from_now(text, seconds):
    assert (times.past(text), times.future(text)) == (NOW - seconds, NOW + seconds)


@pytest.mark.parametrize("text", ["2027-01-15T08:00", "2027-01-15 09:00+01:00", times.date(NOW), str(NOW)])
def test_a_date_is_in_utc_unless_it_says_otherwise(text):
    assert times.past(text) == NOW


@pytest.mark.parametrize("text", ["7", "1M", "3mo", "01/02/2027", "2027-02-30", "20270115", "nan", ""])
def test_what_is_ambiguous_is_refused(text):
    with pytest.raises(InputError, match="is not a time"):
        times.past(text)


def test_an_end_in_the_past_is_refused():
    with pytest.raises(InputError, match="not in the future: that is 2027-01-15 00:00 UTC"):
        times.future("2027-01-15")


def test_ages_take_the_largest_unit_that_fits_twice():
    assert [times.ago(NOW - age) for age in (-5, 90, 5400, 86400, 3e5)] == [
        f"{age} ago" for age in ("0s", "90s", "90m", "24h", "3d")
    ]
