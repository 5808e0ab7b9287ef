"""What a valve passes, by IEC 60534-2-1: alone, and installed between its pipes."""

import math

from sim.compiled import compilable
from sim.records import Valve

LIQUID, GAS, STEAM = range(3)
PHASES = ("liquid", "gas", "steam")
ATMOSPHERE = 1.013  # bar
FREEZING = 273.15  # K
GAS_CONSTANT = 0.08314  # bar m³ / (kmol K)


@compilable
def choking_pressure(vapour_pressure: float, critical_pressure: float) -> float:
    """Pressure (bar) in the vena contracta at which flow chokes: FF·pv of IEC 60534-2-1."""
    return (0.96 - 0.28 * math.sqrt(vapour_pressure / critical_pressure)) * vapour_pressure


@compilable
def liquid_flow(
    kv: float, inlet: float, outlet: float, gravity: float, recovery: float, choking: float
) -> float:
    """Turbulent flow (m³/h) by IEC 60534-2-1, for a valve without reducers.

    `kv` is in m³/h at 1 bar; `inlet`, `outlet` and `choking` in bar absolute; `gravity` is the
    density relative to water at 15 °C; `recovery` is the factor FL.
    """
    drop = min(inlet - outlet, recovery**2 * (inlet - choking))
    return kv * math.sqrt(max(drop, 0.0) / gravity)


@compilable
def gas_flow(kv: float, inlet: float, outlet: float, density: float, terminal: float) -> float:
    """Turbulent flow (kg/h) of a gas or steam by IEC 60534-2-1, for a valve without reducers.

    `inlet` and `outlet` are in bar absolute, and `density` in kg/m³ at the inlet. `terminal` is
    the share of the inlet pressure whose loss chokes the flow: xT times the heat capacity factor.
    """
    ratio = min(max(1 - outlet / inlet, 0.0), terminal)
    expansion = 1 - ratio / (3 * terminal)
    return 31.6 * kv * expansion * math.sqrt(ratio * inlet * density)


@compilable
def gas_density(pressure: float, celsius: float, molar_mass: float, z: float) -> float:
    """Density (kg/m³) at `pressure` in bar absolute; `z` is the compressibility factor."""
    return pressure * molar_mass / (z * GAS_CONSTANT * (celsius + FREEZING))


@compilable
def _installed_liquid(valve: Valve, kv: float, head: float, back: float, gravity: float) -> float:
    """Flow (m³/h) at which `liquid_flow` and the losses of pump and pipes agree.

    `head` is the pump's pressure at no flow, `back` that at the line's end, both in bar absolute.
    """
    losses = valve["upstream_loss"] + valve["downstream_loss"]
    free = (head - back) / (gravity + losses * kv**2)
    choked = (head - valve["choking"]) / (
        gravity / valve["recovery"] ** 2 + valve["upstream_loss"] * kv**2
    )
    return kv * math.sqrt(max(min(free, choked), 0.0))


@compilable
def _installed_gas(valve: Valve, kv: float, head: float, back: float, celsius: float) -> float:
    """The same for `gas_flow`, in the meter's unit, by false position on the flow's square."""
    low, high = 0.0, (head - back) / (valve["upstream_loss"] + valve["downstream_loss"])
    if kv <= 0 or high <= 0:
        return 0.0
    square, low_excess, high_excess, last = 0.0, 0.0, -high, 0.0
    for _ in range(30):
        inlet = head - valve["upstream_loss"] * square
        outlet = back + valve["downstream_loss"] * square
        density = gas_density(inlet, celsius, valve["molar_mass"], valve["compressibility"])
        passed = gas_flow(kv, inlet, outlet, density, valve["terminal"]) / valve["metered_mass"]
        excess = passed**2 - square
        if abs(excess) <= 1e-5 * square:
            break
        weight = 0.5 if excess * last > 0 else 1.0  # keeps one end from standing still
        if excess > 0:
            low, low_excess, high_excess = square, excess, weight * high_excess
        else:
            high, high_excess, low_excess = square, excess, weight * low_excess
        square, last = low + (high - low) * low_excess / (low_excess - high_excess), excess
    return math.sqrt(square)


@compilable
def installed_flow(valve: Valve, kv: float, head: float, back: float, celsius: float) -> float:
    """Flow through a valve and its pipes. `head` and `back` are the line's ends, in bar gauge."""
    if valve["phase"] != LIQUID:
        return _installed_gas(valve, kv, head + ATMOSPHERE, back + ATMOSPHERE, celsius)
    gravity = valve["gravity"] * (1 - 7e-4 * (celsius - valve["temperature"]))
    return _installed_liquid(valve, kv, head + ATMOSPHERE, back + ATMOSPHERE, gravity)


@compilable
def characteristic(opening: float, rangeability: float) -> float:
    """Share of the rated Kv at an opening: equal-percentage, or linear if `rangeability` is 0."""
    if rangeability == 0:
        return opening
    seated = min(opening / 0.05, 1.0)  # the plug meets the seat over the last 5% of travel
    return seated * math.exp((opening - 1) * math.log(rangeability))
