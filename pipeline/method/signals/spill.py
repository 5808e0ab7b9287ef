"""Regroups readings by valve through a temporary file, so that memory holds one valve at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np

from pipeline.compiled import Array, Rows, Struct, kernel, offsets
from pipeline.method.signals.ahead import ahead
from pipeline.method.signals.routing import Readings

RUN = 2_000_000  # readings sorted in memory at once


class Spilled(Struct):
    channel: Annotated[int, np.int32]
    time: int
    value: float


READING = Spilled.plain


def by_valve(batches: Iterable[Readings], valve_of: Array) -> Iterator[Readings]:
    """Yield each valve's readings in order of time; `valve_of` numbers each channel's valve."""
    valves = int(valve_of.max()) + 1
    with tempfile.TemporaryFile() as file, ahead(runs_of(batches)) as read:
        runs = []
        for run in read:
            counts = np.bincount(valve_of, np.bincount(run.channel, None, len(valve_of)), valves)
            starts, dealt = offsets(counts), Spilled.empty(len(run.time))
            runs.append(file.tell() + READING.itemsize * starts)
            _deal(run, valve_of, starts, dealt)
            file.write(np.asarray(dealt).view(np.uint8).data)
        for index in range(valves):
            parts = []
            for starts in runs:
                file.seek(starts[index])
                parts.append(file.read(starts[index + 1] - starts[index]))
            rows = np.frombuffer(b"".join(parts), READING)
            readings = Readings(*(rows[name].copy() for name in Readings._fields))
            if (readings.time[1:] < readings.time[:-1]).any():
                readings = readings.take(np.argsort(readings.time, kind="stable"))
            yield readings


@kernel
def _deal(readings: Readings, valve_of: Array, places: Array, dealt: Rows[Spilled]) -> None:
    for index, channel in enumerate(readings.channel):
        row = dealt[places[valve_of[channel]]]
        row.time, row.value, row.channel = readings.time[index], readings.value[index], channel
        places[valve_of[channel]] += 1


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
