"""Runs one valve's readings through one model, and keeps what retraining needs of the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.clock import DAY
from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.engine import Engine
from pipeline.engine.model import ValveModel
from pipeline.engine.summaries import Summaries
from pipeline.method.condition.record import ConditionRow
from pipeline.method.signals.routing import Readings
from pipeline.method.witnesses.hours import Means
from pipeline.roles import TagUse
from pipeline.status import ALARM

MOST_SAMPLES = 50_000  # kept of each run; the engine still sees them all
GOLDEN = (5**0.5 - 1) / 2  # its multiples fall in step with no oscillation


@dataclass(frozen=True)
class Rerun:
    """Models with the same layout keep the same samples of the same readings."""

    model: ValveModel
    time: Array
    status: Array  # as if there were no process alarm, which a new range may itself raise
    failing: Array  # when the failure that stands was raised, or 0
    values: Array  # [sample, slot]
    rows: Array  # [sample, relation] of predictions
    verdicts: Array  # the same
    share: float  # of the samples, that were kept
    failures: list[Event]
    blamed: bool  # at the end, by a test that needs neither the record nor neighbours
    condition: list[ConditionRow]
    hours: pa.Table
    witnessed: list[Means]  # day by day, if it has witnesses


def rerun(model: ValveModel, uses: Sequence[TagUse], readings: Readings) -> Rerun | None:
    """Replay sorted readings, whose channels number `uses`, from a clean state."""
    layout, engine = model.layout, Engine([model])
    slots = {(tag.role, tag.name): slot for slot, tag in enumerate(layout.tags)}
    slot = np.array([slots.get((use.role, use.tag), -1) for use in uses], np.int32)
    own = readings._replace(channel=slot[readings.channel]).take(slot[readings.channel] >= 0)
    most = min(len(own.time), np.ptp(own.time) // layout.period) if len(own.time) else 0
    share = min(MOST_SAMPLES / max(most, 1), 1.0)

    summaries, hours, parts, witnessed = Summaries(engine), [], [], []
    events: list[Event] = []
    condition: list[ConditionRow] = []
    for day in np.unique(own.time // DAY).tolist():
        start, end = np.searchsorted(own.time, [day * DAY, (day + 1) * DAY])
        for step in engine.process(own.take(slice(start, end))):
            hours.append(summaries.add(step))
            events += (event for event in step.events if event.kind == "failure")
            condition += step.condition
            time = step.samples.time
            if (kept := time // layout.period * GOLDEN % 1 < share).any():
                wide = map(np.asarray, (step.samples.values, step.predictions.rows, step.verdicts))
                columns = time, step.status, step.failing, *(x.reshape(len(time), -1) for x in wide)
                parts.append([column[kept] for column in columns])
        if layout.slots("witness"):
            witnessed.append(engine.judge.hours.means(0, (day + 1) * DAY))
    if not parts:
        return None
    time, status, failing, values, rows, verdicts = map(np.concatenate, zip(*parts, strict=True))
    upset = (status == ALARM) & (failing == 0)
    status[upset] = (verdicts["status"] * engine.judge.tests["essential"]).max(axis=1)[upset]
    samples = time, status, failing, values, rows, verdicts
    found = events, bool(engine.judge.valves[0].blamed), condition + engine.last_day()
    table = pa.concat_tables([*hours, summaries.unfinished()])
    return Rerun(model, *samples, share, *found, table, witnessed)
