"""How a plant is run over a year: its trips, its hours of work, and its relief valves' lifts.

A stop has a depth. At 1 the unit is down, and below that it runs at a lower rate, as on restarting.
"""

from sim.chance import DAY, HOUR, MINUTE, draw, ramp, recurring, spell
from sim.compiled import compilable
from sim.kinds import LEVEL, PRESSURE
from sim.records import Conditions, Switches, Valve, Wear

OPERATIONS = ("trips", "nights", "weekends", "seasons")
# Added to a key, so that each kind of event has random numbers of its own.
TRIP, ACTION, HOURS, LIFT = range(3000, 3040, 10)
INTERLOCK, TO_MANUAL, TO_LIMIT, WIND_UP = range(4)  # what a stop does to a loop
TRIP_EVERY, LIFT_EVERY, WEEK = 30 * DAY, 4 * DAY, 7 * DAY
FRIDAY = DAY  # 1970 began on a Thursday
RESTART = HOUR
TURNDOWN = 0.35  # the rate at which a unit is stopped and restarted
DRAINING = 0.05  # the share of a tank's feed that still runs into it after a trip
SAFE_OPENING = 0.2  # where a trip leaves a loop that it puts in manual


@compilable
def trip(valve: Valve, time: float) -> tuple[float, float, float]:
    """Seconds since the unit tripped and until it is back at its rate, and the depth."""
    since, until, _ = spell(valve["unit_key"] + TRIP, time, TRIP_EVERY, 2 * HOUR, 24 * HOUR)
    return since, until, 1.0


@compilable
def _off_hours(valve: Valve) -> tuple[float, float]:
    """The time of day at which a unit stops, and how long its night is."""
    key = valve["unit_key"] + HOURS
    evening, morning = 18 + int(4 * draw(key, 0.0)), 6 + int(3 * draw(key + 1, 0.0))
    return evening * HOUR, (24 + morning - evening) * HOUR


@compilable
def night(valve: Valve, time: float) -> tuple[float, float, float]:
    evening, length = _off_hours(valve)
    since, until = recurring(time, DAY, evening, length)
    return since, until, 1.0


@compilable
def weekend(valve: Valve, time: float) -> tuple[float, float, float]:
    evening, length = _off_hours(valve)
    since, until = recurring(time, WEEK, FRIDAY + evening, 2 * DAY + length)
    return since, until, 1.0


@compilable
def lift(valve: Valve, time: float) -> tuple[float, float, float]:
    """The same for a relief valve, with the share of its normal flow that it has to vent."""
    since, until, pick = spell(valve["key"] + LIFT, time, LIFT_EVERY, 15 * MINUTE, 2 * HOUR)
    return since, until, 0.3 + 0.7 * pick


@compilable
def surplus(valve: Valve, time: float, wear: Wear) -> float:
    """The flow that a relief valve has to vent, by order or by chance."""
    since, until, size = lift(valve, time)
    return float(wear["lift"] or size * ramp(min(since, until) / (2 * MINUTE)))


@compilable
def _depth(stop: tuple[float, float, float]) -> float:
    since, until, _ = stop
    return ramp(until / RESTART) if since >= 0 else 0.0


@compilable
def stop(valve: Valve, on: Switches, time: float, wear: Wear, now: Conditions) -> float:
    """Apply trips and hours of work to `now`, and return the share of production that is left."""
    tripped = max(wear["trip"], _depth(trip(valve, time)) if on["trips"] else 0.0)
    depth = max(tripped, _depth(night(valve, time)) if on["nights"] else 0.0)
    depth = max(depth, _depth(weekend(valve, time)) if on["weekends"] else 0.0)
    if depth < 1:
        return float(1 - (1 - TURNDOWN) * depth)
    # The actions go round the unit's loops, so that every trip shows a mixture.
    turn = (valve["first"] + int(4 * draw(valve["unit_key"] + ACTION, 0.0))) % 4
    action = turn if tripped == 1 else TO_LIMIT
    now["running"] = now["supply"] = 0
    now["automatic"] = action != TO_MANUAL
    now["interlock"] = action == INTERLOCK
    now["closed"] = action in (TO_MANUAL, TO_LIMIT)
    now["left_open"] = SAFE_OPENING * (action == TO_MANUAL)
    if tripped == 1 and valve["loop"] == LEVEL:
        return DRAINING
    return TURNDOWN if valve["loop"] == PRESSURE else 0.0  # a header bleeds down
