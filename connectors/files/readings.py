"""Takes the rows below a header through the times, numbers and quality stages."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.files import damage, names
from connectors.files.cells import Cells, Integers, Mask, as_text, mask, matching, tidy
from connectors.files.columns import Columns
from connectors.files.dates import Calendar
from connectors.files.fields import with_fields
from connectors.files.header import Header
from connectors.files.numbers import NUMBER, REASONS, Numbers, may_be_reading
from connectors.files.options import Context
from connectors.files.quality import Quality
from connectors.files.shape import Group, find_shape
from connectors.files.times import Clock, dates_in, zone_in
from connectors.files.units import note_unit, note_units
from connectors.files.value_columns import ValueColumn
from connectors.files.zones import NO_TIME, SECOND
from connectors.words import opposites, own_code

TIME = pa.timestamp("us", "UTC")
NO_TIME_REASON, NO_TAG_REASON = "no readable time", "no tag or valve"


class Reader:
    """Turns the batches below one header into readings tables.

    `again` starts the file's rows afresh, for what only a later line can settle.
    """

    def __init__(
        self,
        header: Header,
        first: Cells,
        context: Context,
        again: Callable[[], Iterable[tuple[Header, Cells]]] = tuple,
    ) -> None:
        self._context = context
        self._as_written = header
        self._header = header = with_fields(header, context)
        self._again = again
        self._columns = Columns(header, first, self._whole_column)
        self._shape = find_shape(self._columns, context)
        groups = self._shape.groups
        calendar = Calendar(context, lambda: dates_in(self._all_times()))
        self._clocks = [
            Clock(context, calendar, zone_in(" ".join(self._title(i) for i in group.time)))
            for group in groups
        ]
        self._numbers = Numbers(context)
        self._series = [series for group in groups for series in group.series]
        for series in self._series:
            if series.unit and not (self._shape.valve or self._shape.tag):
                note_unit(context, series.name, series.unit)
        keys = self._columns.keys
        self._numbered = any(names.TAG_NUMBER.fullmatch(keys[i]) for i in self._shape.tag)
        self._qualities = {
            index: Quality(context, keys, index, self._columns.texts)
            for index in {index for series in self._series for index in series.quality}
        }
        used = [i for group in groups for i in group.time] + [s.value for s in self._series]
        self._width = 1 + max(*used, *(i for i, name in enumerate(self._as_written.names) if name))
        self._states = functools.cache(self._states_in)
        self._numeric: set[int] = set()  # columns known to be tags, and not remarks

    def read(self, batch: Cells) -> list[pa.Table]:
        aside: dict[str, int] = {}

        def keeping(keep: Mask, reason: str) -> Cells:
            aside[reason] = len(keep) - int(keep.sum())
            return batch.filter(keep)

        if len(batch.columns) > self._width:
            damage.refuse_glued_header(batch, self._header.names[0], self._width)
            wider = _any_match(batch.columns[self._width :], NUMBER.pattern)
            damage.refuse_widened(wider, batch.lines)
            batch = keeping(~wider, "more cells than the header")
        if self._context.separator and not self._shape.tag and len(self._series) > 1:
            damage.refuse_narrowed(batch, self._width)
        labels = self._labels(batch)
        if "tag" in labels and names.key(self._title(self._shape.tag[0])) == "varname":
            own = mask(pc.starts_with(batch.column(self._shape.tag[0]), "$RT_"))
            batch = keeping(~own, "logger's own record")
            labels = self._labels(batch)
        tables, timed = [], np.zeros(len(batch), bool)
        named = np.ones(len(batch), bool)
        for column in labels.values():
            named &= mask(column.is_valid())
        self._numbers.learn_mark([batch.column(series.value) for series in self._series])
        for group, clock in zip(self._shape.groups, self._clocks, strict=True):
            if len(batch):
                times = clock.read(self._time(batch, group), batch.lines, _owners(labels))
                timed |= (keep := times != NO_TIME)
                if not labels and damage.lack_seconds(times[:200]):
                    self._context.account.assume(damage.LOST_SECONDS)
                if (keep := keep & named).any():
                    tables.append(self._table(batch, group, times, labels, keep))

        account = self._context.account
        account.used += int(np.count_nonzero(timed & named))
        if not (timed & named).all():
            timeless = batch.filter(~timed)
            if self._context.separator:
                damage.refuse_other_separator(timeless)
            filled = _any_match(timeless.columns, r"\S")
            aside |= {"blank": int((~filled).sum()), NO_TIME_REASON: int(filled.sum())}
            aside[NO_TAG_REASON] = int((timed & ~named).sum())
        for reason, lines in aside.items():
            account.skip(reason, lines)
        return [table for table in tables if table.num_columns > 1 + len(labels)]

    def _table(
        self, batch: Cells, group: Group, times: Integers, labels: dict[str, pa.Array], keep: Mask
    ) -> pa.Table:
        if self._shape.fraction:
            index, parts = self._shape.fraction
            counts = self._numbers.read(batch.column(index), batch.lines).to_numpy(False)
            counts = np.nan_to_num(counts).clip(0, parts - 1).astype(np.int64)
            times = times + counts * SECOND // parts
        every = keep.all()

        def cells(column: pa.Array) -> pa.Array:
            return column if every else column.filter(keep)

        lines = batch.lines if every else batch.lines[keep]
        columns = {"time": cells(pa.array(times, TIME))} | {k: cells(v) for k, v in labels.items()}
        owners = [columns[name] for name in labels]
        for series in group.series:
            written = cells(self._values(batch, series))
            if not self._shape.tag and self._is_remark(series, written):
                continue
            bad = np.zeros(len(lines) if series.quality else 0, bool)
            for index in series.quality:
                present = ~bad if self._shape.tag else ~bad & mask(written.is_valid())
                bad |= self._qualities[index].bad(cells(batch.column(index)), lines, present)
            if bad.any():
                written = pc.if_else(bad, pa.scalar(None, written.type), written)
            whose = owners if self._shape.tag else [*owners, series.name]
            noting = functools.partial(note_units, self._context, whose, lines=lines)
            states = functools.partial(self._states, series.value)
            values = self._numbers.read(written, lines, columns.get("tag"), noting, states)
            values = self._unmarked(values)
            name = "value" if self._shape.tag else series.name
            columns[name] = pc.if_else(bad, np.nan, values) if bad.any() else values
            if series.units is not None:
                self._context.units.update(noting(cells(batch.column(series.units))))
        return pa.table(columns)

    def _unmarked(self, values: pa.Array) -> pa.Array:
        if not self._header.markers:
            return values
        marked = pc.is_in(values, pa.array(self._header.markers))
        self._context.account.bad("the file's marker for no value", marked.true_count)
        return pc.if_else(marked, np.nan, values)

    def _title(self, index: int) -> str:
        return " ".join(filter(None, [self._header.names[index], self._header.units.get(index)]))

    def _time(self, batch: Cells, group: Group) -> pa.Array:
        if len(group.time) == 1:
            return batch.column(group.time[0])
        day, *clock = (as_text(batch.column(index)) for index in group.time)
        days = day.dictionary_encode()  # a spreadsheet gives a date the time of midnight
        bare = pc.replace_substring_regex(days.dictionary, r"[ T]00:00:00[.0Z]*$|\s+$", "")
        clock = [pc.utf8_trim(part, ' "') for part in clock]
        return pc.binary_join_element_wise(bare.take(days.indices), *clock, " ")

    def _values(self, batch: Cells, series: ValueColumn) -> pa.Array:
        cells = batch.column(series.value)
        for index in series.spare:
            if cells.null_count:
                cells = pc.coalesce(cells.cast(pa.string()), batch.column(index).cast(pa.string()))
        return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells

    def _is_remark(self, series: ValueColumn, cells: pa.Array) -> bool:
        """Say whether a column is free text, in which case it is no tag with only bad readings."""
        if series.value in self._numeric or not pa.types.is_string(cells.type):
            return False
        texts = [text for text in map(tidy, pc.unique(cells).to_pylist()) if text]
        if not texts or any(map(may_be_reading, texts)) or self._states(series.value):
            self._numeric.update([series.value] if texts else ())
            return False
        self._context.account.assume(f"the column {series.name[:60]!r} is text, not a tag")
        return True

    @functools.cached_property
    def _words(self) -> dict[int, set[str]]:
        """Gather the words of all columns that may hold states, in one pass over the file."""
        found = {series.value: set[str]() for series in self._series}
        worded = [i for i in found if self._shape.tag or not self._columns.mostly(i, NUMBER)]
        for batch, index in ((batch, i) for batch in self._batches() for i in worded):
            if len(found[index]) < REASONS:
                texts = pc.unique(as_text(batch.column(index)))
                found[index].update(map(tidy, texts.filter(matching(texts, r"^\D+$")).to_pylist()))
        return found

    def _states_in(self, index: int) -> dict[str, float]:
        """Number words such as Armed and Disarmed, or the only two that fill a tag's column."""
        shape, words = self._shape, sorted(self._words[index] - {""})
        codes = opposites(words)
        if not (codes or shape.tag or shape.valve or any(map(may_be_reading, words))):
            notes = self._columns.keys[index] in names.DESCRIPTION
            notes = notes or self._columns.is_sparse(index, shape.groups[0].time[0])
            codes = {word: own_code(word) for word in words if len(words) == 2 and not notes}
        for word, code in codes.items():
            self._context.account.assume(f"the state {word[:40]!r} is {code:g}")
        return codes

    def _labels(self, batch: Cells) -> dict[str, pa.Array]:
        labels = {}
        for label, columns in ("valve", self._shape.valve), ("tag", self._shape.tag):
            if parts := [batch.column(index) for index in columns]:
                labels[label] = self._names(_joined(parts), units=label == "tag")
        return labels

    def _names(self, cells: pa.Array, units: bool) -> pa.Array:
        """Return tags or valves as a dictionary, without padding, and null where blank."""
        if not pa.types.is_dictionary(cells.type):
            cells = cells.cast(pa.string()).dictionary_encode()
        untidy = pc.match_substring_regex(cells.dictionary, r"^$|^\W|\W$|\s\s|[^ -~]|^\d+\.0+$")
        if not (self._header.tags or pc.any(untidy).as_py()):
            return cells
        tidied = []
        for text in cells.dictionary.to_pylist():
            name = names.unguarded(tidy(text))
            if self._numbered and units:
                name = re.sub(r"^(\d+)\.0+$", r"\1", name)  # as a spreadsheet writes it
            name = self._header.tags.get(names.key(name), name)
            name, unit = names.split_unit(name) if units else (name, None)
            if unit:
                self._context.units[name] = unit
            tidied.append(name or None)
        return pa.array(tidied, pa.string()).dictionary_encode().take(cells.indices)

    def _all_times(self) -> Iterator[pa.Array]:
        for header, batch in self._again():
            if header.time == self._as_written.time:
                yield from (self._time(batch, group) for group in self._shape.groups)

    def _batches(self) -> Iterator[Cells]:
        return (batch for header, batch in self._again() if header.names == self._as_written.names)

    def _whole_column(self, index: int) -> Iterator[pa.Array]:
        return (batch.column(index) for batch in self._batches())


def _joined(parts: list[pa.Array]) -> pa.Array:
    if len(parts) == 1:
        return parts[0]
    texts = [pc.utf8_trim_whitespace(part.cast(pa.string())) for part in parts]
    owner = [text.fill_null("") for text in texts[:-1]]
    return pc.utf8_ltrim(pc.binary_join_element_wise(*owner, texts[-1], "."), ".")


def _owners(labels: dict[str, pa.Array]) -> Callable[[Integers], list[object]]:
    def owners(rows: Integers) -> list[object]:
        columns = [column.take(rows).dictionary_decode().to_pylist() for column in labels.values()]
        return list(zip(*columns, strict=True)) if columns else [None] * len(rows)

    return owners


def _any_match(columns: list[pa.Array], pattern: str) -> Mask:
    found = np.zeros(len(columns[0]), bool)
    for column in columns:
        if column.null_count < len(column):
            found |= matching(as_text(column), pattern)
    return found
