"""All that happens to the plant in the ordinary way, as a function of absolute time."""

import math

import numpy as np

from sim import operations, shared, upsets
from sim.chance import DAY, HOUR, MINUTE, draw, drift, gaussian, ramp, spell, steps
from sim.compiled import Array, compilable, compiled
from sim.kinds import FLOW, ON_OFF, PRESSURE, RELIEF, TEMPERATURE
from sim.operations import TURNDOWN
from sim.records import Conditions, Rows, Switches, Valve, Wear, dtype_of

CONDITIONS = dtype_of(Conditions)
# Added to a valve's key, so that each kind of event has random numbers of its own.
RATE, MOVE, LOAD, SUPPLY, BACK, WANDER, HEAT, PHASE, STOP, MANUAL, PEAK, JITTER = range(0, 120, 10)
FEED, BATCH, LOAD_SWING = range(120, 150, 10)
OUTAGE, NOISE, SPIKE, BAD = range(200, 600, 100)
PLANNED, TRIP, PUMP_STOP = range(3)


@compilable
def _planned_rate(key: int, slot: float) -> float:
    pick = draw(key, slot)
    return 0.65 + 2 * pick if pick < 0.1 else 0.85 + (pick - 0.1) / 3


@compilable
def _production_rate(key: int, time: float) -> float:
    slot = np.floor(time / (14 * DAY) + draw(key + 1, 0.0))
    change = (slot - draw(key + 1, 0.0) + 0.25 + 0.5 * draw(key + 2, slot)) * 14 * DAY
    done = ramp((time - change) / (HOUR * (0.3 + 2 * draw(key + 3, slot))))
    return (1 - done) * _planned_rate(key, slot - 1) + done * _planned_rate(key, slot)


@compilable
def _shut_down(valve: Valve, time: float, now: Conditions) -> float:
    """Apply the unit's shutdown to `now`, and return the share of production that is left."""
    since, until, pick = spell(valve["unit_key"] + STOP, time, 30 * DAY, 3 * HOUR, 18 * HOUR)
    style = int(3 * pick)
    ramp_time = (20 + 40 * (3 * pick - style)) * MINUTE
    if since < 0:
        return TURNDOWN + (1 - TURNDOWN) * ramp(-since / ramp_time) if style == PLANNED else 1.0
    if until <= 0:
        return TURNDOWN + (1 - TURNDOWN) * ramp(-until / ramp_time)
    now["running"] = 0
    now["temperature"] += (20 - now["temperature"]) * ramp(since / (8 * HOUR))
    now["closed"] = style != PUMP_STOP  # otherwise left in automatic, to wind up
    now["automatic"] = style == PUMP_STOP
    now["supply"] *= style == PLANNED
    return TURNDOWN if valve["loop"] == PRESSURE else 0.0  # a header bleeds down


@compilable
def _batch(key: int, time: float) -> bool:
    """Whether an on/off valve is told to be open. Each has a cycle of its own, of 1 to 12 hours."""
    cycle = HOUR * 12 ** draw(key + 3, 0.0)
    usual = cycle * (0.15 + 0.5 * draw(key + 4, 0.0))
    since, until, _ = spell(key, time, cycle, 0.8 * usual, 1.3 * usual)
    return since >= 0 and until > 0


@compilable
def _feel_weather(valve: Valve, on: Switches, time: float, now: Conditions) -> None:
    """Let the fluid's and the feed's temperatures follow the site's weather, for the most part."""
    key, warmth = valve["key"], shared.weather(valve, on, time - valve["delay"])
    now["weather"] = warmth
    now["temperature"] = valve["temperature"] + 4 * warmth + 0.3 * drift(key + HEAT, time, 2 * DAY)
    felt = warmth + 0.08 * drift(key + FEED, time, 8 * HOUR)
    now["feed"] = valve["feed"] + abs(valve["feed_swing"]) * felt


@compilable
def _operate(
    valve: Valve, on: Switches, time: float, rate: float, wear: Wear, now: Conditions
) -> None:
    key = valve["key"]
    daily = math.sin(2 * math.pi * (time / DAY % 1 + draw(key + PHASE, 0.0))) * on["daily"]
    now["supply"] = 1 + 0.012 * daily + 0.02 * drift(key + SUPPLY, time, 3 * HOUR)
    if on["plantwide"]:
        daily, now["supply"] = 0.0, shared.header_pressure(valve, time)
    now["supply"] += 0.003 * drift(key + SUPPLY + 1, time, 2 * MINUTE)
    now["back"] = 1 + 0.02 * drift(key + BACK, time, 2 * HOUR)
    now["temperature"] = valve["temperature"] + 2 * daily + 3 * drift(key + HEAT, time, 2 * DAY)
    wander = 0.007 * drift(key + WANDER, time, 5 * HOUR)
    now["wander"] = 1 + on["wander"] * (wander + 0.013 * drift(key + WANDER + 1, time, 3 * DAY))
    now["pv_noise"] = valve["pv_noise"] * drift(key + JITTER, time, 4.0)
    now["running"] = now["automatic"] = 1
    move = valve["setpoint_moves"] * steps(key + MOVE, time, 5 * HOUR) * on["setpoints"]
    now["setpoint"] = valve["setpoint"] + move
    if valve["loop"] == FLOW:
        demand = rate * now["setpoint"]
    else:
        swell = 0.02 * drift(key + LOAD, time, 40 * MINUTE)
        demand = rate * (1 + 0.03 * daily + swell + 0.006 * drift(key + LOAD + 1, time, 90.0))
        demand *= shared.unmeasured_load(valve, time) if on["plantwide"] else 1.0
    if valve["load_swing"]:
        demand *= 1 + valve["load_swing"] * drift(key + LOAD_SWING, time, 6 * HOUR)
    if valve["loop"] == TEMPERATURE:
        weather = 0.4 * daily + 0.6 * drift(key + FEED, time, 8 * HOUR)
        now["feed"] = valve["feed"] + valve["feed_swing"] * weather
    if on["plantwide"] or on["seasons"]:
        _feel_weather(valve, on, time, now)
    demand = upsets.apply(valve, on, time, wear, demand, now)
    if on["saturation"]:
        since, until, _ = spell(key + PEAK, time, 25 * DAY, 1.5 * HOUR, 3 * HOUR)
        demand += (1.05 * valve["capacity"] - demand) * ramp(min(since, until) / (20 * MINUTE))
    if on["manual"]:
        since, until, _ = spell(key + MANUAL, time, 4 * DAY, 20 * MINUTE, 140 * MINUTE)
        if since >= 0 and until > 0:
            now["automatic"] = 0
            now["operator_step"] = 0.06 * (draw(key + MANUAL + 3, time / (9 * MINUTE)) - 0.5)
    left = _shut_down(valve, time, now) if on["shutdowns"] else 1.0
    left = min(left, operations.stop(valve, on, time, wear, now))
    if wear["manual"]:  # and left there, for an operator to look at a few times a day
        now["automatic"] = 0
        now["operator_step"] = 0.01 * steps(key + MANUAL + 4, time, 8 * HOUR)
    now["load"], now["production"] = demand * left, rate * left * now["running"]
    if valve["loop"] == FLOW:
        now["setpoint"] = demand * max(left, TURNDOWN)
    elif valve["loop"] == ON_OFF:
        now["setpoint"] = now["running"] * _batch(key + BATCH, time)
    elif valve["loop"] == RELIEF:
        now["load"] = operations.surplus(valve, time, wear)


@compiled
def plan(
    valves: Rows[Valve], on: Switches, times: Array, forced: Array, wear: Array, conditions: Array
) -> None:
    """Fill `conditions[time, valve]`. `on` switches the nuisances, upsets and operations.

    A row of `forced` is the time at which a production rate is imposed, and that rate.
    """
    for row, time in enumerate(times):
        for k, valve in enumerate(valves):
            fed = time - valve["delay"] * on["plantwide"]
            rate = _production_rate(valve["unit_key"] + RATE, fed) if on["rates"] else 1.0
            for change in range(len(forced)):
                rate += (forced[change, 1] - rate) * ramp((fed - forced[change, 0]) / HOUR)
            rate *= shared.production(valve, on, fed)
            _operate(valve, on, time, rate, wear[row, k], conditions[row, k])


@compiled
def disturb(
    valves: Rows[Valve], on: Switches, times: Array, period: float, measured: Array, silent: Array
) -> None:
    """Add noise, spikes and bad values to `measured[time, valve, role]`, and mark outages."""
    for row, time in enumerate(times):
        for k, valve in enumerate(valves):
            since, until, _ = spell(valve["key"] + OUTAGE, time, 12 * DAY, MINUTE, 3 * HOUR)
            silent[row, k] = on["gaps"] and since >= 0 and until > 0
            for role in range(measured.shape[2]):
                if not valve["noise"][role]:
                    continue  # this kind of loop has no such instrument
                key = valve["key"] + 10 * role
                error = valve["noise"][role] * gaussian(key + NOISE, time)
                since, until, pick = spell(key + SPIKE, time, 5 * DAY, period, 2 * period)
                if on["spikes"] and since >= 0 and until > 0:
                    size = 0.05 + 0.5 * abs(pick - 0.5)
                    error += math.copysign(size, pick - 0.5) * valve["span"][role]
                since, until, _ = spell(key + BAD, time, 40 * DAY, MINUTE, 2 * HOUR)
                if on["gaps"] and since >= 0 and until > 0:
                    error = math.nan
                measured[row, k, role] += error
