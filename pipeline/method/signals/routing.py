"""Sends the cells of a readings table to the channels that use them.

A channel is one tag of one valve, numbered across the fleet.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.clock import FOREVER
from pipeline.compiled import Array, kernel, unsigned
from pipeline.errors import InputError
from pipeline.roles import REPEATABLE, SOLE_VALVE, WITNESS, TagUse, role_named

Column = tuple[str | None, str]  # the valve, if the table names one, and the tag or role
MOST_REMEMBERED = 100_000  # names; a feed of ever new ones must not fill the memory


class Readings(NamedTuple):
    channel: Array
    time: Array
    value: Array  # NaN is a bad reading

    def take(self, rows: Array | slice) -> "Readings":
        return Readings(*(column[rows] for column in self))

    @staticmethod
    def join(parts: Iterable["Readings"]) -> "Readings":
        """A part that is alone is not copied."""
        if len(some := [part for part in parts if len(part.time)]) == 1:
            return some[0]
        return Readings(*map(np.concatenate, zip(NO_READINGS, *some, strict=True)))


NO_READINGS = Readings(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))


class ValueTable(NamedTuple):
    """A table of any shape as a grid of values, each row of one kind."""

    kinds: list[Column]  # each kind's valve and, in a long table, its tag
    kind: Array
    names: list[str]  # of the grid's columns; a long table has one, with no name
    values: Array  # [column, row]
    present: Array
    time: Array

    def columns(self) -> list[Column]:
        """List the columns that hold a good reading."""
        good = self.present & np.isfinite(self.values)
        return [
            (self.kinds[kind][0], self.kinds[kind][1] or name)
            for name, rows in zip(self.names, good, strict=True)
            for kind in np.flatnonzero(np.bincount(self.kind[rows]))
        ]


def cells_of(table: pa.Table) -> ValueTable:
    valves, kind = _codes(table, "valve")
    kinds: list[Column] = list(zip(valves, repeat("")))
    names = columns = [name for name in table.column_names if name not in ("time", "valve")]
    if sorted(columns) == ["tag", "value"]:
        tags, tag = _codes(table, "tag")
        pairs, kind = np.unique(kind * len(tags) + tag, return_inverse=True)
        kinds = [(valves[pair // len(tags)], tags[pair % len(tags)] or "") for pair in pairs]
        names, columns = [""], ["value"]
    values = np.empty((len(columns), len(table)))
    present = np.ones(values.shape, bool)
    for index, cells in enumerate(table.select(columns).combine_chunks().columns):
        # Arrow's own buffers are read, as its conversions cost more than a wide table's cells.
        chunk = cells.chunk(0) if cells.type == pa.float64() else cells.chunk(0).cast(pa.float64())
        (valid, numbers), rows = chunk.buffers(), slice(chunk.offset, chunk.offset + len(chunk))
        values[index] = np.frombuffer(numbers, count=rows.stop)[rows]
        if chunk.null_count:
            present[index] = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[rows]
            np.copyto(values[index], np.nan, where=~present[index])
    time = np.array(table["time"].cast(pa.int64()).to_numpy())
    return ValueTable(kinds, kind, names, values, present, time)


def columns_of(
    tables: Iterable[pa.Table], observe: Callable[[ValueTable], None] | None = None
) -> list[Column]:
    """List the columns that hold a good reading, in order of first appearance."""
    found: dict[Column, None] = {}
    for cells in map(cells_of, filter(len, tables)):
        found |= dict.fromkeys(cells.columns())
        if observe:
            observe(cells)
    return list(found)


def _codes(table: pa.Table, name: str) -> tuple[list[str | None], Array]:
    if name not in table.column_names:
        return [None], np.zeros(len(table), np.int64)
    coded = pc.dictionary_encode(table[name].combine_chunks())
    return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)


class Router:
    """Knows each way in which a feed may name a channel."""

    def __init__(self, uses: Sequence[TagUse]) -> None:
        refuse_twins(use.valve for use in uses)
        self.unknown: Counter[str] = Counter()  # rows that no channel wanted, by valve or tag
        self.last_blank = np.full(len(uses), -FOREVER)  # each channel's latest empty cell
        self._routes: dict[tuple[str, ...], _Routes] = {}
        digests, channels = array("Q"), array("i")
        for channel, use in enumerate(uses):
            names = {use.tag} if use.role in REPEATABLE else {use.tag, use.role}
            keys: set[Column] = set()
            for valve in (use.valve, *use.former_names):
                keys |= {(valve, name) for name in names}
                keys |= {(v, f"{valve}.{name}") for name in names for v in (None, valve)}
            if use.role == WITNESS:
                keys = _witness_keys(use)
            # A bare role cannot say which of several valves it belongs to.
            alone = SOLE_VALVE in (use.valve, *use.former_names) or uses[0].valve == uses[-1].valve
            if alone or not role_named(use.tag):
                keys |= {(None, name) for name in (names if alone else {use.tag})}
            digests.extend(own := {_digest(*key) for key in keys})
            channels.extend(repeat(channel, len(own)))
        order = np.argsort(digests, kind="stable")
        self._digests = array("Q", np.take(digests, order).tobytes())
        self._channels = array("i", np.take(channels, order).tobytes())

    def channels(self, valve: str | None, name: str) -> tuple[int, ...]:
        for spelling in (name, role_named(name) or name):
            first = bisect_left(self._digests, digest := _digest(valve, spelling))
            if first < (end := bisect_right(self._digests, digest, first)):
                return tuple(self._channels[first:end])
        return ()

    def route(self, table: pa.Table) -> Readings:
        """Flatten a table row by row, so that readings keep their order of arrival."""
        if not len(table):
            return NO_READINGS
        cells = cells_of(table)
        column, channel, start, count = self._plan(cells)
        rows = np.bincount(cells.kind, minlength=len(count))
        for kind in np.flatnonzero((count == 0) & (rows > 0)):
            valve, tag = cells.kinds[kind]
            name = tag or valve or "(no known column)"
            known = name in self.unknown or len(self.unknown) < 100
            self.unknown[name if known else "(others)"] += int(rows[kind])
        size = int(rows @ count)
        out = Readings(np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size))
        grid, plan = (cells.kind, cells.values, cells.present), (column, channel, start, count)
        used = _flatten(cells.time, *grid, *plan, self.last_blank, *out)
        return out.take(slice(used))

    def _plan(self, cells: ValueTable) -> tuple[Array, Array, Array, Array]:
        remembered = sum(len(routes.numbers) for routes in self._routes.values())
        if remembered > MOST_REMEMBERED + len(self._channels):
            self._routes.clear()
        routes = self._routes.setdefault(tuple(cells.names), _Routes())
        numbers = np.fromiter(map(routes.numbers.get, cells.kinds, repeat(-1)), np.int64)
        for place in np.flatnonzero(numbers < 0):
            valve, tag = cells.kinds[place]
            channels = [self.channels(valve, tag or name) for name in cells.names]
            numbers[place] = routes.add((valve, tag), channels)
        # Copies, since an array that lends its memory cannot grow.
        column, channel, first = map(np.array, (routes.column, routes.channel, routes.first))
        return column, channel, first[numbers], first[numbers + 1] - first[numbers]


class _Routes:
    """For tables with given columns: the (column, channel) pairs of each kind of row."""

    def __init__(self) -> None:
        self.numbers: dict[Column, int] = {}
        self.column, self.channel = array("q"), array("q")
        self.first = array("q", [0])  # where each kind's pairs start

    def add(self, kind: Column, channels: list[tuple[int, ...]]) -> int:
        # In order of channel, which is the order that the engine is given.
        for channel, column in sorted((one, n) for n, some in enumerate(channels) for one in some):
            self.column.append(column)
            self.channel.append(channel)
        self.numbers[kind] = len(self.first) - 1
        self.first.append(len(self.column))
        return self.numbers[kind]


def _witness_keys(use: TagUse) -> set[Column]:
    """It may come alone, with the valve that it tells of, or as another valve's column."""
    keys: set[Column] = set()
    for name in (use.tag, *use.aliases):
        keys |= {(valve, name) for valve in (None, use.valve, *use.former_names)}
        for dot in (place for place, letter in enumerate(name) if letter == "."):
            keys |= {(name[:dot], name[dot + 1 :]), (name[:dot], name)}
    return keys


def refuse_twins(names: Iterable[str], kind: str = "valves") -> None:
    """Readings find their valve and tag in any letter case, so two such names would share them."""
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(_plain(name), name)) != name:
            raise InputError(
                f"the {kind} {other!r} and {name!r} differ only in letter case, so their readings "
                "would be mixed. If they are two, give one another name in the readings; if they "
                "are one, spell it one way, and keep only that in the store"
            )


def _digest(valve: str | None, name: str) -> int:
    """Stands for a column in a tenth of the memory. With a million columns, the chance that
    any two are alike is 1 in 30 million."""
    spelled = repr((valve and _plain(valve), _plain(name))).encode()
    return int.from_bytes(blake2b(spelled, digest_size=8).digest())


def _plain(word: str) -> str:
    return word.strip().casefold()


@kernel
def _flatten(
    time: Array,
    kind: Array,
    values: Array,
    present: Array,
    column: Array,
    channel: Array,
    start: Array,
    count: Array,
    last_blank: Array,
    out_channel: Array,
    out_time: Array,
    out_value: Array,
) -> int:
    used = 0
    for row in range(len(time)):
        for pair in range(start[kind[row]], start[kind[row]] + count[kind[row]]):
            source, to = unsigned(column[unsigned(pair)]), unsigned(used)
            if present[source, row]:
                value = values[source, row]
                out_channel[to], out_time[to] = channel[unsigned(pair)], time[row]
                out_value[to] = value if np.isfinite(value) else np.nan
                used += 1
            else:
                last_blank[channel[pair]] = max(last_blank[channel[pair]], time[row])
    return used
