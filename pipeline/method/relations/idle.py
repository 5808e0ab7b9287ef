"""With the valve at rest on its stop, the pv is what the context alone makes it.

A shut coil neither heats nor cools, so this is far sharper than the response of an open one. It
shows a leak through this valve, or through any other that the context holds shut.
"""

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array
from pipeline.method.models.design import Design, speaking
from pipeline.method.models.relation import Gate, Relation, Trend
from pipeline.method.relations import response
from pipeline.method.relations.kind import FEWEST_ROWS, Kind, Plan
from pipeline.method.relations.policy import Policy, Residuals, offset_tests
from pipeline.method.signals.layout import AT_STOP, Layout
from pipeline.method.tests.base import NEVER

RESTS = 0.25  # the share of the history at its lowest value that makes a tag a shut valve's command
COOLING_OFF = 20 * MINUTE  # for what the valve last passed to work its way out
LEAST = 0.05  # of the pv's range: what two sound sensors differ by


class Idle(Kind):
    name = "idle"
    families = response.Response.families
    extrapolates = True
    against = "what it should be with the valve shut"
    plant_check = "Feel the pipes for flow through this valve, or another that should be shut"

    def plans(self, layout: Layout) -> list[Plan]:
        return [plan for plan in response.Response().plans(layout) if plan.context]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        tag = layout.tags[plan.driver]
        # With no flow, nothing says which end is shut, but it is the one at which the valve rests.
        ends, opening = layout.ends(plan.driver), values[rows, plan.driver]
        shut = max(ends, key=lambda end: np.sum(np.abs(opening - end) <= AT_STOP * tag.span))
        shut = ends[0] if layout.action.opens else shut
        resting = {s: top for s in plan.context if (top := _rest(values[rows, s])) is not None}
        span = shut - AT_STOP * tag.span, shut + AT_STOP * tag.span
        gate = Gate(plan.driver, (span,), COOLING_OFF, tuple(resting.items()))
        rows = speaking(gate, values, rows, layout.period)
        context = tuple(slot for slot in plan.context if slot not in resting)
        if len(rows) < 3 * FEWEST_ROWS or not context:
            return None
        pv = values[rows, plan.target]
        if response.unexplained(values[rows][:, context], pv) > (1 - response.EXPLAINED) * pv.var():
            return None
        form = Relation(self.name, plan.target, Trend(0.0), gate=gate)
        return Design.of(layout, values, form, context)

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag = layout.tags[relation.target]
        return Policy(
            offset_tests(layout, tag, LEAST * (tag.most - tag.least), NEVER), essential=False
        )


def _rest(series: Array) -> float | None:
    """Return the value up to which a tag is at rest, if it has a rest."""
    top = float(series.min() + AT_STOP * np.ptp(series))
    return top if np.mean(series <= top) > RESTS else None
