"""The hourly means of every tag in a history, whether or not a valve has it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.clock import DAY, HOUR
from pipeline.compiled import Array, kernel
from pipeline.method.signals.grid import COMPRESSED_GAP
from pipeline.method.signals.routing import Column, ValueTable, cells_of

MOST_DAYS = 120  # the latest; more would only take longer


class Plant(NamedTuple):
    columns: list[Column]
    hours: Array  # their numbers, in a row
    means: Array  # [hour, column]


class HourlySums:
    """Sums readings in any order, as they pass for another purpose."""

    def __init__(self, tables: Iterable[pa.Table] = ()) -> None:
        self._numbers: dict[Column, int] = {}
        self._days: dict[int, Array] = {}  # [column, hour, sum and count]
        for table in filter(len, tables):
            self.add(cells_of(table))

    def add(self, cells: ValueTable) -> None:
        numbers, (days, hours) = self._numbers, np.divmod(cells.time // HOUR, 24)
        columns = np.array(
            [
                [numbers.setdefault((valve, tag or name), len(numbers)) for name in cells.names]
                for valve, tag in cells.kinds
            ],
            np.int64,
        )
        for day in np.unique(days)[-MOST_DAYS:].tolist():
            sums = self._days.get(day, np.zeros((0, 24, 2)))
            if len(sums) < len(numbers):
                sums = self._days[day] = np.pad(
                    sums, [(0, len(numbers) - len(sums)), (0, 0), (0, 0)]
                )
            _add(sums, columns, np.flatnonzero(days == day), cells.kind, hours, cells.values)
        for day in sorted(self._days)[:-MOST_DAYS]:
            del self._days[day]

    def whole(self) -> Plant:
        """Cover the days about the middle one, which no wrongly dated reading moves far."""
        days = np.array(sorted(self._days))
        days = days[np.abs(days - days[len(days) // 2]) < MOST_DAYS]
        return self.plant(days[0] * DAY, (days[-1] + 1) * DAY - 1)

    def plant(self, first: int, last: int) -> Plant:
        """Cover the hours between two times."""
        hours = np.arange(max(first // HOUR, last // HOUR - 24 * MOST_DAYS), last // HOUR + 1)
        means = np.full((len(hours), len(self._numbers)), np.nan)
        for day, sums in self._days.items():
            rows = np.flatnonzero(hours // 24 == day)
            total, count = sums[:, hours[rows] % 24].T
            means[rows, : len(sums)] = total / np.where(count, count, np.nan)
        read = np.isfinite(means).any(axis=0)
        columns = [column for column, kept in zip(self._numbers, read, strict=True) if kept]
        # A historian stores nothing of a tag that stands still.
        filled = pd.DataFrame(means[:, read]).ffill(limit=COMPRESSED_GAP // HOUR)
        return Plant(columns, hours, filled.to_numpy())


@kernel
def _add(sums: Array, columns: Array, rows: Array, kind: Array, hour: Array, values: Array) -> None:
    for name in range(len(values)):
        for row in rows:
            if np.isfinite(values[name, row]):
                sums[columns[kind[row], name], hour[row], 0] += values[name, row]
                sums[columns[kind[row], name], hour[row], 1] += 1
