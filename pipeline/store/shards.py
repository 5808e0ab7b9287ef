"""Hands valves to one monitor at a time, and keeps their state for the next."""

import hashlib
import os
import platform
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sql

from pipeline.errors import StoreError
from pipeline.store.database import SERIAL, Store, metadata, upsert
from pipeline.store.monitors import (
    MonitorInfo,
    list_monitors,
    monitors,
    shards,
    valve_shards,
    watched,
)

LONGEST_NAME = 200  # characters, since PostgreSQL indexes no more than about 2,700 bytes

checkpoints = sql.Table(
    "checkpoints",
    metadata,
    sql.Column("shard", sql.Text, primary_key=True),
    sql.Column("part", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("state", sql.LargeBinary, nullable=False),
)
inbox = sql.Table(
    "inbox",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("shard", sql.Text, nullable=False),
    sql.Column("messages", sql.LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # an id is never used twice
)


class FencedError(StoreError):
    """Another monitor has taken over, so this one may write no more."""


def shard_named(description: str) -> str:
    """Name a shard after its source and its valves, however many they are."""
    if len(description) <= LONGEST_NAME:
        return description
    return f"{description[:100]} {hashlib.sha256(description.encode()).hexdigest()}"


def beat(connection: sql.Connection, monitor: int, source: str, started: int, now: int) -> None:
    row = {"source": source, "host": platform.node(), "process": os.getpid(), "started": started}
    upsert(connection, monitors, [{"monitor": monitor, **row, "heartbeat": now}])


def watchers(store: Store, connection: sql.Connection, now: int) -> dict[str, MonitorInfo]:
    """Give the running monitor of each shard that has one."""
    running = {one.monitor: one for one in list_monitors(store, connection, now) if one.running}
    owners = connection.execute(sql.select(shards.c.shard, shards.c.monitor))
    return {shard: running[monitor] for shard, monitor in owners if monitor in running}


def take_shard(connection: sql.Connection, shard: str, monitor: int) -> int | None:
    """Become the only monitor that may write a shard, and learn its position."""
    upsert(connection, shards, [{"shard": shard, "monitor": monitor}])
    position: int | None = connection.scalar(sql.select(shards.c.position).filter_by(shard=shard))
    return position


def move_valves(
    connection: sql.Connection, valves: Collection[str], shard: str
) -> Iterator[tuple[set[str], bytes]]:
    """Put valves into a shard. Yields each saved state with the valves to take from it."""
    shard_of, groups = valve_shards(connection), defaultdict(set)
    for valve in valves:
        groups[shard_of.get(valve)].add(valve)
    for former, some in groups.items():
        parts = sql.select(checkpoints.c.part).filter_by(shard=former)
        for part in connection.scalars(parts).all():
            state = sql.select(checkpoints.c.state).filter_by(shard=former, part=part)
            yield some, connection.execute(state).scalar_one()
        if former != shard:
            upsert(connection, watched, [{"valve": valve, "shard": shard} for valve in some])
            # What was acknowledged for these valves, but not yet saved, goes with them.
            unsaved = sql.select(sql.literal(shard), inbox.c.messages).where(
                inbox.c.shard == former
            )
            moved = inbox.insert().from_select(["shard", "messages"], unsaved.order_by(inbox.c.id))
            connection.execute(moved)
            # Its monitor, if it only hangs, must not wake and write these valves' alarms.
            connection.execute(shards.update().where(shards.c.shard == former).values(monitor=0))


def save_shard(connection: sql.Connection, shard: str, monitor: int, **columns: Any) -> None:
    mine = (shards.c.shard == shard) & (shards.c.monitor == monitor)
    if not connection.execute(
        shards.update().where(mine).values(monitor=monitor, **columns)
    ).rowcount:
        raise FencedError("another monitor has taken over these valves")


def save_checkpoint(connection: sql.Connection, shard: str, part: int, state: bytes) -> None:
    upsert(connection, checkpoints, [{"shard": shard, "part": part, "state": state}])


def drop_checkpoints(connection: sql.Connection, shard: str) -> None:
    connection.execute(checkpoints.delete().filter_by(shard=shard))


def tidy(store: Store, connection: sql.Connection, now: int) -> None:
    """Forget the shards and monitors that nothing refers to any more."""
    stopped = [one.monitor for one in list_monitors(store, connection, now) if not one.running]
    empty = shards.c.shard.not_in(sql.select(watched.c.shard)) & shards.c.position.is_(None)
    connection.execute(shards.delete().where(empty, shards.c.monitor.in_([0, *stopped])))
    orphaned = checkpoints.c.shard.not_in(sql.select(shards.c.shard))
    connection.execute(checkpoints.delete().where(orphaned))
    connection.execute(inbox.delete().where(inbox.c.shard.not_in(sql.select(shards.c.shard))))
    unused = monitors.c.monitor.not_in(sql.select(shards.c.monitor))
    connection.execute(monitors.delete().where(unused, monitors.c.monitor.in_(stopped)))
    store.discard_locks(connection, stopped)


def add_to_inbox(connection: sql.Connection, shard: str, messages: bytes) -> int:
    added = connection.execute(inbox.insert().values(shard=shard, messages=messages))
    assert added.inserted_primary_key
    return int(added.inserted_primary_key.id)


def read_inbox(connection: sql.Connection, shard: str, after: int) -> Sequence[sql.Row[Any]]:
    """Give the next few entries, each with its `id` and `messages`."""
    query = inbox.select().where(inbox.c.shard == shard, inbox.c.id > after)
    return connection.execute(query.order_by(inbox.c.id).limit(16)).all()


def empty_inbox(connection: sql.Connection, shard: str, through: int) -> None:
    connection.execute(inbox.delete().where(inbox.c.shard == shard, inbox.c.id <= through))
