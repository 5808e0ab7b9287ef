"""One control loop's physics: controller, actuator, valve, pipework and process.

Travel is a fraction, flow is in m³/h and pressure in bar absolute. Inside a loop, the controlled
variable is a fraction: of the normal flow, of the tank, or of the header's normal gauge pressure.
"""

import math

import numpy as np

from sim.compiled import Array, Record, compilable, compiled

FLOW, LEVEL, PRESSURE = range(3)
ATMOSPHERE = 1.013
LONGEST_STEP = 1.0  # seconds; also the controller's scan time
STATE = np.dtype(
    [
        (name, float)
        for name in (
            *("command", "integral", "handed_over", "operator_step"),
            *("diaphragm", "linkage", "stem", "pump", "metered", "inventory", "temperature"),
        )
    ]
)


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
def installed_flow(valve: Record, kv: float, head: float, back: float, gravity: float) -> float:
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
def characteristic(opening: float, rangeability: float) -> float:
    """Share of the rated Kv at an opening: equal-percentage, or linear if `rangeability` is 0."""
    if rangeability == 0:
        return opening
    seated = min(opening / 0.05, 1.0)  # the plug meets the seat over the last 5% of travel
    return seated * math.exp((opening - 1) * math.log(rangeability))


@compilable
def stick_slip(stem: float, demand: float, breakaway: float, jump: float) -> float:
    """Where the stem goes: nowhere until `demand` is `breakaway` away, then at least `jump`."""
    if abs(demand - stem) <= breakaway:
        return stem
    return demand - math.copysign(breakaway - jump, demand - stem)


@compilable
def _control(valve: Record, state: Record, now: Record, pv: float, step: float) -> None:
    push = valve["gain"] * (now["setpoint"] - pv - now["pv_noise"])
    if now["closed"]:
        state["command"] = state["integral"] = state["handed_over"] = valve["reverse"]
    elif now["automatic"]:
        state["integral"] = min(max(state["integral"] + push * step / valve["reset"], 0.0), 1.0)
        state["command"] = state["handed_over"] = min(max(state["integral"] + push, 0.0), 1.0)
    else:
        if now["operator_step"] != state["operator_step"]:
            # The operator also leans against the error, as one who watches the trend would.
            state["operator_step"] = now["operator_step"]
            typed = state["handed_over"] + now["operator_step"] + 0.3 * push
            state["command"] = min(max(typed, 0.0), 1.0)
        state["integral"] = state["command"] - push  # for a bumpless return to automatic


@compilable
def _actuate(valve: Record, state: Record, wear: Record, step: float) -> None:
    command = state["command"]
    target = command + valve["offset"] + valve["span_error"] * (command - 0.5)
    if command <= 0 or command >= 1:
        target = 1.1 * command - 0.05  # the positioner's cut-off drives the stem to its stop
    lag = valve["lag"] * (1 + 20 * wear["actuator"])
    move = (target - wear["actuator"] - state["diaphragm"]) * step / (lag + step)
    fastest = step / valve["stroke_time"]
    state["diaphragm"] += min(max(move, -fastest), fastest)
    state["linkage"] = stick_slip(state["linkage"], state["diaphragm"], wear["deadband"] / 2, 0.0)
    if not wear["seized"]:
        sticking = wear["stiction"] + wear["stuck"]
        jump = valve["friction"] * valve["slip"] + 0.8 * sticking
        stem = stick_slip(state["stem"], state["linkage"], valve["friction"] + sticking, jump)
        state["stem"] = min(max(stem, 0.0), 1.0)


@compilable
def _pv(valve: Record, state: Record) -> float:
    value: float = state["metered"] if valve["loop"] == FLOW else state["inventory"]
    return value


@compilable
def _tick(
    valve: Record, state: Record, now: Record, wear: Record, tick: float, signals: Array
) -> None:
    steps = math.ceil(tick / LONGEST_STEP)
    step = tick / steps
    state["temperature"] += (now["temperature"] - state["temperature"]) * tick / 900
    gravity = valve["gravity"] * (1 - 7e-4 * (state["temperature"] - valve["temperature"]))
    trim = valve["rated_kv"] * now["wander"] * (1 + wear["erosion"]) * (1 - wear["clogging"])
    stem, kv, flow, head, back = -1.0, 0.0, 0.0, 0.0, 0.0
    for _ in range(steps):
        _control(valve, state, now, _pv(valve, state), step)
        _actuate(valve, state, wear, step)
        if state["stem"] != stem:
            stem = state["stem"]
            kv = trim * characteristic(abs(valve["reverse"] - stem), valve["rangeability"])
            kv += wear["leak"] * valve["normal_kv"]
        state["pump"] += (now["supply"] * (1 - wear["supply"]) - state["pump"]) * step / 6
        head, back = valve["head"] * state["pump"], valve["back"] * now["back"]
        if valve["loop"] == LEVEL:
            head *= min(state["inventory"] / 0.05, 1.0)  # an empty tank starves the pump
        elif valve["loop"] == PRESSURE:
            back = valve["back"] * state["inventory"]
        flow = installed_flow(valve, kv, head + ATMOSPHERE, back + ATMOSPHERE, gravity)
        share = flow / valve["normal_flow"]
        metered = share * (1 + wear["flow-sensor"])
        state["metered"] += (metered - state["metered"]) * step / (valve["damping"] + step)
        if valve["loop"] == LEVEL:
            level = state["inventory"] + (now["load"] - share) * step / valve["holdup"]
            state["inventory"] = min(max(level, 0.0), 1.0)
        elif valve["loop"] == PRESSURE:
            drawn = now["load"] * math.sqrt(state["inventory"])
            pressure = state["inventory"] + (share - drawn) * step / valve["holdup"]
            state["inventory"] = max(pressure, 0.0)
    # In the order of hardware.ROLES, in plant units.
    signals[0] = 100 * (state["stem"] + wear["position-sensor"])
    signals[1] = state["metered"] * valve["normal_flow"]
    signals[2] = (head - valve["upstream_loss"] * flow**2) * (1 + wear["pressure-sensor"])
    signals[3] = back + valve["downstream_loss"] * flow**2
    signals[4] = state["temperature"]
    signals[5] = _pv(valve, state) * valve["pv_scale"]
    signals[6] = 100 * state["command"]
    signals[7] = now["setpoint"] * valve["pv_scale"]
    signals[8] = now["automatic"]
    signals[9] = now["running"]


@compiled
def advance(
    valves: Array, states: Array, conditions: Array, wear: Array, tick: float, signals: Array
) -> None:
    """Run every loop through ticks of `tick` seconds, filling `signals[tick, valve, role]`."""
    for row in range(len(conditions)):
        for k in range(len(valves)):
            _tick(valves[k], states[k], conditions[row, k], wear[row, k], tick, signals[row, k])


def at_rest(valves: Array) -> Array:
    """The states of loops at their normal operating point."""
    states = np.zeros(len(valves), STATE)
    for name in ("command", "integral", "handed_over", "diaphragm", "linkage", "stem"):
        states[name] = abs(valves["reverse"] - valves["normal_opening"])
    states["pump"] = states["metered"] = 1
    states["inventory"] = valves["setpoint"]
    states["temperature"] = valves["temperature"]
    return states
