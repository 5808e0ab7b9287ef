"""Sizes each loop's process, and tunes its PI controller."""

from typing import cast

import numpy as np

from sim.dynamics import MAKE_UP
from sim.flow import STEAM, characteristic, installed_flow
from sim.instruments import Design
from sim.kinds import FLOW, LEVEL, ON_OFF, PRESSURE, RELIEF, TEMPERATURE
from sim.records import LONGEST_DEAD_TIME, Valve

HEAT_LOSS = 0.02  # what an exchanger loses with no stream through it, as a share of that stream
_FREQUENCIES = np.geomspace(1e-4, 3, 600)  # radians a second


def tuning(random: np.random.Generator, valve: Design) -> Design:
    """Tune on the slope of the installed characteristic. Gains are worked out per share of flow."""

    def share(opening: float, back: float = valve["back"]) -> float:
        kv = valve["rated_kv"] * characteristic(opening, valve["rangeability"])
        flow = installed_flow(cast(Valve, valve), kv, valve["head"], back, valve["temperature"])
        return float(flow / valve["normal_flow"])

    slope = (share(valve["normal_opening"] + 0.01) - 1) / 0.01
    droop = (1 - share(valve["normal_opening"], 1.01 * valve["back"])) / 0.01
    loop = {
        "holdup": 0.0,  # seconds of normal flow that fill the tank, the header or the exchanger
        "weight": 1.0,  # what the valve's normal flow counts for in the process
        **dict.fromkeys(("dead_time", "well_lag", "heat_loss", "rise", "feed", "feed_swing"), 0.0),
    } | _LOOPS[valve["loop"]](random, valve)
    return loop | {
        "gain": loop["gain"] / slope * (-1 if valve["reverse"] else 1),
        "slope": slope,
        "shortest_reset": _shortest_reset(valve | loop, droop),
        "capacity": share(1.0),
    }


def _flow(random: np.random.Generator, valve: Design) -> Design:
    return {
        "gain": random.uniform(0.15, 0.35),
        "reset": (valve["lag"] + valve["damping"]) * random.uniform(1, 2) + 2,
        "setpoint": 1.0,
        "setpoint_moves": 0.05,
        "pv_scale": valve["normal_flow"],
    }


def _level(random: np.random.Generator, valve: Design) -> Design:
    holdup, gain = random.uniform(600, 1500), -random.uniform(1.5, 3)  # it drains its tank
    return {
        "holdup": holdup,
        "gain": gain,
        "reset": 4 * holdup / -gain * random.uniform(0.6, 1.1),
        "setpoint": random.uniform(0.4, 0.6),
        "setpoint_moves": 0.03,
        "pv_scale": 100.0,
    }


def _pressure(random: np.random.Generator, valve: Design) -> Design:
    holdup = random.uniform(20, 60)
    return {
        "holdup": holdup,
        "gain": random.uniform(0.5, 1.2),
        "reset": holdup * random.uniform(1, 2),
        "setpoint": 1.0,
        "setpoint_moves": 0.03,
        "pv_scale": valve["back"],
    }


def _temperature(random: np.random.Generator, valve: Design) -> Design:
    """An exchanger that brings its feed part of the way to the temperature of the valve's fluid."""
    medium, lag, well_lag = valve["temperature"], random.uniform(60, 600), random.uniform(5, 30)
    dead_time = min(lag * random.uniform(0.2, 1), LONGEST_DEAD_TIME)
    feed = random.uniform(15, 30) if medium > 50 else random.uniform(45, 70)
    effectiveness = (
        random.uniform(0.15, 0.3) if valve["phase"] == STEAM else random.uniform(0.3, 0.45)
    )
    rise = effectiveness * (medium - feed)
    weight = (1 + HEAT_LOSS) * effectiveness / (1 - effectiveness)
    response = (dead_time + well_lag + valve["lag"]) * random.uniform(2.5, 4)  # lambda tuning
    return {
        "holdup": lag * (1 + HEAT_LOSS + weight),
        "weight": weight,
        "dead_time": dead_time,
        "well_lag": well_lag,
        "heat_loss": HEAT_LOSS,
        "rise": rise,
        "feed": feed,
        "feed_swing": 0.15 * rise,
        "gain": lag / response / (rise / 100 * (1 - effectiveness)),
        "reset": lag,
        "setpoint": (feed + rise) / 100,
        "setpoint_moves": 0.05 * abs(rise) / 100,
        "pv_scale": 100.0,
    }


def _relief(random: np.random.Generator, valve: Design) -> Design:
    """A vessel that its regulator makes stiffer, and so quicker, than a pressure loop's."""
    loop, stiffness = _pressure(random, valve), 1 + MAKE_UP
    return loop | {
        "gain": -loop["gain"] * stiffness,
        "reset": loop["reset"] / stiffness,
        "setpoint_moves": 0.0,
        "pv_scale": valve["head"],
    }


def _on_off(random: np.random.Generator, valve: Design) -> Design:
    return {"gain": 0.0, "reset": 1.0, "setpoint": 0.0, "setpoint_moves": 0.0, "pv_scale": 1.0}


_LOOPS = {
    FLOW: _flow,
    LEVEL: _level,
    PRESSURE: _pressure,
    TEMPERATURE: _temperature,
    ON_OFF: _on_off,
    RELIEF: _relief,
}


def _shortest_reset(valve: Design, droop: float) -> float:
    """The reset time at which the loop, at its normal operating point, is just unstable.

    `droop` is how fast the flow falls as the pressure downstream rises, both as shares.
    """
    s = 1 - np.exp(-1j * _FREQUENCIES)  # the derivative, as a scan of one second takes it
    if valve["loop"] == FLOW:
        process = 1 + valve["damping"] * s
    elif valve["loop"] == LEVEL:
        process = -valve["holdup"] * s
    elif valve["loop"] == PRESSURE:
        process = 0.5 + droop + valve["holdup"] * s
    elif valve["loop"] == RELIEF:
        process = -(1 + MAKE_UP + valve["holdup"] * s)
    elif valve["loop"] == TEMPERATURE:
        process = (1 + HEAT_LOSS + valve["weight"] + valve["holdup"] * s) * (
            1 + valve["well_lag"] * s
        )
        process /= valve["weight"] * (valve["temperature"] / 100 - valve["setpoint"])
    else:
        return 1.0
    delay = np.exp(1j * _FREQUENCIES * (1 + valve["dead_time"]))
    inverse = process * (1 + valve["lag"] * s) * delay / valve["gain"]
    # The loop cycles at a frequency where 1 + 1 / (reset · s) = -inverse, for a real reset time.
    rate = -(1 + inverse) * s
    return float(1 / rate.real[np.argmax(rate.imag > 0)])
