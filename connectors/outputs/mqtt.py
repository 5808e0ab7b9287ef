"""Publishes simulated readings, under one topic that no plant uses."""

import threading
from collections.abc import Iterable

import msgspec
import pyarrow as pa

from connectors.address import Address
from connectors.broker import OPTIONS, Broker
from connectors.errors import FeedError, ReadError
from connectors.outputs.long import SIMULATED, json_rows

CELLS_PER_MESSAGE = 5000
WINDOW = 20
PATIENCE = 60  # Seconds to wait for a broker that has gone.


def publish(address: Address, tables: Iterable[pa.Table]) -> None:
    """Send the rows as JSON Lines at QoS 1, and return once the broker has them all."""
    address.allow_options(OPTIONS)
    topic = address.path.removesuffix("#").removesuffix("/") or SIMULATED
    if topic.split("/")[0] != SIMULATED or {"#", "+"} & set(topic):
        raise ReadError(f"Simulated readings are published only under {SIMULATED}/")
    topic += "/readings"
    broker = Broker(address)
    room = threading.Semaphore(WINDOW)
    refusals = []

    def on_publish(_client: object, _data: object, _id: int, code: object, _: object) -> None:
        if getattr(code, "is_failure", False):
            refusals.append(code)
        room.release()

    def take_room() -> None:
        if not any(room.acquire(timeout=1) for _ in range(PATIENCE)):
            raise FeedError(f"{address} stopped taking messages")
        if refusals:
            raise FeedError(f"{address} refused a message to {topic}: {refusals[0]}")

    broker.client.on_publish = on_publish
    broker.open(patience=10)
    try:
        for table in tables:
            for rows in table.to_batches(max(1, CELLS_PER_MESSAGE // table.num_columns)):
                if len(rows):
                    take_room()
                    lines = msgspec.json.Encoder().encode_lines(json_rows(rows))
                    broker.client.publish(topic, lines, qos=1)
        for _ in range(WINDOW):
            take_room()
    finally:
        broker.close()
