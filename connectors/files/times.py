"""Times in any spelling to microseconds in UTC."""

import functools
import re
from collections.abc import Iterable, Iterator
from datetime import date, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import ReadError
from connectors.files.cells import Integers, mask
from connectors.files.dates import MONTHS, Calendar
from connectors.files.options import Context, zone_named
from connectors.files.zones import DAY, HOUR, NO_TIME, SECOND, Owners, WallClock

_WEEKDAY = r"[^\d\s,;|:./-]{2,10}\.?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-zäéû]{{0,7}}\.?"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:\d{{1,4}}(?:-|/|\. ?)\d\d?(?:-|/|\. ?)\d{{1,4}}\.?"
    rf"|\d{{1,4}}(?:st|nd|rd|th|\.)?[ /-]?{_MONTH},?[ /-]?\d\d?(?:\d\d)?"
    rf"|{_MONTH}[ /-]+\d\d?(?:st|nd|rd|th)?,?[ /-]\d{{2,4}}|\d{{4}}年\d\d?月\d\d?日)"
)
_CLOCK = r"\d\d?[:h]\d\d(?::\d\d(?:[.,:]\d+)?)?"
_DOTTED_CLOCK = r"\d\d?\.\d\d(?:\.\d\d(?:[.,]\d+)?)?"
_AFTER = r"[\xa0\u202f]?(?: *[ap]\.? ?m\.?)? ?[a-z]{0,5} ?(?:[+-]\d\d?:?\d*)?(?:\s[a-z][\w/+-]*)?"
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d"
DATE = re.compile(rf"(?i){_DATE}(?:[ T]00:00:00)?|{_COMPACT}")
CLOCK = re.compile(rf"(?i)(?:{_CLOCK}|\d\d?\.\d\d\.\d\d){_AFTER}")
MOMENT = re.compile(
    rf"(?i)(?:{_DATE}|{_COMPACT})(?:[\sT,_:@\xa0-]+|,? (?:at|um) )"
    rf"(?:{_CLOCK}|{_DOTTED_CLOCK}|\d\d-\d\d-\d\d|\d{{6}}(?:\.\d+)?){_AFTER}(?:\[.*\])?"
    rf"|{_DATE}|{_CLOCK}{_AFTER},? {_DATE}|(?:{_WEEKDAY} )?{_MONTH} +\d\d? {_CLOCK}{_AFTER} \d{{4}}"
)
# 1.70954E+09 has lost its digits to a spreadsheet, and is no longer a time.
_COUNT = r"[0-9]+(?:\.[0-9]*)?|[0-9]\.[0-9]{9,}[eE]\+?[0-9][0-9]?"

# Each brings a rarer spelling to date, then hours:minutes.
_RESPELLINGS = (
    (r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
    (r"([ T_]\d\d?)[.-](\d\d)[.-](\d\d)([.,]\d+)?( ?[AP]M|Z)?$", r"\1:\2:\3\4\5"),
    (r"^(\S+ \d\d?)[.h](\d\d)$", r"\1:\2"),
    (r"^(\S+ \d\d)(\d\d)(\d\d)$", r"\1:\2:\3"),
    (r"^([^\s:]+\d{4}):(\d\d:)", r"\1 \2"),
    (rf"(?i)^({_CLOCK}(?: ?[ap]m)?),? ({_DATE})$", r"\2 \1"),
    (r"^(\D+\d\d?) (\d\d?:.*) (\d{4})$", r"\1 \3 \2"),
)
_REST = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)(?:[.,:](?P<fraction>\d+))?)?"
    r"[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.? ?m\b\.?)?\s*(?P<zone>[^\[]{0,50})(?:\[.*\])?$"
)
_ABBREVIATIONS = {
    **{"wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2},
    **{"eest": 3, "msk": 3, "jst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cdt": -5},
    **{"mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_LOCAL, _UNCLEAR = 100 * HOUR, 101 * HOUR  # stand for offsets: no zone, and one such as IST
_SERIAL_1970 = 25_569  # spreadsheets count days from 1900
_EPOCH_SECONDS = (3e8, 4.2e9)  # 1979 to 2103; no two units overlap in that span


def is_count(text: str) -> bool:
    """Say whether a number is in the range of an epoch, spreadsheet or yyyymmdd time."""
    if not re.fullmatch(_COUNT, text := text.replace(",", ".")):
        return False
    if re.fullmatch(rf"{_COMPACT}(?:\d{{6}})?", text):
        return True
    size = float(text)
    low, high = _EPOCH_SECONDS
    return 29_000 < size < 73_000 or any(low <= size / 1000**n < high for n in range(4))


def zone_in(header: str) -> tzinfo | None:
    """Return the zone that a name such as `Time (UTC)` gives."""
    named = re.search(r"(?i)(?:utc|gmt)(?: ?[+-][\d:]+)?|(?<=[\[(])\w{4,}/\w{4,}(?=[\])])", header)
    return zone_named(named[0]) if named else None


def dates_in(columns: Iterable[pa.Array]) -> Iterator[list[str]]:
    """Yield the distinct dates, as written, of each of these columns."""
    for column in columns:
        if pa.types.is_string(column.type):
            heads, _ = _halves(_respelled(_trimmed(pc.unique(column))))
            yield [_date_and_hour(head)[0] for head in heads.dictionary.to_pylist()]


class Clock:
    """Reads one column of times, piece by piece."""

    def __init__(self, context: Context, calendar: Calendar, zone: tzinfo | None = None) -> None:
        self._context = context
        self._calendar = calendar
        self._wall_clock = WallClock(context, zone)

    def read(self, cells: pa.Array, lines: Integers, series: Owners | None) -> Integers:
        """Return microseconds in UTC, and NO_TIME where a cell holds no time."""
        if pa.types.is_string(cells.type):
            cells = _standard(cells)
        if pa.types.is_temporal(cells.type):
            zone = getattr(cells.type, "tz", None)
            times = _in_calendar(_integers(cells.cast(pa.timestamp("us", zone), safe=False)))
            if zone:
                return times
            local = np.ones(len(cells), bool)
        elif pa.types.is_string(cells.type):
            times, local = self._texts(cells, lines)
        else:
            times, local = self._numbers(cells)
        rows = np.flatnonzero(local & (times != NO_TIME))
        if len(rows) == len(times):
            return self._wall_clock.to_utc(times, lines, series) if len(rows) else times
        if len(rows):
            times = times.copy()
            owners = (lambda some: series(rows[some])) if series else None
            times[rows] = self._wall_clock.to_utc(times[rows], lines[rows], owners)
        return times

    def _texts(self, cells: pa.Array, lines: Integers) -> tuple[Integers, np.ndarray]:
        cells = _trimmed(cells)
        times, local = self._written(cells, lines)
        if len(rows := np.flatnonzero(times == NO_TIME)):
            times[rows], local[rows] = self._written(_respelled(cells.take(rows)), lines[rows])
        if len(rows := np.flatnonzero(times == NO_TIME)):
            times[rows], local[rows] = self._numbers(_counts(cells.take(rows)))
        return times, local

    def _written(self, cells: pa.Array, lines: Integers) -> tuple[Integers, np.ndarray]:
        # Cut at the first colon, both halves repeat so often that each is parsed just once.
        heads, rests = _halves(cells)
        head, rest = heads.indices.to_numpy(), rests.indices.to_numpy()
        texts, hours = zip(*map(_date_and_hour, heads.dictionary.to_pylist()), strict=True)
        days = self._calendar.read(list(texts), lambda i: int(lines[np.argmax(head == i)]))
        midnight = np.array([(day - date(1970, 1, 1)).days * DAY if day else -1 for day in days])
        past, half, offset = (part[rest] for part in _past_the_hour(rests.dictionary))
        hour = np.array(hours)[head]
        known = (midnight[head] != -1) & (past >= 0) & (hour <= np.where(half >= 0, 12, 24))
        unclear = known & (offset == _UNCLEAR)
        if unclear.any() and not self._context.setting("timezone"):
            row = int(np.argmax(unclear))
            raise ReadError(
                f"line {lines[row]}: the zone of {cells[row]} is unclear. Give --timezone."
            )
        local = offset >= _LOCAL
        hour = np.where(half >= 0, hour % 12 + 12 * half, hour)
        times = midnight[head] + hour * HOUR + past - np.where(local, 0, offset)
        return np.where(known, times, NO_TIME), local

    def _numbers(self, cells: pa.Array) -> tuple[Integers, np.ndarray]:
        size = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        times = np.full(len(size), NO_TIME)
        low, high = _EPOCH_SECONDS
        for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
            if (rows := (size >= low * 1000**power) & (size < high * 1000**power)).any():
                times[rows] = np.rint(size[rows] * (SECOND / 1000**power))
                self._context.account.assume(f"times are {unit} since 1970")
        if (serial := (size > 29_000) & (size < 73_000)).any():
            seconds = (size[serial] - _SERIAL_1970) * 86_400
            # Days are saved to a few decimals, which puts whole seconds a little off.
            whole = np.rint(seconds)
            seconds = np.where(abs(seconds - whole) < 0.045, whole, seconds)
            times[serial] = np.rint(seconds * 1000).astype(np.int64) * 1000
            self._context.account.assume("times are spreadsheet day numbers")
        if (compact := (size > 1.97e13) & (size < 2.1e13)).any():
            texts = _respelled(pa.array(size[compact].astype(np.int64)).cast(pa.string()))
            times[compact] = self._written(texts, np.flatnonzero(compact))[0]
        return times, serial | compact


def _standard(cells: pa.Array) -> pa.Array:
    """Read a column that is all ISO 8601 or all numbers at Arrow's speed; leave any other."""
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.float64()):
        try:
            if kind != pa.float64() or not re.fullmatch(_COMPACT, cells[0].as_py() or ""):
                cells[:8].cast(kind)  # a failing cast is slow, so try a few first
                return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return cells


def _integers(values: pa.Array) -> Integers:
    return np.asarray(values.cast(pa.int64()).fill_null(NO_TIME))


def _in_calendar(times: Integers) -> Integers:
    """Blank the years 1 and 9999, which databases write for no time."""
    low, high = -25_000 * DAY, 84_000 * DAY
    if not len(times) or low < times.min() <= times.max() < high:
        return times
    return np.where((times > low) & (times < high), times, NO_TIME)


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells.fill_null(""), " \t\r\xa0\"'=#")


def _respelled(cells: pa.Array) -> pa.Array:
    for pattern, replacement in _RESPELLINGS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    undated = pc.match_substring_regex(cells, rf"(?i)^(?:{_DATE}|{_COMPACT})$")
    return pc.if_else(undated, pc.binary_join_element_wise(cells, "00:00", " "), cells)


def _counts(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(cells, ",", ".")
    exact = pc.match_substring_regex(cells, f"^(?:{_COUNT})$")
    return pc.if_else(exact, cells, None).cast(pa.float64())


def _halves(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    cells = pc.if_else(pc.match_substring(cells, ":"), cells, ":")
    halves = pc.split_pattern(cells, ":", max_splits=1)
    head, rest = (pc.list_element(halves, i).dictionary_encode() for i in (0, 1))
    return head, rest


def _date_and_hour(head: str) -> tuple[str, int]:
    found = len(head) < 60 and re.fullmatch(r"(.*?)(?:,? (?:at|um) |[\sT,_@t-]+)(\d\d?)", head)
    return (found[1], int(found[2])) if found else ("", 0)


def _past_the_hour(rests: pa.Array) -> tuple[Integers, Integers, Integers]:
    """Return microseconds (-1 if unreadable), half of the day (-1 if none) and zone offset."""
    parts = pc.extract_regex(rests, _REST)

    def number(texts: pa.Array) -> Integers:
        return _integers(pc.utf8_lpad(texts, 1, "0"))

    micros = pc.utf8_slice_codeunits(pc.utf8_rpad(parts.field("fraction"), 6, "0"), 0, 6)
    seconds = number(parts.field("minute")) * 60 + number(parts.field("second"))
    half = pc.index_in(pc.utf8_lower(parts.field("half")), pa.array(["a", "p"])).fill_null(-1)
    zones = parts.field("zone").dictionary_encode()
    offsets = np.array([_offset(zone) for zone in zones.dictionary.to_pylist()])
    offset = offsets[zones.indices.to_numpy()]
    readable = mask(parts.is_valid()) & (offset != NO_TIME)
    return np.where(readable, seconds * SECOND + number(micros), -1), _integers(half), offset


@functools.lru_cache(1000)
def _offset(zone: str) -> int:
    zone = re.sub(r"(?:(?<=\d)|(?<=^z))\s[\w/+-]+$|^uhr$", "", zone.strip().lower())
    if not zone:
        return _LOCAL
    if zone in _ABBREVIATIONS:
        return _ABBREVIATIONS[zone] * HOUR
    named = zone_named(zone) if re.match(r"z$|utc|gmt|[+-]\d", zone) else None
    if named and (offset := named.utcoffset(None)) is not None:
        return int(offset.total_seconds()) * SECOND
    return _UNCLEAR if re.fullmatch("[a-z]{2,4}t", zone) else int(NO_TIME)
