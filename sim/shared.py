"""What the loops of a plant share: the weather, a unit's production and a header's pressure."""

import math

from sim.chance import DAY, HOUR, drift, recurring
from sim.compiled import compilable
from sim.records import Switches, Valve

# Added to a key, so that each kind of event has random numbers of its own.
WEATHER, PRODUCTION, PRESSURE, UNMEASURED = range(2000, 2040, 10)
YEAR = 365.2425 * DAY
MIDSUMMER, WARMEST_HOUR = 201 * DAY, 15 * HOUR  # 21 July, and UTC


@compilable
def season(on: Switches, time: float) -> float:
    """1 at midsummer and -1 at midwinter, or 0 in a plant with no seasons."""
    return math.cos(2 * math.pi * ((time - MIDSUMMER) / YEAR % 1)) if on["seasons"] else 0.0


def summer(valve: Valve, time: float) -> tuple[float, float, float]:
    """The warmest quarter of the year."""
    return *recurring(time, YEAR, MIDSUMMER - YEAR / 8, YEAR / 4), 1.0


def winter(valve: Valve, time: float) -> tuple[float, float, float]:
    return summer(valve, time + YEAR / 2)


@compilable
def daytime(on: Switches, time: float) -> float:
    """1 in the afternoon and -1 before dawn."""
    return math.cos(2 * math.pi * ((time - WARMEST_HOUR) / DAY % 1)) if on["daily"] else 0.0


@compilable
def production(valve: Valve, on: Switches, time: float) -> float:
    """What a unit makes, over its planned rate."""
    share = 1 + 0.08 * season(on, time)
    if on["plantwide"]:
        key = valve["unit_key"] + PRODUCTION
        share *= 1 + 0.06 * drift(key, time, 7 * HOUR) + 0.05 * drift(key + 1, time, 2 * DAY)
    return share


@compilable
def header_pressure(valve: Valve, time: float) -> float:
    """The pressure at a valve's branch over its usual value. Nearly all of it is the header's."""
    key = valve["header_key"] + PRESSURE
    header = 0.04 * drift(key, time, 5 * HOUR) + 0.03 * drift(key + 1, time, 3 * DAY)
    return 1 + header + 0.004 * drift(valve["key"] + PRESSURE, time, 3 * HOUR)


@compilable
def unmeasured_load(valve: Valve, time: float) -> float:
    """A loop's load over its share of production, such as from the feed's composition."""
    return 1 + 0.015 * drift(valve["key"] + UNMEASURED, time, 1.5 * DAY)


@compilable
def weather(valve: Valve, on: Switches, time: float) -> float:
    """How warm the site is: within 0.65 of 0, and 0.9 more or less with the season."""
    front = drift(valve["site_key"] + WEATHER, time, 1.5 * DAY)
    return 0.25 * daytime(on, time) + 0.4 * front + 0.9 * season(on, time)
