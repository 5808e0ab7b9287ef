"""Keeps the valves of a cohort in step, so that their events do not depend on how readings came.

Valves that witness each other are judged in order of time, and at one time in order of channel.
"""

import numpy as np

from pipeline.clock import FOREVER
from pipeline.compiled import Array, compiled, inlined, kernel, unsigned
from pipeline.method.signals.routing import NO_READINGS, Readings

MOST_WAITING = 1_000_000  # readings
FEW = 128  # rows of one time, which are sorted by insertion


class InStep:
    """Holds a reading until the other valves of its cohort have reached its time.

    A valve that has once been overtaken is not waited for until it has caught up.
    """

    def __init__(self, cohort: Array, valve_of: Array) -> None:
        """`cohort` numbers each valve's cohort, and `valve_of` each channel's valve."""
        self._cohort, self._valve_of = cohort, valve_of
        self.waiting = NO_READINGS
        self.given = np.full(cohort.max() + 1, -FOREVER)  # each cohort's latest time to be let go

    def push(self, readings: Readings, newest: Array, reached: Array) -> Readings:
        """Each valve has had readings of its `newest` time, and has no more up to `reached`."""
        if len(self.waiting.time) > MOST_WAITING:
            until = self.given.copy()
            np.maximum.at(until, self._cohort, reached)
        else:
            until, awaited = np.full(len(self.given), FOREVER), newest >= self.given[self._cohort]
            np.minimum.at(until, self._cohort[awaited], reached[awaited])
        return self._give(np.maximum(until, self.given), readings)

    def overtake(self, cohorts: Array | bool = True) -> Readings:
        """Stop waiting in the marked cohorts, or in all."""
        return self._give(np.where(cohorts, FOREVER, self.given))

    def held_up(self) -> Array:
        """Mark the cohorts that have readings waiting."""
        marked = np.zeros(len(self.given), bool)
        marked[self._cohort[self._valve_of[self.waiting.channel]]] = True
        return marked

    def _give(self, until: Array, new: Readings = NO_READINGS) -> Readings:
        if not (len(self.waiting.time) or len(new.time)):
            return NO_READINGS
        arrays = self._valve_of, self._cohort, until, self.given
        due, self.waiting = _sorted_until(self.waiting, new, *arrays)
        return due


@compiled
def _sorted_until(
    old: Readings, new: Readings, valve_of: Array, cohort: Array, until: Array, given: Array
) -> tuple[Readings, Readings]:
    """Give the readings that are due, cohort by cohort, and the rest. It sorts whole rows: the
    neighbouring readings of one valve and time, whose places count on from `old` to `new`."""
    size, rows = 0, 0
    starts = np.empty(len(old.time) + len(new.time) + 1, np.int64)
    times, valves = np.empty_like(starts), np.empty_like(starts)
    ends = np.zeros(len(until) + 2, np.int64)  # what must wait is a last cohort
    for part in (old, new):
        last_valve, last_time = -1, 0
        for index in range(len(part.time)):
            valve, time = valve_of[unsigned(part.channel[index])], part.time[index]
            if valve != last_valve or time != last_time:
                starts[rows], times[rows], valves[rows] = size + index, time, valve
                ends[1 + (cohort[valve] if time <= until[cohort[valve]] else len(until))] += 1
                rows, last_valve, last_time = rows + 1, valve, time
        size += len(part.time)
    starts[rows], ends = size, np.cumsum(ends)
    order = np.empty(rows, np.int64)
    for row in range(rows):
        number = cohort[valves[row]]
        number = number if times[row] <= until[number] else len(until)
        order[ends[number]] = row
        ends[number] += 1

    first = 0
    for number in range(len(until)):
        if ends[number] > first:
            _sort(order[first : ends[number]], times, valves)
            first = ends[number]
            given[number] = max(given[number], times[order[first - 1]])
    due, rest = _copied(old, new, starts, order[:first]), _copied(old, new, starts, order[first:])
    _sort_tags(due, valve_of)
    return due, rest


@compiled
def _sort(rows: Array, times: Array, valves: Array) -> None:
    """Nearly always they are in order of time already, and few share a time."""
    if not _inserted(rows, times, valves):
        for key in (valves, times):
            order = np.argsort(key[rows], kind="mergesort")
            for at, row in enumerate(rows[order]):
                rows[at] = row


@kernel
def _inserted(rows: Array, times: Array, valves: Array) -> bool:
    """Sort by insertion, unless that proves slow."""
    for done in range(1, len(rows)):
        row, at = rows[done], done
        time, valve = times[row], valves[row]
        while at:
            other = unsigned(rows[unsigned(at - 1)])
            if times[other] < time or (times[other] == time and valves[other] <= valve):
                break
            rows[unsigned(at)], at = other, at - 1
        rows[at] = row
        if done - at > FEW:
            return False
    return True


@kernel
def _sort_tags(readings: Readings, valve_of: Array) -> None:
    channels, times, values = readings
    for done in range(1, len(times)):
        if channels[unsigned(done - 1)] < channels[unsigned(done)]:
            continue
        channel, value, at = channels[done], values[done], done
        while at and channels[at - 1] > channel and times[at - 1] == times[done]:
            if valve_of[channels[at - 1]] != valve_of[channel]:
                break
            channels[at], values[at], at = channels[at - 1], values[at - 1], at - 1
        channels[at], values[at] = channel, value


@compiled
def _copied(old: Readings, new: Readings, starts: Array, rows: Array) -> Readings:
    size = 0
    for row in rows:
        size += starts[row + 1] - starts[row]
    out, at = Readings(np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size)), 0
    for row in rows:
        if starts[row] < len(old.time):
            at = _copy(old, starts[row], starts[row + 1], out, at)
        else:
            at = _copy(new, starts[row] - len(old.time), starts[row + 1] - len(old.time), out, at)
    return out


@inlined
def _copy(readings: Readings, index: int, end: int, out: Readings, at: int) -> int:
    while index < end:  # a `for` would be vectorised, which costs more than so few need
        to, of = unsigned(at), unsigned(index)
        out.channel[to], out.time[to] = readings.channel[of], readings.time[of]
        out.value[to], at, index = readings.value[of], at + 1, index + 1
    return at
