"""Finds the few readings whose dates lie far from all the others, such as one of the year 2099.

Left in, they would stretch a replay over years in which nothing is judged.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from pipeline.clock import DAY
from pipeline.compiled import Array, kernel
from pipeline.method.signals.routing import Readings

FAR = 180  # days from any other reading
FEW = 0.05  # of all the readings,
BRIEF = 2  # on at most so many days


class Strays:
    """One pass over the readings finds them, and any later one leaves them out."""

    def __init__(self) -> None:
        self.dropped = Counter[int]()  # in the last pass, by channel
        self._days = Counter[int]()  # readings, by day
        self._stray_days: list[int] | None = None

    def sift(self, batches: Iterable[Readings]) -> Iterator[Readings]:
        """Raises StraysError at the end of a pass that let some through."""
        self.dropped.clear()
        self._days.clear()
        for readings in batches:
            if self._stray_days:
                stray = np.isin(readings.time // DAY, self._stray_days)
                self.dropped.update(readings.channel[stray].tolist())
                readings = readings.take(~stray)
            elif self._stray_days is None and len(readings.time):
                first = readings.time.min() // DAY
                counts = np.zeros(readings.time.max() // DAY - first + 1, np.int64)
                _count_days(readings.time, first, counts)
                self._days.update({first + day: counts[day] for day in np.flatnonzero(counts)})
            yield readings
        if self._stray_days is None:
            self._stray_days = self._find()
            if self._stray_days:
                raise StraysError

    def _find(self) -> list[int]:
        days = np.array(sorted(self._days), np.int64)
        runs = np.split(days, np.flatnonzero(np.diff(days) > FAR) + 1)
        few = FEW * self._days.total()
        strays = (r for r in runs if len(r) <= BRIEF and sum(self._days[day] for day in r) < few)
        return [day for run in strays for day in run]


@kernel
def _count_days(times: Array, first: int, counts: Array) -> None:
    day, run = first, 0
    for time in times:
        if not day * DAY <= time < (day + 1) * DAY:
            counts[day - first] += run
            day, run = time // DAY, 0
        run += 1
    counts[day - first] += run


class StraysError(Exception):
    pass
