"""Starts a valve's baseline, and keeps a new fit from taking a fault for normal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline import status
from pipeline.clock import spoken
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.retraining.drift import drift_of
from pipeline.jobs.retraining.examination import finding_of, minute
from pipeline.jobs.retraining.rerun import rerun
from pipeline.jobs.retraining.valve import (
    KEPT,
    NO_READINGS,
    PROMOTED,
    SKIPPED,
    Incumbent,
    Proposal,
    latest,
)
from pipeline.jobs.survey.jobs import survey_history
from pipeline.jobs.training.episodes import MOST_SHARE
from pipeline.jobs.training.fleetwide import like
from pipeline.jobs.training.valve import Period, fit_valve, within
from pipeline.method.signals.routing import Readings
from pipeline.roles import TagUse


def start_baseline(
    uses: Sequence[TagUse],
    readings: Readings,
    incumbent: Incumbent | None,
    window: int,
    since: int | None,
) -> Proposal:
    """Fit a valve anew: from `since` if it was overhauled, or else from its latest readings."""
    if since is None:
        readings, reason = latest(readings, window), "a new valve: its first baseline"
    else:
        # With a fixed end, a command left in a schedule cannot move the baseline week by week.
        readings = readings.take(within(readings.time, [(since, since + window)]))
        reason = f"a new baseline since {minute(since)}"
    nothing = Proposal(
        uses[0].valve, SKIPPED, NO_READINGS, finding=incumbent.finding if incumbent else None
    )
    if not len(readings.time):
        span = "" if since is None else f" in the {spoken(window)} from {minute(since)}"
        return replace(nothing, reason=NO_READINGS + span)
    try:
        fitted = fit_valve(uses, readings, (), incumbent.champion.family if incumbent else None)
    except InputError as error:
        return replace(nothing, reason=str(error))
    model = like(fitted.model, incumbent.champion) if incumbent else fitted.model
    if incumbent and _extent(incumbent.baseline) == _extent(incumbent.champion) == _extent(model):
        return replace(nothing, decision=KEPT, reason="its baseline is already from these readings")
    # The user vouched for the valve after its overhaul, not for what has become of it since.
    lengthened = (
        incumbent and incumbent.baseline.start == model.start and incumbent.baseline.end < model.end
    )
    if incumbent and lengthened and (objection := _objection(uses, readings, incumbent)):
        reason = (
            f"its baseline already starts then, and in the later readings {objection}. "
            "If the valve is sound all the same, give a later --since"
        )
        return replace(nothing, reason=reason)
    reason += f", from {spoken(model.end - model.start)} of readings"
    survey = survey_history(uses, readings)
    if found := ", ".join(one.name for one in survey[0].findings):
        reason += f", in which the survey found: {found}"
    return Proposal(model.valve, PROMOTED, reason, model, is_baseline=True, survey=survey)


def objection_to_refit(
    uses: Sequence[TagUse], readings: Readings, incumbent: Incumbent, excluded: Sequence[Period]
) -> tuple[str, str | None]:
    """Name the valve, and why its own models find a history unhealthy, if they do."""
    return uses[0].valve, _objection(
        uses, readings.take(~within(readings.time, excluded)), incumbent
    )


def _objection(uses: Sequence[TagUse], readings: Readings, incumbent: Incumbent) -> str | None:
    champion = rerun(incumbent.champion, uses, readings)
    baseline = (
        champion
        if incumbent.baseline is incumbent.champion
        else rerun(incumbent.baseline, uses, readings)
    )
    drift = drift_of(baseline.model, baseline.hours)
    if finding := finding_of(champion, baseline, [drift]):
        return finding
    for run in (champion, baseline):
        # A fit leaves out a few short faults by itself.
        if np.sum(run.status == status.ALARM) > MOST_SHARE * len(run.time):
            return f"it is in alarm for {np.mean(run.status == status.ALARM):.0%} of the time"
    # From a clean start, in a range that the baseline hardly knows, a standing fault looks well.
    is_later = readings.time.max(initial=0) > incumbent.baseline.end
    if (incumbent.finding or incumbent.in_alarm) and is_later and not drift.sound:
        suspicion = incumbent.finding or "it was last seen in alarm"
        return f"nothing shows that it was repaired ({suspicion})"
    return None


def _extent(model: ValveModel) -> object:
    return model.start, model.end, model.samples, model.layout
