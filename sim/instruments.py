"""The tags that a valve has, and the range, noise and resolution of each."""

import math
from typing import Any

import numpy as np

from sim.kinds import FLOW, LEVEL, ON_OFF, PRESSURE, RELIEF, TEMPERATURE, Place

MEASURED = ("position", "flow", "inlet_pressure", "outlet_pressure", "temperature", "pv", "context")
ROLES = (*MEASURED, "command", "setpoint", "mode", "running", "opened", "closed")
FOUR_TAGS = ("command", "pv", "setpoint", "mode")
OF_THE_LOOP = (*FOUR_TAGS, "context")  # the tags that a split-range pair shares
SPECIAL = ("context", "opened", "closed")  # those that only some kinds of loop have

Design = dict[str, Any]


def possible_roles(place: Place) -> set[str]:
    """The roles that a valve has when it has every instrument."""
    if not place.has_valve:
        return {*FOUR_TAGS, "running"}
    roles = set(ROLES) - set(SPECIAL)
    if place.loop == ON_OFF:
        roles -= {"pv", "setpoint", "mode"}
    if place.kind.switches:
        return roles - {"position"} | {"opened", "closed"}
    return roles | {"context"} if place.loop == TEMPERATURE else roles


def instruments(random: np.random.Generator, valve: Design) -> Design:
    """Each role's range, noise and resolution in plant units, and whether it is there at all."""
    flow_span = _round_up(1.15 * valve["capacity"] * valve["normal_flow"])
    gauge_span = _round_up(1.3 * valve["head"])
    flow_noise = valve["normal_flow"] * random.uniform(0.002, 0.006)
    level_noise, pressure_noise = random.uniform(0.05, 0.25), random.uniform(0.001, 0.003)
    pv_span, pv_noise = {
        FLOW: (flow_span, flow_noise),
        LEVEL: (100.0, level_noise),
        PRESSURE: (_round_up(2 * valve["back"]), valve["back"] * pressure_noise),
        TEMPERATURE: (250.0, 0.4 * level_noise),
        ON_OFF: (1.0, 0.0),
        RELIEF: (gauge_span, valve["head"] * pressure_noise),
    }[valve["loop"]]
    inlet_noise, outlet_noise = gauge_span * random.uniform(0.0003, 0.001, 2)
    ranges = {  # span and noise
        "position": (100, random.uniform(0.02, 0.1)),
        "flow": (flow_span, flow_noise),
        "inlet_pressure": (gauge_span, inlet_noise),
        "outlet_pressure": (gauge_span, outlet_noise),
        "temperature": (150 if valve["temperature"] < 120 else 400, 0.05),
        "pv": (pv_span, pv_noise),
        "context": (pv_span, 0.05 * (valve["loop"] == TEMPERATURE)),
        "command": (100, 0),
        "setpoint": (pv_span, 0),
    }
    span, noise = np.array([ranges.get(role, (1, 0)) for role in ROLES]).T
    counts = 10 ** np.ceil(np.log10(1000 / span))  # per plant unit
    counts[ROLES.index("command")] = 100
    counts[ROLES.index("position")] = random.choice([100, 10, 10, 4])
    if valve["loop"] == TEMPERATURE:
        counts[[ROLES.index(role) for role in ("pv", "setpoint")]] = 100
    position, pressures, temperature = random.random(3) < [0.75, 0.75, 0.4]
    fitted = {
        "position": position or valve["loop"] == ON_OFF,
        "inlet_pressure": pressures,
        "outlet_pressure": pressures,
        "temperature": temperature,
    }
    return {
        "span": span,
        "noise": noise,
        "pv_noise": pv_noise / valve["pv_scale"],
        "counts": counts,
        "fitted": np.array([fitted.get(role, True) for role in ROLES], np.int8),
        "compressed": random.random() < 0.2,
        "deviation": np.maximum(span * random.uniform(0.001, 0.004), 3 * noise),
    }


def _round_up(value: float) -> float:
    """The next range that a transmitter would be sold in."""
    decade = 10.0 ** math.floor(math.log10(value))
    return next(size * decade for size in (1, 1.6, 2.5, 4, 6, 10) if size * decade >= value)
