"""Readings from a Kafka topic, keyed by valve and shared within a consumer group.

The caller keeps the offsets, with its state. Those committed to the cluster only show the lag.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from connectors import cluster
from connectors.address import Address
from connectors.errors import FeedError, ReadError
from connectors.streams.payloads import Payloads
from connectors.streams.source import Batch, Ledger, Message, Source
from connectors.streams.text import TextReader

log = logging.getLogger(__name__)

MOST_MESSAGES = 5000
SESSION_SECONDS = 20  # After which the group gives a dead member's partitions to the others.
LONGEST_PAUSE = 300  # Seconds between two polls, after which the group does the same.
FRAMES = {b"\0": 5, b"\1": 17}  # A schema registry's first byte, and the length with id or GUID.
REFUSALS = {  # Errors that librdkafka retries for ever, though only a person can mend them.
    KafkaError.GROUP_AUTHORIZATION_FAILED: "the login may not use this group",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "the login may not read this topic",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "another program uses it; choose another ?group=",
    KafkaError.INVALID_SESSION_TIMEOUT: "the cluster does not allow this ?session_timeout=",
    KafkaError.INVALID_GROUP_ID: "choose another ?group=",
    KafkaError.GROUP_MAX_SIZE_REACHED: "the group is full",
}


class KafkaSource(Source):
    def __init__(
        self,
        address: Address,
        tags: Collection[str],
        reader: TextReader,
        ledger: Ledger,
        patience: float,
    ) -> None:
        address.allow_options(("group", "session_timeout", "plain_password"))
        group = address.options.get("group") or "valvewatch"
        timeout = address.options.get("session_timeout", str(SESSION_SECONDS))
        if not (timeout.isdecimal() and 1 <= int(timeout) <= 300):
            raise ReadError("The session_timeout is a number of seconds from 1 to 300")
        self.name, self._topic = str(address), cluster.topic_of(address)
        self.group = f"kafka:{self._topic}?group={group}"
        self._payloads, self._ledger = Payloads(tags, reader), ledger
        self._fetched: dict[int, list[Any]] = defaultdict(list)
        self._expected: dict[int, int | None] = {}  # The next offset of each of our partitions.
        self._subscribed = self._closed = self._admitted = False
        self._asked = 0.0  # when it first asked to join the group
        settings = {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "partition.assignment.strategy": "roundrobin",  # Eager: all are revoked, then dealt.
            "session.timeout.ms": 1000 * int(timeout),
            "max.poll.interval.ms": 1000 * LONGEST_PAUSE,
            "heartbeat.interval.ms": min(3000, 250 * int(timeout)),
            "queued.max.messages.kbytes": 8192,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 20,
        }
        self._consumer = cluster.connect(Consumer, address, settings)
        try:
            if not cluster.reach(self._consumer, address, patience):
                raise FeedError(f"{self.name}: there is no such topic, or it may not be read")
        except FeedError:
            self.close()
            raise

    def poll(self, timeout: float) -> Batch | None:
        if self._closed:
            return None
        if not self._subscribed:
            self._consumer.subscribe(
                [self._topic], on_assign=self._assigned, on_revoke=self._revoked
            )
            self._subscribed, self._asked = True, time.monotonic()
        if not self._admitted and time.monotonic() - self._asked > LONGEST_PAUSE + 30:
            raise FeedError(f"{self.name}: the consumer group has not admitted this monitor")
        if not self._fetched:
            self._fetch(timeout)
        if not self._fetched:
            return Batch()
        partition = next(iter(self._fetched))
        return self._batch(partition, self._fetched.pop(partition))

    def follow(self, tags: Collection[str]) -> None:
        self._payloads.follow(tags)

    def rejoin(self) -> None:
        self._fetched.clear()
        self._expected.clear()
        self._consumer.unsubscribe()
        self._subscribed = False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._consumer.close()

    def _fetch(self, timeout: float) -> None:
        # One at a time: `consume` could return messages from both sides of a rebalance.
        for count in range(MOST_MESSAGES):
            if (record := self._consumer.poll(0 if count else timeout)) is None:
                return
            if not (error := record.error()):
                if record.partition() in self._expected:
                    self._fetched[record.partition()].append(record)
            elif advice := REFUSALS.get(error.code()):
                raise FeedError(f"{self.name} refuses this monitor: {advice} ({error.str()})")
            elif error.fatal():
                raise FeedError(f"{self.name}: {error.str()}")
            else:
                log.warning("%s: %s", self.name, error.str())

    def _batch(self, partition: int, records: list[Any]) -> Batch:
        messages, rejects = [], Counter[str]()
        for record in records:
            key = _unframed(record.key()).decode(errors="replace").strip().strip('"')
            if self._ledger.knows(key):
                messages.append(Message(key, _unframed(record.value()), None))
            else:
                rejects["key is not a watched valve" if key else "message has no key"] += 1
        batch = self._payloads.decode(messages, keyed=True)
        batch.rejects += rejects
        batch.gaps = self._gaps(partition, records[0].offset())
        batch.partition, batch.position = f"{self.group}#{partition}", records[-1].offset() + 1
        self._expected[partition] = batch.position
        return batch

    def _gaps(self, partition: int, offset: int) -> list[str]:
        expected = self._expected[partition]
        # A transaction's marker takes an offset too, so one alone is no loss.
        if expected is None or offset <= expected + 1:
            return []
        try:
            oldest, _ = self._consumer.get_watermark_offsets(
                TopicPartition(self._topic, partition), 5
            )
        except KafkaException:
            oldest = offset
        lost = offset - expected
        return [f"Partition {partition} deleted {lost:,} messages unread"] * (oldest > expected)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._admitted = True
        numbers = [one.partition for one in partitions]
        positions = self._ledger.assign([f"{self.group}#{n}" for n in numbers], 0 in numbers)
        self._expected = dict(zip(numbers, positions, strict=True))
        starts = (OFFSET_BEGINNING if at is None else at for at in positions)
        consumer.assign(
            [TopicPartition(self._topic, *one) for one in zip(numbers, starts, strict=True)]
        )
        log.info("Reading partitions %s of %s", sorted(numbers), self.name)

    def _revoked(self, *_: object) -> None:
        self._fetched.clear()
        self._expected.clear()
        if not self._closed:
            self._ledger.revoke()


def _unframed(data: bytes | None) -> bytes:
    """No text begins with the byte that a schema registry's serializer puts first."""
    return data[FRAMES.get(data[:1], 0) :] if data else b""
