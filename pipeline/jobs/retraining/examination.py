"""Decides whether a valve is still the one that its baseline describes, and when it was not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import status
from pipeline.clock import HOUR, as_datetime
from pipeline.compiled import Array
from pipeline.engine.model import LeftOut
from pipeline.jobs.retraining.drift import Drift, drift_of
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.jobs.retraining.scales import block_of
from pipeline.method.strokes import spells
from pipeline.jobs.training.valve import MOST_LISTED, Period, within

RUN_UP = 24  # blocks before an alarm's estimated onset


@dataclass(frozen=True)
class Examination:
    finding: str | None  # why the valve should be inspected
    needs_witnesses: bool  # only a flow that is off, which may be the header, speaks against it
    sound: bool  # the readings show that it need not be
    suspect: list[Period]  # alarms and their run-ups
    usable: Array  # of the champion's samples
    left_out: list[LeftOut]


def examine(champion: Rerun, baseline: Rerun, stored: pa.Table) -> Examination:
    """`stored` has the summaries from before, which recall alarms that a clean start does not."""
    replayed = champion.hours.select(stored.column_names).cast(stored.schema)
    unstored = replayed.join(stored, ["signal", "start"], join_type="left anti")
    hours = pa.concat_tables([stored, unstored])

    end, run_up = int(champion.time[-1]), RUN_UP * block_of(champion.model)
    alarms = champion.alarms + baseline.alarms
    alarmed = [(alarm.raised, alarm.cleared or end) for alarm in alarms]
    rows = stored.filter(pc.field("alarm") > pc.field("upset"))  # hours, or days if they are old
    recalled, ends = (rows[name].cast(pa.int64()).to_pylist() for name in ("start", "end"))
    alarmed += {(start, end - end % HOUR + HOUR) for start, end in zip(recalled, ends, strict=True)}
    still_failing = max(ends, default=0) // HOUR >= end // HOUR
    onsets = [alarm.since for alarm in alarms] + recalled
    suspect = alarmed + [(alarm.since, alarm.raised) for alarm in alarms]
    suspect += [(onset - run_up, onset) for onset in onsets]

    in_alarm, in_doubt = within(champion.time, alarmed), within(champion.time, suspect)
    reasons = {
        "alarm": in_alarm,
        "run-up to an alarm": in_doubt & ~in_alarm,
        "off": ~in_doubt & np.isin(champion.status, (status.OFF, status.WARMING_UP)),
        "bad data": ~in_doubt & (champion.status == status.BAD_DATA),
    }
    left_out = [one for why, mask in reasons.items() for one in _listed(champion, mask, why)]
    drifts = drift_of(champion.model, hours), drift_of(baseline.model, baseline.hours)
    return Examination(
        finding_of(champion, baseline, drifts) or ("it is in alarm" if in_alarm[-1] else None),
        champion.needs_witnesses
        and baseline.needs_witnesses
        and not (still_failing or drifts[0].signals or drifts[1].signals),
        drifts[0].sound,
        suspect,
        ~np.any(list(reasons.values()), axis=0),
        sorted(left_out, key=lambda period: period.start),
    )


def finding_of(champion: Rerun, baseline: Rerun, drifts: Sequence[Drift]) -> str | None:
    for run, state in ((champion, "it has been"), (baseline, "by its baseline it has been")):
        if run.alarms and run.alarms[-1].cleared is None:
            return f"{state} in alarm since {minute(run.alarms[-1].raised)} or before"
    moved = dict.fromkeys(signal for drift in drifts for signal in drift.signals)
    return f"its {' and '.join(moved)} drifted from the baseline" if moved else None


def minute(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%dT%H:%MZ}"


def _listed(run: Rerun, mask: Array, reason: str) -> list[LeftOut]:
    longest = sorted(spells(mask), key=lambda spell: spell[0] - spell[1])[:MOST_LISTED]
    period = run.model.layout.period
    return [LeftOut(int(run.time[a]), int(run.time[b - 1]) + period, reason) for a, b in longest]
