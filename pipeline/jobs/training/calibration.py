"""Learns a relation's bounds by running the judge over its out-of-fold residuals."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.clock import DAY, MONTH
from pipeline.compiled import Array, Rows
from pipeline.jobs.training.history import History
from pipeline.method.blocks import DURATIONS
from pipeline.method.condition.day import take_day
from pipeline.method.condition.quantities import Reading, as_log, measures_of
from pipeline.method.judge.valve import Brief, Judge, Judged
from pipeline.method.models.predictor import Prediction, Predictions
from pipeline.method.models.relation import Relation
from pipeline.method.models.trend import block_means, lagged, robust_width
from pipeline.method.ranks import median, quantiles
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import FEWEST_ROWS
from pipeline.method.relations.policy import resolution_of
from pipeline.method.signals.in_use import DOWN, IN_USE
from pipeline.method.signals.screen import Screened
from pipeline.method.tests.base import COUNT, NAMES, OFFSETS, BlockTest
from pipeline.method.tests.bounds import Bounds, fit_tail
from pipeline.method.tests.residual import IN_A_ROW, Swing
from pipeline.method.tests.settings import Setting
from pipeline.status import HEALTHY, OFF

FEWEST_BLOCKS = 12  # that the history must hold, for a test to learn a bound
MANY = 50  # samples, whose mean is nearly Gaussian: it is its peaks' squares that are exponential
DRIFT = 0.33  # for each tenfold by which the history falls short of a month


class Calibrated(NamedTuple):
    bounds: Bounds
    trace: Array  # of the statistics at each sample; NaN where it was not judged
    days: dict[str, pd.DataFrame]  # each quantity's readings, by the number of the day


def calibrate(
    history: History, relation: Relation, unseen: Rows[Prediction], rows: Array
) -> Calibrated:
    layout, kind = history.layout, kind_of(relation)
    judged = rows[np.isfinite(unseen["expected"][rows])]
    rows = judged[unseen["speaks"][judged]]
    if len(rows) < FEWEST_ROWS:
        return Calibrated(Bounds(), np.broadcast_to(np.nan, (len(unseen), COUNT)), {})
    residual = (unseen["measured"][rows] - unseen["expected"][rows]) / unseen["scale"][rows]
    residual = np.clip(residual, *quantiles(residual, [0.002, 0.998]))
    if follow := kind.follow(layout, relation, residual):
        residual = residual - lagged(residual, 0, follow)
    bounds = replace(_usual(history, relation, residual), follow=follow)
    policy = kind.policy(layout, relation, bounds)
    limits = [math.inf] * COUNT
    trace, days = _run(history, Setting(layout, relation, bounds, policy, limits), unseen, judged)

    drift = float(np.std(block_means(residual, max(len(rows) // 8, 1))))
    drift *= DRIFT * max(0.0, math.log10(MONTH / bounds.span))
    tails = {}
    for test in policy.tests:
        samples = test.duration // layout.period if isinstance(test, BlockTest) else IN_A_ROW
        # The swing of a tag that is followed is only the pace of its wandering.
        if (
            test.learned
            and len(rows) >= FEWEST_BLOCKS * samples
            and not (follow and isinstance(test, Swing))
        ):
            values = np.fmax(trace[:, test.place][rows], 0, dtype=float)
            power = 2.0 if samples >= MANY else 1.0
            tail = fit_tail(values, samples / 2, bounds.span, power)
            tails[NAMES[test.place]] = replace(tail, drift=drift * (test.place in OFFSETS))
    flows = days["capacity"].beyond_doubt.dropna().map(as_log) if "capacity" in days else ()
    wander = float(np.sqrt(np.mean(np.square(flows)))) / 100 if len(flows) > 1 else 0.0
    return Calibrated(replace(bounds, tails=tails, wander=wander), trace, days)


def _usual(history: History, relation: Relation, residual: Array) -> Bounds:
    layout = history.layout
    length = max(min(DURATIONS[-1] // layout.period, len(residual) // FEWEST_BLOCKS), 2)
    swing = median(residual[: len(residual) // length * length].reshape(-1, length).std(axis=1))
    roughness = np.abs(np.diff(residual))
    cap = max(
        8 * max(swing, float(roughness.mean())), 2 * resolution_of(layout.tags[relation.target])
    )
    return Bounds(
        centre=median(residual),
        width=robust_width(residual) or float(residual.std()),
        usual_swing=swing,
        usual_roughness=float(np.minimum(roughness, cap).mean()),
        cap=cap,
        span=len(residual) * layout.period,
    )


def _run(
    history: History, setting: Setting, unseen: Rows[Prediction], rows: Array
) -> tuple[Array, dict[str, pd.DataFrame]]:
    screened = Screened.zeros(len(unseen))
    screened["status"], screened["use"] = OFF, DOWN
    screened["status"][rows], screened["use"][rows] = HEALTHY, IN_USE
    judged = Judged.of(
        history.samples(), screened, Predictions(np.arange(len(unseen)), unseen), True
    )
    judge, measures = Judge([Brief.of([setting])]), measures_of([setting])
    days: dict[int, list[Reading]] = {}
    valve, command = judge.valves[0], judge.commands[0]
    for sample, new_day in judge.run(judged):
        if command.clip_ready:
            command.cycle.clipped = command.cycle.stride = command.cycle.clip_turns = 0
            command.clip_ready = False
        if new_day and valve.day_end:
            days[valve.day_end // DAY - 1] = take_day(judge, 0, [setting], measures)
        if new_day:
            valve.day_end = (history.time[sample] // DAY + 1) * DAY
    days[valve.day_end // DAY - 1] = take_day(judge, 0, [setting], measures)
    return judged.trace.T, {
        measure.quantity: pd.DataFrame([one[n] for one in days.values()], list(days)).assign(
            beyond_doubt=[one[n].beyond_doubt for one in days.values()]
        )
        for n, measure in enumerate(measures)
    }
