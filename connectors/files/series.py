"""Keeps several series from being read as one tag. A series has one value at a time."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import ReadError
from connectors.files import names
from connectors.files.columns import Columns
from connectors.files.frames import Source
from connectors.files.zones import DAY

ROWS = 20_000  # in which labels are looked for
MORE = 1.3  # times as many readings as times is no accident, such as an hour that comes twice
INSTANTS = 12  # at which a file's readings are remembered
_COUNTS_TIME = re.compile(r"s|sec.*|sek.*|.*(?:sample|count|seq|step|scan).*")
_OF_A_LOOP = re.compile(r"(?i)command|position|flow|setpoint|out(?:put)?|op|pv|sp|mv|sv|co|cv")
_VALVE = re.compile(r"(?<![A-Za-z])(?!PLC)[AFHLPT][A-Z]{0,2}[CV][_-]?\d+[A-Z]?")


def labels_among(table: Columns, columns: list[int], key: list[int], value: list[int]) -> list[int]:
    """Find the columns, such as Site, that tell apart lines of one `key` but another `value`."""
    head = table.batch[:ROWS]

    @functools.cache
    def distinct(*some: int) -> int:
        cells = pa.table({str(index): head.column(index) for index in some})
        return len(cells.group_by(cells.column_names, use_threads=False).aggregate([]))

    def is_label(index: int, known: list[int]) -> bool:
        before, after = distinct(*known), distinct(*known, index)
        if after <= MORE * before or 2 * distinct(index) > after:
            return False
        if table.is_text(index) or re.search("(?:id|no|nr)$", table.keys[index]):
            return True
        # Whole numbers might be readings, unless the same few come round at every time.
        return (
            all(text.isdecimal() for text in table.sample(index))
            and not _COUNTS_TIME.fullmatch(table.keys[index])
            and before * distinct(index) < MORE * after
        )

    labels: list[int] = []
    if len(head) <= MORE * distinct(*key):  # the quick and usual case
        return labels
    while distinct(*key, *labels, *value) > MORE * distinct(*key, *labels):
        named = (index for index in columns[:50] if table.names[index])
        if (label := next((i for i in named if is_label(i, key + labels)), None)) is None:
            break
        labels.append(label)
    return labels


class Contradictions:
    """Refuses a file that comes back to a tag's first times with other values."""

    def __init__(self) -> None:
        self._instants: list[int] = []
        self._values: dict[tuple[str, int], float] = {}
        self._last: dict[str, int] = {}
        self._found: Counter[str] = Counter()

    def check(self, table: pa.Table) -> pa.Table:
        times = table["time"].cast(pa.int64())
        if len(self._instants) < INSTANTS:
            seen = dict.fromkeys(self._instants + times[:200].to_pylist())
            self._instants = list(seen)[:INSTANTS]
        if not len(times) or pc.min(times).as_py() > max(self._instants):
            return table
        rows = np.flatnonzero(pc.is_in(times, pa.array(self._instants, pa.int64())))
        if not len(rows):
            return table
        some = table.select(table.column_names[1:5]).take(rows).to_pylist()
        for time, row in zip(times.take(rows).to_pylist(), some, strict=True):
            valve = f"{row.pop('valve')}." if "valve" in row else ""
            for tag, value in ({row["tag"]: row["value"]} if "tag" in row else row).items():
                if value is not None and not math.isnan(value):
                    self._note(valve + tag, time, value)
        return table

    def _note(self, tag: str, time: int, value: float) -> None:
        first = self._values.setdefault((tag, time), value)
        # Neighbours of one time have only lost their seconds, and two exports may round otherwise.
        if self._last.get(tag, time) != time and not math.isclose(first, value, rel_tol=0.005):
            self._found[tag] += 1
            if self._found[tag] > len(self._instants) // 2 > 1:
                raise ReadError(
                    f"The file goes through the same times again with other values of {tag}, so it"
                    " holds several series under one name. Export each as a file of its own, or"
                    " say what names them with --fields tag=NAME."
                )
        self._last[tag] = time


class Rivals:
    """Finds a header such as Average that stands for another series in another file."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, int], tuple[Source, np.ndarray, np.ndarray]] = {}
        self._valves: dict[str, str] = {}

    def of(self, file: Source, table: pa.Table) -> Iterator[str]:
        """Name the columns that an earlier file began on the same day, with other values."""
        for name in filterfalse(names.INSTRUMENT.search, _tag_columns(table)[:4]):
            head = table.select(["time", name])[:500].filter(~pc.field(name).is_null(True))
            times, values = (column.to_numpy() for column in head.sort_by("time").columns)
            if len(times := times.view(np.int64)) > 2:
                day = int(times[0]) // DAY
                other, at, was = self._first.setdefault((name, day), (file, times, values))
                # Between its readings, a series is known only to within a few of its steps.
                doubt = 0.005 * abs(values) + ~np.isin(times, at) * 3 * abs(np.diff(was)).mean()
                gaps = abs(np.interp(times, at, was, np.nan, np.nan) - values)
                if other != file and np.mean(gaps > doubt) > 0.25:
                    yield name

    def refuse(self, file: Source, table: pa.Table) -> None:
        """Also keep the `command` of FV101.csv and of FV102.csv apart, whatever they hold."""
        named = _VALVE.search(f"{file.name} {file.parent.name}") if isinstance(file, Path) else None
        valve = named[0] if named else "FV101"
        loop = filter(_OF_A_LOOP.fullmatch, _tag_columns(table) if named else ())
        others = [name for name in loop if self._valves.setdefault(name, valve) != valve]
        for name in [*others, *self.of(file, table)]:
            raise ReadError(
                f"The column {name!r} is another series here than in an earlier file. Put each"
                f" valve's files in a folder of their own, named like valve={valve}."
            )


def _tag_columns(table: pa.Table) -> list[str]:
    return [] if {"valve", "tag"} & set(table.column_names) else table.column_names[1:]
