"""Turns readings into samples: a value for each of a valve's tags, once a period.

A sample is given out as soon as every tag's value is known, or known to be missing. An
interpolated value needs the next reading, so a sample bears both its own time and that of the
reading that decided it.

The grid adapts to two kinds of feed that the history did not show. One that has become slower
gets a longer period. One that sends only changes has its quiet tags held.

A witness only lends its last value to the samples that the valve's own readings make.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from pipeline.clock import FOREVER, HOUR, MINUTE
from pipeline.compiled import Array, Rows, Struct, inlined, kernel, offsets, unsigned
from pipeline.method.signals.layout import ABSENT, AT_STOP, OPENINGS, STEPPED, Layout, Tag
from pipeline.method.signals.routing import Readings
from pipeline.roles import STROKE_ROLES, WITNESS

SILENT = -np.inf  # stands in a sample for a missing value; NaN is a reading of bad quality

PEGGED_WAIT = 10 * MINUTE  # for the next reading of a compressed command that is at its stop
COMPRESSED_GAP = 9 * HOUR  # historians store a point at least every 8 hours
MOST_CELLS = 1 << 17  # in one batch of samples, so that later steps work within the cache

PACE_READINGS = 8  # of each tag, over which a slower feed must keep its pace to be believed
UNMOVED = 0.01  # of a tag's size: gateways' deadbands are smaller, compressed ramps larger
SPARSE, SPARSEST = 3, 32  # the tally from which a feed sends only changes, and its ceiling


class Valve(Struct):
    period: int
    silence: int
    first_tag: int
    tags: int
    own: int
    ring: int
    depth: int


class Clock(Struct):
    clock: int
    due: int
    head: int
    late: int
    repeated: int
    started: bool
    skipped: int  # periods between one sample and the next, on a feed that has become slower
    paced: int  # readings in a row that came more slowly than that,
    slowest: int  # and the periods that all of them skipped
    sparse: int  # tags that went quiet and came back all but unmoved, less signs to the contrary


class Channel(Struct):
    valve: int
    max_gap: int
    pegged_wait: int
    interval: int
    follows: int
    hold: bool
    stepped: bool
    nearest: bool
    polled: bool
    regular: bool  # a reading in each period is neither a held value nor a sign of a slower feed
    unmoved: float
    # Past which a compressed tag is pegged, and has nothing to send.
    stops: Annotated[Array, float, 2]


class Last(Struct):
    seen: bool
    time: int
    value: float


class Paced(Protocol):
    time: int  # of the last sample
    step: int  # from the one before


class Samples(NamedTuple):
    """Samples of any valves, in the order in which they were decided."""

    valve: Array
    time: Array
    decided: Array
    cell: Array  # where each sample's values start
    values: Array
    sparse: Array  # the feed sends only changes


class Grid:
    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.first_tag = offsets(len(layout.tags) for layout in layouts)
        depths = [2 * layout.max_gap // layout.period + 3 for layout in layouts]
        self.first_cell = offsets(np.diff(self.first_tag) * depths)
        self.valves = Valve.rows(
            (
                {
                    "period": layout.period,
                    "silence": layout.silence,
                    "first_tag": self.first_tag[index],
                    "tags": len(layout.tags),
                    "own": layout.own_tags,
                    "ring": self.first_cell[index],
                    "depth": depths[index],
                }
                for index, layout in enumerate(layouts)
            ),
        )
        self.tags = Channel.rows(
            (
                {
                    "valve": index,
                    "hold": tag.hold,
                    "polled": tag.polled,
                    "regular": not (tag.polled or 0 < 3 * tag.interval <= 2 * layout.period),
                    "follows": self.first_tag[index] + layout.slot("command")
                    if tag.compressed and tag.role == "position"
                    else ABSENT,
                    "interval": 0 if tag.compressed else tag.interval,
                    "stepped": tag.role in STEPPED,
                    "nearest": layout.in_rows and tag.role in STROKE_ROLES,
                    "unmoved": max(UNMOVED * tag.size, 2 * tag.resolution),
                    "stops": _stops(tag),
                    # Where a stem is compared with it, a slow start must not be missed.
                    "pegged_wait": FOREVER if layout.slots("position", "flow") else PEGGED_WAIT,
                    "max_gap": tag.max_gap
                    if tag.role == WITNESS
                    else FOREVER
                    if tag.hold and tag.role in STEPPED
                    else min(tag.max_gap, layout.max_gap),
                }
                for index, layout in enumerate(layouts)
                for tag in layout.tags
            ),
        )
        self.valve_state = Clock.zeros(len(self.valves))
        self.tag_state = Last.zeros(len(self.tags))
        self.waiting = np.zeros(self.first_cell[-1])  # a ring of undecided samples for each valve
        self._burst = int(np.diff(self.first_cell).max())  # the most that one reading releases

    def reached(self, valves: Array) -> Array:
        """Give the time up to which each valve's undecided samples hold values."""
        state = self.valve_state[valves]
        newest = np.maximum.reduceat(self.tag_state["time"], self.first_tag[:-1])[valves]
        furthest = state["clock"] + self.valves["silence"][valves] * (1 + state["skipped"])
        reached: Array = np.clip(newest, state["clock"], furthest)
        return reached

    def align(self, readings: Readings) -> Iterator[Samples]:
        """Take readings in order of time within each valve; count and drop any that are not."""
        done = 0
        while done < len(readings.time):
            room = min(2 * len(readings.time), MOST_CELLS) + self._burst
            valve, time, decided, cell = np.empty((4, room), np.int64)
            out = Samples(valve, time, decided, cell, np.empty(room), np.empty(room, bool))
            state = self.valve_state, self.tag_state, self.waiting
            done, count, cells = _align(
                self.valves, self.tags, *state, *readings, done, room - self._burst, out
            )
            if count:
                heads = valve[:count], time[:count], decided[:count], cell[:count]
                yield Samples(*heads, out.values[:cells], out.sparse[:count])


def _stops(tag: Tag) -> tuple[float, float]:
    if not tag.compressed:
        return -np.inf, np.inf
    if tag.role in OPENINGS:
        return tag.travel[0] + AT_STOP * tag.span, tag.travel[1] - AT_STOP * tag.span
    return UNMOVED * tag.typical if tag.role == "flow" else -np.inf, np.inf


@kernel
def _align(
    valves: Rows[Valve],
    tags: Rows[Channel],
    valve_states: Rows[Clock],
    tag_states: Rows[Last],
    waiting: Array,
    channels: Array,
    times: Array,
    values: Array,
    start: int,
    room: int,
    out: Samples,
) -> tuple[int, int, int]:
    count = cells = 0
    index = start - 1
    while (index := index + 1) < len(times):
        if cells > room:
            return index, count, cells
        channel, time = channels[index], times[index]
        tag, last = tags[channel], tag_states[channel]
        valve, state = valves[tag.valve], valve_states[tag.valve]
        first, width = valve.first_tag, valve.tags
        if channel == first and _is_next_row(
            valve, state, tags, tag_states, channels, times, index
        ):
            _take_row(valve, state, tag_states, values[index:], out.values[cells:])
            _give(valve, state, tag.valve, time, out, count, cells)
            index, count, cells = index + width - 1, count + 1, cells + width
            continue
        own, skipped, resumes = channel - first < valve.own, state.skipped, False
        if not own:
            if last.seen and time <= last.time:
                continue
            _lend(valve, state, tag, last, waiting, channel - first, time, values[index])
            if time != state.clock:
                continue
        elif last.seen and time == last.time:
            state.repeated += 1
            continue
        elif state.started and time < state.clock:
            state.late += 1
            continue
        elif tag.polled and values[index] == last.value and time < last.time + tag.interval:
            continue  # a value that is held is not a measurement
        elif tag.stepped and not state.started:  # a valve starts with its first measurement
            last.seen, last.time, last.value = True, time - 1, values[index]
            continue
        else:
            # After a silence of the whole valve, give out what waited and start a new grid.
            skipped = _heed_feed(valve, state, tag, last, time, values[index])
            silent = time - state.clock > valve.silence * (1 + skipped)
            resumes = not state.started or silent or skipped != state.skipped
        for restart in range(0 if resumes else 1, 2):
            if restart and resumes:
                again = state.started and state.clock == time  # it may be given out already
                state.due = min(state.due, time + valve.period) if again else time
                state.started, state.skipped = True, skipped
            period = valve.period * (1 + state.skipped)
            if restart and own:
                state.clock = time
                at, row = state.due, state.head
                if last.seen and last.time >= at:
                    filled = (last.time - at) // period + 1
                    at, row = at + filled * period, (row + filled) % valve.depth
                while at <= time:
                    cell = valve.ring + row * width + channel - first
                    waiting[cell] = _between(valve, state, tag, last, at, time, values[index])
                    at, row = at + period, row + 1 if row + 1 < valve.depth else 0
                last.seen, last.time, last.value = True, time, values[index]

            while state.started and state.due <= state.clock:
                due, known = state.due, 0
                for slot in range(width - 1, -1, -1):
                    other, latest = tags[first + slot], tag_states[first + slot]
                    if slot >= valve.own and not (latest.seen and latest.time > due):
                        if time == due and latest.seen and latest.time == due - period:
                            break  # it came with the last row, and so should with this one
                        value = _lent(other, latest, due)
                    elif latest.seen and latest.time >= due:
                        value = waiting[valve.ring + state.head * width + slot]
                    elif time > due and not (
                        restart and _awaited(valve, state, other, latest, time)
                    ):
                        value = _held(state, other, latest, due)
                    else:
                        break
                    if value == SILENT and _is_seized(tags, tag_states, other, latest, due):
                        value = latest.value
                    out.values[cells + slot] = value
                    known += 1
                if known < width:
                    break
                _give(valve, state, tag.valve, time, out, count, cells)
                count, cells = count + 1, cells + width
    return len(times), count, cells


@inlined
def _is_next_row(
    valve: Valve,
    state: Clock,
    tags: Rows[Channel],
    states: Rows[Last],
    channels: Array,
    times: Array,
    index: int,
) -> bool:
    """Most feeds bring every tag once a period. Such a row is a sample as it stands."""
    if index + valve.tags > len(times) or not state.started or state.skipped:
        return False
    due, before = state.due, state.due - valve.period
    for slot in range(valve.tags):
        at, channel = unsigned(index + slot), unsigned(valve.first_tag + slot)
        if channels[at] != valve.first_tag + slot or times[at] != due:
            return False
        if states[channel].time != before or not (states[channel].seen and tags[channel].regular):
            return False
    return bool(state.clock == before and valve.period <= valve.silence)


@inlined
def _take_row(valve: Valve, state: Clock, states: Rows[Last], row: Array, sample: Array) -> None:
    state.clock, state.paced = state.due, 0
    for slot in range(valve.tags):
        last, value = states[unsigned(valve.first_tag + slot)], row[slot]
        if state.sparse and slot < valve.own and value == last.value:
            state.sparse = max(state.sparse - 2, 0)
        last.time, last.value, sample[slot] = state.due, value, value


@inlined
def _give(
    valve: Valve, state: Clock, number: int, time: int, out: Samples, count: int, cell: int
) -> None:
    out.valve[count], out.cell[count] = number, cell
    out.time[count], out.decided[count] = state.due, time
    out.sparse[count] = state.sparse >= SPARSE
    state.due += valve.period * (1 + state.skipped)
    state.head = state.head + 1 if state.head + 1 < valve.depth else 0


@inlined
def _lend(
    valve: Valve,
    state: Clock,
    tag: Channel,
    last: Last,
    waiting: Array,
    slot: int,
    time: int,
    value: float,
) -> None:
    """Take a witness's reading, and leave its last in the samples that come before that."""
    if state.started:
        period, at, row = valve.period * (1 + state.skipped), state.due, state.head
        end = min(time - 1, state.clock + valve.silence * (1 + state.skipped))
        end = min(end, at + (valve.depth - 1) * period)
        if last.seen and last.time > at:
            filled = (last.time - 1 - at) // period + 1
            at, row = at + filled * period, (row + filled) % valve.depth
        while at <= end:
            waiting[valve.ring + row * valve.tags + slot] = _lent(tag, last, at)
            at, row = at + period, row + 1 if row + 1 < valve.depth else 0
    last.seen, last.time, last.value = True, time, value


@inlined
def _lent(tag: Channel, last: Last, at: int) -> float:
    return float(last.value) if last.seen and at - last.time <= tag.max_gap else SILENT


@inlined
def _heed_feed(
    valve: Valve, state: Clock, tag: Channel, last: Last, time: int, value: float
) -> int:
    """Learn from a reading how the feed is sent, and return the periods that it skips."""
    skipped = state.skipped
    if not last.seen:
        return skipped
    if value == last.value:
        state.sparse = max(state.sparse - 2, 0)
    if tag.stepped or not tag.interval:
        return skipped
    gap = time - last.time
    if 2 * gap < 3 * tag.interval:  # by far the commonest, and needs no division
        state.paced = 0
        return 0
    missed = (4 * gap + tag.interval) // (4 * tag.interval) - 1
    if missed <= skipped:
        state.paced = 0
        return int(missed)
    if state.clock > last.time + tag.interval // 2:  # other tags came meanwhile
        unmoved = abs(value - last.value) <= tag.unmoved
        state.sparse = min(max(state.sparse + (1 if unmoved else -2), 0), SPARSEST)
    state.slowest = min(state.slowest, missed) if state.paced else missed
    state.paced += 1
    if state.paced < PACE_READINGS * valve.own:
        return skipped
    state.paced = state.sparse = 0  # the tags were slow, and not unchanged
    return int(state.slowest)


@inlined
def _awaited(valve: Valve, state: Clock, tag: Channel, last: Last, now: int) -> bool:
    """Say whether the tag's next reading could still be interpolated back to its last."""
    unchanged = state.sparse >= SPARSE and 0 < 2 * tag.interval < 3 * valve.period
    usable = last.seen and not (tag.hold or unchanged or np.isnan(last.value))
    wait = min(tag.max_gap, tag.pegged_wait) if _is_pegged(tag, last) else tag.max_gap
    return bool(usable and now - last.time <= wait * (1 + state.skipped))


@inlined
def _is_pegged(tag: Channel, last: Last) -> bool:
    return not tag.stops[0] < last.value < tag.stops[1]


@inlined
def _is_seized(tags: Rows[Channel], states: Rows[Last], tag: Channel, last: Last, at: int) -> bool:
    """A historian stores little of a stem that stands still, and its command runs to a stop."""
    if tag.follows < 0 or not 0 < at - last.time <= COMPRESSED_GAP:
        return False
    return bool(last.seen and _is_pegged(tags[tag.follows], states[tag.follows]))


@inlined
def _held(state: Clock, tag: Channel, last: Last, at: int) -> float:
    if not last.seen:
        return SILENT
    lasts = tag.hold and at - last.time <= tag.max_gap
    lasts |= _is_pegged(tag, last) and at - last.time <= COMPRESSED_GAP
    if lasts or state.sparse >= SPARSE or np.isnan(last.value):
        return float(last.value)
    return SILENT


@inlined
def _between(
    valve: Valve, state: Clock, tag: Channel, last: Last, at: int, time: int, value: float
) -> float:
    if at == time:
        return value
    if not _awaited(valve, state, tag, last, time):
        return _held(state, tag, last, at)
    share = (at - last.time) / (time - last.time)
    if tag.nearest and time - last.time < 1.5 * valve.period * (1 + state.skipped):
        # A blend of two points on a valve's curve does not lie on that curve.
        return value if share >= 0.5 and not np.isnan(value) else float(last.value)
    return float(last.value + share * (value - last.value))


@inlined
def step_to(state: Paced, time: int, period: int) -> int:
    """Move a state's `time` and `step` on, and return the step, or 0 if there was a break."""
    elapsed = time - state.time
    steady = elapsed == period or elapsed == state.step
    state.time, state.step = time, elapsed
    return elapsed if steady else 0
