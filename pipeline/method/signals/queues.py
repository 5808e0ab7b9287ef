"""The readings that `Reorder` holds: a linked list for each valve, in order of time."""

from typing import Annotated

import numpy as np

from pipeline.compiled import Array, Rows, Struct, inlined, kernel
from pipeline.method.signals.routing import Readings

NONE = 0  # the node that ends a list


class Queue(Struct):
    head: int
    tail: int
    held: int
    taken: int
    filled: int  # the time that a leap had reached when the gap before it last shrank
    lags: bool  # whether any of its tags may


class Node(Struct):
    time: int
    value: float
    channel: Annotated[int, np.int32]
    before: Annotated[int, np.int32]
    after: Annotated[int, np.int32]


class Pool(Struct):
    free: int
    used: int
    held: int
    out: int
    dropped: bool  # whether any reading was, since they were last counted
    vouched: int  # the latest time that is known not to lie in the future


@inlined
def first_after(queue: Queue, nodes: Rows[Node], time: int) -> int:
    """Search from the nearer end."""
    node = queue.tail
    found: int = NONE
    if node != NONE and time - nodes[queue.head].time < nodes[node].time - time:
        node = queue.head
        while nodes[node].time <= time:
            node = nodes[node].after
        return int(node)
    while node != NONE and nodes[node].time > time:
        found = node
        node = nodes[node].before
    return found


@inlined
def insert(
    queue: Queue, nodes: Rows[Node], pool: Pool, channel: int, time: int, value: float
) -> bool:
    """Add a reading after those of its time, unless it is there already."""
    after = first_after(queue, nodes, time)
    before = queue.tail if after == NONE else nodes[after].before
    same = before
    while same != NONE and nodes[same].time == time:
        if nodes[same].channel == channel:
            return False
        same = nodes[same].before
    if pool.free == NONE:
        pool.used += 1
        pool.free = pool.used
    new = pool.free
    pool.free = nodes[new].after
    node = nodes[new]
    node.time, node.value, node.channel = time, value, channel
    _link(queue, nodes, before, new)
    _link(queue, nodes, new, after)
    queue.held, pool.held = queue.held + 1, pool.held + 1
    return True


@inlined
def remove(queue: Queue, nodes: Rows[Node], pool: Pool, node: int) -> None:
    _link(queue, nodes, nodes[node].before, nodes[node].after)
    nodes[node].after, pool.free = pool.free, node
    queue.held, pool.held = queue.held - 1, pool.held - 1


@inlined
def _link(queue: Queue, nodes: Rows[Node], before: int, after: int) -> None:
    if before == NONE:
        queue.head = after
    else:
        nodes[before].after = after
    if after == NONE:
        queue.tail = before
    else:
        nodes[after].before = before


@kernel
def insert_all(
    valve_of: Array, queues: Rows[Queue], nodes: Rows[Node], pools: Rows[Pool], held: Readings
) -> None:
    for index, channel in enumerate(held.channel):
        queue = queues[valve_of[channel]]
        insert(queue, nodes, pools[0], channel, held.time[index], held.value[index])


@kernel
def copy_out(
    queues: Rows[Queue], nodes: Rows[Node], pools: Rows[Pool], chosen: Array, out: Readings
) -> None:
    at = 0
    for number in chosen:
        index = queues[number].head
        while index != NONE:
            node = nodes[index]
            out.channel[at], out.time[at] = node.channel, node.time
            out.value[at] = node.value
            at, index = at + 1, node.after
    pools[0].out = at
