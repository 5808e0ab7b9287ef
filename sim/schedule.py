"""All that happens to the plant by chance, as a function of absolute time.

Time is cut into slots, and a slot's events are a hash of its number. Nothing is carried from one
moment to the next, so a run that starts later meets the same plant.
"""

import math

import numpy as np

from sim.compiled import Array, Record, compilable, compiled
from sim.dynamics import FLOW, PRESSURE

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
CONDITIONS = np.dtype(
    [
        (name, float)
        for name in (
            *("setpoint", "load", "supply", "back", "wander", "temperature", "pv_noise"),
            *("running", "automatic", "closed", "operator_step"),
        )
    ]
)
# Added to a valve's key, so that each kind of event has random numbers of its own.
RATE, MOVE, LOAD, SUPPLY, BACK, WANDER, HEAT, PHASE, STOP, MANUAL, PEAK, JITTER = range(0, 120, 10)
OUTAGE, NOISE, SPIKE, BAD = range(200, 600, 100)
PLANNED, TRIP, PUMP_STOP = range(3)
TURNDOWN = 0.35  # the rate at which a unit is stopped and restarted


@compilable
def _draw(key: int, slot: float) -> float:
    """A number between 0 and 1 that depends on nothing else (the SplitMix64 mixer)."""
    bits = np.uint64(key) * np.uint64(0xD1342543DE82EF95)
    bits += np.uint64(np.int64(slot)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) / 2.0**52


@compilable
def _ramp(progress: float) -> float:
    return min(max(progress, 0.0), 1.0)


@compilable
def _drift(key: int, time: float, scale: float) -> float:
    """A smooth curve between -1 and 1 that turns about every `scale` seconds."""
    slot = np.floor(time / scale)
    part = time / scale - slot
    before, after = _draw(key, slot), _draw(key, slot + 1)
    return float(2 * (before + (after - before) * part**2 * (3 - 2 * part)) - 1)


@compilable
def _spell(
    key: int, time: float, every: float, shortest: float, longest: float
) -> tuple[float, float, float]:
    """Seconds since this slot's spell began and until it ends, and a random number of its own."""
    slot = np.floor(time / every)
    length = shortest + (longest - shortest) * _draw(key, slot) ** 2
    # The margins leave room for a ramp on either side.
    begin = (slot + 0.01) * every + (0.98 * every - length) * _draw(key + 1, slot)
    return time - begin, begin + length - time, _draw(key + 2, slot)


@compilable
def _planned_rate(key: int, slot: float) -> float:
    pick = _draw(key, slot)
    return 0.65 + 2 * pick if pick < 0.1 else 0.85 + (pick - 0.1) / 3


@compilable
def _production_rate(key: int, time: float) -> float:
    slot = np.floor(time / (14 * DAY) + _draw(key + 1, 0.0))
    change = (slot - _draw(key + 1, 0.0) + 0.25 + 0.5 * _draw(key + 2, slot)) * 14 * DAY
    done = _ramp((time - change) / (HOUR * (0.3 + 2 * _draw(key + 3, slot))))
    return (1 - done) * _planned_rate(key, slot - 1) + done * _planned_rate(key, slot)


@compilable
def _setpoint_move(key: int, time: float) -> float:
    slot = np.floor(time / (5 * HOUR))
    if time < (slot + _draw(key, slot)) * 5 * HOUR:
        slot -= 1
    return 2 * _draw(key + 1, slot) - 1


@compilable
def _shut_down(valve: Record, time: float, now: Record) -> float:
    """Apply the unit's shutdown to `now`, and return the share of production that is left."""
    since, until, pick = _spell(valve["unit_key"] + STOP, time, 30 * DAY, 3 * HOUR, 18 * HOUR)
    style = int(3 * pick)
    ramp_time = (20 + 40 * (3 * pick - style)) * MINUTE
    if since < 0:
        return TURNDOWN + (1 - TURNDOWN) * _ramp(-since / ramp_time) if style == PLANNED else 1.0
    if until <= 0:
        return TURNDOWN + (1 - TURNDOWN) * _ramp(-until / ramp_time)
    now["running"] = 0
    now["temperature"] += (20 - now["temperature"]) * _ramp(since / (8 * HOUR))
    now["closed"] = style != PUMP_STOP  # otherwise left in automatic, to wind up
    now["automatic"] = style == PUMP_STOP
    now["supply"] *= style == PLANNED
    return TURNDOWN if valve["loop"] == PRESSURE else 0.0  # a header bleeds down


@compilable
def _operate(valve: Record, on: Record, time: float, rate: float, now: Record) -> None:
    key = valve["key"]
    daily = math.sin(2 * math.pi * (time / DAY % 1 + _draw(key + PHASE, 0.0))) * on["daily"]
    now["supply"] = 1 + 0.012 * daily + 0.02 * _drift(key + SUPPLY, time, 3 * HOUR)
    now["supply"] += 0.003 * _drift(key + SUPPLY + 1, time, 2 * MINUTE)
    now["back"] = 1 + 0.02 * _drift(key + BACK, time, 2 * HOUR)
    now["temperature"] = valve["temperature"] + 2 * daily + 3 * _drift(key + HEAT, time, 2 * DAY)
    wander = 0.007 * _drift(key + WANDER, time, 5 * HOUR)
    now["wander"] = 1 + on["wander"] * (wander + 0.013 * _drift(key + WANDER + 1, time, 3 * DAY))
    now["pv_noise"] = valve["pv_noise"] * _drift(key + JITTER, time, 4.0)
    now["running"] = now["automatic"] = 1
    move = valve["setpoint_moves"] * _setpoint_move(key + MOVE, time) * on["setpoints"]
    now["setpoint"] = valve["setpoint"] + move
    if valve["loop"] == FLOW:
        demand = rate * now["setpoint"]
    else:
        swell = 0.02 * _drift(key + LOAD, time, 40 * MINUTE)
        demand = rate * (1 + 0.03 * daily + swell + 0.006 * _drift(key + LOAD + 1, time, 90.0))
    if on["saturation"]:
        since, until, _ = _spell(key + PEAK, time, 25 * DAY, 1.5 * HOUR, 3 * HOUR)
        demand += (1.05 * valve["capacity"] - demand) * _ramp(min(since, until) / (20 * MINUTE))
    if on["manual"]:
        since, until, _ = _spell(key + MANUAL, time, 4 * DAY, 20 * MINUTE, 140 * MINUTE)
        if since >= 0 and until > 0:
            now["automatic"] = 0
            now["operator_step"] = 0.06 * (_draw(key + MANUAL + 3, time / (9 * MINUTE)) - 0.5)
    left = _shut_down(valve, time, now) if on["shutdowns"] else 1.0
    now["load"] = demand * left
    if valve["loop"] == FLOW:
        now["setpoint"] = demand * max(left, TURNDOWN)


@compiled
def plan(valves: Array, on: Record, times: Array, forced: Array, conditions: Array) -> None:
    """Fill `conditions[time, valve]`. `on` switches the nuisances.

    A row of `forced` is the time at which a production rate is imposed, and that rate.
    """
    for row, time in enumerate(times):
        for k, valve in enumerate(valves):
            rate = _production_rate(valve["unit_key"] + RATE, time) if on["rates"] else 1.0
            for change in range(len(forced)):
                rate += (forced[change, 1] - rate) * _ramp((time - forced[change, 0]) / HOUR)
            _operate(valve, on, time, rate, conditions[row, k])


@compiled
def disturb(
    valves: Array, on: Record, times: Array, period: float, measured: Array, silent: Array
) -> None:
    """Add noise, spikes and bad values to `measured[time, valve, role]`, and mark outages."""
    for row, time in enumerate(times):
        millisecond = np.floor(time * 1000 + 0.5)
        for k, valve in enumerate(valves):
            since, until, _ = _spell(valve["key"] + OUTAGE, time, 12 * DAY, MINUTE, 3 * HOUR)
            silent[row, k] = on["gaps"] and since >= 0 and until > 0
            for role in range(measured.shape[2]):
                key = valve["key"] + 10 * role
                radius = math.sqrt(-2 * math.log(_draw(key + NOISE, millisecond)))
                normal = radius * math.cos(math.pi * _draw(key + NOISE + 1, millisecond))
                error = valve["noise"][role] * normal
                since, until, pick = _spell(key + SPIKE, time, 5 * DAY, period, 2 * period)
                if on["spikes"] and since >= 0 and until > 0:
                    size = 0.05 + 0.5 * abs(pick - 0.5)
                    error += math.copysign(size, pick - 0.5) * valve["span"][role]
                since, until, _ = _spell(key + BAD, time, 40 * DAY, MINUTE, 2 * HOUR)
                if on["gaps"] and since >= 0 and until > 0:
                    error = math.nan
                measured[row, k, role] += error
