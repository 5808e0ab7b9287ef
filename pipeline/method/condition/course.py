"""Draws a quantity's course through its last days: where it stands, and where it is going.

It is taken to have been level, then to have changed along a straight line, and perhaps to have
levelled off again. Every such ramp is tried, and a step is a short one.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array, compiled, inlined

Z90 = 1.645
LATEST = 3  # days whose median is the level, where there is no trend
STEP = 5.0  # times the noise, from one day to the next: a repair, or a sudden fault
LASTING = 3.0  # days for which a sound valve's wander goes the same way
SIGNIFICANT = 3.0  # standard errors
FREE_START = 1.25  # times the error of a slope whose start is known
SHORTEST_TREND = 3  # days
SPEEDS_UP = 0.1  # the share by which real wear departs from a straight line
BEGUN = 1 / 8  # of the way to the limit; instruments drift by as much
HALF_A_DAY = 0.5  # by which the time of a day's figure is unknown
HORIZON = 730  # days


class Course(NamedTuple):
    level: float
    slope: float  # a day; 0 unless it is changing now
    slope_error: float
    onset: int  # days ago, if it has changed; else -1


@compiled
def _fit(values: Array, noise: Array) -> tuple[float, float, float, int]:
    days = np.flatnonzero(np.isfinite(values))
    onset = -1
    for at in range(len(days) - 1, 0, -1):
        earlier, before, day = days[max(at - 2, 0)], days[at - 1], days[at]
        after = days[min(at + 1, len(days) - 1)]
        # One odd day is no step, on the way out or on the way back.
        step = min(abs(values[day] - values[before]), abs(values[after] - values[before]))
        step = min(step, abs(values[day] - values[earlier]) + noise[day])
        pace = abs(values[before] - values[earlier])
        if after > day:
            pace = min(pace, abs(values[after] - values[day]))
        if step > STEP * max(noise[day], noise[before]) + 2 * pace and at > 1:
            onset, days = len(values) - 1 - day, days[at:]
            break
    y, weight, count = values[days], noise[days] ** -2.0, len(days)
    level, total = _median(y[-LATEST:]), weight.sum()
    y = y - (weight * y).sum() / total
    spread = (weight * y * y).sum()
    if count <= SHORTEST_TREND or spread < LASTING * SIGNIFICANT**2:
        return level, 0.0, 0.0, onset

    weight_from, pull_from = np.cumsum(weight[::-1])[::-1], np.cumsum((weight * y)[::-1])[::-1]
    best, best_first, best_last, best_slope, best_information = 0.0, 0, 0, 0.0, 1.0
    for first in range(count - 1):
        sum_x = sum_xx = sum_xy = 0.0
        for last in range(first + 1, count):
            # All the days from `last` on stand higher by the ramp's newest rise.
            rise, top = days[last] - days[last - 1], days[last] - days[first]
            sum_x += rise * weight_from[last]
            sum_xx += rise * (2 * top - rise) * weight_from[last]
            sum_xy += rise * pull_from[last]
            information = sum_xx - sum_x**2 / total
            # To have ended is one more claim, which must earn its place.
            gain = sum_xy**2 / information - (last < count - 1) * LASTING * SIGNIFICANT
            if gain > best:
                best, best_first, best_last = gain, first, last
                best_slope, best_information = sum_xy / information, information
    # A worn valve scatters more than a sound one, as what the ramp leaves shows.
    scatter = LASTING * max((spread - best) / max(count - 3, 1), 1.0)
    if best < scatter * SIGNIFICANT**2:
        return level, 0.0, 0.0, onset
    onset, length = len(values) - 1 - days[best_first], days[best_last] - days[best_first]
    if length < SHORTEST_TREND or length < 0.75 * (days[-1] - days[best_first]):
        return level, 0.0, 0.0, onset
    x = np.minimum(np.maximum(days - days[best_first], 0), length)
    level = (weight * (values[days] + best_slope * (length - x))).sum() / total
    return level, best_slope, FREE_START * math.sqrt(scatter / best_information), onset


@inlined
def _median(few: Array) -> float:
    """Of one to three. numpy's own would take seconds to compile."""
    first, middle, last = float(few[0]), float(few[len(few) // 2]), float(few[-1])
    return (
        min(max(middle, min(first, last)), max(first, last)) if len(few) > 2 else (first + last) / 2
    )


def course_of(values: Array, noise: Array) -> Course:
    """`values` end with today's, and are NaN for a day without one. `noise` is each one's.

    >>> found = course_of(np.r_[np.zeros(20), np.arange(1, 11) / 2], np.full(30, 0.2))
    >>> round(found.level, 1), round(found.slope, 2), found.onset
    (5.0, 0.5, 10)
    """
    return Course(*_fit(values.astype(float), noise.astype(float)))


def days_to(limit: float, course: Course, error: float, signed: bool) -> tuple[float, ...]:
    """Give the earliest, likeliest and latest days until the limit, or none without a trend.

    >>> [round(days) for days in days_to(15, Course(5.0, 0.5, 0.0, 10), 0.0, True)]
    [17, 20, 24]
    """
    way = math.copysign(1.0, course.level) if signed else 1.0
    left, pace = limit - way * course.level, way * course.slope
    if not 0 < left < (1 - BEGUN) * limit or pace <= 0 or left > HORIZON * pace:
        return ()
    doubt = Z90 * math.hypot(course.slope_error / pace, SPEEDS_UP)  # as a share of the pace
    days, by_level = left / pace, Z90 * error / pace
    sooner, later = (math.hypot(days * doubt / (1 + way * doubt), by_level) for way in (1, -1))
    return days - sooner - HALF_A_DAY, days, min(days + later + HALF_A_DAY, HORIZON)
