"""Lists of periods: known faults, and times to leave out of a history."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files.dates import Calendar
from connectors.files.frames import Given, source_of
from connectors.files.options import NO_OPTIONS, Context, ReadOptions
from connectors.files.records import Record, literal, numbers_in, read_records
from connectors.files.source import naming
from connectors.files.times import Clock, dates_in, zone_in
from connectors.files.zones import NO_TIME, as_datetime

COLUMNS = {
    "valve": "valve_name valve_id",
    "start": "start_time start_date from begin onset",
    "end": "end_time end_date to until stop",
    "cause": "fault",
    "size": "",
    "kind": "",
}
OPEN_ENDS = ("", "open", "ongoing", "nat")


def read_periods(
    path: Given,
    options: ReadOptions | None = NO_OPTIONS,
    saved: ReadOptions | None = NO_OPTIONS,
) -> list[dict[str, Any]]:
    """Return each period, with its start and end in UTC. An open end is None."""
    path, context = source_of(path), Context(options or NO_OPTIONS, saved or NO_OPTIONS)
    with naming(path):
        records = read_records(path, COLUMNS, ("valve", "start", "end"), context)
        records = [(line, row) for line, row in records if not _is_remark(row)]
        if not records:
            return []
        texts = {name: pa.array([row[name] for _, row in records]) for name in ("start", "end")}
        calendar = Calendar(context, lambda: dates_in(texts.values()))
        starts, ends = (
            _times(texts[name], records, Clock(context, calendar, zone_in(context.units[name])))
            for name in texts
        )
        sizes = numbers_in(records, ["size"], context)["size"]
        periods = []
        for (line, row), start, end, size in zip(records, starts, ends, sizes, strict=True):
            if not row["valve"]:
                raise ReadError(f"line {line}: the valve is empty.")
            if start is None or (end is None and row["end"].lower() not in OPEN_ENDS):
                name = "end" if start else "start"
                raise ReadError(
                    f"line {line}: {name} is {row[name]!r}. Write it like 2024-03-04 09:00."
                )
            if end is not None and end < start:
                raise ReadError(f"line {line}: the period ends before it starts.")
            cause = literal(row["cause"]) or None
            periods.append(
                {"valve": literal(row["valve"]), "start": start, "end": end}
                | {"cause": cause, "size": size, "kind": row["kind"], "line": line}
            )
    return periods


def _is_remark(row: dict[str, str]) -> bool:
    """Tell a heading or a footer from a valve whose period was forgotten."""
    return not row["start"] and not row["end"] and not re.fullmatch(r"\S*\d\S*", row["valve"])


def _times(texts: pa.Array, records: list[Record], clock: Clock) -> list[datetime | None]:
    times = clock.read(texts, np.array([line for line, _ in records]), None).tolist()
    return [None if time == NO_TIME else as_datetime(time) for time in times]
