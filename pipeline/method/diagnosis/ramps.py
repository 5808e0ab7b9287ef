"""Finds when a symptom began to change, and whether it stepped, is growing or has levelled off.

A ramp is tried between every two knots in time; a step is a short one. Each is fitted by
generalised least squares against the symptom's healthy scatter, so that a slow wander is not
taken for a trend, and then weighed by its Bayes factor.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method.diagnosis.symptoms import QUICK, Scatter

SLOW = 12.0  # hours for which the slow part of a healthy scatter lasts
ROUGHNESS = 0.03  # no real fault follows a straight line more closely than this share


class Amount(NamedTuple):
    value: float
    error: float  # one standard deviation


class Timeline:
    """The bins of a record, in hours from now, and the ramps that can be tried on them."""

    def __init__(self, starts: Array, ends: Array, period: int) -> None:
        self.now = int(ends[-1])
        start, end = (starts - period - self.now) / HOUR, (ends - self.now) / HOUR
        self.start, self.period = start, period / HOUR
        self.quick = _correlation(start, end, QUICK * self.period)
        self.slow = _correlation(start, end, SLOW)
        # The first knot lies before the record, for a fault that was there from its start.
        before = start[0] - 1e-3 * (end[0] - start[0])
        self.knots = np.concatenate([[before], np.ravel([start, (start + end) / 2], "F"), [0.0]])
        upper, lower = (np.maximum(edge[:, None] - self.knots, 0) for edge in (end, start))
        self.hinges = (upper**2 - lower**2) / (2 * (end - start))[:, None]
        self.first, self.last, self.growing, self.prior = _ramps(len(self.knots))
        self.onset = self.knots[self.first]
        self.length = self.knots[self.last] - self.onset

    def shape(self, ramp: int) -> Array:
        """The mean in each bin of a ramp from 0 to 1."""
        rise = self.hinges[:, self.first[ramp]] - self.hinges[:, self.last[ramp]]
        shape: Array = rise / self.length[ramp]
        return shape

    def is_step(self, ramp: int) -> bool:
        """Say whether a ramp is as short as the record, coarse by now, can show."""
        return bool(self.last[ramp] - self.first[ramp] <= 2 and not self.growing[ramp])

    def back(self, samples: int) -> int:
        """The newest bin that starts at least so many samples ago, or else the oldest."""
        return max(int(np.searchsorted(self.start, -samples * self.period, "right")) - 1, 0)

    def time(self, hours: float) -> int:
        return self.now + round(hours * HOUR)


class Fits(NamedTuple):
    """Every ramp, fitted to one symptom."""

    values: Array  # the change by now
    errors: Array
    odds: Array  # log Bayes factors against no change


class SymptomSeries:
    """One symptom's departure from its healthy mean, in each bin that saw it."""

    def __init__(
        self, timeline: Timeline, means: Array, weights: Array, doubt: Array, scatter: Scatter
    ) -> None:
        self.timeline, self.scatter, self.seen = timeline, scatter, weights > 0
        self.change, self.weights = means[self.seen] - scatter.mean, weights[self.seen]
        own = scatter.white / self.weights + doubt[self.seen] ** 2 + (ROUGHNESS * self.change) ** 2
        shared = scatter.quick * timeline.quick + scatter.slow * timeline.slow
        self.covariance = shared[self.seen][:, self.seen] + np.diag(own)

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    def until(self, stop: int) -> tuple[Array, Array]:
        """The mean change from each bin of the timeline up to this one, and its error."""
        places = np.flatnonzero(self.seen)
        weights = self.weights * (places < stop) * (places >= np.arange(len(self.seen))[:, None])
        total = weights.sum(axis=1)
        averaging = weights / np.maximum(total, 1e-30)[:, None]
        variance = np.sum(averaging @ self.covariance * averaging, axis=1)
        return averaging @ self.change, np.where(total > 0, np.sqrt(variance), np.inf)

    @cached_property
    def trailing(self) -> tuple[Array, Array]:
        return self.until(len(self.seen))

    def amount(self, ramp: int) -> Amount:
        """How far the symptom has changed by now, if it has followed this ramp."""
        line = self.timeline
        # Symptoms weigh their samples differently, so they disagree on a bin that holds a step.
        done = np.clip((np.append(line.start, 0) - line.onset[ramp]) / line.length[ramp], 0, 1)
        clear = np.append(np.diff(done)[:-1] < 0.6, True)[self.seen]
        shape = line.shape(ramp)[self.seen][clear]
        weighted = np.linalg.solve(self.covariance[clear][:, clear], shape)
        information = max(float(weighted @ shape), 1e-9 / self.scatter.slow)
        return Amount(float(weighted @ self.change[clear]) / information, information**-0.5)

    def misfit(self, shape: Array) -> float:
        """The chi-square left by the best multiple of a shape."""
        weighted = self.precision @ shape[self.seen]
        explained = (weighted @ self.change) ** 2 / max(weighted @ shape[self.seen], 1e-12)
        return float(self.change @ self.precision @ self.change - explained)

    @cached_property
    def fits(self) -> Fits:
        line, hinges = self.timeline, self.timeline.hinges[self.seen]
        weighted = self.precision @ hinges
        gram, pull = hinges.T @ weighted, self.change @ weighted
        information = gram.diagonal()[line.first] + gram.diagonal()[line.last]
        information = (information - 2 * gram[line.first, line.last]) / line.length**2
        information = np.maximum(information, 1e-9 / self.scatter.slow)
        values = (pull[line.first] - pull[line.last]) / line.length / information
        explained = values**2 * information
        # A faulty valve scatters more than a healthy one: what no ramp explains shows how much.
        left = self.change @ self.precision @ self.change - explained.max()
        rough = max(left / max(len(self.change) - 3, 1), 1.0)
        # A fault may have any size, from about the healthy scatter upwards.
        room = (4 * (self.scatter.slow + self.scatter.quick) + values**2) * information / rough
        odds = explained / rough * room / (1 + room) - np.log1p(room)
        return Fits(values, np.sqrt(rough / information), odds / 2)


def posterior(timeline: Timeline, *series: SymptomSeries) -> Array:
    """The probability of each ramp, if these symptoms have all followed the same."""
    odds = timeline.prior + sum(one.fits.odds for one in series)
    weights: Array = np.exp(odds - odds.max())
    weights /= weights.sum()
    return weights


def quantiles(values: Array, weights: Array, levels: tuple[float, ...]) -> list[float]:
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return [float(values[order[np.searchsorted(total, level * total[-1])]]) for level in levels]


@cache
def _ramps(knots: int) -> tuple[Array, Array, Array, Array]:
    """Each pair of knots. A step, a ramp that goes on and one that has ended are equally likely."""
    first, last = np.triu_indices(knots, 1)
    growing = last == knots - 1
    kinds = growing + 2 * ((last - first == 1) & ~growing)
    return first, last, growing, -np.log(3 * np.bincount(kinds)[kinds])


def _correlation(start: Array, end: Array, memory: float) -> Array:
    """Between the means over each pair of bins, of a process that forgets exponentially."""
    width = (end - start) / memory
    share = -np.expm1(-width) / width
    apart = np.maximum(start[:, None] - end, start - end[:, None]) / memory
    correlation: Array = np.outer(share, share) * np.exp(-np.maximum(apart, 0))
    np.fill_diagonal(correlation, 2 * (1 - share) / width)
    return correlation
