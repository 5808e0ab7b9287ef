"""Keeps the record of a history that has no baseline: its capacity against its own first days."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method.condition.course import Course, course_of
from pipeline.method.condition.quantities import FULL_HOURS, QUANTITIES
from pipeline.method.models.trend import powers_of, robust_width
from pipeline.method.ranks import quantile, quantiles
from pipeline.method.tests.latch import RELEASE

SIDE = 24  # hours of flow before and since, as a header can stay high or low for a shift
FEWEST_DAYS = 7  # a shorter history is cut into as many parts, which stand for its days
LEAST = 10.0  # percent of the flow: nobody would act on less
CLEARANCE = 3  # times as far as days stray, so that as much lies clear between before and since
NEEDED = 0.85  # the share of the opening's error that may be left once the change is allowed for
TRICKLE = 0.1  # of a high flow; a ratio of smaller flows is mostly the meter's noise


@dataclass(frozen=True)
class Change:
    time: int  # the start of its first hour
    size: float  # 0.27 is 27% more flow at the same opening
    sudden: bool


class _Fit(NamedTuple):
    """passed = curve + size × shape + left"""

    size: float
    capacity: Array  # all but the curve
    left: Array

    @staticmethod
    def of(shape: Array, curve: Array, passed: Array) -> "_Fit":
        size, *weights = _fitted(np.column_stack([shape, curve]), passed)
        capacity = passed - curve @ weights
        return _Fit(size, capacity, capacity - size * shape)


def find_change(time: Array, opening: Array, flow: Array) -> Change | None:
    """Return the one step or ramp that explains the history, if it has lasted to the end.

    Give the flow over the root of the pressure drop where that is known. Samples that are not
    finite are left out. The valve may act either way.

    >>> time = np.arange(120) * HOUR
    >>> opening = 50 + 5 * np.sin(np.arange(120))
    >>> change = find_change(time, opening, opening * np.where(time < 64 * HOUR, 2.0, 2.5))
    >>> change.time // HOUR, round(change.size, 2), change.sudden
    (64, 0.25, True)
    """
    hours = _hourly(time, opening, flow)
    if len(hours) < 2 * SIDE:
        return None
    hour, curve = hours.index.to_numpy(), powers_of(hours.opening.to_numpy(), 3)
    length = min(24, (hour[-1] - hour[0] + 1) // FEWEST_DAYS)
    day, passed = hour // length, hours.flow.to_numpy()
    # The curve is first fitted within days, so that no change can bend it.
    terms = pd.DataFrame(np.column_stack([passed, curve]))
    within = (terms - terms.groupby(day).transform("mean")).to_numpy()
    capacity = passed - curve @ _fitted(within[:, 1:], within[:, 0])
    if (course := _course(capacity, day)).onset < 0:
        return None
    onset, level = (day[-1] - course.onset) * length, np.ones((len(hour), 1))
    halfway = hour[_halfway(level, capacity)]
    end = min(2 * halfway - onset, hour[-1])
    step = _Fit.of(hour >= halfway, level, capacity)
    ramp = _Fit.of(np.interp(hour, [onset, end], [0, 1]), level, capacity)
    if sudden := bool(end < onset + 2 * SIDE or np.abs(step.left).sum() < np.abs(ramp.left).sum()):
        # Whole sides show more of the curve than days do.
        onset = halfway = hour[_halfway(curve, passed)]
    after = hour >= halfway
    if min(after.sum(), (~after).sum()) < SIDE or _may_be_one_curve(hours, after):
        return None
    fit = _Fit.of(after, curve, passed) if sudden else ramp
    bound = max(CLEARANCE * np.nanquantile(abs(_days(fit.left, day)[0]), 0.95), LEAST)
    if abs(fit.size) < bound or _course(fit.capacity, day).level / fit.size < RELEASE:
        return None
    return Change(int(onset) * HOUR, math.expm1(fit.size / 100), sudden)


def _hourly(time: Array, opening: Array, flow: Array) -> pd.DataFrame:
    """Medians take out lags, cycles and spikes. Wear multiplies the flow, so take its logarithm."""
    kept = np.isfinite(opening) & np.isfinite(flow)
    if kept.any():
        kept &= flow > max(TRICKLE * quantile(flow[kept], 0.9), 0)
    samples = pd.DataFrame({"opening": opening[kept], "flow": flow[kept]})
    hours = samples.groupby(time[kept] // HOUR).median()
    return hours.assign(flow=100 * np.log(hours.flow))


def _days(hourly: Array, day: Array) -> tuple[Array, Array]:
    """Give each day's median, or NaN, and its worth as a whole day."""
    by_day = pd.Series(hourly).groupby(day).agg(["median", "size"])
    medians, hours = by_day.reindex(range(day[0], day[-1] + 1)).to_numpy().T
    return medians, np.minimum(hours / FULL_HOURS, 1.0)


def _course(capacity: Array, day: Array) -> Course:
    days, weights = _days(capacity, day)
    wander = robust_width(np.diff(days[np.isfinite(days)])) / math.sqrt(2)
    return course_of(days, np.fmax(wander, QUANTITIES["capacity"].finest) / np.sqrt(weights))


def _halfway(curve: Array, passed: Array) -> int:
    """Give the place at which a step, fitted together with the curve, explains the most."""
    basis = np.linalg.qr(curve)[0]
    left = passed - basis @ (basis.T @ passed)
    left = np.clip(left, *quantiles(left, [0.03, 0.97]))  # a few wild hours have no say
    before = np.arange(1, len(passed))
    unexplained = before - np.sum(np.cumsum(basis, axis=0)[:-1] ** 2, axis=1)
    gain = np.cumsum(left - left.mean())[:-1] ** 2 / np.maximum(unexplained, 1e-6)
    return int(before[np.argmax(gain)])


def _may_be_one_curve(hours: pd.DataFrame, after: Array) -> bool:
    """Feedback flattens the curve, and a new setpoint then looks like a change. But it does not
    when the curve is fitted the other way round, and its sides share no opening and no flow."""
    opening, inverse = hours.opening.to_numpy(), powers_of(hours.flow.to_numpy(), 3)[:, 1:]
    changed, smooth = (np.abs(_Fit.of(x, inverse, opening).left).mean() for x in (after, 0 * after))
    if changed > NEEDED * smooth + 1e-6 * np.abs(opening).mean():
        return True
    sides = hours.groupby(after)
    return bool((sides.quantile(0.1).max() > sides.quantile(0.9).min()).all())


def _fitted(terms: Array, values: Array) -> Array:
    """Least squares, with wild hours weighed down."""
    plain: Array = np.linalg.lstsq(terms, values)[0]
    if (wild := 3 * robust_width(values - terms @ plain)) < 1e-9:
        return plain
    found = scipy.optimize.least_squares(
        lambda weights: terms @ weights - values,
        plain,
        lambda _: terms,
        loss="soft_l1",
        f_scale=wild,
    )
    return np.asarray(found.x)
