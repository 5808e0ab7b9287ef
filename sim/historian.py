"""Swinging-door compression, as a plant historian applies it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim.compiled import Array, compiled

LONGEST_SILENCE = 8 * 3600.0
DOOR = np.dtype([(name, float) for name in ("time", "value", "lowest", "highest")])


class Block(NamedTuple):
    """Successive samples of a whole fleet."""

    times: Array  # microseconds since 1970
    values: Array  # [time, valve, role]
    stored: Array  # [time, valve, role]: whether there is a reading


def compress(blocks: Iterator[Block], chosen: Array, deviations: Array) -> Iterator[Block]:
    """Thin the `chosen` valves' readings, so that lines between them stay within `deviations`.

    A point is kept or not by the one after it, so each block waits for the next.
    """
    doors = np.zeros(deviations.shape, DOOR)
    doors["time"] = -np.inf
    block = next(blocks)
    for following in blocks:
        _thin(block, following.times[0] / 1e6, following.values[0], chosen, deviations, doors)
        yield block
        block = following
    _thin(block, np.inf, block.values[-1], chosen, deviations, doors)
    yield block


def _thin(
    block: Block, next_time: float, next_row: Array, chosen: Array, deviations: Array, doors: Array
) -> None:
    times = np.append(block.times / 1e6, next_time)
    _swing(times, block.values, next_row, chosen, deviations, doors, block.stored)


@compiled
def _swing(
    times: Array,
    values: Array,
    next_row: Array,
    chosen: Array,
    deviations: Array,
    doors: Array,
    stored: Array,
) -> None:
    for row in range(len(values)):
        time, next_time = times[row], times[row + 1]
        ahead = values[row + 1] if row + 1 < len(values) else next_row
        for k in chosen:
            for role in range(values.shape[2]):
                door, value, deviation = doors[k, role], values[row, k, role], deviations[k, role]
                elapsed, rise = time - door["time"], value - door["value"]
                if next_time - door["time"] > LONGEST_SILENCE:
                    keep = True
                elif math.isnan(value):
                    keep = not math.isnan(door["value"])  # one marker for a run of bad values
                else:
                    door["lowest"] = max(door["lowest"], (rise - deviation) / elapsed)
                    door["highest"] = min(door["highest"], (rise + deviation) / elapsed)
                    slope = (ahead[k, role] - door["value"]) / (next_time - door["time"])
                    keep = not door["lowest"] <= slope <= door["highest"]
                if keep:
                    door["time"], door["value"] = time, value
                    door["lowest"], door["highest"] = -math.inf, math.inf
                stored[row, k, role] &= keep
