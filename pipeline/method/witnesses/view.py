"""One prediction of a valve's hourly mean, from a few of its witnesses."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from pipeline.compiled import Array

PAST_THE_RANGE = 0.7  # of a change that is carried on past the history: trims are seldom linear


@dataclass(frozen=True, slots=True, eq=False)
class NewRange:
    """A range of z that retraining has added. It only chooses a value within the doubt there."""

    low: Array
    high: Array
    share: float  # of the doubt past the view's error, from -1 to 1
    margin: float  # of that doubt, what remains

    def holds(self, z: Array) -> Array:
        return np.asarray(((self.low <= z) & (z <= self.high)).all(axis=1))


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """level + weights · z + k(z, points) · pulls, where z are the inputs, delayed and scaled.

    The last term is a Gaussian process's, and is empty for a linear family.
    """

    family: str
    inputs: tuple[int, ...]  # places among the valve's witnesses
    delays: tuple[int, ...]  # hours
    mean: Array
    scale: Array
    low: Array  # of z in the history
    high: Array
    level: float
    weights: Array
    error: float = 0.0  # mean absolute, on hours that it had not learned from
    points: Array = field(default_factory=lambda: np.empty(0))
    pulls: Array = field(default_factory=lambda: np.empty(0))
    length: float = 1.0
    variance: float = 0.0  # of the process, and
    noise: float = 1.0  # of an hour, as a share of that
    new_ranges: tuple[NewRange, ...] = ()  # oldest first

    def inputs_of(self, witnesses: Array) -> Array:
        """Give z for each of some hours in a row."""
        columns = zip(self.inputs, self.delays, strict=True)
        x = np.column_stack(
            [witnesses[:, :0], *(delayed(witnesses[:, n], by) for n, by in columns)]
        )
        z: Array = (x - self.mean) / self.scale
        return z

    def expected(self, z: Array) -> Array:
        value: Array = self.level + z @ self.weights
        if len(self.points):
            value += covariance(z, self.points, self.length) @ self.pulls
        return value

    def predict(self, z: Array) -> tuple[Array, Array]:
        """Give the prediction, and how far a sound valve could be from it for want of history."""
        value, doubt = self._by_history(z)
        room = np.maximum(doubt - self.error, 0.0)
        for added in self.new_ranges:  # the oldest has the say, so that no range is learned twice
            taken = room * added.holds(z)
            value, room = value + added.share * taken, room - taken
            doubt = doubt - taken + np.minimum(added.margin, (1 - abs(added.share)) * taken)
        return value, doubt

    def _by_history(self, z: Array) -> tuple[Array, Array]:
        inside = np.clip(z, self.low, self.high)
        value = self.expected(z)
        doubt = PAST_THE_RANGE * np.abs(z - inside) @ np.abs(self.weights)
        if not len(self.points):
            return value, doubt
        near = covariance(z, self.points, self.length)
        own = covariance(self.points, self.points, self.length) + self.noise * np.eye(
            len(self.pulls)
        )
        root = scipy.linalg.cholesky(own, lower=True, check_finite=False)
        known = scipy.linalg.solve_triangular(root, near.T, lower=True, check_finite=False)
        unknown = self.variance * np.maximum(1 - np.sum(known**2, axis=0), 0.0)
        return value, doubt + np.sqrt(unknown)


def covariance(one: Array, other: Array, length: float) -> Array:
    apart: Array = scipy.spatial.distance.cdist(one, other, "sqeuclidean")
    return np.exp(-apart / (2 * length**2))


def delayed(series: Array, hours: int) -> Array:
    return np.concatenate([np.full((hours, *series.shape[1:]), np.nan), series])[: len(series)]
