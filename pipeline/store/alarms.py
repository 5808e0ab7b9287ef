"""Keeps alarms and their events."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sql

from pipeline.alarms.events import Event
from pipeline.clock import as_time
from pipeline.store.database import SERIAL, chunks, metadata

FEED = ""  # stands for the valve in an alarm about a whole feed
EVERY_KIND = "*"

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
)
alarm_events = sql.Table(
    "alarm_events",
    metadata,
    sql.Column("alarm", sql.Text, primary_key=True),
    sql.Column("seq", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("body", sql.Text, nullable=False),  # the whole event, as JSON
)
# A shelf covers one kind of a valve's alarms; a valve out of service has every kind suppressed.
suppressions = sql.Table(
    "suppressions",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("kind", sql.Text, primary_key=True),
    sql.Column("until", sql.BigInteger, nullable=False),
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
OPEN = STANDING | ~alarms.c.acknowledged


def suppressed(now: int) -> sql.ColumnElement[bool]:
    """The condition that an alarm is shelved, or its valve out of service."""
    return sql.exists().where(
        suppressions.c.valve == alarms.c.valve,
        (suppressions.c.kind == alarms.c.kind) | (suppressions.c.kind == EVERY_KIND),
        suppressions.c.until > now,
    )


def latest_on_shelf(now: int) -> sql.ColumnElement[bool]:
    """The condition that an alarm is the newest that a shelf in force covers."""
    later = alarms.alias()
    return sql.exists().where(
        suppressions.c.valve == alarms.c.valve,
        suppressions.c.kind == alarms.c.kind,
        suppressions.c.until > now,
    ) & ~sql.exists().where(
        later.c.valve == alarms.c.valve,
        later.c.kind == alarms.c.kind,
        later.c.raised > alarms.c.raised,
    )


def save_events(
    connection: sql.Connection,
    events: Sequence[Event],
    now: int,
    silent: Mapping[str, Collection[str]],
) -> list[Event]:
    """Store the events that are new, and return them. `silent` has the valves of each outage."""
    # Only a monitor that was started afresh on the same readings raises an alarm again.
    for some in chunks({event.alarm for event in events if event.event == "raised"}):
        for table in (alarms, alarm_events, outbox):
            connection.execute(table.delete().where(table.c.alarm.in_(some)))
    keys = sql.select(alarm_events.c.alarm, alarm_events.c.seq)
    known = {
        (row.alarm, row.seq)
        for some in chunks({event.alarm for event in events})
        for row in connection.execute(keys.where(alarm_events.c.alarm.in_(some)))
    }
    new = list({(e.alarm, e.seq): e for e in events if (e.alarm, e.seq) not in known}.values())
    if new:
        bodies = [
            {"alarm": event.alarm, "seq": event.seq, "body": msgspec.json.encode(event).decode()}
            for event in new
        ]
        connection.execute(alarm_events.insert(), bodies)
    if raised := [_row(event, silent) for event in new if event.event == "raised"]:
        connection.execute(alarms.insert(), raised)
    for alarm in {event.alarm for event in new if event.event == "updated"} & silent.keys():
        grown = alarms.update().values(silent=list(silent[alarm]))
        connection.execute(grown.where(alarms.c.alarm == alarm))
    if cleared := [{"id": e.alarm, "at": as_time(e.time)} for e in new if e.event == "cleared"]:
        # Nobody need acknowledge an alarm that ends while it is suppressed.
        ending = alarms.update().values(
            cleared=sql.bindparam("at"), acknowledged=alarms.c.acknowledged | suppressed(now)
        )
        connection.execute(ending.where(alarms.c.alarm == sql.bindparam("id")), cleared)
    return new


def load_events(connection: sql.Connection, *conditions: Any) -> dict[str, list[Event]]:
    """Load the events of each alarm that meets the conditions, in order."""
    query = sql.select(alarm_events).join(alarms, alarms.c.alarm == alarm_events.c.alarm)
    found = defaultdict(list)
    for row in connection.execute(query.where(*conditions).order_by(alarm_events.c.seq)):
        found[row.alarm].append(_DECODER.decode(row.body))
    return found


def standing_alarms(connection: sql.Connection) -> list[tuple[Event, list[str] | None]]:
    """Give each standing alarm's last event and, for an outage, its valves."""
    events = load_events(connection, STANDING)
    rows = connection.execute(sql.select(alarms).where(STANDING))
    return [(events[row.alarm][-1], row.silent) for row in rows]


def _row(event: Event, silent: Mapping[str, Collection[str]]) -> dict[str, Any]:
    return {
        "alarm": event.alarm,
        "valve": event.valve or FEED,
        "kind": event.kind,
        "raised": as_time(event.time),
        "acknowledged": False,
        "silent": list(silent[event.alarm]) if event.alarm in silent else None,
    }


_DECODER = msgspec.json.Decoder(Event)
