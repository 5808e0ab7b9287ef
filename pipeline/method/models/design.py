"""A relation's form laid over a history: the series that its trend and remainder are fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.compiled import Array
from pipeline.method.models import trend as trends
from pipeline.method.models.pressures import heads
from pipeline.method.models.relation import HEAD, OPENING, Caution, Gate, Relation, Trend
from pipeline.method.models.trend import enough_of, seen_range
from pipeline.method.ranks import median, quantiles
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.strokes import spells

BRIEF = 0.02  # the share of the history, at each end of the openings, that does not count as seen
HABIT = 0.15  # the share of the history at a stop that makes it a place of rest, and no overload
HIDDEN_SLOPE = 0.5  # residual widths for each standard deviation of a context tag


@dataclass(frozen=True)
class Design:
    layout: Layout
    values: Array  # [sample, slot], with the context as the relation lags it
    form: Relation  # all but the numbers that each fold fits anew
    context: tuple[int, ...]  # inputs that must earn their place
    opening: Array  # the driver after its delay and lag
    head: Array

    @staticmethod
    def of(layout: Layout, values: Array, form: Relation, context: tuple[int, ...]) -> "Design":
        trend, opening = form.trend, np.zeros(len(values))
        if trend.driver != ABSENT:
            driver = np.clip(filled(values[:, trend.driver]), *trend.travel)
            opening = trends.lagged(trends.with_play(driver, trend.play), trend.delay, trend.lag)
        head = heads(trend.head, values)
        if form.context_lag:
            values = values.copy()
            for slot in context:
                values[:, slot] = trends.lagged(filled(values[:, slot]), 0, form.context_lag)
        return Design(layout, values, form, context, opening, head)

    @property
    def target(self) -> Array:
        return self.values[:, self.form.target]

    def inputs(self, slots: tuple[int, ...], rows: Array) -> Array:
        derived = {OPENING: self.opening, HEAD: self.head}
        columns = [derived[s][rows] if s < 0 else self.values[rows, s] for s in slots]
        return np.column_stack([np.empty((len(rows), 0)), *columns])

    def left_by(self, trend: Trend, rows: Array) -> Array:
        curve = trends.curve_of(trend, self.opening[rows])
        left: Array = self.target[rows] - curve * self.head[rows]
        return left

    def near(self, trend: Trend, rows: Array) -> Array:
        """Leave out brief visits to far openings, which would bend the fit where it matters."""
        low, high = trend.driver_range
        near: Array = rows[np.abs(self.opening[rows] - (low + high) / 2) <= 0.75 * (high - low)]
        return near if len(near) > len(rows) / 4 else rows

    def level(self, rows: Array) -> Trend:
        """Fit the level alone, under the form's own slope."""
        form = self.form.trend
        left = self.left_by(replace(form, level=0.0), enough_of(rows))
        return replace(form, level=float(np.clip(left, *quantiles(left, [0.025, 0.975])).mean()))

    def curve(self, rows: Array, priors: trends.Priors, knotted: bool = False) -> Trend:
        """Fit the target over the head as a curve of the opening."""
        rows = self.pressed(rows)
        low, high = quantiles(self._worked(self.opening[enough_of(rows)]), [BRIEF, 1 - BRIEF])
        form = replace(self.form.trend, driver_range=(float(low), float(high)))
        rows = self.near(form, rows)
        opening, target = self.opening[rows], self.target[rows] / self.head[rows]
        trend = trends.fit_curve(form, opening, target, priors(opening, target))
        if knotted:
            trend = trends.with_knots(trend, opening, target)
        low, high = seen_range(self.head[enough_of(rows)])
        return replace(trend, head_range=(float(low), float(high)))

    def _worked(self, opening: Array) -> Array:
        """Leave out stays at a stop, unless they are a habit: they show nothing of the way."""
        (low, high), stop = self.form.trend.travel, self.form.trend.stop
        for at_stop in (opening < low + stop, opening > high - stop):
            opening = np.where(at_stop & (at_stop.mean() < HABIT), np.nan, opening)
        worked: Array = opening[np.isfinite(opening)]
        return worked

    def pressed(self, rows: Array) -> Array:
        some = enough_of(head := self.head[rows])
        pressed: Array = rows[head > 0.2 * median(some[~np.isnan(some)])]
        return pressed

    def timed(self, curve: Trend, rows: Array, longest_lag: float) -> "Design":
        """Give the form the delay and the lag, of at most that time, that suit this curve."""
        rows = self.pressed(rows)
        target, longest = self.target[rows] / self.head[rows], longest_lag / self.layout.period
        moving = trends.fit_dynamics(curve, self.opening[rows], target, longest)
        timing = {name: getattr(moving, name) for name in ("delay", "lag", "usual_motion")}
        form = replace(self.form, trend=replace(self.form.trend, **timing))
        return Design.of(self.layout, self.values, form, self.context)

    def cautions(self, trend: Trend, used: tuple[int, ...], rows: Array) -> tuple[Caution, ...]:
        """Describe the context that the model does not use."""
        taken = (*used, trend.head.inlet, trend.head.outlet)
        left, found = self.left_by(trend, rows), []
        explains = np.column_stack([np.ones(len(rows)), self.inputs((OPENING, *used), rows)])
        for slot in (slot for slot in self.context if slot not in taken):
            context = self.values[rows, slot]
            low, high = seen_range(context)
            context = np.clip(context, low, high)
            # Only the part of it that moved on its own could have shown a slope.
            own = np.std(context - explains @ np.linalg.lstsq(explains, context)[0])
            if own > 1e-6 * (high - low) > 0:
                slope = HIDDEN_SLOPE * trends.robust_width(left) / own
                found.append(Caution(slot, float(low), float(high), float(slope)))
        return tuple(found)


def filled(series: Array) -> Array:
    """Hold the last value through each gap, and the first back to the start."""
    if (known := np.isfinite(series)).all():
        return np.array(series)
    return series[known][np.maximum(np.cumsum(known) - 1, 0)] if known.any() else series * np.nan


def speaking(gate: Gate | None, values: Array, rows: Array, period: int) -> Array:
    """Keep the rows at which a gate is open: the reference for the compiled one."""
    if gate is None:
        return rows
    needed, spoken = -(-gate.rest // period) + 1, np.zeros(len(values), bool)
    for low, high in gate.spans:
        within = (values[:, gate.slot] >= low) & (values[:, gate.slot] <= high)
        for slot, most in gate.also:
            within &= values[:, slot] <= most
        for start, stop in spells(within).tolist():
            spoken[start + needed - 1 : stop] = True
    kept: Array = rows[spoken[rows]]
    return kept
