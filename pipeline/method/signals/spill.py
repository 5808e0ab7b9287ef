"""Regroups readings by valve through a temporary file, so that memory holds one valve at a time."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from pipeline.compiled import Array, offsets
from pipeline.method.signals.routing import Readings

RUN = 2_000_000  # readings sorted in memory at once
READING = np.dtype([("channel", np.int32), ("time", np.int64), ("value", np.float64)])


def by_valve(batches: Iterable[Readings], valve_of: Array) -> Iterator[Readings]:
    """Yield each valve's readings in order of time; `valve_of` numbers each channel's valve."""
    valves = int(valve_of.max()) + 1
    valve_of = valve_of.astype(np.min_scalar_type(valves))  # small keys sort in linear time
    with tempfile.TemporaryFile() as file:
        runs = []
        for run in runs_of(batches):
            valve = valve_of[run.channel]
            order = np.argsort(valve, kind="stable")
            runs.append(file.tell() + READING.itemsize * offsets(np.bincount(valve, None, valves)))
            file.write(np.rec.fromarrays(list(run.take(order)), dtype=READING).data)
        for index in range(valves):
            parts = []
            for starts in runs:
                file.seek(starts[index])
                parts.append(file.read(starts[index + 1] - starts[index]))
            rows = np.frombuffer(b"".join(parts), READING)
            readings = Readings(rows["channel"], rows["time"], rows["value"])
            yield readings.take(np.argsort(readings.time, kind="stable"))


def runs_of(batches: Iterable[Readings]) -> Iterator[Readings]:
    held: list[Readings] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += len(batch.time)
        if count >= RUN:
            yield Readings.join(held)
            held, count = [], 0
    if count:
        yield Readings.join(held)
