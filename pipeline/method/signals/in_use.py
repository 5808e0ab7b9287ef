"""Decides whether a loop is in use. It is, unless its tags give evidence that it is not."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from pipeline.clock import DAY
from pipeline.compiled import Array, Rows, Struct, inlined, unsigned
from pipeline.method.signals.layout import ABSENT, ASIDE, NEAR_STOP, Layout

# From the weakest reason not to judge to the strongest. A relation says which it can work through.
IN_USE, UNFED, MANUAL, DOWN = range(4)

MOST_MODES = 16
NO_FLOW = 0.05  # of the typical flow
NO_HEAD = 0.15  # of the typical pressure drop
BLED = 0.5  # of the typical outlet pressure: below it, the line behind the valve is dead too
WIDE_OPEN = 0.9  # of travel
LONGEST_STOP = 3 * DAY  # a long weekend; no history excuses a longer one
_ROLES = ("position", "flow", "inlet_pressure", "outlet_pressure", "mode", "running")


class Valve(Struct):
    position: int
    flow: int
    inlet_pressure: int
    outlet_pressure: int
    mode: int
    running: int
    opening: int
    longest_stop: int
    shut: float
    stroke: float
    seat: float
    lift: float
    usual_flow: float
    usual_drop: float
    usual_outlet: float
    modes: Annotated[Array, float, MOST_MODES]
    listed_are_manual: bool


class State(Struct):
    stopped: int  # since when it is wide open with no flow


def settings(layouts: Sequence[Layout]) -> Rows[Valve]:
    return Valve.rows(map(_valve, layouts))


def _valve(layout: Layout) -> dict[str, Any]:
    slots = {role: layout.slot(role) for role in _ROLES}
    usual = {role: layout.tags[s].typical if s != ABSENT else np.nan for role, s in slots.items()}
    opening = layout.slot("command", "position")
    shut, full = layout.ends(opening) if opening != ABSENT else (0.0, 1.0)
    seat, lifted = layout.ends(slots["position"]) if slots["position"] != ABSENT else (0.0, 1.0)
    return {
        **slots,
        "seat": seat,
        "lift": lifted - seat,
        "opening": opening,
        "shut": shut,
        "stroke": full - shut,
        "usual_flow": usual["flow"],
        "usual_drop": usual["inlet_pressure"] - usual["outlet_pressure"],
        "usual_outlet": usual["outlet_pressure"],
        "longest_stop": min(2 * layout.action.longest_stop, LONGEST_STOP),
        "modes": ((layout.manual or layout.auto) + (np.nan,) * MOST_MODES)[:MOST_MODES],
        "listed_are_manual": bool(layout.manual),
    }


@inlined
def reading(values: Array, cell: int, slot: int) -> float:
    """Return a tag's value in a sample, or NaN if it is missing or the valve has no such tag."""
    value = np.nan if slot == ABSENT else float(values[unsigned(cell + slot)])
    return value if np.isfinite(value) else np.nan


@inlined
def openness(valve: Valve, values: Array, cell: int) -> float:
    """How far the valve is told to open, from 0 to 1."""
    return float((reading(values, cell, valve.opening) - valve.shut) / valve.stroke)


@inlined
def is_throttling(valve: Valve, values: Array, cell: int) -> bool:
    """Say whether the command, and the stem too if it is seen, are off their stops.

    A stem that stays far from both, whatever its command, was not stopped by its plant.
    """
    stem = abs((reading(values, cell, valve.position) - valve.seat) / valve.lift - 0.5)
    told = abs(openness(valve, values, cell) - 0.5)
    return stem < 0.5 - ASIDE or not (told > 0.5 - NEAR_STOP or stem > 0.5 - NEAR_STOP)


@inlined
def use_of(valve: Valve, state: State, values: Array, cell: int, time: int, usual: bool) -> int:
    """`usual` says that the valve has tags besides its flow, which all read as they do in use."""
    running = reading(values, cell, valve.running)
    if running == 0:
        return DOWN
    use = _inferred(valve, state, values, cell, time, usual) if np.isnan(running) else IN_USE
    return max(MANUAL, use) if is_manual(valve, values, cell) else use


@inlined
def is_manual(valve: Valve, values: Array, cell: int) -> bool:
    mode, listed = reading(values, cell, valve.mode), False
    if np.isnan(mode):
        return False
    for place in range(MOST_MODES):
        listed |= mode == valve.modes[place]
    return bool(listed == valve.listed_are_manual)


@inlined
def _inferred(valve: Valve, state: State, values: Array, cell: int, time: int, usual: bool) -> int:
    """With no `running` tag, read a shutdown from the flow and the pressures."""
    flow = reading(values, cell, valve.flow) / valve.usual_flow
    if not np.isfinite(flow):
        return IN_USE  # and a meter that is missing has its own alarm
    if valve.opening == ABSENT:
        return DOWN if abs(flow) < NO_FLOW and not usual else IN_USE

    opened = openness(valve, values, cell)
    outlet = reading(values, cell, valve.outlet_pressure)
    drop = reading(values, cell, valve.inlet_pressure) - outlet
    if valve.usual_drop > 0 and np.isfinite(drop):
        # No head is a lost supply while the plant behind is live and the loop calls for flow.
        idle = opened < NEAR_STOP or outlet < BLED * valve.usual_outlet
        if drop < NO_HEAD * valve.usual_drop and flow < 0.5 and idle:
            return DOWN
        if drop > NO_HEAD * valve.usual_drop:
            state.stopped = 0
            return IN_USE

    # Some plants stop the pump and leave the controller to wind up, and their history shows it.
    if not (flow < NO_FLOW and (opened > WIDE_OPEN or state.stopped)):
        state.stopped = 0
        return IN_USE
    state.stopped = state.stopped or time
    return UNFED if time - state.stopped < valve.longest_stop else IN_USE
