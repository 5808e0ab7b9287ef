"""Finds the ranges in which a relation has much doubt, and describes the valve there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.jobs.retraining.wear import finest_offset, usual_settings
from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.models.relation import HEAD, OPENING, Axis, Extension, Relation
from pipeline.method.models.trend import seen_range, slope_at
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.base import JUMP

UNFAMILIAR = 3.0  # jump bounds of doubt, on both sides together, that make a range worth learning
FEWEST_BLOCKS = 12  # a shorter visit, such as a spell of saturation, is no operating range
NEIGHBOURS = 0.5  # of an input's known range: blocks nearer than this are in the same new range
HELD_OUT = 0.25
SETTLED = 48  # blocks after which a mean is surer than the bound on a lasting offset


@dataclass(frozen=True)
class NewRange:
    relation: int
    learn: Array  # samples of the rerun
    test: Array  # later ones
    lasting: float  # the least offset of the relation that alarms


def block_of(model: ValveModel) -> int:
    """The time that counts as one observation: an hour, or less after a short history."""
    return max(min(model.span // 200, HOUR), 5 * model.layout.period)


def new_ranges(champion: Rerun, usable: Array) -> Iterator[NewRange]:
    from sklearn.cluster import DBSCAN  # slow to import, and a monitor seldom needs it

    block, settings = block_of(champion.model), usual_settings(champion.model)
    for index, setting in enumerate(settings):
        rows, known = champion.rows[:, index], _known(setting.relation)
        judged = usable & np.isfinite(champion.verdicts[:, index]["score"])
        doubted = rows["below"] + rows["above"] > UNFAMILIAR * setting.limits[JUMP] * rows["scale"]
        samples = np.flatnonzero(judged & doubted)
        if not len(samples):
            continue
        inputs = pd.DataFrame(_inputs(champion, index, samples))
        places = inputs.groupby(champion.time[samples] // block)
        full = places.size() >= 0.25 * np.median(np.unique_counts(champion.time // block).counts)
        middles = places.median()[full]
        if len(middles) < FEWEST_BLOCKS:
            continue
        widths = np.maximum(np.ptp(list(known.values()), axis=1), places.std().median() + 1e-9)
        labels = DBSCAN(NEIGHBOURS, metric="chebyshev").fit_predict(middles / widths)
        for label in range(labels.max() + 1):
            blocks = middles.index[labels == label]
            if len(blocks) >= FEWEST_BLOCKS:
                own = samples[np.isin(champion.time[samples] // block, blocks)]
                learn, test = np.split(own, [round(len(own) * (1 - HELD_OUT))])
                yield NewRange(index, learn, test, finest_offset(champion.model, settings, index))


def left_by(run: Rerun, relation: int, samples: Array) -> Array:
    """Return the residuals, without their spikes."""
    left = run.rows[samples, relation]["measured"] - run.verdicts[samples, relation]["expected"]
    clipped: Array = np.clip(left, *seen_range(left))
    return clipped


def fit_extension(plain: Rerun, found: NewRange) -> Extension:
    """`plain` is the run of the model without its extensions."""
    from sklearn.linear_model import Ridge

    relation = plain.model.watches[found.relation].relation
    known, rows = _known(relation), plain.rows[found.learn, found.relation]
    inputs = _inputs(plain, found.relation, found.learn)
    low, high = seen_range(inputs)
    for number, (slot, (least, most)) in enumerate(known.items()):
        # A temperature, say, need not go through its known range again at each new opening.
        if slot >= 0 and least <= high[number] and low[number] <= most:
            low[number], high[number] = min(low[number], least), max(high[number], most)
    middle = (low + high) / 2
    reach = np.maximum((high - low) / 2, np.ptp(list(known.values()), axis=1) / 4 + 1e-9)
    if relation.typical and OPENING in known:
        # A controller answers wear with another opening, which must not pass for a new range.
        at = list(known).index(OPENING)
        pressed = rows[rows["head"] > 0]
        flow = np.median(pressed["measured"] / pressed["head"]) * QUANTITIES["capacity"].limit / 100
        reach[at] += abs(flow / (slope_at(relation.trend, middle[at]) or math.inf))
    x = np.clip((inputs - middle) / reach, -1, 1)
    left = left_by(plain, found.relation, found.learn)
    fit = Ridge(alpha=2e-3 * len(x)).fit(np.hstack([x, x**2]), left)
    axes = zip(
        known, middle.tolist(), reach.tolist(), *fit.coef_.reshape(2, -1).tolist(), strict=True
    )

    # The plant's slow swings bias a short visit, and the margin must cover that.
    blocks = len(np.unique(plain.time[found.learn] // block_of(plain.model)))
    scale = np.median(rows["scale"])
    margin = found.lasting * scale * min(math.sqrt(SETTLED / blocks), 1.0)
    return Extension(tuple(Axis(*axis) for axis in axes), float(fit.intercept_), float(margin))


def _known(relation: Relation) -> dict[int, tuple[float, float]]:
    """Give the range that the history covered of each input."""
    trend, remainder = relation.trend, relation.remainder
    known = dict(
        zip(remainder.inputs, zip(remainder.low, remainder.high, strict=True), strict=True)
    )
    known |= {caution.slot: (caution.low, caution.high) for caution in relation.cautions}
    if trend.driver != ABSENT:
        known[OPENING] = trend.driver_range
    if trend.head.inlet != ABSENT:
        known[HEAD] = trend.head_range
    return known


def _inputs(run: Rerun, relation: int, samples: Array) -> Array:
    rows = run.rows[samples, relation]
    derived = {OPENING: rows["opening"], HEAD: rows["head"]}
    known = _known(run.model.watches[relation].relation)
    inputs = np.column_stack([derived[s] if s < 0 else run.values[samples, s] for s in known])
    return np.where(np.isfinite(inputs), inputs, np.mean(list(known.values()), axis=1))
