"""Reads a plant's exports as they were saved."""

from connectors.files.first import Files, JsonLines, check_tags, read_periods, read_tags, write_tags
from connectors.files.options import ReadOptions

__all__ = [
    "Files",
    "JsonLines",
    "ReadOptions",
    "check_tags",
    "read_periods",
    "read_tags",
    "write_tags",
]
