"""Reads each of a valve's quantities from the day that has just ended."""

import math
from collections.abc import Sequence

from pipeline.method import blocks
from pipeline.method.blocks import Sums
from pipeline.method.condition.quantities import Measure, Reading, as_log, read
from pipeline.method.judge.valve import Judge
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import SUPPLY
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.settings import Setting


def header_change(judge: Judge, valve: int, settings: Sequence[Setting]) -> float:
    """Give what the day's inlet pressure would do to a flow, as `as_log` has it; or NaN."""
    layout = settings[0].layout
    for place, setting in enumerate(settings if layout.slots("outlet_pressure") else ()):
        if kind_of(setting.relation).shows == SUPPLY:
            sums = Sums(*judge.of_valve(valve)[place].sums[blocks.TODAY].tolist())
            usual, outlet = (
                setting.relation.trend.level,
                layout.tags[layout.slot("outlet_pressure")],
            )
            if sums.samples and usual > outlet.typical:
                return (
                    as_log(100 * (sums.measured / sums.samples - usual) / (usual - outlet.typical))
                    / 2
                )
    return math.nan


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
