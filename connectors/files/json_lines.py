"""JSON Lines, from a file or a stream, to readings tables. A malformed line is only counted."""

import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.grid import Grid
from connectors.files.header import Header, NoReadingsError
from connectors.files.options import NO_OPTIONS, Context, ReadOptions
from connectors.files.parquet import typed_header
from connectors.files.readings import NO_TIME_REASON, Reader

Row = tuple[int, Mapping[str, Any]]
Section = tuple[Header, Grid]

SHAPES = 256  # sets of keys whose layout is remembered
_STRING = rb'"(?:[^"\\]|\\.)*+"?'
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines:
    """Turns chunks of whole JSON lines into readings tables, and never refuses one."""

    def __init__(
        self,
        options: ReadOptions = NO_OPTIONS,
        saved: ReadOptions = NO_OPTIONS,
        account: Account | None = None,
    ) -> None:
        self.account = Account() if account is None else account
        self._readers = Readers(Context(options, saved, self.account))

    def read(self, chunk: bytes) -> list[pa.Table]:
        return self._tables(_block_sections(chunk.removeprefix(b"\xef\xbb\xbf"), 1, self.account))

    def read_rows(self, rows: Sequence[Mapping[str, Any]]) -> list[pa.Table]:
        """Do the same for objects that are already decoded."""
        return self._tables(_row_sections(enumerate(rows, 1), self.account))

    def _tables(self, sections: Iterable[Section]) -> list[pa.Table]:
        return [table for header, grid in sections for table in self._sparing(header, grid)]

    def _sparing(self, header: Header, grid: Grid) -> list[pa.Table]:
        """Read a grid but for the lines at which a file would be refused."""
        try:
            return self._readers.read(header, grid)
        except ReadError as error:
            if len(grid) > 1:
                half = len(grid) // 2
                return self._sparing(header, grid[:half]) + self._sparing(header, grid[half:])
            option = re.search(r"--[a-z-]+", str(error))
            self.account.skip(f"needs {option[0]}" if option else "ambiguous")
            return []


class Readers:
    """A reader for each set of keys that the lines have."""

    def __init__(self, context: Context, again: Callable[[], Iterable[Section]] = tuple) -> None:
        self._context, self._again = context, again
        self._readers: dict[tuple[str, ...], Reader] = {}

    def read(self, header: Header, grid: Grid) -> list[pa.Table]:
        keys = tuple(header.names)
        if keys not in self._readers:
            if len(self._readers) >= SHAPES:
                del self._readers[next(iter(self._readers))]
            try:
                self._readers[keys] = Reader(header, grid, self._context, self._again)
            except NoReadingsError:
                self._context.account.skip(NO_TIME_REASON, len(grid))
                return []
        return self._readers[keys].read(grid)


def json_sections(blocks: Iterable[bytes], account: Account) -> Iterator[Section]:
    line = 1
    for block in blocks:
        yield from _block_sections(block, line, account)
        line += block.count(b"\n")


def _block_sections(block: bytes, first: int, account: Account) -> Iterator[Section]:
    if section := _uniform(block, first):
        yield section
    else:
        yield from _row_sections(_objects(block, first, account), account)


def _uniform(block: bytes, first: int) -> Section | None:
    """Parse a block of flat objects of one shape and type, which is the quick and usual case."""
    lines = block.count(b"\n") + (not block.endswith(b"\n"))
    if lines < 16 or b"[" in block or block.count(b"{") != lines:
        return None
    try:
        example = _decode(block[: block.index(b"\n")])
        if not block.isascii():
            block.decode()
        if len(example) > limits.COLUMNS or len(example) * lines > 4 * limits.TABLE_CELLS:
            return None
        kinds = {str: pa.string(), bool: pa.bool_()}
        schema = pa.schema({key: kinds.get(type(v), pa.float64()) for key, v in example.items()})
        table = pyarrow.json.read_json(
            io.BytesIO(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except (ValueError, msgspec.DecodeError):
        return None
    shaping = _shape(example)
    if len(table) != lines or not shaping or any(table[key].null_count for key in shaping):
        return None
    columns = table.combine_chunks().to_batches()[0].columns
    return typed_header(table.column_names), Grid(columns, np.arange(first, first + lines))


def _objects(block: bytes, first: int, account: Account) -> Iterator[Row]:
    for number, line in enumerate(io.BytesIO(block), first):
        if not line.strip():
            account.skip("blank")
        elif len(line) > limits.LINE_BYTES:
            account.skip(f"longer than {limits.LINE_BYTES >> 20} MiB")
        elif _too_deep(line):
            account.skip(f"nested deeper than {limits.JSON_DEPTH}")
        else:
            try:
                yield number, _object(line.strip().removesuffix(b","))
            except (ValueError, msgspec.DecodeError):
                account.skip("malformed line")


def _object(line: bytes) -> dict[str, Any]:
    try:
        return _decode(line)
    except msgspec.DecodeError:
        # Python and many gateways write NaN, which JSON lacks, for a bad reading.
        return _decode(
            re.sub(rb"(%b)|(-?Infinity|NaN|\d[\d.]{0,30}[eE]\+?\d{3,})" % _STRING, _quote, line)
        )


def _quote(found: re.Match[bytes]) -> bytes:
    return found[1] or b'"NaN"'


def _too_deep(line: bytes) -> bool:
    if line.count(b"{") + line.count(b"[") <= limits.JSON_DEPTH:
        return False
    letters = np.frombuffer(re.sub(_STRING, b"", line), np.uint8)
    steps = np.isin(letters, list(b"{[")).astype(np.int32) - np.isin(letters, list(b"}]"))
    return bool(steps.cumsum().max(initial=0) > limits.JSON_DEPTH)


def _row_sections(rows: Iterable[Row], account: Account) -> Iterator[Section]:
    shapes: dict[tuple[str, ...], frozenset[str]] = {}

    def shape(row: Row) -> frozenset[str]:
        if (keys := tuple(row[1])) not in shapes:
            shapes[keys] = _shape(keys)
        return shapes[keys]

    for _, run in itertools.groupby(((line, _flat(row)) for line, row in rows), shape):
        held: list[Row] = []
        keys: dict[str, Any] = {}
        for line, row in run:
            if len(row) > limits.COLUMNS:
                account.skip(f"more than {limits.COLUMNS:,} keys")
                continue
            if len(keys) > limits.COLUMNS or len(held) * len(keys) > limits.TABLE_CELLS // 4:
                yield _section(held, list(keys))
                held, keys = [], {}
            held.append((line, row))
            keys.update(row)
        if held:
            yield _section(held, list(keys))


def _shape(keys: Iterable[str]) -> frozenset[str]:
    """Return the keys that set a line's layout: not its tags, unless padding disguises one."""
    return frozenset(key for key in keys if names.is_structural(key) or key != key.strip())


def _flat(row: Mapping[str, Any]) -> Mapping[str, Any]:
    if dict not in map(type, row.values()):
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict):
            wrapper = key in ("values", "fields", "tags", "data", "readings")
            flat |= {k if wrapper else f"{key}.{k}": v for k, v in _flat(value).items()}
        else:
            flat[key] = value
    return flat


def _section(rows: list[Row], keys: list[str]) -> Section:
    columns = [_column([row.get(key) for _, row in rows]) for key in keys]
    return typed_header(keys), Grid(columns, np.array([line for line, _ in rows]))


def _column(cells: list[Any]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if kinds <= {int, float}:
            return pa.array(cells, pa.float64() if float in kinds or not kinds else pa.int64())
        if kinds == {str}:
            return pa.array(cells, pa.string())
    except (pa.ArrowInvalid, OverflowError):
        pass  # a number too long for 64 bits
    return pa.array([cell if cell is None else _text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str:
    # With an exponent, 1.234 cannot be taken for a grouped 1234.
    return f"{cell:.17e}" if isinstance(cell, float) else str(cell)
