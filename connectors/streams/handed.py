"""Remembers which readings a polled source has handed over, as it finds them again and again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from connectors.files.zones import SECOND
from connectors.history.historian import rows_by_name
from connectors.streams.progress import Holes

MEMORY = 1_000_000  # readings, shared out among the tags
OVERLAP = 300 * SECOND  # before a tag's newest reading, which is always remembered

Keys = npt.NDArray[np.complex128]  # a reading's time and value, which numpy sorts in that order


@dataclass
class _Series:
    tag: str  # as it was asked for
    start: int  # of what is remembered
    keys: Keys


class Handed:
    """Each tag has its own record, so that none is judged by another's time, or by a wrong date."""

    def __init__(self, holes: Holes) -> None:
        """What lies in a hole is new, though it comes before its tag's start."""
        self._holes = holes
        self._starts: dict[str, int] = {}
        self._tags: dict[str, str] = {}  # by their names in lower case
        self._series: dict[str, _Series] = {}  # by full name: several valves may have a `signal`

    def expect(self, starts: Mapping[str, int]) -> None:
        """Give the first time that is wanted of each tag. One that is known keeps its own."""
        self._starts = {tag: self._starts.get(tag, start) for tag, start in starts.items()}
        self._tags = {tag.lower(): tag for tag in starts}

    def remembered(self) -> dict[str, int]:
        """Give for each tag the time from which a new reading can be told from an old one."""
        known = _earliest([(one.tag, one.start) for one in self._series.values()])
        return {tag: known.get(tag, self._first(tag)) for tag in self._starts}

    def reached(self) -> dict[str, int]:
        """Give for each tag the time from which more readings are to be expected."""
        series = (one for one in self._series.values() if len(one.keys))
        known = _earliest(
            [(one.tag, max(int(one.keys[-1].real) - OVERLAP, one.start)) for one in series]
        )
        return {tag: max(known.get(tag, start), start) for tag, start in self._starts.items()}

    def sift(self, table: pa.Table) -> tuple[pa.Table, int]:
        """Give the new readings in order of time, and count those that are too old to tell."""
        times, values = table["time"].to_numpy().view(np.int64), table["value"].to_numpy()
        keys = times.astype(np.complex128)
        keys.imag = np.nan_to_num(values, nan=np.inf)
        new, old = np.zeros(len(table), bool), 0
        for name, own in rows_by_name(table).items():
            # Of the readings that overlapping exports give for one time, a good one is taken.
            own = own[np.lexsort((np.isnan(values[own]), times[own]))]
            own = own[np.append(True, np.diff(times[own]) != 0)]
            if name not in self._series:
                if not (tag := self._tags.get(name) or self._tags.get(_bare(table, own[0]))):
                    continue
                self._series[name] = _Series(tag, self._first(tag), np.empty(0, np.complex128))
            series = self._series[name]
            rows = own[(times[own] >= series.start) & self._are_unscored(series.tag, times[own])]
            old += len(own) - len(rows)
            new[rows] = self._add(series, keys[rows])
        rows = np.flatnonzero(new)
        return table.take(rows[np.argsort(times[rows], kind="stable")]), old

    def _add(self, series: _Series, keys: Keys) -> npt.NDArray[np.bool_]:
        places = np.searchsorted(series.keys, keys)
        new: npt.NDArray[np.bool_] = places == np.searchsorted(series.keys, keys, "right")
        if new.any():
            known = np.insert(series.keys, places[new], keys[new])
            share = max(MEMORY // len(self._starts), 1)
            if len(known) > share:
                oldest = int(min(known[-share].real, known[-1].real - OVERLAP))
                series.start = max(series.start, oldest)
            series.keys = known[known.real >= series.start]
        return new

    def _first(self, tag: str) -> int:
        return min([self._starts[tag], *(after + 1 for after, _ in self._holes.get(tag, ()))])

    def _are_unscored(self, tag: str, times: npt.NDArray[np.int64]) -> npt.NDArray[np.bool_]:
        unscored = times >= self._starts.get(tag, 0)
        for after, before in self._holes.get(tag, ()):
            unscored |= (after < times) & (times < before)
        return unscored


def _earliest(times: list[tuple[str, int]]) -> dict[str, int]:
    return dict(sorted(times, key=lambda pair: -pair[1]))


def _bare(table: pa.Table, row: int) -> str:
    return str(table["tag"][row].as_py()).lower()
