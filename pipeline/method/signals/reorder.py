"""Puts each valve's live readings in order of time, holding them no longer than it must.

A reading waits until its valve's newest is more than the allowance ahead of it, but a complete row
that is the next one due goes at once. A reading that leaps far ahead moves the valve's time only
when others follow it, so that one wrong date cannot make all the rest late.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.clock import DAY, SECOND
from pipeline.compiled import Array, Record, fields, inlined, kernel, records
from pipeline.method.signals.layout import Layout
from pipeline.method.signals.routing import Readings

LEAST_ALLOWANCE = 15 * SECOND  # gateways often send ten seconds at a time, tag after tag
ALLOWED_PERIODS = 3
WITNESSES = 3  # times close together that confirm a leap
SPARSE_WITNESSES = 16  # or times at any distance
DROPS = ("late", "repeated", "dated in the future")
LATE, REPEATED, AHEAD = range(3)
NONE = 0  # the node that ends a list

VALVE = fields(tags=int, period=int, allowance=int, leap=int)
VALVE_STATE = fields(newest=int, released=int, step=int)  # step: between the last two released
TAG_STATE = fields(last=int, unbroken=int)  # none was missed from `unbroken` to `last`
QUEUE = fields(head=int, tail=int, held=int, taken=int)
NODE = fields(time=int, value=float, channel=np.int32, before=np.int32, after=np.int32)
POOL = fields(free=int, used=int, held=int, out=int, dropped=(int, len(DROPS)))


class _Arrays(NamedTuple):
    valves: Array
    valve_of: Array
    valve_state: Array
    tag_state: Array
    queues: Array


class Reorder:
    """What it gives out does not depend on how the readings were cut into batches."""

    def __init__(self, layouts: Sequence[Layout], allowance: int | None = None) -> None:
        self.valves = records(VALVE, (_valve(layout, allowance) for layout in layouts))
        self.valve_of = np.repeat(np.arange(len(layouts)), self.valves["tags"])
        self.valve_state = np.zeros(len(layouts), VALVE_STATE)
        self.tag_state = np.zeros(len(self.valve_of), TAG_STATE)
        self.queues = np.zeros(len(layouts), QUEUE)  # a list of nodes for each valve, by time
        self._arrays = _Arrays(
            self.valves, self.valve_of, self.valve_state, self.tag_state, self.queues
        )
        self._nodes = np.zeros(1, NODE)
        self._pool = np.zeros(1, POOL)

    def push(self, readings: Readings, now: int) -> Readings:
        """Take readings and give those that are ready. `now` serves only to doubt far dates."""
        out = self._prepare(len(readings.time))
        _push(*self._arrays, self._nodes, self._pool, *readings, now, out)
        return self._given(out)

    def flush(self, valves: Array, ended: bool = False) -> Readings:
        """Stop waiting for these valves. Once the feed has ended, leaps of a day are believed."""
        out = self._prepare(0)
        _flush(*self._arrays, self._nodes, self._pool, valves, ended, out)
        return self._given(out)

    def held(self, valves: Array) -> Readings:
        out = self._prepare(0)
        _list(self.queues, self._nodes, self._pool, valves, out)
        return self._given(out)

    def hold(self, readings: Readings) -> None:
        """Put back what `held` gave."""
        self._prepare(len(readings.time))
        _hold(self.valve_of, self.queues, self._nodes, self._pool, readings)

    def take_dropped(self) -> dict[str, int]:
        """Count the readings dropped since the last call, by reason."""
        counts = dict(zip(DROPS, self._pool["dropped"][0].tolist(), strict=True))
        self._pool["dropped"] = 0
        return counts

    def _prepare(self, coming: int) -> Readings:
        most = int(self._pool["held"][0]) + coming
        if most == coming and len(self._nodes) > 4 * coming > 0:  # empty again after a burst
            self._nodes, self._pool["free"], self._pool["used"] = np.zeros(1, NODE), NONE, 0
        if most >= len(self._nodes):
            used = self._nodes[: self._pool["used"][0] + 1]
            self._nodes = np.zeros(most * 3 // 2 + 1, NODE)
            self._nodes[: len(used)] = used
        self._pool["out"] = 0
        return Readings(np.empty(most, np.int32), np.empty(most, np.int64), np.empty(most))

    def _given(self, out: Readings) -> Readings:
        return out.take(slice(self._pool["out"][0]))


def _valve(layout: Layout, allowance: int | None) -> dict[str, int]:
    if allowance is None:
        allowance = max(LEAST_ALLOWANCE, ALLOWED_PERIODS * layout.period)
    leap = max(layout.max_gap, 2 * allowance)
    return {"tags": len(layout.tags), "period": layout.period, "allowance": allowance, "leap": leap}


@kernel
def _push(
    valves: Array,
    valve_of: Array,
    valve_states: Array,
    tag_states: Array,
    queues: Array,
    nodes: Array,
    pools: Array,
    channels: Array,
    times: Array,
    values: Array,
    now: int,
    out: Readings,
) -> None:
    pool = pools[0]
    for index in range(len(times)):
        channel, time, number = channels[index], times[index], valve_of[channels[index]]
        valve, state, queue = valves[number], valve_states[number], queues[number]
        tag = tag_states[channel]
        if time < state["released"] or time == tag["last"]:
            pool["dropped"][REPEATED if tag["unbroken"] <= time <= tag["last"] else LATE] += 1
            continue
        if state["newest"] and time > max(now, state["newest"]) + max(DAY, valve["leap"]):
            pool["dropped"][AHEAD] += 1
            continue
        if not _insert(queue, nodes, pool, channel, time, values[index]):
            pool["dropped"][REPEATED] += 1
            continue
        queue["taken"] += 1

        if time > state["newest"] + valve["leap"]:
            _confirm(valve, state, queue, nodes)
        elif time > state["newest"]:
            state["newest"] = time
            if nodes[queue["tail"]]["time"] > time:
                # The valve's own time goes on, so what it does not lead to was wrongly dated.
                _follow(state, nodes, _first_after(queue, nodes, time), valve["leap"])
                while nodes[queue["tail"]]["time"] > state["newest"]:
                    _remove(queue, nodes, pool, queue["tail"])
                    pool["dropped"][AHEAD] += 1

        while queue["held"]:
            first = nodes[queue["head"]]["time"]
            overdue = first <= state["newest"] - valve["allowance"] or first == state["released"]
            if not (overdue or _is_next_row(valve, state, queue, nodes)):
                break
            _release(valve, state, tag_states, queue, nodes, pool, out)


@kernel
def _flush(
    valves: Array,
    valve_of: Array,
    valve_states: Array,
    tag_states: Array,
    queues: Array,
    nodes: Array,
    pools: Array,
    chosen: Array,
    ended: bool,
    out: Readings,
) -> None:
    for number in chosen:
        valve, state, queue = valves[number], valve_states[number], queues[number]
        if ended and queue["held"]:
            state["newest"] = state["newest"] or nodes[queue["head"]]["time"]
            _follow(state, nodes, _first_after(queue, nodes, state["newest"]), DAY)
        while queue["held"] and nodes[queue["head"]]["time"] <= state["newest"]:
            _release(valve, state, tag_states, queue, nodes, pools[0], out)


@inlined
def _is_next_row(valve: Record, state: Record, queue: Record, nodes: Array) -> bool:
    node = queue["head"]
    time = nodes[node]["time"]
    if queue["held"] < valve["tags"] or 2 * (time - state["released"]) >= 3 * state["step"]:
        return False
    for _ in range(valve["tags"] - 1):
        node = nodes[node]["after"]
    return bool(nodes[node]["time"] == time)


@inlined
def _release(
    valve: Record,
    state: Record,
    tag_states: Array,
    queue: Record,
    nodes: Array,
    pool: Record,
    out: Readings,
) -> None:
    """Give out the readings of the earliest time."""
    time = nodes[queue["head"]]["time"]
    if time > state["released"]:
        state["step"], state["released"] = min(time - state["released"], valve["period"]), time
    while queue["held"] and nodes[queue["head"]]["time"] == time:
        node, at = nodes[queue["head"]], pool["out"]
        out.channel[at], out.time[at], out.value[at] = node["channel"], time, node["value"]
        pool["out"] += 1
        tag = tag_states[node["channel"]]
        if 2 * (time - tag["last"]) >= 3 * valve["period"]:
            tag["unbroken"] = time
        tag["last"] = time
        _remove(queue, nodes, pool, queue["head"])


@inlined
def _confirm(valve: Record, state: Record, queue: Record, nodes: Array) -> None:
    """Believe the earliest leap, if enough others bear it out."""
    node = earliest = _first_after(queue, nodes, state["newest"])
    witnesses, last, close = 0, state["newest"], 0
    while node != NONE:
        time = nodes[node]["time"]
        if time > last:
            witnesses, close = witnesses + 1, close + 1 if time - last <= valve["leap"] else 1
        if close >= WITNESSES or witnesses >= SPARSE_WITNESSES:
            state["newest"] = time if close >= WITNESSES else nodes[earliest]["time"]
            _follow(state, nodes, earliest, valve["leap"])
            return
        node, last = nodes[node]["after"], time


@inlined
def _follow(state: Record, nodes: Array, node: int, leap: int) -> None:
    while node != NONE and nodes[node]["time"] <= state["newest"] + leap:
        state["newest"], node = max(state["newest"], nodes[node]["time"]), nodes[node]["after"]


@inlined
def _first_after(queue: Record, nodes: Array, time: int) -> int:
    node = queue["tail"]
    found = NONE
    while node != NONE and nodes[node]["time"] > time:
        found = node
        node = nodes[node]["before"]
    return found


@inlined
def _insert(
    queue: Record, nodes: Array, pool: Record, channel: int, time: int, value: float
) -> bool:
    """Add a reading after those of its time, unless it is there already."""
    after = _first_after(queue, nodes, time)
    before = queue["tail"] if after == NONE else nodes[after]["before"]
    same = before
    while same != NONE and nodes[same]["time"] == time:
        if nodes[same]["channel"] == channel:
            return False
        same = nodes[same]["before"]
    if pool["free"] == NONE:
        pool["used"] += 1
        pool["free"] = pool["used"]
    new = pool["free"]
    pool["free"] = nodes[new]["after"]
    node = nodes[new]
    node["time"], node["value"], node["channel"] = time, value, channel
    _link(queue, nodes, before, new)
    _link(queue, nodes, new, after)
    queue["held"], pool["held"] = queue["held"] + 1, pool["held"] + 1
    return True


@inlined
def _remove(queue: Record, nodes: Array, pool: Record, node: int) -> None:
    _link(queue, nodes, nodes[node]["before"], nodes[node]["after"])
    nodes[node]["after"], pool["free"] = pool["free"], node
    queue["held"], pool["held"] = queue["held"] - 1, pool["held"] - 1


@inlined
def _link(queue: Record, nodes: Array, before: int, after: int) -> None:
    if before == NONE:
        queue["head"] = after
    else:
        nodes[before]["after"] = after
    if after == NONE:
        queue["tail"] = before
    else:
        nodes[after]["before"] = before


@kernel
def _hold(valve_of: Array, queues: Array, nodes: Array, pools: Array, held: Readings) -> None:
    for index, channel in enumerate(held.channel):
        queue = queues[valve_of[channel]]
        _insert(queue, nodes, pools[0], channel, held.time[index], held.value[index])


@kernel
def _list(queues: Array, nodes: Array, pools: Array, chosen: Array, out: Readings) -> None:
    at = 0
    for number in chosen:
        index = queues[number]["head"]
        while index != NONE:
            node = nodes[index]
            out.channel[at], out.time[at] = node["channel"], node["time"]
            out.value[at] = node["value"]
            at, index = at + 1, node["after"]
    pools[0]["out"] = at
