"""Runs readings through a fresh engine, sorting them only if they need it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from pipeline.clock import FOREVER
from pipeline.compiled import Array, kernel, unsigned
from pipeline.engine.driver.in_step import InStep
from pipeline.engine.driver.lanes import Lanes
from pipeline.engine.driver.sorting import by_time
from pipeline.engine.driver.strays import Strays, StraysError
from pipeline.engine.engine import Engine, Step
from pipeline.engine.lacking import Lacking
from pipeline.engine.model import ValveModel
from pipeline.method.signals.ahead import ahead
from pipeline.method.signals.routing import Readings
from pipeline.roles import server_name
from pipeline.text import some

PIECE = 1 << 17  # readings for each lane, beside which handing them on costs little
PIECE_ROWS = 50  # of each valve of a large fleet, so that its model is fetched once for them all
NAMED = 20  # tags in a message
Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Driver:
    """A fresh engine, and an account of the readings that it could not use."""

    def __init__(self, models: Sequence[ValveModel], cohort: Array | None = None) -> None:
        self.engine = Engine(models, cohort)

    def route(self, table: pa.Table) -> Readings:
        """Of what came before the time to be judged, only states such as a mode still hold."""
        readings = self.engine.router.route(table)
        if b"earlier" in (table.schema.metadata or ()):
            return readings.take(self.engine.grid.tags["stepped"][readings.channel])
        return readings

    def steps(self, readings: Readings) -> Iterator[Step]:
        """Judge readings that are in order of time. Any that are not are dropped and counted."""
        return self.engine.process(readings)

    @property
    def started(self) -> bool:
        """Whether any valve has had a reading."""
        return bool(self.engine.grid.valve_state["started"].any())

    @property
    def repeated(self) -> int:
        return int(self.engine.grid.valve_state["repeated"].sum())

    @property
    def late(self) -> int:
        return int(self.engine.grid.valve_state["late"].sum())


class _UnsortedError(Exception):
    pass


def replay(
    models: Sequence[ValveModel],
    tables: Iterable[pa.Table],
    observe: Callable[[Driver, Iterator[Step]], Result],
    cohort: Array | None = None,
) -> Result:
    """Return what `observe` makes of the steps.

    If the readings turn out to be unsorted, or some to be wrongly dated, `tables` is read again and
    `observe` starts over.
    """
    strays, ordered = Strays(), True
    while True:
        driver = Driver(models, cohort)
        batches = strays.sift(map(driver.route, tables))
        try:
            result = _run(driver, batches if ordered else by_time(batches), observe)
        except _UnsortedError:
            if not ordered:
                raise
            log.info("The readings are not in order of time; sorting them.")
            ordered = False
        except StraysError:
            continue
        else:
            _name_strays(models, strays.dropped)
            Lacking(driver.engine).look(patience=0)
            return result


def _name_strays(models: Sequence[ValveModel], dropped: Counter[int]) -> None:
    if dropped:
        uses = [use for model in models for use in model.layout.uses()]
        named = [
            f"{server_name(uses[channel].valve, uses[channel].role, uses[channel].tag)} ({count:,})"
            for channel, count in dropped.most_common()
        ]
        log.warning("Not scored, as dated far from all the rest: %s.", some(named, NAMED))


def _run(
    driver: Driver, batches: Iterator[Readings], observe: Callable[[Driver, Iterator[Step]], Result]
) -> Result:
    with Lanes(driver.engine) as lanes, ahead(batches) as read:
        return observe(driver, lanes.steps(_in_step(driver.engine, read, lanes.count)))


def _in_step(engine: Engine, batches: Iterator[Readings], lanes: int) -> Iterator[Readings]:
    valve_of = engine.grid.tags["valve"].copy()
    step, newest = InStep(engine.cohort, valve_of), np.full(len(engine.models), -FOREVER)
    size = max(PIECE * lanes, min(PIECE_ROWS * len(valve_of), 4 * PIECE))
    for batch in batches:
        done = 0
        while done < len(batch.time):
            # What waits is looked at again with each piece, so that must not outweigh the piece.
            readings = batch.take(slice(done, done := done + size + len(step.waiting.time)))
            if not _are_in_time(readings, valve_of, step.given[engine.cohort], newest):
                raise _UnsortedError
            yield step.push(readings, newest, newest - 1)  # more of the newest time may come
    yield step.overtake()


@kernel
def _are_in_time(readings: Readings, valve_of: Array, given: Array, newest: Array) -> bool:
    for index in range(len(readings.time)):
        valve, time = unsigned(valve_of[unsigned(readings.channel[index])]), readings.time[index]
        if time <= given[valve]:
            return False
        newest[valve] = max(newest[valve], time)
    return True
