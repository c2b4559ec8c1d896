"""A probe's results over time, against its baseline and its cohort."""

from typing import NamedTuple

from markupsafe import Markup

from topowatch.api import SeriesHistory
from topowatch.drift.watch import SeriesView
from topowatch.svg import document, element, text
from topowatch.text import date

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 340, 124, 44, 334, 8, 102
LEAST_SPAN = 0.12
"""Of the baseline, so that noise does not fill a chart."""


class Chart(NamedTuple):
    series: SeriesView
    unit: str
    picture: Markup


def urgency(history: SeriesHistory) -> tuple[bool, float]:
    return not history.series.alarm, history.series.ratio


def chart(history: SeriesHistory, start: float, end: float) -> Chart:
    series = history.series
    unit = "\N{MICRO SIGN}s" if series.unit == "usec" else "Gb/s"
    points = sorted([*((day.time, day.median) for day in history.days), *history.samples])
    band = [level for level in (series.cohort_median, series.cohort_limit) if level]
    levels = [series.baseline, *band, *(value for _, value in points)]
    padding = max(0.08 * (max(levels) - min(levels)), (LEAST_SPAN * series.baseline - max(levels) + min(levels)) / 2)
    low, high = max(min(levels) - padding, 0), max(levels) + padding

    def y(value: float) -> float:
        return round(BOTTOM - (value - low) / (high - low) * (BOTTOM - TOP), 1)

    # Each column of pixels keeps its worst result, so that no dip is lost.
    worst = max if series.unit == "usec" else min
    columns: dict[int, float] = {}
    for time, value in points:
        x = round(LEFT + (min(time, end) - start) / (end - start) * (RIGHT - LEFT))
        columns[x] = worst(value, columns.get(x, value))
    parts = [element("rect", x=LEFT, y=TOP, width=RIGHT - LEFT, height=BOTTOM - TOP, class_="plot")]
    if band:
        height = max(y(min(band)) - y(max(band)), 1)
        parts.append(element("rect", x=LEFT, y=y(max(band)), width=RIGHT - LEFT, height=height, class_="band"))
    parts.append(element("path", d=f"M{LEFT} {y(series.baseline)}H{RIGHT}", class_="baseline"))
    parts.append(element("polyline", points=" ".join(f"{x},{y(v)}" for x, v in columns.items()), class_="results"))
    parts += [element("circle", cx=x, cy=y(columns[x]), r=3, class_="last") for x in list(columns)[-1:]]
    parts += [text(LEFT - 6, y(level), figure(level), text_anchor="end") for level in _ticks(low, high)]
    parts += [text(LEFT, HEIGHT - 10, date(start).split()[0]), text(RIGHT, HEIGHT - 10, "now", text_anchor="end")]
    title = f"{series.probe}: last {figure(series.last)} {unit}, baseline {figure(series.baseline)} {unit}"
    return Chart(series, unit, Markup(document(WIDTH, HEIGHT, title, parts, class_="chart")))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _ticks(low: float, high: float) -> list[float]:
    return [low + share * (high - low) for share in (0.07, 0.5, 0.93)]
