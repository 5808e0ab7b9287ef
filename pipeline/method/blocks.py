"""Sums a residual over blocks of fixed duration, so that no test depends on the sample rate."""

from typing import NamedTuple

from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.compiled import Array, inlined

# About one stroke of a valve, one recovery of a fast loop, and one of a slow loop.
DURATIONS = (20 * SECOND, 5 * MINUTE, HOUR)
LEVELS = len(DURATIONS)
TODAY, LATELY = LEVELS, LEVELS + 1  # kept beside them: for the day's record, and for a diagnosis
FEWEST_SAMPLES = 4  # that make a block


class Sums(NamedTuple):
    """A block. Residuals and doubts are those of a flow of at most the typical size."""

    samples: float
    residual: float
    squares: float
    expected: float
    expected_squares: float
    product: float  # of the residual and the expected value
    rough: float  # the residual's steps from sample to sample
    pace: float  # the expected value's
    below: float  # the doubt on each side
    above: float
    transient: float  # and that of a quick move
    size: float  # the expected value, scaled as the residual is
    ignored: float  # the expected value's steps that the stem did not answer at all
    answered: float  # samples at which it plainly moved, as did the expected value
    reversals: float  # of the stem,
    lost: float  # and the travel that it lost at them
    measured: float


SUMS = len(Sums._fields)
SAMPLES, RESIDUAL, SQUARES, EXPECTED, EXPECTED_SQUARES, PRODUCT, ROUGH, PACE = range(8)
BELOW, ABOVE, TRANSIENT, SIZE, IGNORED, ANSWERED, REVERSALS, LOST, MEASURED = range(8, SUMS)


def finest_level(period: int) -> int:
    """Give the shortest block that holds enough samples, or else the longest.

    >>> [DURATIONS[finest_level(seconds * SECOND)] // SECOND for seconds in (1, 10, 900, 3600)]
    [20, 300, 3600, 3600]
    """
    fitting = (n for n, duration in enumerate(DURATIONS) if duration >= FEWEST_SAMPLES * period)
    return next(fitting, LEVELS - 1)


@inlined
def add_sample(block: Array, residual: float, expected: float, rough: float, pace: float) -> None:
    block[SAMPLES] += 1
    block[RESIDUAL] += residual
    block[SQUARES] += residual * residual
    block[EXPECTED] += expected
    block[EXPECTED_SQUARES] += expected * expected
    block[PRODUCT] += residual * expected
    block[ROUGH] += rough
    block[PACE] += pace


@inlined
def variance(block: Array, values: int, squares: int) -> float:
    return float(block[squares] / block[SAMPLES] - (block[values] / block[SAMPLES]) ** 2)


@inlined
def merge(block: Array, into: Array) -> None:
    for column in range(SUMS):
        into[column] += block[column]


@inlined
def fade(block: Array, share: float) -> None:
    for column in range(SUMS):
        block[column] *= share
