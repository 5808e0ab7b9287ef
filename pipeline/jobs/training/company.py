"""Finishes each valve's model with what only the whole fleet can show."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.clock import HOUR
from pipeline.compiled import Array, kernel
from pipeline.engine.cohorts import cohorts, grouped
from pipeline.engine.model import ValveModel
from pipeline.jobs.training.calibration import rms
from pipeline.jobs.training.history import History
from pipeline.method.detection import witness
from pipeline.method.signals.layout import ABSENT

FEWEST_PEERS = 2  # valves whose wander says anything of the site's
MARKS = 200  # by which a command and a setpoint are compared
SAME = 0.95  # the correlation of their changes, past which one is the other


def _no_series() -> "pd.Series[float]":
    return pd.Series(dtype=float)


@dataclass(frozen=True)
class Fitted:
    """A model, with the little of its history that the fleet needs."""

    model: ValveModel
    offsets: "pd.Series[float]" = field(default_factory=_no_series)  # of its flow, by the hour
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


def in_company(fits: Sequence[Fitted]) -> list[ValveModel]:
    models = [fit.model for fit in fits]
    if len(fits) < 2:
        return models
    outer = _outer_loops(fits)
    models = [replace(m, layout=replace(m.layout, outer=n in outer)) for n, m in enumerate(models)]
    wander, own = np.array([rms(fit.offsets.to_numpy()) for fit in fits]), _own_wander(fits)
    if np.count_nonzero(wander) >= FEWEST_PEERS:
        # What a quarter of a site's flows did in these few weeks, any of them may do in a year.
        usual = np.quantile(wander[wander > 0], 0.75)
        wander, own = np.maximum(wander, usual), np.maximum(own, usual)
    return list(map(with_wander, models, wander.tolist(), own.tolist()))


def like(model: ValveModel, earlier: ValveModel) -> ValveModel:
    """Give a valve that was fitted alone what the fleet had shown of its earlier model."""
    model = replace(model, layout=replace(model.layout, outer=earlier.layout.outer))
    before = max((watch.bounds for watch in earlier.watches), key=lambda bounds: bounds.wander)
    now = max(watch.bounds.wander for watch in model.watches)
    return with_wander(model, max(before.wander, now), before.own_wander or now)


def with_wander(model: ValveModel, wander: float, own: float) -> ValveModel:
    watches = (
        replace(watch, bounds=replace(watch.bounds, wander=wander, own_wander=own))
        if setting.policy.witnessed
        else watch
        for watch, setting in zip(model.watches, model.watched(), strict=True)
    )
    return replace(model, watches=tuple(watches))


def _own_wander(fits: Sequence[Fitted]) -> Array:
    """Take from each valve's offsets what its neighbours shared, as the engine will."""
    models = [fit.model for fit in fits]
    witnessed = np.array([len(fit.offsets) > 0 for fit in fits])
    in_group, own = grouped(models), np.zeros(len(fits))
    for valve, others in enumerate(witness.neighbours(cohorts(models), witnessed)):
        offsets = fits[valve].offsets
        left = offsets.to_numpy(copy=True)
        if len(others):
            heard = np.column_stack([fits[n].offsets.reindex(offsets.index) for n in others])
            _unshare(left, np.sort(heard), np.isfinite(heard).sum(axis=1), bool(in_group[valve]))
        own[valve] = rms(left)
    return own


@kernel
def _unshare(offsets: Array, heard: Array, counts: Array, in_group: bool) -> None:
    for hour in range(len(offsets)):
        offsets[hour] = witness.unshared(offsets[hour], heard[hour], counts[hour], in_group)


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
