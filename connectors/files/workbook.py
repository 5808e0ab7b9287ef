"""The sheets of an xlsx workbook as cells."""

import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.cells import Cells, from_rows, number_text
from connectors.files.damage import refuse_swapped
from connectors.files.options import Context

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, ValueError)
_SLASHED = re.compile(r"\d\d?[/-]\d\d?[/-]\d{2,4}\b")
_UNTITLED = re.compile(r"(?i)(?:sheet|tabelle|feuil|hoja|foglio|blad|лист|data) ?\d*")


def sheets(path: Path, context: Context) -> Iterator[Iterator[Cells]]:
    """Yield each sheet's batches, with cells as the text of a clean CSV file."""
    import openpyxl

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(part.file_size for part in archive.infolist())
                if "[Content_Types].xml" not in archive.namelist():
                    raise ValueError("it is another kind of zip file. Unpack it, or save as xlsx")
            if size > limits.WORKBOOK_BYTES:
                raise ValueError(
                    f"unpacked, it passes the limit of {limits.WORKBOOK_BYTES >> 30} GiB"
                )
            with warnings.catch_warnings(action="ignore"):  # about styles that it cannot keep
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (*DAMAGE, OSError) as error:
            raise ReadError(f"This cannot be read as an xlsx workbook: {error}.") from error
        stem = context.name
        for sheet in book.worksheets:
            context.name = _tag_of(sheet.title, stem) if len(book.worksheets) > 1 else stem
            yield from_rows(_rows(sheet))


def _tag_of(title: str, stem: str) -> str:
    """Name a sheet's lone Value column, so that a sheet for each tag does not become one tag."""
    if _UNTITLED.fullmatch(title):
        return stem
    return title if names.INSTRUMENT.fullmatch(title) else f"{stem}.{title}"


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut the sheet short
    dates: dict[int, set[date | str]] = defaultdict(set)
    try:
        for line, cells in enumerate(sheet.iter_rows(), 1):
            row = [_text(cell) for cell in cells]
            while row and not row[-1]:
                row.pop()
            for column, cell in enumerate(cells):
                if isinstance(cell.value, datetime):
                    dates[column].add(cell.value.date())
                elif isinstance(cell.value, str) and (written := _SLASHED.match(cell.value)):
                    dates[column].add(written[0])
            yield line, row
    except DAMAGE as error:
        raise ReadError(f"Sheet {sheet.title!r} is damaged: {error}.") from error
    for found in dates.values():
        refuse_swapped(found, sheet.title)


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        value = (datetime.min + value % timedelta(days=1)).time()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        value = round(value * 100, 10)
    return number_text(value)
