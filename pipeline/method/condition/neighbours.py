"""Takes from a flow's change what the valve's neighbours share of it: the header's doing."""

import numpy as np

from pipeline.compiled import Array

UNEQUAL = 1.3  # valves on one header feel it unequally, by their place on it and their authority
FEWEST_STRANGERS = 3


def has_neighbours(changes: Array, groups: Array, valve: int) -> bool:
    """Say whether enough others were heard to take anything from this valve's change."""
    others = np.isfinite(changes) & (np.arange(len(changes)) != valve)
    mates = others & (groups == groups[valve]) & (groups >= 0)
    return bool(mates.any() or others.sum() >= FEWEST_STRANGERS)


def unshared(changes: Array, groups: Array, told: Array | None = None) -> Array:
    """`changes` has one for each valve of a cohort, or NaN; `groups` is -1 for one in none.

    The others speak by their own changes, or by what their pressures have `told` of the header.
    Half of a group must share it. Other valves have less in common, so it takes most of them.

    >>> unshared(np.array([-20.0, -20, -20, -50, -20]), np.array([0, 0, 0, 0, 1])).tolist()
    [-0.0, -0.0, -0.0, -24.0, -0.0]
    """
    own, told = changes.copy(), changes if told is None else told
    for valve in np.flatnonzero(np.isfinite(changes)):
        others = np.isfinite(told)
        others[valve], way = False, np.sign(changes[valve])
        mates = others & (groups == groups[valve]) & (groups >= 0)
        heard = np.sort(way * told[mates if mates.any() else others])
        if mates.any():
            shared = (heard[(len(heard) - 1) // 2] + heard[len(heard) // 2]) / 2
        else:
            shared = heard[len(heard) // 4] if len(heard) >= FEWEST_STRANGERS else 0.0
        own[valve] = way * max(abs(changes[valve]) - UNEQUAL * max(shared, 0.0), 0.0)
    return own
