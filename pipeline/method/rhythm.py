"""Times a signal's turns, and says whether they come at regular intervals."""

from pipeline.clock import HOUR
from pipeline.compiled import Struct, inlined
from pipeline.method.strokes import Leg, turns

LEAST_SWING = 1.5  # percent of travel; nobody would pull a valve for less
ALIKE = 1.25  # the ratio of one cycle's length to the last one's
IN_A_ROW = 4  # such cycles, which noise seldom makes
SLOWEST = 6 * HOUR  # slower swings are shifts and days


class Rhythm(Struct):
    leg: Leg
    leg_time: int  # since it last turned
    last_leg: int  # the time that led up to that
    period: int  # from crest to crest
    alike: int  # periods in a row


@inlined
def follow(rhythm: Rhythm, value: float, least: float, step: int) -> float:
    """Take a value that comes `step` after the last. If it has turned, give that leg's travel.

    >>> rhythm = Rhythm.zeros(1)[0]
    >>> for value in [0, 2, 4, 2] * 7:
    ...     _ = follow(rhythm, value, 1.0, 10)
    >>> int(rhythm.period), is_regular(rhythm)
    (40, True)
    """
    rhythm.leg_time += step
    swing = turns(rhythm.leg, value, least)
    if swing:
        if rhythm.leg.way < 0:
            period = rhythm.last_leg + rhythm.leg_time
            shorter, longer = min(period, rhythm.period), max(period, rhythm.period)
            alike = longer < min(ALIKE * shorter, SLOWEST)
            rhythm.period, rhythm.alike = period, (rhythm.alike + 1) * alike
        rhythm.last_leg, rhythm.leg_time = rhythm.leg_time, 0
    return swing


@inlined
def is_regular(rhythm: Rhythm) -> bool:
    return bool(rhythm.alike >= IN_A_ROW and rhythm.leg_time < rhythm.period)
