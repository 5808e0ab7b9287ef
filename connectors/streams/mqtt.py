"""Readings from an MQTT broker, at QoS 1 in a persistent session."""

import hashlib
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
from connectors.streams.payloads import MAX_PAYLOAD, Payloads
from connectors.streams.source import Batch, Message, Source
from connectors.streams.text import TextReader

WINDOW = 30_000  # Unacknowledged messages. Under MQTT 5 this replaces mosquitto's 20.
SESSION_SECONDS = 7 * 86400
# A retained topic. Asking for it draws one more packet id, which shows a loss before it at once.
PROBE = "$SYS/broker/version"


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


class MqttSource(Source):
    def __init__(
        self,
        address: Address,
        tags: Collection[str],
        reader: TextReader,
        session: str,
        patience: float,
    ) -> None:
        address.allow_options(("client_id", *OPTIONS))
        self.name = str(address)
        self._topic = address.path or "#"
        levels = self._topic.split("/")
        if "#" in levels[:-1] or any(len(part) > 1 and {"#", "+"} & set(part) for part in levels):
            raise ReadError(f"In {self._topic}, + and # must be whole levels, and # the last")
        self._payloads = Payloads(tags, reader)
        # Holds deliveries, counts of dropped messages, and sentences about other gaps.
        self._backlog: Backlog[Delivery | int | str] = Backlog()
        self._polled: list[Delivery] = []
        self._connection = 0
        self._reconnecting = threading.Lock()
        self._ids = PacketIds()
        self._queued: list[Delivery] | None = None
        self._saw_qos0 = False
        self._subscribed = threading.Event()
        self._refused = False

        # A session keeps its subscriptions, so another topic needs another session.
        digest = hashlib.sha256(f"{session}\n{self._topic}".encode()).hexdigest()
        self._broker = Broker(
            address, address.options.get("client_id") or f"valvewatch{digest:.13}"
        )
        self._broker.on_connect = self._connected
        self._broker.on_disconnect = self._disconnected
        self._broker.client.on_subscribe = self._on_subscribe
        self._broker.client.on_message = self._on_message
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_SECONDS
        properties.ReceiveMaximum = WINDOW
        self._broker.open(patience, properties)
        if not self._subscribed.wait(30) or self._refused:
            self.close()
            raise FeedError(f"{self.name} did not grant the subscription")

    def poll(self, timeout: float) -> Batch | None:
        items = self._backlog.take(timeout)
        if items is None:
            return None
        deliveries = [item for item in items if isinstance(item, Delivery)]
        self._polled += deliveries
        messages = [item.message for item in deliveries if item.message.topic != PROBE]
        batch = self.decode(messages)
        batch.messages = messages
        batch.gaps = [item for item in items if isinstance(item, str)]
        if dropped := sum(item for item in items if isinstance(item, int)):
            batch.gaps.append(f"The broker dropped at least {dropped} messages from its queue")
        if not messages and len(self._polled) == len(deliveries):
            self.acknowledge()  # Only the probe, which the caller never sees.
        return batch

    def acknowledge(self) -> None:
        with self._reconnecting:
            for delivery in self._polled:
                # On a later connection the same id may belong to another message.
                if delivery.packet_id and delivery.connection == self._connection:
                    self._broker.client.ack(delivery.packet_id, 1)
        self._polled.clear()

    def follow(self, tags: Collection[str]) -> None:
        self._payloads.follow(tags)

    def decode(self, messages: Sequence[Message]) -> Batch:
        return self._payloads.decode(messages)

    def close(self) -> None:
        self._backlog.end()
        self._broker.close()

    def _connected(self, resumed: bool) -> None:
        if self._subscribed.is_set() and (self._saw_qos0 or not resumed):
            why = "keeps none at QoS 0" if resumed else "forgot the session"
            self._backlog.put(f"Messages sent during the outage are lost: the broker {why}", 100)
        self._ids = PacketIds()
        self._queued = [] if resumed else None
        if self._broker.is_v5:
            once = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            self._broker.client.subscribe([(self._topic, once), (PROBE, SubscribeOptions(1))])
        else:
            self._broker.client.subscribe([(self._topic, 1), (PROBE, 1)])

    def _disconnected(self) -> None:
        with self._reconnecting:
            self._connection += 1

    def _on_subscribe(
        self, _client: object, _data: object, _id: int, codes: list[ReasonCode], _: object
    ) -> None:
        self._refused = codes[0].is_failure
        if self._refused:
            self._backlog.end(FeedError(f"{self.name} refused the subscription: {codes[0]}"))
        self._subscribed.set()
        # What came before this answer had waited in the broker for an unknown time. Of each
        # topic, only the last message still describes the present.
        queued, self._queued = self._queued or [], None
        last = {delivery.message.topic: delivery for delivery in queued}
        for delivery in queued:
            if last[delivery.message.topic] is not delivery:
                delivery = delivery._replace(message=delivery.message._replace(received=None))
            self._hand_over(delivery)

    def _on_message(self, _client: object, _data: object, packet: MQTTMessage) -> None:
        if packet.qos == 0:
            self._saw_qos0 |= packet.topic != PROBE
        elif dropped := self._ids.skipped(packet.mid):
            self._backlog.put(dropped, 0)
        received = None if packet.retain else time.time_ns() // 1000
        # One byte past the limit is enough to have it rejected.
        message = Message(packet.topic, bytes(packet.payload[: MAX_PAYLOAD + 1]), received)
        delivery = Delivery(message, self._connection, packet.mid if packet.qos else 0)
        if self._queued is None:
            self._hand_over(delivery)
        else:
            self._queued.append(delivery)

    def _hand_over(self, delivery: Delivery) -> None:
        self._backlog.put(delivery, len(delivery.message.payload) + 100)
