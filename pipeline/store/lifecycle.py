"""The state of each alarm, after ISA-18.2, and the record of what people did about it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from pipeline.alarms.events import Event
from pipeline.clock import as_datetime, as_time
from pipeline.store.alarms import EVERY_KIND, FEED, alarms, load_events, suppressions
from pipeline.store.database import SERIAL, metadata, upsert

FOREVER = 2**62

actions = sql.Table(
    "actions",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("time", sql.BigInteger, nullable=False),
    sql.Column("action", sql.Text, nullable=False),
    sql.Column("valve", sql.Text, nullable=False),
    sql.Column("alarm", sql.Text, index=True),  # null for an action on the valve itself
    sql.Column("by", sql.Text, nullable=False),
    sql.Column("note", sql.Text, nullable=False),
    sql.Column("until", sql.BigInteger),
)


@dataclass(frozen=True)
class Action:
    time: datetime
    action: str  # acknowledged, shelved, unshelved, noted, out-of-service or restored
    valve: str | None
    alarm: str | None
    by: str
    note: str = ""
    until: datetime | None = None


@dataclass(frozen=True)
class Alarm:
    alarm: str
    valve: str | None  # None for an alarm about a feed
    kind: str
    # unacknowledged, acknowledged, returned-unacknowledged, shelved, out-of-service or closed
    state: str
    acknowledged: bool
    raised: datetime
    cleared: datetime | None
    shelved_until: datetime | None
    events: tuple[Event, ...]
    actions: tuple[Action, ...]

    @property
    def latest(self) -> Event:
        """The last word on what is wrong: the newest event that is not the clearing."""
        return next(event for event in reversed(self.events) if event.event != "cleared")


def load_alarms(connection: sql.Connection, now: int, *conditions: Any) -> list[Alarm]:
    """Load the alarms that meet the conditions, oldest first."""
    events = load_events(connection, *conditions)
    taken = defaultdict(list)
    chosen = actions.c.alarm.in_(sql.select(alarms.c.alarm).where(*conditions))
    for action in load_actions(connection, chosen):
        taken[action.alarm].append(action)
    in_force = connection.execute(sql.select(suppressions).where(suppressions.c.until > now))
    until = {(row.valve, row.kind): row.until for row in in_force}
    query = sql.select(alarms).where(*conditions).order_by(alarms.c.raised, alarms.c.alarm)
    found = []
    for row in connection.execute(query):
        shelf = until.get((row.valve, row.kind))
        state = _state(row, shelf is not None, (row.valve, EVERY_KIND) in until)
        found.append(
            Alarm(
                row.alarm,
                row.valve or None,
                row.kind,
                state,
                row.acknowledged,
                as_datetime(row.raised),
                _moment(row.cleared),
                _moment(shelf if state == "shelved" else None),
                tuple(events[row.alarm]),
                tuple(taken[row.alarm]),
            )
        )
    return found


def load_actions(connection: sql.Connection, *conditions: Any) -> list[Action]:
    rows = connection.execute(sql.select(actions).where(*conditions).order_by(actions.c.id))
    return [
        Action(
            as_datetime(row.time),
            row.action,
            row.valve or None,
            row.alarm,
            row.by,
            row.note,
            _moment(row.until),
        )
        for row in rows
    ]


def out_of_service(connection: sql.Connection) -> dict[str, Action]:
    """Give the valves that are out of service, each with the action that took it out."""
    taken = load_actions(connection, actions.c.alarm.is_(None))
    last = {action.valve or FEED: action for action in taken}
    return {valve: action for valve, action in last.items() if action.action == "out-of-service"}


def take_action(connection: sql.Connection, action: Action, kind: str = EVERY_KIND) -> None:
    """Carry out an action and record it. `kind` is that of its alarm, if it has one."""
    valve, until = action.valve or FEED, as_time(action.until) if action.until else None
    if action.action == "acknowledged":
        mine = alarms.c.alarm == action.alarm
        connection.execute(alarms.update().where(mine).values(acknowledged=True))
    elif action.action in ("shelved", "out-of-service"):
        upsert(
            connection, suppressions, [{"valve": valve, "kind": kind, "until": until or FOREVER}]
        )
    elif action.action in ("unshelved", "restored"):
        mine = (suppressions.c.valve == valve) & (suppressions.c.kind == kind)
        connection.execute(suppressions.delete().where(mine))
    row = vars(action) | {"time": as_time(action.time), "valve": valve, "until": until}
    connection.execute(actions.insert(), row)


def _state(row: sql.Row[Any], shelved: bool, out: bool) -> str:
    if row.cleared is not None and row.acknowledged:
        return "closed"
    if out or shelved:
        return "out-of-service" if out else "shelved"
    if row.cleared is not None:
        return "returned-unacknowledged"
    return "acknowledged" if row.acknowledged else "unacknowledged"


def _moment(time: int | None) -> datetime | None:
    return None if time is None else as_datetime(time)
