"""A valve's condition record, as the list tells it and its page draws it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from pipeline.clock import as_time
from pipeline.jobs.maintenance.turnaround_record import (
    DAY,
    has_changed,
    is_past,
    size_of,
    with_record,
)
from pipeline.method.causes.wording import outlook_text
from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.condition.record import ConditionRow
from pipeline.pages.charts import Chart, charts_of, noon, span_of
from pipeline.pages.episodes import Episode
from pipeline.pages.evidence import Plain

DRAWN = ("value", "low", "high", "odd_witness", "opening", "predicted_opening")
FORESEEN = timedelta(days=365)


def forecasts(rows: Iterable[ConditionRow], episodes: Iterable[Episode]) -> Iterator[str]:
    """Tell of wear that nears its limit with no alarm, from each quantity's last row."""
    if any(one.latest.kind == "failure" and not one.cleared for one in episodes):
        return
    for row in filter(has_changed, rows):
        if is_past(row):
            yield f"wearing: {size_of(row)}, which is past its limit"
        elif row.limit_at and row.limit_at - row.time < FORESEEN:
            yield f"wearing: {size_of(row)}, at its limit about {row.limit_at:%Y-%m-%d}"


def as_recorded(episode: Episode, rows: Iterable[ConditionRow]) -> Episode:
    """An alarm is updated only when it changes much. Size it by its quantity's last row."""
    event = episode.latest
    row = next((row for row in rows if row.quantity == event.quantity), None)
    if not row or episode.cleared or (sized := with_record(event, row)) is event:
        return episode
    dates = [as_time(one) for one in (row.limit_earliest, row.limit_at, row.limit_latest) if one]
    unit = QUANTITIES[row.quantity].unit.removesuffix(" more flow")
    limit = f"{row.limit:.3g}{unit if unit.startswith('%') else ' ' + unit}"
    outlook = outlook_text("", abs(row.value) / row.limit, limit, dates)
    return replace(episode, latest=replace(sized, outlook=outlook, time=row.time + DAY))


def condition_of(rows: Sequence[ConditionRow], repairs: Sequence[datetime]) -> Plain:
    """`rows` are one valve's. Times are given in milliseconds."""
    charts = charts_of(rows, repairs)
    return {
        "courses": list(map(_course, charts)),
        "span": charts and list(map(_milliseconds, span_of(charts, repairs))),
        "repairs": list(map(_milliseconds, repairs)),
    }


def _course(chart: Chart) -> Plain:
    points: Plain = {column: [] for column in ("time", *DRAWN)}
    for run in chart.runs:
        if times := points["time"]:  # a blank breaks the lines
            times.append((times[-1] + _milliseconds(noon(run[0].time))) / 2)
        for column in DRAWN:
            points[column] += [None] * bool(times) + [getattr(row, column) for row in run]
        times += [_milliseconds(noon(row.time)) for row in run]
    outlines = {
        name: {"x": [_milliseconds(time) for time, _ in line], "y": [level for _, level in line]}
        for name, line in (("projection", chart.projection), ("fan", chart.fan))
        if line
    }
    words = {"title": chart.title, "unit": chart.unit, "caption": chart.caption}
    return words | outlines | {"limits": chart.limits, "points": points}


def _milliseconds(time: datetime) -> float:
    return 1000 * time.timestamp()
