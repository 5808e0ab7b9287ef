"""Readings tables of any order and size, kept in a temporary file and given back by time."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

SAMPLED = 1000  # one cell in this many helps to cut the time into equal parts
SLICE = 2_000_000  # cells that are given together


class _Piece(NamedTuple):
    first: int
    last: int
    offset: int
    samples: npt.NDArray[np.int64]  # times


class Timeline:
    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._pieces: list[_Piece] = []

    def add(self, tables: Iterable[pa.Table]) -> None:
        """If the tables end in an error, none of them counts."""
        pieces = []
        for table in tables:
            if (np.diff(times := _times(table)) < 0).any():
                table = table.take(np.argsort(times, kind="stable"))
            if len(table):
                pieces.append(self._write(table))
        self._pieces += pieces

    def between(self, start: int, end: int) -> Iterator[pa.Table]:
        """The tables lie in the file, and so take no memory."""
        if pieces := [one for one in self._pieces if one.first < end and one.last >= start]:
            self._file.flush()
            mapped = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
            for piece in pieces:
                table = pa.ipc.open_stream(mapped[piece.offset :]).read_all()
                first, last = np.searchsorted(_times(table), [start, end])
                if last > first:
                    yield table[first:last]

    def slices(self) -> Iterator[list[pa.Table]]:
        """Give one stretch of time after another. Within each, the tables may overlap."""
        if self._pieces:
            samples = np.sort(np.concatenate([piece.samples for piece in self._pieces]))
            cuts = np.unique(samples[:: max(SLICE // SAMPLED, 1)]).tolist()
            for start, end in pairwise([*cuts, max(piece.last for piece in self._pieces) + 1]):
                yield list(self.between(start, end))

    def close(self) -> None:
        self._file.close()

    def _write(self, table: pa.Table) -> _Piece:
        times, offset = _times(table), self._file.seek(0, 2)
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table.combine_chunks())
        samples = times[:: max(SAMPLED // table.num_columns, 1)].copy()
        return _Piece(int(times[0]), int(times[-1]), offset, samples)


def _times(table: pa.Table) -> npt.NDArray[np.int64]:
    return np.asarray(table["time"].to_numpy().view(np.int64))
