"""Copies a stretch of a historian into the archive's layout, in chunks that can be resumed.

A chunk is some tags over part of a UTC day. Its file's name says which, and the file appears only
when it is whole. So the folder itself shows what is left to fetch: the chunks that it lacks, and
the tags whose readings have a hole, which the historian may have filled since.
"""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from connectors.errors import BusyError, FeedError, ReadError, RefusedError
from connectors.files.zones import DAY, as_datetime
from connectors.history.historian import Historian, rows_by_name
from connectors.outputs.table_file import grouped_parquet
from connectors.streams.unchanged import table_of

log = logging.getLogger(__name__)

RETRIES = (1.0, 5.0, 20.0)  # seconds before each further try of a chunk
HOLE = 1.5  # times a tag's usual interval
Series = tuple[str, str]  # the tag that was asked for, and the full name that its readings bear
Times = npt.NDArray[np.int64]
_NAME = re.compile(r"pull-([0-9a-f]{12})-(\d+)-(\d+)(?:-by-valve)?\.parquet")


@dataclass(frozen=True)
class Chunk:
    folder: Path
    digest: str  # of the source and the tags
    tags: tuple[str, ...]
    start: int
    end: int

    def path(self, by_valve: bool = False) -> Path:
        name = f"pull-{self.digest}-{self.start}-{self.end}{'-by-valve' * by_valve}.parquet"
        return self.folder / name

    def relatives(self) -> Iterator[tuple[Path, int, int]]:
        """The files of the same source, tags and day, each with its stretch of time."""
        for path in self.folder.glob(f"pull-{self.digest}-*"):
            if found := _NAME.fullmatch(path.name):
                yield path, int(found[2]), int(found[3])

    def saved(self) -> "Chunk | None":
        """Give the chunk that is done and covers this one."""
        done = (one for one in self.relatives() if not one[0].stem.endswith("valve"))
        spans = ((start, end) for _, start, end in done if start <= self.start and self.end <= end)
        return next((replace(self, start=start, end=end) for start, end in spans), None)

    def tables(self) -> Iterator[pa.Table]:
        """Read the files of a chunk that is done."""
        for path in filter(Path.exists, map(self.path, (True, False))):
            with pq.ParquetFile(path) as file:
                yield from map(file.read_row_group, range(file.num_row_groups))


def chunks_of(
    out: Path, source: str, tags: Collection[str], at_once: int | None, span: range
) -> list[Chunk]:
    """`source` stands for all that decides the readings. The step of `span` divides each day."""
    ordered, size = sorted(tags), at_once or len(tags)
    groups = [tuple(ordered[first : first + size]) for first in range(0, len(tags), size)]
    digests = [hashlib.sha256(repr((source, some)).encode()).hexdigest()[:12] for some in groups]
    chunks = []
    for day in range(span.start // DAY * DAY, span.stop, DAY):
        folder = out / f"date={as_datetime(day).date()}"
        for edge in range(day, day + DAY, span.step):
            start, end = max(edge, span.start), min(edge + span.step, day + DAY, span.stop)
            if start < end:
                chunks += [
                    Chunk(folder, *own, start, end) for own in zip(digests, groups, strict=True)
                ]
    return chunks


def fetch(historian: Historian, chunk: Chunk) -> Counter[str]:
    """Write a chunk, trying again if the server fails, and give the rows that were set aside."""
    for pause in RETRIES:
        try:
            return _fetch(historian, chunk)
        except RefusedError:
            raise
        except FeedError as error:
            pause = max(pause, error.seconds if isinstance(error, BusyError) else 0)
            log.warning("%s; trying again in %.0f s", str(error).rstrip("."), pause)
            historian.wait(pause)
    return _fetch(historian, chunk)


def count_readings(chunk: Chunk) -> Counter[str]:
    """Count the readings of each tag in a chunk that is done, under the name that was asked for."""
    counts, saved = Counter[str](), chunk.saved()
    for (tag, _), times in _times_in(saved).items() if saved else ():
        counts[tag] += int(np.count_nonzero((chunk.start <= times) & (times < chunk.end)))
    return counts


def _fetch(historian: Historian, chunk: Chunk) -> Counter[str]:
    """Add to a chunk that is done what its holes have gained, and keep all that it has."""
    saved = chunk.saved()
    chunk, known = saved or chunk, _times_in(saved) if saved else {}
    holed = {tag for (tag, _), times in known.items() if _has_hole(times, chunk)}
    if not (tags := holed | set(chunk.tags) - {tag for tag, _ in known}):
        return Counter()
    chunk.folder.mkdir(parents=True, exist_ok=True)
    drafts = {kind: chunk.folder / f".{chunk.path(kind).name}.partial" for kind in (True, False)}
    rejects, rows = Counter[str](), 0
    try:
        with ExitStack() as stack:
            writers: dict[bool, Callable[[pa.Table], None]] = {}

            def write(table: pa.Table) -> None:
                if (kind := "valve" in table.column_names) not in writers:
                    writers[kind] = stack.enter_context(grouped_parquet(drafts[kind], table.schema))
                writers[kind](table)

            write(table_of([]))
            for batch in historian.read(tags, chunk.start, chunk.end):
                rejects += batch.rejects
                for table in batch.tables:
                    write(new := _not_among(known, table, chunk))
                    rows += len(new)
            if saved and not rows:
                return Counter()
            for table in saved.tables() if saved else ():
                write(table)
        _refuse_doubts(historian, rejects, rows)
        for kind in sorted(writers, reverse=True):  # the one that marks the chunk as done is last
            with drafts[kind].open("r+b") as file:
                os.fsync(file.fileno())
            drafts[kind].replace(chunk.path(kind))
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for path, start, end in list(chunk.relatives()):
        if chunk.start <= start and end <= chunk.end and end - start < chunk.end - chunk.start:
            path.unlink()  # an earlier run's shorter chunk
    return rejects


def _series(table: pa.Table, chunk: Chunk) -> Iterator[tuple[Series, Times, Times]]:
    """Give the rows and the times of each series in a table."""
    spelled, times = {tag.lower(): tag for tag in chunk.tags}, table["time"].cast(pa.int64())
    for name, rows in rows_by_name(table).items():
        tag = spelled.get(name) or spelled[table["tag"][rows[0]].as_py().lower()]
        yield (tag, name), rows, times.take(rows).to_numpy()


def _times_in(chunk: Chunk) -> dict[Series, Times]:
    parts = defaultdict(list)
    for table in chunk.tables():
        for series, _, times in _series(table, chunk):
            parts[series].append(times)
    return {series: np.sort(np.concatenate(some)) for series, some in parts.items()}


def _has_hole(times: Times, chunk: Chunk) -> bool:
    steps = np.diff(np.concatenate([[chunk.start], times, [chunk.end]]))
    return len(times) < 3 or bool(steps.max() > HOLE * np.median(steps[1:-1]))


def _not_among(known: dict[Series, Times], table: pa.Table, chunk: Chunk) -> pa.Table:
    new = np.ones(len(table), bool)
    for series, rows, times in _series(table, chunk) if known else ():
        new[rows] = ~np.isin(times, known.get(series, ()))
    return table.filter(new)


def _refuse_doubts(historian: Historian, rejects: Counter[str], rows: int) -> None:
    """Keep no chunk that an option would have made better."""
    doubts = [reason for reason in rejects if reason.startswith(("needs", "ambiguous", "unit"))]
    if reasons := doubts or (list(rejects) if not rows else []):
        listed = ", ".join(f"{reason} ({rejects[reason]:,} rows)" for reason in reasons)
        raise ReadError(f"What {historian.name} gave cannot be read as it is: {listed}.")
