"""Runs one engine on every core. Its kernels let go of the GIL, and its cohorts share no state."""

import os
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import Any, Self, TypeVar

import numpy as np

from pipeline.engine.engine import Engine, Step
from pipeline.method.signals.routing import Readings

LEAD = 5  # batches that are on their way through the stages
Result = TypeVar("Result")


class Lanes:
    """A lane has a run of whole cohorts, and a thread for each of the engine's stages."""

    def __init__(self, engine: Engine) -> None:
        sizes = np.bincount(engine.cohort)
        self.count = min(-(-(os.cpu_count() or 1) // 2), len(sizes))
        lane = (np.cumsum(sizes) - sizes) * self.count // sizes.sum()
        self._engine, self._lane_of = engine, lane[engine.cohort[engine.grid.tags["valve"]]]
        self._threads = [[ThreadPoolExecutor(1) for _ in range(3)] for _ in range(self.count)]

    def steps(self, batches: Iterable[Readings]) -> Iterator[Step]:
        """Take batches that are in order of cohort, and give their steps in that order."""
        coming: deque[Future[list[Step]]] = deque()
        engine = self._engine
        for readings in batches:
            lanes = range(self.count + 1)
            cuts = [bisect_left(readings.channel, n, key=self._lane_of.item) for n in lanes]
            for (samples, predicts, decides), cut in zip(
                self._threads, pairwise(cuts), strict=True
            ):
                sampled = samples.submit(list, engine.sample(readings.take(slice(*cut))))
                predicted = predicts.submit(_each, engine.predict, sampled)
                coming.append(decides.submit(_each, engine.decide, predicted))
            while len(coming) > LEAD * self.count:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for lane in self._threads:
            for thread in reversed(lane):
                thread.shutdown(cancel_futures=True)


def _each(stage: Callable[..., Result], given: Future[list[Any]]) -> list[Result]:
    return list(starmap(stage, given.result()))
