"""Keeps which monitor watches which valves, and what it last knew of them.

A shard is the valves whose state is saved as one: all of a monitor's, or those of one partition.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache

import msgspec
import sqlalchemy as sql

from pipeline.clock import MINUTE, as_datetime
from pipeline.store.database import Store, metadata, plain_rows
from pipeline.store.settings import load_setting, save_setting

STALE = MINUTE  # without a heartbeat, after which a monitor counts as hung
FINISHED = "finished monitors"  # the setting that lists them

monitors = sql.Table(
    "monitors",
    metadata,
    sql.Column("monitor", sql.BigInteger, primary_key=True, autoincrement=False),  # and its lock
    sql.Column("source", sql.Text, nullable=False),
    sql.Column("host", sql.Text, nullable=False),
    sql.Column("process", sql.BigInteger, nullable=False),
    sql.Column("started", sql.BigInteger, nullable=False),
    sql.Column("heartbeat", sql.BigInteger, nullable=False),
)
shards = sql.Table(
    "shards",
    metadata,
    sql.Column("shard", sql.Text, primary_key=True),
    sql.Column("monitor", sql.BigInteger, nullable=False),  # the only one that may write it
    sql.Column("position", sql.BigInteger),  # of the partition's next message
    sql.Column("statuses", sql.LargeBinary),  # MessagePack: a list of (valve, status, time)
)
watched = sql.Table(
    "watched",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("shard", sql.Text, nullable=False),
)


@dataclass(frozen=True)
class MonitorInfo:
    monitor: int
    source: str
    host: str
    process: int
    started: datetime
    heartbeat: datetime
    running: bool
    finished: bool = False  # it ran once, over files, and ended when it had scored them all


@dataclass(frozen=True)
class ValveStatus:
    valve: str
    status: str  # as last saved; a valve that is silent or has sent nothing yet has bad-data
    time: datetime | None  # of its newest scored sample
    watched: bool  # whether its monitor runs; if not, the status says nothing about the present
    finished: bool = False  # its monitor ran once, so the status is that at the end of the files


def list_monitors(store: Store, connection: sql.Connection, now: int) -> list[MonitorInfo]:
    """List the running monitors, and the last to have watched each valve. Newest first."""
    finished = load_setting(connection, FINISHED) or ()
    return [
        MonitorInfo(
            row.monitor,
            row.source,
            row.host,
            row.process,
            as_datetime(row.started),
            as_datetime(row.heartbeat),
            now - row.heartbeat < STALE and store.is_held(connection, row.monitor),
            row.monitor in finished,
        )
        for row in connection.execute(monitors.select().order_by(monitors.c.heartbeat.desc())).all()
    ]


def note_finished(connection: sql.Connection, monitor: int) -> None:
    listed = set(connection.scalars(sql.select(monitors.c.monitor)))
    earlier = listed.intersection(load_setting(connection, FINISHED) or ())
    save_setting(connection, FINISHED, [*earlier, monitor])


def valve_statuses(store: Store, connection: sql.Connection, now: int) -> dict[str, ValveStatus]:
    """Give the status of each valve that a monitor has ever watched."""
    listed = list_monitors(store, connection, now)
    running = {one.monitor for one in listed if one.running}
    finished = {one.monitor for one in listed if one.finished}
    shard_of, dated = valve_shards(connection), cache(as_datetime)  # most valves share a time
    query = sql.select(shards.c.shard, shards.c.monitor, shards.c.statuses)
    return {
        valve: ValveStatus(
            valve,
            status,
            None if time is None else dated(time),
            monitor in running,
            monitor in finished,
        )
        for shard, monitor, statuses in connection.execute(
            query.where(shards.c.statuses.is_not(None))
        )
        for valve, status, time in msgspec.msgpack.decode(statuses)
        if shard_of.get(valve) == shard
    }


def valve_shards(connection: sql.Connection) -> dict[str, str]:
    return dict(plain_rows(connection, sql.select(watched.c.valve, watched.c.shard)))
