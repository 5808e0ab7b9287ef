"""Sees a unit's trip from its loops together, where no `running` tag tells of it."""

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Array

TOGETHER = 30 * MINUTE  # or two periods, within which a trip drives its loops to their stops
# Loops, of a group or a cohort. So many do not fail at once, and the rest of a unit follows later.
FEWEST, SHARE = 3, 0.2


def tripped(stopped: Array, groups: Array, period: int) -> Array:
    """Mark the valves of a cohort that a trip concerns.

    `stopped` has the time at which each loop left off work, or 0 if it is at work.

    >>> stopped, groups = np.array([5, 6, 6] + [0] * 17), np.array([0] * 4 + [1] * 16)
    >>> tripped(stopped, groups, 1)[:6].tolist()
    [True, True, True, True, False, False]
    """
    marked = np.zeros(len(stopped), bool)
    if np.count_nonzero(stopped) < FEWEST:
        return marked
    for unit in (~marked, *(groups == group for group in np.unique(groups[groups >= 0]))):
        times = np.sort(stopped[unit & (stopped > 0)])
        together = np.searchsorted(times, times + max(TOGETHER, 2 * period), "right") - np.arange(
            len(times)
        )
        marked |= unit & (together.max(initial=0) >= max(FEWEST, SHARE * unit.sum()))
    return marked
