"""Keeps each valve's daily condition, for as long as the valve is kept."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from pipeline.clock import DAY, as_datetime, as_time
from pipeline.method.condition.record import ConditionRow
from pipeline.store.database import chunks, metadata, upsert
from pipeline.store.verdicts import Verdict, load_verdicts, verdicts

DAYS = ("time", "limit_at", "limit_earliest", "limit_latest")  # stored as days since 1970

conditions = sql.Table(
    "conditions",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("quantity", sql.Text, primary_key=True),
    sql.Column("time", sql.Integer, primary_key=True, autoincrement=False),
    *(sql.Column(name, sql.Double, nullable=False) for name in ("value", "low", "high")),
    *(sql.Column(name, sql.Integer) for name in DAYS[1:]),
    sql.Column("limit", sql.Double),
    sql.Column("odd_witness", sql.Text),
    *(sql.Column(name, sql.Double) for name in ("opening", "predicted_opening")),
    sqlite_with_rowid=False,
)


def save_condition(connection: sql.Connection, rows: Iterable[ConditionRow]) -> None:
    """Store rows, over any for the same valve, quantity and day."""
    upsert(connection, conditions, list(map(_stored, rows)))


def load_condition(
    connection: sql.Connection, valves: Collection[str] | None = None, since: int = 0
) -> list[ConditionRow]:
    """Give the rows from the day of a time on, by valve, quantity and day. None is every valve."""
    recent = conditions.c.time >= since // DAY
    return [row for own in _of(valves) for row in _rows(connection, own & recent)]


def latest_condition(
    connection: sql.Connection, valves: Collection[str] | None = None
) -> list[ConditionRow]:
    """Give the last row of each valve and quantity."""
    valve, quantity, time = conditions.primary_key
    last = sql.select(valve, quantity, sql.func.max(time)).group_by(valve, quantity).correlate(None)
    key = sql.tuple_(valve, quantity, time)
    return [row for own in _of(valves) for row in _rows(connection, key.in_(last.where(own)))]


def load_repairs(connection: sql.Connection, *wanted: Any) -> dict[str, list[Verdict]]:
    """Give each valve's repairs, which mark its record, in the order in which they were done."""
    found = defaultdict(list)
    repairs = load_verdicts(connection, verdicts.c.verdict == "repaired", *wanted).values()
    for repair in sorted(repairs, key=lambda repair: repair.at):
        found[repair.valve or ""].append(repair)
    return dict(found)


def _of(valves: Collection[str] | None) -> list[sql.ColumnElement[bool]]:
    if valves is None:
        return [sql.true()]
    return [conditions.c.valve.in_(some) for some in chunks(sorted(valves))]


def _rows(connection: sql.Connection, wanted: sql.ColumnElement[bool]) -> list[ConditionRow]:
    query = conditions.select().where(wanted).order_by(*conditions.primary_key)
    return [_loaded(dict(row)) for row in connection.execute(query).mappings()]


def _stored(row: ConditionRow) -> dict[str, Any]:
    times: dict[str, datetime | None] = {name: getattr(row, name) for name in DAYS}
    days = {name: time and as_time(time) // DAY for name, time in times.items()}
    return vars(row) | days | {"limit": row.limit if math.isfinite(row.limit) else None}


def _loaded(row: dict[str, Any]) -> ConditionRow:
    times = {name: as_datetime(row[name] * DAY) for name in DAYS if row[name] is not None}
    limit = math.inf if row["limit"] is None else row["limit"]
    row.update(times, limit=limit)
    return ConditionRow(**row)
