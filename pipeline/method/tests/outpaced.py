"""Tells a loop that cycles too fast for a sound stem from a stem that is at fault.

Such a stem is late and falls short, by more than a quiet history could show, and samples that are
slower than the cycle make it seem later still. But it never stands, and it errs to neither side.
"""

import math

from pipeline.compiled import Array, inlined
from pipeline.method import blocks
from pipeline.method.blocks import PACE, SAMPLES
from pipeline.method.stem import STICKY

ONE_CYCLE = 4 * 2**0.5  # a sine travels so many standard deviations, and a ramp only 3.5


@inlined
def error_of(block: Array) -> float:
    """Give the peak error that such a cycle leaves, or 0 if the block shows no such cycle.

    The command races to and fro, and the stem moves with most of its steps.
    """
    races = block[blocks.TRANSIENT] > block[PACE]
    spread = blocks.variance(block, blocks.EXPECTED, blocks.EXPECTED_SQUARES)
    cycles = block[PACE] ** 2 > ONE_CYCLE**2 * spread
    moves = 2 * block[blocks.ANSWERED] > block[SAMPLES]
    swing = math.sqrt(max(blocks.variance(block, blocks.RESIDUAL, blocks.SQUARES), 0.0))
    return math.sqrt(2) * swing if races and cycles and moves and is_sound(block, swing) else 0.0


@inlined
def is_sound(block: Array, leeway: float) -> bool:
    """The stem does not stand through the command's steps, nor err further to one side."""
    aside = abs(block[blocks.RESIDUAL]) > leeway * block[SAMPLES]
    return not (aside or block[blocks.IGNORED] > STICKY * block[PACE])
