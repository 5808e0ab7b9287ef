"""Fits the physical trend: position follows command, and flow is Cv(opening) × √ΔP.

Under closed-loop control the history spans a narrow range, where noise and the controller
flatten any fitted slope. So the curve is fitted to averages over blocks, and the slope that
physics suggests stands unless the history rules it out.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import scipy

from pipeline.align.layout import ABSENT
from pipeline.compiled import Array
from pipeline.models.predictor import fading
from pipeline.models.relation import Trend

DELAYS = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8)
LAGS = (0, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)
CHOKES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
BENDS = np.linspace(-8, 8, 33)  # over the whole travel; equal percentage is about 3.9
MEASURED = 0.8  # the share of slow variation that the opening must explain
DYNAMICS_ROWS = 12_000


def robust_width(values: Array) -> float:
    """The standard deviation, were the values Gaussian; outliers do not move it."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def block_means(values: Array, length: int) -> Array:
    means: Array = values[: len(values) // length * length].reshape(-1, length).mean(axis=1)
    return means


def head_of(trend: Trend, values: Array) -> Array:
    if trend.inlet == ABSENT:
        return np.ones(len(values))
    inlet, outlet = values[:, trend.inlet], values[:, trend.outlet]
    drop = np.minimum(inlet - outlet, trend.choke * np.abs(inlet))
    head: Array = np.sqrt(np.maximum(drop, 0))
    return head


def curve_of(trend: Trend, opening: Array) -> Array:
    return trend.level + trend.slope * _bent(opening - trend.middle, trend.bend)


def lagged(driver: Array, delay: float, lag: float) -> Array:
    """The reference for the compiled delay and lag, over an unbroken series."""
    whole = int(delay)
    taps = np.array([0.0] * whole + [1 - (delay - whole), delay - whole]) / (1 + lag)
    moved: Array = scipy.signal.lfilter(taps, [1, -lag / (1 + lag)], driver - driver[0]) + driver[0]
    return moved


def fit_curve(trend: Trend, opening: Array, target: Array, priors: tuple[float, float]) -> Trend:
    """Fit the static curve. `priors` are the physical slopes for direct and reverse action."""
    length = int(np.clip(len(target) // 200, min(10, len(target) // 8), 60))
    x, y = _without_outliers(block_means(opening, length), block_means(target, length))
    middle = float(np.mean(x))
    slope, level, explained = _line(x - middle, y)

    # With noise on both sides, the true slope lies between that of y on x and that of x on y.
    steepest = abs(slope) / max(explained, 1e-9)
    prior = priors[slope < 0]
    if priors == (0, 0):
        return replace(trend, level=level, slope=slope, middle=middle, measured=explained > 0.5)
    if explained < 0.3 or steepest < 0.2 * abs(prior):
        return replace(trend, level=level, slope=priors[0], middle=middle, measured=False)
    best = replace(
        trend,
        level=level,
        slope=float(np.sign(slope) * np.clip(abs(prior), abs(slope), steepest)),
        middle=middle,
        bend=0.0,
        measured=explained > MEASURED,
    )
    bends = BENDS / (trend.travel[1] - trend.travel[0])
    fits = [_line(_bent(x - middle, bend), y) for bend in bends]
    index = int(np.argmax([fit[2] for fit in fits]))
    slope, level, bent_explained = fits[index]
    if bent_explained > 0.9 and 1 - bent_explained < 0.75 * (1 - explained):
        return replace(best, level=level, slope=slope, bend=float(bends[index]), measured=True)
    return best


def fit_choke(trend: Trend, values: Array, opening: Array, flow: Array) -> Trend:
    """Find the share of the inlet pressure past which more drop gives no more flow."""
    every = slice(None, None, len(flow) // DYNAMICS_ROWS + 1)
    values, flow = values[every], flow[every]
    powers = np.vander((opening[every] - opening.mean()) / (opening.std() or 1), 4)

    def error(candidate: Trend) -> float:
        design = powers * head_of(candidate, values)[:, None]
        return float(np.mean(np.abs(flow - design @ np.linalg.lstsq(design, flow)[0])))

    choked = min((replace(trend, choke=choke) for choke in CHOKES), key=error)
    return choked if error(choked) < 0.9 * error(trend) else trend


def fit_dynamics(trend: Trend, driver: Array, target: Array, longest_lag: float) -> Trend:
    """Choose the delay and lag, and note how much the driver usually moves."""
    pieces = np.array_split(np.arange(len(driver)), 8)
    rows = np.concatenate([piece[: DYNAMICS_ROWS // 8] for piece in pieces])
    drivers, measured = np.array_split(driver[rows], 8), target[rows]

    def error(pair: tuple[float, float]) -> float:
        opening = np.concatenate([lagged(part, *pair) for part in drivers])
        left = measured - curve_of(trend, opening)
        # Drift would drown the quick errors that tell one lag from another.
        return float(np.sqrt(np.mean((left - lagged(left, 0, 4 * LAGS[-1])) ** 2)))

    lags = [lag for lag in LAGS if lag <= min(len(driver) / 50, longest_lag)]
    errors = {pair: error(pair) for pair in product(DELAYS, lags)}
    good = [pair for pair, value in errors.items() if value <= 1.01 * min(errors.values())]
    delay, lag = min(good, key=sum)
    motion = scipy.signal.lfilter([1], [1, -fading(lag, delay)], np.abs(np.diff(driver)))
    usual = float(np.quantile(motion, 0.95))
    return replace(trend, delay=float(delay), lag=float(lag), usual_motion=usual)


def _bent(x: Array, bend: float) -> Array:
    return np.expm1(bend * x) / bend if bend else x


def _line(x: Array, y: Array) -> tuple[float, float, float]:
    """Return the slope, the intercept and the share of variance explained."""
    if np.ptp(x) < 1e-9 or np.ptp(y) == 0:
        return 0.0, float(y.mean()), 0.0
    covariance = np.mean((x - x.mean()) * (y - y.mean()))
    slope = float(covariance / x.var())
    return slope, float(y.mean() - slope * x.mean()), float(slope * covariance / y.var())


def _without_outliers(x: Array, y: Array) -> tuple[Array, Array]:
    """Drop the blocks far from a parabola through the bulk, such as those of an old fault."""
    keep = np.ones(len(x), bool)
    for series in (x, y):
        low, high = np.quantile(series, [0.03, 0.97])
        keep &= (series >= low) & (series <= high)
    powers = np.vander((x - x.mean()) / (x.std() or 1), 3)
    for _ in range(3):
        left = y - powers @ np.linalg.lstsq(powers[keep], y[keep])[0]
        keep = np.abs(left) <= 3 * np.quantile(np.abs(left), 0.9)
    return x[keep], y[keep]
