"""Finds play between the stem and the plug: the position moves, and the flow lags it both ways.

Several plugs, each with its own play, follow the stem. The flow says where the real one is. A
changed trim moves the flow one way only, so a play must explain it on both sides of the stem.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Record, fields, inlined
from pipeline.method.models.predictor import taken_up

WIDTHS = 0.6 * 1.6 ** np.arange(7)  # percent of travel
MEMORY = 256  # samples, on each side
EXPLAINED = 0.4  # the share of the flow's departure that a play must account for
BRIEF = 0.05  # a side that has filled less than this share of its memory has not been tried
TRIED, SEEN, BOTH, SAMPLES = range(4)  # the gap of a tried plug squared, of the real one, and so on

STATE = fields(plugs=(float, len(WIDTHS)), means=(np.float32, (len(WIDTHS), 2, 4)))


class Play(NamedTuple):
    width: float  # percent of travel
    sides: int  # of the stem, on which it explains the flow


@inlined
def follow(state: Record, stem: float, gap: float, weight: float) -> None:
    """`gap` is how far the flow puts the plug from the stem. Both are in percent of travel."""
    plugs, means, gain = state["plugs"], state["means"], weight / MEMORY
    for at in range(len(WIDTHS)):
        plugs[at] = taken_up(plugs[at], stem, WIDTHS[at])
        tried = plugs[at] - stem
        side = int(tried > 0)
        means[at, side, TRIED] += gain * (tried * tried - means[at, side, TRIED])
        means[at, side, SEEN] += gain * (gap * gap - means[at, side, SEEN])
        means[at, side, BOTH] += gain * (tried * gap - means[at, side, BOTH])
        means[at, side, SAMPLES] += gain * (1 - means[at, side, SAMPLES])


def could_leave(state: Record, stem: float, gap: float) -> bool:
    """Say whether the stem has last moved so as to leave a loose plug this far from it."""
    return bool(np.any((state["plugs"] - stem) / (gap or 1e-9) > 0.5))


def likeliest(state: Record) -> Play:
    """Return the play that leaves the least of the flow unexplained."""
    tried, seen, both, samples = np.moveaxis(state["means"].astype(float), -1, 0)
    explained, seen = 2 * both - tried, np.maximum(seen, 1e-12)
    overall = explained.sum(axis=1) / seen.sum(axis=1)
    sides = np.sum((explained > EXPLAINED * seen) & (samples > BRIEF), axis=1)
    best = int(np.argmax(overall))
    if overall[best] < EXPLAINED:
        return Play(math.nan, 0)
    return Play(float(WIDTHS[best] * both[best].sum() / tried[best].sum()), int(sides[best]))
