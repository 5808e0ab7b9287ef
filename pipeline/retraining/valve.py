"""Retrains one valve: a pure function of what the store holds for it, and of its readings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.align.routing import Readings
from pipeline.clock import spoken
from pipeline.engine.model import LeftOut, ValveModel
from pipeline.errors import InputError
from pipeline.retraining.challenge import challenge
from pipeline.retraining.drift import drift_of
from pipeline.retraining.examination import Examination, examine, finding_of, minute
from pipeline.retraining.ranges import FEWEST_BLOCKS
from pipeline.retraining.rerun import Rerun, rerun
from pipeline.retraining.scales import block_of
from pipeline.retraining.trial import Trial
from pipeline.roles import TagUse
from pipeline.training.episodes import MOST_SHARE
from pipeline.training.valve import Period, fit_valve, within

PROMOTED, KEPT, SKIPPED = "promoted", "kept", "skipped"
NO_READINGS = "the files have no readings of it"


@dataclass(frozen=True)
class Held:
    """What the store holds for a monitored valve."""

    champion: ValveModel
    baseline: ValveModel
    learned_until: int  # by any version, so that a rollback is not undone from the same data
    finding: str | None  # of the last retraining
    hours: pa.Table  # the latest summaries since the baseline


@dataclass(frozen=True)
class Outcome:
    valve: str
    decision: str
    reason: str
    model: ValveModel | None = None
    is_baseline: bool = False
    trials: tuple[Trial, ...] = ()
    finding: str | None = None  # why the valve should be inspected
    left_out: tuple[LeftOut, ...] = ()
    hours: pa.Table | None = None  # the champion's summaries of the readings


def retrain_valve(uses: Sequence[TagUse], readings: Readings, held: Held, window: int) -> Outcome:
    """Challenge the champion with the last `window` of sorted readings that number `uses`."""
    nothing = Outcome(uses[0].valve, SKIPPED, NO_READINGS, finding=held.finding)
    if not len(readings.time):
        return nothing
    readings = _latest(readings, window)
    run = partial(rerun, uses=uses, readings=readings.take(readings.time > held.baseline.end))
    champion = run(held.champion)
    if not len(champion.time):
        reason = f"it has no readings after its baseline's, which end {minute(held.baseline.end)}"
        return replace(nothing, reason=reason)
    baseline = champion if held.baseline is held.champion else run(held.baseline)
    seen = examine(champion, baseline, held.hours)
    kept = replace(
        nothing, decision=KEPT, finding=None, left_out=tuple(seen.left_out), hours=champion.hours
    )
    # Moving to where the baseline knows little does not make a suspect valve sound.
    if finding := seen.finding or (None if seen.sound else held.finding):
        return _inspect(kept, finding)

    fresh = champion.time > held.learned_until
    if not fresh.any():
        return replace(kept, reason=f"nothing is new since {minute(held.learned_until)}")
    usable, block = seen.usable & fresh, block_of(held.champion)
    if len(np.unique(champion.time[usable] // block)) < FEWEST_BLOCKS:
        reason = f"less than {spoken(FEWEST_BLOCKS * block)} of new readings are healthy"
        return replace(kept, decision=SKIPPED, reason=reason)
    if not np.isin(baseline.status, (status.HEALTHY, status.OUT_OF_RANGE)).any():
        reason = "the baseline cannot judge these readings; if its tags are gone, use --rebaseline"
        return replace(kept, decision=SKIPPED, reason=reason)
    return _challenged(kept, champion, replace(seen, usable=usable), run)


def _challenged(kept: Outcome, champion: Rerun, seen: Examination, run: partial[Rerun]) -> Outcome:
    result = challenge(champion, seen.usable, seen.suspect, run)
    if result.finding:
        return _inspect(kept, result.finding)
    if not result.trials:
        judged = np.mean(champion.status[seen.usable] == status.HEALTHY)
        usual = f"no new range to learn; the model judges {judged:.0%} of the healthy readings"
        return replace(kept, reason="; ".join(result.refusals) or usual)

    ranges = (f"{trial.signal} {trial.low:.4g} to {trial.high:.4g}" for trial in result.trials)
    old, time = champion.model, champion.time
    kept_share = min(len(time) / sum(champion.hours["compared"].to_pylist()) * len(old.watches), 1)
    model = replace(
        result.model,
        end=int(time[-1]),
        samples=old.samples + round(len(result.samples) / kept_share),
        left_out=old.left_out + tuple(one for one in seen.left_out if one.end > old.end),
    )
    learned = f"learned {', '.join(ranges)}: better on held-out data, and agrees with the baseline"
    reason = "; ".join([learned, *result.refusals])
    return replace(kept, decision=PROMOTED, reason=reason, model=model, trials=tuple(result.trials))


def _inspect(kept: Outcome, finding: str) -> Outcome:
    return replace(kept, reason=f"inspect the valve: {finding}", finding=finding)


def start_baseline(
    uses: Sequence[TagUse], readings: Readings, held: Held | None, window: int, since: int | None
) -> Outcome:
    """Fit a valve anew: from `since` if it was overhauled, or else from its latest readings."""
    if since is None:
        readings, reason = _latest(readings, window), "a new valve: its first baseline"
    else:
        # With a fixed end, a command left in a schedule cannot move the baseline week by week.
        readings = readings.take(within(readings.time, [(since, since + window)]))
        reason = f"a new baseline since {minute(since)}"
    nothing = Outcome(uses[0].valve, SKIPPED, NO_READINGS, finding=held.finding if held else None)
    if not len(readings.time):
        span = "" if since is None else f" in the {spoken(window)} from {minute(since)}"
        return replace(nothing, reason=NO_READINGS + span)
    try:
        model = fit_valve(uses, readings, (), held.champion.family if held else None)
    except InputError as error:
        return replace(nothing, reason=str(error))
    if held and _extent(held.baseline) == _extent(held.champion) == _extent(model):
        return replace(nothing, decision=KEPT, reason="its baseline is already from these readings")
    reason += f", from {spoken(model.end - model.start)} of readings"
    return Outcome(model.valve, PROMOTED, reason, model, is_baseline=True)


def objection_to_refit(
    uses: Sequence[TagUse], readings: Readings, held: Held, excluded: Sequence[Period]
) -> tuple[str, str | None]:
    """Name the valve, and why its own models find a history unhealthy, if they do."""
    readings = readings.take(~within(readings.time, excluded))
    champion, baseline = (rerun(m, uses, readings) for m in (held.champion, held.baseline))
    finding = finding_of(champion, baseline, [drift_of(baseline.model, baseline.hours)])
    for run in (champion, baseline):
        # A fit leaves out a few short faults by itself.
        if np.sum(run.status == status.ALARM) > MOST_SHARE * len(run.time):
            finding = (
                finding or f"it is in alarm for {np.mean(run.status == status.ALARM):.0%} of it"
            )
    return uses[0].valve, finding


def _latest(readings: Readings, window: int) -> Readings:
    return readings.take(readings.time > readings.time.max(initial=0) - window)


def _extent(model: ValveModel) -> object:
    return model.start, model.end, model.samples, model.layout
