"""One file of any format to readings tables."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files import limits
from connectors.files.cells import Cells, split, whole_lines
from connectors.files.fields import Section, with_labels, with_partitions
from connectors.files.frames import Frame, Source
from connectors.files.header import NOT_A_TABLE, IdleError, NoReadingsError, recognised, sections
from connectors.files.json.line_protocol import parse_line
from connectors.files.json.lines import Readers
from connectors.files.json.objects import document_sections, json_sections
from connectors.files.options import Context
from connectors.files.parquet import parquet_sections, table_sections
from connectors.files.readings import NO_TAG_REASON, NO_TIME_REASON, Reader
from connectors.files.series import Contradictions
from connectors.files.text import text_blocks, whole_text
from connectors.files.workbook import sheets


def format_of(path: Source, context: Context) -> str:
    """Tell a file's format by its first bytes, since exports are often misnamed."""
    if isinstance(path, Frame):
        return "table"
    if not path.is_file():
        raise ReadError("This is not a file." if path.exists() else "There is no such file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise ReadError("This is an xls or a locked workbook. Save it as xlsx or CSV.")
    if magic in (b"PAR1", b"PK\x03\x04"):
        return "parquet" if magic == b"PAR1" else "xlsx"
    start = whole_text(path, _unrecorded(context), 0).lstrip()
    if start.startswith(b"{") and b"\n" not in start:
        start = whole_text(path, _unrecorded(context), limits.LINE_BYTES).lstrip()
    first = start.partition(b"\n")[0].rstrip()
    unfinished = first.count(b"{") > first.count(b"}") and first.endswith((b"{", b"[", b","))
    if re.match(rb"\[\s*\{", start) or (
        start.startswith(b"{") and (unfinished or len(first) > limits.LINE_BYTES)
    ):
        return "document"
    lines = [line for line in start[: 1 << 16].split(b"\n", 9)[:9] if not line.startswith(b"#")]
    objects = re.search(rb'(?m)^\s?\s?\{\s*"', start[: 1 << 16])
    return "json" if objects or any(map(parse_line, lines[:1])) else "text"


def tables_of(
    path: Source, context: Context, known: Callable[[str], object], typed: bool = False
) -> Iterator[Iterator[Cells]]:
    """Yield the batches of a text file, or those of each sheet of a workbook.

    In a table that a person `typed`, a short last line is no sign of damage.
    """
    if isinstance(path, Frame):
        yield path.as_text()
    elif format_of(path, context) == "xlsx":
        yield from sheets(path, context)
    else:
        blocks = text_blocks(path, context)
        yield split(blocks if typed else whole_lines(blocks, context), known, context)


@contextlib.contextmanager
def naming(path: Source) -> Iterator[None]:
    """Begin any refusal with the name of its file."""
    try:
        yield
    except ReadError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise type(error)(f"{path}{joint}{error}") from error


def read_file(path: Source, context: Context) -> Iterator[pa.Table]:
    form = format_of(path, context)
    yield from map(Contradictions().check, _tables(path, form, context))
    _check_enough_was_read(context.account, form)


def _tables(path: Source, form: str, context: Context) -> Iterator[pa.Table]:
    def again() -> Iterator[Section]:
        return _sections(path, form, _unrecorded(context))

    keyed = Readers(context, again)
    above, reader = None, None
    for header, batch in _sections(path, form, context):
        for start in range(0, len(batch), limits.TABLE_ROWS):
            piece = batch[start : start + limits.TABLE_ROWS]
            if form in ("json", "document"):
                yield from keyed.read(header, piece)
                continue
            if reader is None or above is not header:
                above, reader = header, Reader(header, piece, context, again)
            yield from reader.read(piece)


def _unrecorded(context: Context) -> Context:
    return dataclasses.replace(context, account=Account(), units={}, first_units={}, separator=None)


def _sections(path: Source, form: str, context: Context) -> Iterator[Section]:
    if isinstance(path, Frame):
        return table_sections(path.table, context)
    if form == "parquet":
        found = parquet_sections(path, context)
    elif form == "json":
        found = json_sections(text_blocks(path, context), context)
    elif form == "document":
        text = whole_text(path, context, limits.DOCUMENT_BYTES)
        if len(text) > limits.DOCUMENT_BYTES:
            raise ReadError(
                f"A JSON document may have {limits.DOCUMENT_BYTES >> 20} MiB. Use JSON Lines."
            )
        found = document_sections(text, context)
    else:
        found = with_labels(_sheet_sections(path, context))
    return with_partitions(found, path)


def _sheet_sections(path: Path, context: Context) -> Iterator[Section]:
    refusal: NoReadingsError = IdleError("The file is empty.")
    read = False
    for number, batches in enumerate(tables_of(path, context, recognised)):
        try:
            yield from sections(batches, context)
            read = True
        except NoReadingsError as error:
            refusal = error if number == 0 else refusal
    if not read:
        raise refusal


def _check_enough_was_read(account: Account, form: str) -> None:
    harmless = ("blank", "header or title", NOT_A_TABLE)
    lost = {reason: count for reason, count in account.set_aside.items() if reason not in harmless}
    if lost and not account.used:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in lost.items())
        refusal = NoReadingsError if form == "document" else ReadError  # it may hold settings
        raise refusal(f"No line holds a reading: {reasons}.")
    if (nameless := lost.get(NO_TAG_REASON, 0)) > account.used:
        raise ReadError(
            f"{nameless:,} lines name no tag or valve, and only {account.used:,} do."
            " Fill in the name on every line."
        )
    if (timeless := lost.get(NO_TIME_REASON, 0)) > max(account.used, 50):
        raise ReadError(
            f"{timeless:,} lines have no readable time, and only {account.used:,} have one."
            " Export times like 2024-03-04 09:00:00."
        )
