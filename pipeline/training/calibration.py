"""Learns a relation's bounds by running the detector over its out-of-fold residuals."""

import math
from dataclasses import replace

import numpy as np

from pipeline.align.layout import ABSENT, Tag
from pipeline.clock import DAY, HOUR
from pipeline.compiled import Array
from pipeline.detection import detector
from pipeline.detection.bounds import Bounds, Tail, fit_tail
from pipeline.detection.detector import COUNT, JUMP, MEMORY, Detector, Watched
from pipeline.models.predictor import Predictions
from pipeline.models.relation import Relation
from pipeline.models.trend import block_means, lagged, robust_width
from pipeline.status import HEALTHY, OFF
from pipeline.training.history import History

MEMORIES_NEEDED = 12  # a statistic is used only if the history is this many times its memory
SUPPLY_LOST = 0.3  # the share of the inlet pressure; less is the plant's own business
WANDERS = 0.3
DRIFT = 0.3


def calibrate(
    history: History, relation: Relation, unseen: Array, rows: Array
) -> tuple[Bounds, Array]:
    """Return the bounds, and the statistics at each sample (NaN outside `rows`)."""
    period, tag = history.layout.period, history.layout.tags[relation.target]
    rows = rows[np.isfinite(unseen["expected"][rows])]
    scale = unseen["scale"][rows]
    residual = (unseen["measured"][rows] - unseen["expected"][rows]) / scale
    resolution = max(tag.resolution, 1e-4 * abs(tag.typical), 1e-9)
    residual = np.clip(residual, *np.quantile(residual, [0.002, 0.998]))
    follow = _follow(relation, residual, period)
    if follow:
        residual = residual - lagged(residual, 0, follow)
    deviation = np.abs(residual - _averaged(residual))
    cap = max(5 * float(deviation.mean()), 2 * resolution)
    activity = np.abs(unseen["expected"][rows] - _averaged(unseen["expected"][rows])) / scale
    bounds = Bounds(
        centre=float(np.median(residual)),
        width=robust_width(residual) or float(residual.std()),
        cap=cap,
        usual_spread=float(np.minimum(deviation, cap).mean()),
        usual_activity=float(np.quantile(activity, 0.9)),
        follow=follow,
        span=len(rows) * period,
    )

    status = np.full(len(unseen), OFF)
    status[rows] = HEALTHY
    trace = np.full((len(unseen), COUNT), np.nan)
    watched = Watched(bounds, [math.inf] * COUNT, period, False, relation.kind == "supply")
    predictions = Predictions(np.arange(len(unseen)), unseen)
    Detector([[watched]]).judge(history.samples(), status, predictions, trace)

    drift = float(np.std(block_means(residual, max(len(rows) // 8, 1))))
    drift *= DRIFT * max(0.0, math.log10(14 * DAY / bounds.span))
    tails = tuple(
        _tail(statistic, np.nan_to_num(trace[rows, statistic]), bounds, resolution, drift)
        for statistic in range(COUNT)
    )
    return replace(bounds, tails=_for_supply(tails, tag) if watched.falls_only else tails), trace


def _averaged(series: Array) -> Array:
    return lagged(series, 0, MEMORY[detector.MEDIUM_MEAN] - 1)


def _follow(relation: Relation, residual: Array, period: int) -> float:
    """Return the samples over which to follow a tag that has no level of its own, or 0."""
    if relation.kind == "pv" and relation.trend.driver == ABSENT:
        return max(HOUR / period, 64.0)
    slow = np.var(block_means(residual, max(len(residual) // 10, 1)))
    return 8.0 if relation.kind == "signal" and slow > WANDERS * np.var(residual) else 0.0


def _tail(
    statistic: int, values: Array, bounds: Bounds, resolution: float, drift: float
) -> Tail | None:
    if len(values) < MEMORIES_NEEDED * MEMORY[statistic] and statistic != JUMP:
        return None
    tail = fit_tail(values, MEMORY[statistic], bounds.span)
    if statistic >= detector.FAST_SPREAD:
        return replace(tail, floor=max(0.5 * bounds.usual_spread, 0.5 * resolution))
    return replace(tail, floor=resolution * (1.5 if statistic == JUMP else 0.5), drift=drift)


def _for_supply(tails: tuple[Tail | None, ...], tag: Tag) -> tuple[Tail | None, ...]:
    """Keep only the medium mean, so that a pump that is running down is a shutdown first."""
    floor = SUPPLY_LOST * abs(tag.typical)
    medium = tails[detector.MEDIUM_MEAN] or tails[JUMP]
    return tuple(
        replace(medium, floor=max(floor, medium.floor))
        if medium and statistic == detector.MEDIUM_MEAN
        else None
        for statistic in range(COUNT)
    )
