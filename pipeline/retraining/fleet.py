"""Does a retraining job for every valve."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from pipeline.roles import TagUse
from pipeline.training.fleet import Job, Result, for_each_valve

FEW_VALVES = 16  # starting other processes would take longer than retraining these


def retrain_fleet(
    tables: Iterable[pa.Table], uses: Sequence[TagUse], job_for: Callable[[str], Job[Result]]
) -> Iterator[Result]:
    return for_each_valve(tables, uses, job_for, FEW_VALVES)
