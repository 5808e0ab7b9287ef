"""Tests of an on/off valve's strokes."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.clock import MINUTE, SECOND
from pipeline.compiled import Array, Struct, inlined
from pipeline.method.tests.base import ARRIVAL, STROKE, Test

ARRIVED = 0.1  # of travel; limit switches are set about this far from the ends
PARTIAL_STROKE = 10 * MINUTE  # a test that takes a valve off its end, and brings it back, is over


class Strokes(Struct):
    way: int  # that it was last sent
    arrived: bool
    away: int  # the time for which it has been short of that end
    last: Annotated[Array, float, 2, 2]  # the seconds that the last two took, each way
    today: Annotated[Array, float, 2]  # strokes, and their seconds


@dataclass(frozen=True)
class Arrival(Test):
    """A valve that fails: the seconds for which it has been short of the end that it was sent to.
    One that has arrived may leave again for as long as a partial-stroke test takes.

    >>> strokes = Strokes.zeros(1)[0]
    >>> [arrival(strokes, way, True, 60.0, 10 * SECOND) for way in (1, 1, -1, -1, -1)]
    [0.0, 0.0, 10.0, 20.0, 30.0]
    """

    first, learned = ARRIVAL, False


@dataclass(frozen=True)
class StrokeTime(Test):
    """A valve that has slowed: the shorter of its last two strokes one way, in seconds. One slow
    stroke may be a late reading.

    >>> strokes = Strokes.zeros(1)[0]
    >>> for way in (1, -1, 1, -1):
    ...     _ = [arrival(strokes, way, short, 60.0, 10 * SECOND) for short in (True, True, False)]
    >>> stroke_time(strokes)
    20.0
    """

    first, learned = STROKE, False


@inlined
def arrival(strokes: Strokes, way: int, short: bool, slow: float, step: int) -> float:
    """`way` is the end that it is sent to, and `slow` the bound on a stroke's seconds."""
    if way != strokes.way:
        if strokes.away > slow * SECOND + PARTIAL_STROKE * strokes.arrived:
            strokes.last[(strokes.way + 1) // 2, :] = strokes.away / SECOND
        # A stroke whose start was not seen cannot be timed.
        strokes.arrived, strokes.way, strokes.away = strokes.way == 0, way, 0
    if not (short or strokes.arrived):
        last, seconds = strokes.last[(way + 1) // 2], strokes.away / SECOND
        last[0], last[1], strokes.arrived = seconds, last[0], True
        strokes.today[0] += 1
        strokes.today[1] += seconds
    strokes.away = strokes.away + step if short else 0
    return float(max(strokes.away - PARTIAL_STROKE * strokes.arrived, 0) / SECOND)


@inlined
def stroke_time(strokes: Strokes) -> float:
    last = strokes.last
    return float(max(min(last[0, 0], last[0, 1]), min(last[1, 0], last[1, 1])))
