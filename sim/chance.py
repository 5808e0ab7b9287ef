"""Chance as a function of absolute time.

Time is cut into slots, and a slot's events are a hash of its number. Nothing is carried from one
moment to the next, so a run that starts later meets the same plant.
"""

import math

import numpy as np

from sim.compiled import compilable

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


@compilable
def draw(key: int, slot: float) -> float:
    """A number between 0 and 1 that depends on nothing else (the SplitMix64 mixer)."""
    bits = np.uint64(key) * np.uint64(0xD1342543DE82EF95)
    bits += np.uint64(np.int64(slot)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) / 2.0**52


@compilable
def gaussian(key: int, time: float) -> float:
    """White noise, which is new each millisecond."""
    millisecond = np.floor(time * 1000 + 0.5)
    radius = math.sqrt(-2 * math.log(draw(key, millisecond)))
    return radius * math.cos(math.pi * draw(key + 1, millisecond))


@compilable
def ramp(progress: float) -> float:
    return min(max(progress, 0.0), 1.0)


@compilable
def drift(key: int, time: float, scale: float) -> float:
    """A smooth curve between -1 and 1 that turns about every `scale` seconds."""
    slot = np.floor(time / scale)
    part = time / scale - slot
    before, after = draw(key, slot), draw(key, slot + 1)
    return float(2 * (before + (after - before) * part**2 * (3 - 2 * part)) - 1)


@compilable
def spell(
    key: int, time: float, every: float, shortest: float, longest: float
) -> tuple[float, float, float]:
    """Seconds since this slot's spell began and until it ends, and a random number of its own."""
    slot = np.floor(time / every)
    length = shortest + (longest - shortest) * draw(key, slot) ** 2
    # The margins leave room for a ramp on either side.
    begin = (slot + 0.01) * every + (0.98 * every - length) * draw(key + 1, slot)
    return time - begin, begin + length - time, draw(key + 2, slot)


@compilable
def recurring(time: float, every: float, begin: float, length: float) -> tuple[float, float]:
    """The same for the latest of spells that come by the clock, one of them at `begin`."""
    since = (time - begin) % every
    return since, length - since


@compilable
def steps(key: int, time: float, every: float) -> float:
    """A number between -1 and 1 that jumps once in each slot of `every` seconds."""
    slot = np.floor(time / every)
    if time < (slot + draw(key, slot)) * every:
        slot -= 1
    return 2 * draw(key + 1, slot) - 1
