"""Reads the payloads that plants publish to brokers."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from connectors.streams.source import Batch, Message
from connectors.streams.text import MAX_LINE, TextReader
from connectors.words import to_number

Row = dict[str, Any]

MAX_PAYLOAD = MAX_LINE
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Telegraf's OPC UA input ends its Quality field with the status code, such as (0x0).
GOOD_STATUS = re.compile(r"\(0x[0-3]?[0-9a-f]{1,7}\)$|^(good|ok)", re.IGNORECASE)


class UndatedError(Exception):
    """The message has no time of its own, and the time of its arrival says nothing."""


class Payloads:
    def __init__(self, tags: Collection[str], reader: TextReader) -> None:
        self._reader = reader
        self.follow(tags)

    def follow(self, tags: Collection[str]) -> None:
        self._tags = {tag.casefold() for tag in tags}

    def decode(self, messages: Sequence[Message], keyed: bool = False) -> Batch:
        """If `keyed`, a message's topic is its valve, and one about another valve is rejected."""
        rows: list[Row] = []
        rejects: Counter[str] = Counter()
        for message in messages:
            if len(message.payload) > MAX_PAYLOAD:
                rejects["message too long"] += 1
                continue
            found: list[Row] = []
            for document in _documents(message.payload):
                try:
                    found += list(self._rows(document, message))
                except UndatedError:
                    rejects["old message without a time"] += 1
                except (TypeError, KeyError, AttributeError):
                    rejects["malformed message"] += 1
            if not keyed:
                rows += found
            elif all(_is_about(row, message.topic) for row in found):
                rows += (_with_valve(row, message.topic) for row in found)
            else:
                rejects["key is not the message's valve"] += 1
        batch = self._reader.read_rows(rows)
        batch.rejects += rejects
        return batch

    def _rows(self, document: Any, message: Message) -> Iterator[Row]:
        if isinstance(document, float | int | str):
            yield {"time": _arrival(message), "tag": self._tag(message.topic), "value": document}
        elif isinstance(document.get("values"), list):
            yield from _kepware(document)
        elif isinstance(document.get("metrics"), list):
            for metric in document["metrics"]:
                yield from self._telegraf(metric)
        elif isinstance(document.get("fields"), dict):
            yield from self._telegraf(document)
        elif "value" in document and document.keys() <= {"value", "time", "timestamp", "quality"}:
            dated = "time" in document or "timestamp" in document
            time = {} if dated else {"time": _arrival(message)}
            yield {**time, "tag": self._tag(message.topic), **document}
        else:
            yield document

    def _tag(self, topic: str) -> str:
        """The longest end of the topic that is a known tag, with its levels joined by / or dots."""
        levels = topic.split("/")[-16:]
        ends = (joint.join(levels[start:]) for start in range(len(levels)) for joint in "/.")
        return next((end for end in ends if end.casefold() in self._tags), topic)

    def _telegraf(self, metric: Row) -> Iterator[Row]:
        labels, fields = metric.get("tags") or {}, dict(metric["fields"])
        quality = fields.pop("Quality", None)
        good = quality is None or GOOD_STATUS.search(quality)
        common = {"time": metric["timestamp"]}
        if "valve" in labels:
            common["valve"] = labels["valve"]
        for field, value in fields.items():
            # A field may be the tag itself, or take its meaning from the metric's name or labels.
            owners = [str(owner) for owner in (metric.get("name"), *labels.values())]
            names = [field, *(f"{owner}.{field}" for owner in owners)]
            if field == "value":
                names += map(self._tag, owners)
            known = (name for name in names if name.casefold() in self._tags)
            tag = field if "valve" in common and field != "value" else next(known, field)
            yield {**common, "tag": tag, "value": value if good else "NaN"}


def _is_about(row: Row, valve: str) -> bool:
    named = (str(cell) for key, cell in row.items() if key.casefold() == "valve")
    return all(name.strip().casefold() == valve.casefold() for name in named)


def _with_valve(row: Row, valve: str) -> Row:
    return {key: cell for key, cell in row.items() if key.casefold() != "valve"} | {"valve": valve}


def _documents(payload: bytes) -> list[Any]:
    """The JSON values in a payload: one, an array of objects, or one a line. None is malformed."""
    document = _parse(payload)
    if document is None:
        lines = payload.strip().split(b"\n")
        return [_parse(line) for line in lines if line.strip()] if len(lines) > 1 else [None]
    if isinstance(document, list):
        return [item if isinstance(item, dict) else None for item in document]
    return [document]


def _parse(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        word = text.decode(errors="replace").strip()  # Such as AUTO, +1.5 or nan.
        number = to_number(word)
        return number if math.isfinite(number) else "NaN" if word.lower() == "nan" else None


def _kepware(document: Row) -> Iterator[Row]:
    for item in document["values"]:
        good = item.get("q", True) in (True, 192, "true")
        time = item["t"] if "t" in item else document["timestamp"]
        yield {"time": time, "tag": item["id"], "value": item["v"] if good else "NaN"}


def _arrival(message: Message) -> str:
    if message.received is None:
        raise UndatedError
    return (EPOCH + timedelta(microseconds=message.received)).isoformat()
