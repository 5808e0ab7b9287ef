"""Readings from an OPC UA server."""

from connectors.streams.opcua.subscription import OpcUaSource

__all__ = ["OpcUaSource"]
