"""Keeps a subscription to an OPC UA server, on a thread of its own."""

import asyncio
import contextlib
import heapq
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.status_codes import StatusCodes

from connectors.address import Address
from connectors.errors import FeedError, LoginError, ReadError
from connectors.files.window import as_microseconds
from connectors.files.zones import DAY, EPOCH, SECOND
from connectors.history.opcua import OpcUaHistorian
from connectors.opcua.nodes import find_nodes
from connectors.opcua.security import cannot_connect, make_client, refuses_login
from connectors.opcua.subscriptions import FULL, Subscriptions
from connectors.opcua.values import reading_of, status_of
from connectors.streams.backlog import Backlog
from connectors.streams.progress import Progress
from connectors.streams.source import Batch, Source
from connectors.streams.unchanged import Opening, Reading, Unchanged, table_of

log = logging.getLogger(__name__)

OVERFLOW = 0x480  # The status bits of the value that follows a loss from the server's queue.
SHORT_QUEUE = 60  # seconds
LONGEST_FILL = 30 * DAY
CLOCK_LEAD = 600 * SECOND  # History is asked for this far past the later of the two clocks.


class OpcUaSource(Source):
    sends_changes = True

    def __init__(
        self, address: Address, tags: Collection[str], patience: float, progress: Progress
    ) -> None:
        address.allow_options(("plain_password",))
        self.name = str(address)
        self._address = address
        self._wanted = set(tags)
        self._progress = progress
        self._latest: dict[str, int] = {}  # each tag's last time, from which an outage is filled
        self._backlog: Backlog[Batch] = Backlog()
        self._subscriptions: Subscriptions | None = None
        self._unchanged, self._reported, self._opening = Unchanged(), set[str](), Opening()
        self._live = False
        self._opened = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._stay_subscribed(time.monotonic() + patience))
        self._thread = threading.Thread(target=self._run, name="opcua", daemon=True)
        self._thread.start()
        while not self._opened.wait(0.2):
            pass
        if self._backlog.ended:
            self._backlog.take(0)  # Raises the reason.

    def poll(self, timeout: float) -> Batch | None:
        parts = self._backlog.take(timeout)
        return None if parts is None else Batch.join(parts)

    @property
    def vouches(self) -> bool:
        return self._live and self._subscriptions is not None and self._subscriptions.answer()

    def follow(self, tags: Collection[str]) -> None:
        self._wanted = set(tags)

    def close(self) -> None:
        self._backlog.end()
        with contextlib.suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(5)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            try:
                self._loop.run_until_complete(self._task)
            except asyncio.CancelledError:
                pass
            except Exception as error:
                self._backlog.end(error)
            finally:
                self._opened.set()

    async def _stay_subscribed(self, deadline: float) -> None:
        delay, reported = 0.2, None
        while not self._backlog.ended:
            try:
                async with await make_client(self._address) as client:
                    await self._subscribe(client)
            except Exception as error:
                reason = str(error) or type(error).__name__
                if self._opened.is_set():
                    if reason != reported or self._live:
                        log.warning("No connection to %s (%s); trying again", self.name, reason)
                    delay, reported = 0.2 if self._live else min(2 * delay, 8), reason
                    delay = LoginError.seconds if refuses_login(error) else delay
                elif isinstance(error, ReadError):
                    raise
                elif not isinstance(error, OSError) or time.monotonic() > deadline:
                    raise cannot_connect(self._address, error) from error
            self._live = False
            await asyncio.sleep(delay)

    async def _subscribe(self, client: Client) -> None:
        """Subscribe, and end only when the subscription is lost."""
        asked = set(self._wanted)
        nodes = await find_nodes(client, asked)
        if not nodes:
            raise ReadError(f"{self.name} has none of the tags, such as {sorted(asked)[:3]}")
        if self._opened.is_set() or self._progress.since is not None or self._progress.scored():
            self._opened.set()  # or nobody would take what the history gives
            historian = OpcUaHistorian(self.name, client, self._loop, nodes)
            await asyncio.to_thread(self._fill, historian, list(nodes))
        self._unchanged, self._reported, self._opening = Unchanged(), set(), Opening()
        subscriptions = self._subscriptions = Subscriptions(client, self._published)
        watched = await self._monitor(subscriptions, asked, nodes)
        if not watched:
            raise ReadError(f"{self.name} lets none of the tags be subscribed to")
        log.info("Subscribed to %d tags of %s", len(watched), self.name)
        if (seconds := subscriptions.queue_seconds) < SHORT_QUEUE:
            log.warning(
                "%s queues only %.3g s of changes; a longer stall loses some", self.name, seconds
            )
        self._opening.expect(watched, time.monotonic())
        self._live = True
        self._opened.set()
        # A server that has just started may still be adding nodes.
        wait, searched = 5.0, time.monotonic()
        while subscriptions.answer() and not self._backlog.ended:
            await asyncio.sleep(0.2)
            await client.check_connection()
            missing = self._wanted - watched
            if missing - asked or (missing and time.monotonic() > searched + wait):
                asked |= missing
                watched |= await self._monitor(
                    subscriptions, missing, await find_nodes(client, missing)
                )
                wait, searched = min(4 * wait, 3600), time.monotonic()
        raise ConnectionError("the subscription stopped answering")

    async def _monitor(
        self, subscriptions: Subscriptions, tags: set[str], nodes: dict[str, ua.NodeId]
    ) -> set[str]:
        """Subscribe to the nodes that were found for these tags, and say why any is left out."""
        refused = await subscriptions.monitor(nodes)
        if missing := sorted(tags - nodes.keys()):
            log.warning("%s lacks %d tags: %s", self.name, len(missing), missing[:10])
        for reason in set(refused.values()):
            some = sorted(tag for tag in refused if refused[tag] == reason)
            why = (
                f"has reached its limit on monitored items ({reason})"
                if reason == FULL
                else f"answers {reason}"
            )
            log.warning(
                "%s %s, so %d tags are not watched: %s", self.name, why, len(some), some[:10]
            )
        return nodes.keys() - refused.keys()

    def _fill(self, historian: OpcUaHistorian, tags: list[str]) -> None:
        """Read an outage from the history of all a valve's tags, or else some would seem stuck."""
        now, lost = as_microseconds(datetime.now(UTC)), "Changes during the outage are lost"
        groups, latest = self._progress.groups(tags), self._progress.scored() | self._latest
        valves = [{tag: latest.get(tag, 0) for tag in group} for group in groups]
        starts = replace(self._progress, valves=valves).starts(tags, 0)
        if max(starts.values()) < now - LONGEST_FILL:
            self._put(Batch(gaps=[lost]))
            return
        try:
            historian.tries = 1  # The subscription waits, and there is no later try.
            end = max(now, min(historian.clock(), now + DAY)) + CLOCK_LEAD
            historian.note_unrecorded(end)
            whole = [tag for one in groups if one.isdisjoint(historian.missing) for tag in one]
            starts = {tag: max(starts[tag], now - LONGEST_FILL) for tag in whole}
            for batch in historian.in_order(starts, end):
                if self._backlog.ended:
                    return
                batch.tables = [_from(starts, table) for table in batch.tables]
                batch.tables = [table for table in batch.tables if len(table)]
                for table in batch.tables:
                    times = table["time"].cast(pa.int64()).to_pylist()
                    self._latest.update(zip(table["tag"].to_pylist(), times, strict=True))
                self._put(batch)
            if absent := sorted(historian.missing | historian.broken):
                raise FeedError(f"the server has no history of {len(absent)} tags: {absent[:10]}")
        except FeedError as error:
            self._put(Batch(gaps=[f"{lost}: {error}"]))

    async def _published(self, result: ua.PublishResult) -> None:
        subscriptions, message = self._subscriptions, result.NotificationMessage
        assert subscriptions
        sent = message.PublishTime if message.PublishTime > EPOCH else datetime.now(UTC)
        standing, changes, overflows = list[Reading](), list[Reading](), 0
        for notification in message.NotificationData or ():
            if isinstance(notification, ua.StatusChangeNotification):
                subscriptions.heard(result.SubscriptionId, -math.inf)
                return
            for item in getattr(notification, "MonitoredItems", None) or ():
                tag, status = subscriptions.tags[item.ClientHandle], status_of(item.Value)
                overflows += status & OVERFLOW == OVERFLOW
                if status != StatusCodes.BadWaitingForInitialData:
                    reading = reading_of(tag, item.Value, sent)
                    (changes if tag in self._reported else standing).append(reading)
                self._reported.add(tag)
        subscriptions.heard(result.SubscriptionId, now := time.monotonic())
        self._unchanged.standing(standing, now, as_microseconds(sent))
        self._unchanged.heard(changes, now)
        self._latest.update((one.tag, one.time) for one in changes)
        readings = self._opening.release(standing, changes, now)
        readings = _interleaved(readings) + self._unchanged.due(now)
        gaps = [f"The server's queue overflowed for {overflows} tags"] if overflows else []
        if readings:
            # While this waits the server is asked for nothing more, and queues its changes.
            with subscriptions.paused():
                await asyncio.to_thread(self._put, Batch([table_of(readings)], gaps=gaps))
            # A queue of one is overwritten without a sign.
            if (stall := time.monotonic() - now) > max(subscriptions.queue_seconds, 1):
                gap = (
                    f"The monitor stalled for {stall:.0f} s, longer than the server queues changes"
                )
                with subscriptions.paused():
                    await asyncio.to_thread(self._put, Batch(gaps=[gap]))

    def _put(self, batch: Batch) -> None:
        self._backlog.put(batch, sum(table.nbytes for table in batch.tables) + 1000)


def _from(starts: dict[str, int], table: pa.Table) -> pa.Table:
    own = pa.array(starts.values()).take(pc.index_in(table["tag"], pa.array(list(starts))))
    return table.filter(pc.greater_equal(table["time"].cast(pa.int64()), own))


def _interleaved(readings: list[Reading]) -> list[Reading]:
    """Merge the tags by time: a server sends one tag's queue after another's."""
    queues = defaultdict(list)
    for reading in readings:
        queues[reading.tag].append(reading)
    return list(heapq.merge(*queues.values(), key=lambda reading: reading.time))
