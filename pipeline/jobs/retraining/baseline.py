"""Starts a valve's baseline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from pipeline.clock import spoken
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.retraining.examination import Incumbent, minute
from pipeline.jobs.retraining.refit import check_refit, heard_refits
from pipeline.jobs.retraining.valve import KEPT, NO_READINGS, PROMOTED, SKIPPED, Proposal, latest
from pipeline.jobs.survey.jobs import survey_history
from pipeline.jobs.training.fleetwide import Fitted, as_fleet, like
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.valve import fit_valve, within
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.method.signals.routing import Readings
from pipeline.roles import WITNESS, TagUse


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
    is_own = np.array([use.role != WITNESS for use in uses])
    own_uses, own = list(compress(uses, is_own)), readings.take(is_own[readings.channel])
    own = own._replace(channel=(np.cumsum(is_own) - 1).astype(np.int32)[own.channel])
    try:
        fitted = fit_valve(own_uses, own, (), incumbent.champion.family if incumbent else None)
    except InputError as error:
        return replace(nothing, reason=str(error))
    model = _succeeding(incumbent.champion, fitted, uses, readings) if incumbent else fitted.model
    if incumbent and _extent(incumbent.baseline) == _extent(incumbent.champion) == _extent(model):
        return replace(nothing, decision=KEPT, reason="its baseline is already from these readings")
    # The user vouched for the valve after its overhaul, not for what has become of it since.
    if incumbent and incumbent.baseline.start == model.start and incumbent.baseline.end < model.end:
        [refit] = heard_refits([check_refit(uses, readings, incumbent, ())]).values()
        if refit.objection:
            reason = (
                f"its baseline already starts then, and in the later readings {refit.objection}. "
                "If the valve is sound all the same, give a later --since"
            )
            return replace(nothing, reason=reason)
    reason += f", from {spoken(model.end - model.start)} of readings"
    survey = survey_history(own_uses, own)
    if found := ", ".join(one.name for one in survey[0].findings):
        reason += f", in which the survey found: {found}"
    proposal = Proposal(model.valve, PROMOTED, reason, model, is_baseline=True, survey=survey)
    return proposal if incumbent else replace(proposal, first_fit=fitted)


def _succeeding(
    earlier: ValveModel, fitted: Fitted, uses: Sequence[TagUse], readings: Readings
) -> ValveModel:
    """Hear the earlier model's witnesses anew. If it is too soon for that, go on reading them."""
    layout = replace(fitted.model.layout, outer=earlier.layout.outer)
    fitted = replace(fitted, model=replace(fitted.model, layout=layout))
    heard = readings.take(np.array([use.role == WITNESS for use in uses])[readings.channel])
    tags = pa.DictionaryArray.from_arrays(heard.channel, [use.tag for use in uses])
    table = pa.table({"time": heard.time, "tag": tags.cast(pa.string()), "value": heard.value})
    [model] = as_fleet(with_witnesses([fitted], HourlySums([table]), uses))
    if not model.layout.slots(WITNESS):
        kept = (tag for tag in earlier.layout.tags if tag.role == WITNESS)
        model = replace(model, layout=replace(layout, tags=(*layout.tags, *kept)))
    return like(model, earlier)


def _extent(model: ValveModel) -> object:
    return model.start, model.end, model.samples, model.layout
