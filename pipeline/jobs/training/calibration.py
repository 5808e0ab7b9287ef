"""Learns a relation's bounds by running the detector over its out-of-fold residuals."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.clock import HOUR, MONTH
from pipeline.compiled import Array, kernel
from pipeline.jobs.training.history import History
from pipeline.method.detection import witness
from pipeline.method.detection.bounds import Bounds, fit_tail
from pipeline.method.detection.detector import Detector
from pipeline.method.detection.settings import COUNT, Setting
from pipeline.method.detection.statistics import MEMORY
from pipeline.method.models.predictor import Predictions
from pipeline.method.models.relation import Relation
from pipeline.method.models.trend import block_means, lagged, robust_width
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import FEWEST_ROWS
from pipeline.method.relations.policy import (
    FAST_SPREAD,
    JUMP,
    MEDIUM_MEAN,
    OFFSETS,
    SLOW_MEAN,
    SLOW_SPREAD,
    STATISTICS,
    resolution_of,
)
from pipeline.method.signals.in_use import DOWN, IN_USE
from pipeline.method.signals.screen import SCREENED
from pipeline.ranks import median, quantile
from pipeline.status import HEALTHY, OFF

MEMORIES_NEEDED = 12  # a statistic is used only if the history is this many times its memory
# Long averages are nearly Gaussian, so it is the squares of their peaks that are exponential.
POWERS = {MEDIUM_MEAN: 1.5, SLOW_MEAN: 2.0, SLOW_SPREAD: 1.5}
# A tag that is followed has no slow offset, and its spread is the pace of its wandering.
NOT_OF_A_WANDERER = (SLOW_MEAN, FAST_SPREAD, SLOW_SPREAD)
DRIFT = 0.33  # for each tenfold by which the history falls short of a month


def calibrate(
    history: History, relation: Relation, unseen: Array, rows: Array
) -> tuple[Bounds, Array]:
    """Return the bounds, and the statistics at each sample (NaN where it was not judged)."""
    layout, kind = history.layout, kind_of(relation)
    judged = rows[np.isfinite(unseen["expected"][rows])]
    rows = judged[unseen["speaks"][judged]]
    if len(rows) < FEWEST_ROWS:
        return Bounds(), np.broadcast_to(np.nan, (len(unseen), COUNT))
    trace, spoken = np.full((len(unseen), COUNT), np.nan), unseen.take(rows)
    bounds = _usual(history, relation, spoken)
    policy = kind.policy(layout, relation, bounds)
    if policy.witnessed:
        wander = rms(hourly_offsets(history, relation, unseen, rows).to_numpy())
        bounds = replace(bounds, wander=wander, own_wander=wander)

    screened = np.zeros(len(unseen), SCREENED)
    screened["status"], screened["use"] = OFF, DOWN
    screened["status"][judged], screened["use"][judged] = HEALTHY, IN_USE
    setting = Setting(layout, relation, bounds, policy, [math.inf] * COUNT)
    predictions = Predictions(np.arange(len(unseen)), unseen)
    Detector([[setting]]).judge(history.samples(), screened, predictions, trace)

    residual = _residual(spoken)
    residual -= lagged(residual, 0, bounds.follow) if bounds.follow else 0.0
    drift = float(np.std(block_means(residual, max(len(rows) // 8, 1))))
    drift *= DRIFT * max(0.0, math.log10(MONTH / bounds.span))
    tails = {}
    for statistic, rule in policy.rules.items():
        memory = MEMORY[statistic] if statistic < len(MEMORY) else MEMORY[JUMP]
        too_short = len(rows) < MEMORIES_NEEDED * memory
        if (
            rule.learned
            and not too_short
            and not (bounds.follow and statistic in NOT_OF_A_WANDERER)
        ):
            values = np.nan_to_num(trace[rows, statistic])
            tail = fit_tail(values, memory, bounds.span, POWERS.get(statistic, 1.0))
            tails[STATISTICS[statistic]] = replace(tail, drift=drift * (statistic in OFFSETS))
    return replace(bounds, tails=tails), trace


def _residual(rows: Array) -> Array:
    residual = (rows["measured"] - rows["expected"]) / rows["scale"]
    clipped: Array = np.clip(residual, *quantile(residual, [0.002, 0.998]))
    return clipped


def _usual(history: History, relation: Relation, rows: Array) -> Bounds:
    layout, residual, scale = history.layout, _residual(rows), rows["scale"]
    if follow := kind_of(relation).follow(layout, relation, residual):
        residual = residual - lagged(residual, 0, follow)
    deviation = np.minimum(np.abs(residual - _averaged(residual)), np.abs(residual))
    roughness, resolution = np.abs(np.diff(residual)), resolution_of(layout.tags[relation.target])
    cap = max(8 * float(max(deviation.mean(), roughness.mean())), 2 * resolution)
    activity = np.abs(rows["expected"] - _averaged(rows["expected"])) / scale
    return Bounds(
        centre=float(median(residual)),
        width=robust_width(residual) or float(residual.std()),
        cap=cap,
        usual_spread=float(np.minimum(deviation, cap).mean()),
        usual_roughness=float(np.minimum(roughness, cap).mean()),
        usual_step=float(quantile(np.abs(np.diff(rows["expected"])) / scale[1:], 0.75)),
        usual_activity=float(quantile(activity, 0.9)),
        follow=follow,
        span=len(rows) * layout.period,
    )


def _averaged(series: Array) -> Array:
    return lagged(series, 0, MEMORY[MEDIUM_MEAN] - 1)


def rms(offsets: Array) -> float:
    known = offsets[np.isfinite(offsets)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else 0.0


def hourly_offsets(
    history: History, relation: Relation, predicted: Array, rows: Array
) -> "pd.Series[float]":
    """Give what a valve would have told its neighbours, by the number of the hour."""
    time = history.time[rows]
    offsets = np.full(len(rows), np.nan)
    state, hours = np.zeros(1, witness.STATE), history.layout.period / HOUR
    _close_hours(state, time, predicted.take(rows), abs(relation.typical), hours, offsets)
    closed = np.flatnonzero(np.isfinite(offsets))
    return pd.Series(offsets[closed], time[closed - 1] // HOUR)


@kernel
def _close_hours(
    states: Array, time: Array, rows: Array, typical: float, hours: float, offsets: Array
) -> None:
    state = states[0]
    for index in range(len(time)):
        if time[index] >= (state["hour"] + 1) * HOUR:
            closing = state["hour"] % witness.KEPT
            witness.close_hour(state, typical, time[index] // HOUR)
            offsets[index] = state["offsets"][closing]
        witness.add_sample(state, rows[index], 0.0, 0.0, hours)
