"""Fits the physical trend: position follows command, and flow is Cv(opening) × √ΔP.

Under closed-loop control the history spans a narrow range, where noise and the controller
flatten any fitted slope. So the curve is fitted to averages over blocks, and the slope that
physics suggests stands unless the history rules it out.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
import scipy

from pipeline.compiled import Array, kernel
from pipeline.method.models.predictor import end_slope, fading, taken_up
from pipeline.method.models.relation import Trend
from pipeline.method.ranks import median, quantile, quantiles

DELAYS = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8)
LAGS = (0, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
BENDS = np.linspace(-8, 8, 161)  # over the whole travel; equal percentage is about 3.9
STRIDE = 8  # through those, in a first search
MEASURED = 0.8  # the share of slow variation that the opening must explain
DYNAMICS_ROWS = 12_000
PLAYS = np.linspace(0.01, 0.1, 10)  # of travel
STEPS = 0.02  # the share of a history's moves that are steps, such as those of a setpoint
KNOTS = 12
UNEXPLAINED = 0.35  # of the variance: knots that leave more follow the controller and the header
WIDE = 0.1  # of travel: over less, the controller and noise shape the history more than the valve
ENOUGH = 30_000  # samples, of which the tails below still hold sixty
_SCATTER = np.random.default_rng(0).random(ENOUGH)
TAILS = 0.002  # the share of the history, at each end of an input, that does not count as seen
Priors = Callable[[Array, Array], tuple[float, float]]  # of the opening and the target


def enough_of(values: Array, most: int = ENOUGH) -> Array:
    """Thin a long history: one sample from each of so many equal parts, and the same each time.

    They lie at random within their parts, since an even stride could fall in step with a cycle.
    """
    if len(values) <= most:
        return values
    some: Array = values[_scattered(len(values), most)]
    return some


@lru_cache(16)  # each fold asks many times
def _scattered(count: int, most: int) -> Array:
    edges = np.arange(most + 1) * count // most
    places: Array = edges[:-1] + (_SCATTER[:most] * np.diff(edges)).astype(int)
    return places


def powers_of(values: Array, degree: int) -> Array:
    """Give the terms of a polynomial, highest first, on a scale that keeps its fit stable."""
    return np.vander((values - values.mean()) / (values.std() or 1), degree + 1)


def seen_range(values: Array) -> tuple[Array, Array]:
    low, high = np.apply_along_axis(quantiles, 0, enough_of(values), [TAILS, 1 - TAILS])
    return low, high


def robust_width(values: Array) -> float:
    """The standard deviation, were the values Gaussian; outliers do not move it."""
    return float(1.4826 * median(np.abs(values - median(values))))


def block_means(values: Array, length: int) -> Array:
    whole = values[: len(values) // length * length]
    means: Array = whole.reshape(-1, length, *values.shape[1:]).mean(axis=1)
    return means


def curve_of(trend: Trend, opening: Array) -> Array:
    if not trend.knots:
        return trend.level + trend.slope * _bent(opening - trend.middle, trend.bend)
    x, y = np.array(trend.knots).T
    past = opening - np.clip(opening, x[0], x[-1])
    low, high = (end_slope(np.ravel(trend.knots), len(x), top) for top in (False, True))
    curve: Array = np.interp(opening, x, y) + past * np.where(past > 0, high, low)
    return curve


def slope_at(trend: Trend, opening: float) -> float:
    """The curve's slope about an opening, over a tenth of the openings that were seen."""
    low, high = trend.driver_range
    if not (trend.knots or trend.bend) or high <= low:
        return trend.slope
    around = min(max(opening, low), high) + np.array([-0.05, 0.05]) * (high - low)
    below, above = curve_of(trend, around).tolist()
    return (above - below) / (0.1 * (high - low)) or trend.slope


def lagged(driver: Array, delay: float, lag: float) -> Array:
    """The reference for the predictor's delay and lag, over an unbroken series."""
    moved = np.empty(len(driver))
    _lag(np.ascontiguousarray(driver, float), float(delay), float(lag), moved)
    return moved


@kernel
def _lag(driver: Array, delay: float, lag: float, moved: Array) -> None:
    whole, kept, value = int(delay), lag / (1 + lag), 0.0
    for row in range(len(driver)):
        newer, older = driver[max(row - whole, 0)], driver[max(row - whole - 1, 0)]
        late = newer - driver[0] + (delay - whole) * (older - newer)
        value = kept * value + (1 - kept) * late
        moved[row] = value + driver[0]


def with_play(driver: Array, play: float) -> Array:
    plug = np.array(driver, float)
    if play:
        _take_up(plug, play)
    return plug


@kernel
def _take_up(series: Array, play: float) -> None:
    for row in range(1, len(series)):
        series[row] = taken_up(series[row - 1], series[row], play)


def fit_play(trend: Trend, driver: Array, target: Array, rows: Array) -> Trend:
    """Find the play, if the target runs along one curve going up and another coming down."""
    rows = rows[:: len(rows) // DYNAMICS_ROWS + 1]
    measured = np.clip(target[rows], *seen_range(target[rows]))

    def error(play: float) -> float:
        opening = with_play(driver, play)[rows]
        powers = powers_of(opening, 4)
        return float(np.mean(np.abs(measured - powers @ np.linalg.lstsq(powers, measured)[0])))

    best = min(PLAYS * (trend.travel[1] - trend.travel[0]), key=error)
    return replace(trend, play=float(best)) if error(best) < 0.85 * error(0.0) else trend


def fit_curve(trend: Trend, opening: Array, target: Array, priors: tuple[float, float]) -> Trend:
    """Fit the static curve. `priors` are the physical slopes either way, the likelier first."""
    length = int(np.clip(len(target) // 200, min(10, len(target) // 8), 60))
    x, y = _without_outliers(block_means(opening, length), block_means(target, length))
    middle = float(np.mean(x))
    slope, level, explained = _line(x - middle, y)

    # With noise on both sides, the true slope lies between that of y on x and that of x on y.
    steepest = abs(slope) / max(explained, 1e-9)
    prior = priors[bool(slope * priors[0] < 0)]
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
    coarse = STRIDE * _best_bend(x - middle, y, bends[::STRIDE])
    near = bends[max(coarse - STRIDE, 0) : coarse + STRIDE]
    bend = float(near[_best_bend(x - middle, y, near)])
    slope, level, bent_explained = _line(_bent(x - middle, bend), y)
    if bent_explained > 0.9 and 1 - bent_explained < 0.75 * (1 - explained):
        return replace(best, level=level, slope=slope, bend=bend, measured=True)
    return best


def _best_bend(x: Array, y: Array, bends: Array) -> int:
    curves = np.array([_bent(x, bend) for bend in bends])
    curves -= curves.mean(axis=1, keepdims=True)
    return int(np.argmax((curves @ (y - y.mean())) ** 2 / np.sum(curves**2, axis=1)))


def step_slope(opening: Array, flow: Array) -> float:
    """Return the slope that the largest steps of the flow agree on, or 0 if they do not.

    A wandering header can hide the curve, but it stands still while the valve makes a step.
    """
    length = max(len(flow) // 2000, 4)
    opened, rose = (np.diff(block_means(series, length)) for series in (opening, flow))
    if len(rose) * STEPS < 10:
        return 0.0
    largest = np.abs(rose) > quantile(np.abs(rose), 1 - STEPS)
    if largest.sum() < 10:
        return 0.0
    low, middle, high = quantiles(opened[largest] / rose[largest], [0.25, 0.5, 0.75])
    return float(1 / middle) if high - low < abs(middle) else 0.0


def with_knots(trend: Trend, opening: Array, target: Array) -> Trend:
    """Follow the history's own shape where it is clear and the curve misses it.

    Real valves pass nothing over the first part of their travel, and flatten at the top.
    """
    low, high = trend.driver_range
    if high - low < WIDE * (trend.travel[1] - trend.travel[0]) or len(target) < 20 * KNOTS:
        return trend
    way, inside = np.sign(trend.slope), (opening >= low) & (opening <= high)
    opening, target = (
        enough_of(opening[inside]),
        np.clip(enough_of(target[inside]), *seen_range(target)),
    )
    # Half by travel and half by time, so that neither the ends nor the usual openings go short.
    shares = np.linspace(0, 1, KNOTS)
    x = np.unique((quantiles(opening, shares) + low + shares * (high - low)) / 2)
    steps = np.empty((len(x) - 1, len(opening)))  # each rises over one interval
    for step, start, width in zip(steps, x, np.diff(x), strict=False):
        step[:] = way * np.clip((opening - start) / width, 0, 1)
    mean = steps.mean(axis=1)
    steps -= mean[:, None]
    root = np.linalg.cholesky(steps @ steps.T + 1e-3 * np.eye(len(mean)))
    rises = scipy.optimize.nnls(root.T, np.linalg.solve(root, steps @ target))[0]
    y = target.mean() - mean @ rises + way * np.cumsum([0.0, *rises])
    # Past its ends, it may be as steep as its steepest half.
    half = len(x) // 2
    slope = float(way * np.max(np.abs(y[half:] - y[:-half]) / (x[half:] - x[:-half])))
    knots = tuple(zip(x.tolist(), y.tolist(), strict=True))
    knotted = replace(trend, knots=knots, slope=slope, bend=0.0, measured=True)
    errors = [np.mean((target - curve_of(one, opening)) ** 2) for one in (trend, knotted)]
    return knotted if errors[1] < min(0.9 * errors[0], UNEXPLAINED * target.var()) else trend


def fit_dynamics(trend: Trend, driver: Array, target: Array, longest_lag: float) -> Trend:
    """Choose the delay and lag, and note how much the driver usually moves."""
    pieces, length = np.array_split(np.arange(len(driver)), 8), DYNAMICS_ROWS // 8
    # A setpoint may rest for hours, and only its moves show anything.
    moves = (int(np.argmax(driver[piece] != driver[piece[0]])) for piece in pieces)
    ends = (max(move + 7 * length // 8, length) for move in moves)
    rows = np.concatenate([piece[:end][-length:] for piece, end in zip(pieces, ends, strict=True)])
    drivers, measured = np.array_split(driver[rows], 8), target[rows]

    lags = [lag for lag in LAGS if lag <= min(len(driver) / 50, longest_lag)]

    def error(pair: tuple[float, float]) -> float:
        opening = np.concatenate([lagged(part, *pair) for part in drivers])
        left = measured - curve_of(trend, opening)
        # Drift would drown the quick errors that tell one lag from another.
        return float(np.sqrt(np.mean((left - lagged(left, 0, 4 * max(lags[-1], 64))) ** 2)))

    # The lag alone first, and then each delay with the lags that it could replace.
    plain = min(lags, key=lambda lag: error((0, lag)))
    near = [lag for lag in lags if plain / 8 - 1 <= lag <= plain]
    delays = [delay for delay in DELAYS if delay <= max(longest_lag, 1)]
    errors = {pair: error(pair) for pair in product(delays, near)}
    good = [pair for pair, value in errors.items() if value <= 1.01 * min(errors.values())]
    delay, lag = min(good, key=sum)
    trend = replace(trend, delay=float(delay), lag=float(lag))
    return replace(trend, usual_motion=usual_motion(trend, driver))


def usual_motion(trend: Trend, driver: Array) -> float:
    fade = fading(trend.lag, trend.delay)
    return quantile(scipy.signal.lfilter([1], [1, -fade], np.abs(np.diff(driver))), 0.95)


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
        low, high = quantiles(series, [0.03, 0.97])
        keep &= (series >= low) & (series <= high)
    powers = powers_of(x, 2)
    for _ in range(3):
        left = y - powers @ np.linalg.lstsq(powers[keep], y[keep])[0]
        keep = np.abs(left) <= 3 * quantile(np.abs(left), 0.9)
    return x[keep], y[keep]
