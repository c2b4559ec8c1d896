"""Times and durations as operators type and read them. Dates are in UTC unless they name a zone."""

import re
import time
from contextlib import suppress

from topowatch.errors import InputError
from topowatch.table import unix_seconds
from topowatch.text import date as date

TIME_HELP = "a duration such as 90m, 12h or 7d, or a date such as 2026-01-31 or 2026-01-31T14:00 (UTC)"
UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
_EARLIEST, _LATEST = 10**8, 2**33


def past(text: str) -> float:
    """A date, or a duration ago."""
    return _moment(text, -1)


def future(text: str) -> float:
    """A date that is yet to come, or a duration from now."""
    moment = _moment(text, 1)
    if moment <= time.time():
        raise InputError(f"{text} is not in the future: that is {date(moment)}, and it is now {date(time.time())}")
    return moment


def ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    unit = next((unit for unit in "dhm" if seconds >= 2 * UNITS[unit]), "s")
    return f"{int(seconds / UNITS[unit])}{unit} ago"


def _moment(text: str, direction: int) -> float:
    text = text.strip()
    if text == "now" or re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(count) * UNITS[unit[0]] for count, unit in re.findall(_PART, text))
        return min(max(time.time() + direction * seconds, 0), _LATEST)
    with suppress(ValueError):
        # A small bare number is a duration without its unit, not a second in 1970.
        if _EARLIEST <= (moment := unix_seconds(text)) <= _LATEST:
            return moment
    raise InputError(f"{text!r} is not a time; give {TIME_HELP}")
