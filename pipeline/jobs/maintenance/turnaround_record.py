"""What the condition record says of a valve for the turnaround list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from typing import Any

from pipeline.engine.alarms.events import Event
from pipeline.method.causes import wording
from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.condition.record import ConditionRow
from pipeline.store.verdicts import Verdict

DATES = ("limit_at", "limit_earliest", "limit_latest")
DAY = timedelta(days=1)


def standing(rows: Sequence[ConditionRow], repair: Verdict | None) -> Iterator[ConditionRow]:
    """Give each quantity's last row, unless the valve's last `repair` has made it history."""
    for _, days in groupby(rows, lambda row: row.quantity):
        *earlier, last = days
        if repair and repair.check == "failed":
            # Work that changed nothing may break the trend, but does not put off its end.
            before = next((row for row in reversed(earlier) if row.time + DAY <= repair.at), last)
            goes_on = not last.limit_at and not is_past(last) and before.value * last.value > 0
            yield replace(last, **dates_of(before)) if goes_on else last
        elif not repair or last.time >= repair.at:
            yield last


def with_record(event: Event, row: ConditionRow | None) -> Event:
    """Size and date a standing alarm by its quantity's row, if that is the later word."""
    if not row or row.time + DAY < event.time or event.causes[:1] == ("stuck",):
        return event
    if row.value * (event.value or 0) <= 0:  # the record has yet to show it
        return event
    if not is_past(row) and event.category != "maintenance-required":  # or has yet to catch up
        return event
    if is_past(row) and event.category == "maintenance-required":
        event = replace(event, category="out-of-specification", outlook="")
    return replace(event, size=size_of(row), value=row.value, **dates_of(row))


def is_past(row: ConditionRow) -> bool:
    return abs(row.value) >= row.limit


def has_changed(row: ConditionRow) -> bool:
    return not row.low <= 0 <= row.high


def dates_of(dated: ConditionRow | Event) -> dict[str, Any]:
    return {name: getattr(dated, name) for name in DATES}


def size_of(row: ConditionRow) -> str:
    if row.quantity == "capacity":
        return wording.flow_text(row.value)
    unit = QUANTITIES[row.quantity].unit
    return f"{row.quantity} of {row.value:.1f}{'' if unit.startswith('%') else ' '}{unit}"
