"""Runs one valve's readings through one model, and keeps what retraining needs of the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.clock import as_time
from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.driver.driver import Driver
from pipeline.engine.model import ValveModel
from pipeline.engine.summaries import Summaries
from pipeline.method.judge.valve import Verdict
from pipeline.method.models.predictor import Prediction
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse
from pipeline.status import ALARM

MOST_SAMPLES = 50_000  # kept of each run; the engine still sees them all
GOLDEN = (5**0.5 - 1) / 2  # its multiples fall in step with no oscillation


@dataclass(frozen=True)
class AlarmSpan:
    since: int
    raised: int
    cleared: int | None


@dataclass(frozen=True)
class Rerun:
    """Models with the same layout keep the same samples of the same readings."""

    model: ValveModel
    time: Array
    status: Array  # as if there were no process alarm, which a new range may itself raise
    values: Array  # [sample, slot]
    rows: Array  # [sample, relation] of predictions
    verdicts: Array  # the same
    alarms: list[AlarmSpan]  # of failure
    hours: pa.Table
    share: float  # of the samples, that were kept
    offset: float  # of its flow at the end, as its witnesses would hear it; else NaN

    @property
    def needs_witnesses(self) -> bool:
        """Say whether it ends with nothing against it that its neighbours could not excuse."""
        last = self.verdicts[-1]
        return bool((last["statistic"][last["blamed"]] == LASTING).all())


def rerun(model: ValveModel, uses: Sequence[TagUse], readings: Readings) -> Rerun:
    """Replay sorted readings, whose channels number `uses`, from a clean state."""
    layout, driver = model.layout, Driver([model])
    slots = {(tag.role, tag.name): slot for slot, tag in enumerate(layout.tags)}
    slot = np.array([slots.get((use.role, use.tag), -1) for use in uses], np.int32)
    own = readings._replace(channel=slot[readings.channel]).take(slot[readings.channel] >= 0)
    most = min(len(own.time), np.ptp(own.time) // layout.period) if len(own.time) else 0
    share = min(MOST_SAMPLES / max(most, 1), 1.0)

    summaries, hours, events = Summaries(driver.engine), [], []
    tags, relations = len(layout.tags), len(model.watches)
    parts = [
        (
            *np.empty((2, 0), np.int64),
            np.empty((0, tags)),
            np.empty((0, relations), Prediction.dtype),
            np.empty((0, relations), Verdict.dtype),
        )
    ]
    for step in driver.steps(own):
        hours.append(summaries.add(step))
        events += step.events
        kept = step.samples.time // layout.period * GOLDEN % 1 < share
        parts.append(
            (
                step.samples.time[kept],
                step.status[kept],
                step.samples.values.reshape(-1, tags)[kept],
                step.predictions.rows.reshape(-1, relations)[kept],
                step.verdicts.reshape(-1, relations)[kept],
            )
        )
    time, status, values, rows, verdicts = map(np.concatenate, zip(*parts, strict=True))
    upset = (status == ALARM) & ~verdicts["blamed"].any(axis=1)
    status[upset] = (verdicts["status"] * verdicts["vital"]).max(axis=1)[upset]
    table = pa.concat_tables([*hours, summaries.unfinished()])
    offset = float(driver.engine.witnesses.state["offset"][0] or np.nan)
    return Rerun(model, time, status, values, rows, verdicts, _alarms(events), table, share, offset)


def _alarms(events: Sequence[Event]) -> list[AlarmSpan]:
    alarms: dict[str, AlarmSpan] = {}
    for event in (event for event in events if event.kind == "failure"):
        time, since = as_time(event.time), as_time(event.since)
        first = alarms.get(event.alarm, AlarmSpan(since, time, None))
        cleared = time if event.event == "cleared" else None
        alarms[event.alarm] = AlarmSpan(min(first.since, since), first.raised, cleared)
    return list(alarms.values())
