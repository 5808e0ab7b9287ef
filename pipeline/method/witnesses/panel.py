"""Weighs what a valve's witnesses say of its capacity, day by day.

With no flow meter, several views that share no tag each predict the opening, and must bear each
other out. With one, a view can only explain a change of the flow away. So no one witness accuses.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pipeline.compiled import Array
from pipeline.method.condition.quantities import FULL_HOURS, LEAST_LEFT, Reading, as_log
from pipeline.method.signals.layout import AT_STOP
from pipeline.method.witnesses.hours import Means
from pipeline.method.witnesses.view import View

FEWEST_HOURS = 3  # of a day, that were at work
BORNE_OUT = (
    1.5  # the other views must show two thirds of a change, which leaves room for their noise
)
MOST = 2.0  # of a logarithm; no valve passes more times what it did
ODD = 3.0  # times the usual disagreement
TOLD = 0.5  # of a witness's spread, that the others must leave at most
STILL_HOURS, ROUNDING = 12, 1e-6


@dataclass(frozen=True, slots=True, eq=False)
class Backtest:
    """The history's last hourly openings, and the best view's as it predicted them unseen."""

    first_hour: int
    actual: Array
    predicted: Array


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
    covariance: Array = field(default_factory=lambda: np.empty(0))  # of them together
    restless: tuple[bool, ...] = ()  # of each: if it stands still, it is frozen
    wander: float = 0.0  # of a flow, in percent, that the witnesses leave with no neighbour's help
    backtest: Backtest | None = None

    def target(self, hours: Means) -> Array:
        if not self.of_flow:
            return self.opened(hours)
        return _log(hours.measured / np.where(hours.expected > 0, hours.expected, np.nan))

    def opened(self, hours: Means) -> Array:
        return (hours.opening - self.shut) / (self.full - self.shut)

    def openings(self, hours: Means) -> tuple[float, float] | None:
        """Give the day's mean opening and the best view's prediction of it, in % of travel."""
        z, opened = self.views[0].inputs_of(hours.witnesses)[-24:], self.opened(hours)[-24:]
        known = np.isfinite(z.sum(axis=1) + opened)
        if known.sum() < FEWEST_HOURS:
            return None
        predicted, _ = self.views[0].predict(z[known])
        return round(100 * float(opened[known].mean()), 3), round(100 * float(predicted.mean()), 3)

    def hear(
        self, hours: Means, own: Reading, was_odd: int | None = None
    ) -> tuple[list[Reading], int | None]:
        """Give the readings of the last 24 hours that must agree; and any witness that is odd."""
        target = self.target(hours)[-24:]
        worked = np.isfinite(target)
        if worked.sum() < FEWEST_HOURS:
            return [], None
        dead = np.isfinite(hours.witnesses[-24:][worked]).sum(axis=0) < FEWEST_HOURS
        dead |= stands_still(hours.witnesses[-24:]) & self.restless
        witnesses = np.where(dead, np.nan, hours.witnesses)
        days, odd = self._days(target, witnesses, own), None
        if len(days) > 1 and not self.of_flow:
            errors, spreads = self._errors(witnesses[-24:][worked], ~dead)
            odd = _odd_one(days, errors / spreads, was_odd)
            # Mended, its view can bear the others out. Of two, one would only echo the other.
            if odd is not None and len(days) > 2:
                witnesses[:, odd] -= errors[odd]
                days = self._days(target, witnesses, own)
        if odd is None and dead.any() and not dead.all():
            odd = int(np.argmax(dead))
        return self.together([day for _, day in days]), odd

    def _days(self, target: Array, witnesses: Array, own: Reading) -> list[tuple[View, Reading]]:
        days = []
        for view in self.views:
            z = view.inputs_of(witnesses)[-24:]
            known = np.isfinite(z.sum(axis=1) + target)
            if known.sum() >= FEWEST_HOURS:
                days.append((view, self.day(target[known], *view.predict(z[known]), own)))
        return days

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
        opened = self.opened(hours)[-24:]
        spare = np.interp(hours.measured[-24:], flows, openings) - opened
        opened, spare = opened[np.isfinite(spare)], spare[np.isfinite(spare)]
        if len(spare) < FEWEST_HOURS or math.isnan(own.value):
            return Reading()
        # A controller that rests all day has not sought the opening that its flow needs.
        if np.ptp(opened) < ROUNDING and AT_STOP < opened[0] < 1 - AT_STOP:
            return Reading()
        low, high = sorted((0.0, 2 * BORNE_OUT * as_log(own.beyond_doubt) / 100))
        more = min(max(self.gain * float(np.median(spare)), low), high, MOST)
        return Reading(100 * math.expm1(more), weight=own.weight)

    def _errors(self, witnesses: Array, alive: Array) -> tuple[Array, Array]:
        """Give how far each witness is from what the others say of it, today and usually."""
        errors, spreads = np.zeros(len(alive)), np.ones(len(alive))
        known = witnesses[np.isfinite(witnesses[:, alive].sum(axis=1))][:, alive]
        if len(known):
            precision = np.linalg.inv(self.covariance[np.ix_(alive, alive)])
            errors[alive] = precision @ (known.mean(axis=0) - self.usual[alive])
            errors[alive] /= precision.diagonal()
            spreads[alive] = precision.diagonal() ** -0.5
        # One that the others say little of is not contradicted by them, but only out of its range.
        return errors * (spreads < TOLD * np.sqrt(self.covariance.diagonal())), spreads


def _odd_one(days: list[tuple[View, Reading]], surprise: Array, was_odd: int | None) -> int | None:
    """If the views disagree, find the witness that the others contradict, and that explains it.

    One that the valve has followed from the first tells of a true change, such as a new pump.
    """
    days = sorted(days, key=lambda one: one[1].value)
    usual = 100 * max(view.error / view.level for view, _ in days)
    if days[-1][1].value - days[0][1].value < ODD * usual:
        return None
    found = [
        (way * np.sign(weight) * surprise[witness], witness)
        for (view, day), way in ((days[0], -1), (days[-1], 1))
        for witness, weight in zip(view.inputs, view.weights, strict=True)
        if abs(day.beyond_doubt) > usual or witness == was_odd
    ]
    most, witness = max(found, default=(0.0, 0))
    return witness if most > ODD else None


def stands_still(hours: Array) -> Array:
    """Say of each column whether it ever keeps one value for half a day."""
    spells = np.lib.stride_tricks.sliding_window_view(hours, STILL_HOURS, axis=0)
    still: Array = (np.ptp(spells, axis=-1) <= ROUNDING * np.abs(spells[..., 0])).any(axis=0)
    return still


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
