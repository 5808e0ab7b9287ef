"""Finishes each valve's model with what only the whole fleet can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.cohorts import cohorts, groups, members
from pipeline.engine.model import ValveModel
from pipeline.jobs.training.history import History
from pipeline.method.condition.neighbours import unshared
from pipeline.method.condition.quantities import Reading, as_log, wander_of
from pipeline.method.condition.record import is_indirect
from pipeline.method.signals.layout import ABSENT
from pipeline.method.witnesses.panel import agreed

UNSHARED = 2 / 3  # of a site's usual wander
COUNT_DRIFTS = 1.5  # the opening that a flow needs drifts for months, of which a history sees part
FEWEST_PEERS = 2  # valves whose wander says anything of the site's
MARKS = 200  # by which a command and a setpoint are compared
SAME = 0.95  # the correlation of their changes, past which one is the other


def _no_series() -> "pd.Series[float]":
    return pd.Series(dtype=float)


@dataclass(frozen=True)
class Fitted:
    """A model, with the little of its history that the fleet needs."""

    model: ValveModel
    flows: "pd.Series[float]" = field(default_factory=_no_series)  # its indirect capacity, by day
    heard: "pd.Series[float]" = field(default_factory=_no_series)  # the same, by its witnesses
    hours: pd.DataFrame = field(default_factory=pd.DataFrame)  # its means, while at work
    command: "pd.Series[float]" = field(default_factory=_no_series)
    setpoint: "pd.Series[float]" = field(default_factory=_no_series)

    @property
    def valve(self) -> str:
        return self.model.valve


def marks_of(history: History, role: str) -> "pd.Series[float]":
    """Give a tag's means over stretches of the shared clock: hours, or parts of one."""
    slot, time = history.layout.slot(role), history.time
    if slot == ABSENT:
        return _no_series()
    length = HOUR if time[-1] - time[0] > MARKS * HOUR / 4 else HOUR // 30
    values = pd.Series(history.values[:, slot]).where(np.isfinite)
    return values.groupby(time // length * length).mean().iloc[1:-1].iloc[-MARKS:].astype("float32")


def as_fleet(fits: Sequence[Fitted]) -> list[ValveModel]:
    return with_wanders(with_cascades(fits))


def with_cascades(fits: Sequence[Fitted]) -> list[Fitted]:
    outer = _outer_loops(fits) if len(fits) > 1 else set()
    return [
        replace(fit, model=replace(fit.model, layout=replace(fit.model.layout, outer=n in outer)))
        for n, fit in enumerate(fits)
    ]


def with_wanders(fits: Sequence[Fitted]) -> list[ValveModel]:
    """Learn how far each capacity strays, once its neighbours and witnesses have been heard."""
    models = [fit.model for fit in fits]
    days = pd.DataFrame({n: fit.flows for n, fit in enumerate(fits)}, dtype=float).map(as_log)
    own, group = days.to_numpy(copy=True), groups(models)
    for cohort in members(cohorts(models)) if fits else ():
        for day in own:
            day[cohort] = unshared(day[cohort], group[cohort])
    whole, left = np.full((2, len(fits)), np.nan)
    for n, fit in enumerate(fits):
        both = pd.concat([pd.Series(own[:, n], days.index), fit.heard.map(as_log)], axis=1)
        agreeing = [agreed([Reading(one) for one in day]).value for day in both.to_numpy(float)]
        whole[n], left[n] = wander_of(days[n].to_numpy()), wander_of(np.array(agreeing))
    if (flows := np.isfinite(whole)).sum() >= FEWEST_PEERS:
        # What a quarter of a site's flows did in these few weeks, any of them may do in a year.
        # And neighbours that shared its wander then may not go on doing so.
        usual = np.quantile(whole[flows], 0.75)
        whole = np.fmax(whole, usual)
        left = np.where(flows, np.fmax(left, UNSHARED * usual), left)
    counted = [bool(model.panel and model.panel.needed) for model in models]
    left = np.where(counted, COUNT_DRIFTS * whole, left)
    return list(map(with_wander, models, whole.tolist(), left.tolist()))


def like(model: ValveModel, earlier: ValveModel) -> ValveModel:
    """Give a valve that was fitted alone what the fleet had shown of its earlier model."""
    model = replace(model, layout=replace(model.layout, outer=earlier.layout.outer))
    whole = 100 * max(watch.bounds.wander for one in (model, earlier) for watch in one.watches)
    own = [one.wander for one in earlier.measures if one.quantity == "capacity"]
    return with_wander(model, whole, own[0]) if own else model


def with_wander(model: ValveModel, whole: float, own: float) -> ValveModel:
    """Both are in percent: of an indirect flow, and of the part that is the valve's own."""
    watches, measures = list(model.watches), list(model.measures)
    for place, setting in enumerate(model.watched()):
        if setting.policy.indirect and math.isfinite(whole):
            bounds = replace(setting.bounds, wander=whole / 100)
            watches[place] = replace(watches[place], bounds=bounds)
    if measures and is_indirect(measures[0], model.watched()) and math.isfinite(own):
        measures[0] = replace(measures[0], wander=own)
    return replace(model, watches=tuple(watches), measures=tuple(measures))


def _outer_loops(fits: Sequence[Fitted]) -> set[int]:
    """Find the loops with no stem of their own whose command is another loop's setpoint."""
    bare = [n for n, fit in enumerate(fits) if fit.model.layout.slot("position") == ABSENT]
    commands, setpoints = (
        pd.DataFrame({n: series for n, series in some if len(series)}).diff()
        for some in (
            ((n, fits[n].command) for n in bare),
            ((n, fit.setpoint) for n, fit in enumerate(fits)),
        )
    )
    shared = commands.index.intersection(setpoints.index)[-MARKS:]
    if len(shared) < MARKS / 10:
        return set()
    # By rank, so that an outage or a spell out of cascade does not decide it.
    x, y = (_unit(one.loc[shared].rank().to_numpy()) for one in (commands, setpoints))
    return {
        int(valve)
        for valve, column in zip(commands.columns, x.T, strict=True)
        if (np.abs(column @ y)[setpoints.columns != valve] > SAME).any()
    }


def _unit(columns: Array) -> Array:
    centred = np.nan_to_num(columns - pd.DataFrame(columns).mean().to_numpy())
    unit: Array = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-30)
    return unit
