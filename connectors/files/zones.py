"""Wall-clock times to UTC, through the hour that repeats when clocks go back."""

import functools
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files.cells import Integers, Mask
from connectors.files.options import Context, zone_named

SECOND = 1_000_000
QUARTER, HOUR, DAY = 900 * SECOND, 3600 * SECOND, 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NO_TIME = np.iinfo(np.int64).min
JITTER = 120 * SECOND  # a shorter step back is a late reading, not a clock change

Owners = Callable[[Integers], list[object]]  # says whose readings some rows are

# One zone for each rule in wide use, to recognise a clock change in a file that names no zone.
_CHANGING = (
    "Europe/London Europe/Berlin Europe/Athens America/New_York America/Mexico_City"
    " America/Santiago America/Sao_Paulo Australia/Sydney Africa/Cairo"
)


class WallClock:
    """Places the zoneless times of one file or stream, in the order in which they were written."""

    def __init__(self, context: Context, zone: tzinfo | None = None) -> None:
        self._context = context
        self._zone = zone
        self._trend = 0  # negative where the newest come first
        self._latest: dict[tuple[object, int], tuple[int, bool]] = {}  # by series and night

    def to_utc(self, local: Integers, lines: Integers, series: Owners | None) -> Integers:
        """Convert microseconds. Without `series` they are no log, and their order says nothing."""
        steps = np.diff(local)
        self._trend += int(np.count_nonzero(steps > 0)) - int(np.count_nonzero(steps < 0))
        if self._zone is None and (name := self._context.setting("timezone")):
            self._zone = zone_named(name)
            self._context.account.assume(f"times without a zone are in {name}")
        if self._zone is None:
            self._context.account.assume("times without a zone are in UTC (--timezone overrules)")
            if series:
                self._refuse_repeats(local, lines, series)
            return local
        quarters = pa.array(local // QUARTER).dictionary_encode()
        offsets = np.array([_offsets(self._zone, q) for q in quarters.dictionary.to_pylist()])
        before, after = offsets.T[:, quarters.indices.to_numpy()]
        utc: Integers = local - before
        if series and len(rows := np.flatnonzero(before > after)):
            begins_inside = not self._latest and rows[0] == 0 and rows[-1] < len(local) - 1
            again = self._second_pass(local[rows], series(rows))
            again |= begins_inside and not again.any()
            later = rows[again != (self._trend < 0)]
            utc[later] = local[later] - after[later]
        if len(skipped := np.flatnonzero(before < after)):
            raise ReadError(
                f"line {lines[skipped[0]]}: clocks in {self._zone} skipped"
                f" {_shown(local[skipped[0]])}. If the log keeps one time all year, give that as"
                " --timezone, such as UTC or UTC+01:00."
            )
        return utc

    def _refuse_repeats(self, local: Integers, lines: Integers, series: Owners) -> None:
        hours = pa.array(local // HOUR).dictionary_encode()
        repeats = np.array([_repeats_somewhere(hour) for hour in hours.dictionary.to_pylist()])
        if repeats.any():
            rows = np.flatnonzero(repeats[hours.indices.to_numpy()])
            for hour in np.unique(local[rows] // HOUR):
                inside = rows[local[rows] // HOUR == hour]
                if len(again := inside[self._second_pass(local[inside], series(inside), HOUR)]):
                    raise ReadError(
                        f"line {lines[again[0]]}: the hour of {_shown(local[again[0]])} comes"
                        " twice, as when clocks go back. Give --timezone, such as Europe/Berlin."
                    )

    def _second_pass(self, local: Integers, series: list[object], span: int = DAY) -> Mask:
        """Say which of these times, all in a repeated hour, were written the second time round."""
        onward = local if self._trend >= 0 else -local
        slots = list(zip(series, (local // span).tolist(), strict=True))
        again, twin = np.zeros((2, len(local)), bool)
        for row, (slot, time) in enumerate(zip(slots, onward.tolist(), strict=True)):
            latest, wrapped = self._latest.get(slot, (time - 1, False))
            again[row], twin[row] = wrapped or time < latest - JITTER, time == latest
            self._latest[slot] = time, again[row]
        if again.any():
            # In a log that is in time order, a tag with few readings follows the others.
            if len(back := np.flatnonzero(np.diff(onward) < -JITTER)) == 1:
                again[back[0] + 1 :] = True
            return np.array(again)
        # An export sorted by wall-clock time has each time twice in a row instead.
        rows, twins = Counter(slots), Counter(slots[row] for row in np.flatnonzero(twin))
        return np.array(twin & [3 * twins[slot] > rows[slot] > 1 for slot in slots])


def as_datetime(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(microseconds))


def _shown(microseconds: int) -> str:
    return f"{as_datetime(microseconds):%Y-%m-%d %H:%M}"


def _offsets(zone: tzinfo, quarter: int) -> tuple[int, int]:
    """Return a wall-clock time's offset from UTC before a clock change, and after it."""
    wall = as_datetime(quarter * QUARTER)
    before, after = (zone.utcoffset(wall.replace(fold=fold)) or timedelta() for fold in (0, 1))
    return int(before.total_seconds()) * SECOND, int(after.total_seconds()) * SECOND


@functools.lru_cache(100_000)
def _repeats_somewhere(hour: int) -> bool:
    if hour % 24 not in (23, 1, 2, 3):
        return False
    offsets = (_offsets(ZoneInfo(name), hour * 4) for name in _CHANGING.split())
    return any(before > after for before, after in offsets)
