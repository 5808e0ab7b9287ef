"""Hands valves to one monitor at a time, and keeps their state for the next."""

import os
import platform
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sql

from pipeline.errors import StoreError
from pipeline.store.database import SERIAL, Store, metadata, upsert
from pipeline.store.monitors import (
    MonitorInfo,
    list_monitors,
    monitors,
    shares,
    valve_shares,
    watched,
)

checkpoints = sql.Table(
    "checkpoints",
    metadata,
    sql.Column("share", sql.Text, primary_key=True),
    sql.Column("part", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("state", sql.LargeBinary, nullable=False),
)
inbox = sql.Table(
    "inbox",
    metadata,
    sql.Column("id", SERIAL, primary_key=True),
    sql.Column("share", sql.Text, nullable=False),
    sql.Column("messages", sql.LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # an id is never used twice
)


class FencedError(StoreError):
    """Another monitor has taken over, so this one may write no more."""


def beat(connection: sql.Connection, monitor: int, source: str, started: int, now: int) -> None:
    row = {"source": source, "host": platform.node(), "process": os.getpid(), "started": started}
    upsert(connection, monitors, [{"monitor": monitor, **row, "heartbeat": now}])


def watchers(store: Store, connection: sql.Connection, now: int) -> dict[str, MonitorInfo]:
    """Give the running monitor of each share that has one."""
    running = {one.monitor: one for one in list_monitors(store, connection, now) if one.running}
    owners = connection.execute(sql.select(shares.c.share, shares.c.monitor))
    return {share: running[monitor] for share, monitor in owners if monitor in running}


def take_share(connection: sql.Connection, share: str, monitor: int) -> int | None:
    """Become the only monitor that may write a share, and learn its position."""
    upsert(connection, shares, [{"share": share, "monitor": monitor}])
    position: int | None = connection.scalar(sql.select(shares.c.position).filter_by(share=share))
    return position


def move_valves(
    connection: sql.Connection, valves: Collection[str], share: str
) -> Iterator[tuple[set[str], bytes]]:
    """Put valves into a share. Yields each saved state with the valves to take from it."""
    share_of, groups = valve_shares(connection), defaultdict(set)
    for valve in valves:
        groups[share_of.get(valve)].add(valve)
    for former, some in groups.items():
        parts = sql.select(checkpoints.c.part).filter_by(share=former)
        for part in connection.scalars(parts).all():
            state = sql.select(checkpoints.c.state).filter_by(share=former, part=part)
            yield some, connection.execute(state).scalar_one()
        if former != share:
            upsert(connection, watched, [{"valve": valve, "share": share} for valve in some])
            # Its monitor, if it only hangs, must not wake and write these valves' alarms.
            connection.execute(shares.update().where(shares.c.share == former).values(monitor=0))


def save_share(connection: sql.Connection, share: str, monitor: int, **columns: Any) -> None:
    mine = (shares.c.share == share) & (shares.c.monitor == monitor)
    if not connection.execute(
        shares.update().where(mine).values(monitor=monitor, **columns)
    ).rowcount:
        raise FencedError("another monitor has taken over these valves")


def save_checkpoint(connection: sql.Connection, share: str, parts: Iterable[bytes]) -> None:
    connection.execute(checkpoints.delete().filter_by(share=share))
    for part, state in enumerate(parts):
        connection.execute(checkpoints.insert(), {"share": share, "part": part, "state": state})


def tidy(store: Store, connection: sql.Connection, now: int) -> None:
    """Forget the shares and monitors that nothing refers to any more."""
    stopped = [one.monitor for one in list_monitors(store, connection, now) if not one.running]
    empty = shares.c.share.not_in(sql.select(watched.c.share)) & shares.c.position.is_(None)
    connection.execute(shares.delete().where(empty, shares.c.monitor.in_([0, *stopped])))
    orphaned = checkpoints.c.share.not_in(sql.select(shares.c.share))
    connection.execute(checkpoints.delete().where(orphaned))
    unused = monitors.c.monitor.not_in(sql.select(shares.c.monitor))
    connection.execute(monitors.delete().where(unused, monitors.c.monitor.in_(stopped)))
    for monitor in stopped:
        if not store.is_held(connection, monitor):
            store.discard(monitor)


def add_to_inbox(connection: sql.Connection, share: str, messages: bytes) -> int:
    added = inbox.insert().values(share=share, messages=messages).returning(inbox.c.id)
    return int(connection.execute(added).scalar_one())


def read_inbox(connection: sql.Connection, share: str, after: int) -> Sequence[sql.Row[Any]]:
    """Give the next few entries, each with its `id` and `messages`."""
    query = inbox.select().where(inbox.c.share == share, inbox.c.id > after)
    return connection.execute(query.order_by(inbox.c.id).limit(16)).all()


def empty_inbox(connection: sql.Connection, share: str, through: int) -> None:
    connection.execute(inbox.delete().where(inbox.c.share == share, inbox.c.id <= through))
