"""Finds faults that nobody labelled in the history, so that they do not widen the bounds."""

from collections.abc import Sequence

import numpy as np
import scipy

from pipeline.compiled import Array
from pipeline.method.relations.policy import Policy
from pipeline.method.strokes import spells
from pipeline.method.tests.base import BlockTest
from pipeline.method.tests.bounds import declustered

MOST_EPISODES = 4  # what happens more often is how this valve behaves
MOST_SHARE = 0.08
STANDS_OUT = 2.5  # times the height of the ordinary peaks


def odd_episodes(traces: Sequence[tuple[Policy, Array]], usable: Array, period: int) -> Array:
    """Mark the few excursions of any relation that dwarf all of its others."""
    odd = np.zeros(len(usable), bool)
    for policy, trace in traces:
        shortest = {type(test): test for test in reversed(policy.tests)}
        for test in shortest.values():
            if isinstance(test, BlockTest):
                floor = max(test.floor, test.worth_acting_on / 3)
                more = odd | _episodes(
                    trace[:, test.place].astype(float), test.duration // period, floor
                )
                if np.sum(more & usable) <= MOST_SHARE * usable.sum():
                    odd = more
    return odd & usable


def _episodes(values: Array, memory: int, floor: float) -> Array:
    odd = np.zeros(len(values), bool)
    peaks = declustered(values, max(memory, MOST_SHARE * len(values) / 6))  # one for each episode
    if len(peaks) < 2 * MOST_EPISODES:
        return odd
    ordinary = max(values[peaks[MOST_EPISODES + 1]], floor)
    raised = scipy.ndimage.maximum_filter1d(values > ordinary, 4 * memory + len(values) // 200)
    for start, stop in spells(raised):
        odd[start:stop] = np.nanmax(values[start:stop]) > STANDS_OUT * ordinary
    return odd
