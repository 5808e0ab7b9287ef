"""A controller holds its pv at the setpoint, and its valve answers it.

The load is not measured, so an error or a command at its stop is the plant's. The valve is blamed
only for what no load explains: a stroke from stop to stop that does nothing, or a lasting cycle
with the shape of stick-slip. With no setpoint tag, the setpoint is taken to be where the pv has
lately been.
"""

import math
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR, MINUTE, SECOND, spoken
from pipeline.compiled import Array
from pipeline.method.models import trend as trends
from pipeline.method.models.design import HABIT, Design, filled, speaking
from pipeline.method.models.relation import Control, Gate, Relation, Trend
from pipeline.method.ranks import quantile
from pipeline.method.relations.kind import FEWEST_ROWS, Breach, Cause, Kind, Plan, title
from pipeline.method.relations.policy import Policy, Residuals, offset_tests, resolution_of
from pipeline.method.rhythm import LEAST_SWING
from pipeline.method.signals.layout import ABSENT, Layout, Tag
from pipeline.method.strokes import spells
from pipeline.method.tests.base import CYCLE, NEVER, NO_ANSWER, STALL, STICK_SLIP
from pipeline.method.tests.cycle import Cycle, StickSlip
from pipeline.method.tests.loop import LEAST_STALL, SHAKE, NoAnswer, Stall, least_answer

SLOW_LOOP = 10 * MINUTE  # the time constant of a loop whose history has no change of setpoint
SLOWEST_LOOP = HOUR  # the longest that a loop takes to recover from a stop
UNTAGGED_SETPOINT = 30 * MINUTE  # over which the pv's own level stands in for a setpoint
UPSET = 8.0  # usual errors; every change of load makes a few
RIDDEN_OUT = 0.03  # of the pv: an error so small, while the command has room, is no news
HUNTING = 24  # turns in a row, which no upset leaves behind
STICTION_LIMIT = 3.0  # percent of travel


class Loop(Kind):
    name = "loop"
    families = ()
    against = "its setpoint"
    plant_check = (
        "Check the load and the supply. If neither has changed, stroke the valve to see that it "
        "moves"
    )

    def plans(self, layout: Layout) -> list[Plan]:
        has_setpoint = layout.slot("setpoint") != ABSENT
        target = layout.slot("pv", "flow") if has_setpoint else layout.slot("pv")
        if ABSENT in (target, layout.slot("command", "position")) or layout.action.on_off:
            return []
        return [Plan(target, layout.slot("setpoint"))]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        slot = layout.slot("command", "position")
        tag, command = layout.tags[slot], filled(values[:, slot])
        low, high = _stops(tag)
        stops = command <= low, command >= high
        # Past its own part of a split range, the command is driving another valve.
        rests = [bool(tag.stroke) or np.mean(at[rows]) > HABIT for at in stops]
        span = low if rests[0] else -1e300, high if rests[1] else 1e300
        gate = Gate(slot, (span,), SLOW_LOOP) if any(rests) else None
        rows = speaking(gate, values, rows, layout.period)
        if len(rows) < FEWEST_ROWS:
            return None
        design = Design.of(
            layout, values, Relation(self.name, plan.target, Trend(0.0), gate=gate), ()
        )
        if plan.driver != ABSENT:
            design = self._following(design, plan.driver, rows)
        if tag.role != "command":
            return design
        stalled = np.zeros(len(values), bool)
        stalled[rows] = (stops[0] | stops[1])[rows]
        form = replace(design.form, control=self._control(design, command, rows, stalled))
        return replace(design, form=form)

    def _following(self, design: Design, setpoint: int, rows: Array) -> Design:
        """Learn how fast the loop reaches a new setpoint, if the history shows it."""
        layout, values = design.layout, design.values
        trend = Trend(0.0, setpoint, slope=1.0, driver_range=(-1e150, 1e150))
        direct = Design.of(layout, values, replace(design.form, trend=trend), ())
        error = trends.robust_width(direct.left_by(trend, rows))
        if np.ptp(direct.opening[rows]) > 4 * error:
            return direct.timed(trend, rows, SLOWEST_LOOP)
        slow = replace(trend, lag=max(SLOW_LOOP / layout.period, 3.0))
        return Design.of(layout, values, replace(design.form, trend=slow), ())

    def _control(self, design: Design, command: Array, rows: Array, stalled: Array) -> Control:
        layout, tag = design.layout, design.layout.tags[design.form.target]
        error = design.left_by(self.trend(design, rows), rows)
        if follow := self.follow(layout, design.form, error):
            error = error - trends.lagged(error, 0, follow)
        held = np.abs(error if stalled[rows].all() else error[~stalled[rows]])
        usual = max(quantile(held, 0.8), resolution_of(tag) / 2)
        travel, moves = layout.tags[layout.slot("command")].span, np.diff(command[rows])
        answer = least_answer(command[rows], design.target[rows], travel, usual)
        swing = max(LEAST_SWING / 100 * travel, 3 * quantile(np.abs(moves), 0.75))
        longest = int(np.diff(spells(stalled)).max(initial=0))
        return Control(usual, answer, swing, longest * layout.period)

    def follow(self, layout: Layout, relation: Relation, residual: Array) -> float:
        tagged = relation.trend.driver != ABSENT
        return 0.0 if tagged else max(UNTAGGED_SETPOINT / layout.period, 32.0)

    def is_complete(self, relation: Relation) -> bool:
        return relation.control is not None

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag = layout.tags[relation.target]
        tests = offset_tests(
            layout, tag, max(UPSET * seen.width, RIDDEN_OUT * abs(tag.typical)), NEVER
        )
        own_stem = _has_own_stem(layout)
        if relation.control:
            stall = max(1.5 * relation.control.longest_stall, LEAST_STALL, 2 * layout.period)
            tests += (Stall(stall / SECOND, patience=NEVER),)
        if relation.control and own_stem:
            hunting = Cycle(HUNTING, patience=NEVER, needs_history=False)
            tests += NoAnswer(1.0), hunting, StickSlip(1.0)
        # A stop at which the loop rests by habit lies outside the gate, and is no loss of control.
        low, high = _stops(layout.tags[layout.slot("command", "position")])
        first, last = relation.gate.spans[0] if relation.gate else (-1e300, 1e300)
        return Policy(
            tests,
            stops=(SHAKE if first < low else -1e300, 100 - SHAKE if last > high else 1e300),
            essential=own_stem and layout.slot("flow") == ABSENT,
            settling=SLOWEST_LOOP,
            command=layout.slot("command") if relation.control else ABSENT,
        )

    def notices(self, policy: Policy) -> str | None:
        sees = any(isinstance(test, NoAnswer) for test in policy.tests)
        return "a seized or sticking stem" if sees else None

    def message(self, layout: Layout, relation: Relation, breach: Breach) -> str:
        name = title(layout.tags[relation.target]).lower()
        if breach.statistic == STALL:
            stay = spoken(breach.extent * SECOND)
            return f"The command has been at its stop for {stay}, and no longer holds the {name}"
        if breach.statistic == NO_ANSWER:
            return f"The command has swept its travel to a stop, and the {name} did not answer"
        if breach.statistic in (CYCLE, STICK_SLIP):
            return f"The loop cycles, and its command swings by {breach.extent:.1f}% of travel"
        said = super().message(layout, relation, breach)
        untagged = relation.trend.driver == ABSENT
        return said.replace(self.against, "its recent level") if untagged else said

    def evident_causes(self, layout: Layout) -> tuple[str, ...]:
        return ("stuck", "stiction") if _has_own_stem(layout) else ()

    def cause(self, layout: Layout, relation: Relation, breach: Breach) -> Cause | None:
        if breach.statistic == NO_ANSWER:
            size = "has not answered a full stroke of its command"
            return Cause("stuck", size, rivals=("actuator", "clogging"))
        if breach.statistic == STICK_SLIP and breach.blamed:
            # The command swings by at least the stem's band, so only a small swing sizes it.
            size = f"sticks for up to {breach.extent:.1f}% of travel"
            share = breach.extent / STICTION_LIMIT
            return Cause("stiction", size, share if share < 1 else math.nan, ("deadband",))
        return None


def _has_own_stem(layout: Layout) -> bool:
    """A position shows the stem directly, and an outer loop's command moves no stem at all."""
    return layout.slot("position") == ABSENT and not layout.outer


def _stops(tag: Tag) -> tuple[float, float]:
    low, high = tag.stroke_ends
    return low + SHAKE / 100 * (high - low), high - SHAKE / 100 * (high - low)
