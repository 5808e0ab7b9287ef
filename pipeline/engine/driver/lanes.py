"""Runs one engine on every core. Its kernels let go of the GIL, and its cohorts share no state."""

import os
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np

from pipeline.engine.engine import Engine, Step
from pipeline.method.signals.routing import Readings

LEAD = 3  # batches by which each stage may be ahead of the next


class Lanes:
    """A lane has a run of whole cohorts, and two threads: one predicts, and the other decides."""

    def __init__(self, engine: Engine) -> None:
        sizes = np.bincount(engine.cohort)
        self.count = min(-(-(os.cpu_count() or 1) // 2), len(sizes))
        lane = (np.cumsum(sizes) - sizes) * self.count // sizes.sum()
        self._engine, self._lane_of = engine, lane[engine.cohort[engine.grid.tags["valve"]]]
        self._threads = [(ThreadPoolExecutor(1), ThreadPoolExecutor(1)) for _ in range(self.count)]

    def steps(self, batches: Iterable[Readings]) -> Iterator[Step]:
        """Take batches that are in order of cohort, and give their steps in that order."""
        coming: deque[Future[list[Step]]] = deque()
        for readings in batches:
            lanes = range(self.count + 1)
            cuts = [bisect_left(readings.channel, n, key=self._lane_of.item) for n in lanes]
            for (predicts, decides), cut in zip(self._threads, pairwise(cuts), strict=True):
                predicted = predicts.submit(self._predict, readings.take(slice(*cut)))
                coming.append(decides.submit(self._decide, predicted))
            while len(coming) > LEAD * self.count:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for predicts, decides in self._threads:
            decides.shutdown(cancel_futures=True)
            predicts.shutdown(cancel_futures=True)

    def _predict(self, readings: Readings) -> list[Any]:
        return list(self._engine.predict(readings))

    def _decide(self, predicted: Future[list[Any]]) -> list[Step]:
        return list(starmap(self._engine.decide, predicted.result()))
