"""The stretch of time that `--from` and `--until` select."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files.dates import Calendar
from connectors.files.options import Context, ReadOptions
from connectors.files.times import Clock
from connectors.files.zones import EPOCH, NO_TIME, as_datetime


@dataclass(frozen=True)
class Window:
    """From `start` up to but not including `end`, in microseconds. None is no bound.

    >>> print(Window.of(Context(ReadOptions("Europe/Berlin", start="04.03.2024 09:00"))))
    from 2024-03-04 08:00:00 UTC
    """

    start: int | None
    end: int | None

    @classmethod
    def of(cls, context: Context) -> "Window":
        start = _moment("--from", context.options.start, context)
        end = _moment("--until", context.options.end, context)
        if start is not None and end is not None and start >= end:
            raise ReadError(f"--from ({shown(start)}) is not before --until ({shown(end)}).")
        return cls(start, end)

    def __bool__(self) -> bool:
        return self.start is not None or self.end is not None

    def __str__(self) -> str:
        bounds = {"from": self.start, "until": self.end}
        return " ".join(f"{word} {shown(t)}" for word, t in bounds.items() if t is not None)

    def before(self, table: pa.Table) -> pa.Table:
        return table[:0] if self.start is None else Window(None, self.start).cut(table)

    def cut(self, table: pa.Table) -> pa.Table:
        times = table["time"].to_numpy().view(np.int64)
        inside = times >= (NO_TIME if self.start is None else self.start)
        if self.end is not None:
            inside &= times < self.end
        return table if inside.all() else table.filter(inside)


def as_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def whole(options: ReadOptions) -> ReadOptions:
    return replace(options, start=None, end=None)


def shown(microseconds: int) -> str:
    return f"{as_datetime(microseconds):%Y-%m-%d %H:%M:%S} UTC"


def _moment(option: str, given: str | datetime | None, context: Context) -> int | None:
    """Read a time as one in a file is read, or one such as 14d as so long ago."""
    if given is None:
        return None
    if isinstance(given, str) and (ago := re.fullmatch(r"now|(\d{1,4}) ?([hdw])(?: ago)?", given)):
        hours = int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2]] if ago[1] else 0
        return as_microseconds(datetime.now(UTC).replace(microsecond=0) - timedelta(hours=hours))
    cells = pa.array([given if isinstance(given, str) else given.isoformat()])
    try:
        (time,) = Clock(context, Calendar(context, tuple)).read(cells, np.ones(1, np.int64), None)
    except ReadError as error:
        raise ReadError(f"{option}: {str(error).removeprefix('line 1: ')}") from None
    if time == NO_TIME:
        raise ReadError(f"{option} {given!r} is not a time. Write it like 2024-03-04T09:00 or 14d.")
    return int(time)
