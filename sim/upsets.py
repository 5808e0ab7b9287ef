"""The larger events of the process, which try a detector while every valve is sound."""

import math

from sim.chance import DAY, HOUR, MINUTE, draw, drift, ramp, spell, steps
from sim.compiled import compilable
from sim.flow import LIQUID
from sim.kinds import FLOW, ON_OFF
from sim.records import Conditions, Switches, Valve, Wear

UPSETS = ("load-steps", "overloads", "headers", "swings")
# Added to a key, so that each kind of event has random numbers of its own.
STEP, OVERLOAD, HEADER, SWING, CYCLE = range(1000, 1050, 10)
OVERLOAD_EVERY, HEADER_EVERY = 7 * DAY, 10 * DAY


@compilable
def overload(valve: Valve, time: float) -> tuple[float, float, float]:
    """Seconds since it began and until it ends, and the share by which demand passes capacity."""
    since, until, pick = spell(valve["key"] + OVERLOAD, time, OVERLOAD_EVERY, HOUR, 10 * HOUR)
    return since, until, 0.1 + 0.3 * pick


@compilable
def header_upset(valve: Valve, time: float) -> tuple[float, float, float]:
    """The same for a header, with the share of its driving pressure that it loses, or gains."""
    since, until, pick = spell(valve["header_key"] + HEADER, time, HEADER_EVERY, HOUR, 30 * HOUR)
    return since, until, 0.2 + 0.5 * pick if pick < 0.7 else 0.5 - pick


@compilable
def _meander(key: int, time: float) -> float:
    """Slow noise that strays about 1 from day to day, and somewhat less within a day."""
    return 1.9 * drift(key + SWING, time, 1.4 * DAY) + 1.5 * drift(key + SWING + 1, time, 4 * HOUR)


@compilable
def _swing(valve: Valve, time: float) -> float:
    """Logarithm of the flow that an opening passes, over its usual flow.

    The shares of site, header and branch, like the size, are those of a fleet of real coil valves.
    """
    size = 0.08 + 0.12 * draw(valve["header_key"] + SWING + 2, 0.0)
    shared = 0.42 * _meander(valve["site_key"], time) + 0.49 * _meander(valve["header_key"], time)
    return size * (shared + 0.76 * _meander(valve["key"], time))


@compilable
def _driving_pressure(valve: Valve, on: Switches, time: float, wear: Wear) -> float:
    """The pressure across the whole line, over its usual value."""
    factor = 1 - wear["header"]
    if on["headers"]:
        since, until, lost = header_upset(valve, time)
        factor *= 1 - lost * ramp(min(since, until) / (5 * MINUTE))
    if on["swings"]:
        # A liquid's flow goes with the root of the pressure, and a gas's with nearly all of it.
        factor *= math.exp(_swing(valve, time) * (2.0 if valve["phase"] == LIQUID else 1.3))
    if wear["disturbance"]:
        period = 5 * MINUTE * 8 ** draw(valve["header_key"] + CYCLE, 0.0)
        factor *= 1 + wear["disturbance"] * math.sin(2 * math.pi * (time / period % 1))
    return factor


@compilable
def apply(
    valve: Valve, on: Switches, time: float, wear: Wear, demand: float, now: Conditions
) -> float:
    """Apply the upsets, by chance (`on`) or by order (`wear`), to `now`, and return the demand."""
    usual_drop = valve["head"] - valve["back"]
    now["supply"] += (_driving_pressure(valve, on, time, wear) - 1) * usual_drop / valve["head"]
    now["supply"] *= 1 + wear["pump"]
    load = 1 + wear["load-step"]
    if on["load-steps"]:
        load *= 1 + 0.15 * steps(valve["key"] + STEP, time, 8 * HOUR)
    if valve["loop"] in (FLOW, ON_OFF):
        now["back"] *= load  # such a line's load is the pressure that it works against
    else:
        demand *= load
    depth, excess = 1.0 if wear["overload"] else 0.0, wear["overload"]
    if on["overloads"] and not depth:
        since, until, excess = overload(valve, time)
        depth = ramp(min(since, until) / (5 * MINUTE))
    # An exchanger is overloaded when its feed is at its worst, too.
    now["feed"] += (100 * valve["setpoint"] - valve["rise"] - now["feed"]) * depth
    return float(demand + ((1 + excess) * valve["capacity"] - demand) * depth)
