"""Writes readings tables as one Parquet file of time, tag and value, each reading once."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from connectors.errors import ReadError
from connectors.files.cells import Integers
from connectors.files.readings import TIME

SCHEMA = pa.schema(
    {"time": TIME, "tag": pa.dictionary(pa.int32(), pa.string()), "value": pa.float64()}
)
NUMBERED = SCHEMA.set(1, pa.field("tag", pa.int32()))
GROUP_ROWS = 500_000
SORTED_ROWS = 2_000_000  # in memory at once while repeats are removed


def write_long(tables: Iterable[pa.Table], out: Path) -> tuple[int, int]:
    """Return how many readings were repeats, and how many contradict another."""
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".convert-") as scratch:
        draft, spans, counts = Path(scratch, "draft"), _Spans(), [0, 0]
        _write((part for table in tables for part in _long(table, spans)), draft)
        if not spans.rows:
            raise ReadError("The files hold no readings.")
        if spans.overlap:
            parts = _by_time(draft, spans, Path(scratch))
            draft = Path(scratch, "distinct")
            _write((_distinct(part, list(spans.numbers), counts) for part in parts), draft)
        draft.replace(out)
    return counts[0], counts[1]


class _Spans:
    """The times that each tag has covered. Unless two readings might coincide, none is compared."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.overlap = False
        self.rows = 0
        self.sample: list[Integers] = []
        self._spans: dict[str, tuple[int, int]] = {}

    def add(self, tags: list[str], codes: Integers, times: Integers) -> None:
        self.sample.append(times[-self.rows % 997 :: 997].copy())
        self.rows += len(times)
        for tag in tags:
            self.numbers.setdefault(tag, len(self.numbers))
        if self.overlap:
            return
        if len(tags) > 1:
            order = np.argsort(codes.astype(np.min_scalar_type(len(tags))), kind="stable")
            codes, times = codes[order], times[order]
        within = codes[1:] == codes[:-1]
        forward, backward = times[1:] > times[:-1], times[1:] < times[:-1]
        self.overlap = not ((forward | ~within).all() or (backward | ~within).all())
        firsts = np.flatnonzero(np.append(True, ~within))
        lasts = np.append(firsts[1:], len(times)) - 1
        ends = zip(
            codes[firsts].tolist(), times[firsts].tolist(), times[lasts].tolist(), strict=True
        )
        for code, first, last in ends:
            low, high = min(first, last), max(first, last)
            if span := self._spans.get(tags[code]):
                self.overlap |= low <= span[1] and high >= span[0]
                low, high = min(low, span[0]), max(high, span[1])
            self._spans[tags[code]] = low, high


def _long(table: pa.Table, spans: _Spans) -> Iterator[pa.Table]:
    labels = [name for name in ("valve", "tag") if name in table.column_names]
    texts = (table[name].combine_chunks().cast(pa.string()) for name in labels)
    joined = pc.binary_join_element_wise(*texts, pa.repeat("", len(table)), ".").dictionary_encode()
    prefixes, codes = joined.dictionary.to_pylist(), joined.indices.to_numpy()
    times = table["time"].to_numpy().view(np.int64)
    tags: list[str] = []
    parts = []
    for name in table.drop_columns(["time", *labels]).column_names:
        own = [prefix[:-1] if "tag" in labels else prefix + name for prefix in prefixes]
        values = table[name]
        rows = values.is_valid().to_numpy() if values.null_count else slice(None)
        if values.null_count < len(values):
            spans.add(own, codes[rows], times[rows])
            parts.append((times[rows], codes[rows] + len(tags), values.to_numpy()[rows]))
            tags += own
    if parts:
        time, code, value = map(np.concatenate, zip(*parts, strict=True))
        yield _table(time, code, value, tags)


def _table(times: Integers, codes: Integers, values: np.ndarray, tags: list[str]) -> pa.Table:
    names = pa.array(tags, pa.string()).dictionary_encode()  # two spellings may give one tag
    if len(names.dictionary) < len(tags):
        codes = names.indices.to_numpy()[codes]
    column = pa.DictionaryArray.from_arrays(
        codes.astype(np.int32, copy=False), names.dictionary, safe=False
    )
    return pa.table([pa.array(times, TIME), column, pa.array(values)], SCHEMA)


def _write(tables: Iterable[pa.Table], path: Path) -> None:
    writer = pq.ParquetWriter(
        path,
        SCHEMA,
        use_dictionary=["tag"],
        column_encoding={"time": "DELTA_BINARY_PACKED"},
        write_statistics=["time"],
        store_schema=False,  # so that other programs see plain strings
    )
    with writer, ThreadPoolExecutor(1) as thread:  # writes one group while the next is read
        writing: Future[None] | None = None
        for group in _gathered(tables):
            if writing:
                writing.result()
            writing = thread.submit(writer.write_table, group, len(group))
        if writing:
            writing.result()


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
        waiting.append(table)
        rows += len(table)
        if rows >= GROUP_ROWS:
            yield pa.concat_tables(waiting).unify_dictionaries()
            waiting, rows = [], 0
    if rows:
        yield pa.concat_tables(waiting).unify_dictionaries()


def _by_time(draft: Path, spans: _Spans, scratch: Path) -> Iterator[pa.Table]:
    """Deal the readings into stretches of time that each fit in memory, with tags as numbers."""
    step = max(SORTED_ROWS // 997, 1)
    edges = np.unique(np.sort(np.concatenate(spans.sample))[step::step])
    places: list[list[int]] = [[] for _ in range(len(edges) + 1)]
    source = pq.ParquetFile(draft, read_dictionary=["tag"], pre_buffer=False)
    with source, pa.ipc.new_file(str(scratch / "dealt"), NUMBERED) as dealt:
        for batch in source.iter_batches(GROUP_ROWS):
            tags = batch["tag"]
            numbers = [spans.numbers[tag] for tag in tags.dictionary.to_pylist()]
            batch = batch.set_column(1, "tag", pa.array(numbers, pa.int32()).take(tags.indices))
            stretch = np.searchsorted(edges, batch["time"].to_numpy().view(np.int64))
            order = np.argsort(stretch, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1):
                places[stretch[rows[0]]].append(dealt.stats.num_record_batches)
                dealt.write_batch(batch.take(rows).cast(NUMBERED))
    with pa.OSFile(str(scratch / "dealt")) as file, pa.ipc.open_file(file) as reader:
        for place in filter(None, places):
            yield pa.Table.from_batches([reader.get_batch(index) for index in place])


def _distinct(table: pa.Table, tags: list[str], counts: list[int]) -> pa.Table:
    time, code, value = (column.to_numpy() for column in table.columns)
    order = np.lexsort((value, time.view(np.int64), code))  # NaN sorts last
    time, code, value = time.view(np.int64)[order], code[order], value[order]
    same = np.append(False, (time[1:] == time[:-1]) & (code[1:] == code[:-1]))
    repeat = same & (np.isnan(value) | np.append(False, value[1:] == value[:-1]))
    counts[0] += int(repeat.sum())
    counts[1] += int((same & ~repeat).sum())
    return _table(time[~repeat], code[~repeat], value[~repeat], tags)
