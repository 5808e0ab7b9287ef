"""Runs recorded readings through a fresh engine, sorting them only if they need it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

from pipeline.align.spill import by_valve
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel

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
        return observe(engine, _as_they_come(engine, tables))
    except _UnsortedError:
        log.info("The readings are not in order of time; sorting them.")
        engine = Engine(models)
        valves = by_valve(map(engine.router.route, tables), engine.grid.tags["valve"])
        return observe(engine, (step for valve in valves for step in engine.process(valve)))


def _as_they_come(engine: Engine, tables: Iterable[pa.Table]) -> Iterator[Step]:
    """Read each table on a second core while the one before it is scored."""
    routed = map(engine.router.route, tables)
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = reader.submit(next, routed, None)
        while (readings := coming.result()) is not None:
            coming = reader.submit(next, routed, None)
            yield from engine.process(readings)
            if engine.grid.valve_state["late"].any():
                raise _UnsortedError
