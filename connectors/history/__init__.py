"""Historians, which can be asked for the readings of any stretch of time."""

from pathlib import Path

from connectors.address import SCHEMES, Address
from connectors.errors import ReadError
from connectors.files.options import NO_OPTIONS, ReadOptions
from connectors.history.historian import Historian

__all__ = ["Historian", "is_database", "open_historian"]


def open_historian(
    source: str,
    query: str | None = None,
    options: ReadOptions = NO_OPTIONS,
    saved: ReadOptions = NO_OPTIONS,
) -> Historian:
    """Open a database's URL with its `query`, PI Web API's, an opc.tcp:// address, or a folder."""
    if is_database(source):
        from connectors.history.sql import SqlHistorian

        return SqlHistorian(source, query, options, saved)
    if query is not None:
        raise ReadError("--query is for a database, such as postgresql://reader@host/historian")
    if "://" not in source:
        from connectors.history.folder import FolderHistorian

        return FolderHistorian(Path(source), options, saved)
    address = Address.parse(source)
    if address.scheme == "opc.tcp":
        from connectors.history.opcua import OpcUaConnection

        return OpcUaConnection(address)
    if address.scheme in ("http", "https"):
        from connectors.history.pi import PiHistorian

        return PiHistorian(address)
    raise ReadError(
        f"{address} has no history to ask for. Keep its readings with monitor --archive."
    )


def is_database(source: str) -> bool:
    scheme, is_url, _ = source.partition("://")
    return bool(is_url) and scheme.lower() not in SCHEMES
