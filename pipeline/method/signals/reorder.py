"""Puts each valve's live readings in order of time, holding them no longer than it must.

A reading waits until its valve's newest is more than the allowance ahead of it, but a complete row
that is the next one due goes at once. Two things make it wait longer:

- A tag that is known to *lag* behind the valve's others is waited for.
- What follows a *leap* in the valve's time is believed only once it has gone on for a while, since
  the leap may be a wrong date, or a gap that a collector is about to fill.

A witness's readings wait in a list of their own, and go when the valve's own reach their time.
Nothing waits for them, and they say nothing of the valve's time.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from pipeline.clock import DAY, FOREVER, HOUR, MINUTE, SECOND
from pipeline.compiled import Array, Rows, Struct, inlined, kernel, offsets
from pipeline.method.signals.layout import STEPPED, Layout
from pipeline.method.signals.queues import (
    NONE,
    Node,
    Pool,
    Queue,
    copy_out,
    first_after,
    insert,
    insert_all,
    remove,
)
from pipeline.method.signals.routing import Readings

LEAST_ALLOWANCE = 15 * SECOND  # gateways often send ten seconds at a time, tag after tag
ALLOWED_PERIODS = 3
USUAL_LAG = 15 * MINUTE  # by which a historian may store one tag later than the others
LONGEST_LAG = DAY + 2 * HOUR  # as between daily exports, a file for each tag
CONFIRMATIONS = 3  # times close together that confirm a leap
SPARSE_CONFIRMATIONS = 16  # or times at any distance
PROBATION = 10 * MINUTE  # for which readings must go on after a leap that is longer than this
MOST_DOUBTED = 1_000_000  # readings held, beyond which a clock ahead of ours has only an hour's
HOLES = 4  # the longest of each tag's last day are remembered, as a historian may yet fill them
SKEW = 5 * MINUTE  # by which a right clock may be ahead of ours
MOST_LENT = 20_000  # readings of its witnesses that wait for one valve
DROPS = ("late", "repeated", "dated in the future")
LATE, REPEATED, AHEAD = range(3)


class Valve(Struct):
    first_tag: int
    tags: int  # its own
    period: int
    allowance: int
    leap: int


class Order(Struct):
    newest: int
    released: int
    step: int  # between the last two released


class Arrivals(Struct):
    last: int
    unbroken: int  # none was missed from this time to the last
    hole_after: Annotated[Array, int, HOLES]  # nothing has come between these times
    hole_before: Annotated[Array, int, HOLES]


class Pace(Struct):
    steady: bool  # it has a reading at each interval, changed or not
    stepped: bool  # like a mode, it may have none for weeks
    max_gap: int  # a longer pause is a hole
    usual: int  # the lag that it is allowed without having shown any
    lag: int  # the one that it has shown, with a margin,
    expires: int  # and the valve's time at which that is forgotten
    newest: int
    dropped: Annotated[Array, int, len(DROPS)]


class _Arrays(NamedTuple):
    valves: Rows[Valve]
    valve_state: Rows[Order]
    tag_state: Rows[Arrivals]
    paces: Rows[Pace]
    queues: Rows[Queue]
    lent: Rows[Queue]


class Dropped(NamedTuple):
    reason: str
    channel: int
    readings: int


class Reorder:
    """What it gives out does not depend on how the readings were cut into batches."""

    def __init__(self, layouts: Sequence[Layout], allowance: int | None = None) -> None:
        self.valves = Valve.rows(_valve(layout, allowance) for layout in layouts)
        widths = [len(layout.tags) for layout in layouts]
        self.valves["first_tag"] = offsets(widths)[:-1]
        self.valve_of = np.repeat(np.arange(len(layouts)), widths)
        ends = self.valves["first_tag"] + self.valves["tags"]
        self.is_own = np.arange(len(self.valve_of)) < ends[self.valve_of]  # or else a witness
        self.valve_state = Order.zeros(len(layouts))
        self.tag_state = Arrivals.zeros(len(self.valve_of))
        self.queues = Queue.zeros(len(layouts))  # a list of nodes for each valve, by time
        self._lent = Queue.zeros(len(layouts))  # the same, of its witnesses
        self._paces = Pace.zeros(len(self.valve_of))
        tags = [tag for layout in layouts for tag in layout.tags]
        self._paces["steady"] = [not (tag.hold or tag.compressed) for tag in tags]
        self._paces["stepped"] = [tag.role in STEPPED for tag in tags]
        self._paces["max_gap"] = [tag.max_gap for tag in tags]
        self._arrays = _Arrays(
            self.valves, self.valve_state, self.tag_state, self._paces, self.queues, self._lent
        )
        self._nodes = Node.zeros(1)
        self._pool = Pool.zeros(1)

    def expect_lags(self) -> None:
        """Wait a while for any steady tag that falls behind, though it never has before."""
        self._paces["usual"] = USUAL_LAG * self._paces["steady"]
        self.queues["lags"] = True

    def push(self, readings: Readings, now: int, backfill: bool = False) -> Readings:
        """Take readings and give those that are ready. `now` serves only to doubt far dates.

        A `backfill` may come after later readings, and so casts no doubt on their dates.
        """
        out, arrays = self._prepare(len(readings.time)), (*self._arrays, self._nodes, self._pool)
        _push(*arrays, self.valve_of, *readings, now, backfill, out)
        return self._given(out)

    def flush(self, valves: Array, quiet: Array | int = 0, ended: bool = False) -> Readings:
        """Stop waiting for valves that have been `quiet` so long, but for a tag that lags by more.

        A leap of up to a day is believed if the feed is known to have reached its time, or `ended`.
        """
        known = max(self._pool["vouched"][0], self.valve_state["newest"].max())
        quiets = np.zeros(len(valves), np.int64) + (FOREVER if ended else quiet)
        out, arrays = self._prepare(0), (*self._arrays, self._nodes, self._pool)
        _flush(*arrays, valves, quiets, FOREVER if ended else known, out)
        return self._given(out)

    def held(self, valves: Array) -> Readings:
        """Give what waits, valve by valve."""
        place, held = np.full(len(self.valves), -1), Readings.join(self._waiting(valves))
        place[valves] = np.arange(len(valves))
        places = place[self.valve_of[held.channel]]
        return held.take(np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :])

    def _waiting(self, valves: Array) -> Iterator[Readings]:
        for queues in (self.queues, self._lent):
            out = self._prepare(0)
            copy_out(queues, self._nodes, self._pool, valves, out)
            yield self._given(out)

    def hold(self, readings: Readings) -> None:
        """Put back what `held` gave. What was overdue shows which tags were being waited for."""
        self._prepare(len(readings.time))
        own = self.is_own[readings.channel]
        insert_all(self.valve_of, self._lent, self._nodes, self._pool, readings.take(~own))
        readings = readings.take(own)
        insert_all(self.valve_of, self.queues, self._nodes, self._pool, readings)
        paces, state = self._paces, self.valve_state[self.valve_of]
        believed = readings.take(readings.time <= state["newest"][readings.channel])
        np.maximum(paces["newest"], self.tag_state["last"], out=paces["newest"])
        np.maximum.at(paces["newest"], believed.channel, believed.time)
        allowance = self.valves["allowance"][self.valve_of]
        due = state["newest"] - allowance
        waited = np.isin(
            self.valve_of, self.valve_of[believed.channel[believed.time <= due[believed.channel]]]
        )
        behind = (state["released"] - allowance <= paces["newest"]) & (paces["newest"] < due)
        for channel in np.flatnonzero(waited & behind & self.is_own).tolist():
            _note_lag(paces[channel], state["newest"][channel])
            self.queues["lags"][self.valve_of[channel]] = True

    def holes(self, channel: int) -> list[tuple[int, int]]:
        """Give the times between which a tag has had no reading, within its last day."""
        tags = self.tag_state
        afters, befores = tags["hole_after"][channel], tags["hole_before"][channel]
        recent = befores > np.maximum(afters, tags["last"][channel] - DAY)
        return sorted(zip(afters[recent].tolist(), befores[recent].tolist(), strict=True))

    def take_dropped(self) -> list[Dropped]:
        """Count the readings dropped since the last call."""
        if not self._pool["dropped"][0]:
            return []
        counts = self._paces["dropped"]
        found = [Dropped(DROPS[why], at, int(counts[at, why])) for at, why in np.argwhere(counts)]
        counts[:], self._pool["dropped"] = 0, False
        return found

    def _prepare(self, coming: int) -> Readings:
        most = int(self._pool["held"][0]) + coming
        if most == coming and len(self._nodes) > 4 * coming > 0:  # empty again after a burst
            self._nodes, self._pool["free"], self._pool["used"] = Node.zeros(1), NONE, 0
        if most >= len(self._nodes):
            used = self._nodes[: self._pool["used"][0] + 1]
            self._nodes = Node.zeros(most * 3 // 2 + 1)
            self._nodes[: len(used)] = used
        self._pool["out"] = 0
        return Readings(np.empty(most, np.int32), np.empty(most, np.int64), np.empty(most))

    def _given(self, out: Readings) -> Readings:
        return out.take(slice(self._pool["out"][0]))


def _valve(layout: Layout, allowance: int | None) -> dict[str, int]:
    if allowance is None:
        allowance = max(LEAST_ALLOWANCE, ALLOWED_PERIODS * layout.period)
    times = {"period": layout.period, "allowance": allowance}
    return times | {
        "first_tag": 0,
        "tags": layout.own_tags,
        "leap": max(layout.max_gap, 2 * allowance),
    }


@kernel
def _push(
    valves: Rows[Valve],
    valve_states: Rows[Order],
    tag_states: Rows[Arrivals],
    paces: Rows[Pace],
    queues: Rows[Queue],
    lent: Rows[Queue],
    nodes: Rows[Node],
    pools: Rows[Pool],
    valve_of: Array,
    channels: Array,
    times: Array,
    values: Array,
    now: int,
    backfill: bool,
    out: Readings,
) -> None:
    pool, index = pools[0], -1
    while (index := index + 1) < len(times):
        channel, time, number = channels[index], times[index], valve_of[channels[index]]
        valve, state, queue = valves[number], valve_states[number], queues[number]
        tag, pace = tag_states[channel], paces[channel]
        if channel >= valve.first_tag + valve.tags:
            if state.released < time <= max(now, state.newest) + DAY:
                if lent[number].held == MOST_LENT:
                    remove(lent[number], nodes, pool, lent[number].head)
                insert(lent[number], nodes, pool, channel, time, values[index])
            elif max(tag.last, state.released - HOUR) < time <= state.released:
                _give(tag, pool, out, channel, time, values[index])  # it is still the latest
            continue
        leaps = time > _reach(valve, state, now)
        is_next = not (leaps or queue.held or lent[number].held) and _is_due(state, time)
        if is_next and time > state.newest and _is_whole_row(valve, channels, times, index):
            # Most feeds bring nothing else, and it need not be held to be put in order.
            queue.taken, queue.filled, state.newest = queue.taken + valve.tags, time, time
            _advance(valve, state, time)
            for slot in range(valve.tags):
                tag, pace = tag_states[channel + slot], paces[channel + slot]
                _note_arrival(valve, state, queue, pace, time)
                _give_own(valve, tag, pace, pool, out, channel + slot, time, values[index + slot])
            index += valve.tags - 1
            continue
        if not leaps:
            _note_arrival(valve, state, queue, pace, time)
        if time < state.released or time == tag.last:
            for hole in range(HOLES):  # so that no later run counts it again
                if tag.hole_after[hole] < time < tag.hole_before[hole]:
                    tag.hole_after[hole] = time
            _drop(pace, pool, REPEATED if tag.unbroken <= time <= tag.last else LATE)
            continue
        if state.newest and time > max(now, state.newest) + max(DAY, valve.leap):
            _drop(pace, pool, AHEAD)
            continue
        if not insert(queue, nodes, pool, channel, time, values[index]):
            _drop(pace, pool, REPEATED)
            continue
        if not (leaps and 0 < state.newest <= now + SKEW < time):
            queue.taken += 1  # or the valve would pass for watched while its clock is in doubt

        if leaps:
            if backfill or _is_present(time, now):
                pool.vouched = max(pool.vouched, time)
            while _is_borne_out(valve, state, queue, nodes, pool, now):
                state.newest = nodes[first_after(queue, nodes, state.newest)].time
                _follow(valve, state, paces, queue, nodes, now)
        elif time > state.newest:
            state.newest, furthest = time, nodes[queue.tail].time
            if furthest > time and not (backfill or _is_present(furthest, now)):
                # The valve's own time goes on, so what it does not lead to was wrongly dated.
                _follow(valve, state, paces, queue, nodes, now)
                while nodes[queue.tail].time > state.newest:
                    if _is_present(nodes[queue.tail].time, now):
                        break
                    _drop(paces[nodes[queue.tail].channel], pool, AHEAD)
                    remove(queue, nodes, pool, queue.tail)
            queue.filled = nodes[queue.tail].time

        while queue.held:
            first = nodes[queue.head].time
            overdue = first <= state.newest - valve.allowance
            if overdue and queue.lags:
                overdue = not _awaits_a_tag(valve, state, paces, first, 0)
            if not (overdue or first == state.released or _is_next_row(valve, state, queue, nodes)):
                break
            _release(valve, state, tag_states, paces, queue, lent[number], nodes, pool, out)


@kernel
def _flush(
    valves: Rows[Valve],
    valve_states: Rows[Order],
    tag_states: Rows[Arrivals],
    paces: Rows[Pace],
    queues: Rows[Queue],
    lent: Rows[Queue],
    nodes: Rows[Node],
    pools: Rows[Pool],
    chosen: Array,
    quiet: Array,
    known: int,
    out: Readings,
) -> None:
    for index, number in enumerate(chosen):
        valve, state, queue = valves[number], valve_states[number], queues[number]
        while queue.held and nodes[queue.tail].time > state.newest:
            time = nodes[first_after(queue, nodes, state.newest)].time
            if time > known or 0 < state.newest < time - DAY:
                break
            state.newest = time
            _follow(valve, state, paces, queue, nodes, FOREVER)
        while queue.held and nodes[queue.head].time <= state.newest:
            first = nodes[queue.head].time
            if queue.lags and _awaits_a_tag(valve, state, paces, first, quiet[index]):
                break
            _release(valve, state, tag_states, paces, queue, lent[number], nodes, pools[0], out)


@inlined
def _drop(pace: Pace, pool: Pool, reason: int) -> None:
    pace.dropped[reason] += 1
    pool.dropped = True


@inlined
def _note_arrival(valve: Valve, state: Order, queue: Queue, pace: Pace, time: int) -> None:
    if time > pace.newest:
        pace.newest = time
        if time < state.newest - valve.allowance:
            _note_lag(pace, state.newest)
            queue.lags = True
        elif not pace.steady:  # It has caught up, and may now be quiet for hours.
            pace.lag = min(pace.lag, USUAL_LAG)


@inlined
def _note_lag(pace: Pace, newest: int) -> None:
    """A mode or a setpoint gives no sign of having caught up, so it is not waited for long."""
    shown = min(2 * (newest - pace.newest), USUAL_LAG if pace.stepped else LONGEST_LAG)
    pace.lag = max(shown, pace.lag if newest < pace.expires else 0)
    pace.expires = newest + DAY + pace.lag


@inlined
def _awaits_a_tag(valve: Valve, state: Order, paces: Rows[Pace], time: int, quiet: int) -> bool:
    """Say whether a tag may yet bring a reading from before this time, or of it."""
    for channel in range(valve.first_tag, valve.first_tag + valve.tags):
        pace = paces[channel]
        lag = max(pace.usual, pace.lag if state.newest < pace.expires else 0)
        # A steady tag that has stayed away for longer is dead, and holds up nothing any more.
        since = pace.newest if pace.steady and state.released else time
        if pace.newest < time and max(state.newest - since, quiet) < lag:
            return True
    return False


@inlined
def _is_due(state: Order, time: int) -> bool:
    return 2 * (time - state.released) < 3 * state.step


@inlined
def _is_whole_row(valve: Valve, channels: Array, times: Array, index: int) -> bool:
    slot, most = 0, min(valve.tags, len(times) - index)
    while slot < most and channels[index + slot] == valve.first_tag + slot:
        if times[index + slot] != times[index]:
            break
        slot += 1
    return slot == valve.tags


@inlined
def _is_next_row(valve: Valve, state: Order, queue: Queue, nodes: Rows[Node]) -> bool:
    node = queue.head
    time = nodes[node].time
    if queue.held < valve.tags or not _is_due(state, time):
        return False
    for _ in range(valve.tags - 1):
        node = nodes[node].after
    return bool(nodes[node].time == time)


@inlined
def _release(
    valve: Valve,
    state: Order,
    tag_states: Rows[Arrivals],
    paces: Rows[Pace],
    queue: Queue,
    lent: Queue,
    nodes: Rows[Node],
    pool: Pool,
    out: Readings,
) -> None:
    """Give out the readings of the earliest time."""
    time = nodes[queue.head].time
    _advance(valve, state, time)
    while lent.held and nodes[lent.head].time <= time:
        node = nodes[lent.head]
        _give(tag_states[node.channel], pool, out, node.channel, node.time, node.value)
        remove(lent, nodes, pool, lent.head)
    while queue.held and nodes[queue.head].time == time:
        node = nodes[queue.head]
        tag, pace = tag_states[node.channel], paces[node.channel]
        _give_own(valve, tag, pace, pool, out, node.channel, time, node.value)
        remove(queue, nodes, pool, queue.head)


@inlined
def _advance(valve: Valve, state: Order, time: int) -> None:
    if time > state.released:
        state.step, state.released = min(time - state.released, valve.period), time


@inlined
def _give_own(
    valve: Valve,
    tag: Arrivals,
    pace: Pace,
    pool: Pool,
    out: Readings,
    channel: int,
    time: int,
    value: float,
) -> None:
    if 2 * (time - tag.last) >= 3 * valve.period:
        tag.unbroken = time
        if tag.last and time - tag.last > pace.max_gap:
            _note_hole(tag, time)
    _give(tag, pool, out, channel, time, value)


@inlined
def _note_hole(tag: Arrivals, time: int) -> None:
    shortest = time - tag.last
    place = -1
    for hole in range(HOLES):
        after, before = tag.hole_after[hole], tag.hole_before[hole]
        length = before - after if before > time - DAY else 0
        if length <= shortest:
            place, shortest = hole, length
    if place >= 0:
        tag.hole_after[place], tag.hole_before[place] = tag.last, time


@inlined
def _give(tag: Arrivals, pool: Pool, out: Readings, channel: int, time: int, value: float) -> None:
    at = pool.out
    out.channel[at], out.time[at], out.value[at] = channel, time, value
    pool.out, tag.last = at + 1, time


@inlined
def _is_present(time: int, now: int) -> bool:
    return now - HOUR < time <= now + SKEW


@inlined
def _reach(valve: Valve, state: Order, now: int) -> int:
    """The latest time that is no leap."""
    newest = state.newest
    ahead = max(now + SKEW - newest, 2 * valve.allowance) if newest <= now + SKEW else FOREVER
    return newest + int(min(valve.leap, ahead))


@inlined
def _is_borne_out(
    valve: Valve, state: Order, queue: Queue, nodes: Rows[Node], pool: Pool, now: int
) -> bool:
    """Say whether the earliest leap has been followed by enough readings, for long enough."""
    node = first_after(queue, nodes, state.newest)
    if node == NONE:
        return False
    landed, last = nodes[node].time, state.newest
    probation = PROBATION
    if last <= now + SKEW < landed:  # Once believed, its correction makes as long a time late.
        probation = FOREVER if pool.held < MOST_DOUBTED else HOUR
    lasted = nodes[queue.tail].time - max(landed, queue.filled)
    if last and lasted < min(landed - last, probation):
        return False
    times = close = 0
    while node != NONE and close < CONFIRMATIONS and times < SPARSE_CONFIRMATIONS:
        time = nodes[node].time
        if time > last:
            times, close = times + 1, close + 1 if time - last <= valve.leap else 1
        node, last = nodes[node].after, time
    return close == CONFIRMATIONS or times == SPARSE_CONFIRMATIONS


@inlined
def _follow(
    valve: Valve, state: Order, paces: Rows[Pace], queue: Queue, nodes: Rows[Node], now: int
) -> None:
    """Believe the held readings to which the valve's newest leads without a leap."""
    node = first_after(queue, nodes, state.newest - 1)
    while node != NONE and nodes[node].time <= _reach(valve, state, now):
        pace = paces[nodes[node].channel]
        state.newest = nodes[node].time
        pace.newest, node = max(pace.newest, state.newest), nodes[node].after
