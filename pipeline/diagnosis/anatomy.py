"""Where a valve's stem, flow and pressures are to be found among its relations and tags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.align.layout import ABSENT, Layout, Tag
from pipeline.models.relation import Relation
from pipeline.models.trend import curve_of


@dataclass(frozen=True)
class Anatomy:
    layout: Layout
    relations: Sequence[Relation]

    def number(self, *kinds: str) -> int:
        """Return the place of the first of these kinds of relation that has a driver."""
        driven = [one.kind if one.trend.driver != ABSENT else "" for one in self.relations]
        return next((driven.index(kind) for kind in kinds if kind in driven), ABSENT)

    def tag(self, number: int) -> Tag:
        return self.layout.tags[self.relations[number].target]

    @property
    def flow(self) -> int:
        return self.number("flow")

    @property
    def stem(self) -> int:
        """The relation that shows how the stem answers the command. Flow can stand in."""
        commanded = self.layout.slot("command") != ABSENT
        return self.number("position", "flow", "pv") if commanded else ABSENT

    @property
    def has_position(self) -> bool:
        return self.number("position") != ABSENT

    @property
    def typical_flow(self) -> float:
        return abs(self.tag(self.flow).typical) or 1.0

    def gain(self, opening: float) -> float:
        """The percent by which the flow changes for each unit of opening."""
        trend = self.relations[self.flow].trend
        opening = min(max(opening, trend.driver_range[0]), trend.driver_range[1])
        slope = trend.slope * math.exp(trend.bend * (opening - trend.middle))
        return 100 * slope / (abs(curve_of(trend, np.array([opening])).item()) or 1.0)

    def percent_of_travel(self, number: int) -> float:
        """What one unit of a relation's target, at unit head, amounts to in its driver's travel."""
        trend = self.relations[number].trend
        low, high = self.layout.tags[trend.driver].travel
        return 100 / (high - low) / trend.slope if trend.slope else 0.0
