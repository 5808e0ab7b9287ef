"""Quick looks at a whole fleet, for a page that asks again every few seconds."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sql

from pipeline.engine.model import ValveModel
from pipeline.store import models
from pipeline.store.actions import actions
from pipeline.store.alarms import (
    KINDS,
    OPEN,
    STANDING,
    alarm_events,
    alarms,
    concerning,
    suppressed,
)
from pipeline.store.database import chunks, plain_rows
from pipeline.store.summaries import summaries

Mark = tuple[Any, ...]  # differs from an earlier one if what it stands for has changed

_LAST_EVENT = sql.select(sql.func.max(alarm_events.c.seq)).where(
    alarm_events.c.alarm == alarms.c.alarm
)
_UPDATES = sql.case((STANDING, _LAST_EVENT.scalar_subquery()), else_=-1)


class Heading(NamedTuple):
    """A valve's row without its tags, which are slow to decode."""

    valve: str
    version: int | None
    false_alarms: str
    note: str | None
    finding: str | None


def headings(connection: sql.Connection) -> list[Heading]:
    query = sql.select(*(models.valves.c[name] for name in Heading._fields))
    return list(map(Heading._make, plain_rows(connection, query)))


def models_of(connection: sql.Connection, valves: Collection[str]) -> Iterator[ValveModel]:
    in_use = models.models.c.version == models.valves.c.version
    for some in chunks(valves):
        versions = models.load_versions(connection, in_use, models.valves.c.valve.in_(some))
        yield from (version.model for version in versions)


def valve_marks(connection: sql.Connection) -> dict[str, Mark]:
    """Mark what monitors have done to each valve's open alarms."""
    sums = sql.func.count(), sql.func.max(alarms.c.raised), sql.func.sum(_UPDATES)
    # By its index, SQLite would visit every alarm that has ended, and in no order of the table.
    valve = alarms.c.valve.concat(sql.literal_column("''"))
    query = sql.select(valve, *sums).where(OPEN).group_by(valve)
    return {row[0]: row[1:] for row in plain_rows(connection, query)}


def alarm_marks(
    connection: sql.Connection, now: int, valves: Collection[str]
) -> Iterator[tuple[str, str, int, bool]]:
    """Give the valve, id and last update of open alarms, and whether each is suppressed."""
    query = sql.select(alarms.c.valve, alarms.c.alarm, _UPDATES, suppressed(now)).where(OPEN)
    for some in chunks(valves):
        yield from connection.execute(query.where(alarms.c.valve.in_(some)))


def last_action(connection: sql.Connection) -> int:
    return connection.scalar(sql.select(sql.func.max(actions.c.id))) or 0


def acted_on(connection: sql.Connection, after: int) -> list[tuple[str, str | None]]:
    """Give the valve and the alarm of each action after the one of this number."""
    query = sql.select(actions.c.valve, actions.c.alarm).where(actions.c.id > after)
    return list(connection.execute(query))


def latest_alarms(connection: sql.Connection, valve: str, most: int) -> list[str]:
    """Name a valve's latest alarms: so many of each kind, so that none hides another."""
    query = sql.select(alarms.c.alarm).where(concerning(valve)).order_by(alarms.c.raised.desc())
    of_kinds = (query.where(alarms.c.kind == kind).limit(most) for kind in KINDS)
    return [alarm for one in of_kinds for alarm in connection.scalars(one)]


def peaks(
    connection: sql.Connection,
    valves: Collection[str],
    signals: Collection[str],
    start: int,
    width: int,
) -> dict[str, list[tuple[int, float | None]]]:
    """Give each valve's highest score in each stretch of `width` from `start`, with its time."""
    row = summaries.c
    query = (
        sql.select(row.valve, sql.func.min(row.start), sql.func.max(row.score))
        # Naming the signals completes the key, which lets the database skip the older hours.
        .where(row.signal.in_(signals), row.start >= start)
        .group_by(row.valve, (row.start - start) // width)
    )
    found = defaultdict(list)
    for some in chunks(valves):
        for valve, time, score in connection.execute(query.where(row.valve.in_(some))):
            found[valve].append((time, score))
    return found
