"""A control loop in motion: controller, actuator, valve, pipework and process.

Travel is a fraction. So is the controlled variable: of the normal flow, of the tank, of the
header's normal gauge pressure, or of 100 °C.
"""

import math

import numpy as np

from sim.compiled import Array, compilable, compiled
from sim.flow import characteristic, installed_flow
from sim.kinds import ALONE, CASCADE, FLOW, LEVEL, ON_OFF, PRESSURE, RELIEF, SPLIT, TEMPERATURE
from sim.records import Conditions, Rows, State, Valve, Wear, dtype_of

LONGEST_STEP = 1.0  # seconds; also the controller's scan time
SWITCH_BAND = 0.03  # of travel: how near its stop the stem makes a limit switch
# A regulator holds a relief valve's vessel at this share of the setpoint, and passes this many
# normal flows for each setpoint's worth of error.
REGULATED, MAKE_UP = 0.88, 2.0


@compilable
def stick_slip(stem: float, demand: float, breakaway: float, jump: float) -> float:
    """Where the stem goes: nowhere until `demand` is `breakaway` away, then at least `jump`."""
    if abs(demand - stem) <= breakaway:
        return stem
    return demand - math.copysign(breakaway - jump, demand - stem)


@compilable
def _prepare(valve: Valve, state: State, now: Conditions, wear: Wear, tick: float) -> None:
    """Work out what stays the same for a tick."""
    state["setpoint"], state["automatic"] = now["setpoint"], now["automatic"]
    state["temperature"] += (now["temperature"] - state["temperature"]) * tick / 900
    trim = valve["rated_kv"] * now["wander"] * (1 + wear["erosion"]) * (1 - wear["clogging"])
    state["gain"], state["reset"] = valve["gain"] * (1 + wear["retune"]), valve["reset"]
    if wear["tuning"]:
        state["reset"] = min(valve["shortest_reset"] / wear["tuning"], valve["reset"])
    if wear["oversized"]:
        usual, rangeability = valve["normal_opening"], valve["rangeability"]
        left = max(1 - wear["oversized"], 0.01)
        trim *= characteristic(usual, rangeability) / characteristic(usual * left, rangeability)
        if rangeability == 0:  # a larger linear trim is steeper, and was tuned for
            state["gain"] *= left
    state["trim"], state["kv"] = trim, -1.0


@compilable
def _pv(valve: Valve, state: State) -> float:
    return state["metered"] if valve["loop"] == FLOW else state["inventory"]


@compilable
def _control(valve: Valve, state: State, now: Conditions, step: float) -> None:
    push = state["gain"] * (state["setpoint"] - _pv(valve, state) - now["pv_noise"])
    if now["interlock"]:
        return
    if now["closed"]:
        forced = valve["shut_command"] + now["left_open"] * (1 - 2 * valve["shut_command"])
        state["command"] = state["integral"] = state["handed_over"] = forced
    elif valve["loop"] == ON_OFF:
        state["command"] = state["setpoint"]
    elif now["automatic"]:
        state["integral"] = min(max(state["integral"] + push * step / state["reset"], 0.0), 1.0)
        state["command"] = state["handed_over"] = min(max(state["integral"] + push, 0.0), 1.0)
    else:
        if now["operator_step"] != state["operator_step"]:
            # The operator also leans against the error, as one who watches the trend would.
            state["operator_step"] = now["operator_step"]
            typed = state["handed_over"] + now["operator_step"] + 0.3 * push
            state["command"] = min(max(typed, 0.0), 1.0)
        state["integral"] = state["command"] - push  # for a bumpless return to automatic


@compilable
def _cascade(outer: State, inner: State, valve: Valve, now: Conditions, step: float) -> None:
    """Run an inner loop on the outer one's output, which tracks the flow while it is in manual."""
    if not now["automatic"]:
        tracked = min(inner["metered"] / valve["setpoint_range"], 1.0)
        outer["command"] = outer["integral"] = outer["handed_over"] = tracked
        outer["automatic"] = 0
    inner["setpoint"] = outer["command"] * valve["setpoint_range"]
    _control(valve, inner, now, step)


@compilable
def _actuate(valve: Valve, state: State, now: Conditions, wear: Wear, step: float) -> None:
    command = (state["command"] - valve["range_start"]) / valve["range_span"]
    if now["interlock"]:  # a solenoid vents the actuator, whatever the controller says
        command = valve["reverse"]
    target = command + valve["offset"] + valve["span_error"] * (command - 0.5)
    if command <= 0 or command >= 1:
        # The positioner's cut-off drives the stem to its stop.
        target = 1.1 * min(max(command, 0.0), 1.0) - 0.05
    lag = valve["lag"] * (1 + 20 * wear["actuator"])
    move = (target - wear["actuator"] - state["diaphragm"]) * step / (lag + step)
    fastest = step / valve["stroke_time"] * (1 - wear["slow-stroke"])
    state["diaphragm"] += min(max(move, -fastest), fastest)
    state["linkage"] = stick_slip(state["linkage"], state["diaphragm"], wear["deadband"] / 2, 0.0)
    if not wear["seized"]:
        sticking = wear["stiction"] + wear["stuck"]
        jump = valve["friction"] * valve["slip"] + 0.8 * sticking
        stem = stick_slip(state["stem"], state["linkage"], valve["friction"] + sticking, jump)
        below, above = wear["fails-to-close"], wear["fails-to-open"]
        if valve["reverse"]:
            below, above = above, below
        state["stem"] = min(max(stem, min(below, state["stem"])), max(1 - above, state["stem"]))


@compilable
def _pass(
    valve: Valve, state: State, now: Conditions, wear: Wear, held: float, step: float
) -> float:
    """Move a valve, and return its share of normal flow. `held` is its process's inventory."""
    _actuate(valve, state, now, wear, step)
    slack = wear["play"] / 2 if 0 < state["stem"] < 1 else 0.0  # a stop takes the play up
    plug = stick_slip(state["plug"], state["stem"], slack, 0.0)
    if plug != state["plug"] or state["kv"] < 0:
        opened = characteristic(abs(valve["reverse"] - plug), valve["rangeability"])
        state["plug"], state["kv"] = (
            plug,
            state["trim"] * opened + wear["leak"] * valve["normal_kv"],
        )
    state["pump"] += (now["supply"] * (1 - wear["supply"]) - state["pump"]) * step / 6
    head, back = valve["head"] * state["pump"], valve["back"] * now["back"]
    if valve["process"] == LEVEL:
        head *= min(held / 0.05, 1.0)  # an empty tank starves the pump
    elif valve["process"] == PRESSURE:
        back = valve["back"] * held
    elif valve["process"] == RELIEF:
        head = valve["head"] * held
    state["head"], state["back"] = head, back
    state["flow"] = installed_flow(valve, state["kv"], head, back, state["temperature"])
    share = state["flow"] / valve["normal_flow"]
    metered = share * (1 + wear["flow-sensor"])
    state["metered"] += (metered - state["metered"]) * step / (valve["damping"] + step)
    return share


@compilable
def _respond(
    valve: Valve, state: State, now: Conditions, supplied: float, heat: float, step: float
) -> None:
    """Let the process answer the flow `supplied`, which brings `heat`: flow times its °C."""
    if valve["loop"] == LEVEL:
        level = state["inventory"] + (now["load"] - supplied) * step / valve["holdup"]
        state["inventory"] = min(max(level, 0.0), 1.0)
    elif valve["loop"] == PRESSURE:
        drawn = now["load"] * math.sqrt(state["inventory"])
        pressure = state["inventory"] + (supplied - drawn) * step / valve["holdup"]
        state["inventory"] = max(pressure, 0.0)
    elif valve["loop"] == RELIEF:
        made_up = MAKE_UP * (REGULATED * min(state["pump"], 1.03) - state["inventory"])
        arriving = now["load"] + MAKE_UP * (1 - REGULATED) if now["load"] else 0.0
        state["inventory"] += (arriving + made_up - supplied) * step / valve["holdup"]
    elif valve["loop"] == TEMPERATURE:
        # The exchanger's heat balance, then the pipe to the thermowell, then the well's own lag.
        through = now["load"] + valve["heat_loss"]
        gained = heat + through * now["feed"] - (supplied + through) * state["wall"]
        state["wall"] += gained * step / valve["holdup"]
        state["clock"] += step
        pipe = state["pipe"]
        pipe[int(state["clock"]) % len(pipe)] = state["wall"]
        arrived = pipe[math.floor(state["clock"] - valve["dead_time"]) % len(pipe)] / 100
        state["inventory"] += (arrived - state["inventory"]) * step / (valve["well_lag"] + step)


@compilable
def _report(valve: Valve, state: State, now: Conditions, wear: Wear, signals: Array) -> None:
    """Fill in the signals in plant units, in the order of `instruments.ROLES`."""
    flow = state["flow"]
    signals[0] = 100 * (state["stem"] + wear["position-sensor"])
    signals[1] = state["metered"] * valve["normal_flow"]
    signals[2] = (state["head"] - valve["upstream_loss"] * flow**2) * (1 + wear["pressure-sensor"])
    signals[3] = state["back"] + valve["downstream_loss"] * flow**2
    signals[4] = state["temperature"]
    signals[5] = _pv(valve, state) * valve["pv_scale"]
    signals[6] = now["feed"]
    signals[7] = 100 * state["command"]
    signals[8] = state["setpoint"] * valve["pv_scale"]
    signals[9] = state["automatic"]
    signals[10] = now["running"]
    signals[11] = state["stem"] > 1 - SWITCH_BAND
    signals[12] = state["stem"] < SWITCH_BAND


@compilable
def _step(
    valves: Rows[Valve],
    states: Rows[State],
    now: Rows[Conditions],
    wear: Rows[Wear],
    first: int,
    step: float,
) -> None:
    """Take one step of a loop. The first of a pair holds their controller and their process."""
    lead, process = valves[first], states[first]
    last = first + (lead["link"] != ALONE)
    _control(lead, process, now[first], step)
    if lead["link"] == CASCADE:
        _cascade(process, states[last], valves[last], now[last], step)
    elif lead["link"] == SPLIT:
        states[last]["command"] = process["command"]
    supplied = heat = 0.0
    for k in range(first + (lead["link"] == CASCADE), last + 1):
        share = _pass(valves[k], states[k], now[k], wear[k], process["inventory"], step)
        supplied += valves[k]["weight"] * share
        heat += valves[k]["weight"] * share * states[k]["temperature"]
    _respond(lead, process, now[first], supplied, heat, step)


@compiled
def advance(
    valves: Rows[Valve],
    states: Rows[State],
    conditions: Array,
    wear: Array,
    tick: float,
    signals: Array,
) -> None:
    """Run every loop through ticks of `tick` seconds, filling `signals[tick, valve, role]`."""
    steps = math.ceil(tick / LONGEST_STEP)
    for row in range(len(conditions)):
        now, worn = conditions[row], wear[row]
        for k in range(len(valves)):
            _prepare(valves[k], states[k], now[k], worn[k], tick)
        # Loops take turns, so the processor can work on one while it waits for another's divisions.
        for _ in range(steps):
            for k in range(len(valves)):
                if valves[k]["first"] == k:
                    _step(valves, states, now, worn, k, tick / steps)
        for k in range(len(valves)):
            _report(valves[k], states[k], now[k], worn[k], signals[row, k])


def at_rest(valves: Array) -> Array:
    """The states of loops at their normal operating point."""
    states = np.zeros(len(valves), dtype_of(State))
    travel = abs(valves["reverse"] - valves["normal_opening"])
    for name in ("diaphragm", "linkage", "stem", "plug"):
        states[name] = travel
    for name in ("command", "integral", "handed_over"):
        states[name] = valves["range_start"] + valves["range_span"] * travel
    states["pump"] = states["metered"] = 1
    states["inventory"] = valves["setpoint"]
    states["temperature"] = valves["temperature"]
    states["wall"] = 100 * valves["setpoint"]
    states["pipe"] = states["wall"][:, None]
    return states
