"""The flow is a curve of the opening, times the head where both pressures are measured.

With the head known, only the valve or an instrument can break this. Without it, so can the header
or the line: an offset is then the plant's until it has lasted, unless it is gross.
"""

from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, SECOND
from pipeline.compiled import Array
from pipeline.method.models.design import Design, filled, speaking
from pipeline.method.models.pressures import fit_head, fit_pipework, heads
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.models.trend import fit_play, step_slope
from pipeline.method.ranks import median
from pipeline.method.relations import kind, policy, seat
from pipeline.method.relations.kind import CAPACITY, FEWEST_ROWS, Breach, Kind, Plan, Yardstick
from pipeline.method.relations.policy import Policy, Residuals
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.tests.base import NEVER, RINGING, WEAR
from pipeline.method.tests.residual import Swing

SLOWEST_FLOW = 30 * SECOND  # as a time constant: the valve's, with its transmitter's damping
# The near side matters: a failing valve answers its command with too little.
RESPONSE, GUESSED_RESPONSE = (0.85, 1.2), (0.7, 3.0)
# Shares of the typical flow.
LEAST_OFFSET = 0.04  # meters, gauges and the fluid's density leave this much between them
LEAST_SWING = 0.003
LEAST_PLAY = 0.01  # between the stem and the plug
HEADER_WANDERS = 10.0  # times its usual wander, before the plant is said to have moved
LOST = 0.8  # however a header wanders, the loss of nearly all flow is news
GROSS = 0.5  # more flow would take over twice the pressure drop, which no header has in hand
LIMIT = 15.0  # percent


class Flow(Kind):
    name = "flow"
    shows = CAPACITY
    has_curve = True
    against = "what the opening should pass"
    plant_check = (
        "Check the header's pressure, the strainer and the block valves. If they are as usual, "
        "suspect this valve or its flow meter"
    )

    def plans(self, layout: Layout) -> list[Plan]:
        slots = layout.slot("flow"), layout.slot("position", "command")
        return [] if ABSENT in slots else [Plan(*slots, kind.context_of(layout))]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        tag, gate = layout.tags[plan.target], seat.off_the_seat(layout, plan.driver)
        rows = speaking(gate, values, rows, layout.period)
        if len(rows) < FEWEST_ROWS:
            return None
        trend = kind.driven_by(layout, plan.driver)
        driver = np.clip(filled(values[:, plan.driver]), *trend.travel)
        trend = replace(
            trend, head=fit_head(layout, values[rows], driver[rows], values[rows, plan.target])
        )
        head = heads(trend.head, values)
        with np.errstate(divide="ignore", invalid="ignore"):
            passed = values[:, plan.target] / head
        trend = fit_play(trend, driver, passed, rows[np.isfinite(passed[rows])])
        limits = kind.readable(tag, lowest=min(tag.least, 0.0))
        form = Relation(
            self.name, plan.target, trend, limits=limits, typical=tag.typical, gate=gate
        )
        form = replace(form, pipework=fit_pipework(values[rows, plan.target], head[rows]))
        design = Design.of(layout, values, form, plan.context)
        return design.timed(self.trend(design, rows), rows, SLOWEST_FLOW)

    def trend(self, design: Design, rows: Array) -> Trend:
        layout, driver = design.layout, design.form.trend.driver
        low, high = sorted(layout.ends(driver))

        def priors(opening: Array, flow: Array) -> tuple[float, float]:
            """Flow is in proportion to the opening, unless its steps show another slope."""
            middle, level, least = median(opening), median(flow), 0.05 * (high - low)
            direct, reverse = level / max(middle - low, least), -level / max(high - middle, least)
            usual, other = (direct, reverse) if layout.ends(driver)[0] == low else (reverse, direct)
            stepped = step_slope(opening, flow)
            return stepped if 0.5 < stepped / (usual or np.inf) < 4 else usual, other

        trend = design.curve(rows, priors, knotted=True)
        return replace(trend, response=RESPONSE if trend.measured else GUESSED_RESPONSE)

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag, size = layout.tags[relation.target], abs(relation.typical)
        commanded = layout.tags[relation.trend.driver].role == "command"
        direct = relation.trend.head.inlet != ABSENT
        if direct:
            tests = policy.offset_tests(layout, tag, LEAST_OFFSET * size)
        else:
            least = max(1.5 * LEAST_OFFSET, min(HEADER_WANDERS * seen.wander, LOST))
            tests = policy.offset_tests(layout, tag, least * size, NEVER)
        if commanded:
            tests += policy.swing_tests(layout, tag, seen, LEAST_SWING * size, RINGING)
        elif layout.slot("command") != ABSENT and Swing.fewest * layout.period <= HOUR:
            # The position shows stick-slip directly, which leaves the flow only slack behind it.
            play = max(LEAST_PLAY * size, seen.usual_swing)
            tests += (Swing(play, patience=RINGING, duration=HOUR),)
        return Policy(
            tests,
            # A header that valves share may do more than that, and they will bear witness to it.
            gross=float("inf") if direct or layout.group else GROSS * size,
            indirect=not direct,
            ridden_out=float("inf"),
            shows_stem=layout.slot("command") != ABSENT and not layout.action.on_off,
        )

    def yardstick(self, layout: Layout, relation: Relation) -> Yardstick:
        return Yardstick(abs(relation.typical) / 100, "{}% less flow", LIMIT)

    def message(self, layout: Layout, relation: Relation, breach: Breach) -> str:
        if breach.statistic != WEAR:
            return super().message(layout, relation, breach)
        side = "above" if breach.extent > 0 else "below"
        return f"Flow has stayed {abs(breach.extent):.0%} {side} {self.against}"
