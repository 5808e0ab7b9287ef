"""What retraining needs of the store: its lock, and each valve's latest hours and days."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, WEEK
from pipeline.errors import StoreError
from pipeline.method.condition.record import ConditionRow
from pipeline.store.condition import load_condition
from pipeline.store.database import Store
from pipeline.store.models import Valve, last_hour
from pipeline.store.summaries import load_summaries, save_summaries, summaries
from pipeline.store.verdicts import verdicts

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


def latest_hours(connection: sql.Connection, valve: Valve, span: int) -> pa.Table:
    """Load a valve's summaries since its baseline, as far back as `span` from the last."""
    recent = summaries.c.start >= last_hour(connection, valve.valve) - span
    return load_summaries(connection, *_since_baseline(valve), recent)


def latest_days(connection: sql.Connection, valve: Valve) -> list[ConditionRow]:
    """Load the last week of a valve's record, as far as its whole days follow the baseline."""
    since = max(last_hour(connection, valve.valve) - WEEK, valve.summaries_from + DAY - 1)
    return load_condition(connection, [valve.valve], since)


def ends_in_alarm(connection: sql.Connection, valve: Valve) -> bool:
    """Say whether the valve's last hour had a failure alarm."""
    query = sql.select(summaries.c.alarm - summaries.c.upset).where(*_since_baseline(valve))
    return bool(connection.scalar(query.order_by(summaries.c.start.desc()).limit(1)))


def since_repair(connection: sql.Connection, valve: Valve) -> Valve:
    """Give a valve whose summaries count only from the end of its last repair."""
    last = sql.select(sql.func.max(verdicts.c.ended)).filter_by(valve=valve.valve)
    ended = connection.scalar(last.filter_by(verdict="repaired")) or 0
    return replace(valve, summaries_from=max(valve.summaries_from, ended))


def add_hours(connection: sql.Connection, valve: Valve, hours: pa.Table) -> None:
    """Store a replay's summaries, but not over a monitor's, which began with more in its state."""
    starts, ends = (hours[name].cast(pa.int64()).to_pylist() for name in ("start", "end"))
    query = sql.select(summaries.c.signal, summaries.c.start, summaries.c.end).where(
        summaries.c.valve == valve.valve, summaries.c.start > min(starts) - WEEK
    )
    stored = {(signal, start): end for signal, start, end in connection.execute(query)}
    # An hour is stored already if its own row, or that of its whole day or week, reaches as far.
    keys = zip(hours["signal"].to_pylist(), starts, strict=True)
    further = [
        end > max(stored.get((signal, start - start % one), 0) for one in (HOUR, DAY, WEEK))
        for (signal, start), end in zip(keys, ends, strict=True)
    ]
    save_summaries(connection, hours.filter(further))


def _since_baseline(valve: Valve) -> list[sql.ColumnElement[bool]]:
    return [summaries.c.valve == valve.valve, summaries.c.start >= valve.summaries_from]
