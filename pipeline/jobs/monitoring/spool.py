"""Keeps the copy of a large fleet's state out of memory while it waits to be saved."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pipeline.engine.checkpoint import Checkpoint
from pipeline.errors import StoreError

IN_MEMORY = 16 << 20  # bytes; more go to a temporary file that no other process can open


class Spool:
    """It is filled while scoring waits, so it pickles: `to_bytes` takes three times as long."""

    def __init__(self, parts: Iterable[Checkpoint]) -> None:
        self._file, self._count = tempfile.SpooledTemporaryFile(IN_MEMORY), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        try:
            for part in parts:
                pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
                self._count += 1
            self._file.flush()
        except OSError as error:
            with suppress(OSError):  # closing would try again to write
                self._file.close()
            raise StoreError(
                f"cannot copy the monitor's state to a temporary file ({error.strerror}): "
                "set TMPDIR to a folder that has room"
            ) from error

    def __iter__(self) -> Iterator[Checkpoint]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
