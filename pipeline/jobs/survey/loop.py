"""Lays one valve's readings out for a survey, by the same description that a fit learns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, MINUTE
from pipeline.compiled import Array
from pipeline.errors import InputError
from pipeline.jobs.training.description import described
from pipeline.jobs.training.layouts import filled_in, timing
from pipeline.method.loop import LoopHistory
from pipeline.method.signals.grid import COMPRESSED_GAP, SILENT
from pipeline.method.signals.layout import OPENINGS, STEPPED, Layout
from pipeline.method.signals.routing import Readings
from pipeline.method.strokes import spells
from pipeline.roles import REPEATABLE, TagUse

FEWEST_SAMPLES = 30


def loop_of(uses: Sequence[TagUse], readings: Readings) -> LoopHistory:
    """Align one valve's sorted readings, whose channels number `uses`."""
    readings = readings._replace(value=without_codes(uses, readings))
    kept = np.bincount(readings.channel[np.isfinite(readings.value)], minlength=len(uses)) > 0
    kept &= [use.role not in REPEATABLE for use in uses]
    own = [use for use, keep in zip(uses, kept, strict=True) if keep]
    if not {use.role for use in own} & {"command", "position"}:
        raise InputError("it has no good reading of a command or position")
    if not kept.all():
        readings = readings.take(kept[readings.channel])
        readings = readings._replace(
            channel=(np.cumsum(kept, dtype=np.int32) - 1)[readings.channel]
        )
    layout = timing(own, readings)
    # A tag that rests at its stop is stored a few times a day, which is not its period.
    fastest = min(tag.interval or layout.period for tag in layout.tags if tag.role not in STEPPED)
    if layout.period > min(20 * fastest, HOUR):
        layout = replace(layout, period=max(min(fastest, 15 * MINUTE), layout.period // 10_000))
    layout, time, table = filled_in(layout, own, readings)
    if len(time) < FEWEST_SAMPLES:
        raise InputError(f"only {len(time)} samples; at least {FEWEST_SAMPLES} are needed")
    for column, use in zip(table.T, own, strict=True):
        if use.role in ("command", "position") and not use.max_gap:
            _fill_rests(column, time)
    # One missing sample in each gap keeps anything from being measured across it.
    gaps = np.flatnonzero(np.diff(time) > 1.5 * layout.period) + 1
    time = np.insert(time, gaps, time[gaps - 1] + layout.period)
    columns = np.insert(np.where(np.isfinite(table), table, np.nan).T, gaps, np.nan, axis=1)
    return _as_loop(described(layout, own, columns.T), time, columns)


def _as_loop(layout: Layout, time: Array, columns: Array) -> LoopHistory:
    values = {}
    for tag, column in zip(layout.tags, columns, strict=True):
        if tag.role in OPENINGS and tag.scaled:
            low, high = tag.stroke_ends
            column = np.clip((column - low) * (100 / (high - low)), 0, 100)
        elif tag.role == "mode":
            column = np.where(np.isfinite(column), layout.is_automatic(column), np.nan)
        if np.isfinite(column).any():
            values[tag.role] = np.array(column)
    drive = layout.slot(*OPENINGS)
    return LoopHistory(
        layout.valve,
        layout.period,
        time,
        values,
        frozenset(tag.role for tag in layout.tags if tag.compressed and not tag.hold),
        layout.tags[drive].scaled,
        reverse=layout.action.opens < 0,
        units={tag.role: tag.unit for tag in layout.tags if tag.unit},
        steps={
            tag.role: tag.resolution * 100 / tag.span for tag in layout.tags if tag.role in OPENINGS
        },
    )


def _fill_rests(values: Array, time: Array) -> None:
    """A historian stores nothing of a valve at rest, so bridge silences that end as they began."""
    for start, stop in spells(values == SILENT).tolist():
        ended = stop < len(values)
        rested = start > 0 and (not ended or values[start - 1] == values[stop])
        if rested and time[stop - 1] - time[start] < COMPRESSED_GAP:
            values[start:stop] = values[start - 1]


def without_codes(uses: Sequence[TagUse], readings: Readings) -> Array:
    """Return the values with NaN for codes such as -9999, which are no measurement."""
    values = readings.value.copy()
    for channel, use in enumerate(uses):
        rows = np.flatnonzero((readings.channel == channel) & np.isfinite(values))
        own = values[rows]
        if use.low is not None and use.high is not None:
            wild = abs(own - (use.low + use.high) / 2) > 0.75 * abs(use.high - use.low)
        elif len(own) and use.role not in STEPPED:
            sample = abs(own[:: len(own) // 2000 + 1])
            size = np.quantile(sample[sample > 0], 0.75) if sample.any() else np.inf
            wild = abs(own) > max(30 * size, 998)
        else:
            continue
        values[rows[wild]] = np.nan
    return values
