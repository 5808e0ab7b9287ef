"""Finds a lasting step in a valve's curve: the same opening passes another flow from some date."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.clock import HOUR
from pipeline.compiled import Array

LEAST_STEP = 0.1  # of the flow: nobody would act on less
LEAST_HOURS = 24  # of flow on each side, since a header can stay high or low for a shift
LEAST_SHARE = 0.1  # of the hours on each side: a longer record has longer upsets in it
WANDER_HOURS = 12  # the curve's own wander is measured over this time
CLEARANCE = 6  # times its usual size: a step is not just the largest of many swings
NEEDED = 0.85  # the share of the opening's error that may be left once the step is allowed for
TRICKLE = 0.1  # of a high flow; a ratio of smaller flows is mostly the meter's noise


@dataclass(frozen=True)
class Change:
    time: int  # the start of the first hour on the new curve
    size: float  # 0.27 is 27% more flow at the same opening


def find_change(time: Array, opening: Array, flow: Array) -> Change | None:
    """Return the one lasting step that stands clear of the curve's own wander, if there is one.

    Give the flow over the root of the pressure drop where that is known. Samples that are not
    finite are left out. The valve may act either way.

    >>> time = np.arange(96) * HOUR
    >>> opening = 50 + 5 * np.sin(np.arange(96))
    >>> change = find_change(time, opening, opening * np.where(time < 60 * HOUR, 2.0, 2.5))
    >>> change.time // HOUR, round(change.size, 2)
    (60, 0.25)
    """
    hours, opening, flow = _hourly(time, opening, flow)
    least = max(LEAST_HOURS, round(LEAST_SHARE * len(hours)))
    if len(hours) < 2 * least:
        return None
    # Wear and fouling multiply the flow, so on a log scale the curve shifts as a whole.
    log_flow = np.log(flow)
    curve = _powers(opening, 4)
    split = _best_split(curve, log_flow)
    if not least <= split <= len(hours) - least:
        return None
    after = np.arange(len(hours)) >= split
    step, left = _fit(np.column_stack([after, curve]), log_flow)
    if abs(step) < max(np.log1p(LEAST_STEP), _clearance(left)):
        return None
    # A controller holds the flow while the opening follows the header, which flattens the curve.
    # A new setpoint then looks like a step, but not when the curve is fitted the other way round.
    inverse = _powers(log_flow, 3)
    stepped, smooth = (_fit(x, opening)[1] for x in (np.column_stack([after, inverse]), inverse))
    if np.abs(stepped).mean() > NEEDED * np.abs(smooth).mean() + 1e-6 * np.abs(opening).mean():
        return None
    # Sides that share neither an opening nor a flow may be two parts of one curve.
    if _overlap(opening, after) or _overlap(flow, after):
        return Change(int(hours[split]) * HOUR, float(np.expm1(step)))
    return None


def _powers(values: Array, count: int) -> Array:
    return np.vander((values - values.mean()) / (values.std() or 1), count)


def _clearance(left: Array) -> float:
    """A curve that often wanders a third of the way to the other side has not changed for good."""
    wander = pd.Series(left).rolling(WANDER_HOURS).median().abs()
    return float(max(CLEARANCE * wander.median(), 3 * wander.quantile(0.95)))


def _hourly(time: Array, opening: Array, flow: Array) -> tuple[Array, Array, Array]:
    """Medians by the hour take out lags, cycles and spikes."""
    kept = np.isfinite(opening) & np.isfinite(flow)
    if kept.any():
        kept &= flow > max(TRICKLE * np.quantile(flow[kept], 0.9), 0)
    samples = pd.DataFrame({"opening": opening[kept], "flow": flow[kept]})
    medians = samples.groupby(time[kept] // HOUR).median()
    return medians.index.to_numpy(), medians["opening"].to_numpy(), medians["flow"].to_numpy()


def _best_split(curve: Array, values: Array) -> int:
    """Return where a step, fitted together with the curve, explains the most."""
    basis = np.linalg.qr(curve)[0]
    left = values - basis @ (basis.T @ values)
    left = np.clip(left, *np.quantile(left, [0.03, 0.97]))  # a few wild hours have no say
    before = np.arange(1, len(values))
    unexplained = before - np.sum(np.cumsum(basis, axis=0)[:-1] ** 2, axis=1)
    gain = np.cumsum(left - left.mean())[:-1] ** 2 / np.maximum(unexplained, 1e-6)
    return int(before[np.argmax(gain)])


def _fit(terms: Array, values: Array) -> tuple[float, Array]:
    """Return the first term's weight and what is left, with wild hours weighed down."""
    weights = np.ones(len(values))
    for _ in range(5):
        fitted = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        left = values - terms @ fitted
        weights = 1 / np.hypot(1, left / (4 * np.median(abs(left)) + 1e-9))
    return float(fitted[0]), left


def _overlap(values: Array, after: Array) -> bool:
    lows, highs = np.transpose([np.quantile(values[side], [0.1, 0.9]) for side in (after, ~after)])
    return bool(lows.max() <= highs.min())
