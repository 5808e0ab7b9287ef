"""The pv answers the opening and the context, after a delay and a lag, where those explain it.

A load that no tag measures can break this as well as the valve can, so it raises process alarms.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array
from pipeline.method.models import trend as trends
from pipeline.method.models.design import BRIEF, Design, filled
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.relations import kind
from pipeline.method.relations.kind import Kind, Plan, Yardstick
from pipeline.method.relations.policy import Policy, Residuals, offset_tests
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.tests.base import NEVER

RESPONSE = (0.0, 3.0)  # nothing is known of a process outside the range that was seen
EXPLAINED = 0.8  # the share of the pv's slow variation that its inputs must explain
OWN_SHARE = 0.3  # and the share of what the context leaves that the opening must
LEAST_TRAVEL = 0.05  # an offset that this much of the travel would make is an everyday load
LONGEST_DEAD_TIME = 15 * MINUTE
ROWS = 6000


class Response(Kind):
    name = "response"
    has_curve = True
    extrapolates = True
    # A balance is linear in its loads, and a richer model is wild where a fault takes the loop.
    families = ("ridge",)
    against = "what the opening and the other tags should give"
    plant_check = (
        "Check the supply and the load. If they are as usual, see whether the valve leaks, or is "
        "stuck"
    )

    def plans(self, layout: Layout) -> list[Plan]:
        slots = layout.slot("pv"), layout.slot("position", "command")
        if ABSENT in slots or layout.slot("flow") != ABSENT:
            return []  # the flow says the same of the valve, and with no load in the way
        return [Plan(*slots, kind.context_of(layout))]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        trend = replace(kind.driven_by(layout, plan.driver), response=RESPONSE, stop=0.0)
        inputs = np.column_stack([filled(values[:, s]) for s in (plan.driver, *plan.context)])
        few = rows[:: len(rows) // ROWS + 1]
        pv = values[few, plan.target]

        def inputs_at(delay: float, lag: float) -> Array:
            context = (trends.lagged(one, 0, delay + lag) for one in inputs.T[1:])
            return np.column_stack([trends.lagged(inputs[:, 0], delay, lag), *context])[few]

        def error(timing: tuple[float, float]) -> float:
            return unexplained(inputs_at(*timing), pv)

        lags = [lag for lag in trends.LAGS if lag <= len(rows) / 50]
        lag = min(lags, key=lambda lag: error((0, lag)))
        delays = [one for one in lags if one * layout.period <= LONGEST_DEAD_TIME or one <= 2]
        delay, _ = min(product(delays, (lag, lag / 2, lag / 4)), key=error)
        lag = min((one for one in lags if one <= lag), key=lambda lag: error((delay, lag)))
        length = int(np.clip(len(pv) // 200, 2, 30))
        x = np.column_stack([trends.block_means(one, length) for one in inputs_at(delay, lag).T])
        y = trends.block_means(pv, length)
        left = unexplained(x, y)
        if left > (1 - EXPLAINED) * y.var() or left >= (1 - OWN_SHARE) * unexplained(x[:, 1:], y):
            return None
        trend = replace(trend, delay=float(delay), lag=float(lag), measured=True)
        trend = replace(trend, usual_motion=trends.usual_motion(trend, inputs[rows, 0]))
        limits = kind.readable(layout.tags[plan.target])
        # The context reaches the pv by the same path. One lag stands for its delay too.
        form = Relation(self.name, plan.target, trend, limits=limits, context_lag=delay + lag)
        return Design.of(layout, values, form, plan.context)

    def trend(self, design: Design, rows: Array) -> Trend:
        """The opening's own slope, with the context held still. The remainder takes the rest."""
        opening = design.opening[rows]
        x = np.column_stack([opening, design.inputs(design.context, rows)])
        pv = design.target[rows]
        slope, *others = np.linalg.lstsq(x - x.mean(axis=0), pv - pv.mean())[0]
        low, high = np.quantile(opening, [BRIEF / 4, 1 - BRIEF / 4]).tolist()
        trend = replace(design.form.trend, level=float(pv.mean()), slope=float(slope))
        trend = replace(trend, middle=float(opening.mean()), driver_range=(low, high))
        return trends.with_knots(trend, opening, pv - (x - x.mean(axis=0))[:, 1:] @ others)

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        least = LEAST_TRAVEL * _stroke(layout, relation)
        return Policy(
            offset_tests(layout, layout.tags[relation.target], least, NEVER), essential=False
        )

    def yardstick(self, layout: Layout, relation: Relation) -> Yardstick:
        words = "a change in the pv worth {}% of travel"
        return Yardstick(_stroke(layout, relation) / 100, words, 15.0)


def _stroke(layout: Layout, relation: Relation) -> float:
    """What the whole travel does to the pv."""
    return abs(relation.trend.slope) * layout.tags[relation.trend.driver].span


def unexplained(x: Array, y: Array) -> float:
    x, y = x - x.mean(axis=0), y - y.mean()
    return float(np.var(y - x @ np.linalg.lstsq(x, y)[0]))
