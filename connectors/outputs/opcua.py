"""Serves simulated readings from a read-only OPC UA server on loopback."""

import asyncio
import logging
import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from asyncua import ua
from asyncua.server.server import Server
from asyncua.ua.status_codes import StatusCodes

from connectors.address import Address
from connectors.errors import FeedError, ReadError
from connectors.outputs.long import long_form

log = logging.getLogger(__name__)
logging.getLogger("asyncua").setLevel(logging.CRITICAL)

NAMESPACE = "urn:valvewatch:sim"
WRITES_PER_TURN = 200
MOST_UNSENT = 5000


def serve(address: Address, tables: Iterable[pa.Table], tags: Iterable[str]) -> None:
    """Wait for a subscriber, play the readings to it, and stop once it has had them all."""
    address.allow_options(())
    if not address.is_loopback:
        raise ReadError("The simulator serves only on loopback, such as opc.tcp://127.0.0.1:4840")
    asyncio.run(_serve(address, tables, tags))


async def _serve(address: Address, tables: Iterable[pa.Table], tags: Iterable[str]) -> None:
    server = Server()
    await server.init()
    server.set_endpoint(str(address))
    server.set_server_name("valvewatch simulator")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    namespace = await server.register_namespace(NAMESPACE)
    nodes = {tag: ua.NodeId(ua.String(tag), ua.Int16(namespace)) for tag in tags}
    waiting = ua.StatusCode(ua.UInt32(StatusCodes.BadWaitingForInitialData))
    for tag, node in nodes.items():
        await server.nodes.objects.add_variable(node, ua.QualifiedName(tag, namespace), 0.0)
        await server.write_attribute_value(node, ua.DataValue(StatusCode=waiting))
    try:
        await server.start()
    except OSError as error:
        raise FeedError(f"Cannot serve at {address}: {error}") from error
    try:
        log.info("Serving %d tags at %s; waiting for a subscriber", len(nodes), address)
        await _await_subscriber(server)
        remaining = iter(tables)
        # A paced run sleeps between tables, which must not stop the server.
        while (table := await asyncio.to_thread(next, remaining, None)) is not None:
            for rows in long_form(table).to_batches(WRITES_PER_TURN):
                for row in rows.to_pylist():
                    tag = f"{row['valve']}.{row['tag']}" if "valve" in row else row["tag"]
                    await server.write_attribute_value(nodes[tag], _data_value(row))
                await _await_sending(server, MOST_UNSENT)
        await _await_sending(server, 0)
        await asyncio.sleep(0.3)
    finally:
        await server.stop()


def _data_value(row: dict[str, Any]) -> ua.DataValue:
    code = StatusCodes.Good if math.isfinite(row["value"]) else StatusCodes.BadSensorFailure
    value = ua.Variant(row["value"], ua.VariantType.Double)
    return ua.DataValue(value, ua.StatusCode(ua.UInt32(code)), SourceTimestamp=row["time"])


# asyncua has no public view of its subscribers, without which a run would play to nobody, or
# faster than a subscriber reads.
def _subscriptions(server: Server) -> list[Any]:
    return list(server.iserver.subscription_service.subscriptions.values())


async def _await_subscriber(server: Server) -> None:
    before, items = 0, 0
    while not items or items != before:
        await asyncio.sleep(0.5)
        counts = (len(each.monitored_item_srv._monitored_items) for each in _subscriptions(server))
        before, items = items, sum(counts)


async def _await_sending(server: Server, most: int) -> None:
    await asyncio.sleep(0)
    while any(
        sum(map(len, each._triggered_datachanges.values())) > most
        for each in _subscriptions(server)
    ):
        await asyncio.sleep(0.02)
