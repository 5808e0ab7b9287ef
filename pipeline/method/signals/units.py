"""Notices a tag whose unit or range has been changed: it steps by a known ratio, unanswered."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pipeline.clock import MINUTE
from pipeline.compiled import Rows, Struct, attributes, inlined
from pipeline.method.signals.in_use import WIDE_OPEN
from pipeline.method.signals.layout import ABSENT, NEAR_STOP, Layout, Tag


class Conversion(NamedTuple):
    roles: tuple[str, ...]
    before: str
    after: str
    factor: float
    offset: float = 0.0

    def reverse(self) -> "Conversion":
        factor = 1 / self.factor
        return Conversion(self.roles, self.after, self.before, factor, -self.offset * factor)


_TRAVEL, _FLOW = ("command", "position"), ("flow", "pv")
_PRESSURE = ("inlet_pressure", "outlet_pressure", "pv")
_HEAT = ("temperature", "pv", "context")
_FORWARD = (
    Conversion((*_TRAVEL, "pv"), "percent", "0..1", 0.01),
    Conversion(_TRAVEL, "percent", "4..20 mA", 0.16, 4.0),
    Conversion(_TRAVEL, "percent", "0..10 V", 0.1),
    Conversion(_TRAVEL, "percent", "3..15 psi", 0.12, 3.0),
    Conversion(_FLOW, "an hourly rate", "a rate per second", 1 / 3600),
    Conversion(_FLOW, "an hourly rate", "a rate per minute", 1 / 60),
    Conversion(_FLOW, "an hourly rate", "a daily rate", 24.0),
    Conversion(_FLOW, "m³/h", "l/s", 1 / 3.6),
    Conversion(_FLOW, "m³/h", "l/min", 1000 / 60),
    Conversion(_FLOW, "m³/h", "gpm", 4.403),
    Conversion(_FLOW, "l/s", "gpm", 15.85),
    Conversion(_FLOW, "m³", "ft³", 35.31),
    Conversion(_FLOW, "m³", "barrels", 6.29),
    Conversion(_FLOW, "m³/h", "barrels a day", 150.96),
    Conversion(_FLOW, "kg", "lb", 2.2046),
    Conversion((*_FLOW, *_PRESSURE), "a unit", "its thousandth", 1000.0),
    Conversion(_PRESSURE, "bar", "psi", 14.504),
    Conversion(_PRESSURE, "bar", "kPa", 100.0),
    Conversion(_PRESSURE, "bar", "Pa", 1e5),
    Conversion(_PRESSURE, "MPa", "bar", 10.0),
    Conversion(_PRESSURE, "psi", "kPa", 6.895),
    Conversion(_HEAT, "°C", "°F", 1.8, 32.0),
    Conversion(_HEAT, "°C", "K", 1.0, 273.15),
)
# Valves and headers do halve a flow, so that is never put down to a unit.
CONVERSIONS = (*_FORWARD, *(one.reverse() for one in _FORWARD if one.after != "lb"))
_LINES = np.array([(one.factor, one.offset) for one in CONVERSIONS])
MATCH = 0.04  # of its typical value: how far a tag may truly move between two samples
LEAP = 0.4  # of its value: the least step of any conversion
UNHEARD_OF = 15  # times its usual step; a tag that often jumps can show only a vast ratio
VAST = 50.0
ANSWER = {"command": 0.05, "position": 0.05, "flow": 0.1, "pv": 0.1}  # of the witness's size
PROBATION = 5 * MINUTE  # or 8 samples, in which a real step of this size moves the rest of the loop


class Habits(Struct):
    conversions: int  # a bit for each that its role allows
    at_start: int  # and for each that can be told at the start of a feed, with no step to go by
    witness: int  # the slot of the tag that would answer a real step
    probation: int
    witness_zero: float  # what it reads when nothing flows, if either of the two is the flow
    least: float
    most: float
    typical: float
    noise: float
    answer: float
    witness_typical: float
    witness_range: float


class State(Struct):
    known: bool
    last: float  # its last two readings in the fitted unit
    prior: float
    conversion: int  # its place in CONVERSIONS plus 1, or 0 for none
    since: int
    witness: float  # before the step, and how far it may stray from that
    leeway: float


def settings(layouts: Sequence[Layout]) -> Rows[Habits]:
    return Habits.rows(_tag(layout, tag) for layout in layouts for tag in layout.tags)


def _tag(layout: Layout, tag: Tag) -> dict[str, Any]:
    others = ("flow", "pv") if tag.role in _TRAVEL else ("command", "position", "flow")
    witness = layout.slot(*(role for role in others if role != tag.role))
    beside = tag if witness == ABSENT else layout.tags[witness]
    allowed, plain = _conversions_of(tag.role, narrow=tag.span < 50)
    return {
        **attributes(tag),
        "conversions": allowed if tag.most > tag.least else 0,
        "at_start": plain,
        "witness": witness,
        "probation": max(PROBATION, 8 * layout.period),
        "answer": math.inf if witness == ABSENT else ANSWER[beside.role] * beside.size,
        "witness_zero": _zero(layout, tag, witness),
        "witness_typical": beside.typical,
        "witness_range": beside.most - beside.least,
    }


@cache
def _conversions_of(role: str, narrow: bool) -> tuple[int, int]:
    """Give the bits of those that a role allows, and of those that are plain."""
    return (
        sum((role in one.roles) << place for place, one in enumerate(CONVERSIONS)),
        sum(_is_plain(role, narrow, one) << place for place, one in enumerate(CONVERSIONS)),
    )


def _is_plain(role: str, narrow: bool, conversion: Conversion) -> bool:
    """Say whether a tag's usual value, so converted, is one that no change of load explains."""
    if role in _TRAVEL:
        wider = conversion.factor > 1
        return narrow if wider else conversion.offset != 0 or conversion.factor < 1 / VAST
    if role in _FLOW:
        return conversion.offset != 0 or conversion.factor > 3  # less may be a turndown
    return True


def _zero(layout: Layout, tag: Tag, witness: int) -> float:
    if witness == ABSENT or "flow" not in (tag.role, layout.tags[witness].role):
        return math.nan
    return layout.ends(witness)[0] if tag.role == "flow" else 0.0


def change_text(conversion: int) -> str:
    one = CONVERSIONS[conversion - 1]
    return f"it were now in {one.after} and not {one.before}"


@inlined
def is_rescaled(
    tag: Habits, state: State, witness: State, value: float, time: int, opened: float
) -> bool:
    """Take a tag's good reading. `witness` is its witness's state, or any if it has none.
    `opened` is how far the valve was last told to open, from 0 to 1, or NaN."""
    if state.conversion:
        line = _LINES[state.conversion - 1]
        restored = (value - line[1]) / line[0]
        # A valve that has shut, or a unit that has stopped, says nothing either way.
        holds = _outside(tag, restored) <= _outside(tag, value) or max(restored, value) < tag.least
        if time - state.since <= tag.probation:
            answered = witness.known and abs(witness.last - state.witness) > state.leeway
            holds &= not answered and _outside(tag, value) > 0 and value != 0
        # A controller that opens up for want of flow has a real loss to make good.
        if holds and not (
            opened > WIDE_OPEN and np.isfinite(tag.witness_zero) and restored > value
        ):
            return True
        state.conversion = 0
    elif (
        not tag.least <= value <= tag.most
        and not abs(opened - 0.5) > 0.5 - NEAR_STOP
        and _conversion(tag, state, value)
    ):
        state.conversion, state.since = _conversion(tag, state, value), time
        state.witness, state.leeway = witness.prior, tag.answer
        if np.isfinite(tag.witness_zero):  # near the seat, a small move is a large ratio
            reach = abs(witness.prior - tag.witness_zero) / 2
            state.leeway = min(tag.answer, reach - tag.answer / 10)
        if not state.known:
            state.witness = tag.witness_typical
            state.leeway = tag.answer + tag.witness_range / 2
        return True
    state.prior = state.last if state.known else value
    state.last, state.known = value, True
    return False


@inlined
def _outside(tag: Habits, value: float) -> float:
    return float(max(tag.least - value, value - tag.most, 0.0))


@inlined
def _conversion(tag: Habits, state: State, value: float) -> int:
    """Find the conversion that brings a reading nearest to the last, if any brings it near."""
    before, size = state.last if state.known else tag.typical, abs(tag.typical)
    step = abs(value - before)
    if (
        value == 0
        or _outside(tag, before) > LEAP * size
        or abs(before) < LEAP * size
        or step < LEAP * abs(before)
    ):
        return 0
    if state.known and abs(before - state.prior) > step / 2:
        return 0  # it is coming back from a spike
    best, nearest = 0, max(MATCH * size, min(4 * tag.noise, LEAP * size))
    if not state.known:
        nearest += (tag.most - tag.least) / 2
    for place in range(len(_LINES)):
        factor, offset = _LINES[place, 0], _LINES[place, 1]
        leap = step > UNHEARD_OF * tag.noise and (state.known or tag.at_start >> place & 1)
        apart = abs((value - offset) / factor - before)
        plain = leap or not 1 / VAST < factor < VAST
        plain &= _outside(tag, (value - offset) / factor) < _outside(tag, value)
        if tag.conversions >> place & 1 and plain and apart < nearest:
            best, nearest = place + 1, apart
    return best
