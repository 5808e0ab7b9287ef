"""A tag with no known part in the valve keeps to what the valve's other tags predict of it."""

import numpy as np

from pipeline.compiled import Array
from pipeline.method.models.design import Design
from pipeline.method.models.relation import Caution, Relation, Trend
from pipeline.method.models.trend import block_means
from pipeline.method.relations.kind import Kind, Plan
from pipeline.method.relations.policy import Policy, Residuals, offset_tests, swing_tests
from pipeline.method.signals.layout import ABSENT, STEPPED, Layout

WANDERS = 0.5  # the share of a signal's variance that is slow, if it has no level of its own
FOLLOW = 8.0  # samples


class Signal(Kind):
    name = "signal"

    def plans(self, layout: Layout) -> list[Plan]:
        measured = [slot for slot, tag in enumerate(layout.tags) if tag.role not in STEPPED]
        no_opening = layout.slot("position", "command") == ABSENT
        return [
            Plan(slot, context=tuple(other for other in measured if other != slot))
            for slot in measured
            if (role := layout.tags[slot].role) == "signal" or (no_opening and role != "context")
        ]

    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        tag = layout.tags[plan.target]
        form = Relation(self.name, plan.target, Trend(0.0))
        return Design.of(layout, values, form, plan.context) if tag.most > tag.least else None

    def cautions(
        self, design: Design, trend: Trend, used: tuple[int, ...], rows: Array
    ) -> tuple[Caution, ...]:
        return ()  # nobody has said that the other tags act on it

    def follow(self, layout: Layout, relation: Relation, residual: Array) -> float:
        """A tag that wanders by nature, such as a temperature, is held to its own last samples."""
        slow = np.var(block_means(residual, max(len(residual) // 10, 1)))
        return FOLLOW if slow > WANDERS * np.var(residual) else 0.0

    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        tag = layout.tags[relation.target]
        return Policy(offset_tests(layout, tag) + swing_tests(layout, tag, seen))
