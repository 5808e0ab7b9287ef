"""The stem follows the command, through a delay and a lag. Only the valve can break this."""

from dataclasses import replace

import numpy as np

from pipeline.clock import SECOND
from pipeline.compiled import Array
from pipeline.method.models.design import Design
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.relations.kind import STEM, Kind, Plan, Yardstick, driven_by, readable
from pipeline.method.relations.policy import Policy, Residuals, offset_tests, swing_tests
from pipeline.method.signals.in_use import UNFED
from pipeline.method.signals.layout import ABSENT, Layout, Tag

SLOWEST_VALVE = (
    30 * SECOND
)  # as a time constant; a longer lag would only smooth the command's noise
RESPONSE = (0.96, 1.04)  # a positioner's span is good to a few percent
LEAST_OFFSET = 0.015  # of travel; a sound positioner's zero moves by 1% in weeks
LEAST_SWING = 0.003  # of travel; the spread that 1% of stiction leaves
LIMIT = 5.0  # percent of travel


class Position(Kind):
    name = "position"
    shows = STEM
    has_curve = True
    against = "what the command calls for"

    def plans(self, layout: Layout) -> list[Plan]:
        slots = layout.slot("position"), layout.slot("command")
        return [] if ABSENT in slots or layout.action.on_off else [Plan(*slots)]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design:
        trend = replace(driven_by(layout, plan.driver), response=RESPONSE)
        form = Relation(self.name, plan.target, trend, limits=readable(layout.tags[plan.target]))
        design = Design.of(layout, values, form, ())
        return design.timed(self.trend(design, rows), rows, SLOWEST_VALVE)

    def trend(self, design: Design, rows: Array) -> Trend:
        layout, form = design.layout, design.form
        command = layout.tags[form.trend.driver]
        low, high = command.stroke_ends
        slope = layout.action.follows * layout.tags[form.target].span / (high - low)
        # Near either stop the positioner seats the stem, which would tilt a short line.
        (low, high), stop = form.trend.travel, form.trend.stop
        free = rows[np.abs(design.opening[rows] - (low + high) / 2) < (high - low) / 2 - stop]
        return design.curve(
            free if len(free) > len(rows) / 10 else rows, lambda *_: (slope, -slope)
        )

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag, travel = layout.tags[relation.target], _travel(layout, relation)
        tests = offset_tests(layout, tag, LEAST_OFFSET * travel)
        tests += swing_tests(layout, tag, seen, LEAST_SWING * travel)
        (low, high), stop = relation.trend.travel, relation.trend.stop
        working = low + stop, high - stop  # a stem that rests on its stop shows no friction
        return Policy(tests, works_through=UNFED, shows_stem=True, working=working)

    def yardstick(self, layout: Layout, relation: Relation) -> Yardstick:
        return Yardstick(_travel(layout, relation) / 100, "{}% of travel", LIMIT)

    def amount(self, tag: Tag, residual: float) -> str:
        return f"{100 * abs(residual) / tag.span:.1f}% of travel"


def _travel(layout: Layout, relation: Relation) -> float:
    """The whole stroke, in the position's units."""
    command = layout.tags[relation.trend.driver]
    low, high = command.stroke_ends
    return abs(relation.trend.slope) * (high - low)
