"""One moment of some of a session's valves, which is written as one transaction.

A valve's state is saved with its events. Its other records may be saved before its state, since
making them again changes nothing, and the feed's position is saved after that of every valve.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

import msgspec
import pyarrow as pa
import sqlalchemy as sql

from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.checkpoint import Checkpoint, to_bytes
from pipeline.jobs.monitoring import odd_witnesses
from pipeline.method.condition.record import ConditionRow
from pipeline.store import outbox, shards
from pipeline.store.alarms import save_events
from pipeline.store.condition import save_condition
from pipeline.store.database import chunks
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

    def split(self, is_saved: Callable[[str], bool]) -> tuple["Unsaved", "Unsaved"]:
        """Give what may be written with the state of some valves, and what must wait."""
        taken, left = replace(self, events=[], kept=[]), Unsaved()
        for event in self.events:
            valve = valve_of(event)
            (left if valve and not is_saved(valve) else taken).events.append(event)
        for kept in self.kept:
            (taken if is_saved(kept.valve) else left).kept.append(kept)
        waiting = {event.alarm for event in left.events}
        left.outages = {alarm: self.outages[alarm] for alarm in waiting & self.outages.keys()}
        return taken, left

    def rows(self) -> int:
        """Measure its size in rows of readings. An event or a summary costs as a hundred."""
        records = len(self.events) + len(self.condition) + sum(map(len, self.summaries))
        kept = sum(len(part.readings.time) for part in self.kept)
        return 100 * records + kept + sum(map(len, self.readings))


def valve_of(event: Event) -> str | None:
    """Name a valve whose cohort has the event's alarm in its state. An outage is in none."""
    return event.valve or next(iter(event.valves), None)


@dataclass(frozen=True)
class Reached:
    """How far the feed has been scored."""

    positions: dict[str, int] = field(default_factory=dict)  # in each partition
    inbox: int = 0  # the last entry

    def further(self, partition: str | None, position: int | None, inbox: int) -> "Reached":
        moved = {partition: position} if partition and position is not None else {}
        return Reached(self.positions | moved, max(self.inbox, inbox))


@dataclass(frozen=True)
class ShardState:
    statuses: list[tuple[str, str, int | None]] | None  # valve, status, time of its newest sample
    parts: list[int]  # under which the checkpoints are stored
    checkpoints: Iterable[Checkpoint]


@dataclass(frozen=True)
class Snapshot:
    shards: dict[str, ShardState]
    unsaved: Unsaved
    present: datetime  # by the feed
    reached: Reached
    whole: bool = False  # it has every valve, and replaces all that was stored

    def copied(self) -> "Snapshot":
        """Copy the state, so that scoring may go on while it is written."""
        copies = {
            shard: replace(state, checkpoints=list(state.checkpoints))
            for shard, state in self.shards.items()
        }
        return replace(self, shards=copies)

    def write(
        self, connection: sql.Connection, monitor: int, destinations: Collection[str], now: int
    ) -> None:
        unsaved, reached = self.unsaved, self.reached
        for shard, state in self.shards.items():
            columns: dict[str, bytes | int] = {}
            if state.statuses is not None:
                columns["statuses"] = msgspec.msgpack.encode(state.statuses)
            if shard in reached.positions:
                columns["position"] = reached.positions[shard]
            shards.save_shard(connection, shard, monitor, **columns)
            if self.whole:
                shards.drop_checkpoints(connection, shard)
            for part, checkpoint in zip(state.parts, state.checkpoints, strict=True):
                shards.save_checkpoint(connection, shard, part, to_bytes(checkpoint))
            if reached.inbox:
                shards.empty_inbox(connection, shard, reached.inbox)
        new = save_events(connection, unsaved.events, now, unsaved.outages)
        outbox.post(connection, new, destinations, now)
        for table in unsaved.summaries:
            save_summaries(connection, table)
        for counts in chunks(unsaved.counts):
            add_counts(connection, counts)
        save_condition(connection, unsaved.condition)
        odd_witnesses.tell(odd_witnesses.lasting_now(connection, unsaved.condition))
        keep_readings(connection, unsaved.kept)
