"""Decides whether a valve is still the one that its baseline describes, and when it was not."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import status
from pipeline.clock import HOUR, as_datetime, as_time
from pipeline.compiled import Array
from pipeline.engine.model import LeftOut, ValveModel
from pipeline.jobs.retraining.ranges import block_of
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.jobs.retraining.wear import Wear, wear_of
from pipeline.jobs.training.valve import listed, within
from pipeline.method.condition.record import ConditionRow

RUN_UP = 24  # blocks before an alarm's estimated onset


@dataclass(frozen=True)
class Incumbent:
    """What the store holds for a monitored valve."""

    champion: ValveModel
    baseline: ValveModel
    learned_until: int  # by any version, so that a rollback is not undone from the same data
    finding: str | None  # of the last retraining
    in_alarm: bool  # when it was last seen
    hours: pa.Table  # the latest summaries since the baseline
    condition: list[ConditionRow]  # likewise

    @property
    def suspicion(self) -> str | None:
        return self.finding or ("it was last seen in alarm" if self.in_alarm else None)


def examine(run: Rerun, incumbent: Incumbent) -> Wear:
    """A monitor has heard the valve's neighbours, so where its record reaches, that speaks too."""
    now = int(run.time[-1])
    wear = wear_of(run.model, run.condition, now, alone=True)
    stored = [row for row in incumbent.condition if as_time(row.time) <= now]
    finding = wear.finding or wear_of(incumbent.champion, stored, now, alone=False).finding
    if run.blamed and run.failures:
        last = next(event for event in reversed(run.failures) if event.event != "cleared")
        finding = f"it is faulty from {minute(as_time(last.since))}: {last.message}"
    return wear._replace(finding=finding)


def usable_in(run: Rerun, stored: pa.Table) -> tuple[Array, list[LeftOut]]:
    """Mark the samples to learn from. `stored` hours recall alarms that a clean start does not."""
    rows = stored.filter(pc.field("alarm") > pc.field("upset"))  # hours, or days if they are old
    starts, ends = (rows[name].cast(pa.int64()).to_pylist() for name in ("start", "end"))
    recalled = [(start, end - end % HOUR + HOUR) for start, end in zip(starts, ends, strict=True)]
    onsets = [(as_time(one.since), as_time(one.time)) for one in run.failures] + recalled
    run_ups = [(onset - RUN_UP * block_of(run.model), end) for onset, end in onsets]
    in_alarm, in_doubt = (run.failing > 0) | within(run.time, recalled), within(run.time, run_ups)
    reasons = {
        "alarm": in_alarm,
        "run-up to an alarm": in_doubt & ~in_alarm,
        "off": ~in_doubt & np.isin(run.status, (status.OFF, status.WARMING_UP)),
        "bad data": ~in_doubt & (run.status == status.BAD_DATA),
    }
    period = run.model.layout.period
    left_out = [one for why, mask in reasons.items() for one in listed(run.time, period, mask, why)]
    return ~np.any(list(reasons.values()), axis=0), sorted(left_out, key=lambda one: one.start)


def minute(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%dT%H:%MZ}"
