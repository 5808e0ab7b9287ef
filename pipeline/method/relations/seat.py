"""A shut valve passes nothing, however long it has been shut. No header can break this."""

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array
from pipeline.method.models.design import Design
from pipeline.method.models.relation import Gate, Relation, Trend
from pipeline.method.ranks import median, quantiles
from pipeline.method.relations.kind import FEWEST_ROWS, SEAT, Breach, Cause, Kind, Plan
from pipeline.method.relations.policy import Policy, Residuals, offset_tests
from pipeline.method.signals.in_use import MANUAL
from pipeline.method.signals.layout import ABSENT, AT_STOP, Layout, Tag

DYING_AWAY = 2 * MINUTE  # for the stem to arrive, and the line and the meter's damping to drain
LEAST_LEAK = 0.05  # of the typical flow; meters are poor near zero
FLAT_TRAVEL = 0.1  # no valve passes the same flow over so much of its travel
MOST_FLOOR = 1 / 3  # of a high flow
LIMIT = 0.15
STAYED_OPEN = 0.5  # no seat passes so much


class Seat(Kind):
    name = "seat"
    shows = SEAT
    families = ()
    against = "what it should pass when shut"

    def plans(self, layout: Layout) -> list[Plan]:
        slots = layout.slot("flow"), layout.slot("position", "command")
        return [] if ABSENT in slots else [Plan(*slots)]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design:
        gate = Gate(plan.driver, (_beyond(layout, plan.driver, AT_STOP, -1),), DYING_AWAY)
        floor = _floor(
            values[rows, plan.target], values[rows, plan.driver] / layout.tags[plan.driver].span
        )
        floor = max(floor, _zero(layout, values, plan.target))
        form = Relation(self.name, plan.target, Trend(0.0), gate=gate, meter_floor=floor)
        return Design.of(layout, values, form, ())

    def trend(self, design: Design, rows: Array) -> Trend:
        """The history may show a meter's zero, or a minimum stop."""
        shown = len(rows) >= FEWEST_ROWS
        return Trend(median(design.target[rows]) if shown else design.form.meter_floor)

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag = layout.tags[relation.target]
        # A flow that leaps from sample to sample may come from an opening between two of them.
        least = max(
            LEAST_LEAK * open_flow(tag), tag.noise / 2, 4 * seen.width, relation.meter_floor
        )
        return Policy(offset_tests(layout, tag, least, alone=True), sign=1.0, works_through=MANUAL)

    def message(self, layout: Layout, relation: Relation, breach: Breach) -> str:
        amount = self.amount(layout.tags[relation.target], breach.residual)
        return f"When shut, the valve still passes a flow of {amount}"

    def evident_causes(self, layout: Layout) -> tuple[str, ...]:
        return ("leak",)

    def cause(self, layout: Layout, relation: Relation, breach: Breach) -> Cause:
        share = abs(breach.residual / open_flow(layout.tags[relation.target]))
        size = f"passes {share:.0%} of its usual flow while shut"
        commanded = relation.gate and layout.tags[relation.gate.slot].role == "command"
        if commanded and share > STAYED_OPEN:
            return Cause("stuck", size, rivals=("actuator", "leak"))
        rivals = ("actuator", "flow-sensor") if commanded else ("flow-sensor",)
        return Cause("leak", size, share / LIMIT, rivals)


def open_flow(tag: Tag) -> float:
    """The flow that a leak is measured against. Some valves spend most of their time near shut."""
    return max(abs(tag.typical), abs(tag.most) / 2) or 1.0


def _floor(flow: Array, opening: Array) -> float:
    """Give the least that a meter reads, if it reads that over a good part of the travel."""
    if not (flowing := flow > 0).any():
        return 0.0
    flow, opening = flow[flowing], opening[flowing]
    low, high = quantiles(flow, [0.15, 0.99])
    lowest = opening[flow <= 1.15 * low]
    flat = len(lowest) and np.ptp(quantiles(lowest, [0.05, 0.95])) > FLAT_TRAVEL
    return float(low) if flat and 0 < low < MOST_FLOOR * high else 0.0


def _zero(layout: Layout, values: Array, flow: int) -> float:
    """Give what a meter reads while its plant is stopped, unless that is too much for an error."""
    running = layout.slot("running")
    if running == ABSENT:
        return 0.0
    stopped = values[(values[:, running] == 0) & np.isfinite(values[:, flow]), flow]
    zero = median(stopped) if len(stopped) >= FEWEST_ROWS else 0.0
    return zero if zero < MOST_FLOOR * layout.tags[flow].most else 0.0


def off_the_seat(layout: Layout, slot: int) -> Gate:
    """The openings at which flow has a curve. An on/off valve has one point of it."""
    if layout.action.on_off:
        return Gate(slot, (_beyond(layout, slot, 0.9, 1),), DYING_AWAY)
    return Gate(slot, (_beyond(layout, slot, AT_STOP, 1),))


def _beyond(layout: Layout, slot: int, share: float, side: int) -> tuple[float, float]:
    """Return the span of a command or position that is more, or less, open than `share`."""
    shut, full = layout.ends(slot)
    edge = shut + share * (full - shut)
    return (edge, 1e300) if side * (full - shut) > 0 else (-1e300, edge)
