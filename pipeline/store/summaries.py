"""Keeps a summary of each relation: for each recent hour, then by the day, then by the week."""

import math
import time
import zlib
from functools import cache
from itertools import product
from typing import Any

import pyarrow as pa
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, WEEK
from pipeline.engine.summaries import COUNTS, LOOP, MEANS
from pipeline.store.database import metadata, upsert, upsert_whole

RETENTION = 400 * DAY  # more than the year that the fleet page shows
HOURLY = 15 * DAY  # more than the two weeks that the advice looks at
DAILY = 26 * WEEK
THINNING = ((HOUR, DAY, HOURLY), (DAY, WEEK, DAILY))  # rows of one width take another at an age
# A valve's old hours are merged once in this many, so that a fleet's are not all merged at once.
# It is no whole day, as a valve may always be silent at the same hour.
TURN = 23
MOST_MERGED = (
    2000  # rows made in one save, so that a store with a year of hours catches up in steps
)

summaries = sql.Table(
    "summaries",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("signal", sql.Text, primary_key=True),
    sql.Column("start", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("end", sql.BigInteger, nullable=False),
    *(sql.Column(name, sql.Integer, nullable=False) for name in (*COUNTS, "compared")),
    *(sql.Column(name, sql.Double) for name in (*MEANS, "spread", "least", "most", "score")),
    *(sql.Column(name, sql.Double) for name in LOOP),
    sql.Column("upset", sql.Integer, nullable=False, server_default="0"),
)
# These are built once, since building one takes longer than running it.
_OLD = sql.and_(
    summaries.c.valve == sql.bindparam("valve"),
    summaries.c.signal == sql.bindparam("signal"),
    summaries.c.start < sql.bindparam("before"),
)
_UNMERGED = _OLD & (summaries.c.start >= sql.bindparam("since"))
_EXPIRE, _DROP_MERGED = summaries.delete().where(_OLD), summaries.delete().where(_UNMERGED)
_LAST_MERGED = (
    sql.select(summaries.c.start)
    .where(_OLD, summaries.c.end - summaries.c.start >= sql.bindparam("narrow"))
    .order_by(summaries.c.start.desc())
    .limit(1)
)
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_STORED = pa.schema({column.name: _TYPES[column.type.python_type] for column in summaries.c})
_LOADED = pa.schema(
    field.with_type(pa.timestamp("us", "UTC")) if field.name in ("start", "end") else field
    for field in _STORED
)


def save_summaries(connection: sql.Connection, table: pa.Table) -> None:
    """Store the rows of `Summaries`, over any for the same hours, and thin or drop the old ones."""
    now, merged = time.time_ns() // 1000, 0
    for some in table.select(_STORED.names).cast(_STORED).to_batches(1000):
        rows = list(zip(*(column.to_pylist() for column in some.columns), strict=True))
        upsert_whole(connection, summaries, rows)
        # Each relation ages by its own hours, but a feed with future dates expires nothing early.
        newest = {row[:2]: min(row[2], now) for row in rows}
        limits = [
            {"valve": valve, "signal": signal, "before": start - RETENTION}
            for (valve, signal), start in newest.items()
        ]
        if limits:
            connection.execute(_EXPIRE, limits)
        due = {row[:2] for row in rows if _has_turn(row[0], row[2])}
        for (valve, signal), (narrow, wide, age) in product(due, THINNING):
            if merged < MOST_MERGED:
                before = (newest[valve, signal] - age) // wide * wide
                merged += _merge(connection, valve, signal, before, narrow, wide)


def load_summaries(connection: sql.Connection, *conditions: Any) -> pa.Table:
    query = sql.select(summaries).where(*conditions).order_by(*summaries.primary_key)
    columns = list(zip(*connection.execute(query), strict=True))
    return pa.table(columns, schema=_LOADED) if columns else _LOADED.empty_table()


def last_reading(connection: sql.Connection, valve: str) -> int:
    return connection.scalar(sql.select(sql.func.max(summaries.c.end)).filter_by(valve=valve)) or 0


def _has_turn(valve: str, start: int) -> bool:
    return (start // HOUR + zlib.crc32(valve.encode())) % TURN == 0


def _merge(
    connection: sql.Connection, valve: str, signal: str, before: int, narrow: int, wide: int
) -> int:
    """Replace a relation's narrow rows before a time by wide ones, and count those."""
    old = {"valve": valve, "signal": signal, "before": before, "narrow": narrow}
    old["since"] = (connection.scalar(_LAST_MERGED, old) or 0) + wide
    made = [dict(one) for one in connection.execute(_merged(wide), old).mappings()]
    for one in made:
        squares = one.pop("squares")
        if squares is not None:
            squares = math.sqrt(max(squares - (one["measured"] - one["expected"]) ** 2, 0))
        one |= {"valve": valve, "signal": signal, "spread": squares}
        one["start"] -= one["start"] % wide
    if made:
        connection.execute(_DROP_MERGED, old)
        upsert(connection, summaries, made)
    return len(made)


@cache
def _merged(width: int) -> sql.Select[Any]:
    row, func = summaries.c, sql.func

    def mean(value: Any, weight: Any = row.compared) -> Any:
        weights = func.sum(sql.case((value.is_not(None), weight)))
        return func.sum(value * weight) / func.nullif(weights, 0, type_=sql.Double)

    samples, residual = sum(row[name] for name in COUNTS), row.measured - row.expected
    merged: dict[str, Any] = {name: func.sum(row[name]) for name in (*COUNTS, "upset", "compared")}
    merged |= {name: mean(row[name]) for name in MEANS}
    merged |= {name: mean(row[name], samples) for name in LOOP}
    # Where nothing was judged, it is the mean of all readings.
    merged["measured"] = func.coalesce(merged["measured"], mean(row.measured, samples))
    merged |= {one.name: func.min(one) for one in row if one.name.endswith(("least", "start"))}
    merged |= {
        one.name: func.max(one) for one in row if one.name.endswith(("most", "end", "score"))
    }
    merged["squares"] = mean(row.spread * row.spread + residual * residual)
    labelled = (value.label(name) for name, value in merged.items())
    return sql.select(*labelled).where(_UNMERGED).group_by(row.start // width)
