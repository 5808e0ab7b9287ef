"""Runs recorded readings through a fresh engine, sorting them only if they need it."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import starmap
from typing import TypeVar

import pyarrow as pa

from pipeline.align.grid import Samples
from pipeline.align.routing import Readings
from pipeline.align.screen import Screened
from pipeline.align.spill import by_valve
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel
from pipeline.models.predictor import Predictions

LEAD = 2  # batches by which each stage may be ahead of the next
Item = TypeVar("Item")
Result = TypeVar("Result")
log = logging.getLogger(__name__)


class _UnsortedError(Exception):
    pass


def replay(
    models: Sequence[ValveModel],
    tables: Iterable[pa.Table],
    observe: Callable[[Engine, Iterator[Step]], Result],
) -> Result:
    """Return what `observe` makes of the steps.

    If the readings turn out to be unsorted, `tables` is read again and `observe` starts over.
    """
    try:
        engine = Engine(models)
        return _run(engine, map(engine.router.route, tables), observe)
    except _UnsortedError:
        log.info("The readings are not in order of time; sorting them.")
        engine = Engine(models)
        valves = by_valve(map(engine.router.route, tables), engine.grid.tags["valve"])
        return _run(engine, valves, observe)


def _run(
    engine: Engine, batches: Iterator[Readings], observe: Callable[[Engine, Iterator[Step]], Result]
) -> Result:
    """Read, predict and decide at the same time; the kernels let go of the GIL."""
    with _ahead(batches) as read, _ahead(_in_order(engine, read)) as predicted:
        return observe(engine, starmap(engine.decide, predicted))


def _in_order(
    engine: Engine, batches: Iterable[Readings]
) -> Iterator[tuple[Samples, Screened, Predictions]]:
    for readings in batches:
        yield from engine.predict(readings)
        if engine.grid.valve_state["late"].any():
            raise _UnsortedError


@contextmanager
def _ahead(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Make the next items on another thread while the present one is used."""

    def taken() -> Iterator[Item]:
        coming = deque(pool.submit(next, items, None) for _ in range(LEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item

    with ThreadPoolExecutor(1) as pool:
        yield taken()
