"""Lays a fitted remainder out as plain numbers, and works out its value and variance from them."""

import numpy as np

from pipeline.compiled import Array, inlined, vectorised
from pipeline.method.models.packed import Packed
from pipeline.method.models.relation import INDUCING_POINTS, POWERS, RADIAL, Remainder

# The rows of a GP's block of numbers. Their fixed length lets the compiler vectorise its loops.
WEIGHTS, BIAS, COVARIANCE = range(3)
# The covariance is symmetric, so its rows pair each point only with the next half, round a circle.
SHIFTS = INDUCING_POINTS // 2 + 1
BASIS = COVARIANCE + SHIFTS
_POINTS = np.arange(INDUCING_POINTS)
_PARTNERS = (_POINTS + _POINTS[:SHIFTS, None]) % INDUCING_POINTS


def numbers_of(remainder: Remainder) -> Array:
    if remainder.form != RADIAL:
        parts = remainder.weights, remainder.bias, remainder.basis.T, remainder.covariance
        return np.concatenate(parts, axis=None, dtype=float)
    count = len(remainder.weights)
    block = np.zeros((BASIS + max(len(remainder.inputs), 2), INDUCING_POINTS))
    block[WEIGHTS, :count], block[BIAS, :count] = remainder.weights, remainder.bias
    both_ways = np.zeros((INDUCING_POINTS, INDUCING_POINTS))
    both_ways[:count, :count] = remainder.covariance + remainder.covariance.T
    block[COVARIANCE:BASIS] = both_ways[_POINTS, _PARTNERS]
    block[COVARIANCE : BASIS : SHIFTS - 1] /= 2  # a point with itself or its opposite comes twice
    block[BASIS : BASIS + len(remainder.inputs), :count] = remainder.basis.T
    return block


@inlined
def plain_value(relation: Packed, own: Array, scaled: Array) -> tuple[float, float]:
    """Return the value and the variance of a remainder of powers or of rectified sums."""
    count, inputs = relation.features, relation.inputs
    total, variance, features = relation.intercept, relation.variance, scaled[inputs:]
    for one in range(count):
        feature = own[count + one]
        for number in range(inputs):
            term = own[(2 + number) * count + one]
            if relation.form == POWERS:
                for _ in range(int(term)):
                    feature *= scaled[number]
            else:
                feature += scaled[number] * term
        features[one] = feature if relation.form == POWERS else max(feature, 0.0)
        total += own[one] * features[one]
    for one in range(count if relation.has_variance else 0):
        for other in range(count):
            variance += features[one] * own[(2 + inputs + one) * count + other] * features[other]
    return total, variance


@vectorised
def radial_value(relation: Packed, own: Array, scaled: Array) -> tuple[float, float]:
    """The same for a GP. Most have at most two inputs, and so need only the loops that are long
    enough to be vectorised."""
    size, features, many = INDUCING_POINTS, scaled[relation.inputs :], relation.inputs > 2
    for number in range(2, relation.inputs):
        x, basis = scaled[number], own[(BASIS + number) * size :]
        for point in range(size):
            features[point] = (x - basis[point]) ** 2 + (features[point] if number > 2 else 0.0)
    x, y = scaled[0], scaled[1] if relation.inputs > 1 else 0.0
    total, variance = relation.intercept, relation.variance
    for point in range(size):
        far = (x - own[BASIS * size + point]) ** 2 + (y - own[(BASIS + 1) * size + point]) ** 2
        further = features[point]
        further = further if many else 0.0
        feature = _decay(own[BIAS * size + point] * (far + further))
        features[point] = features[size + point] = feature
        total += own[WEIGHTS * size + point] * feature
    for point in range(size):
        paired = 0.0
        for shift in range(SHIFTS):
            paired += features[point + shift] * own[(COVARIANCE + shift) * size + point]
        variance += paired * features[point]
    return total, variance


@vectorised
def _decay(x: float) -> float:
    """exp(-x) within 1e-13, by a series and squaring: a call to exp cannot be vectorised."""
    x = min(x, 40.0) * (-1 / 64)
    square = x * x
    high = 1 / 24 + x * (1 / 120) + square * (1 / 720 + x * (1 / 5040))
    value = 1 + x + square * (1 / 2 + x * (1 / 6)) + square * square * high
    for _ in range(6):
        value *= value
    return value
