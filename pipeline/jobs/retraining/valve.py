"""Retrains one valve: a pure function of what the store holds for it, and of its readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.clock import spoken
from pipeline.compiled import Array
from pipeline.engine.model import LeftOut, ValveModel
from pipeline.jobs.retraining.challenge import challenge
from pipeline.jobs.retraining.examination import Examination, examine, minute
from pipeline.jobs.retraining.ranges import FEWEST_BLOCKS
from pipeline.jobs.retraining.rerun import Rerun, rerun
from pipeline.jobs.retraining.scales import block_of
from pipeline.jobs.survey.valve import Surveyed
from pipeline.method.signals.layout import Layout
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse
from pipeline.store.trial import Trial

PROMOTED, KEPT, SKIPPED = "promoted", "kept", "skipped"
NO_READINGS = "the files have no readings of it"


@dataclass(frozen=True)
class Incumbent:
    """What the store holds for a monitored valve."""

    champion: ValveModel
    baseline: ValveModel
    learned_until: int  # by any version, so that a rollback is not undone from the same data
    finding: str | None  # of the last retraining
    in_alarm: bool  # when it was last seen
    hours: pa.Table  # the latest summaries since the baseline


@dataclass(frozen=True)
class Proposal:
    valve: str
    decision: str
    reason: str
    model: ValveModel | None = None
    is_baseline: bool = False
    trials: tuple[Trial, ...] = ()
    finding: str | None = None  # why the valve should be inspected
    left_out: tuple[LeftOut, ...] = ()
    hours: pa.Table | None = None  # the champion's summaries of the readings
    layout: Layout | None = None
    offset: float = math.nan  # of a flow that no pressures explain, as a share of the expected
    bound: float = 0.0  # the finding falls if less than this is left once neighbours are heard
    survey: tuple[Surveyed, Array] | None = None  # of a new baseline's readings, with their counts


def retrain_valve(
    uses: Sequence[TagUse], readings: Readings, incumbent: Incumbent, window: int
) -> Proposal:
    """Challenge the champion with the last `window` of sorted readings that number `uses`."""
    nothing = Proposal(uses[0].valve, SKIPPED, NO_READINGS, finding=incumbent.finding)
    nothing = replace(nothing, layout=incumbent.champion.layout)
    if not len(readings.time):
        return nothing
    readings = latest(readings, window)
    run = partial(rerun, uses=uses, readings=readings.take(readings.time > incumbent.baseline.end))
    champion = run(incumbent.champion)
    if not len(champion.time):
        reason = (
            f"it has no readings after its baseline's, which end {minute(incumbent.baseline.end)}"
        )
        return replace(nothing, reason=reason)
    baseline = champion if incumbent.baseline is incumbent.champion else run(incumbent.baseline)
    seen = examine(champion, baseline, incumbent.hours)
    kept = replace(
        nothing, decision=KEPT, finding=None, left_out=tuple(seen.left_out), hours=champion.hours
    )
    kept = replace(kept, offset=champion.offset)
    # Moving to where the baseline knows little does not make a suspect valve sound.
    if finding := seen.finding or (None if seen.sound else incumbent.finding):
        return _inspect(kept, finding, champion, seen.needs_witnesses and not incumbent.finding)

    fresh = champion.time > incumbent.learned_until
    if not fresh.any():
        return replace(kept, reason=f"nothing is new since {minute(incumbent.learned_until)}")
    usable, block = seen.usable & fresh, block_of(incumbent.champion)
    if len(np.unique(champion.time[usable] // block)) < FEWEST_BLOCKS:
        reason = f"less than {spoken(FEWEST_BLOCKS * block)} of new readings are healthy"
        return replace(kept, decision=SKIPPED, reason=reason)
    if not np.isin(baseline.status, (status.HEALTHY, status.OUT_OF_RANGE)).any():
        reason = "the baseline cannot judge these readings; if its tags are gone, use --rebaseline"
        return replace(kept, decision=SKIPPED, reason=reason)
    return _challenged(kept, champion, replace(seen, usable=usable), run)


def _challenged(
    kept: Proposal, champion: Rerun, seen: Examination, run: partial[Rerun]
) -> Proposal:
    result = challenge(champion, seen.usable, seen.suspect, run)
    if result.finding:
        return _inspect(kept, result.finding, champion, result.needs_witnesses)
    if not result.trials:
        judged = np.mean(champion.status[seen.usable] == status.HEALTHY)
        usual = f"no new range to learn; the model judges {judged:.0%} of the healthy readings"
        return replace(kept, reason="; ".join(result.refusals) or usual)

    ranges = (f"{trial.signal} {trial.low:.4g} to {trial.high:.4g}" for trial in result.trials)
    old, time = champion.model, champion.time
    model = replace(
        result.model,
        end=int(time[-1]),
        samples=old.samples + round(len(result.samples) / champion.share),
        left_out=old.left_out + tuple(one for one in seen.left_out if one.end > old.end),
    )
    learned = f"learned {', '.join(ranges)}: better on held-out data, and agrees with the baseline"
    reason = "; ".join([learned, *result.refusals])
    return replace(kept, decision=PROMOTED, reason=reason, model=model, trials=tuple(result.trials))


def _inspect(kept: Proposal, finding: str, champion: Rerun, needs_witnesses: bool) -> Proposal:
    bound = min(one.lasting for one in champion.model.watched()) if needs_witnesses else 0.0
    return replace(kept, reason=f"inspect the valve: {finding}", finding=finding, bound=bound)


def latest(readings: Readings, window: int) -> Readings:
    return readings.take(readings.time > readings.time.max(initial=0) - window)
