"""Keeps the order in which valves were renamed and removed, for a monitor to catch up with."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import sqlalchemy as sql

from pipeline.engine.alarms.events import Event
from pipeline.store.database import SERIAL, metadata

Renames = Mapping[str, str | None]  # what has become of some names; None is removed
NO_RENAMES: Renames = {}

renames = sql.Table(
    "renames",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("old", sql.Text, nullable=False),
    sql.Column("new", sql.Text),
)


def last_rename(connection: sql.Connection) -> int:
    return connection.scalar(sql.select(sql.func.max(renames.c.id))) or 0


def renames_since(connection: sql.Connection, known: int) -> Renames:
    """Say what has become of the names that valves had after the rename numbered `known`."""
    became: dict[str, str | None] = {}
    for row in connection.execute(renames.select().where(renames.c.id > known).order_by("id")):
        bearer = next((first for first, name in became.items() if name == row.old), None)
        if bearer is not None:
            became[bearer] = row.new
        else:
            became.setdefault(row.old, row.new)
    return became


def former_names(connection: sql.Connection) -> Renames:
    """Say what has become of each name that was given up, and that no rename has given again."""
    became: dict[str, str | None] = {}
    ahead: dict[str, str | None] = {}  # of the valves that bore each name at that time
    for row in connection.execute(renames.select().order_by(renames.c.id.desc())):
        ahead[row.old] = ahead.pop(row.new, row.new)
        became.setdefault(row.old, ahead[row.old])
        became.setdefault(row.new, None)
    return {old: new for old, new in became.items() if new}


def removed_names(connection: sql.Connection) -> set[str]:
    """Give every name that a removed valve has had."""
    gone: set[str] = set()
    for row in connection.execute(renames.select().order_by(renames.c.id.desc())):
        if row.new is None or row.new in gone:
            gone.add(row.old)
    return gone


def renamed(names: Iterable[str], became: Renames) -> list[str]:
    """
    >>> renamed(["A", "B", "C"], {"A": "Z", "B": None})
    ['Z', 'C']
    """
    return [new for name in names if (new := became.get(name, name))]


def renamed_event(event: Event, became: Renames) -> Event | None:
    """Give an event the present names of its valves, unless its valve was removed."""
    valve = event.valve and became.get(event.valve, event.valve)
    if event.valve and not valve:
        return None
    return replace(event, valve=valve, valves=tuple(renamed(event.valves, became)))
