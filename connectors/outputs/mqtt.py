"""Publishes simulated readings, under one topic that no plant uses."""

import math
import threading
from collections.abc import Iterable

import msgspec
import pyarrow as pa

from connectors.address import Address
from connectors.broker import OPTIONS, Broker
from connectors.errors import FeedError, ReadError

ROOT = "valvewatch-sim"
CELLS_PER_MESSAGE = 5000
WINDOW = 20
PATIENCE = 60  # Seconds to wait for a broker that has gone.


def publish(address: Address, tables: Iterable[pa.Table]) -> None:
    """Send the rows as JSON Lines at QoS 1, and return once the broker has them all."""
    address.allow_options(OPTIONS)
    topic = address.path.removesuffix("#").removesuffix("/") or ROOT
    if topic.split("/")[0] != ROOT or {"#", "+"} & set(topic):
        raise ReadError(f"Simulated readings are published only under {ROOT}/")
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
                    broker.client.publish(topic, _lines(rows), qos=1)
        for _ in range(WINDOW):
            take_room()
    finally:
        broker.close()


def _lines(rows: pa.RecordBatch) -> bytes:
    """JSON has no NaN, so a bad reading is quoted."""
    return msgspec.json.Encoder().encode_lines(
        {
            name: "NaN" if isinstance(cell, float) and not math.isfinite(cell) else cell
            for name, cell in row.items()
            if cell is not None
        }
        for row in rows.to_pylist()
    )
