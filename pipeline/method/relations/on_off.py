"""An on/off valve reaches the end that it is sent to, in about the time that it used to take."""

from dataclasses import replace

import numpy as np

from pipeline.clock import SECOND, spoken
from pipeline.compiled import Array
from pipeline.method.models.design import Design, filled
from pipeline.method.models.relation import Gate, Relation, Trend
from pipeline.method.relations.kind import Breach, Cause, Kind, Plan
from pipeline.method.relations.policy import Policy, Residuals
from pipeline.method.signals.in_use import UNFED
from pipeline.method.signals.layout import Layout
from pipeline.method.tests.base import STROKE
from pipeline.method.tests.on_off import ARRIVED, Arrival, StrokeTime
from pipeline.roles import SWITCHES

SLOWER = 1.5  # times the usual stroke, as in-service tests of valves allow
GIVEN_UP = 6  # usual strokes, after which a valve is not slow but stuck
SHORTEST_WAIT = 30 * SECOND


class OnOff(Kind):
    name = "on-off"
    families = ()
    against = "the end that it was sent to"

    def plans(self, layout: Layout) -> list[Plan]:
        targets = layout.slots("position", *SWITCHES) if layout.action.on_off else []
        return [Plan(target, layout.slot("command")) for target in targets]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        low, high = layout.tags[plan.driver].travel
        raised = filled(values[:, plan.driver]) > (low + high) / 2
        target = filled(values[:, plan.target])
        if raised[rows].all() or not raised[rows].any():
            return None
        ends = [float(np.median(target[rows][raised[rows] == up])) for up in (False, True)]
        if ends[0] == ends[1]:
            return None
        away = np.abs(target - np.where(raised, ends[1], ends[0])) > ARRIVED * abs(np.ptp(ends))
        strokes = np.bincount(np.cumsum(np.diff(raised, prepend=raised[0]))[rows], away[rows])
        usual = int(np.quantile(strokes, 0.9) * layout.period)
        near = ARRIVED * (high - low)
        spans = (-1e300, low + near), (high - near, 1e300)
        gate = Gate(plan.driver, spans, max(GIVEN_UP * usual, SHORTEST_WAIT))
        slope = (ends[1] - ends[0]) / (high - low)
        trend = Trend(ends[0], plan.driver, slope, middle=low, driver_range=(low, high))
        trend = replace(trend, travel=(low, high), usual_motion=1e300)
        form = Relation(self.name, plan.target, trend, gate=gate, stroke_time=usual)
        return Design.of(layout, values, form, ())

    def trend(self, design: Design, rows: Array) -> Trend:
        return design.form.trend

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        # Samples time a stroke only to the nearest period.
        slow = SLOWER * relation.stroke_time + layout.period
        given_up = max(GIVEN_UP * relation.stroke_time, SHORTEST_WAIT) + 3 * layout.period
        tests = Arrival(given_up / SECOND), StrokeTime(slow / SECOND)
        return Policy(tests, works_through=UNFED, command=relation.trend.driver)

    def notices(self, policy: Policy) -> str:
        return f"a stroke that fails, or takes over {spoken(policy.tests[-1].floor * SECOND)}"

    def message(self, layout: Layout, relation: Relation, breach: Breach) -> str:
        if breach.statistic == STROKE and not _short(layout, relation, breach):
            return f"The valve {_slow(layout, relation, breach)}"
        return f"The valve has failed to {_errand(layout, relation, breach)}"

    def evident_causes(self, layout: Layout) -> tuple[str, ...]:
        return "stuck", "actuator"

    def cause(self, layout: Layout, relation: Relation, breach: Breach) -> Cause | None:
        if not (short := _short(layout, relation, breach)):
            slow = Cause("actuator", _slow(layout, relation, breach), 0.5, ("stiction",))
            return slow if breach.statistic == STROKE else None
        if layout.tags[relation.target].role in SWITCHES:
            size = f"does not {_errand(layout, relation, breach)} when told to"
            return Cause("stuck", size, rivals=("actuator", "position-sensor"))
        return Cause("stuck", f"stops {short:.0%} of travel short", rivals=("actuator",))


def _short(layout: Layout, relation: Relation, breach: Breach) -> float:
    """The share of its stroke by which it has stopped short, or 0 if it has arrived."""
    short = min(abs(breach.residual) / _stroke(layout, relation), 1.0)
    return short if short > ARRIVED else 0.0


def _stroke(layout: Layout, relation: Relation) -> float:
    return abs(relation.trend.slope) * layout.tags[relation.trend.driver].span


def _errand(layout: Layout, relation: Relation, breach: Breach) -> str:
    """Say what the valve was told to do, from the side on which it has stayed."""
    role = layout.tags[relation.target].role
    if role == "position":
        shut, full = layout.ends(relation.target)
        opens = full > shut
    else:
        opens = role == "opened"
    return "open" if (breach.residual < 0) == opens else "close"


def _slow(layout: Layout, relation: Relation, breach: Breach) -> str:
    usual = relation.stroke_time
    before = spoken(usual) if usual else f"under {spoken(layout.period)}"
    return f"takes {spoken(breach.extent * SECOND)} to stroke, where it took {before}"
