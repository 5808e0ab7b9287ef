"""Tables in memory, from pandas or Arrow, which stand where a file would."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import pyarrow as pa

from connectors.errors import ReadError
from connectors.files.cells import Cells, from_rows, number_text


@runtime_checkable
class Table(Protocol):
    """A pandas DataFrame, an Arrow table, or any other that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True, eq=False)
class Frame:
    table: pa.Table

    def __str__(self) -> str:
        return "the table"

    def as_text(self) -> Iterator[Cells]:
        """Give the header and rows as the cells of a clean CSV file."""
        columns = (map(_text, column.to_pylist()) for column in self.table.columns)
        rows = map(list, zip(*columns, strict=True))
        return from_rows(enumerate([self.table.column_names, *rows], 1))


Source = Path | Frame
Given = str | Path | Table | Frame


def source_of(given: Given) -> Source:
    if isinstance(given, Frame):
        return given
    if isinstance(given, str | os.PathLike):
        return Path(given)
    try:
        table = pa.table(_tidied(given) if hasattr(given, "reset_index") else given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise ReadError(f"The table cannot be read: {error}") from error
    return Frame(table)


def sources_of(given: Given | Iterable[Given]) -> list[Source]:
    if isinstance(given, str | Path | Table | Frame) or hasattr(given, "reset_index"):
        return [source_of(cast(Given, given))]  # a Series is no Table before pandas 3
    return list(map(source_of, given))


def _tidied(frame: Any) -> pa.Table:
    """Make columns of a pandas index that says something, and text of a column of mixed types."""
    import pandas as pd

    frame = pd.DataFrame(frame)
    flat = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
    columns = [
        (".".join(filter(None, map(str, name))), frame.iloc[:, n]) for n, name in enumerate(flat)
    ]
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level)
        name = "time" if isinstance(values, pd.DatetimeIndex) else name
        if name is not None and not any(str(name) == other for other, _ in columns):
            columns.insert(0, (str(name), values))
    return pa.table([_array(values) for _, values in columns], [name for name, _ in columns])


def _array(values: Any) -> pa.Array:
    import pandas as pd

    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # such as numbers with "Bad Input" among them
        return pa.array([None if pd.isna(one) else _text(one) for one in values], pa.string())


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return number_text(float(value)) if isinstance(value, float) else str(value)
