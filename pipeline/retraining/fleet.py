"""Does a job for every valve, in parallel and with only a few in memory at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import joblib
import pyarrow as pa
from threadpoolctl import threadpool_limits

from pipeline.align.routing import Readings
from pipeline.roles import TagUse
from pipeline.training.fleet import histories

Result = TypeVar("Result")
Job = Callable[[Sequence[TagUse], Readings], Result]
FEW_VALVES = 16  # starting other processes would take longer than retraining these


def for_each_valve(
    tables: Iterable[pa.Table], uses: Sequence[TagUse], job_for: Callable[[str], Job[Result]]
) -> Iterator[Result]:
    """Yield the results in order of name. A job must be picklable, and touch no store."""
    jobs = (
        joblib.delayed(_run)(job_for(own[0].valve), own, readings)
        for own, readings in histories(tables, uses)
    )
    workers = -1 if len({use.valve for use in uses}) > FEW_VALVES else 1
    yield from joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)(jobs)


def _run(job: Job[Result], uses: Sequence[TagUse], readings: Readings) -> Result:
    with threadpool_limits(1):  # the matrices are small, and threads only get in the way
        return job(uses, readings)
