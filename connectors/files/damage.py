"""Signs that joining exports, or saving one from a spreadsheet, has damaged it."""

import re
from datetime import date

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files.cells import Cells, Integers, Mask, mask, matching
from connectors.files.dates import meanings
from connectors.files.zones import NO_TIME, SECOND
from connectors.words import to_number

LOST_SECONDS = (
    "lines of the same minute are of one time (if a spreadsheet dropped their seconds, use the"
    " original export)"
)
WIDENED_LINES = 5  # in a row; fewer are damage to single lines
_UNSPLIT = r'^"?\d.*\d:\d\d[^;\t|,]*(?:,\d+)?[;\t|,]"?-?\d'  # a time and a number in one cell


def refuse_glued_header(batch: Cells, first_name: str, width: int) -> None:
    """Files joined with no line end between them hide a header, whose columns may differ."""
    last, beyond = batch.columns[width - 1 : width + 1]
    if pa.types.is_string(last.type) and first_name.isascii() and first_name:
        glued = matching(last, rf'\d"*{re.escape(first_name)}"?$')
        if (glued := glued & mask(beyond.is_valid())).any():
            raise ReadError(
                f"line {batch.lines[np.argmax(glued)]}: another export's header begins within"
                " this line. Start it on a new line."
            )


def refuse_widened(wider: Mask, lines: Integers) -> None:
    """A logger that was given another tag may have put it anywhere among the columns."""
    runs = np.convolve(wider, np.ones(WIDENED_LINES, np.int64), "full") == WIDENED_LINES
    if runs.any():
        raise ReadError(
            f"line {lines[np.argmax(runs) - WIDENED_LINES + 1]}: from here the lines have more"
            " cells than the header. Add a header above them that names all their columns."
        )


def refuse_narrowed(batch: Cells, width: int) -> None:
    """Where a tag was taken out, the last column ends and its values go on in the one before."""
    last = batch.column(width - 1)
    if not WIDENED_LINES <= last.null_count <= len(last) - WIDENED_LINES:
        return
    end = len(last) - last.null_count
    if last[:end].null_count:
        return
    before, old, new = (
        np.array([to_number((cell or "").replace(",", ".")) for cell in cells.to_pylist()])
        for cells in (
            batch.column(width - 2)[end - WIDENED_LINES : end],
            last[end - WIDENED_LINES : end],
            batch.column(width - 2)[end : end + WIDENED_LINES],
        )
    )
    if np.ptp(new) > 0 and 5 * abs(new[0] - old[-1]) < abs(new - before[-1]).min():
        raise ReadError(
            f"line {batch.lines[end]}: from here the lines have fewer cells, and the values have"
            " moved a column. Add a header above them that names their columns."
        )


def refuse_other_separator(timeless: Cells) -> None:
    unsplit = matching(timeless.column(0), _UNSPLIT)
    if np.count_nonzero(unsplit) > 2:
        raise ReadError(
            f"line {timeless.lines[np.argmax(unsplit)]}: these readings have another separator"
            " than the rest. Give each export as a file of its own."
        )


def lack_seconds(times: Integers) -> bool:
    times = times[times != NO_TIME]
    return not (times % (60 * SECOND)).any() and 3 * len(np.unique(times)) < len(times) > 10


def refuse_regrouped(texts: pa.Array, decimal: Mask, lines: Integers, codes: Integers) -> None:
    """A spreadsheet with a decimal comma saves 45.123456 as 45.123.456, and leaves 45.12 alone."""
    grouped = matching(texts, r"^-?\d{1,3}(?:\.\d{3}){2,}$")
    if decimal.any() and grouped.sum() > 1:
        row = np.argmax(grouped[codes])
        raise ReadError(
            f"line {lines[row]}: {texts[int(codes[row])]} stands among numbers with a decimal"
            " point, so a spreadsheet has likely moved its point. Give the original export."
        )


def refuse_swapped(dates: set[date | str], title: str) -> None:
    """In another locale, 12/04 becomes 4 December, while 13/04 is no date and stays text."""
    texts = [day for day in dates if isinstance(day, str)]
    days = [day for day in dates if isinstance(day, date)]
    unfit = texts and not any({"dmy", "mdy"} <= meanings(text).keys() for text in texts)
    if unfit and all(day.day <= 12 for day in days) and any(day.day != day.month for day in days):
        raise ReadError(
            f"Sheet {title!r} has dates up to the 12th, but {min(texts)} as text: the spreadsheet"
            " has likely swapped day and month. Give the original export, or write 2024-03-04."
        )
