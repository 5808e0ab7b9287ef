"""Surveys valves from their readings, with only a few in memory at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from pipeline.compiled import Array
from pipeline.engine.duty import Counts, Duty, Gauge
from pipeline.errors import InputError
from pipeline.jobs.survey.loop import loop_of
from pipeline.jobs.survey.valve import Surveyed, survey_loop
from pipeline.jobs.training.fleet import Job, histories, in_threads
from pipeline.method.loop import LoopHistory
from pipeline.method.signals.layout import STEPPED
from pipeline.method.signals.routing import Readings
from pipeline.method.stiction.verdict import StictionVerdict, examine
from pipeline.roles import TagUse

Result = TypeVar("Result")
Picture = TypeVar("Picture")


def survey_valve(uses: Sequence[TagUse], readings: Readings) -> tuple[Surveyed, LoopHistory | None]:
    """Survey sorted readings whose channels number `uses`, or say why that cannot be done."""
    try:
        loop = loop_of(uses, readings)
    except InputError as error:
        unknown = StictionVerdict("unknown", str(error))
        return Surveyed(uses[0].valve, stiction=unknown, note=f"Not surveyed: {error}."), None
    return survey_loop(loop), loop


def stiction_of(uses: Sequence[TagUse], readings: Readings) -> StictionVerdict:
    try:
        return examine(loop_of(uses, readings))
    except InputError as error:
        return StictionVerdict("unknown", str(error))


def with_survey(
    job: Job[Result],
    excluded: Sequence[tuple[int, int]],
    uses: Sequence[TagUse],
    readings: Readings,
) -> tuple[Result, Surveyed, Array]:
    return job(uses, readings), *survey_history(uses, readings, excluded)


def survey_history(
    uses: Sequence[TagUse], readings: Readings, excluded: Sequence[tuple[int, int]] = ()
) -> tuple[Surveyed, Array]:
    """Survey what a model will take for normal, and give the counts of its hours too."""
    left_out = np.zeros(len(readings.time), bool)
    for start, end in excluded:
        left_out |= (readings.time >= start) & (readings.time <= end)
    left_out &= np.array([use.role not in STEPPED for use in uses])[readings.channel]
    kept = readings._replace(value=np.where(left_out, np.nan, readings.value))
    surveyed, loop = survey_valve(uses, kept)
    return surveyed, _counts(loop) if loop and loop.scaled else np.empty(0, Counts.dtype)


def _counts(loop: LoopHistory) -> Array:
    """Count a history as the monitor counts a feed, so that their days compare."""
    roles = "command", "pv", "setpoint", "mode"
    drive = np.where(loop.in_use, loop.drive, np.nan)
    values = np.column_stack([drive, loop[loop.controlled], loop["setpoint"], loop.automatic])
    channels = np.tile(np.arange(len(roles), dtype=np.int32), len(drive))
    duty = Duty([Gauge(roles, silence=2 * loop.period)])
    closed = duty.add(Readings(channels, np.repeat(loop.time, len(roles)), values.ravel()))
    return np.concatenate([closed, duty.take()])


def survey_each(
    tables: Iterable[pa.Table],
    uses: Sequence[TagUse],
    draw: Callable[[Surveyed, LoopHistory], Picture] | None = None,
) -> Iterator[tuple[Surveyed, Picture | None]]:
    """Yield each valve's survey, and what `draw` makes of its samples while they are at hand."""

    def job(own: Sequence[TagUse], readings: Readings) -> tuple[Surveyed, Picture | None]:
        surveyed, loop = survey_valve(own, readings)
        return surveyed, draw(surveyed, loop) if draw and loop else None

    return in_threads(job, histories(tables, uses))
