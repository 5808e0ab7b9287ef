"""Decides whether a sample can be judged at all: is the unit running, and are the tags alive?"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.align.grid import FROZEN, SILENT, Samples
from pipeline.align.layout import ABSENT, STEPPED, Layout, Tag
from pipeline.clock import MINUTE, SECOND
from pipeline.compiled import Array, Record, attributes, fields, inlined, kernel, offsets, records
from pipeline.status import HEALTHY, OFF, WARMING_UP

MOST_MODES = 8
NO_FLOW = 0.05  # of the typical flow
NO_HEAD = 0.15  # of the typical pressure drop
COLLAPSE = 4 * SECOND  # no pump runs down this fast
OVER_RANGE = 0.1  # of an instrument's span; transmitters read a little past their ends
# The usual steps by which a witness must move: a smoothed position, a flow, and a command.
STIRRED = {"position": 1.25, "flow": 6.0, "command": 0.0}
CATCHING_UP = 12  # samples in which a valve and its smoothing follow the command's last move
IMPOSSIBLE = {"signal": 1000.0, "context": 1000.0}  # times a tag's size, beyond its history
WHOLE_VALVE = -2  # in place of a tag's slot: all of them were silent
_ROLES = ("command", "position", "flow", "inlet_pressure", "outlet_pressure", "setpoint")

VALVE = fields(
    **dict.fromkeys((*_ROLES, "mode", "running"), int),
    first_tag=int,
    tags=int,
    period=int,
    patience=int,
    warm_up=int,
    opens=int,
    winds_up=bool,
    follows=int,
    travel=float,
    shut=float,
    auto=(float, MOST_MODES),
)
VALVE_STATE = fields(
    **dict.fromkeys(("started", "flowing", "fighting", "collapsed"), bool),
    time=int,
    warming=int,
    flowing_command=float,
    pressed=int,  # when the pressure drop was last near its usual value
)
TAG = fields(
    stepped=bool,
    floor=float,
    ceiling=float,
    least=float,
    most=float,
    typical=float,
    stirred=float,
    longest_flat=int,
    witness=int,
)
TAG_STATE = fields(value=float, flat=int, witness=float, smoothed=float, stirred=bool, missing=int)


class Screened(NamedTuple):
    status: Array  # OFF, WARMING_UP, or HEALTHY where nothing stands in the way
    trouble: Array  # the slot of a tag that has been missing for too long, or ABSENT
    since: Array  # when it went missing


class Screen:
    def __init__(self, layouts: Sequence[Layout]) -> None:
        first_tag = offsets(len(layout.tags) for layout in layouts)
        self.valves = records(VALVE, map(_valve, layouts, first_tag))
        self.tags = records(TAG, (_tag(layout, tag) for layout in layouts for tag in layout.tags))
        self.valve_state = np.zeros(len(self.valves), VALVE_STATE)
        self.tag_state = np.zeros(len(self.tags), TAG_STATE)

    def screen(self, samples: Samples) -> Screened:
        """Mark frozen and impossible values as missing, in place."""
        out = Screened(*np.empty((3, len(samples.time)), np.int64))
        _screen(self.valves, self.tags, self.valve_state, self.tag_state, samples, out)
        return out


def _valve(layout: Layout, first_tag: int) -> dict[str, Any]:
    opening = layout.tags[layout.slot("command", "position")]
    low, high = opening.travel
    return {
        **{role: layout.slot(role) for role in (*_ROLES, "mode", "running")},
        "first_tag": first_tag,
        "tags": len(layout.tags),
        "period": layout.period,
        "patience": max(5 * MINUTE // layout.period, 5),
        "warm_up": max(10 * MINUTE // layout.period, 5),
        "opens": layout.shutdown.opens,
        # Pressures show stopped pumps directly.
        "winds_up": layout.shutdown.winds_up
        and len(layout.slots("inlet_pressure", "outlet_pressure")) < 2,
        "follows": layout.shutdown.follows,
        "travel": high - low,
        "shut": low + 0.02 * (high - low) if opening.typical > low + 0.1 * (high - low) else SILENT,
        "auto": ((*layout.auto,) + (np.nan,) * MOST_MODES)[:MOST_MODES],
    }


def _possible(tag: Tag) -> tuple[float, float]:
    """Return the values beyond which a reading is a code, such as -9999, and no measurement."""
    if tag.low is not None and tag.high is not None:
        margin = OVER_RANGE * (tag.high - tag.low)
        return tag.low - margin, tag.high + margin
    size = max(abs(tag.least), abs(tag.most))
    if tag.role in ("command", "position") and size:
        size = max(size, tag.travel[1]) / 10
    reach = IMPOSSIBLE.get(tag.role, 8.0) * size if tag.most > tag.least else np.inf
    return tag.least - reach, tag.most + 3 * reach


def _tag(layout: Layout, tag: Tag) -> dict[str, Any]:
    floor, ceiling = _possible(tag)
    # A command or position may rest. Its witness is the tag that shows whether it really does.
    witness = {"command": layout.slot("position", "flow"), "position": layout.slot("command")}
    beside = layout.tags[witness.get(tag.role, ABSENT)]
    least, most = tag.travel if tag.role in witness else (tag.least, tag.most)
    return {
        **attributes(tag),
        "stepped": tag.role in STEPPED,
        "floor": floor,
        "ceiling": ceiling,
        "stirred": STIRRED.get(beside.role, 0.0) * max(beside.noise, beside.resolution),
        "least": least + 0.01 * (most - least) if tag.role in witness else least,
        "most": most - 0.01 * (most - least) if tag.role in witness else most,
        "witness": witness.get(tag.role, ABSENT),
    }


@kernel
def _screen(
    valves: Array,
    all_tags: Array,
    valve_states: Array,
    tag_states: Array,
    samples: Samples,
    out: Screened,
) -> None:
    for index in range(len(samples.time)):
        valve, state = valves[samples.valve[index]], valve_states[samples.valve[index]]
        first, cell, time = valve["first_tag"], samples.cell[index], samples.time[index]
        all_flat = True  # even a tag that looks pegged is then frozen
        for slot in range(valve["tags"]):
            tag, value = all_tags[first + slot], samples.values[cell + slot]
            if not tag["stepped"]:
                if value != SILENT and not tag["floor"] <= value <= tag["ceiling"]:
                    samples.values[cell + slot] = np.nan
                at_stop = slot == valve["command"] and not tag["least"] < value < tag["most"]
                all_flat &= tag_states[first + slot]["flat"] > tag["longest_flat"] and not at_stop
        off = _stopped(valve, state, all_tags, samples.values, cell, time)

        trouble, since = ABSENT, time
        for slot in range(valve["tags"]):
            tag, seen = all_tags[first + slot], tag_states[first + slot]
            if tag["stepped"]:
                continue
            value = samples.values[cell + slot]
            witness = samples.values[cell + max(tag["witness"], 0)]
            if np.isfinite(witness):
                smooth = slot == valve["command"] and state["started"]
                seen["smoothed"] = (witness + 3 * seen["smoothed"]) / 4 if smooth else witness
            if off or value != seen["value"]:
                seen["value"], seen["flat"] = value, 0
                seen["witness"], seen["stirred"] = seen["smoothed"], False
            else:
                seen["flat"] += 1
                if slot == valve["command"] and seen["flat"] < CATCHING_UP:
                    seen["witness"] = seen["smoothed"]
                seen["stirred"] |= abs(seen["smoothed"] - seen["witness"]) > tag["stirred"]
                if _frozen(tag, seen, slot == valve["command"], all_flat and valve["tags"] > 1):
                    value = FROZEN
            samples.values[cell + slot] = value
            seen["missing"] = 0 if off or np.isfinite(value) else seen["missing"] + 1
            if seen["missing"] > valve["patience"] and trouble == ABSENT:
                samples_ago = seen["flat"] if value == FROZEN else seen["missing"]
                trouble, since = slot, time - samples_ago * valve["period"]

        # A silence that began while the unit was down is part of the shutdown.
        silence = time - state["time"] if state["started"] else 0
        if silence > valve["patience"] * valve["period"] and state["warming"] == 0:
            trouble, since = WHOLE_VALVE, state["time"]
        state["started"], state["time"] = True, time

        # The plant needs as long to settle as it was stopped, up to a limit.
        status = OFF if off else WARMING_UP if state["warming"] else HEALTHY
        state["warming"] = min(max(state["warming"] + (1 if off else -1), 0), valve["warm_up"])
        out.status[index], out.trouble[index], out.since[index] = status, trouble, since


@inlined
def _frozen(tag: Record, seen: Record, is_command: bool, all_flat: bool) -> bool:
    if not 0 < tag["longest_flat"] < seen["flat"]:
        return False
    if not (all_flat or tag["least"] < seen["value"] < tag["most"]):
        return False  # pegged at the end of its range, which is evidence
    if tag["witness"] == ABSENT:
        return not is_command
    # A flat command is frozen if the valve moves. A flat position under a moving command is stuck.
    return bool(seen["stirred"] == is_command)


@inlined
def _stopped(
    valve: Record, state: Record, tags: Array, values: Array, cell: int, time: int
) -> bool:
    """Say whether the loop is in manual or the unit is down."""
    if valve["mode"] != ABSENT and np.isfinite(values[cell + valve["mode"]]):
        automatic = False
        for mode in range(MOST_MODES):
            automatic |= values[cell + valve["mode"]] == valve["auto"][mode]
        if not automatic:
            return True
    if valve["running"] != ABSENT and np.isfinite(values[cell + valve["running"]]):
        return bool(values[cell + valve["running"]] == 0)
    if valve["opens"] == 0:
        # With no flow to go by, a valve that is told to shut, and does, is out of use.
        shut = valve["command"] != ABSENT
        for slot in (valve["command"], valve["position"]):
            shut &= slot == ABSENT or SILENT < values[cell + slot] <= valve["shut"]
        return bool(shut)

    first = valve["first_tag"]
    flow = values[cell + valve["flow"]]
    command = values[cell + valve["command"]] if valve["command"] != ABSENT else 0.0
    if _unpressed(valve, state, tags, values, cell, time):
        state["flowing"] = False
        return True
    if flow > NO_FLOW * tags[first + valve["flow"]]["typical"]:
        usual = tags[first + valve["command"]]["typical"] if valve["command"] != ABSENT else 0.0
        if np.isfinite(command):
            state["flowing_command"] = command
            state["fighting"] = valve["opens"] * (command - usual) > 0.25 * valve["travel"]
        state["flowing"] = True
        return False
    if not np.isfinite(flow):
        return not state["flowing"] and state["warming"] > 0
    state["flowing"] = False

    # No flow. That is a fault only if the loop calls for flow.
    if valve["setpoint"] != ABSENT:
        usual = tags[first + valve["setpoint"]]["typical"]
        if abs(values[cell + valve["setpoint"]]) < NO_FLOW * usual:
            return True
    if state["collapsed"] and valve["opens"] * (command - state["flowing_command"]) >= 0:
        return False
    if valve["command"] == ABSENT:
        return True
    usual = tags[first + valve["command"]]["typical"]
    if valve["winds_up"]:
        # Such stops are this plant's habit, but in them the stem goes where it is told.
        stem = valve["position"]
        moved = values[cell + stem] - tags[first + stem]["typical"] if stem != ABSENT else np.nan
        if not -np.inf < moved * valve["follows"] * valve["opens"] < 0:
            return True
    opened = valve["opens"] * (command - state["flowing_command"]) > 0.03 * valve["travel"]
    beyond_usual = valve["opens"] * (command - usual) > 0.03 * valve["travel"]
    return not (beyond_usual and (opened or state["fighting"]))


@inlined
def _unpressed(
    valve: Record, state: Record, tags: Array, values: Array, cell: int, time: int
) -> bool:
    """Say whether the pumps have stopped, as opposed to the supply collapsing in a live plant."""
    inlet, outlet, first = valve["inlet_pressure"], valve["outlet_pressure"], valve["first_tag"]
    if inlet == ABSENT or outlet == ABSENT:
        return False
    usual = tags[first + inlet]["typical"] - tags[first + outlet]["typical"]
    drop = values[cell + inlet] - values[cell + outlet]
    if usual <= 0 or not np.isfinite(drop):
        return False
    if drop > NO_HEAD * usual:
        state["collapsed"] = False
        if drop > 0.7 * usual:
            state["pressed"] = time
        return False
    sudden = state["collapsed"] or time - state["pressed"] <= COLLAPSE
    state["collapsed"] = sudden and values[cell + outlet] > 0.7 * tags[first + outlet]["typical"]
    slack = values[cell + valve["flow"]] < 0.5 * tags[first + valve["flow"]]["typical"]
    return bool(slack and not state["collapsed"])
