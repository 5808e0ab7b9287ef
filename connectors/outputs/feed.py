"""Offers simulated readings the way a plant would."""

from collections.abc import Iterable

import pyarrow as pa

from connectors.address import Address


def feed(address: str, tables: Iterable[pa.Table], tags: Iterable[str]) -> None:
    """Publish readings tables to an MQTT or Kafka broker, or serve them from an OPC UA server.

    `tags` are all the names that will occur, those of readings by valve as VALVE.ROLE.
    """
    parsed = Address.parse(address)
    if parsed.scheme == "opc.tcp":
        from connectors.outputs.opcua import serve

        serve(parsed, tables, tags)
    elif parsed.is_kafka:
        from connectors.outputs.kafka import produce

        produce(parsed, tables)
    else:
        from connectors.outputs.mqtt import publish

        publish(parsed, tables)
