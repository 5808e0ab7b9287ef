"""Sorts readings of any order through a temporary file, so that memory need not hold them."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from pipeline.compiled import Array
from pipeline.method.signals.routing import Readings
from pipeline.method.signals.spill import READING, RUN, runs_of

SAMPLED = 1000  # one reading in this many helps to cut the time into equal parts


def by_time(batches: Iterable[Readings]) -> Iterator[Readings]:
    """Yield one stretch of time after another. Within each, the readings may be in any order."""
    with tempfile.TemporaryFile() as file:

        def read(first: int, last: int) -> Array:
            file.seek(first * READING.itemsize)
            return np.frombuffer(file.read((last - first) * READING.itemsize), READING)

        ends, samples = [0], [np.empty(0, np.int64)]
        for run in runs_of(batches):
            run = run.take(np.argsort(run.time, kind="stable"))
            file.write(np.rec.fromarrays(list(run), dtype=READING).data)
            ends.append(ends[-1] + len(run.time))
            samples.append(run.time[::SAMPLED].copy())
        cuts = np.unique(np.sort(np.concatenate(samples))[:: max(RUN // 4 // SAMPLED, 1)])
        starts = [
            first + np.r_[np.searchsorted(read(first, last)["time"], cuts), last - first]
            for first, last in pairwise(ends)
        ]
        for part in range(len(cuts)):
            rows = np.concatenate([read(own[part], own[part + 1]) for own in starts])
            yield Readings(*(rows[name].copy() for name in Readings._fields))
