"""Readings from an MQTT broker, at QoS 1 in a persistent session."""

import hashlib
import logging
import threading
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from connectors.address import Address
from connectors.broker import OPTIONS, Broker
from connectors.errors import FeedError, ReadError
from connectors.streams.backlog import Backlog
from connectors.streams.catch_up import CatchUp
from connectors.streams.payloads import MAX_PAYLOAD, Payloads
from connectors.streams.progress import Progress
from connectors.streams.source import Batch, Message, Source
from connectors.streams.sparkplug import HISTORY, NAMESPACE, Sparkplug
from connectors.streams.text import TextReader

log = logging.getLogger(__name__)

WINDOW = 30_000  # Unacknowledged messages. Under MQTT 5 this replaces mosquitto's 20.
SESSION_SECONDS = 7 * 86400


class Delivery(NamedTuple):
    message: Message
    connection: int
    packet_id: int  # 0 at QoS 0, which takes no acknowledgement.


class PacketIds:
    """Counts dropped messages: mosquitto numbers a message before it finds the queue full."""

    def __init__(self) -> None:
        self._last = 0
        self._in_order = 0
        self._recycled = False

    def skipped(self, packet_id: int) -> int:
        skipped = (packet_id - self._last - 1) % 65535 if self._last else 0
        self._last = packet_id
        # Other brokers pick ids at random or take the lowest free one, which tells nothing.
        self._recycled |= skipped > 0 and packet_id == 1
        if self._in_order < 10:
            self._in_order = 0 if skipped else self._in_order + 1
            return 0
        return 0 if self._recycled else skipped


class Connected(NamedTuple):
    resumed: bool  # whether the broker had kept the session


class Dropped(NamedTuple):
    messages: int


Item = Delivery | Connected | Dropped


class MqttSource(Source):
    def __init__(
        self,
        address: Address,
        tags: Collection[str],
        reader: TextReader,
        session: str,
        patience: float,
        progress: Progress,
    ) -> None:
        address.allow_options(("client_id", "rebirth", *OPTIONS))
        self.name = str(address)
        self._topic = address.path or "#"
        levels = self._topic.split("/")
        if "#" in levels[:-1] or any(len(part) > 1 and {"#", "+"} & set(part) for part in levels):
            raise ReadError(f"In {self._topic}, + and # must be whole levels, and # the last")
        if (rebirth := address.options.get("rebirth", "no")) not in ("yes", "no"):
            raise ReadError("The option rebirth is yes or no")
        self._payloads = Payloads(tags, reader)
        self._sparkplug = Sparkplug(tags, progress, self._publish if rebirth == "yes" else None)
        self._backlog: Backlog[Item] = Backlog()
        self._polled: list[Delivery] = []
        self._connection = 0
        self._reconnecting = threading.Lock()
        self._ids = PacketIds()
        self._catch_up: CatchUp | None = None
        self._first_connection, self._saw_qos0 = True, False
        self._subscribed = threading.Event()  # in the present connection
        self._refused = False

        # A session keeps its subscriptions, so another topic needs another session.
        digest = hashlib.sha256(f"{session}\n{self._topic}".encode()).hexdigest()
        client_id = address.options.get("client_id") or f"valvewatch{digest:.13}"
        self._broker = Broker(address, client_id)
        self._broker.on_connect = self._connected
        self._broker.on_disconnect = self._disconnected
        self._broker.client.on_subscribe = self._on_subscribe
        self._broker.client.on_message = self._on_message
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_SECONDS
        properties.ReceiveMaximum = WINDOW
        self._broker.open(patience, properties)
        self._await_subscription()
        log.info("The client id is %s", client_id)

    def poll(self, timeout: float) -> Batch | None:
        items = self._take(timeout)
        if items is None:
            return None
        notes, queued = Batch(), 0
        for item in items:
            if isinstance(item, Connected):
                self._sparkplug.doubt(notes)
                notes.gaps += self._resume(item.resumed)
            elif isinstance(item, Delivery):
                self._polled.append(item)
                self._saw_qos0 |= not item.packet_id
                queued += bool(item.packet_id)
                self._receive(item, notes)
            else:
                self._sparkplug.doubt(notes)
        if self._catch_up and self._subscribed.is_set() and self._catch_up.is_over(queued):
            notes.messages += filter(self._payloads.is_undated, self._catch_up.present())
            self._catch_up = None
        if self._subscribed.is_set() and not self._catch_up:
            self._sparkplug.pass_time(notes)
        if dropped := sum(item.messages for item in items if isinstance(item, Dropped)):
            notes.gaps.append(f"The broker dropped at least {dropped} messages from its queue")
        if not notes.messages and len(self._polled) == sum(isinstance(i, Delivery) for i in items):
            self.acknowledge()  # The caller never sees these.
        batch = Batch.join([self.decode(notes.messages), notes])
        batch.messages = notes.messages
        return batch

    def acknowledge(self) -> None:
        with self._reconnecting:
            for delivery in self._polled:
                # On a later connection the same id may belong to another message.
                if delivery.packet_id and delivery.connection == self._connection:
                    self._broker.client.ack(delivery.packet_id, 1)
        self._polled.clear()

    @property
    def vouches(self) -> bool:
        return self._subscribed.is_set() and self._sparkplug.all_alive()

    def follow(self, tags: Collection[str]) -> None:
        self._payloads.follow(tags)
        self._sparkplug.follow(tags)

    def decode(self, messages: Sequence[Message]) -> Batch:
        batch = self._payloads.decode(messages)
        batch.backfill = any(message.topic == HISTORY for message in messages)
        return batch

    def close(self) -> None:
        self._backlog.end()
        self._broker.close()

    def _await_subscription(self) -> None:
        """The answer may stand behind more queued messages than there is room for."""
        deadline = time.monotonic() + 30
        while not (self._subscribed.wait(0.05) or self._backlog.is_full):
            if self._connection or time.monotonic() > deadline:
                self._refused = True
                break
        if self._refused:
            reason = f" ({self._broker.lost})" if self._broker.lost else ""
            self.close()
            raise FeedError(f"{self.name} did not grant the subscription{reason}")

    def _take(self, timeout: float) -> list[Item] | None:
        """While catching up, take a whole round of the broker's queue."""
        items = self._backlog.take(0 if self._catch_up else timeout)
        if items is None:
            return None
        resumed = any(isinstance(item, Connected) and item.resumed for item in items)
        if catch_up := CatchUp() if resumed else self._catch_up:
            deadline, size = catch_up.round()
            while len(items) < size and (left := deadline - time.monotonic()) > 0:
                items += self._backlog.take(left) or []
        return items

    def _resume(self, resumed: bool) -> list[str]:
        first, self._first_connection = self._first_connection, False
        self._catch_up = CatchUp() if resumed else None
        if first or (resumed and not self._saw_qos0):
            return []
        why = "keeps none at QoS 0" if resumed else "forgot the session"
        return [f"Messages sent during the outage are lost: the broker {why}"]

    def _receive(self, delivery: Delivery, batch: Batch) -> None:
        message = delivery.message
        if message.topic.startswith(f"{NAMESPACE}/") and not message.payload.startswith(b"{"):
            self._sparkplug.read(message, batch)
            self.sends_changes = True
        elif self._catch_up:
            batch.messages.append(self._catch_up.take(message, bool(delivery.packet_id)))
        else:
            batch.messages.append(message)

    def _publish(self, topic: str, payload: bytes) -> None:
        self._broker.client.publish(topic, payload)

    # On the client's thread

    def _connected(self, resumed: bool) -> None:
        self._backlog.put(Connected(resumed), 0)
        self._ids = PacketIds()
        if self._broker.is_v5:
            once = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            self._broker.client.subscribe(self._topic, options=once)
        else:
            self._broker.client.subscribe(self._topic, 1)

    def _disconnected(self) -> None:
        self._subscribed.clear()
        with self._reconnecting:
            self._connection += 1

    def _on_subscribe(
        self, _client: object, _data: object, _id: int, codes: list[ReasonCode], _: object
    ) -> None:
        self._refused = codes[0].is_failure
        if self._refused:
            self._backlog.end(FeedError(f"{self.name} refused the subscription: {codes[0]}"))
        self._subscribed.set()

    def _on_message(self, _client: object, _data: object, packet: MQTTMessage) -> None:
        if packet.qos and (dropped := self._ids.skipped(packet.mid)):
            self._backlog.put(Dropped(dropped), 0)
        received = None if packet.retain else time.time_ns() // 1000
        # One byte past the limit is enough to have it rejected.
        message = Message(packet.topic, bytes(packet.payload[: MAX_PAYLOAD + 1]), received)
        delivery = Delivery(message, self._connection, packet.mid if packet.qos else 0)
        self._backlog.put(delivery, len(message.payload) + 100)
