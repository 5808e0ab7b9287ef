"""Ties a session to the store: takes valves, saves them, and takes up their new models.

One thread scores while another saves. A save holds up scoring only while some state is copied.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sql

from pipeline.engine.model import ValveModel
from pipeline.errors import StoreError
from pipeline.jobs.monitoring.handover import adopt, reconcile
from pipeline.jobs.monitoring.in_use import Choice, load_choices, load_models, require_valves
from pipeline.jobs.monitoring.inbox import Inbox
from pipeline.jobs.monitoring.owners import Owners
from pipeline.jobs.monitoring.session import FOREIGN, Overview, Repaired, Results, Session, Settings
from pipeline.jobs.monitoring.snapshot import Snapshot
from pipeline.store import shards
from pipeline.store.alarms import standing_alarms
from pipeline.store.database import Store
from pipeline.store.renames import Renames, last_rename, renamed, renames_since
from pipeline.store.valve_records import as_named
from pipeline.text import some

log = logging.getLogger(__name__)


def now() -> int:
    return time.time_ns() // 1000


class Pending(NamedTuple):
    """What a monitor has not saved."""

    changed: bool
    events: int
    rows: int


class Monitor:
    """Begin with `take_all`, or with `join_group` where a consumer group deals out the valves."""

    def __init__(
        self,
        store: Store,
        identity: int,
        settings: Settings,
        destinations: Collection[str] = (),
        archive: Callable[[list[pa.Table], datetime], None] | None = None,
    ) -> None:
        """`archive` makes readings durable before the state that follows from them is saved."""
        self._store, self._identity, self._settings = store, identity, settings
        self._destinations, self._archive = destinations, archive
        self._source = ""  # shared by the monitors of one consumer group
        self._started = self._active = now()
        self._saving, self._scoring = threading.RLock(), threading.RLock()
        self._torn = False
        self._partitioned = self._awaits = False
        self._foreign: set[tuple[str, str]] = set()  # valves with a partition that is not theirs
        # Both are replaced, never changed, so that a reader can tell news by identity.
        self.choices: dict[str, Choice] = {}  # every valve that it may be given
        self.in_use: dict[str, Choice] = {}  # those whose models it has loaded
        self._session: Session
        with store.reading() as connection:
            require_valves(connection, settings.valves)
            # The last rename when the patterns were given, and when the models were loaded.
            self._first_names = self._names = last_rename(connection)

    # Taking valves

    def take_all(self, source: str, shard: str, afresh: bool = False) -> None:
        """Become the monitor of every chosen valve, as one shard."""
        self._source = source
        self._start_session()
        with self._changing() as connection:
            self._owners(connection).refuse_rivals(self.choices)
            shards.take_shard(connection, shard, self._identity)
            adopt(connection, self._session, list(self.in_use), shard, now(), afresh)

    def join_group(self, group: str) -> None:
        """Get ready to share the chosen valves with the other monitors of a consumer group."""
        self._source, self._partitioned = group, True
        self._start_session()
        with self._changing() as connection:
            self._owners(connection).refuse_rivals(self.choices)

    def take_partitions(self, partitions: Sequence[str], first: bool) -> list[int | None]:
        """Take shards from whoever had them, and give their positions.

        The monitor with the `first` partition misses the valves that no partition has shown yet.
        """
        with self._saving:
            self._start_session(partitions)
            self._awaits = first
            with self._changing() as connection:
                positions = [shards.take_shard(connection, p, self._identity) for p in partitions]
                owners = self._owners(connection)
                for shard in partitions:
                    valves = owners.members(shard, self.in_use)
                    adopt(connection, self._session, valves, shard, now())
                # Their other alarms are judged when a partition brings their state.
                awaited = self._await_unclaimed(owners)
                self._session.resume_outages(standing_alarms(connection), awaited)
        return positions

    def drop_partitions(self) -> None:
        """Forget every shard, with whatever was not saved."""
        with self._saving, self._scoring:
            if self._session.shards:
                self._start_session()
            self._awaits, self._torn = False, False
            self._foreign.clear()

    def refresh(self) -> None:
        """Take up any model that was promoted, rolled back, added or given another rate."""
        known, session = self.choices, self._session
        with self._store.reading() as connection:
            choices, in_use = self._chosen(connection, session.shards)
            names, became = last_rename(connection), renames_since(connection, self._names)
            if self._awaits:
                with self._scoring:
                    self._await_unclaimed(self._owners(connection))
            same = in_use.keys() == self.in_use.keys() and choices == known and names == self._names
            models = None if same else self._models(connection, choices, in_use)
        if models is not None:
            successor = Session(in_use, models, self._settings)
            with self._saving:
                if session is not self._session:  # the partitions were dealt out again meanwhile
                    return
                self._change_over(successor, choices, in_use, names, became)
        if changed := [one for one in in_use if one in choices and choices[one] != known.get(one)]:
            log.info("Took up new models or settings for %s.", some(changed))
        if gone := [name for name in known if not became.get(name) and name not in choices]:
            log.info("Stopped watching %s.", some(gone))

    # Scoring

    def feed(
        self,
        tables: list[pa.Table],
        partition: str | None = None,
        position: int | None = None,
        inbox: int = 0,
        backfill: bool = False,
    ) -> None:
        """Score tables, which end at this position in their partition, or entry of the inbox."""
        # A valve may have to be claimed first, and the lock for saving is taken before the other.
        with self._saving if partition else nullcontext(), self._scoring:
            readings = self._session.route(tables)
            if partition:
                self._claim(self._session.unassigned(readings), partition)
            with self._working() as session:
                session.feed(readings, now(), partition, backfill)
                session.unsaved.readings += tables if self._archive else []
                session.reached = session.reached.further(partition, position, inbox)

    def expect_changes_only(self) -> None:
        with self._working() as session:
            session.expect_changes_only()

    def listened(self, elapsed: int, vouched: bool) -> None:
        with self._working() as session:
            session.listened(elapsed, now(), vouched)

    def finish(self) -> None:
        with self._working() as session:
            session.finish()

    def take_results(self) -> Results:
        with self._scoring:
            results = self._session.take_results()
        # A group's member has no model of a valve that a partition of another member has.
        for name in results.unknown.keys() & self.choices.keys() - self.in_use.keys():
            results.rejects[FOREIGN] += results.unknown.pop(name)
        return results

    def overview(self) -> Overview:
        with self._scoring:
            return self._session.overview()

    def tags(self) -> set[str]:
        """Give each name that a source may have for a tag. A group's member has no valves until it
        has joined."""
        return self._session.tags() if self.in_use else set()

    def former_names(self) -> Iterable[str]:
        return chain(*self._session.former_names.values()) if self.in_use else ()

    def progress(self) -> list[dict[str, int]]:
        """Say how far each valve's tags have been scored, under each of those names."""
        with self._scoring:
            return self._session.progress() if self.in_use else []

    def holes(self) -> dict[str, list[tuple[int, int]]]:
        """Give the gaps that scoring has passed, which a source may have filled since."""
        with self._scoring:
            return self._session.holes()

    def repaired(self) -> dict[str, Repaired]:
        with self._scoring:
            return self._session.repaired()

    # Saving

    def inbox(self) -> Inbox:
        return Inbox(self._store, self._session.shards[0])

    def pending(self) -> Pending:
        session = self._session
        return Pending(session.has_changed(), len(session.unsaved.events), session.unsaved.rows())

    def save(self, *, open_hours: bool = False, urgent: bool = False) -> None:
        """Save all that has happened or, if `urgent`, the events and the state behind them."""
        with self._saving:
            changes = self._session.take_changes(open_hours, urgent)
            while True:
                with self._scoring, self._tearing():
                    if self._torn or not (snapshot := next(changes, None)):
                        return
                self._commit(snapshot)

    def beat(self) -> None:
        with self._saving:
            if not self._torn:
                self._commit(None)

    def _commit(self, snapshot: Snapshot | None) -> None:
        with self._tearing():
            self._write_archive(snapshot)
            with self._store.writing() as connection, as_named(connection, self._names):
                self._write(connection, snapshot)
                locked = self._store.is_held(connection, self._identity)
        if not locked:
            raise StoreError(f"the monitor has lost its lock on the store {self._store.name}")

    @contextmanager
    def _working(self) -> Iterator[Session]:
        """Give the session to change."""
        with self._scoring, self._tearing():
            # This is the heartbeat, so a monitor that only saves vouches for no status.
            self._active = now()
            yield self._session

    @contextmanager
    def _tearing(self) -> Iterator[None]:
        """If a change or a write is cut short, the session is never saved again."""
        try:
            yield
        except BaseException:
            self._torn = True
            raise

    @contextmanager
    def _changing(self, names: int | None = None) -> Iterator[sql.Connection]:
        """Change who has which valve, and save the result in the same transaction."""
        with self._saving, self._working(), self._store.writing() as connection:
            if self._torn:
                raise shards.FencedError("the monitor's last save failed")
            with as_named(connection, self._names if names is None else names):
                yield connection
                self._write(connection, self._session.take_snapshot())
            shards.tidy(self._store, connection, now())

    def _write(self, connection: sql.Connection, snapshot: Snapshot | None) -> None:
        """Without a snapshot, only prove that the shards are still ours."""
        self._write_archive(snapshot)
        shards.beat(connection, self._identity, self._source, self._started, self._active)
        if snapshot:
            snapshot.write(connection, self._identity, self._destinations, now())
        else:
            for shard in self._session.shards:
                shards.save_shard(connection, shard, self._identity)

    def _write_archive(self, snapshot: Snapshot | None) -> None:
        if self._archive and snapshot and snapshot.unsaved.readings:
            self._archive(snapshot.unsaved.readings, snapshot.present)
            snapshot.unsaved.readings = []

    def _chosen(
        self, connection: sql.Connection, partitions: Collection[str]
    ) -> tuple[dict[str, Choice], dict[str, Choice]]:
        """A group's member loads its partitions' valves, and those that no partition has shown."""
        became = renames_since(connection, self._first_names)
        needed = choices = load_choices(connection, self._settings.valves, became)
        if self._partitioned:
            names = self._owners(connection).within_reach(partitions, choices)
            # An engine cannot be empty, so with nothing to do it has one valve, in no shard.
            needed = {name: choices[name] for name in names or list(choices)[:1]}
        # Once the last valve is removed, one that it had stands in, and is not scored.
        return choices, needed or dict(list(self.in_use.items())[:1])

    def _models(
        self, connection: sql.Connection, choices: dict[str, Choice], in_use: dict[str, Choice]
    ) -> Iterable[ValveModel]:
        return load_models(connection, in_use) if choices else [self._session.model(0)]

    def _start_session(self, partitions: Collection[str] = ()) -> None:
        with self._store.reading() as connection:
            choices, in_use = self._chosen(connection, partitions)
            models, names = self._models(connection, choices, in_use), last_rename(connection)
        session = Session(in_use, models, self._settings)
        for partition in partitions:  # before a refresh can see the session
            session.assign(partition, ())
        with self._scoring:
            if self.in_use:
                session.report_for(self._session)
            self._session, self.choices, self.in_use = session, choices, in_use
            self._names = names

    def _change_over(
        self,
        successor: Session,
        choices: dict[str, Choice],
        in_use: dict[str, Choice],
        names: int,
        became: Renames,
    ) -> None:
        kept = renamed(self._session.assigned(), became)
        new = sorted(in_use.keys() & choices.keys() - set(kept))
        with self._changing(names) as connection:
            with as_named(connection, self._names, names):
                self._write(connection, self._session.take_snapshot())
            successor.succeed(self._session, became)
            self._names = names
            successor.release(in_use.keys() - choices.keys())
            self._session, self.choices, self.in_use = successor, choices, in_use
            reconcile(connection, successor, successor.assigned(), now())
            owners = self._owners(connection)
            for shard in successor.shards:
                free = [] if self._partitioned else owners.free(new)
                adopt(connection, successor, free + owners.members(shard, new), shard, now())

    def _owners(self, connection: sql.Connection) -> Owners:
        return Owners(self._store, connection, self._source if self._partitioned else None, now())

    def _claim(self, valves: list[str], partition: str) -> None:
        """Adopt the valves that a partition shows for the first time."""
        if new := [name for name in valves if (name, partition) not in self._foreign]:
            with self._changing() as connection:
                free = self._owners(connection).free(new)
                adopt(connection, self._session, free, partition, now())
            self._foreign.update((name, partition) for name in set(new).difference(free))

    def _await_unclaimed(self, owners: Owners) -> list[str]:
        awaited = [name for name in self.in_use if self._awaits and not owners.in_partition(name)]
        self._session.await_only(awaited)
        return awaited
