"""Keeps the events that a webhook, a topic or a person has not had yet."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import sqlalchemy as sql

from pipeline.engine.alarms.events import Event
from pipeline.store.alarms import STANDING, alarm_events, alarm_valves, alarms, outbox, suppressed
from pipeline.store.database import Store, chunks
from pipeline.store.monitors import shards, watched
from pipeline.store.settings import load_setting, save_setting


def post(
    connection: sql.Connection, events: Sequence[Event], destinations: Collection[str], now: int
) -> None:
    """Queue stored events. An alarm that comes and goes while suppressed is never sent."""
    rows = [
        {"destination": destination, "alarm": event.alarm, "seq": event.seq}
        for event in events
        for destination in destinations
    ]
    if rows:
        connection.execute(outbox.insert(), rows)
        if not (known := known_destinations(connection)).issuperset(destinations):
            save_setting(connection, "destinations", sorted(known.union(destinations)))
    for some in chunks({event.alarm for event in events if event.event == "cleared"}):
        hidden = sql.select(alarms.c.alarm).where(alarms.c.alarm.in_(some), suppressed(now))
        raising = outbox.alias()
        unannounced = sql.exists().where(
            raising.c.alarm == outbox.c.alarm,
            raising.c.destination == outbox.c.destination,
            raising.c.seq == 0,
        )
        connection.execute(outbox.delete().where(outbox.c.alarm.in_(hidden), unannounced))


def known_destinations(connection: sql.Connection) -> set[str]:
    """Name the destinations that have been sent events, for an event that no monitor makes."""
    return set(load_setting(connection, "destinations") or ())


def hand_over(
    connection: sql.Connection,
    monitor: int,
    chosen: Sequence[str],
    prefix: str,
    destinations: Collection[str],
) -> None:
    """Give what waits for a monitor's former destinations of one kind to its new ones.

    Those that it had all along were given the same events, and get none again. From one run to the
    next, a monitor is known by the patterns of its `chosen` valves.
    """
    setting, known = f"{prefix}for {' '.join(sorted(chosen))}", known_destinations(connection)
    before = load_setting(connection, setting) or {one for one in known if one.startswith(prefix)}
    save_setting(connection, setting, sorted(destinations))
    gone = set(before) - set(destinations)
    own = sql.select(alarms.c.alarm).where(_sent_by(monitor) if chosen else sql.true())
    left = outbox.c.destination.in_(gone) & outbox.c.alarm.in_(own)
    query = sql.select(outbox.c.alarm, outbox.c.seq).where(left).order_by(outbox.c.id)
    events = dict.fromkeys(map(tuple, connection.execute(query)))
    connection.execute(outbox.delete().where(left))
    if rows := [
        {"destination": destination, "alarm": alarm, "seq": seq}
        for destination in set(destinations) - set(before)
        for alarm, seq in events
    ]:
        connection.execute(outbox.insert(), rows)
    if not chosen:  # or else another monitor may still send to them
        save_setting(connection, "destinations", sorted(known - gone))


def _sent_by(monitor: int) -> sql.ColumnElement[bool]:
    """The condition that an alarm is this monitor's to send."""
    own_shards = sql.select(shards.c.shard).where(shards.c.monitor == monitor)
    own_valves = sql.select(watched.c.valve).where(watched.c.shard.in_(own_shards))
    members = sql.exists().where(alarm_valves.c.alarm == alarms.c.alarm)
    # The alarms of a feed, or of a valve that was removed, are any monitor's to send.
    nobodys = alarms.c.valve.not_in(sql.select(watched.c.valve)) & ~members.where(
        alarm_valves.c.valve.in_(sql.select(watched.c.valve))
    )
    shared = members.where(alarm_valves.c.valve.in_(own_valves))
    return alarms.c.valve.in_(own_valves) | shared | nobodys


class Outbox:
    """What one monitor has to send to one destination. Suppressed alarms wait while they stand."""

    def __init__(self, store: Store, monitor: int, destination: str) -> None:
        self._store, self._monitor, self._destination = store, monitor, destination

    def pending(self) -> list[tuple[str, dict[str, Any]]]:
        return [(f"{r.alarm}-{r.seq}", msgspec.json.decode(r.body)) for r in self.oldest(100)]

    def oldest(self, count: int) -> Sequence[sql.Row[Any]]:
        """Give the `alarm`, `seq` and `body` of the events that are next to be sent."""
        same = (alarm_events.c.alarm == outbox.c.alarm) & (alarm_events.c.seq == outbox.c.seq)
        query = self._due(outbox.c.alarm, outbox.c.seq, alarm_events.c.body)
        with self._store.reading() as connection:
            query = query.join(alarm_events, same).order_by(outbox.c.id).limit(count)
            return connection.execute(query).all()

    def count(self) -> int:
        with self._store.reading() as connection:
            return int(connection.scalar(self._due(sql.func.count())) or 0)

    def delivered(self, event_id: str) -> None:
        alarm, _, seq = event_id.rpartition("-")
        self.drop([(alarm, int(seq))])

    def drop(self, events: Collection[tuple[str, int]]) -> None:
        """Forget events, each given by its alarm and `seq`."""
        sent = outbox.delete().filter_by(
            destination=self._destination, alarm=sql.bindparam("of"), seq=sql.bindparam("number")
        )
        with self._store.writing() as connection:
            connection.execute(sent, [{"of": alarm, "number": seq} for alarm, seq in events])

    def _due(self, *columns: Any) -> sql.Select[Any]:
        return (
            sql.select(*columns)
            .select_from(outbox.join(alarms, alarms.c.alarm == outbox.c.alarm))
            .where(
                outbox.c.destination == self._destination,
                _sent_by(self._monitor),
                ~(STANDING & suppressed(time.time_ns() // 1000)),
            )
        )
