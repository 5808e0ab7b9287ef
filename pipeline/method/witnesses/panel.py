"""Weighs what a valve's witnesses say of its capacity, day by day.

With no flow meter, several views that share no tag each predict the opening, and must bear each
other out. With one, a view can only explain a change of the flow away. So no one witness accuses.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pipeline.compiled import Array
from pipeline.method.condition.quantities import FULL_HOURS, LEAST_LEFT, Reading, as_log
from pipeline.method.witnesses.hours import Means
from pipeline.method.witnesses.view import View

FEWEST_HOURS = 3  # of a day, that were at work
BORNE_OUT = (
    1.5  # the other views must show two thirds of a change, which leaves room for their noise
)
MOST = 2.0  # of a logarithm; no valve passes more times what it did


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    """Its views, the best first, predict the opening as a share of the travel."""

    views: tuple[View, ...]
    shut: float  # the opening's tag at the two ends
    full: float
    of_flow: bool = False  # or else the logarithm of the flow over its expected value
    # The opening that each flow needed, where the history shows that; and what opening adds to it.
    needed: tuple[Array, Array] | None = None
    gain: float = 0.0
    usual: Array = field(default_factory=lambda: np.empty(0))  # of each witness
    precision: Array = field(default_factory=lambda: np.empty(0))  # of them together

    def target(self, hours: Means) -> Array:
        if not self.of_flow:
            return self.opened(hours)
        return _log(hours.measured / np.where(hours.expected > 0, hours.expected, np.nan))

    def opened(self, hours: Means) -> Array:
        return (hours.opening - self.shut) / (self.full - self.shut)

    def hear(self, hours: Means, own: Reading) -> tuple[list[Reading], int | None]:
        """Give the readings of the last 24 hours that must agree; and any witness that is odd."""
        target, days = self.target(hours)[-24:], []
        for view in self.views:
            z = view.inputs_of(hours.witnesses)[-24:]
            known = np.isfinite(z.sum(axis=1) + target)
            if known.sum() >= FEWEST_HOURS:
                days.append((view, self.day(target[known], *view.predict(z[known]), own)))
        return self.together([day for _, day in days]), None if self.of_flow else self._odd_one(
            days, hours
        )

    def day(self, target: Array, predicted: Array, doubt: Array, own: Reading) -> Reading:
        if self.of_flow:  # the flow's own day, less what the view explains of it
            more = as_log(own.value) / 100 - float(np.median(predicted))
            return own._replace(value=100 * math.expm1(more))
        more = float(np.median(_log(predicted / target)))
        spread = 100 * float(np.median(doubt / target))
        weight = min(len(target) / FULL_HOURS, 1.0)
        return Reading(100 * math.expm1(min(more, MOST)), spread, spread, weight)

    def together(self, days: list[Reading]) -> list[Reading]:
        """The best view gives the size, as far as the others bear it out. Alone, it gives none."""
        if self.of_flow:
            return days
        if len(days) < 2:
            return []
        best, others = days[0], float(np.mean([day.value for day in days[1:]]))
        low, high = sorted((0.0, BORNE_OUT * others))
        return [best._replace(value=min(max(best.value, low), high))]

    def by_opening(self, hours: Means, own: Reading) -> Reading:
        """A loop that holds its flow shows wear in the opening that it needs for it. Over a wide
        range of flows that is the sharper reading, which the flow's own need only bear out."""
        if not self.needed:
            return own
        flows, openings = self.needed
        spare = np.interp(hours.measured[-24:], flows, openings) - self.opened(hours)[-24:]
        spare = spare[np.isfinite(spare)]
        if len(spare) < FEWEST_HOURS or math.isnan(own.value):
            return Reading()
        low, high = sorted((0.0, 2 * BORNE_OUT * as_log(own.beyond_doubt) / 100))
        more = min(max(self.gain * float(np.median(spare)), low), high, MOST)
        return Reading(100 * math.expm1(more), weight=own.weight)

    def _odd_one(self, days: list[tuple[View, Reading]], hours: Means) -> int | None:
        """If one view is far from two that agree, find its witness that the others do not bear out."""
        if len(days) < 3:
            return None
        days = sorted(days, key=lambda one: one[1].value)
        (_, low), (_, middle), (_, high) = days
        gaps = middle.value - low.value, high.value - middle.value
        view, day = days[0 if gaps[0] > gaps[1] else 2]
        usual = 100 * max(one.error / one.level for one, _ in days)
        if max(gaps) < 3 * max(min(gaps), usual) + day.above:
            return None
        known = hours.witnesses[-24:][np.isfinite(hours.witnesses[-24:].sum(axis=1))]
        if not len(known):
            return None
        surprise = self.precision @ (known.mean(axis=0) - self.usual) / self.precision.diagonal()
        pulls = view.weights * surprise[list(view.inputs)] / view.scale
        return view.inputs[int(np.argmax(pulls * (day.value - middle.value)))]


def _log(share: Array) -> Array:
    return np.log(np.maximum(share, LEAST_LEFT))


def agreed(readings: list[Reading]) -> Reading:
    """Give the one nearest to no change, or no change if they lie on both sides of it."""
    known = [one for one in readings if math.isfinite(one.value)]
    if not known:
        return Reading()
    nearest = min(known, key=lambda one: abs(one.value))
    if min(one.value for one in known) < 0 < max(one.value for one in known):
        nearest = nearest._replace(value=0.0)
    sides = (max(one.below for one in known), max(one.above for one in known))
    return Reading(nearest.value, *sides, known[0].weight)
