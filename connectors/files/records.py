"""Small tables that people type, with named columns: the tags file and lists of periods."""

import difflib
import itertools
import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.frames import Source
from connectors.files.numbers import Numbers
from connectors.files.options import Context
from connectors.files.source import tables_of
from connectors.files.times import CLOCK, DATE

Record = tuple[int, dict[str, str]]  # a line, and its cells by column

NOTHING = ("-", "–", "n/a", "na", "nan", "null", "none")
_NAMES = {"valve", "tag", "unit"}


def read_records(
    path: Source,
    columns: Mapping[str, str],
    required: Collection[str],
    context: Context,
    everyday: Collection[str] = (),
) -> list[Record]:
    """Read the rows below the header. `columns` gives each column's other names.

    `context.units` receives each column's header, which may name a time zone. A header that is
    near one of the `everyday` names is taken for the user's own, and not for a misspelling.
    """
    known = {
        names.key(n): name for name, others in columns.items() for n in (name, *others.split())
    }
    nearest: tuple[int, list[str]] = (1, [])
    records: list[Record] = []
    found = False

    def named(row: list[str]) -> set[str]:
        return {known[key] for cell in row if (key := names.key(cell)) in known}

    for batches in tables_of(path, context, lambda cell: names.key(cell) in known, typed=True):
        header: dict[str, list[int]] = {}
        width = 0
        for batch in batches:
            for line, row in zip(batch.lines.tolist(), batch.rows(), strict=True):
                if (not header or row[0] not in ("", "#")) and named(row) >= set(required):
                    header, found = _header(row, line, known, everyday), True
                    context.units |= {name: row[own[0]] for name, own in header.items()}
                    width = max(i for i, cell in enumerate(row) if cell) + 1
                elif not header:
                    nearest = max(nearest, (line, row), key=lambda r: (len(named(r[1])), any(r[1])))
                elif sum(map(bool, row)) and not re.match(r"#(?:\s|$)|#\w.* ", row[0]):
                    if any(re.fullmatch(r"[\d.]+", cell) for cell in row[width:]):
                        raise ReadError(f"line {line}: there are more cells than the header has.")
                    cells = {name: _cell(row, own) for name, own in header.items()}
                    for name in cells.keys() - _NAMES:
                        cells[name] = "" if cells[name].lower() in NOTHING else cells[name]
                    records.append((line, dict.fromkeys(columns, "") | cells))
            if len(records) > limits.RECORDS:
                raise ReadError(f"There are more rows than the limit of {limits.RECORDS:,}.")
            if not header and batch.lines[-1] > limits.HEADER_LINES:
                break
    if not found:
        line, row = nearest
        missing = next(name for name in required if name not in named(row))
        near = difflib.get_close_matches(missing, [cell.lower() for cell in row], 1, 0.5)
        hint = f" Is {near[0]!r} meant to be it?" if near else ""
        raise ReadError(
            f"line {line}: there is no column {missing!r}.{hint}"
            f" The header needs {', '.join(required)}."
        )
    return [record for record in records if any(record[1].values())]


def _header(
    row: list[str], line: int, known: Mapping[str, str], everyday: Collection[str]
) -> dict[str, list[int]]:
    header: dict[str, list[int]] = {}
    keys = [names.key(cell) for cell in row]
    for index, key in sorted(
        enumerate(keys), key=lambda item: item[1] not in map(names.key, known.values())
    ):
        if key in known:
            header.setdefault(known[key], []).append(index)
    absent = {names.key(name): name for name in known.values() if name not in (*header, *everyday)}
    for cell, key in zip(row, keys, strict=True):
        # Other columns are the user's own notes, but a misspelt one would be lost unnoticed.
        if key not in known and (near := difflib.get_close_matches(key, absent, 1, 0.74)):
            raise ReadError(
                f"line {line}: {cell!r} is not a column. Did you mean {absent[near[0]]!r}?"
            )
    return header


def _cell(row: list[str], columns: list[int]) -> str:
    """Take the first of the columns that mean the same or, from a date and its clock, both."""
    cells = [row[index] if index < len(row) else "" for index in columns]
    for day, clock in itertools.permutations(cells[:2], 2):
        if DATE.fullmatch(day) and CLOCK.fullmatch(clock):
            return f"{day.removesuffix(' 00:00:00')} {clock}"
    return cells[0]


def numbers_in(
    records: list[Record], columns: list[str], context: Context
) -> dict[str, list[float | None]]:
    """Read columns of numbers, and refuse any other text in them."""
    lines = np.array([line for line, _ in records], np.int64)
    cells = {
        name: pa.array([row[name] or None for _, row in records], pa.string()) for name in columns
    }
    numbers = Numbers(context, typed=True)
    numbers.learn_mark(list(cells.values()))
    found = {name: numbers.read(column, lines).to_pylist() for name, column in cells.items()}
    for name, values in found.items():
        for (line, row), value in zip(records, values, strict=True):
            if value is not None and (value != value or not re.search(r"\d", row[name])):
                raise ReadError(f"line {line}: {name} is {row[name]!r}, which is not a number.")
    return found


def literal(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from running or changing a name."""
    return text[1:-1] if re.fullmatch("'.*'", text, re.S) else text.removeprefix("'")
