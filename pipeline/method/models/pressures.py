"""Fits the form of a valve's head: liquid or gas, where it chokes, and its gauges' zero."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import scipy

from pipeline.compiled import Array
from pipeline.method.models.head import fill_heads
from pipeline.method.models.relation import Head, Pipework
from pipeline.method.models.trend import block_means, powers_of, seen_range
from pipeline.method.ranks import quantiles
from pipeline.method.signals.layout import ABSENT, Layout

PHASES = ("liquid", "gas", "steam")
# One atmosphere in the usual units, as they are spelled without a closing a or g.
ATMOSPHERES = {
    **{"bar": 1.013, "psi": 14.7, "kpa": 101.3, "mpa": 0.1013, "mbar": 1013.0, "pa": 101_325.0},
    **{"kg/cm2": 1.033, "kgf/cm2": 1.033, "atm": 1.0},
}
LIQUID_CHOKES = np.arange(0.9, 0.29, -0.05).tolist()  # FL², from globe valves to ball valves
GAS_CHOKES = (0.7, 0.85, 0.55, 0.4, 0.25)  # Fγ·xT, a globe valve's first
FLASHING = (0.0, 0.25, 0.5)  # of the inlet pressure
WARMING = 0.03  # the share by which a liquid's vapour pressure rises with each degree
GAIN = 0.8  # a form with more physics must leave no more than this share of the error
ROWS, FOLDS = 3000, 3


def heads(head: Head, values: Array) -> Array:
    """Return the head at each sample, or 1 where the valve has no pressures."""
    out = np.ones(len(values))
    if head.inlet != ABSENT:
        zero = np.full(len(values), head.zero)
        if head.temperature != ABSENT:
            warmer = values[:, head.temperature] - head.usual_temperature
            zero += head.warming * np.where(np.isfinite(warmer), warmer, 0.0)
        inlet, outlet = (np.ascontiguousarray(values[:, s]) for s in (head.inlet, head.outlet))
        fill_heads(inlet, outlet, zero, head.choke, head.gas, out)
    return out


def fit_head(layout: Layout, values: Array, opening: Array, flow: Array) -> Head:
    """Choose, by cross-validation, the simplest form that the layout's `phase` allows."""
    inlet, outlet = layout.slot("inlet_pressure"), layout.slot("outlet_pressure")
    if ABSENT in (inlet, outlet) or np.mean(values[:, inlet] > values[:, outlet]) < 0.9:
        return Head()  # they are in different units, or not on either side of this valve
    drops = values[:, inlet] - values[:, outlet]
    least, most = quantiles(drops[~np.isnan(drops)], [0.02, 0.98]).tolist()
    # In single samples a choked form would win merely by leaving out the outlet gauge's noise.
    length = len(flow) // ROWS + 1
    values, opening, flow = (block_means(series, length) for series in (values, opening, flow))
    powers = powers_of(opening, 3)
    fold = np.arange(len(flow)) * 4 * FOLDS // len(flow) % FOLDS
    folds = [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(FOLDS)]

    @cache
    def error(head: Head) -> float:
        design, left = powers * np.nan_to_num(heads(head, values))[:, None], flow.copy()
        for train, test in folds:
            weights = np.linalg.lstsq(design.take(train, 0), flow[train])[0]
            left[test] -= design.take(test, 0) @ weights
        return float(np.mean(np.abs(left)))

    plain = Head(inlet, outlet)
    gases = [
        replace(plain, gas=True, zero=-atmosphere, choke=choke)
        for atmosphere, choke in product(_atmospheres(layout, inlet), GAS_CHOKES)
    ]
    gas = min(gases, key=error)
    if layout.phase in ("gas", "steam"):
        return gas if error(gas) < 0.99 * error(gases[0]) else gases[0]
    vacuum = -_atmospheres(layout, inlet)[0]
    cold = min((replace(plain, choke=choke, zero=vacuum) for choke in LIQUID_CHOKES), key=error)
    best = cold if error(cold) < GAIN * error(plain) else plain
    # A free vapour pressure can mimic any slow drift, and is wild outside the history.
    hot = _choked_liquid(layout, plain, error)
    best = hot if error(hot) < GAIN**2 * error(best) else best
    if layout.phase is None and error(gas) < min(0.98 * error(best), GAIN**0.5 * error(plain)):
        best = gas
    return best if best is plain else replace(best, drops=(max(least, 0.0), most))


def fit_pipework(flow: Array, head: Array) -> Pipework | None:
    """Learn what the pipes take of the pressure at each flow, if the history shows it."""
    known = np.isfinite(flow + head)
    flows, heads = (np.clip(one[known], *seen_range(one[known])) ** 2 for one in (flow, head))
    if not (np.ptp(flows) and np.ptp(heads)):
        return None
    at_rest, slope = np.polynomial.polynomial.polyfit(flows, heads, 1).tolist()
    return Pipework(at_rest, -slope, float(np.std(heads - slope * flows))) if slope < 0 else None


def _atmospheres(layout: Layout, inlet: int) -> list[float]:
    """List what the gauges may leave out of the absolute pressure, likeliest first."""
    tag = layout.tags[inlet]
    unit = re.sub(r"[\s()_-]", "", (tag.unit or "").lower().replace("²", "2"))
    if unit in ATMOSPHERES:
        return [ATMOSPHERES[unit], 0.0]
    if (named := re.fullmatch(r"(.+?)(a|abs|g|gauge)", unit)) and named[1] in ATMOSPHERES:
        return [ATMOSPHERES[named[1]] if named[2][0] == "g" else 0.0]
    # Most lines run at a few atmospheres.
    usual = [ATMOSPHERES[name] for name in ("bar", "psi", "kpa", "mpa", "mbar", "pa")]
    usual.sort(key=lambda one: abs(np.log(max(abs(tag.typical), 1e-9) / one / 6)))
    return [*usual[:2], 0.0]


def _choked_liquid(layout: Layout, plain: Head, error: Callable[[Head], float]) -> Head:
    pressure, temperature = abs(layout.tags[plain.inlet].typical), layout.slot("temperature")

    def form(numbers: Array | tuple[float, ...]) -> Head:
        choke, flashing, warming = map(float, numbers)
        head = replace(plain, choke=min(max(choke, 0.2), 1.0), zero=min(flashing, 0.9) * pressure)
        if temperature == ABSENT or warming <= 0:
            return head
        usual = layout.tags[temperature].typical
        warming = min(warming, 2 * WARMING) * pressure
        return replace(head, temperature=temperature, usual_temperature=usual, warming=warming)

    starts = [
        (choke, share, WARMING * share) for choke, share in product(LIQUID_CHOKES[::3], FLASHING)
    ]
    start = np.array(min(starts, key=lambda numbers: error(form(numbers))))
    if error(form(start)) > 0.98 * error(plain):
        return form(start)  # nothing suggests that it chokes
    simplex = start + np.vstack([np.zeros(3), np.diag([0.05, 0.1, WARMING / 6])])
    options = {"initial_simplex": simplex, "maxfev": 80}
    found = scipy.optimize.minimize(
        lambda numbers: error(form(numbers)), start, method="Nelder-Mead", options=options
    )
    return form(found.x)
