"""Gives a plan its physical form, and fits that form to any rows of the history."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.align.layout import ABSENT, Layout
from pipeline.clock import MINUTE, SECOND
from pipeline.compiled import Array
from pipeline.models import trend as trends
from pipeline.models.relation import HEAD, OPENING, Caution, Relation, Trend
from pipeline.models.remainder import seen_range
from pipeline.training.history import History
from pipeline.training.plans import Plan

BRIEF = 0.02  # the share of the history, at each end of the openings, that does not count as seen
HIDDEN_SLOPE = 0.5  # residual widths for each standard deviation of a context tag
SETTLING = 10 * MINUTE  # the time constant with which a slow loop reaches a new setpoint
SLOWEST_VALVE = 30 * SECOND  # as a time constant, with its transmitter's damping


@dataclass(frozen=True)
class Physics:
    """A relation's form (pressures, choke, delay, lag), and the series that follow from it."""

    history: History
    plan: Plan
    form: Trend
    opening: Array
    head: Array

    @property
    def target(self) -> Array:
        return self.history.values[:, self.plan.target]

    def inputs(self, slots: tuple[int, ...], rows: Array) -> Array:
        derived = {OPENING: self.opening, HEAD: self.head}
        columns = [derived[s][rows] if s < 0 else self.history.values[rows, s] for s in slots]
        return np.column_stack([np.empty((len(rows), 0)), *columns])

    def left_by(self, trend: Trend, rows: Array) -> Array:
        left: Array = (
            self.target[rows] - trends.curve_of(trend, self.opening[rows]) * self.head[rows]
        )
        return left

    def fit(self, rows: Array) -> Trend:
        if self.form.driver != self.plan.driver or self.form.driver == ABSENT:
            offset = self.target[rows] - self.opening[rows]
            return replace(self.form, level=float(np.mean(_clipped(offset))))
        rows = rows[self.head[rows] > 0.2 * np.median(self.head[rows])]
        low, high = np.quantile(self.opening[rows], [BRIEF, 1 - BRIEF])
        form = replace(self.form, driver_range=(float(low), float(high)))
        rows = self.near(form, rows)
        opening, target = self.opening[rows], self.target[rows] / self.head[rows]
        trend = trends.fit_curve(form, opening, target, self._priors(opening, target))
        low, high = seen_range(self.head[rows])
        return replace(trend, head_range=(float(low), float(high)))

    def near(self, trend: Trend, rows: Array) -> Array:
        """Leave out brief visits to far openings, which would bend the fit where it matters."""
        low, high = trend.driver_range
        near: Array = rows[np.abs(self.opening[rows] - (low + high) / 2) <= 0.75 * (high - low)]
        return near if len(near) > len(rows) / 4 else rows

    def relation(self, trend: Trend) -> Relation:
        tag = self.history.layout.tags[self.plan.target]
        is_flow = self.plan.kind == "flow"
        lowest = min(tag.least, 0.0) if is_flow else -1e300
        highest = tag.high if tag.saturates is None else tag.saturates
        limits = lowest if tag.low is None else tag.low, 1e300 if highest is None else highest
        typical = tag.typical if is_flow else 0.0
        return Relation(self.plan.kind, self.plan.target, trend, limits=limits, typical=typical)

    def cautions(self, trend: Trend, used: tuple[int, ...], rows: Array) -> tuple[Caution, ...]:
        """Describe the context that the model does not use."""
        taken = (*used, trend.inlet, trend.outlet)
        slots = [slot for slot in self.plan.context if slot not in taken]
        if self.plan.kind == "signal":
            return ()  # nobody has said that the other tags act on it
        if self.plan.kind == "supply":
            # A pump gives less pressure at more flow, so only a fall without that is a loss.
            flow = self.history.layout.slot("flow")
            most = float(np.nanquantile(_filled(self.history.values[:, flow])[rows], 1 - BRIEF))
            return (Caution(flow, -1e300, most, abs(trend.level) / most),) if most > 0 else ()
        left, found = self.left_by(trend, rows), []
        if self.plan.kind == "pv" and not trend.measured:
            found.append(self._saturation(rows))
        explains = np.column_stack([np.ones(len(rows)), self.inputs((OPENING, *used), rows)])
        for slot in slots:
            context = self.history.values[rows, slot]
            low, high = seen_range(context)
            context = np.clip(context, low, high)
            # Only the part of it that moved on its own could have shown a slope.
            own = np.std(context - explains @ np.linalg.lstsq(explains, context)[0])
            if own > 1e-6 * (high - low) > 0:
                slope = HIDDEN_SLOPE * trends.robust_width(left) / own
                found.append(Caution(slot, float(low), float(high), float(slope)))
        return tuple(found)

    def _saturation(self, rows: Array) -> Caution:
        """A pv is held only while its controller has travel to spare."""
        tags = self.history.layout.tags
        shut, full = tags[self.plan.driver].travel
        low, high = np.quantile(self.history.values[rows, self.plan.driver], [BRIEF, 1 - BRIEF])
        low, high = min(low, (low + shut) / 2), max(high, (high + full) / 2)
        steep = 10 * abs(tags[self.plan.target].typical) / (full - shut)
        return Caution(self.plan.driver, float(low), float(high), steep)

    def _priors(self, opening: Array, target: Array) -> tuple[float, float]:
        tags = self.history.layout.tags
        shut, full = tags[self.form.driver].travel
        if self.plan.kind == "position":
            low, high = tags[self.plan.target].travel
            return (high - low) / (full - shut), (low - high) / (full - shut)
        if self.plan.kind == "flow":
            middle, level, least = np.median(opening), np.median(target), 0.05 * (full - shut)
            return level / max(middle - shut, least), -level / max(full - middle, least)
        return 0.0, 0.0


def physics_of(history: History, plan: Plan, rows: Array) -> Physics:
    """Choose the form from `rows`."""
    layout, values = history.layout, history.values
    with np.errstate(invalid="ignore"):
        form = _with_pressures(layout, values, rows) if plan.kind == "flow" else Trend(0.0)
    constant = Physics(history, plan, Trend(0.0), np.zeros(len(values)), np.ones(len(values)))
    if plan.driver == ABSENT:
        return constant

    tag = layout.tags[plan.driver]
    shut, full = tag.travel
    margin = 0.1 * (full - shut)
    within = shut - margin <= tag.least and tag.most <= full + margin
    travel = (
        (shut, full) if within else (2 * tag.least - tag.most - 1, 2 * tag.most - tag.least + 1)
    )
    form = replace(form, driver=plan.driver, travel=travel)
    driver = np.clip(_filled(values[:, plan.driver]), *travel)
    if form.inlet != ABSENT:
        form = trends.fit_choke(form, values[rows], driver[rows], values[rows, plan.target])
    with np.errstate(invalid="ignore"):
        physics = Physics(history, plan, form, driver, trends.head_of(form, values))
    curve = physics.fit(rows)
    if plan.kind == "pv" and not curve.measured:
        return _held(constant)

    rows = rows[physics.head[rows] > 0.2 * np.median(physics.head[rows])]
    # A longer lag would only be smoothing the command's noise, and would miss every real move.
    longest_lag = np.inf if plan.kind == "pv" else SLOWEST_VALVE / layout.period
    target = physics.target[rows] / physics.head[rows]
    moving = trends.fit_dynamics(curve, driver[rows], target, longest_lag)
    form = replace(form, delay=moving.delay, lag=moving.lag, usual_motion=moving.usual_motion)
    return replace(physics, form=form, opening=trends.lagged(driver, form.delay, form.lag))


def _held(constant: Physics) -> Physics:
    """A pv that its controller holds whatever the opening, such as a level, has its setpoint."""
    layout, values = constant.history.layout, constant.history.values
    setpoint = layout.slot("setpoint")
    if setpoint == ABSENT:
        return constant
    lag = max(SETTLING / layout.period, 3.0)
    form = Trend(0.0, setpoint, slope=1.0, lag=lag, driver_range=(-1e150, 1e150))
    return replace(constant, form=form, opening=trends.lagged(_filled(values[:, setpoint]), 0, lag))


def _with_pressures(layout: Layout, values: Array, rows: Array) -> Trend:
    inlet, outlet = layout.slot("inlet_pressure"), layout.slot("outlet_pressure")
    if ABSENT in (inlet, outlet) or np.mean(values[rows, inlet] > values[rows, outlet]) < 0.9:
        return Trend(0.0)  # they are in different units, or not on either side of this valve
    return Trend(0.0, inlet=inlet, outlet=outlet)


def _filled(series: Array) -> Array:
    filled: Array = pd.Series(series).where(np.isfinite(series)).ffill().bfill().to_numpy()
    return filled


def _clipped(series: Array) -> Array:
    low, high = np.quantile(series, [0.025, 0.975])
    clipped: Array = np.clip(series, low, high)
    return clipped
