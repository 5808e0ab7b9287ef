"""Keeps a valve's readings since its repair, until a baseline has been learned from them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sql

from pipeline.clock import FOREVER
from pipeline.method.signals.routing import Readings
from pipeline.roles import REPEATABLE, TagUse
from pipeline.store.database import SERIAL, metadata
from pipeline.store.verdicts import FOLLOWED, verdicts

_READING = np.dtype([("time", "<i8"), ("value", "<f8")])

kept_readings = sql.Table(
    "kept_readings",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("valve", sql.Text, nullable=False, index=True),
    sql.Column("since", sql.BigInteger, nullable=False),
    sql.Column("readings", sql.LargeBinary, nullable=False),  # MessagePack: `_READING`s by label
)


class Kept(NamedTuple):
    valve: str
    labels: Sequence[str]  # of the tags that the channels number
    readings: Readings


def keep_readings(connection: sql.Connection, parts: Sequence[Kept]) -> None:
    """Add one row for each valve whose repair is still being followed."""
    if not parts:
        return
    followed = sql.select(verdicts.c.valve).where(FOLLOWED)
    for valve in {part.valve for part in parts}.intersection(connection.scalars(followed)):
        own = [part for part in parts if part.valve == valve]
        packed: dict[str, bytearray] = defaultdict(bytearray)
        for _, labels, (channel, time, value) in own:
            rows = np.rec.fromarrays([time, value], dtype=_READING)
            for slot in np.unique(channel):
                packed[labels[slot]] += rows[channel == slot].tobytes()
        since = min(int(part.readings.time.min()) for part in own)
        row = {"valve": valve, "since": since, "readings": msgspec.msgpack.encode(packed)}
        connection.execute(kept_readings.insert(), row)


def load_readings(connection: sql.Connection, valve: str, uses: Sequence[TagUse]) -> Readings:
    """Load them in order of time, numbered by these tags."""
    channels = {use.tag if use.role in REPEATABLE else use.role: n for n, use in enumerate(uses)}
    packed: dict[str, bytearray] = defaultdict(bytearray)
    query = sql.select(kept_readings.c.readings).filter_by(valve=valve).order_by(kept_readings.c.id)
    for row in connection.scalars(query):
        for label, data in msgspec.msgpack.decode(row).items():
            packed[label] += data
    series = {n: np.frombuffer(packed[label], _READING) for label, n in channels.items()}
    readings = Readings.join(
        Readings(np.full(len(rows), n, np.int32), rows["time"], rows["value"])
        for n, rows in series.items()
    )
    return readings.take(np.argsort(readings.time, kind="stable"))


def kept_since(connection: sql.Connection, valve: str) -> int:
    first = sql.select(sql.func.min(kept_readings.c.since)).filter_by(valve=valve)
    return connection.scalar(first) or FOREVER


def forget_readings(connection: sql.Connection, valve: str, before: int = FOREVER) -> None:
    mine = kept_readings.delete().filter_by(valve=valve)
    connection.execute(mine.where(kept_readings.c.since < before))
