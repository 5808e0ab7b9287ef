"""Text to cells: lines split into cells, with nothing yet known of their meaning."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from connectors.errors import ReadError
from connectors.files import limits
from connectors.files.options import Context

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
CELL_LINES = 20  # a quote that stays open for longer is a stray one

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Cells:
    """Columns of cells, and the line that each row came from. An empty cell is null."""

    columns: list[pa.Array]
    lines: Integers

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells([column[rows] for column in self.columns], self.lines[rows])

    def __add__(self, other: "Cells") -> "Cells":
        if not len(self):
            return other
        width = max(len(self.columns), len(other.columns))
        columns = [pa.concat_arrays([self.column(i), other.column(i)]) for i in range(width)]
        return Cells(columns, np.concatenate([self.lines, other.lines]))

    def column(self, index: int) -> pa.Array:
        if index < len(self.columns):
            return self.columns[index]
        return pa.nulls(len(self), pa.string())

    def filter(self, keep: Mask) -> "Cells":
        if keep.all():
            return self
        mask = pa.array(keep)
        return Cells([column.filter(mask) for column in self.columns], self.lines[keep])

    def rows(self) -> list[list[str]]:
        columns = [[tidy(cell) for cell in column.to_pylist()] for column in self.columns]
        return [list(row) for row in zip(*columns, strict=True)]


EMPTY = Cells([], np.empty(0, np.int64))


def tidy(cell: object) -> str:
    """Return a cell's text without padding, or the quotes that padding kept from being read."""
    text = "" if cell is None else str(cell)
    text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\0", "").strip()
    if len(text) > 1 and text.endswith('"') and text.startswith(('"', '="')):
        return text.removeprefix("=")[1:-1].strip()
    return text


def number_text(number: float) -> str:
    """Write a number as a cell. A fourth decimal keeps 1.234 from looking like a grouped 1234."""
    return re.sub(r"^-?\d{1,3}\.\d{3}$", r"\g<0>0", repr(number).removesuffix(".0"))


def as_text(cells: pa.Array) -> pa.Array:
    """Arrow's own way to write a time with a zone needs a database that it may lack on Windows."""
    if getattr(cells.type, "tz", None):
        utc = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(utc, "Z", "")
    return cells.cast(pa.string())


def mask(flags: pa.Array) -> Mask:
    """Return Arrow booleans as numpy's, with null as false."""
    found: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def matching(texts: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(texts, pattern))


def split(
    blocks: Iterable[bytes], recognised: Callable[[str], object], context: Context
) -> Iterator[Cells]:
    """Split text at the separator that gives the most `recognised` cells."""
    line = 1
    for block in blocks:
        if context.separator is None:
            context.separator = _separator(block, recognised)
            if context.separator != ",":
                context.account.assume(f"cells are separated by {SEPARATORS[context.separator]}")
        count = block.count(b"\n") + (not block.endswith(b"\n"))
        if columns := _split_even(block, context.separator, count):
            yield Cells(columns, np.arange(line, line + count))
        else:
            yield from from_rows(_rows(block, context.separator, line, context))
        line += count


def whole_lines(blocks: Iterable[bytes], context: Context) -> Iterator[bytes]:
    """Set aside a last line that has no end and too few cells: its 11 may have been 118.5."""
    previous = b""
    for block in blocks:
        if previous and context.separator and not block.endswith(b"\n"):
            above = previous[previous.rfind(b"\n", 0, -1) + 1 :]
            separator = context.separator.encode()
            usual = re.sub(rb'"[^"]*"', b"_", above).rstrip(separator + b" \r\n").count(separator)
            if 0 < block.count(separator) < usual:
                context.account.skip("cut short")
                return
        yield block
        previous = block


def from_rows(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Cells]:
    """Gather numbered rows of any lengths."""
    waiting: list[tuple[int, Sequence[str]]] = []
    width = 1
    for line, row in rows:
        check_width(len(row))
        if waiting and len(waiting) * max(width, len(row), 16) > limits.TABLE_CELLS // 4:
            yield _padded(waiting, width)
            waiting, width = [], 1
        waiting.append((line, row))
        width = max(width, len(row))
    if waiting:
        yield _padded(waiting, width)


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise ReadError(f"There are more columns than the limit of {limits.COLUMNS:,}.")


def _padded(rows: list[tuple[int, Sequence[str]]], width: int) -> Cells:
    cells = ([row[i] or None if i < len(row) else None for _, row in rows] for i in range(width))
    return Cells([pa.array(one, pa.string()) for one in cells], np.array([n for n, _ in rows]))


def _separator(block: bytes, recognised: Callable[[str], object]) -> str:
    lines = block.split(b"\n", limits.HEADER_LINES)[:-1] or [block]
    sample = [line[:2000].decode(errors="ignore").replace("\r", "") for line in lines]

    def score(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line], delimiter=separator)) for line in sample]
        cells = [cell for row in rows if len(row) > 1 for cell in row]
        return sum(bool(recognised(tidy(cell))) for cell in cells), len(cells)

    return max(SEPARATORS, key=score)


def _split_even(block: bytes, separator: str, lines: int) -> list[pa.Array]:
    """Split a block whose lines are all alike, which is the quick and usual case."""
    width = block.count(separator.encode(), 0, max(block.find(b"\n"), 0)) + 1
    if width > limits.COLUMNS or not block.endswith(b"\n"):
        return []
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                autogenerate_column_names=True, block_size=len(block) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types={f"f{i}": pa.string() for i in range(width)},
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return []
    return list(table.combine_chunks().to_batches()[0].columns) if len(table) == lines else []


def _rows(
    block: bytes, separator: str, first: int, context: Context
) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(block.decode(), newline="\n").readlines()
    index = 0
    while index < len(lines):
        row, taken = lines[index].rstrip("\r\n").split(separator), 1
        if '"' in lines[index]:
            window = lines[index : index + CELL_LINES]
            row, taken = _quoted(window, separator) or (row, 1)
        context.account.skip("rest of a cell of several lines", taken - 1)
        yield first + index, row
        index += taken


def _quoted(lines: list[str], separator: str) -> tuple[list[str], int] | None:
    # Only well-formed quoting may join lines, so a stray quote cannot swallow readings.
    for window, strict in (lines, True), ([lines[0].rstrip()], False):
        reader = csv.reader(window, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            continue
    return None
