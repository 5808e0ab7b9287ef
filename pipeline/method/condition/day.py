"""Reads each of a valve's quantities from the day that has just ended."""

import math
from collections.abc import Sequence

from pipeline.method import blocks
from pipeline.method.blocks import Sums
from pipeline.method.condition.quantities import Measure, Reading, read
from pipeline.method.judge.valve import Judge
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.settings import Setting


def take_day(
    judge: Judge, valve: int, settings: Sequence[Setting], measures: Sequence[Measure]
) -> list[Reading]:
    """Give a reading for each measure, and empty the day's sums."""
    states = judge.of_valve(valve)
    sums, strokes = states["sums"][:, blocks.TODAY], states["strokes"]["today"]
    today, found = sums.tolist(), []
    for measure in measures:
        if (place := measure.relation) == ABSENT:
            found.append(Reading())
        elif measure.quantity == "stroke-time":
            count, seconds = strokes[place].tolist()
            found.append(Reading(seconds / count if count else math.nan))
        elif settings[place].relation.control:
            cycle = judge.commands[valve].cycle
            found.append(Reading(float(cycle.band) if cycle.sticks > 0 else math.nan))
        else:
            found.append(read(measure.quantity, settings[place], Sums(*today[place])))
    sums[:] = strokes[:] = 0
    return found
