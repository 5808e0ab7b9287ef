"""The trend behind an alarm, as lines that a printed page can draw."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, as_datetime, as_time
from pipeline.compiled import Array
from pipeline.store import models
from pipeline.store.lifecycle import Alarm
from pipeline.store.summaries import load_summaries, summaries

POINTS = 300
WIDTH, HEIGHT = 1000, 100


@dataclass(frozen=True)
class Trace:
    """The paths are SVG, in a box of `WIDTH` by `HEIGHT`."""

    signal: str
    unit: str
    start: datetime
    end: datetime
    onset: float  # across the box
    scale: tuple[float, float]  # at the bottom and the top of the next two
    measured: str
    expected: str
    gaps: tuple[float, float]  # at the bottom and the top of the next two
    gap: str  # measured less expected
    zero: float  # down the box


def trace_of(
    connection: sql.Connection, valve: models.Valve, alarm: Alarm, end: int
) -> Trace | None:
    """Trace the fault's whole course, after half as long of what went before."""
    onset, signal = as_time(alarm.latest.since), alarm.latest.signal or ""
    since = summaries.c.start >= onset - max((end - onset) // 2, 2 * DAY)
    mine = summaries.c.valve == valve.valve, summaries.c.signal == signal
    rows = load_summaries(connection, *mine, since, summaries.c.compared > 0)
    if len(rows) < 2:
        return None
    time = rows["start"].to_numpy().astype(np.int64)
    span = time[-1] - time[0]
    # An hour, or as many as fill a point: a line breaks where the valve was not judged.
    width = max(span // POINTS, np.diff(time).min())
    bins, place = np.unique((time - time[0]) // width, return_inverse=True)
    measured, expected = (
        np.bincount(place, rows[name].to_numpy()) / np.bincount(place)
        for name in ("measured", "expected")
    )
    if not np.isfinite(gap := measured - expected).any():
        return None
    values, gaps = _extent(np.r_[measured, expected]), _extent(np.r_[gap, 0])
    return Trace(
        signal,
        next((use.unit or "" for use in valve.tags if signal in (use.role, use.tag)), ""),
        as_datetime(time[0]),
        as_datetime(time[-1]),
        float(np.clip((onset - time[0]) / span, 0, 1) * WIDTH),
        values,
        _path(bins, measured, values),
        _path(bins, expected, values),
        gaps,
        _path(bins, gap, gaps),
        HEIGHT * gaps[1] / (gaps[1] - gaps[0]),
    )


def _extent(values: Array) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return (low, high) if high > low else (low - 1, high + 1)


def _path(bins: Array, values: Array, extent: tuple[float, float]) -> str:
    known = np.isfinite(values)
    x = bins[known] * WIDTH / bins[-1]
    y = HEIGHT * (extent[1] - values[known]) / (extent[1] - extent[0])
    joined = np.diff(bins[known], prepend=-9) <= 2
    points = zip(joined, x, y, strict=True)
    return "".join(f"L{x:.0f} {y:.1f}" if on else f"M{x:.0f} {y:.1f}h0" for on, x, y in points)
