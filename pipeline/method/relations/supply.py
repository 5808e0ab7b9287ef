"""The inlet keeps its pressure. A loss is the plant's, and never the valve's."""

from pipeline.compiled import Array
from pipeline.method.models.design import BRIEF, Design, filled
from pipeline.method.models.relation import Caution, Relation, Trend
from pipeline.method.ranks import quantile
from pipeline.method.relations.kind import SUPPLY, Breach, Cause, Kind, Plan
from pipeline.method.relations.policy import Policy, Residuals, offset_tests
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.method.tests.base import NEVER

LOST_DROP = 0.4  # of the valve's pressure drop, which costs it a quarter of its flow
COLLAPSED = 2.0  # times that, after which no valve can open far enough
LOST_INLET = 0.25  # of the inlet pressure, where the drop is not known


class Supply(Kind):
    name = "supply"
    shows = SUPPLY
    families = ()
    against = "its usual value"
    plant_check = "Check the pump or header upstream, and its strainer; the valve may be sound"

    def plans(self, layout: Layout) -> list[Plan]:
        if ABSENT in (layout.slot("flow"), layout.slot("position", "command")):
            return []
        return [Plan(inlet) for inlet in layout.slots("inlet_pressure")]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        tag, form = layout.tags[plan.target], Relation(self.name, plan.target, Trend(0.0))
        return Design.of(layout, values, form, ()) if tag.most > tag.least else None

    def cautions(
        self, design: Design, trend: Trend, used: tuple[int, ...], rows: Array
    ) -> tuple[Caution, ...]:
        """A pump gives less pressure at more flow, so only a fall without that is a loss."""
        flow = design.layout.slot("flow")
        most = quantile(filled(design.values[:, flow])[rows], 1 - BRIEF)
        lost = _lost(design.layout)
        return (Caution(flow, -1e300, most, 4 * lost / most),) if most > 0 else ()

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tests = offset_tests(layout, layout.tags[relation.target], _lost(layout), NEVER, alone=True)
        return Policy(tests, sign=-1.0, essential=False, ridden_out=COLLAPSED * _lost(layout))

    def cause(self, layout: Layout, relation: Relation, breach: Breach) -> Cause:
        share = abs(breach.residual / (relation.trend.level or 1.0))
        return Cause("supply", f"inlet pressure is {share:.0%} below its usual value")


def _lost(layout: Layout) -> float:
    inlet = layout.tags[layout.slot("inlet_pressure")].typical
    for outlet in layout.slots("outlet_pressure"):
        if (drop := inlet - layout.tags[outlet].typical) > 0:
            return LOST_DROP * drop
    return LOST_INLET * abs(inlet)
