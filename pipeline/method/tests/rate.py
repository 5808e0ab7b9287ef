"""The one setting: how many false alarms a valve may raise."""

import re

from pipeline import clock
from pipeline.errors import InputError

DEFAULT = "4/year"
UNITS = {
    "year": clock.YEAR,
    "month": clock.MONTH,
    "week": clock.WEEK,
    "day": clock.DAY,
    "hour": clock.HOUR,
}


def interval_of(rate: str) -> float:
    """Return the mean time between false alarms at a rate such as `4/year`."""
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*(?:/|per)\s*([a-z]+?)s?\s*", rate.lower())
    if not match or match[2] not in UNITS or float(match[1]) == 0:
        raise InputError(
            f"--false-alarms {rate!r} is not a rate: give a number above 0 and one of "
            f"{', '.join(UNITS)}, such as 4/year"
        )
    return UNITS[match[2]] / float(match[1])


def rate_of(interval: float) -> str:
    """Write one false alarm in each `interval` as a rate."""
    name = next((name for name, unit in reversed(UNITS.items()) if unit >= interval), "year")
    return f"{float(f'{UNITS[name] / interval:.2g}'):g}/{name}"


DEFAULT_INTERVAL = interval_of(DEFAULT)


def eagerness(interval: float) -> float:
    """What floors are multiplied by: whoever accepts more false alarms wants smaller faults."""
    return float((interval / DEFAULT_INTERVAL) ** (1 / 3))
