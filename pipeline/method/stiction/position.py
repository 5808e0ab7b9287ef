"""Where the stem itself is seen, compares its moves with the command's over several spans."""

import numpy as np

from pipeline.clock import SECOND
from pipeline.compiled import Array
from pipeline.method.ranks import median, quantiles
from pipeline.method.stiction.stall import STILL
from pipeline.method.strokes import step_of

SLOWEST_ACTUATOR = 10 * SECOND  # it may take this long to start moving
MOSTLY = 0.4  # of the moves
FEWEST_MOVES = 20


def stands_still(
    command: Array, position: Array, period: int, friction: float, step: float = 0.0
) -> bool | None:
    """Say whether the position often ignores moves of twice `friction`; None if it cannot tell."""
    both = np.isfinite(command + position)
    if not both.any():
        return None
    reach = [np.ptp(quantiles(values[both], [0.01, 0.99])) for values in (command, position)]
    if not all(reach) or np.allclose(command[both], position[both]):
        return None  # dead, or only an echo of the command
    gain = reach[1] / reach[0]
    levels = np.diff(np.unique(position[both]))
    least = max(2 * friction, 4 * max(min(median(levels), step_of(position)), step) / gain)
    sticks = []
    for span in -(-SLOWEST_ACTUATOR // period) * 2 ** np.arange(8):
        asked, moved = (np.abs(values[span:] - values[:-span]) for values in (command, position))
        tried = (asked > least) & np.isfinite(moved)
        if tried.sum() >= FEWEST_MOVES:
            sticks.append(np.mean((moved < STILL * gain * asked)[tried]) >= MOSTLY)
            if sticks[-1] and tried.sum() >= FEWEST_MOVES * span / 4:  # spans overlap
                return True
    return False if sticks and not any(sticks) else None
