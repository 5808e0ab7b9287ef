"""Raw history from an OPC UA server."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes

from connectors.address import Address
from connectors.errors import FeedError, ReadError
from connectors.files.zones import EPOCH, as_datetime
from connectors.history.historian import Historian
from connectors.opcua.nodes import find_nodes, in_requests
from connectors.opcua.security import cannot_connect, make_client
from connectors.opcua.values import reading_of, status_of
from connectors.streams.source import Batch
from connectors.streams.unchanged import table_of

Result = TypeVar("Result")

PAGE_VALUES = 5000
_NO_READING = (StatusCodes.BadBoundNotFound, StatusCodes.BadNoData, StatusCodes.GoodNoData)
_NO_HISTORY = (
    "BadHistoryOperationUnsupported BadHistoryOperationInvalid BadNotReadable BadNotImplemented"
    " BadNotSupported BadUserAccessDenied BadNodeIdUnknown"
)


class OpcUaHistorian(Historian):
    def __init__(
        self,
        name: str,
        client: Client,
        loop: asyncio.AbstractEventLoop,
        nodes: dict[str, ua.NodeId],
    ) -> None:
        """Read through a client whose loop runs on another thread."""
        super().__init__()
        self.name, self._client, self._loop, self._nodes = name, client, loop, dict(nodes)

    def clock(self) -> int:
        """The time of the newest present value, by which the history is dated."""

        def read(some: list[ua.NodeId]) -> Awaitable[list[ua.DataValue]]:
            return self._client.uaclient.read_attributes(some, AttributeIds.Value)

        values = self._call(in_requests(read, list(self._nodes.values())))
        return max(reading_of("", value, EPOCH).time for value in values)

    def note_unrecorded(self, end: int) -> None:
        """Some servers answer for a node without history as though nothing had changed."""
        for tag, node in self._nodes.items():
            result = self._call(self._page(node, 1, end, None, count=1))
            if result.ContinuationPoint:
                self._call(self._page(node, 1, end, result.ContinuationPoint, count=0))
            elif not getattr(result.HistoryData, "DataValues", None):
                self.missing[tag] = "the server has no history of it"

    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        if new := set(tags) - self._nodes.keys() - self.missing.keys():
            self._nodes |= self._call(find_nodes(self._client, new))
            self.missing |= dict.fromkeys(new - self._nodes.keys(), "no single node has this name")
        for tag in tags:
            if tag not in self.missing:
                yield from self._pages(tag, start, end)

    def _pages(self, tag: str, start: int, end: int) -> Iterator[Batch]:
        point, last = None, None
        while start < end:
            result = self._call(self._page(self._nodes[tag], start, end, point, PAGE_VALUES))
            if result.StatusCode.name in _NO_HISTORY.split():
                self.missing[tag] = f"the server gives no history of it ({result.StatusCode.name})"
                return
            if result.StatusCode.is_bad() and result.StatusCode.value not in _NO_READING:
                self._failing[tag] = result.StatusCode.name
                return
            values = getattr(result.HistoryData, "DataValues", None) or []
            readings = [
                reading_of(tag, v, EPOCH) for v in values if status_of(v) not in _NO_READING
            ]
            yield Batch([table_of(readings)])
            last, point = readings[-1].time if readings else last, result.ContinuationPoint
            if not point:
                if len(values) < PAGE_VALUES or last is None or last < start:
                    return
                start = last + 1  # Some servers stop at the count, and leave no point.

    async def _page(
        self, node: ua.NodeId, start: int, end: int, point: bytes | None, count: int
    ) -> ua.HistoryReadResult:
        """A `count` of 0 only lets the server release the point."""
        details: Any = ua.ReadRawModifiedDetails(IsReadModified=False, ReturnBounds=False)
        details.StartTime, details.EndTime = as_datetime(start), as_datetime(end)
        details.NumValuesPerNode = count or 1
        wanted: Any = ua.HistoryReadValueId(NodeId=node)
        wanted.ContinuationPoint = point
        request = ua.HistoryReadParameters(
            details, ua.TimestampsToReturn.Source, not count, [wanted]
        )
        return (await self._client.uaclient.history_read(request))[0]

    def _call(self, request: Coroutine[Any, Any, Result]) -> Result:
        try:
            return asyncio.run_coroutine_threadsafe(request, self._loop).result(3600)
        except Exception as error:
            raise FeedError(f"{self.name}: {str(error) or type(error).__name__}") from error


class OpcUaConnection(OpcUaHistorian):
    """A historian with a client of its own, which connects again after a failure."""

    def __init__(self, address: Address) -> None:
        address.allow_options(("plain_password",))
        self._address, self._loop = address, asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=_run_loop, args=(self._loop,), name="opcua", daemon=True
        )
        self._thread.start()
        self._failed = False
        try:
            super().__init__(str(address), self._connect(), self._loop, {})
        except BaseException:
            self._loop.call_soon_threadsafe(self._loop.stop)
            raise

    def close(self) -> None:
        if self._thread.is_alive():
            self._disconnect()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(5)

    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        if self._failed:  # A server that has restarted may number its nodes anew.
            self._disconnect()
            self._client, self._nodes, self._failed = self._connect(), {}, False
        try:
            yield from super()._requests(tags, start, end)
        except FeedError:
            self._failed = True
            raise

    def _connect(self) -> Client:
        try:
            return asyncio.run_coroutine_threadsafe(_connected(self._address), self._loop).result()
        except ReadError:
            raise
        except Exception as error:
            raise cannot_connect(self._address, error) from None

    def _disconnect(self) -> None:
        with contextlib.suppress(FeedError):
            self._call(self._client.disconnect())


async def _connected(address: Address) -> Client:
    client = await make_client(address, timeout=60)
    await client.connect()
    return client


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()
