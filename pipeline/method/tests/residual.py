"""Tests of a residual r, the measured value less the expected value x."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pipeline.compiled import Array, Struct, inlined
from pipeline.method import blocks
from pipeline.method.blocks import SAMPLES
from pipeline.method.tests.base import JUMP, OFFSET, ROUGHNESS, SWING, BlockTest, Test

IN_A_ROW = 4  # samples, which no spike lasts
GAIN_DOUBT = 0.35  # the share of a move of x that a sound valve may fail to follow, or overdo
MOTION_DOUBT = 0.3  # the share of the worst error in a quick move that it shows on average


class Recent(Struct):
    run: int  # samples without a break
    residuals: Annotated[Array, float, IN_A_ROW]
    beyond: Annotated[Array, float, IN_A_ROW]  # what each exceeds its doubt by


@dataclass(frozen=True)
class Jump(Test):
    """A sudden fault: min |r − doubt| over the last four samples, if all are to one side.

    >>> recent = Recent.zeros(1)[0]
    >>> [float(jump(recent, r, 1.0, 1.0)) for r in (9, 0, 5, 6, 4, 7)]
    [0.0, 0.0, 0.0, 0.0, 0.0, 3.0]
    """

    first = JUMP


@inlined
def jump(recent: Recent, residual: float, below: float, above: float) -> float:
    """Take in a residual, and give the jump with its sign."""
    residuals, beyond = recent.residuals, recent.beyond
    recent.run += 1
    for age in range(IN_A_ROW - 1, 0, -1):
        residuals[age] = residuals[age - 1] if recent.run > 1 else 0.0
        beyond[age] = beyond[age - 1] if recent.run > 1 else 0.0
    residuals[0], beyond[0] = residual, residual - min(max(residual, -below), above)
    return persistent(beyond)


@inlined
def persistent(values: Array) -> float:
    """The part that the last few values all share."""
    least = most = float(values[0])
    for age in range(1, IN_A_ROW):
        least, most = min(least, values[age]), max(most, values[age])
    return max(least, 0.0) + min(most, 0.0)


@dataclass(frozen=True)
class Offset(BlockTest):
    """An error to one side: |mean r| − doubt on that side.

    >>> round(offset(block_of([3, 1, 2, 2], [50] * 4), 0.0, 0.5), 2)
    1.5
    """

    first, fewest = OFFSET, blocks.FEWEST_SAMPLES


@inlined
def offset(block: Array, tolerated_below: float, tolerated_above: float) -> float:
    mean, count = block[blocks.RESIDUAL], block[SAMPLES]
    above = (mean - block[blocks.ABOVE] - block[blocks.TRANSIENT]) / count - tolerated_above
    below = (-mean - block[blocks.BELOW] - block[blocks.TRANSIENT]) / count - tolerated_below
    return float(max(above, below, 0.0))


@dataclass(frozen=True)
class Swing(BlockTest):
    """Stick-slip or play: the least std(r − b·x) for |b| ≤ 0.35, less 0.3 of the doubt and
    of the mean step of x, as far as that is quicker than usual.

    A gain that is a little off is no swing, and a stem that stands still is one:

    >>> moves = [0, 10, 0, 10]
    >>> [round(swing(block_of([gain * x for x in moves], moves)), 2) for gain in (0.2, -1)]
    [0.0, 3.25]
    """

    first, fewest = SWING, 10


@inlined
def swing(block: Array, lenience: float = 1.0, late: float = 1.0) -> float:
    """A move may be so many samples `late`, and has the share `lenience` of its usual excuse."""
    count = block[SAMPLES]
    residual, expected = block[blocks.RESIDUAL] / count, block[blocks.EXPECTED] / count
    moved = max(blocks.variance(block, blocks.EXPECTED, blocks.EXPECTED_SQUARES), 1e-300)
    spread = blocks.variance(block, blocks.RESIDUAL, blocks.SQUARES)
    shared = block[blocks.PRODUCT] / count - residual * expected
    gain = min(max(shared / moved, -GAIN_DOUBT * lenience), GAIN_DOUBT * lenience)
    left = spread - 2 * gain * shared + gain**2 * moved
    moving = lenience * min(block[blocks.TRANSIENT], late * block[blocks.PACE])
    excused = MOTION_DOUBT * (moving + _doubt(block)) / count
    return float(max(math.sqrt(max(left, 0.0)) - excused, 0.0))


@dataclass(frozen=True)
class Roughness(BlockTest):
    """Chatter from one sample to the next: mean |Δr| − 0.35 · mean |Δx| − 0.3 · doubt.

    >>> roughness(block_of([0, 2, 0, 2], [50] * 4))
    1.5
    """

    first, fewest = ROUGHNESS, 10


@inlined
def roughness(block: Array, lenience: float = 1.0) -> float:
    excused = lenience * GAIN_DOUBT * block[blocks.PACE] + MOTION_DOUBT * _doubt(block)
    return float(max(block[blocks.ROUGH] - excused, 0.0) / block[SAMPLES])


@inlined
def _doubt(block: Array) -> float:
    """Past the history, noise and moves come through a gain that is not known."""
    return float(min(block[blocks.BELOW], block[blocks.ABOVE]))


def block_of(residuals: list[float], expected: list[float]) -> Array:
    """Sum some samples that have no doubt."""
    block, before = np.zeros(blocks.SUMS), (residuals[0], expected[0])
    for r, x in zip(residuals, expected, strict=True):
        blocks.add_sample(block, r, x, abs(r - before[0]), abs(x - before[1]))
        before = r, x
    return block
