"""Keeps alarms and their events, and settles what a new event means for a shelf or a verdict."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sql

from pipeline.clock import as_time
from pipeline.engine.alarms.events import Event
from pipeline.store.actions import NO_VALVE, Signature, record
from pipeline.store.assessment import Assessment
from pipeline.store.database import SERIAL, chunks, metadata
from pipeline.store.suppressions import Shelf, load_shelves, out_of_service, shelves
from pipeline.store.verdicts import verdicts

KINDS = ("failure", "process", "data")  # the most urgent first

alarms = sql.Table(
    "alarms",
    metadata,
    sql.Column("alarm", sql.Text, primary_key=True),
    sql.Column("valve", sql.Text, nullable=False, index=True),
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("raised", sql.BigInteger, nullable=False),
    sql.Column("cleared", sql.BigInteger, index=True),
    sql.Column("acknowledged", sql.Boolean, nullable=False),
    sql.Column("silent", sql.JSON(none_as_null=True)),  # the valves, if the wall clock raised it
    sql.Column("shelf", sql.Text),  # the alarm whose shelving covers this one
    sql.Column("closed", sql.Boolean, nullable=False, server_default=sql.false()),  # by a verdict
)
alarm_events = sql.Table(
    "alarm_events",
    metadata,
    sql.Column("alarm", sql.Text, primary_key=True),
    sql.Column("seq", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("body", sql.Text, nullable=False),  # the whole event, as JSON
)
# Every valve that a shared alarm has named.
alarm_valves = sql.Table(
    "alarm_valves",
    metadata,
    sql.Column("alarm", sql.Text, primary_key=True),
    sql.Column("valve", sql.Text, primary_key=True, index=True),
)
outbox = sql.Table(
    "outbox",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("destination", sql.Text, nullable=False),
    sql.Column("alarm", sql.Text, nullable=False, index=True),
    sql.Column("seq", sql.Integer, nullable=False),
)
STANDING = alarms.c.cleared.is_(None)
# Of the alarms that have ended, only a failure waits for someone to acknowledge it.
OPEN = (STANDING | (~alarms.c.acknowledged & (alarms.c.kind == "failure"))) & ~alarms.c.closed
_MEMBER = sql.exists().where(alarm_valves.c.alarm == alarms.c.alarm).correlate(alarms)
_OUT = sql.select(out_of_service.c.valve)
OUT_OF_SERVICE = alarms.c.valve.in_(_OUT) | (
    _MEMBER & ~_MEMBER.where(alarm_valves.c.valve.not_in(_OUT))
)


def concerning(valve: str) -> sql.ColumnElement[bool]:
    """The condition that an alarm is this valve's, alone or with others."""
    shared = sql.select(alarm_valves.c.alarm).where(alarm_valves.c.valve == valve)
    return (alarms.c.valve == valve) | alarms.c.alarm.in_(shared)


def suppressed(now: int) -> sql.ColumnElement[bool]:
    """The condition that an alarm is shelved, or each of its valves out of service."""
    shelf = sql.exists().where(shelves.c.alarm == alarms.c.shelf, shelves.c.until > now)
    return shelf.correlate(alarms) | OUT_OF_SERVICE


def save_events(
    connection: sql.Connection,
    events: Sequence[Event],
    now: int,
    silent: Mapping[str, Collection[str]],
) -> list[Event]:
    """Store the events that are new, and return them. `silent` has the valves of each outage."""
    # Only a monitor that was started afresh on the same readings raises an alarm again.
    for some in chunks({event.alarm for event in events if event.event == "raised"}):
        for table in (alarms, alarm_events, alarm_valves, outbox):
            connection.execute(table.delete().where(table.c.alarm.in_(some)))
    keys = sql.select(alarm_events.c.alarm, alarm_events.c.seq)
    known = {
        (row.alarm, row.seq)
        for some in chunks({event.alarm for event in events})
        for row in connection.execute(keys.where(alarm_events.c.alarm.in_(some)))
    }
    # A monitor may still have been following an alarm whose valve was removed.
    over = sql.select(alarms.c.alarm).where(~STANDING)
    ended = {
        alarm
        for some in chunks({event.alarm for event in events})
        for alarm in connection.scalars(over.where(alarms.c.alarm.in_(some)))
    }
    events = [event for event in events if event.alarm not in ended]
    new = list({(e.alarm, e.seq): e for e in events if (e.alarm, e.seq) not in known}.values())
    if not new:
        return []
    bodies = [{"alarm": event.alarm, "seq": event.seq, "body": as_body(event)} for event in new]
    connection.execute(alarm_events.insert(), bodies)
    in_force = load_shelves(connection, now)
    if raised := [_row(event, silent, in_force) for event in new if event.event == "raised"]:
        connection.execute(alarms.insert(), raised)
    _add_members(connection, new)
    updates = [event for event in new if event.event == "updated"]
    for alarm in {event.alarm for event in updates} & silent.keys():
        grown = alarms.update().values(silent=list(silent[alarm]))
        connection.execute(grown.where(alarms.c.alarm == alarm))
    _reopen(connection, updates, in_force, now)
    if cleared := [{"id": e.alarm, "at": as_time(e.time)} for e in new if e.event == "cleared"]:
        # Nobody need acknowledge an alarm that ends while it is suppressed.
        clearing = alarms.update().values(
            cleared=sql.bindparam("at"), acknowledged=alarms.c.acknowledged | suppressed(now)
        )
        connection.execute(clearing.where(alarms.c.alarm == sql.bindparam("id")), cleared)
    return new


def load_events(connection: sql.Connection, *conditions: Any) -> dict[str, list[Event]]:
    """Load the events of each alarm that meets the conditions, in order."""
    query = sql.select(alarm_events).join(alarms, alarms.c.alarm == alarm_events.c.alarm)
    found = defaultdict(list)
    for row in connection.execute(query.where(*conditions).order_by(alarm_events.c.seq)):
        found[row.alarm].append(as_event(row.body))
    return found


def standing_alarms(connection: sql.Connection) -> list[tuple[Event, list[str] | None]]:
    """Give each standing alarm's last event and, for an outage, its valves."""
    events = load_events(connection, STANDING)
    rows = connection.execute(sql.select(alarms).where(STANDING))
    return [(events[row.alarm][-1], row.silent) for row in rows]


def endings(connection: sql.Connection) -> dict[str, str]:
    """Say why each alarm ends that a verdict has closed, and a monitor has yet to clear."""
    waiting = verdicts.c.alarm.in_(sql.select(alarms.c.alarm).where(STANDING))
    rows = connection.execute(verdicts.select().where(waiting, verdicts.c.ends))
    return {row.alarm: f"Closed as {row.verdict} by {row.by}" for row in rows}


def ending(last: Event, time: datetime, why: str) -> Event:
    """Clear an alarm that its readings have not cleared."""
    return Event(
        max(time, last.time),
        last.valve,
        last.alarm,
        last.seq + 1,
        "cleared",
        last.kind,
        last.since,
        signal=last.signal,
        causes=last.causes,
        message=why,
        valves=last.valves,
    )


def latest_of(events: Sequence[Event]) -> Event:
    """Give the last word on what is wrong, naming the valves that were the last to share it.

    Neither an alarm's clearing, nor a valve's leaving it, is such a word.
    """
    latest = events[0]
    for event in (event for event in events if event.event != "cleared"):
        left = set(event.valves) < set(latest.valves)
        latest = replace(latest, valves=event.valves) if left else event
    return latest


def as_body(event: Event) -> str:
    return msgspec.json.encode(event).decode()


def as_event(body: str) -> Event:
    return _DECODER.decode(body)


def _row(
    event: Event, silent: Mapping[str, Collection[str]], in_force: Mapping[str, Shelf]
) -> dict[str, Any]:
    assessment = Assessment.of(event, silent.get(event.alarm))
    covering = (
        shelf
        for shelf in in_force.values()
        if (shelf.valve, shelf.kind) == (event.valve, event.kind)
        and shelf.assessment.covers(assessment)
    )
    shelf = max(covering, key=lambda shelf: shelf.until, default=None)
    return {
        "alarm": event.alarm,
        "valve": event.valve or NO_VALVE,
        "kind": event.kind,
        "raised": as_time(event.time),
        "acknowledged": False,
        "silent": list(silent[event.alarm]) if event.alarm in silent else None,
        "shelf": shelf and shelf.alarm,
    }


def _add_members(connection: sql.Connection, events: Sequence[Event]) -> None:
    named = {(event.alarm, valve) for event in events for valve in event.valves}
    for some in chunks({alarm for alarm, _ in named}):
        stored = connection.execute(alarm_valves.select().where(alarm_valves.c.alarm.in_(some)))
        named -= {(row.alarm, row.valve) for row in stored}
    if named:
        connection.execute(alarm_valves.insert(), [{"alarm": a, "valve": v} for a, v in named])


def _reopen(
    connection: sql.Connection, updates: Sequence[Event], in_force: Mapping[str, Shelf], now: int
) -> None:
    """Bring back, unacknowledged, each alarm that is no longer what someone set aside."""
    aside: dict[str, tuple[str, Assessment]] = {}
    query = sql.select(alarms, verdicts.c.assessment, verdicts.c.ends).outerjoin(
        verdicts, verdicts.c.alarm == alarms.c.alarm
    )
    for some in chunks({event.alarm for event in updates}):
        for row in connection.execute(query.where(alarms.c.alarm.in_(some))):
            if row.closed and not row.ends:
                aside[row.alarm] = "closed", msgspec.convert(row.assessment, Assessment)
            elif not row.closed and row.shelf in in_force:
                aside[row.alarm] = "shelved", in_force[row.shelf].assessment
    for event in updates:
        if event.alarm in aside and (news := aside[event.alarm][1].news_in(Assessment.of(event))):
            back = alarms.update().values(shelf=None, closed=False, acknowledged=False)
            connection.execute(back.where(alarms.c.alarm == event.alarm))
            why = f"{news}, since it was {aside.pop(event.alarm)[0]}"
            record(connection, Signature(now), "reopened", event.valve, event.alarm, detail=why)


_DECODER = msgspec.json.Decoder(Event)
