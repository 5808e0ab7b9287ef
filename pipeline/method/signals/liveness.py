"""Tells a tag that measures from one that is frozen, or that a historian has filled in."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Rows, Struct, attributes, inlined
from pipeline.method.signals import troubles
from pipeline.method.signals.layout import ABSENT, AT_STOP, OPENINGS, STEPPED, Layout, Tag
from pipeline.processor import chosen
from pipeline.roles import STROKE_ROLES

OVER_RANGE = 0.1  # of an instrument's span; transmitters read a little past their ends
IMPOSSIBLE = {"signal": 1000.0, "context": 1000.0}  # times a tag's size, beyond its history
STIRRED = {"position": 0.01, "flow": 0.03, "command": 0.01}  # of its size: a witness has moved
HEADER = 0.5  # of the typical flow: more than a header does to it within hours
UNSENT = 4 * HOUR  # for which a pressure or a temperature may stay within a gateway's deadband
CATCHING_UP = 12  # samples in which a valve and its smoothing follow the command's last move
FOLLOWED = 0.4  # the least share of flow that a sound valve gives for each share of travel


class Habits(Struct):
    stepped: bool
    compressed: bool
    leads: bool  # it is the command or, where there is none, the position
    floor: float
    ceiling: float
    least: float
    most: float
    stirred: float
    resolution: float
    longest_flat: int
    longest_line: int
    longest_unsent: int
    witness: int  # a command or position may rest; this slot shows whether it really does
    second: int  # for a position: the flow, which shows whether the stem or its reading stands
    gain: float  # the least change of that flow for a unit of command


class State(Struct):
    value: float
    flat: int  # samples for which it has stood still
    witness: float  # these two as they read when it last moved
    second: float
    smoothed: float
    second_smoothed: float
    stirred: bool
    outrun: bool
    line: int  # steps along one straight line
    anchor: float  # where that began,
    age: int  # how many samples ago,
    slopes: Annotated[Array, float, 2]  # and the least and the most that it can rise in a sample


def settings(layouts: Sequence[Layout]) -> Rows[Habits]:
    return Habits.rows(_tag(layout, tag) for layout in layouts for tag in layout.tags)


def _possible(tag: Tag) -> tuple[float, float]:
    """Return the values beyond which a reading is a code, such as -9999, and no measurement."""
    if tag.low is not None and tag.high is not None:
        margin = OVER_RANGE * (tag.high - tag.low)
        return tag.low - margin, tag.high + margin
    size = max(abs(tag.least), abs(tag.most))
    if tag.role in OPENINGS and size:
        size = max(size, tag.travel[1]) / 10
    elif tag.role == "pv":
        size = max(size, 6 * (tag.most - tag.least))  # its scale may have its zero nearby
    reach = IMPOSSIBLE.get(tag.role, 8.0) * size if tag.most > tag.least else np.inf
    if tag.role in OPENINGS and size:
        return min(tag.least - reach, tag.travel[0] - OVER_RANGE * tag.span), tag.most + 3 * reach
    return tag.least - reach, tag.most + 3 * reach


def _tag(layout: Layout, tag: Tag) -> dict[str, Any]:
    floor, ceiling = _possible(tag)
    witness = second = ABSENT
    leads = tag.role == "command" or (tag.role == "position" and layout.slot("command") == ABSENT)
    least, most, stirred, gain = tag.least, tag.most, 0.0, 0.0
    if tag.role in OPENINGS:
        least, most = tag.travel[0] + AT_STOP * tag.span, tag.travel[1] - AT_STOP * tag.span
        behind = ("position", "flow") if tag.role == "command" else ("flow",)
        witness = layout.slot(*behind) if leads else layout.slot("command")
    if witness != ABSENT:
        beside = layout.tags[witness]
        stirred = max(STIRRED[beside.role] * beside.size, 2 * beside.noise, 2 * beside.resolution)
        if leads and tag.role == "position":
            stirred = max(stirred, HEADER * beside.typical)  # no controller need keep it moving
        if not leads and (second := layout.slot("flow")) != ABSENT:
            gain = layout.action.opens * FOLLOWED * layout.tags[second].typical / beside.span
    return {
        **attributes(tag),
        "stepped": tag.role in STEPPED,
        "compressed": tag.compressed,
        "leads": leads,
        "longest_unsent": 0 if tag.role in STROKE_ROLES else UNSENT // layout.period,
        "floor": floor,
        "ceiling": ceiling,
        "least": least,
        "most": most,
        "stirred": stirred,
        "witness": witness,
        "second": second,
        "gain": gain,
    }


@inlined
def follow(tag: Habits, state: State, value: float, witness: float, second: float) -> None:
    """Take a tag's next good reading, with those of its witnesses."""
    same = value == state.value
    if tag.longest_line:
        follow_line(state, value, tag.resolution)
    state.flat, state.value = (state.flat + 1) * same, value
    if tag.witness == ABSENT:
        return
    # What the witnesses did along with the tag must not trail on into its rest.
    gain = chosen(tag.leads | same, 0.5, 1.0)
    if np.isfinite(witness):
        state.smoothed += gain * (witness - state.smoothed)
    if np.isfinite(second):
        state.second_smoothed += gain * (second - state.second_smoothed)
    steady = max(state.flat, state.age * tag.leads) >= (CATCHING_UP if tag.leads else 1)
    state.witness = chosen(steady, state.witness, state.smoothed)
    state.second = chosen(steady, state.second, state.second_smoothed)
    state.stirred, state.outrun = state.stirred & steady, state.outrun & steady
    moved = state.smoothed - state.witness
    if abs(moved) > tag.stirred:
        state.stirred = True
        if tag.gain:
            # A flow that goes where the command sends it has a moving stem behind it.
            share = (state.second_smoothed - state.second) / (tag.gain * moved)
            far = abs(moved) > 5 * tag.stirred
            state.outrun = share > 1 or (state.outrun and not far)


@inlined
def follow_line(state: State, value: float, resolution: float) -> None:
    """Count the steps for which a tag has kept to one line, but for rounding, and to one way."""
    step, age, anchor = value - state.value, state.age + 1, state.anchor
    slack, moves = max(resolution, 1e-6 * abs(value)), step != 0
    least, most, line = state.slopes[0], state.slopes[1], state.line
    slack = chosen(moves, slack, np.inf)  # rounding may have held it
    least = max(least, (value - anchor - slack) * (1 / age))
    most = min(most, (value - anchor + slack) * (1 / age))
    ends = (least > most) | (step * (state.value - anchor) < 0)
    state.line, state.age = (line + moves) * (not ends), age * (not ends)
    state.anchor = chosen(ends, value, anchor)
    state.slopes[0], state.slopes[1] = chosen(ends, -np.inf, least), chosen(ends, np.inf, most)


@inlined
def is_still(tag: Habits, state: State) -> bool:
    """Say whether a tag has been flat or straight for longer than a measurement can be."""
    return bool(0 < tag.longest_flat < state.flat or _is_straight(tag, state))


@inlined
def _is_straight(tag: Habits, state: State) -> bool:
    """Rounding turns a gentle line into a few long steps."""
    rounded = state.age > tag.longest_line + tag.longest_flat and state.line > 1
    return bool(tag.longest_line and (rounded or state.line > tag.longest_line))


@inlined
def trouble_of(tag: Habits, state: State, all_still: bool, sparse: bool) -> int:
    """`all_still` says that none of the valve's tags is alive, so that none vouches for another."""
    if state.outrun:
        return troubles.FROZEN
    if not is_still(tag, state):
        return troubles.NONE
    # A historian stores so little of a seized stem that its noise is joined by long, level lines.
    level = tag.compressed and not tag.leads and abs(state.value - state.anchor) < tag.stirred
    if _is_straight(tag, state) and state.flat <= tag.longest_flat and not level:
        # A controller draws a straight line too, while its valve stands and its error is steady.
        winding = tag.leads and not (all_still or state.stirred)
        return troubles.NONE if winding else troubles.BRIDGED
    if all_still:
        return troubles.FROZEN
    if sparse and state.flat < tag.longest_unsent:
        return troubles.NONE
    if not tag.least < state.value < tag.most:
        return troubles.NONE  # pegged at the end of its range, which is evidence
    if tag.witness == ABSENT:
        return troubles.NONE if tag.leads else troubles.FROZEN
    # A flat command is frozen if the valve moves. A flat position under it is stuck, or at rest.
    return troubles.FROZEN if tag.leads and state.stirred else troubles.NONE
