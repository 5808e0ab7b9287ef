"""Does a job for every valve of a history, in parallel and with only a few in memory at once."""

import functools
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from multiprocessing.connection import Connection
from typing import TypeVar

import joblib
import numpy as np
import pyarrow as pa
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from pipeline.errors import InputError
from pipeline.jobs.training import warm_up
from pipeline.jobs.training.fleetwide import Fitted
from pipeline.jobs.training.growth import NO_GROWTH, Growth
from pipeline.jobs.training.valve import fit_valve
from pipeline.method.signals.routing import Readings, Router
from pipeline.method.signals.spill import by_valve
from pipeline.roles import ROLES, TagUse

Result = TypeVar("Result")
Job = Callable[[Sequence[TagUse], Readings], Result]
FEW_VALVES = 3  # starting other processes would take longer than fitting these
MOST_THREADS = 4  # more would only wait for the interpreter


@dataclass(frozen=True)
class Unfitted:
    valve: str
    reason: str


def histories(
    tables: Iterable[pa.Table], uses: Sequence[TagUse]
) -> Iterator[tuple[list[TagUse], Readings]]:
    """Yield each valve's tags and its readings, in order of time and numbered by those tags."""
    uses = sorted(uses, key=lambda use: (use.valve, ROLES.index(use.role), use.tag))
    valves = [list(group) for _, group in groupby(uses, lambda use: use.valve)]
    valve_of = np.repeat(np.arange(len(valves)), [len(own) for own in valves])
    first = 0
    for own, readings in zip(
        valves, by_valve(map(Router(uses).route, tables), valve_of), strict=True
    ):
        yield own, readings._replace(channel=readings.channel - first)
        first += len(own)


def for_each_valve(
    tables: Iterable[pa.Table],
    uses: Sequence[TagUse],
    job_for: Callable[[str], Job[Result]],
    few: int = FEW_VALVES,
) -> Iterator[Result]:
    """Yield the results in order of name. A job must be picklable, and touch no store.

    Other processes share the work if there are more than `few` valves.
    """
    workers = -1 if len({use.valve for use in uses}) > few else 1
    # While the readings are sorted, they start and, on a first run, compile a kernel each.
    starting = _parallel(workers)(joblib.delayed(step)() for step in warm_up.STEPS if workers != 1)
    valves = histories(tables, uses)
    try:
        first = next(valves)
    finally:
        list(starting)
    yield from _parallel(workers)(
        joblib.delayed(_run)(job_for(own[0].valve), own, readings)
        for own, readings in chain([first], valves)
    )


def in_threads(
    job: Job[Result], valves: Iterable[tuple[Sequence[TagUse], Readings]]
) -> Iterator[Result]:
    """The same for a job so short that it would not repay the start of other processes."""
    threads = min(joblib.cpu_count(), MOST_THREADS)
    parallel = joblib.Parallel(threads, prefer="threads", return_as="generator", batch_size=1)
    with threadpool_limits(1):  # the matrices are small
        yield from parallel(joblib.delayed(job)(*one) for one in valves)


def try_to_fit(
    uses: Sequence[TagUse],
    readings: Readings,
    excluded: Sequence[tuple[int, int]],
    family: str | None,
    growth: Growth = NO_GROWTH,
) -> Fitted | Unfitted:
    try:
        return fit_valve(uses, readings, excluded, family, growth)
    except InputError as error:
        return Unfitted(uses[0].valve, str(error))
    except (ArithmeticError, ValueError) as error:  # one valve's numbers must not end a fleet's fit
        return Unfitted(uses[0].valve, f"its readings defeat the fit ({error}); check their values")


def _parallel(workers: int) -> joblib.Parallel:
    tethered = {"initializer": _start_worker, "initargs": (_lifeline()[0],)}
    return joblib.Parallel(
        workers, return_as="generator", batch_size=1, max_nbytes=None, **tethered
    )


@functools.cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe that nobody writes to. The system closes it when this process ends, even if killed."""
    return multiprocessing.Pipe(duplex=False)


def _start_worker(lifeline: Connection) -> None:
    """Have it end with its parent, and no sooner: joblib would take the 300 MB that a long history
    needs for a leak, warn of it, and spend seconds on starting another."""
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _run(job: Job[Result], uses: Sequence[TagUse], readings: Readings) -> Result:
    with threadpool_limits(1):  # the matrices are small, and threads only get in the way
        return job(uses, readings)
