"""Keeps readings as Parquet, in a folder for each UTC day.

A flush replaces the day's current file with a longer one, until that is full. So there are few
files, no reading is in two of them, and none vanishes under a reader before it expires.
"""

import contextlib
import logging
import os
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from connectors.errors import FeedError
from connectors.outputs.long import long_form

log = logging.getLogger(__name__)

# A file is full at either limit; together they bound what one flush has to write again.
FULL_ROWS = 250_000
FULL_FLUSHES = 720
MOST_OPEN = 8
OWN_FILE = re.compile(r"valvewatch-\d{19}-[0-9a-f]{8}\.parquet")
OWN_FOLDER = re.compile(r"date=\d{4}-\d\d-\d\d")

Partition = tuple[date, bool]  # The day, and whether the readings name their valve.


@dataclass
class _File:
    name: str = field(
        default_factory=lambda: f"valvewatch-{time.time_ns():019}-{secrets.token_hex(4)}.parquet"
    )
    tables: list[pa.Table] = field(default_factory=list)
    flushes: int = 0


class Archive:
    def __init__(self, folder: str | Path, retention: timedelta | None = None) -> None:
        """Without `retention` all days are kept."""
        self._folder = Path(folder)
        self._retention = retention
        self._open: dict[Partition, _File] = {}
        self._expired_on = date.min
        self._folder.mkdir(parents=True, exist_ok=True)

    def keep(self, tables: Iterable[pa.Table], present: datetime) -> None:
        """Make readings tables of any shape durable, and delete the days that have expired.

        Retention counts from the feed's `present`, as any one reading may be wrongly dated.
        """
        parts: dict[Partition, list[pa.Table]] = defaultdict(list)
        for readings in map(long_form, tables):
            days = readings["time"].cast(pa.timestamp("us")).cast(pa.date32())
            for day in pc.unique(days):
                with contextlib.suppress(OverflowError):  # No calendar has this year.
                    part = readings.filter(pc.equal(days, day))
                    parts[day.as_py(), "valve" in part.column_names].append(part)
        try:
            self._expire(min(present, datetime.now(UTC)).date())
            for partition, some in parts.items():
                self._append(partition, pa.concat_tables(some))
        except OSError as error:
            raise FeedError(f"Cannot write the archive in {self._folder}: {error}") from error

    def _append(self, partition: Partition, readings: pa.Table) -> None:
        folder = self._folder / f"date={partition[0]}"
        file = self._open.pop(partition, None) or _File()
        try:
            _write(folder / file.name, [*file.tables, readings])
        except PermissionError:  # Windows cannot replace a file that is being read.
            file = _File()
            _write(folder / file.name, [readings])
        file.tables.append(readings.combine_chunks())
        file.flushes += 1
        if file.flushes < FULL_FLUSHES and sum(map(len, file.tables)) < FULL_ROWS:
            self._open[partition] = file
        if len(self._open) > MOST_OPEN:
            del self._open[next(iter(self._open))]

    def _expire(self, today: date) -> None:
        if self._retention is None or today <= self._expired_on:
            return
        self._expired_on = today
        oldest = date.fromordinal(max(1, (today.toordinal() + (-self._retention).days)))
        for folder in self._folder.iterdir():
            if OWN_FOLDER.fullmatch(folder.name) and folder.name < f"date={oldest}":
                try:
                    _delete_own_files(folder)
                except OSError as error:
                    log.warning("Cannot delete expired readings: %s", error)


def _delete_own_files(folder: Path) -> None:
    for path in folder.iterdir():
        if OWN_FILE.fullmatch(path.name.removeprefix(".").removesuffix(".partial")):
            path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _write(path: Path, tables: list[pa.Table]) -> None:
    path.parent.mkdir(exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            pq.write_table(pa.concat_tables(tables), file, compression="zstd")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
