"""Parquet files and Arrow tables as cells, whose columns keep their types."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.cells import Cells, check_width
from connectors.files.header import Header
from connectors.files.options import Context

_LABELS = {*names.VALVE, *names.TAG}


def parquet_sections(path: Path, context: Context) -> Iterator[tuple[Header, Cells]]:
    try:
        schema = pq.read_schema(path)
        wanted = [schema.names[index] for index in _wanted(schema, context)]
        labels = [name for name in wanted if names.key(name) in _LABELS]
        with pq.ParquetFile(
            path, read_dictionary=labels, pre_buffer=False, buffer_size=1 << 20
        ) as file:
            yield from _sections(file.iter_batches(_rows(len(wanted)), columns=wanted))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ReadError(f"This cannot be read as Parquet: {error}") from error


def table_sections(table: pa.Table, context: Context) -> Iterator[tuple[Header, Cells]]:
    table = table.select(_wanted(table.schema, context))
    return _sections(filter(len, table.to_batches(_rows(table.num_columns))))


def _wanted(schema: pa.Schema, context: Context) -> list[int]:
    check_width(len(schema))
    for name in sorted(field.name for field in schema if not _holds_readings(field.type)):
        context.account.assume(f"the column {name[:60]!r} is not a tag")
    return [index for index, field in enumerate(schema) if _holds_readings(field.type)]


def _rows(width: int) -> int:
    return min(limits.TABLE_ROWS, limits.TABLE_CELLS // max(width, 1))


def _sections(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Header, Cells]]:
    header, line = None, 1
    for batch in batches:
        header = header or typed_header(batch.schema.names)
        columns = list(map(_simplified, batch.schema.names, batch.columns))
        yield header, Cells(columns, np.arange(line, line + len(batch)))
        line += len(batch)


def typed_header(columns: list[str]) -> Header:
    """Return the header of a table whose names are given apart from its rows."""
    keys = [names.key(name) for name in columns]
    named = [index for index, key in enumerate(keys) if names.TIME.fullmatch(key)]
    named.sort(key=lambda index: keys[index] in ("t", "data"))
    return Header(columns, {}, named[0] if named else -1)


def _holds_readings(kind: pa.DataType) -> bool:
    opaque = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (opaque or pa.types.is_nested(kind) or pa.types.is_duration(kind))


def _simplified(name: str, column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        if names.key(name) in _LABELS and "string" in str(column.type.value_type):
            return column.cast(pa.dictionary(pa.int32(), pa.string()))
        column = column.dictionary_decode()
    if "string" in str(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.string())
    return column
