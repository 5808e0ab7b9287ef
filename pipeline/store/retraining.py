"""What retraining needs of the store: its lock, and each valve's latest summaries."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import sqlalchemy as sql

from pipeline.engine.model import ValveModel
from pipeline.errors import StoreError
from pipeline.retraining.drift import LOOK_BACK
from pipeline.store.database import Store
from pipeline.store.summaries import load_summaries, summaries

LOCK = 0x7265747261696E


@contextmanager
def retraining_alone(store: Store) -> Iterator[None]:
    """Refuse to run beside another retraining of this store, on this machine or any other."""
    with ExitStack() as lock:
        # Writers take turns, so no other run comes between the look and the lock.
        with store.writing():
            with store.reading() as connection:
                if store.is_held(connection, LOCK):
                    raise StoreError(f"another retrain is already running on {store.name}")
            lock.enter_context(store.holding(LOCK))
        yield
        with store.writing():
            lock.close()


def latest_hours(connection: sql.Connection, baseline: ValveModel, span: int = 0) -> pa.Table:
    """Load a valve's last summaries since its baseline: enough for drift, or else `span`."""
    mine = summaries.c.valve == baseline.valve
    last = connection.scalar(sql.select(sql.func.max(summaries.c.start)).where(mine)) or 0
    first = max(last - max(span, LOOK_BACK), baseline.end)
    return load_summaries(connection, mine, summaries.c.start >= first)


def ends_in_alarm(connection: sql.Connection, baseline: ValveModel) -> bool:
    since = summaries.c.valve == baseline.valve, summaries.c.start >= baseline.end
    query = sql.select(summaries.c.alarm).where(*since)
    return bool(connection.scalar(query.order_by(summaries.c.start.desc()).limit(1)))
