"""Finds the header among title, description and unit rows, and again where exports were joined."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import ReadError
from connectors.files import limits, names
from connectors.files.cells import EMPTY, Cells, Mask, mask, matching
from connectors.files.numbers import NUMBER
from connectors.files.options import Context, named_fields
from connectors.files.times import CLOCK, MOMENT, is_count
from connectors.files.title import Title, looked_up

NOT_A_TABLE = "not in a table of readings"
DEPTH = 30  # rows between a header and its first reading
ABOVE = 3  # rows of tags above one that says Time
_STARTS_AS_TIME = r"^\W*(?:\d+[-/.:]\d+[-/.:]|\d{5}[\d.,]*\W*$)|\d:\d\d"


class NoReadingsError(ReadError):
    """A file or sheet that is something other than a table of readings."""


class IdleError(NoReadingsError):
    """An export of a time in which nothing was logged."""


@dataclass(frozen=True, eq=False)
class Header:
    names: list[str]
    units: dict[int, str]
    time: int = 0  # a column that has a time on each line of readings
    tags: dict[str, str] = field(default_factory=dict)  # by the number that stands for each
    markers: list[float] = field(default_factory=list)  # numbers that stand for no value
    subject: str = ""  # the one tag that its title names


def recognised(cell: str) -> bool:
    return bool(NUMBER.match(cell) or _is_moment(cell) or names.TIME.fullmatch(names.key(cell)))


def sections(batches: Iterable[Cells], context: Context) -> Iterator[tuple[Header, Cells]]:
    """Yield the rows below each header, with that header."""
    header: Header | None = None
    waiting = EMPTY
    marked = itertools.chain(((batch, False) for batch in batches), [(EMPTY, True)])
    for batch, last in marked:
        waiting = waiting + batch if len(batch) else waiting
        if header is None:
            found = _first_header(waiting, last, named_fields(context.options.fields).get("time"))
            if found is None and not last and len(waiting) < limits.HEADER_LINES + DEPTH:
                continue
            if found is None:
                context.account.skip(NOT_A_TABLE, len(waiting) + sum(len(b) for b, _ in marked))
                raise _why_not(waiting)
            header, start = found
            _refuse_readings_in_title(waiting[:start])
            header = _titled(header, waiting[:start], context.name, header)
            context.account.skip("header or title", start)
            waiting = waiting[start:]
        timeless = _timeless(waiting, header)
        start, end = 0, len(waiting) if last else _top(timeless, len(waiting))
        for row in _possible_headers(waiting, header, timeless):
            if row < start:
                continue
            top = max(_top(timeless, row), start)
            if not last and row + DEPTH > len(waiting):
                end = top  # its readings may be in the next batch
                break
            first = max(top, row - ABOVE)
            if found := _find(waiting[first : row + DEPTH].rows(), row - first, header):
                yield header, waiting[start:first]
                context.account.skip("header or title", found[1])
                start = first + found[1]
                header = _titled(found[0], waiting[top:start], context.name, header)
        end = max(start, end)
        yield header, waiting[start:end]
        waiting = waiting[end:]


def _titled(header: Header, above: Cells, file: str, previous: Header) -> Header:
    """Add what the title declares. A header that is only repeated keeps what an earlier one did."""
    rows = [row for row in above.rows() if row[header.time] != header.names[header.time]]
    title = Title([list(filter(None, row)) for row in rows if any(row)])
    tags, markers = title.tags_by_number() or previous.tags, title.markers() or previous.markers
    columns, subject = [looked_up(name, tags) for name in header.names], title.subject(file)
    subject = subject if title.rows else previous.subject
    return Header(columns, header.units, header.time, tags, markers, subject)


def _refuse_readings_in_title(title: Cells) -> None:
    dated = [i for i, row in enumerate(title.rows()) if MOMENT.match(row[0][:80])]
    if len(dated) > 2:
        raise ReadError(
            f"line {title.lines[dated[0]]}: these readings have no header of their own, or another"
            " separator than the rest. Give each export as a file of its own."
        )


def _first_header(batch: Cells, complete: bool, time: str | None) -> tuple[Header, int] | None:
    for size in (2 * DEPTH, limits.HEADER_LINES + DEPTH):
        if not len(batch) or (len(batch) < size and not complete):
            return None
        rows = batch[:size].rows()
        for index in range(len(rows) if size >= len(batch) else size - DEPTH):
            if found := _find(rows, index, time=time):
                return found
        if found := _above_first_dates(rows, enough=DEPTH if size < len(batch) else 1):
            return found
    return None


def _find(
    rows: list[list[str]], index: int, previous: Header | None = None, time: str | None = None
) -> tuple[Header, int] | None:
    """Return the header and first row of readings, if this row names a column of times.

    `time` is the name that the user gave for that column.
    """
    row = rows[index]
    named = [i for i, cell in enumerate(row) if cell and (cell == time or names.is_time(cell))][:50]
    named.sort(key=lambda i: bool(names.per_second(row[i])))
    if previous and not named and _begins_like(row, previous):
        named = [previous.time]
    if not named or sum(map(bool, row)) < 2 or any(map(_is_moment, row)):
        return None
    for start in range(index + 1, min(index + DEPTH, len(rows))):
        cells = rows[start]
        timed = [i for fits in (_is_moment, is_count) for i in named if fits(cells[i])]
        if timed and sum(map(bool, cells)) > 1:
            return _choose(rows[max(index - ABOVE, 0) : start], rows[start:], timed[0]), start
    return None


def _begins_like(row: list[str], header: Header) -> bool:
    cells = [cell for cell in row if cell]
    alike = row[header.time] == header.names[header.time] and not any(map(NUMBER.match, cells))
    return alike and len(set(cells)) == len(cells)


def _above_first_dates(rows: list[list[str]], enough: int) -> tuple[Header, int] | None:
    """Find the readings by their dates, where no name says which column is the time."""
    dated = np.array([any(map(_is_moment, row[:20])) and sum(map(bool, row)) > 1 for row in rows])
    filled = np.flatnonzero([any(row) for row in rows])
    edges = np.flatnonzero(np.diff(dated[filled], prepend=False, append=False)).reshape(-1, 2)
    lengths = edges[:, 1] - edges[:, 0]
    if not len(edges) or lengths.max() < enough:
        return None
    # A title may hold a date or two, such as the start and end of the export.
    start = int(filled[edges[np.argmax(lengths >= min(3, lengths.max())), 0]])
    above = [row for row in rows[max(start - DEPTH, 0) : start] if not any(map(_is_moment, row))]
    if not any(map(any, above)):
        raise ReadError("The first line holds readings. Add a header that names the columns.")
    column = next(i for i, cell in enumerate(rows[start]) if _is_moment(cell))
    return _choose(above, rows[start:], column), start


def _choose(rows: list[list[str]], readings: list[list[str]], time: int) -> Header:
    """Pick the row that names the tags, out of those above the first reading."""
    rows = [row for row in rows if any(row) and not any(map(_is_moment, row))]
    rows = [row for row in rows if names.key(row[time]) != "numberofvalues"] or rows  # PI DataLink
    used = {i for row in readings[:5] for i, cell in enumerate(row) if cell and i != time}

    def merit(row: list[str]) -> tuple[object, ...]:
        label = names.key(row[time]) or names.key(row[0])
        cells = [row[i] for i in used if row[i]]
        return (
            not _is_units(row, time) and label not in names.DESCRIPTION,
            not all(NUMBER.match(cell) for cell in cells),
            not re.match("#(?:group|datatype|default)$", row[0]),
            2 * len(cells) > len(used),
            names.is_time(row[time]) or label in names.TAG,
            len(cells),
        )

    index = max(range(len(rows)), key=lambda i: merit(rows[i]))
    chosen = [names.unguarded(cell) for cell in rows[index]]
    chosen[0] = chosen[0].removeprefix("#").strip() if names.is_time(chosen[0]) else chosen[0]
    if not names.is_time(chosen[time]) and names.key(chosen[time]) in names.TAG:
        chosen[time] = "time"  # the row's label, as in Tag, FT101, FT102
    _name_from_neighbours(chosen, rows[:index], rows[index + 1 :], used, time)
    unit_rows = [row for row in rows if _is_units(row, time) and row is not rows[index]]
    units = {i: cell.strip("[]()") for row in unit_rows[:1] for i, cell in enumerate(row) if cell}
    return Header(chosen, units, time)


def _name_from_neighbours(
    chosen: list[str], above: list[list[str]], below: list[list[str]], used: set[int], time: int
) -> None:
    """Join names that are spread over two rows, as FT101 over Value, or FIC101 over OP and PV."""
    labels = [chosen[i] for i in used if chosen[i] and not names.is_time(chosen[i])]
    if len(set(labels)) == len(labels):
        return
    kinds = [row for row in below if len({(chosen[i], row[i]) for i in used}) == len(used)]
    if kinds and any(map(names.INSTRUMENT.fullmatch, labels)):  # FT101 twice, over Min and Max
        above, below = [], kinds
    if owners := next((row for row in reversed(above) if sum(map(bool, row)) > 1), None):
        owner = ""
        for i, cell in enumerate(chosen):
            owner = owners[i] or owner
            if cell and owner and not names.is_time(cell):
                plain = names.key(cell) in names.VALUE + names.AVERAGE
                chosen[i] = owner if plain else f"{owner}.{cell}"
    elif below and not _is_units(below[0], time):
        for i in used:
            if below[0][i] and not names.is_time(chosen[i]):
                chosen[i] = f"{chosen[i]}.{below[0][i]}"


def _is_units(row: list[str], time: int) -> bool:
    if names.key(row[time]) in names.UNIT:
        return True
    cells = [cell for i, cell in enumerate(row) if cell and i != time and not names.is_time(cell)]
    if names.is_time(row[time]) and all(cell.isalnum() for cell in cells):
        return False  # Time, F, T, M1 are names
    units = [c for c in cells if names.MEASURE.fullmatch(c) or re.fullmatch(r"\[.*\]|\(.*\)|-", c)]
    return 2 * len(units) >= len(cells) > 0


def _is_moment(cell: str) -> bool:
    return 4 < len(cell) < 80 and bool(MOMENT.fullmatch(cell.strip("'#")) or CLOCK.fullmatch(cell))


def _timeless(batch: Cells, header: Header) -> Mask:
    return ~matching(batch.column(header.time), _STARTS_AS_TIME)


def _top(timeless: Mask, row: int) -> int:
    """Find the first of the lines without a time that lead up to this one, and may be a title."""
    floor = max(row - limits.HEADER_LINES, 0)
    timed = np.flatnonzero(~timeless[floor:row])
    return floor + int(timed[-1]) + 1 if len(timed) else floor


def _possible_headers(batch: Cells, header: Header, timeless: Mask) -> list[int]:
    rows = np.flatnonzero(timeless)
    if header.time >= len(batch.columns) or not len(rows):
        return []
    texts = [column.take(pa.array(rows)).fill_null("") for column in batch.columns]
    lines = pc.binary_join_element_wise(*texts, "\t")
    named = mask(pc.match_substring_regex(lines, names.TIME_WORD, ignore_case=True))
    if not names.is_time(label := header.names[header.time]):
        named |= mask(pc.equal(texts[header.time], label)) & matching(lines, r"\pL")
    named &= ~matching(lines, r"\d:\d\d:\d\d")
    return list(rows[named].tolist())


def _why_not(batch: Cells) -> NoReadingsError:
    rows = [row for row in batch[: 2 * DEPTH].rows() if any(row)]
    if not rows:
        return IdleError("The file is empty.")
    for index, row in enumerate(rows):
        for column, cell in enumerate(row):
            if names.TIME.fullmatch(names.key(cell)) and sum(map(bool, row)) > 1:
                if index + 1 == len(rows):
                    return IdleError("There are no readings below the header.")
                return NoReadingsError(
                    f"The column {cell!r} holds {rows[index + 1][column][:40]!r}, which is not a"
                    " full date and time. Export times like 2024-03-04 09:00:00."
                )
    return NoReadingsError(
        f"No column of dates and times was found in the first {limits.HEADER_LINES:,} lines."
        " Cells must be separated by commas, semicolons, tabs or bars."
    )
