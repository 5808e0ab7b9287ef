"""Traces a valve's charts as SVG, since a printed list runs no script and may hold hundreds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeline.jobs.maintenance.charts import Chart, Point, charts_of, noon, span_of
from pipeline.jobs.maintenance.turnaround_record import DAY
from pipeline.method.condition.record import ConditionRow


@dataclass(frozen=True)
class Plot:
    chart: Chart
    start: datetime
    end: datetime
    bottom: float
    top: float
    paths: dict[str, str]  # by their class, in a box of 1000 by 100


def plots_of(rows: Sequence[ConditionRow], repairs: Sequence[datetime]) -> list[Plot]:
    charts = charts_of(rows, repairs)
    return [_traced(chart, *span_of(charts, repairs), repairs) for chart in charts]


def _traced(chart: Chart, start: datetime, end: datetime, repairs: Sequence[datetime]) -> Plot:
    ends = (level for run in chart.runs for row in run for level in (row.low, row.high))
    levels = [0.0, *chart.limits[:1], *ends]
    bottom = math.floor(min(levels))
    top, width = max(math.ceil(max(levels)), bottom + 1), end + DAY - start

    def path(lines: Iterable[Sequence[Point]]) -> str:
        return "".join(f"M{'L'.join(map(place, line))}h0" for line in lines if line)

    def place(point: Point) -> str:
        x, y = (point[0] - start) / width, (top - point[1]) / (top - bottom)
        return f"{1000 * x:.0f} {100 * y:.1f}"

    def along(run: Sequence[ConditionRow], column: str) -> list[Point]:
        return [(noon(row.time), getattr(row, column)) for row in run]

    paths = {
        "interval": path(along(run, "low") + along(run[::-1], "high") for run in chart.runs),
        "fan": path([chart.fan]),
        "zero": path([[(start, 0), (start + width, 0)]]),
        "limit": path([(start, level), (start + width, level)] for level in chart.limits),
        "repair": path([(time, bottom), (time, top)] for time in repairs),
        "value": path(along(run, "value") for run in chart.runs),
        "projection": path([chart.projection]),
    }
    return Plot(chart, start, end, bottom, top, {look: one for look, one in paths.items() if one})
