"""Searches everything that has happened: alarms with their notes, and what was done to valves."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from pipeline.clock import FOREVER, as_datetime
from pipeline.errors import InputError
from pipeline.store import lifecycle
from pipeline.store.actions import Action, actions, as_action
from pipeline.store.alarms import KINDS, OPEN, alarm_events, alarm_valves, alarms, as_event
from pipeline.store.lifecycle import Alarm
from pipeline.store.register import Details, load_details
from pipeline.store.search import Index, Search

OF_VALVES = "valve"  # the kind of the entries that are not alarms
LARGEST_PAGE = 1000
ALWAYS = range(FOREVER)


@dataclass(frozen=True)
class HistoryPage:
    entries: list[Alarm | Action]  # newest first
    total: int
    page: int
    pages: int


def search(
    connection: sql.Connection,
    now: int,
    text: str = "",
    valve: str | None = None,
    kind: str | None = None,
    page: int = 1,
    size: int = 50,
    during: range = ALWAYS,
    zone: str = "UTC",
) -> HistoryPage:
    """Give one page of the entries that hold every word of `text`. Pages count from 1.

    An alarm is `during` a period if it was raised, cleared or acted on then.
    """
    if page < 1 or not 1 <= size <= LARGEST_PAGE:
        raise InputError(f"pages count from 1, and hold 1 to {LARGEST_PAGE:,} entries")
    if kind not in (None, *KINDS, OF_VALVES):
        raise InputError(f"the kind is one of {', '.join(KINDS)} or {OF_VALVES}")
    if not during:
        raise InputError("the period ends before it begins")
    sought = Search(text, zone)
    details = load_details(connection) if sought.words else {}
    found: list[tuple[int, int, str | Action]] = []
    if kind != OF_VALVES:
        acted = alarms.c.alarm.in_(sql.select(actions.c.alarm).where(_in(actions.c.time, during)))
        then = _in(alarms.c.raised, during) | _in(alarms.c.cleared, during) | acted
        chosen = [*lifecycle.filters(connection, valve, kind), then]
        rows = connection.execute(sql.select(alarms.c.alarm, alarms.c.raised).where(*chosen)).all()
        indexes = _alarm_indexes(connection, chosen, details) if sought.words else {}
        for alarm, raised in sorted(map(tuple, rows)):
            rest = (word for word in sought.words if not _starts_id(word.typed, alarm))
            if all(sought.has(word, indexes[alarm]) for word in rest):
                found.append((raised, 0, alarm))
    if kind in (None, OF_VALVES):
        query = actions.select().where(actions.c.alarm.is_(None), _in(actions.c.time, during))
        if valve is not None:
            query = query.where(actions.c.valve == lifecycle.valve_named(connection, valve))
        for row in connection.execute(query):
            texts = row.action, row.by, row.note, *_about(row.valve, details)
            if sought.finds(Index.of(texts, [as_datetime(row.time)])):
                found.append((row.time, row.id, as_action(row)))

    found.sort(key=lambda entry: entry[:2], reverse=True)
    pages = max(math.ceil(len(found) / size), 1)
    page = min(page, pages)
    shown = [entry for *_, entry in found[(page - 1) * size : page * size]]
    ids = (entry for entry in shown if isinstance(entry, str))
    loaded = {alarm.alarm: alarm for alarm in lifecycle.load_by_id(connection, now, ids)}
    entries = [loaded[entry] if isinstance(entry, str) else entry for entry in shown]
    return HistoryPage(entries, len(found), page, pages)


def _in(time: sql.ColumnElement[int], period: range) -> sql.ColumnElement[bool]:
    return time.between(period.start, period.stop - 1)


def _starts_id(word: str, alarm: str) -> bool:
    """A short word, such as 101, starts many ids by chance."""
    return len(word) >= 4 and alarm.startswith(word.casefold())


def _about(valve: str, details: dict[str, Details]) -> tuple[str, ...]:
    return (valve, one.description, one.area) if (one := details.get(valve)) else (valve,)


def _alarm_indexes(
    connection: sql.Connection, chosen: list[sql.ColumnElement[bool]], details: dict[str, Details]
) -> dict[str, Index]:
    said: dict[str, set[str | None]] = defaultdict(set)
    times: dict[str, set[int | None]] = defaultdict(set)
    valves: dict[str, set[str]] = defaultdict(set)
    for row in connection.execute(sql.select(alarms, OPEN.label("open")).where(*chosen)):
        times[row.alarm].add(row.raised)
        said[row.alarm] |= {row.kind, "open" if row.open else "closed"}
        said[row.alarm] |= {
            "acknowledged" if row.acknowledged else "unacknowledged" if row.open else None,
            "standing" if row.cleared is None else "cleared",
            "data fault" if row.kind == "data" else None,
            "the feed" if row.kind == "data" and not row.valve else None,
        }
        valves[row.alarm] |= {row.valve, *(row.silent or ())}

    def rows_of(table: sql.Table) -> sql.CursorResult[Any]:
        ids = sql.select(alarms.c.alarm).where(*chosen)
        return connection.execute(table.select().where(table.c.alarm.in_(ids)))

    for row in rows_of(alarm_valves):
        valves[row.alarm].add(row.valve)
    for row in rows_of(alarm_events):
        event = as_event(row.body)
        said[row.alarm] |= {event.message, event.signal, event.category, *event.causes}
        said[row.alarm] |= {event.size, event.check, event.outlook}
        said[row.alarm].add(event.confidence and f"{event.confidence} confidence")
    for row in rows_of(actions):
        said[row.alarm] |= {row.action, row.by, row.note}
        times[row.alarm] |= {row.time, row.until}
    return {
        alarm: Index.of(
            [*texts, *(text for valve in valves[alarm] for text in _about(valve, details))],
            map(as_datetime, filter(None, times[alarm])),
        )
        for alarm, texts in said.items()
    }
