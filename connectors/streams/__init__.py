"""Live feeds of readings, behind one interface."""

import sys
from collections.abc import Collection

from connectors.address import Address
from connectors.errors import ReadError
from connectors.files.options import NO_OPTIONS, ReadOptions
from connectors.streams.pipe import PipeSource
from connectors.streams.source import Batch, Ledger, Message, Source
from connectors.streams.text import TextReader

__all__ = ["Batch", "Ledger", "Message", "Source", "open_source"]


def open_source(
    address: str,
    tags: Collection[str],
    *,
    options: ReadOptions = NO_OPTIONS,
    saved: ReadOptions = NO_OPTIONS,
    session: str = "",
    patience: float = 10,
    ledger: Ledger | None = None,
) -> Source:
    """Open `-` (stdin) or a mqtt://, mqtts://, opc.tcp://, kafka:// or kafkas:// address.

    `tags` are the names that the models need. OPC UA subscribes to these, and MQTT looks for
    them in topics; readings of other tags may still come. `session` names the caller to a broker,
    which keeps its messages while it is away: it must outlast a restart and differ between
    monitors. A server that cannot be reached within `patience` seconds, or that refuses, raises
    FeedError; any later outage is waited out. `options` and `saved` are as for files.
    Kafka needs a `ledger`.
    """
    if address == "-":
        if sys.stdin is None:
            raise ReadError("There is no standard input; pipe readings in, or name a source")
        return PipeSource(sys.stdin.fileno(), TextReader(options, saved))
    parsed = Address.parse(address)
    if parsed.scheme == "opc.tcp":
        from connectors.streams.opcua import OpcUaSource

        return OpcUaSource(parsed, tags, patience)
    if parsed.is_kafka:
        from connectors.streams.kafka import KafkaSource

        assert ledger is not None
        return KafkaSource(parsed, tags, TextReader(options, saved), ledger, patience)
    from connectors.streams.mqtt import MqttSource

    return MqttSource(parsed, tags, TextReader(options, saved), session, patience)
