"""Tests the day's record for a lasting change."""

from dataclasses import dataclass

from pipeline.method.tests.base import WEAR, Test

NEUTRAL = 0.75  # of the bound: a day that speaks neither for the valve nor against it
ENOUGH = 1.0


@dataclass(frozen=True)
class Wear(Test):
    """A cumulative sum of 2 · (|x| / bound − 0.75), kept between 0 and 1. It takes two days just
    past the bound, or one at 1.25 times it. A valve is worn from 1 until it is back at 0.

    >>> [wear(0.5, bounds, 1.0) for bounds in (0.0, 0.75, 1.0)]
    [0.0, 0.5, 1.0]
    """

    first, learned = WEAR, False


def wear(evidence: float, bounds: float, weight: float) -> float:
    """Take in a day whose change is so many `bounds`, and that is worth `weight` of a whole one."""
    return min(max(evidence + weight * min(max(2 * (bounds - NEUTRAL), -1.0), 1.0), 0.0), ENOUGH)
