"""Designs each valve with its pipework, tuning and instruments, from the seed and its number."""

import math
from typing import Any

import numpy as np

from sim.compiled import Array
from sim.dynamics import (
    ATMOSPHERE,
    FLOW,
    LEVEL,
    PRESSURE,
    characteristic,
    choking_pressure,
    installed_flow,
    liquid_flow,
)

MEASURED = ("position", "flow", "inlet_pressure", "outlet_pressure", "temperature", "pv")
ROLES = (*MEASURED, "command", "setpoint", "mode", "running")
UNIT = (FLOW, LEVEL, FLOW, PRESSURE)  # loops that share a production rate and shut down together
WATER_CRITICAL_PRESSURE = 221.2

Design = dict[str, Any]


def valve_name(number: int) -> str:
    """FV-101, LV-102, FV-103, PV-104, FV-105, ... whatever the seed."""
    return f"{'FLP'[UNIT[number % len(UNIT)]]}V-{101 + number}"


def build_fleet(seed: int, count: int) -> Array:
    """One record for each valve."""
    designs = [_design(seed, number) for number in range(count)]
    fields = [(name, np.asarray(item).dtype, np.shape(item)) for name, item in designs[0].items()]
    return np.array([tuple(design.values()) for design in designs], np.dtype(fields, align=True))


def _design(seed: int, number: int) -> Design:
    random = np.random.default_rng([seed, 1, number])
    valve = {
        "key": random.integers(2**62),
        "unit_key": np.random.default_rng([seed, 2, number // len(UNIT)]).integers(2**62),
        "loop": UNIT[number % len(UNIT)],
        "reverse": float(random.random() < 0.25),  # shut at 100% of travel
        "lag": random.uniform(1, 4),
        "stroke_time": random.uniform(8, 30),
        "friction": random.uniform(0.0005, 0.003),
        "slip": random.uniform(0, 0.5),
        "offset": random.uniform(-0.005, 0.005),
        "span_error": random.uniform(-0.01, 0.01),
        "damping": random.uniform(0.5, 2.5),
    }
    valve |= _hydraulics(random)
    valve |= _tuning(random, valve)
    return valve | _instruments(random, valve)


def _hydraulics(random: np.random.Generator) -> Design:
    """Size the valve to pass the normal flow near mid-travel. `head` and `back` are gauge."""
    linear, severe = random.random() < 0.45, random.random() < 0.15
    flow = 10 ** random.uniform(1, 2.5)
    head = random.uniform(6, 16)
    back = head * (random.uniform(0.1, 0.2) if severe else random.uniform(0.25, 0.45))
    authority = random.uniform(0.65, 0.8) if linear else random.uniform(0.55, 0.7)
    losses = (head - back) * (1 - authority)
    upstream = losses * random.uniform(0.45, 0.75)
    temperature = random.uniform(70, 100) if severe else random.uniform(25, 80)
    vapour_pressure = 10 ** (5.196 - 1730.63 / (233.426 + temperature))  # Antoine, water
    gravity = random.uniform(0.8, 1.1)
    recovery = random.uniform(0.6, 0.7) if severe else random.uniform(0.85, 0.92)
    choking = choking_pressure(vapour_pressure, WATER_CRITICAL_PRESSURE)
    inlet, outlet = head - upstream + ATMOSPHERE, back + losses - upstream + ATMOSPHERE
    kv = flow / liquid_flow(1.0, inlet, outlet, gravity, recovery, choking)
    rangeability = 0.0 if linear else random.uniform(25, 50)
    opening = random.uniform(0.38, 0.52) if linear else random.uniform(0.45, 0.6)
    return {
        "normal_flow": flow,
        "normal_opening": opening,
        "normal_kv": kv,
        "rated_kv": kv / characteristic(opening, rangeability),
        "rangeability": rangeability,
        "recovery": recovery,
        "choking": choking,
        "gravity": gravity,
        "temperature": temperature,
        "head": head,
        "back": back,
        "upstream_loss": upstream / flow**2,  # the pump's curve and the inlet line
        "downstream_loss": (losses - upstream) / flow**2,
    }


def _tuning(random: np.random.Generator, valve: Design) -> Design:
    """Tune the PI controller on the slope of the installed characteristic."""

    def share(opening: float) -> float:
        kv = valve["rated_kv"] * characteristic(opening, valve["rangeability"])
        head, back = valve["head"] + ATMOSPHERE, valve["back"] + ATMOSPHERE
        return float(installed_flow(valve, kv, head, back, valve["gravity"]) / valve["normal_flow"])

    slope = (share(valve["normal_opening"] + 0.01) - 1) / 0.01
    if valve["loop"] == FLOW:
        holdup, gain = 0.0, random.uniform(0.15, 0.35)
        reset = (valve["lag"] + valve["damping"]) * random.uniform(1, 2) + 2
        setpoint, moves, scale = 1.0, 0.05, valve["normal_flow"]
    elif valve["loop"] == LEVEL:
        holdup, gain = random.uniform(600, 1500), -random.uniform(1.5, 3)  # drains its tank
        reset = 4 * holdup / -gain * random.uniform(0.6, 1.1)
        setpoint, moves, scale = random.uniform(0.4, 0.6), 0.03, 100.0
    else:
        holdup, gain = random.uniform(20, 60), random.uniform(0.5, 1.2)
        reset = holdup * random.uniform(1, 2)
        setpoint, moves, scale = 1.0, 0.03, valve["back"]
    return {
        "gain": gain / slope * (-1 if valve["reverse"] else 1),
        "reset": reset,
        "holdup": holdup,  # seconds of normal flow that fill the tank or the header
        "setpoint": setpoint,
        "setpoint_moves": moves,
        "pv_scale": scale,
        "capacity": share(1.0),
    }


def _instruments(random: np.random.Generator, valve: Design) -> Design:
    """Each role's range, noise and resolution in plant units, and whether it is there at all."""
    flow_span = _round_up(1.15 * valve["capacity"] * valve["normal_flow"])
    gauge_span = _round_up(1.3 * valve["head"])
    flow_noise = valve["normal_flow"] * random.uniform(0.002, 0.006)
    pv_span, pv_noise = {
        FLOW: (flow_span, flow_noise),
        LEVEL: (100.0, random.uniform(0.05, 0.25)),
        PRESSURE: (_round_up(2 * valve["back"]), valve["back"] * random.uniform(0.001, 0.003)),
    }[valve["loop"]]
    span = np.array([100, flow_span, gauge_span, gauge_span, 150, pv_span, 100, pv_span, 1, 1])
    gauge_noise = gauge_span * random.uniform(0.0003, 0.001, 2)
    noise = [random.uniform(0.02, 0.1), flow_noise, *gauge_noise, 0.05, pv_noise, 0, 0, 0, 0]
    counts = 10 ** np.ceil(np.log10(1000 / span))  # per plant unit
    counts[ROLES.index("command")] = 100
    counts[ROLES.index("position")] = random.choice([100, 10, 10, 4])
    position, pressures, temperature = random.random(3) < [0.75, 0.75, 0.4]
    return {
        "span": span,
        "noise": np.array(noise),
        "pv_noise": pv_noise / valve["pv_scale"],
        "counts": counts,
        "fitted": np.array([position, 1, pressures, pressures, temperature, 1, 1, 1, 1, 1]),
        "compressed": random.random() < 0.2,
        "deviation": np.maximum(span * random.uniform(0.001, 0.004), 3 * np.array(noise)),
    }


def _round_up(value: float) -> float:
    """The next range that a transmitter would be sold in."""
    decade = 10.0 ** math.floor(math.log10(value))
    return next(size * decade for size in (1, 1.6, 2.5, 4, 6, 10) if size * decade >= value)
