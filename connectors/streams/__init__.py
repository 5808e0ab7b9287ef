"""Live feeds of readings, behind one interface."""

import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from connectors.address import Address
from connectors.errors import ReadError
from connectors.files.options import NO_OPTIONS, ReadOptions
from connectors.streams.pipe import PipeSource
from connectors.streams.progress import Holes, Progress
from connectors.streams.source import Batch, Ledger, Message, Source
from connectors.streams.text import TextReader

__all__ = ["Batch", "Ledger", "Message", "Source", "is_polled", "name_of", "open_source"]

EVERY = 10.0


def open_source(
    source: str,
    tags: Collection[str],
    *,
    options: ReadOptions = NO_OPTIONS,
    saved: ReadOptions = NO_OPTIONS,
    session: str = "",
    patience: float = 10,
    ledger: Ledger | None = None,
    query: str | None = None,
    since: int | None = None,
    scored: Sequence[Mapping[str, int]] = (),
    holes: Holes | None = None,
    every: float = EVERY,
) -> Source:
    """Open `-` (stdin), a broker's or a server's address, a database's URL, or a folder.

    `tags` are the names that the models need. OPC UA and historians are asked for these, and MQTT
    looks for them in topics; readings of other tags may still come. `session` names the caller to a
    broker, which keeps its messages while it is away: it must outlast a restart and differ between
    monitors. A server that cannot be reached within `patience` seconds, or that refuses, raises
    FeedError; any later outage is waited out. `options` and `saved` are as for files.
    Kafka needs a `ledger`, and a database a `query`. A source that has history begins after
    `since`, in microseconds, and after each tag's time in `scored`, which has a mapping for each
    valve. One that is polled is asked `every` so many seconds, and also gives what lies in `holes`.
    """
    progress = Progress(scored, since, holes or {})
    if is_polled(source) or query is not None:
        return _polled(source, tags, options, saved, query, progress, every)
    if source == "-":
        if sys.stdin is None:
            raise ReadError("There is no standard input; pipe readings in, or name a source")
        return PipeSource(sys.stdin.fileno(), TextReader(options, saved))
    address = Address.parse(source)
    if address.scheme == "opc.tcp":
        from connectors.streams.opcua import OpcUaSource

        return OpcUaSource(address, tags, patience, progress)
    if address.is_kafka:
        from connectors.streams.kafka import KafkaSource

        assert ledger is not None
        return KafkaSource(address, tags, TextReader(options, saved), ledger, patience)
    from connectors.streams.mqtt import MqttSource

    return MqttSource(address, tags, TextReader(options, saved), session, patience, progress)


def is_polled(source: str) -> bool:
    pushes = ("mqtt://", "mqtts://", "opc.tcp://", "kafka://", "kafkas://")
    return source != "-" and not source.lower().startswith(pushes)


def name_of(source: str) -> str:
    """Name a source without secrets or options, before it is opened."""
    if not is_polled(source):
        return "stdin" if source == "-" else str(Address.parse(source))
    scheme, is_url, rest = source.partition("://")
    return (
        f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
        if is_url
        else str(Path(source).absolute())
    )


def _polled(
    source: str,
    tags: Collection[str],
    options: ReadOptions,
    saved: ReadOptions,
    query: str | None,
    progress: Progress,
    every: float,
) -> Source:
    from connectors.history import open_historian
    from connectors.streams.folder import WatchedFolder
    from connectors.streams.polled import PolledHistorian

    if "://" not in source and query is None:
        return WatchedFolder(Path(source), tags, options, saved, progress, every)
    return PolledHistorian(open_historian(source, query, options, saved), tags, progress, every)
