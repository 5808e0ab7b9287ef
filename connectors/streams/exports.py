"""Files as a feed that ends: all their readings, in order of time."""

from collections.abc import Iterable

import pyarrow as pa

from connectors.history.timeline import Timeline
from connectors.streams.source import Batch, Source


class Exports(Source):
    """Every file is read first, so one that is refused leaves nothing half scored.

    Where files overlap, their readings are given twice.
    """

    name = "files"

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._timeline = Timeline()
        try:
            self._timeline.add(tables)
        except BaseException:
            self.close()
            raise
        self._slices = self._timeline.slices()

    def poll(self, timeout: float) -> Batch | None:
        tables = next(self._slices, None)
        return None if tables is None else Batch(tables)

    def close(self) -> None:
        self._slices = iter(())
        self._timeline.close()
