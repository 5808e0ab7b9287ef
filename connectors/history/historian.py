"""What every historian offers, and the ways to read one without burdening it."""

import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import FeedError
from connectors.files.window import Window
from connectors.files.zones import DAY, HOUR, SECOND
from connectors.outputs.long import long_form
from connectors.streams.source import Batch

BUSY = 0.5  # the share of time for which a server works for us, unless the user says otherwise
LOOK_BACK = (HOUR, DAY, 30 * DAY)
SLICE_ROWS = 500_000  # sorted at once
FIRST_SLICE = 600 * SECOND
TRIES = 3  # of a tag that cannot be read, before the others go on without it


class TagError(FeedError):
    """A server that works could not give one of the tags."""


class Historian(ABC):
    """It is only ever read, by one request at a time. Times are microseconds since 1970."""

    name: str
    """Its address without secrets, for logs."""
    tags_at_once: int | None = 100
    """How many tags are worth asking for together. None: the fewer times it is asked the better."""
    is_shared = True
    """Whether others need it too, so that it is given a rest after each request."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}
        """The tags that it is known not to have, each with the reason."""
        self.broken: dict[str, str] = {}
        """Those that it has, but could not give all of, each with the reason."""
        self._failing: dict[str, str] = {}  # in the present read
        self._failures = Counter[str]()
        self.tries = TRIES
        self.busy = BUSY
        self.wait: Callable[[float], object] = time.sleep

    @property
    def reach(self) -> int:
        """How far back it is asked for a few tags. That is less if it would give them all."""
        return LOOK_BACK[-1 if self.tags_at_once else -2]

    def forget_troubles(self) -> None:
        for known in (self.missing, self.broken, self._failures):
            known.clear()

    def read(self, tags: Collection[str], start: int, end: int) -> Iterator[Batch]:
        """Give the readings from `start` up to but not including `end`, a batch for each request.

        The tables have `time`, perhaps `valve`, `tag` and `value`. Raises FeedError if the server
        fails, and ReadError if only the user can mend the cause. A single tag's failure may pass,
        so it is a FeedError too, until after some `tries` the tag counts as `broken`.
        """
        window, began, self._failing = Window(start, end), time.monotonic(), {}
        wanted = _folded(tags)
        for batch in self._requests(sorted(tags), start, end):
            rest = (time.monotonic() - began) * (1 / self.busy - 1) * self.is_shared
            tables = (_only(wanted, window.cut(long_form(table))) for table in batch.tables)
            batch.tables = [table for table in tables if len(table)]
            yield batch
            self.wait(rest)
            began = time.monotonic()
        self._failures.update(self._failing.keys())
        self.broken |= {
            tag: why for tag, why in self._failing.items() if self._failures[tag] >= self.tries
        }
        if passing := sorted(self._failing.keys() - self.broken.keys()):
            raise TagError(f"{self.name} could not read {passing[0]}: {self._failing[passing[0]]}")

    def in_order(self, starts: Mapping[str, int], end: int, few: bool = False) -> Iterator[Batch]:
        """Give the same in order of time, from each tag's own start.

        Where `few` are expected, all the time is asked for at once. Slice by slice, a backlog that
        was stored meanwhile would be given without its beginning.
        """
        start = min(starts.values(), default=end)
        length = end - start if few else FIRST_SLICE
        while start < end:
            until = min(start + length, end)
            due = {tag: max(own, start) for tag, own in starts.items() if own < until}
            # After a long stretch without readings, a slice may prove far too long.
            parts, rows, too_many = [], 0, False
            for part in self._read_each(due, until):
                parts.append(part)
                rows += sum(map(len, part.tables))
                if too_many := rows > 4 * SLICE_ROWS and until - start > FIRST_SLICE:
                    break
            if too_many:
                length = (until - start) // 4
                continue
            batch = Batch.join(parts)
            batch.tables = by_time(batch.tables)
            yield batch
            start, length = until, max(min(4 * length, length * SLICE_ROWS // max(rows, 1)), SECOND)

    def _read_each(self, starts: Mapping[str, int], end: int) -> Iterator[Batch]:
        """Tags that begin about as long ago are asked for together, from the earliest start."""
        groups = defaultdict(list)
        for tag, start in starts.items():
            age = (end - start) // FIRST_SLICE if self.tags_at_once else 0
            groups[age.bit_length() // 2].append(tag)
        for tags in groups.values():
            yield from self.read(tags, min(starts[tag] for tag in tags), end)

    def last_before(self, tags: Collection[str], end: int) -> Iterator[pa.Table]:
        """Give each tag's last reading. For a mode, that may be weeks old."""
        left, until = set(tags) - self.missing.keys(), end
        for reach in LOOK_BACK:
            if not left or reach > self.reach:
                return
            tables = Batch.join(list(self.read(left, end - reach, until))).tables
            for table in by_time(tables):
                last = {name: row for row, name in enumerate(full_names(table).to_pylist())}
                left = lacking(left, table := table.take(list(last.values())))
                yield table
            until = end - reach

    @abstractmethod
    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        """Give at least these readings, in tables of any shape.

        A tag that alone cannot be read goes into `_failing`, with the reason.
        """

    def close(self) -> None:  # noqa: B027
        """Closing twice is harmless."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def full_names(table: pa.Table) -> pa.ChunkedArray:
    """Name each reading as a server would: FV-101.command, where a column names the valve."""
    if "valve" not in table.column_names:
        return table["tag"]
    return pc.binary_join_element_wise(table["valve"], table["tag"], ".")


def lacking(tags: Collection[str], table: pa.Table) -> set[str]:
    """Say which of the tags have no reading in a table."""
    found = (pc.unique(pc.utf8_lower(names)) for names in (table["tag"], full_names(table)))
    present = {name for names in found for name in names.to_pylist()}
    return {tag for tag in tags if tag.lower() not in present}


def rows_by_name(table: pa.Table) -> dict[str, npt.NDArray[np.int64]]:
    """Give the rows of each full name, which is in lower case."""
    names = pc.utf8_lower(full_names(table)).combine_chunks().dictionary_encode()
    codes = names.indices.to_numpy()
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    return dict(zip(names.dictionary.to_pylist(), rows[:-1], strict=True))


def first_times(tables: list[pa.Table]) -> dict[str, int]:
    """Give the time of each tag's first reading, under both its names in lower case."""
    named = [
        pa.table({"name": pc.utf8_lower(names), "time": table["time"].cast(pa.int64())})
        for table in tables
        for names in (table["tag"], full_names(table))
    ]
    firsts = pa.concat_tables(named).group_by("name").aggregate([("time", "min")])
    return dict(zip(firsts["name"].to_pylist(), firsts["time_min"].to_pylist(), strict=True))


def only(tags: Collection[str], table: pa.Table) -> pa.Table:
    return _only(_folded(tags), table)


def _folded(tags: Collection[str]) -> pa.Array:
    return pa.array([tag.lower() for tag in tags], pa.string())


def by_time(tables: list[pa.Table]) -> list[pa.Table]:
    """Join long tables into one with a column for the valve and one without, each sorted."""
    kinds = ([one for one in tables if len(one) and one.num_columns == width] for width in (3, 4))
    return [pa.concat_tables(kind).sort_by("time") for kind in kinds if kind]


def _only(wanted: pa.Array, table: pa.Table) -> pa.Table:
    bare, full = (pc.is_in(pc.utf8_lower(n), wanted) for n in (table["tag"], full_names(table)))
    return table.filter(pc.or_(bare, full))
