"""Where a valve's stem, flow and pressures are to be found among its relations and tags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.method.models.relation import Relation
from pipeline.method.models.trend import curve_of
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, SEAT, STEM
from pipeline.method.signals.layout import ABSENT, Layout, Tag


@dataclass(frozen=True)
class SymptomSources:
    layout: Layout
    relations: Sequence[Relation]

    def number(self, *parts: str) -> int:
        """Return the place of the relation that shows the first of these parts that any does."""
        shown = [kind_of(one).shows for one in self.relations]
        return next((shown.index(part) for part in parts if part in shown), ABSENT)

    def tag(self, number: int) -> Tag:
        return self.layout.tags[self.relations[number].target]

    @property
    def flow(self) -> int:
        return self.number(CAPACITY)

    @property
    def seat(self) -> int:
        return self.number(SEAT)

    @property
    def stem(self) -> int:
        """The relation that shows how the stem answers the command. Flow can stand in."""
        commanded = self.layout.slot("command") != ABSENT and not self.layout.action.on_off
        return self.number(STEM, CAPACITY) if commanded else ABSENT

    @property
    def has_position(self) -> bool:
        return self.number(STEM) != ABSENT

    @property
    def has_head(self) -> bool:
        """Say whether the flow is judged at a measured pressure drop."""
        return self.flow != ABSENT and self.relations[self.flow].trend.head.inlet != ABSENT

    @property
    def shows_play(self) -> bool:
        """Say whether the flow, which follows the plug, can be set against the stem."""
        tagged = self.flow != ABSENT and self.layout.slot("position") != ABSENT
        return tagged and not self.layout.action.on_off

    @property
    def typical_flow(self) -> float:
        return abs(self.tag(self.flow).typical) or 1.0

    @property
    def stem_percent(self) -> float:
        """The percent of travel in one unit of the opening that drives the flow."""
        shut, full = self.layout.ends(self.relations[self.flow].trend.driver)
        return 100 / abs(full - shut)

    def gain(self, opening: float) -> float:
        """The percent by which the flow changes for each unit of opening."""
        trend = self.relations[self.flow].trend
        opening = min(max(opening, trend.driver_range[0]), trend.driver_range[1])
        slope = trend.slope * math.exp(trend.bend * (opening - trend.middle))
        return 100 * slope / (abs(curve_of(trend, np.array([opening])).item()) or 1.0)

    def percent_of_travel(self, number: int) -> float:
        """What one unit of a relation's target, at unit head, amounts to in its driver's travel."""
        trend = self.relations[number].trend
        tag = self.layout.tags[trend.driver]
        low, high = tag.stroke or tag.travel
        return 100 / (high - low) / trend.slope if trend.slope else 0.0
