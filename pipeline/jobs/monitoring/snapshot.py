"""One moment of a session, copied quickly so that it can be written at leisure."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

import msgspec
import pyarrow as pa
import sqlalchemy as sql

from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.checkpoint import to_bytes
from pipeline.jobs.monitoring import odd_witnesses
from pipeline.jobs.monitoring.spool import Spool
from pipeline.method.condition.record import ConditionRow
from pipeline.store import outbox, shards
from pipeline.store.alarms import save_events
from pipeline.store.condition import save_condition
from pipeline.store.kept_readings import Kept, keep_readings
from pipeline.store.summaries import save_summaries
from pipeline.store.surveys import add_counts


@dataclass
class Unsaved:
    """What has happened since the last snapshot."""

    events: list[Event] = field(default_factory=list)
    outages: dict[str, list[str]] = field(default_factory=dict)  # the valves of each
    summaries: list[pa.Table] = field(default_factory=list)
    counts: list[tuple[str, Array]] = field(default_factory=list)  # for the daily figures
    condition: list[ConditionRow] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)  # to learn a repaired valve from
    readings: list[pa.Table] = field(default_factory=list)  # that await the archive
    positions: dict[str, int] = field(default_factory=dict)  # reached in each partition
    inbox: int = 0  # the last entry scored
    changed: bool = False

    def note(
        self, readings: list[pa.Table], partition: str | None, position: int | None, inbox: int
    ) -> None:
        """Record how far the feed has been scored."""
        self.readings += readings
        self.inbox = max(self.inbox, inbox)
        if partition and position is not None:
            self.positions[partition] = position

    def rows(self) -> int:
        """Measure its size in rows of readings. An event or a summary costs as a hundred."""
        records = len(self.events) + len(self.condition) + sum(map(len, self.summaries))
        kept = sum(len(part.readings.time) for part in self.kept)
        return 100 * records + kept + sum(map(len, self.readings))


@dataclass(frozen=True)
class ShardState:
    statuses: list[tuple[str, str, int | None]]  # valve, status, time of its newest sample
    checkpoints: Spool


@dataclass(frozen=True)
class Snapshot:
    shards: dict[str, ShardState]
    unsaved: Unsaved
    present: datetime  # by the feed

    def write(
        self, connection: sql.Connection, monitor: int, destinations: Collection[str], now: int
    ) -> None:
        unsaved = self.unsaved
        for shard, state in self.shards.items():
            columns: dict[str, bytes | int] = {"statuses": msgspec.msgpack.encode(state.statuses)}
            if shard in unsaved.positions:
                columns["position"] = unsaved.positions[shard]
            shards.save_shard(connection, shard, monitor, **columns)
            shards.save_checkpoint(connection, shard, map(to_bytes, state.checkpoints))
            if unsaved.inbox:
                shards.empty_inbox(connection, shard, unsaved.inbox)
        new = save_events(connection, unsaved.events, now, unsaved.outages)
        outbox.post(connection, new, destinations, now)
        for table in unsaved.summaries:
            save_summaries(connection, table)
        add_counts(connection, unsaved.counts)
        save_condition(connection, unsaved.condition)
        odd_witnesses.tell(odd_witnesses.lasting_now(connection, unsaved.condition))
        keep_readings(connection, unsaved.kept)
