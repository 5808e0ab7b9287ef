"""Designs each valve with its pipework, tuning and instruments, from the seed and its place."""

from collections.abc import Sequence

import numpy as np

from sim.chance import MINUTE
from sim.compiled import Array
from sim.flow import (
    ATMOSPHERE,
    GAS,
    LIQUID,
    STEAM,
    characteristic,
    choking_pressure,
    gas_density,
    gas_flow,
    liquid_flow,
)
from sim.instruments import OF_THE_LOOP, ROLES, Design, instruments
from sim.kinds import ALONE, CASCADE, ON_OFF, RELIEF, SPLIT, TEMPERATURE, Place
from sim.tuning import tuning

WATER_CRITICAL_PRESSURE = 221.2
# Molar mass and the ratio of heat capacities: of air, methane and carbon dioxide, and of steam.
GASES, WATER_VAPOUR = ((28.97, 1.4), (16.04, 1.31), (44.01, 1.3)), (18.02, 1.3)
MOLAR_VOLUME = 22.414  # m³/kmol at 0 °C and one atmosphere, the state of a normal cubic metre


def build_fleet(seed: int, fleet: Sequence[Place]) -> Array:
    """One record for each place."""
    designs: list[Design] = []
    for place in fleet:
        if place.kind.link == ALONE:
            designs.append(_design(seed, place))
        elif place.second:
            join = _cascade if place.kind.link == CASCADE else _split
            designs += join(seed, fleet[place.first], place)
    fields = [(name, np.asarray(item).dtype, np.shape(item)) for name, item in designs[0].items()]
    rows = [tuple(design[name] for name in designs[0]) for design in designs]
    return np.array(rows, np.dtype(fields, align=True))


def _design(seed: int, place: Place, twin: Design | None = None) -> Design:
    random = np.random.default_rng([seed, 1, place.number])
    plain = place.loop not in (ON_OFF, RELIEF) and place.kind.link != SPLIT
    header = np.random.default_rng([seed, 4, place.unit, place.kind.phase])
    valve = {
        "key": random.integers(2**62),
        "unit_key": np.random.default_rng([seed, 2, place.unit]).integers(2**62),
        "header_key": header.integers(2**62),
        "site_key": np.random.default_rng([seed, 5]).integers(2**62),
        "loop": place.loop,
        "process": place.kind.loop,
        "phase": place.kind.phase,
        "link": place.kind.link,
        "first": place.first,
        "reverse": float(random.random() < 0.25 and plain),  # shut at 100% of travel
        "lag": random.uniform(1, 4),
        "stroke_time": random.uniform(8, 30),
        "friction": random.uniform(0.0005, 0.003),
        "slip": random.uniform(0, 0.5),
        "offset": random.uniform(-0.005, 0.005),
        "span_error": random.uniform(-0.01, 0.01),
        "damping": random.uniform(0.5, 2.5),
        "range_start": 0.0,  # the output at which travel is 0
        "range_span": 1.0,  # and how much further on it is 1
        "setpoint_range": 0.0,  # of a cascade's inner loop
        "load_swing": 0.0,
        # how long a change of production or weather takes to reach the loop
        "delay": np.random.default_rng([seed, 6, place.first]).uniform(0, 40 * MINUTE),
    }
    valve["shut_command"] = valve["reverse"]
    line = _hydraulics(random, place)
    valve |= {name: twin[name] for name in line} if twin else line
    valve |= tuning(random, valve)
    return valve | instruments(random, valve)


def _split(seed: int, first: Place, second: Place) -> list[Design]:
    """Two valves on one output. Each takes half of it, and the first holds the controller."""
    if first.loop == TEMPERATURE:
        lead, mate = _design(seed, first), _design(seed, second)
        # The cooler can take out as much as the heater can put in, and the feed needs either.
        setpoint = 100 * lead["setpoint"]
        cooling = mate["capacity"] * (setpoint - mate["temperature"])
        mate["weight"] = (
            lead["weight"] * lead["capacity"] * (lead["temperature"] - setpoint) / cooling
        )
        mate |= {"range_start": 0.5, "range_span": -0.5}
        lead |= {"range_start": 0.5, "shut_command": 0.5}
        lead |= {"feed": setpoint, "feed_swing": 0.7 * lead["rise"]}
    else:
        lead = _design(seed, first)
        mate = _design(seed, second, twin=lead)
        # One valve wide open meets the normal load, and the load swings well to either side.
        mate |= {"range_start": 0.5, "range_span": 0.5, "weight": 1 / lead["capacity"]}
        lead |= {"weight": mate["weight"], "load_swing": 0.5, "capacity": 2.0}
    lead |= {"range_span": 0.5, "gain": lead["gain"] / 2}
    shared = [ROLES.index(role) for role in OF_THE_LOOP]
    mate["deviation"][shared], mate["compressed"] = lead["deviation"][shared], lead["compressed"]
    return [lead, mate]


def _cascade(seed: int, first: Place, second: Place) -> list[Design]:
    """A level controller whose output spans the meter's range as a flow loop's setpoint."""
    outer, inner = _design(seed, first), _design(seed, second)
    inner["setpoint_range"] = inner["span"][ROLES.index("flow")] / inner["normal_flow"]
    outer["gain"] = -abs(outer["gain"]) * outer["slope"] / inner["setpoint_range"]
    outer |= {"reverse": 0.0, "shut_command": 0.0, "capacity": inner["capacity"]}
    outer["normal_opening"] = 1 / inner["setpoint_range"]
    # The inner loop lags far more than a valve does, and the margin shrinks in proportion.
    closed_lag = inner["reset"] / (abs(inner["gain"]) * inner["slope"])
    outer["shortest_reset"] *= closed_lag / (outer["lag"] + 1)
    return [outer, inner]


def _hydraulics(random: np.random.Generator, place: Place) -> Design:
    """Size the valve to pass the normal flow near mid-travel. `head` and `back` are gauge."""
    linear, severe = random.random() < 0.45 or place.loop == ON_OFF, random.random() < 0.15
    flow = 10 ** random.uniform(1, 2.5) * (1 if place.kind.phase == LIQUID else 20)
    head = random.uniform(6, 16)
    back = head * (random.uniform(0.1, 0.2) if severe else random.uniform(0.25, 0.45))
    authority = random.uniform(0.65, 0.8) if linear else random.uniform(0.55, 0.7)
    losses = (head - back) * (1 - authority)
    upstream = losses * random.uniform(0.45, 0.75)
    inlet, outlet = head - upstream + ATMOSPHERE, back + losses - upstream + ATMOSPHERE
    temperature = _fluid_temperature(random, place, head, severe)
    if place.kind.phase == LIQUID:
        fluid = _liquid(random, temperature, severe)
        passed = liquid_flow(1.0, inlet, outlet, *fluid.values())
    else:
        fluid = _gas(random, place.kind.phase, severe)
        density = gas_density(inlet, temperature, fluid["molar_mass"], fluid["compressibility"])
        passed = gas_flow(1.0, inlet, outlet, density, fluid["terminal"]) / fluid["metered_mass"]
    rangeability = 0.0 if linear else random.uniform(25, 50)
    opening = random.uniform(0.38, 0.52) if linear else random.uniform(0.45, 0.6)
    opening = 1.0 if place.loop == ON_OFF else opening
    return {
        **dict.fromkeys(("gravity", "recovery", "choking"), 0.0),
        **dict.fromkeys(("molar_mass", "compressibility", "terminal", "metered_mass"), 0.0),
        **fluid,
        "normal_flow": flow,
        "normal_opening": opening,
        "normal_kv": flow / passed,
        "rated_kv": flow / passed / characteristic(opening, rangeability),
        "rangeability": rangeability,
        "temperature": temperature,
        "head": head,
        "back": back,
        "upstream_loss": upstream / flow**2,  # the pump's curve and the inlet line
        "downstream_loss": (losses - upstream) / flow**2,
    }


def _fluid_temperature(
    random: np.random.Generator, place: Place, head: float, severe: bool
) -> float:
    if place.kind.phase == STEAM:
        boiling = 100 * (head + ATMOSPHERE) ** 0.25  # within 3 K from 1 to 30 bar
        return float(boiling + random.uniform(15, 50))
    if place.kind.phase == GAS:
        return random.uniform(15, 60)
    if place.loop == TEMPERATURE:
        cools = place.second if place.kind.link == SPLIT else random.random() < 0.5
        return random.uniform(7, 15) if cools else random.uniform(75, 95)
    return random.uniform(70, 100) if severe else random.uniform(25, 80)


def _liquid(random: np.random.Generator, temperature: float, severe: bool) -> Design:
    vapour_pressure = 10 ** (5.196 - 1730.63 / (233.426 + temperature))  # Antoine, water
    return {
        "gravity": random.uniform(0.8, 1.1),
        "recovery": random.uniform(0.6, 0.7) if severe else random.uniform(0.85, 0.92),
        "choking": choking_pressure(vapour_pressure, WATER_CRITICAL_PRESSURE),
    }


def _gas(random: np.random.Generator, phase: int, severe: bool) -> Design:
    molar_mass, heat_ratio = WATER_VAPOUR if phase == STEAM else GASES[random.integers(len(GASES))]
    xt = random.uniform(0.3, 0.45) if severe else random.uniform(0.55, 0.75)
    return {
        "molar_mass": molar_mass,
        "compressibility": 0.95 if phase == STEAM else 0.98,
        "terminal": xt * heat_ratio / 1.4,
        "metered_mass": 1.0 if phase == STEAM else molar_mass / MOLAR_VOLUME,  # kg in a kg or Nm³
    }
