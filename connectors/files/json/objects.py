"""JSON as cells, a batch for each run of lines of the same shape."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.cells import Cells, Integers
from connectors.files.fields import Section
from connectors.files.json.line_protocol import parse_line
from connectors.files.json.nested import Finder
from connectors.files.options import Context
from connectors.files.parquet import typed_header

Row = tuple[int, Mapping[str, Any]]

NOT_UNDERSTOOD = "no reading found; see --fields"
LEARNING_BYTES = 1 << 15
AHEAD = 20_000  # objects whose digital states are seen before any is numbered
_NAN = re.compile(rb'NaN(?:(?<=[: ]"NaN)"|(?<=":NaN)|(?<=": NaN))(?=[,}])')  # quoted or bare
_STANDS_FOR_NAN = 1.25e307  # Arrow reads no text in a column of numbers
_TYPES = {str: pa.string(), bool: pa.bool_()}
_STRING = rb'"(?:[^"\\]|\\.)*+"?'
_NOT_FINITE = re.compile(rb"(%b)|-?Infinity|NaN|\d[\d.]{0,30}[eE]\+?\d{3,}" % _STRING)
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def json_sections(blocks: Iterable[bytes], context: Context) -> Iterator[Section]:
    parser, line = Parser(context), 1
    for block in blocks:
        yield from parser.sections(block, line)
        line += block.count(b"\n")


def document_sections(text: bytes, context: Context) -> Iterator[Section]:
    """Read JSON that is not an object a line: one document, or several in a row."""

    def rows(text: str) -> Iterator[Row]:
        start, line, finder = 0, 1, Finder(context.options, name=context.name)
        while found := re.compile(r"[^\s,]").search(text, start):
            document, end = json.JSONDecoder().raw_decode(text, found.start())
            line += text.count("\n", start, found.start())
            parts = document if isinstance(document, list) else [document]
            yield from _flat(((line, one) for one in parts), finder, context.account)
            start, line = end, line + text.count("\n", found.start(), end)

    try:
        yield from row_sections(rows(text.decode()), context.account)
    except (json.JSONDecodeError, RecursionError) as error:
        # How deep the decoder goes before it gives up depends on the Python.
        if isinstance(error, RecursionError) or _too_deep(text[: limits.LINE_BYTES]):
            raise ReadError("The JSON is nested too deeply.") from None
        raise ReadError(f"line {error.lineno}: the JSON is damaged: {error.msg}.") from None


class Parser:
    """Parses line by line until it knows the keys and their types, and then a block at a time."""

    def __init__(self, context: Context) -> None:
        self._account = context.account
        self._finder = Finder(context.options, name=context.name)
        self._types: dict[str, pa.DataType] = {}

    def sections(self, block: bytes, first: int) -> Iterator[Section]:
        if not self._types and (end := block.find(b"\n", LEARNING_BYTES) + 1):
            yield from self._by_line(block[:end], first)
            block, first = block[end:], first + block.count(b"\n", 0, end)
        if section := self._at_once(block, first):
            yield section
        else:
            yield from self._by_line(block, first)

    def _by_line(self, block: bytes, first: int) -> Iterator[Section]:
        objects = self._noting(_objects(block, first, self._account))
        return row_sections(_flat(objects, self._finder, self._account), self._account)

    def _noting(self, rows: Iterable[Row]) -> Iterator[Row]:
        noted: set[str] = set()
        for row in rows:
            if not noted.issuperset(row[1]) and self._finder.is_table_row(row[1]):
                if len(noted) + len(self._types) > 2 * limits.COLUMNS:
                    noted, self._types = set(), {}
                for key, value in row[1].items():
                    if value is None or value == "NaN":
                        self._types.setdefault(key, pa.float64())
                    else:
                        self._types[key] = _TYPES.get(type(value), pa.float64())
                        noted.add(key)
            yield row

    def _at_once(self, block: bytes, first: int) -> Section | None:
        """Parse a block of flat objects of one shape, which is the quick and usual case."""
        letters = np.frombuffer(block, np.uint8)
        lines = int(np.count_nonzero(letters == ord("\n"))) + (not block.endswith(b"\n"))
        if lines < 16 or b"[" in block or np.count_nonzero(letters == ord("{")) != lines:
            return None
        if not 0 < len(self._types) <= min(limits.COLUMNS, 4 * limits.TABLE_CELLS // lines):
            return None
        if has_nan := len(parts := _NAN.split(block)) > 1:
            block = (b"%r" % _STANDS_FOR_NAN).join(
                [part.removesuffix(b'"') for part in parts[:-1]] + parts[-1:]
            )
        try:
            if not block.isascii():
                block.decode()
            table = pyarrow.json.read_json(
                pa.BufferReader(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(
                    pa.schema(self._types), unexpected_field_behavior="error"
                ),
            )
        except ValueError:
            return None
        columns = {
            key: column.combine_chunks()
            for key, column in zip(table.column_names, table.columns, strict=True)
            if column.null_count < lines or key.lower() == "value"
        }
        shaping = _shape(columns)
        if len(table) != lines or not shaping or any(columns[key].null_count for key in shaping):
            return None
        for key, column in columns.items():
            if has_nan and pa.types.is_floating(column.type):
                columns[key] = pc.if_else(pc.equal(column, _STANDS_FOR_NAN), np.nan, column)
        batch = Cells(list(columns.values()), np.arange(first, first + lines))
        return typed_header(list(columns)), batch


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


def _flat(objects: Iterable[Row], finder: Finder, account: Account) -> Iterator[Row]:
    waiting = iter(objects)
    while some := list(itertools.islice(waiting, AHEAD)):
        found: list[tuple[int, dict[str, Any]]] = []
        for line, one in some:
            plain = isinstance(one, dict) and finder.is_table_row(one)
            if not (rows := [dict(one)] if plain else finder.unnumbered(one)):
                account.skip(NOT_UNDERSTOOD)
            found += ((line, row) for row in rows)
        finder.states.number(row for _, row in found)
        yield from found


def _object(line: bytes) -> dict[str, Any]:
    if not line.startswith(b"{") and (series := parse_line(line)):
        return series
    return dict(decode_json(line, _decode))


def decode_json(line: bytes, decode: Callable[[bytes], Any] = msgspec.json.decode) -> Any:
    try:
        return decode(line)
    except msgspec.DecodeError:
        # Python and many gateways write NaN, which JSON lacks, for a bad reading.
        return decode(_NOT_FINITE.sub(lambda found: found[1] or b'"NaN"', line))


def _too_deep(line: bytes) -> bool:
    if line.count(b"{") + line.count(b"[") <= limits.JSON_DEPTH:
        return False
    letters = np.frombuffer(re.sub(_STRING, b"", line), np.uint8)
    steps = np.isin(letters, list(b"{[")).astype(np.int32) - np.isin(letters, list(b"}]"))
    return bool(steps.cumsum().max(initial=0) > limits.JSON_DEPTH)


def row_sections(rows: Iterable[Row], account: Account) -> Iterator[Section]:
    shapes: dict[tuple[str, ...], frozenset[str]] = {}

    def shape(row: Row) -> frozenset[str]:
        if (keys := tuple(row[1])) not in shapes:
            shapes[keys] = _shape(keys)
        return shapes[keys]

    for _, run in itertools.groupby(rows, shape):
        waiting: list[Row] = []
        keys: dict[str, Any] = {}
        for line, row in run:
            if len(row) > limits.COLUMNS:
                account.skip(f"more than {limits.COLUMNS:,} keys")
                continue
            if len(keys) > limits.COLUMNS or len(waiting) * len(keys) > limits.TABLE_CELLS // 4:
                yield _section(waiting, list(keys))
                waiting, keys = [], {}
            waiting.append((line, row))
            keys.update(row)
        if waiting:
            yield _section(waiting, list(keys))


def _shape(keys: Iterable[str]) -> frozenset[str]:
    """Return the keys that set a line's shape: not its tags, unless padding disguises one."""
    return frozenset(key for key in keys if names.is_structural(key) or key != key.strip())


def _section(rows: list[Row], keys: list[str]) -> Section:
    columns = {key: [row.get(key) for _, row in rows] for key in keys}
    return column_section(columns, np.array([line for line, _ in rows]))


def column_section(columns: Mapping[str, Sequence[Any]], lines: Integers) -> Section:
    return typed_header(list(columns)), Cells(list(map(_column, columns.values())), lines)


def _column(cells: Sequence[Any]) -> pa.Array:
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
