"""Turns readings into samples: a value for each of a valve's tags, once a period.

A sample is given out as soon as every tag's value is known, or known to be missing. An
interpolated value needs the next reading, so a sample bears both its own time and that of the
reading that decided it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.align.layout import STEPPED, Layout
from pipeline.align.routing import Readings
from pipeline.compiled import Array, Record, fields, inlined, kernel, offsets, records

# What stands in a sample in place of a missing value. NaN is a reading of bad quality.
SILENT = -np.inf
FROZEN = np.inf

FOREVER = 2**62
MOST_CELLS = 1 << 16  # in one batch of samples, so that later steps work within the cache

VALVE = fields(period=int, silence=int, first_tag=int, tags=int, ring=int, depth=int)
VALVE_STATE = fields(started=bool, clock=int, due=int, head=int, late=int, repeated=int)
TAG = fields(valve=int, hold=bool, max_gap=int)
TAG_STATE = fields(seen=bool, time=int, value=float)


class Samples(NamedTuple):
    """Samples of any valves, in the order in which they were decided."""

    valve: Array
    time: Array
    decided: Array
    cell: Array  # where each sample's values start
    values: Array


class Grid:
    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.first_tag = offsets(len(layout.tags) for layout in layouts)
        depths = [2 * layout.max_gap // layout.period + 3 for layout in layouts]
        self.first_cell = offsets(np.diff(self.first_tag) * depths)
        self.valves = records(
            VALVE,
            (
                {
                    "period": layout.period,
                    "silence": layout.silence,
                    "first_tag": self.first_tag[index],
                    "tags": len(layout.tags),
                    "ring": self.first_cell[index],
                    "depth": depths[index],
                }
                for index, layout in enumerate(layouts)
            ),
        )
        self.tags = records(
            TAG,
            (
                {
                    "valve": index,
                    "hold": tag.hold,
                    "max_gap": FOREVER
                    if tag.hold and tag.role in STEPPED
                    else min(tag.max_gap, layout.max_gap),
                }
                for index, layout in enumerate(layouts)
                for tag in layout.tags
            ),
        )
        self.valve_state = np.zeros(len(self.valves), VALVE_STATE)
        self.tag_state = np.zeros(len(self.tags), TAG_STATE)
        self.waiting = np.zeros(self.first_cell[-1])  # a ring of undecided samples for each valve
        self._burst = int(np.diff(self.first_cell).max())  # the most that one reading releases

    def align(self, readings: Readings) -> Iterator[Samples]:
        """Take readings in order of time within each valve; count and drop any that are not."""
        done = 0
        while done < len(readings.time):
            room = min(2 * len(readings.time), MOST_CELLS) + self._burst
            valve, time, decided, cell = np.empty((4, room), np.int64)
            out = Samples(valve, time, decided, cell, np.empty(room))
            state = self.valve_state, self.tag_state, self.waiting
            done, count, cells = _align(
                self.valves, self.tags, *state, *readings, done, room - self._burst, out
            )
            if count:
                heads = valve[:count], time[:count], decided[:count], cell[:count]
                yield Samples(*heads, out.values[:cells])


@kernel
def _align(
    valves: Array,
    tags: Array,
    valve_states: Array,
    tag_states: Array,
    waiting: Array,
    channels: Array,
    times: Array,
    values: Array,
    start: int,
    room: int,
    out: Samples,
) -> tuple[int, int, int]:
    count = cells = 0
    for index in range(start, len(times)):
        if cells > room:
            return index, count, cells
        channel, time = channels[index], times[index]
        tag, last = tags[channel], tag_states[channel]
        valve, state = valves[tag["valve"]], valve_states[tag["valve"]]
        first, width, period = valve["first_tag"], valve["tags"], valve["period"]
        if last["seen"] and time == last["time"]:
            state["repeated"] += 1
            continue
        if state["started"] and time < state["clock"]:
            state["late"] += 1
            continue

        # After a silence of the whole valve, give out what waited and start a new grid.
        resumes = not state["started"] or time - state["clock"] > valve["silence"]
        for restart in range(0 if resumes else 1, 2):
            if restart:
                if resumes:
                    state["started"], state["due"] = True, time
                state["clock"] = time
                at, row = state["due"], state["head"]
                if last["seen"] and last["time"] >= at:
                    filled = (last["time"] - at) // period + 1
                    at, row = at + filled * period, (row + filled) % valve["depth"]
                while at <= time:
                    cell = valve["ring"] + row * width + channel - first
                    waiting[cell] = _between(tag, last, at, time, values[index])
                    at, row = at + period, row + 1 if row + 1 < valve["depth"] else 0
                last["seen"], last["time"], last["value"] = True, time, values[index]

            while state["started"] and state["due"] <= state["clock"]:
                due, known = state["due"], 0
                for slot in range(width - 1, -1, -1):
                    other, latest = tags[first + slot], tag_states[first + slot]
                    if latest["seen"] and latest["time"] >= due:
                        value = waiting[valve["ring"] + state["head"] * width + slot]
                    elif time > due and not (restart and _awaited(other, latest, time)):
                        value = _held(other, latest, due)
                    else:
                        break
                    out.values[cells + slot] = value
                    known += 1
                if known < width:
                    break
                out.valve[count], out.cell[count] = tag["valve"], cells
                out.time[count], out.decided[count] = due, time
                count, cells = count + 1, cells + width
                state["due"] += period
                state["head"] = state["head"] + 1 if state["head"] + 1 < valve["depth"] else 0
    return len(times), count, cells


@inlined
def _awaited(tag: Record, last: Record, now: int) -> bool:
    """Say whether the tag's next reading could still be interpolated back to its last."""
    usable = last["seen"] and not tag["hold"] and not np.isnan(last["value"])
    return bool(usable and now - last["time"] <= tag["max_gap"])


@inlined
def _held(tag: Record, last: Record, at: int) -> float:
    if last["seen"] and np.isnan(last["value"]):
        return np.nan
    if last["seen"] and tag["hold"] and at - last["time"] <= tag["max_gap"]:
        return float(last["value"])
    return SILENT


@inlined
def _between(tag: Record, last: Record, at: int, time: int, value: float) -> float:
    if at == time:
        return value
    if not _awaited(tag, last, time):
        return _held(tag, last, at)
    share = (at - last["time"]) / (time - last["time"])
    return float(last["value"] + share * (value - last["value"]))
