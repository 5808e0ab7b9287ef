"""Learns a relation's bounds by running the detector over its out-of-fold residuals."""

import math
from dataclasses import replace

import numpy as np

from pipeline.clock import MINUTE, MONTH
from pipeline.compiled import Array
from pipeline.detection import detector
from pipeline.detection.bounds import Bounds, Tail, fit_tail
from pipeline.detection.detector import COUNT, JUMP, MEMORY, Detector, Watched, is_held
from pipeline.models.predictor import Predictions
from pipeline.models.relation import Relation
from pipeline.models.trend import block_means, lagged, robust_width
from pipeline.status import HEALTHY, OFF
from pipeline.training.floors import floored, resolution_of, slight_errors
from pipeline.training.history import History

MEMORIES_NEEDED = 12  # a statistic is used only if the history is this many times its memory
# Long averages are nearly Gaussian, so it is the squares of their peaks that are exponential.
POWERS = (1.0, 1.0, 1.5, 2.0, 1.0, 1.0, 1.5)
FOLLOW = 8.0  # samples
WANDERS = 0.5  # the share of a signal's variance that is slow, if it has no level of its own
DRIFT = 0.33  # for each tenfold by which the history falls short of a month


def calibrate(
    history: History, relation: Relation, unseen: Array, rows: Array
) -> tuple[Bounds, Array]:
    """Return the bounds, and the statistics at each sample (NaN outside `rows`)."""
    period, tag = history.layout.period, history.layout.tags[relation.target]
    rows = rows[np.isfinite(unseen["expected"][rows])]
    scale = unseen["scale"][rows]
    residual = (unseen["measured"][rows] - unseen["expected"][rows]) / scale
    residual = np.clip(residual, *np.quantile(residual, [0.002, 0.998]))
    follow = _follow(relation, residual, period)
    if follow:
        residual = residual - lagged(residual, 0, follow)
    deviation = np.minimum(np.abs(residual - _averaged(residual)), np.abs(residual))
    roughness = np.abs(np.diff(residual))
    cap = max(8 * float(max(deviation.mean(), roughness.mean())), 2 * resolution_of(tag))
    activity = np.abs(unseen["expected"][rows] - _averaged(unseen["expected"][rows])) / scale
    bounds = Bounds(
        centre=float(np.median(residual)),
        width=robust_width(residual) or float(residual.std()),
        cap=cap,
        usual_spread=float(np.minimum(deviation, cap).mean()),
        usual_roughness=float(np.minimum(roughness, cap).mean()),
        usual_step=float(np.quantile(np.abs(np.diff(unseen["expected"][rows])) / scale[1:], 0.75)),
        usual_activity=float(np.quantile(activity, 0.9)),
        follow=follow,
        span=len(rows) * period,
    )

    status = np.full(len(unseen), OFF)
    status[rows] = HEALTHY
    trace = np.full((len(unseen), COUNT), np.nan)
    watched = Watched(relation, bounds, [math.inf] * COUNT, period)
    predictions = Predictions(np.arange(len(unseen)), unseen)
    Detector([[watched]]).judge(history.samples(), status, predictions, trace)

    slight, _ = slight_errors(history.layout, relation)
    drift = math.hypot(np.std(block_means(residual, max(len(rows) // 8, 1))), 0.2 * slight)
    drift *= DRIFT * max(0.0, math.log10(MONTH / bounds.span))

    def tail_of(statistic: int) -> Tail | None:
        values, memory = np.nan_to_num(trace[rows, statistic]), MEMORY[statistic]
        # A supply's bound is its floor, which needs no history.
        if len(rows) < MEMORIES_NEEDED * memory and statistic != JUMP and relation.kind != "supply":
            return None
        tail = fit_tail(values, memory, bounds.span, POWERS[statistic])
        tail = replace(tail, drift=drift if statistic < detector.ROUGHNESS else 0.0)
        return floored(tail, statistic, history.layout, relation, bounds)

    return replace(bounds, tails=tuple(map(tail_of, range(COUNT)))), trace


def _averaged(series: Array) -> Array:
    return lagged(series, 0, MEMORY[detector.MEDIUM_MEAN] - 1)


def _follow(relation: Relation, residual: Array, period: int) -> float:
    """Return the samples over which to follow a tag that has no level of its own, or 0."""
    if is_held(relation):
        return max(5 * MINUTE / period, 32.0)  # slower errors are those of a changing load
    slow = np.var(block_means(residual, max(len(residual) // 10, 1)))
    return FOLLOW if relation.kind == "signal" and slow > WANDERS * np.var(residual) else 0.0
