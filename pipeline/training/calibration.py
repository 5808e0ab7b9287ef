"""Learns a relation's bounds by running the detector over its out-of-fold residuals."""

import math
from dataclasses import replace

import numpy as np

from pipeline.align.layout import ABSENT, Layout, Tag
from pipeline.clock import DAY, MINUTE
from pipeline.compiled import Array
from pipeline.detection import detector
from pipeline.detection.bounds import Bounds, Tail, fit_tail
from pipeline.detection.detector import COUNT, JUMP, MEMORY, Detector, Watched, is_held
from pipeline.models.predictor import Predictions
from pipeline.models.relation import Relation
from pipeline.models.trend import block_means, lagged, robust_width
from pipeline.status import HEALTHY, OFF
from pipeline.training.history import History

MEMORIES_NEEDED = 12  # a statistic is used only if the history is this many times its memory
SUPPLY_LOST = 0.25  # the share of the inlet pressure; less is the plant's own business
SLIGHT_POSITION = 0.005  # of the travel
SLIGHT_FLOW = 0.01  # of the typical flow
# Long averages are nearly Gaussian, so it is the squares of their peaks that are exponential.
POWERS = (1.0, 1.0, 1.5, 2.0, 1.0, 1.0, 1.5)
FOLLOW = 8.0  # samples
UPSET = 0.09  # of a held pv's typical value
WANDERS = 0.5  # the share of a signal's variance that is slow, if it has no level of its own
DRIFT = 0.27  # for each tenfold by which the history falls short of a season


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
    deviation = np.minimum(np.abs(residual - _averaged(residual)), np.abs(residual))
    roughness = np.abs(np.diff(residual))
    cap = max(8 * float(max(deviation.mean(), roughness.mean())), 2 * resolution)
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

    slight = _slight(relation, tag)
    drift = math.hypot(np.std(block_means(residual, max(len(rows) // 8, 1))), 0.3 * slight)
    drift *= DRIFT * max(0.0, math.log10(100 * DAY / bounds.span))
    tails = tuple(
        _tail(statistic, np.nan_to_num(trace[rows, statistic]), bounds, resolution, slight, drift)
        for statistic in range(COUNT)
    )
    if relation.kind in ("flow", "pv") and history.layout.slot("position") != ABSENT:
        # The position shows stick-slip directly, so swings elsewhere add only the plant's upsets.
        tails = tails[: detector.ROUGHNESS] + (None,) * (COUNT - detector.ROUGHNESS)
    if is_held(relation):
        tails = _for_held(tails, bounds, tag)
    if relation.kind == "supply":
        tails = _for_supply(tails, history.layout)
    return replace(bounds, tails=tails), trace


def _averaged(series: Array) -> Array:
    return lagged(series, 0, MEMORY[detector.MEDIUM_MEAN] - 1)


def _follow(relation: Relation, residual: Array, period: int) -> float:
    """Return the samples over which to follow a tag that has no level of its own, or 0."""
    if is_held(relation):
        return max(5 * MINUTE / period, 32.0)  # slower errors are those of a changing load
    slow = np.var(block_means(residual, max(len(residual) // 10, 1)))
    return FOLLOW if relation.kind == "signal" and slow > WANDERS * np.var(residual) else 0.0


def _slight(relation: Relation, tag: Tag) -> float:
    """Return the offset that is within any such instrument's accuracy."""
    if relation.kind == "position":
        return SLIGHT_POSITION * (tag.travel[1] - tag.travel[0])
    if relation.kind == "pv" and not is_held(relation):
        return SLIGHT_POSITION * abs(relation.trend.slope) * float(np.ptp(relation.trend.travel))
    return SLIGHT_FLOW * abs(tag.typical) if relation.kind == "flow" else 0.0


def _tail(
    statistic: int, values: Array, bounds: Bounds, resolution: float, slight: float, drift: float
) -> Tail | None:
    if len(values) < MEMORIES_NEEDED * MEMORY[statistic] and statistic != JUMP:
        return None
    if bounds.follow and statistic == detector.SLOW_MEAN:
        return None
    if bounds.follow == FOLLOW and statistic >= detector.FAST_SPREAD:
        return None  # that would be the pace of its wandering, which no history bounds
    tail = fit_tail(values, MEMORY[statistic], bounds.span, POWERS[statistic])
    if statistic >= detector.ROUGHNESS:
        # Noise changes with the load. Where no command explains a tag, all of it is the plant's.
        rough = statistic == detector.ROUGHNESS
        usual = 2 * bounds.usual_roughness if rough else 0.75 * bounds.usual_spread
        floor = max(usual * (0.7 if slight else 1.5), 0.5 * resolution, 0.15 * slight)
        return replace(tail, floor=floor)
    floor = max(1.5 * resolution, 2 * slight) if statistic == JUMP else max(resolution / 2, slight)
    return replace(tail, floor=floor, drift=drift)


def _for_held(tails: tuple[Tail | None, ...], bounds: Bounds, tag: Tag) -> tuple[Tail | None, ...]:
    """Every upset moves a held pv, so only a gross error or a strong swing points at the valve."""
    floors = [UPSET * abs(tag.typical)] * detector.ROUGHNESS + [0.0] + [3 * bounds.usual_spread] * 2
    return tuple(
        tail and replace(tail, floor=max(tail.floor, floor))
        for tail, floor in zip(tails, floors, strict=True)
    )


def _for_supply(tails: tuple[Tail | None, ...], layout: Layout) -> tuple[Tail | None, ...]:
    """Wait for the medium mean, so that a pump that is running down is a shutdown first.

    A jump counts only if it takes the whole pressure drop, and the screen has not seen a stop.
    """
    inlet, outlet = (layout.slot(role) for role in ("inlet_pressure", "outlet_pressure"))
    lost = SUPPLY_LOST * abs(layout.tags[inlet].typical)
    floors = {detector.MEDIUM_MEAN: lost}
    if outlet != ABSENT:
        floors[JUMP] = max(layout.tags[inlet].typical - layout.tags[outlet].typical, lost)
    return tuple(
        replace(tail, floor=max(floors[statistic], tail.floor))
        if statistic in floors and (tail := tails[statistic] or tails[JUMP])
        else None
        for statistic in range(COUNT)
    )
