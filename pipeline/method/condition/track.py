"""One quantity of one valve over its last days: whether it is worn, and where it is going."""

import math
from typing import Annotated

import numpy as np

from pipeline.clock import DAY
from pipeline.compiled import Array, Struct
from pipeline.method.condition.course import LATEST, Z90, Course, course_of, days_to
from pipeline.method.condition.quantities import (
    DOUBT_SHARE,
    QUANTITIES,
    Measure,
    Reading,
    as_log,
    per_unit,
)
from pipeline.method.tests import wear
from pipeline.method.tests.latch import RELEASE
from pipeline.method.tests.settings import Setting

KEPT = 90  # days
UNMETERED_DAY = 0.34  # with no flow to go by, it takes three days: longer than a weekend
HALF_LIFE = 4  # days without a figure, which is longer than a weekend
SIZE_ERROR = 0.05  # of a fault's size, which differs with the opening and the load


class Track(Struct):
    """One quantity of one valve."""

    day: int  # the number of the last that it holds
    values: Annotated[Array, np.float32, KEPT]
    noise: Annotated[Array, np.float32, KEPT]
    evidence: float  # of wear, with its sign
    worn: bool
    odd: int  # the witness that the others contradicted on that day, by its place plus one
    level: float  # today's course
    pace: float  # a day
    pace_error: float
    onset: int  # a time, or 0
    dates: Annotated[Array, int, 3]  # of its limit, or 0


def weigh(
    track: Track,
    measure: Measure,
    setting: Setting | None,
    reading: Reading,
    bound: float,
    blamed: bool,
    day: int,
) -> None:
    """Add a day to the evidence of wear. `blamed` says that its relation is in alarm already."""
    if not track.worn:  # odd days that lie weeks apart are no lasting change
        track.evidence *= 0.5 ** ((day - track.day - 1) / HALF_LIFE)
    if track.worn or blamed:
        bound *= RELEASE / wear.NEUTRAL  # what is hovering about its bound is one fault
    # Doubt does not accuse, but nor does it clear.
    below, above = (0.0, 0.0) if track.worn else (reading.below, reading.above)
    if setting and measure.quantity in ("capacity", "offset", "leak"):
        unit = per_unit(measure.quantity, setting)
        below, above = (
            below + unit * setting.tolerated.below,
            above + unit * setting.tolerated.above,
        )
    elif setting and setting.tolerated.swing:
        above = math.inf
    change = Reading(reading.value - measure.healthy, below, above).beyond_doubt
    change = as_log(change) if measure.quantity == "capacity" else change
    change = change if QUANTITIES[measure.quantity].signed else max(change, 0.0)

    # Where the model could not have seen the wear, not seeing it proves little.
    doubt = reading.above if track.evidence > 0 else reading.below
    weight = reading.weight / (1 + bool(track.worn) * (doubt / bound) ** 2)
    weight *= 1.0 if setting else UNMETERED_DAY
    track.evidence = evidence = _signed(float(track.evidence), change / bound, weight)
    # Wear that is on course for its limit is not over, however low one day is.
    lasts = track.worn and (evidence != 0 or bool(track.dates.any()))
    track.worn = abs(evidence) >= wear.ENOUGH or lasts


def extend(
    track: Track, reading: Reading, day: int, wander: float, limit: float, signed: bool
) -> tuple[float, float, float]:
    """Add a day to the course, and give its level with a 90% interval."""
    value = reading.value
    wander = math.hypot(wander, SIZE_ERROR * min(abs(value), abs(track.level)))
    low = math.hypot(wander, DOUBT_SHARE * reading.above)
    high = math.hypot(wander, DOUBT_SHARE * reading.below)

    values, noise, gone = track.values, track.noise, min(day - track.day, KEPT)
    values[: KEPT - gone], noise[: KEPT - gone] = values[gone:], noise[gone:]
    values[KEPT - gone :], track.day = np.nan, day
    values[-1], noise[-1] = value, (low + high) / 2 / math.sqrt(max(reading.weight, 0.25))
    course = course_of(values, noise)
    if track.worn and abs(course.level) < abs(reading.beyond_doubt) / 2:  # one day is enough
        course = Course(value, 0.0, 0.0, 0)

    level, trend = _believed(track, course, reading, wander, gone, signed)
    track.pace, track.pace_error = trend.slope, trend.slope_error
    error = high if level > 0 else low
    left = days_to(limit, trend, error, signed) if abs(level) > abs(trend.level) / 2 else ()
    track.level, track.dates[:] = level, [round(day + 0.5 + max(n, 0)) * DAY for n in left] or 0
    track.onset = (day - course.onset) * DAY if course.onset >= 0 else 0
    lowest = min(course.level - Z90 * low, level - Z90 * wander)
    return level, lowest, max(course.level + Z90 * high, level + Z90 * wander)


def _believed(
    track: Track, course: Course, reading: Reading, wander: float, days: int, signed: bool
) -> tuple[float, Course]:
    """Give the level, and the trend to project, so many `days` after the last.

    A change that the doubt could explain is no news, unless a known fault or trend has made it.
    """
    before, known = float(track.level), track.worn or track.dates.any()
    least, most = sorted((0.0, reading._replace(value=reading.value - before).beyond_doubt))
    # Doubt that would put a sound day outside its interval hides the pace of wear.
    blurred = DOUBT_SHARE * max(reading.below, reading.above) > Z90 * wander
    if known and blurred and track.pace:  # it may have gone on at its last pace, and no faster
        unseen = track.pace * days
        level = before + min(
            max(course.level - before, least + min(unseen, 0)), most + max(unseen, 0)
        )
        return level, Course(level, track.pace, track.pace_error, course.onset)
    goes_on = known and course.slope and not blurred
    if goes_on or (track.worn and (0 <= course.onset <= LATEST or not signed)):
        return course.level, course
    return before + min(max(course.level - before, least), most), course


def _signed(evidence: float, bounds: float, weight: float) -> float:
    """Evidence of a change one way is none of a change the other way."""
    way = math.copysign(1.0, evidence or bounds)
    if found := wear.wear(abs(evidence), way * bounds, weight):
        return way * found
    return -way * wear.wear(0.0, -way * bounds, weight)
