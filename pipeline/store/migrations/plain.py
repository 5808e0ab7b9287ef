"""Lets a migration rewrite models and checkpoints as plain dicts and arrays.

A migration imports none of today's dataclasses, as those go on changing and it must not. What is
too damaged to decode is left as it is, for the command that needs it to report.
"""

import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import sqlalchemy as sql
from alembic import op

Plain = dict[str, Any]
Array = np.typing.NDArray[Any]
Arrays = dict[str, Array]


def each_model() -> Iterator[tuple[Plain, Any]]:
    """Give the key of every version of every model, and the model as MessagePack decodes it."""
    for key, data in _rows("models", "model", "valve", "version"):
        with suppress(msgspec.DecodeError):
            yield key, msgspec.msgpack.decode(data)


def rewrite_models(convert: Callable[[Any], Any]) -> None:
    for key, model in each_model():
        _update("models", key, model=msgspec.msgpack.encode(convert(model)))


def model_in_use(valve: str) -> Any:
    """Give a valve's model as it is stored just now, or None."""
    query = "SELECT model FROM models JOIN valves USING (valve, version) WHERE valve = :valve"
    with suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(
            op.get_bind().scalar(sql.text(query), {"valve": valve}) or b""
        )
    return None


def rewrite_checkpoints(convert: Callable[[Arrays], Arrays]) -> None:
    """Replace every checkpoint. Each has `valves`, and for each part its rows and their counts.

    From format 2 on, it lies in an LZ4 frame.
    """
    for key, data in _rows("checkpoints", "state", "shard", "part"):
        try:
            stream = pa.input_stream(pa.py_buffer(data), None if data[:2] == b"PK" else "lz4")
            saved = dict(np.lib.npyio.NpzFile(io.BytesIO(stream.read())))
        except (zipfile.BadZipFile, OSError, ValueError, EOFError, RuntimeError):
            continue
        np.savez(file := io.BytesIO(), allow_pickle=False, **(saved := convert(saved)))
        data, framed = file.getvalue(), saved.get("format", 0) >= 2
        _update("checkpoints", key, state=pa.compress(data, "lz4", True) if framed else data)


def with_fields(rows: Array, **types: Any) -> Array:
    """Add fields of zeros to records, each given as a type or as (type, shape)."""
    names = list(rows.dtype.names or ())
    wider = np.zeros(rows.shape, [*((name, rows.dtype[name]) for name in names), *types.items()])
    wider[names] = rows
    return wider


def clean_part(saved: Arrays, name: str) -> Arrays:
    """Give the arrays of a part of state with which every valve starts clean."""
    return {name: np.empty(0), f"{name}.counts": np.zeros(len(saved["valves"]), np.int64)}


def _rows(name: str, column: str, *keys: str) -> Iterator[tuple[Plain, bytes]]:
    """Read one row at a time, as a large fleet's do not fit in memory together."""
    table, connection = sql.table(name, *map(sql.column, (column, *keys))), op.get_bind()
    for key in connection.execute(sql.select(*table.c[keys])).mappings().all():
        query = sql.select(table.c[column]).filter_by(**key)
        yield dict(key), connection.execute(query).scalar_one()


def _update(name: str, key: Plain, **values: bytes) -> None:
    table = sql.table(name, *map(sql.column, (*key, *values)))
    op.get_bind().execute(table.update().filter_by(**key).values(values))
