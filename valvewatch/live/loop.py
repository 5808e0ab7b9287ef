"""Moves readings from a source into a monitor, and results out of it."""

import ctypes
import logging
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import msgspec
import pyarrow as pa

from connectors.streams import Batch, Message, Source
from pipeline.clock import SECOND
from pipeline.engine.alarms.events import Event
from pipeline.jobs.monitoring.autosave import Autosave
from pipeline.jobs.monitoring.in_use import Choice
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.repairs import Repairs
from pipeline.store.shards import FencedError
from valvewatch.live.outputs import Outputs

TICK = 0.1  # seconds
LONGEST_TURN = 1.0  # a longer one was spent on something other than listening
RELEASE = 1.0  # between returns of unused memory to the system
log = logging.getLogger(__name__)


def _release_memory() -> None:
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)


class Listener:
    """It is also the ledger of a source that a group shares."""

    def __init__(
        self, monitor: Monitor, outputs: Outputs, repairs: Repairs, once: bool = False
    ) -> None:
        """For a monitor that runs `once`, no time passes but that of its readings."""
        self._longest_turn = 0 if once else LONGEST_TURN
        self._monitor, self._outputs, self._repairs = monitor, outputs, repairs
        self._autosave = Autosave(monitor, outputs.saved)
        self._released = 0.0
        self.ended = False  # whether the feed has, and so was scored to its end
        self._followed = monitor.in_use
        self._choices: dict[str, Choice] = {}
        self._valves: set[str] = set()  # the same, with their names folded
        self._source: Source

    def run(self, source: Source, stop: threading.Event) -> Iterator[Event]:
        self._source = source
        with self._autosave, self._repairs:
            if not source.group:
                self._recover()
            self._listen(0)
            ticked = time.monotonic()
            while not (self.ended or stop.is_set()):
                try:
                    self._autosave.check()
                    self.ended = self._receive()
                    if (turn := time.monotonic() - ticked) >= TICK:
                        ticked += turn
                        self._listen(min(turn, self._longest_turn))
                    self._repairs.follow(self.ended)
                except FencedError:
                    if not source.group:
                        raise
                    log.warning("Another monitor has taken over; joining the group again.")
                    self._forget()
                    source.rejoin()
                yield from self._outputs.report(self._monitor.take_results())

    def knows(self, valve: str) -> bool:
        return valve.casefold() in self._valves

    def assign(self, partitions: Sequence[str], first: bool) -> Sequence[int | None]:
        self.revoke()
        positions = self._monitor.take_partitions(partitions, first)
        self._follow()
        return positions

    def revoke(self) -> None:
        with suppress(FencedError):  # the next owner scores again what was not saved
            self._autosave.check()
            self._monitor.save(open_hours=True)
        self._forget()

    def _forget(self) -> None:
        self._monitor.drop_partitions()
        self._autosave.forgive()

    def _recover(self) -> None:
        """Score the messages that the last run acknowledged but did not save the effect of."""
        for entry, packed in self._monitor.inbox():
            messages = msgspec.msgpack.decode(packed, type=list[Message])
            self._score(self._source.decode(messages), entry)

    def _receive(self) -> bool:
        """Score one batch, and say whether the feed has ended."""
        batch, entry = self._source.poll(TICK), 0
        if batch is None:
            self._listen(0)
            self._monitor.finish()
            return True
        if batch.messages:
            entry = self._monitor.inbox().add(msgspec.msgpack.encode(batch.messages))
            self._source.acknowledge()
        self._score(batch, entry)
        return False

    def _score(self, batch: Batch, entry: int) -> None:
        if batch.tables or batch.partition or entry:
            if self._source.sends_changes:
                self._monitor.expect_changes_only()
            *earlier, last = self._repairs.paced(batch.tables)
            for tables in earlier:
                self._monitor.feed(tables, batch.partition, backfill=batch.backfill)
                self._repairs.follow(ended=False)
            self._monitor.feed(last, batch.partition, batch.position, entry, batch.backfill)
        self._outputs.received(batch)

    def _listen(self, seconds: float) -> None:
        self._monitor.listened(int(seconds * SECOND), self._source.vouches)
        self._outputs.observe(self._monitor.overview())
        self._follow()
        # The allocator would keep each thread's peak, from loading, a burst or a save, for good.
        if time.monotonic() - self._released >= RELEASE:
            _release_memory()
            self._released = time.monotonic()

    def _follow(self) -> None:
        """Keep the source up with the monitor's valves."""
        if (choices := self._monitor.choices) is not self._choices:
            former = self._monitor.former_names()
            self._choices, self._valves = choices, set(map(str.casefold, chain(choices, former)))
        if (in_use := self._monitor.in_use) is not self._followed:
            self._followed = in_use
            self._source.follow(self._monitor.tags())
