"""Follows Sparkplug B's edge nodes, and turns their messages into plain readings.

Aliases mean something only since a node's last birth. So messages are translated as they come, and
the translation is what a monitor saves and reads again after a crash.
"""

import math
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from connectors.streams.payloads import MAX_PAYLOAD
from connectors.streams.progress import Progress
from connectors.streams.source import Batch, Message
from connectors.streams.sparkplug_order import Due, Lost, Order, Sent, Stale, is_history
from connectors.streams.sparkplug_payload import Payload
from connectors.streams.unchanged import Reading, Unchanged
from connectors.words import to_number

NAMESPACE = "spBv1.0"
HISTORY = f"{NAMESPACE}/history"  # the topic of translations that have stored readings
ASK_EVERY = 60  # seconds between two complaints about one node, or requests for its rebirth
ROWS_PER_MESSAGE = 5000
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type; these are sent in two's complement
_BOOLEAN = 11
_VALUES = ("double_value", "float_value", "int_value", "long_value", "boolean_value")


@dataclass
class _Node:
    order: Order = field(default_factory=Order)
    born: bool = False
    intact: bool = False  # nothing has been missed since its birth
    lead: int = 0  # of its clock over ours, in microseconds
    session: int | None = None  # its bdSeq, which pairs a death with its birth
    aliases: dict[tuple[str, int], str] = field(default_factory=dict)  # by device
    types: dict[tuple[str, str], int] = field(default_factory=dict)  # by device and name
    tags: dict[str, set[str]] = field(default_factory=dict)  # by device
    asked: float = -math.inf


class Sparkplug:
    def __init__(
        self,
        tags: Collection[str],
        progress: Progress,
        publish: Callable[[str, bytes], object] | None,
    ) -> None:
        """Only with `publish` is a node ever asked for a rebirth."""
        self._progress, self._publish = progress, publish
        self._nodes: dict[tuple[str, str], _Node] = {}
        self._unchanged, self._came = Unchanged(), set[str]()
        self._newest: dict[str, int] = {}  # the time of each tag's last reading
        self.follow(tags)

    def follow(self, tags: Collection[str]) -> None:
        self._known = {tag.casefold() for tag in tags}
        self._valves = [set(map(str.casefold, group)) for group in self._progress.groups(tags)]

    def doubt(self, batch: Batch) -> None:
        """Messages may have been missed, and a birth among them."""
        for (group, name), node in self._nodes.items():
            self._translate(node, group, name, node.order.give_up(), batch)
            self._distrust(node)
            node.order = Order()

    def all_alive(self) -> bool:
        """Say whether living nodes stand behind every known tag that has ever come."""
        return 0 < len(self._came) <= self._unchanged.count()

    def read(self, message: Message, batch: Batch) -> None:
        """Add a message's translation to the batch's messages, or else say why there is none."""
        _, group, kind, name, device = [*message.topic.split("/"), "", "", "", ""][:5]
        if group == "STATE" or kind[1:] not in ("BIRTH", "DATA", "DEATH"):
            return
        try:
            payload = _decoded(message.payload)
        except (DecodeError, zlib.error):
            batch.rejects["malformed message"] += 1
            return
        node = self._nodes.setdefault((group, name), _Node())
        if payload.timestamp and kind != "NDEATH" and not is_history(payload):
            node.lead = payload.timestamp * 1000 - time.time_ns() // 1000
        if kind != "NDEATH" or node.session in (None, _session(payload)):
            due = node.order.take(Sent(kind, device, payload), time.monotonic())
            self._translate(node, group, name, due, batch)

    def pass_time(self, batch: Batch) -> None:
        """Stop waiting for missing messages. A node that lives vouches for its last values."""
        now = time.monotonic()
        for (group, name), node in self._nodes.items():
            self._translate(node, group, name, node.order.overdue(now), batch)
        self._add(self._unchanged.due(now), batch)

    def _translate(self, node: _Node, group: str, name: str, due: Due, batch: Batch) -> None:
        for one in due:
            if isinstance(one, Lost):
                self._distrust(node)
                self._complain(
                    node, group, name, f"{one.messages} of its messages were lost", batch
                )
            elif isinstance(one, Stale):
                batch.rejects["overtaken by a birth"] += 1
            elif one.kind == "NDEATH":
                batch.gaps.append(f"The edge node {group}/{name} has gone offline")
                self._distrust(node)
                self._end(node, list(node.tags), batch)
                node.order, node.born, node.session = Order(), False, None
            elif one.kind == "DDEATH":
                batch.gaps.append(f"The device {group}/{name}/{one.device} has gone offline")
                self._end(node, [one.device], batch)
            else:
                if one.kind == "NBIRTH":
                    self._distrust(node)
                    node.born, node.intact, node.session = True, True, _session(one.payload)
                    node.types, node.asked = {}, -math.inf
                elif not node.intact and self._publish:
                    self._complain(node, group, name, "its birth was missed", batch)
                path = group, name, one.device
                readings = self._readings(node, path, one.kind, one.payload, batch)
                self._add(readings, batch, is_history(one.payload))

    def _distrust(self, node: _Node) -> None:
        """Until its next birth, an alias may mean another tag, and no last value need hold."""
        self._unchanged.forget(tag for tags in node.tags.values() for tag in tags)
        node.intact, node.aliases = False, {}

    def _add(self, readings: list[Reading], batch: Batch, stored: bool = False) -> None:
        for tag, moment, _ in readings:
            self._newest[tag] = max(moment, self._newest.get(tag, moment))
        batch.messages += _translated(readings, HISTORY if stored else NAMESPACE)

    def _readings(
        self, node: _Node, path: tuple[str, str, str], kind: str, payload: Any, batch: Batch
    ) -> list[Reading]:
        device, readings, live = path[2], [], []
        if kind == "DBIRTH":
            node.aliases = {key: name for key, name in node.aliases.items() if key[0] != device}
        sent = payload.timestamp * 1000 or time.time_ns() // 1000
        for name, metric in _leaves(payload.metrics, node, device, kind.endswith("BIRTH")):
            if name is None:
                batch.rejects["alias without a birth"] += 1
                self._complain(node, *path[:2], "it sends aliases, but its birth was missed", batch)
            elif not name.startswith(("bdSeq", "Node Control/", "Device Control/")):
                value = _value(metric, metric.datatype or node.types.get((device, name), 0))
                # A birth states what holds now, however long ago it last changed.
                moment = metric.timestamp * 1000 if kind.endswith("DATA") else 0
                if value is not None:
                    readings.append(Reading(self._tag(path, name), moment or sent, value))
                    live += [readings[-1]] * (node.born and not metric.is_historical)
        node.tags.setdefault(device, set()).update(reading.tag for reading in readings)
        live = [reading for reading in live if reading.tag.casefold() in self._known]
        self._came.update(reading.tag for reading in live)
        self._unchanged.heard(live, time.monotonic())
        return readings

    def _end(self, node: _Node, devices: list[str], batch: Batch) -> None:
        """Make the last values bad, so that none is taken to hold.

        They are so from the last reading on, since the node may yet send what it stored after that.
        But a valve that has a tag elsewhere has gone on meanwhile, so its tags turn bad now.
        """
        tags = sorted(tag for device in devices for tag in node.tags.pop(device, ()))
        self._unchanged.forget(tags)
        end = max((self._newest[tag] for tag in tags), default=0) + 1
        now, ended = max(time.time_ns() // 1000 + node.lead, end), set(map(str.casefold, tags))
        others = set(map(str.casefold, self._newest)) - ended
        going = {tag for valve in self._valves if valve & others for tag in valve}
        self._add(
            [Reading(t, now if t.casefold() in going else end, math.nan) for t in tags], batch
        )

    def _tag(self, path: tuple[str, ...], name: str) -> str:
        steps = [*filter(None, path), *name.split("/")][-24:]
        ends = (joint.join(steps[first:]) for first in range(len(steps)) for joint in "/.")
        return next((end for end in ends if end.casefold() in self._known), "/".join(steps))

    def _complain(self, node: _Node, group: str, name: str, trouble: str, batch: Batch) -> None:
        due = time.monotonic() - node.asked >= ASK_EVERY
        if due or trouble.endswith("lost"):
            advice = "" if self._publish else "; ?rebirth=yes would ask it for all its values"
            batch.gaps.append(f"The edge node {group}/{name}: {trouble}{advice}")
        if due:
            node.asked = time.monotonic()
            if self._publish:
                command = Payload(timestamp=time.time_ns() // 10**6)
                command.metrics.add(
                    name="Node Control/Rebirth", datatype=_BOOLEAN, boolean_value=True
                )
                self._publish(f"{NAMESPACE}/{group}/NCMD/{name}", command.SerializeToString())


def _decoded(data: bytes) -> Any:
    payload = Payload.FromString(data)
    if payload.uuid == "SPBV1.0_COMPRESSED":  # by gzip or deflate, which 32 tells zlib to accept
        return Payload.FromString(zlib.decompressobj(32 + 15).decompress(payload.body, MAX_PAYLOAD))
    return payload


def _session(payload: Any) -> int | None:
    return next((m.long_value or m.int_value for m in payload.metrics if m.name == "bdSeq"), None)


def _leaves(
    metrics: Any, node: _Node, device: str, birth: bool, prefix: str = ""
) -> Iterator[tuple[str | None, Any]]:
    """Name each metric, those within templates too. The name of an unknown alias is None."""
    for metric in metrics:
        name = f"{prefix}{metric.name}" if metric.name else node.aliases.get((device, metric.alias))
        if birth and name:
            node.types[device, name] = metric.datatype
            if metric.HasField("alias"):
                node.aliases[device, metric.alias] = name
        if name is None or not metric.HasField("template_value"):
            yield name, metric
        elif not metric.template_value.is_definition:
            yield from _leaves(metric.template_value.metrics, node, device, birth, f"{name}/")


def _value(metric: Any, datatype: int) -> float | None:
    """Give NaN for a bad reading, and None for what is no reading at all, such as a file."""
    properties = zip(metric.properties.keys, metric.properties.values, strict=False)
    qualities = [one.int_value or one.long_value for key, one in properties if key == "Quality"]
    if metric.is_null or any(not 192 <= quality <= 219 for quality in qualities):
        return math.nan
    if metric.HasField("string_value"):
        return to_number(metric.string_value)
    value = next((getattr(metric, name) for name in _VALUES if metric.HasField(name)), None)
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype)):
        value = (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return None if value is None else float(value)


def _translated(readings: list[Reading], topic: str) -> list[Message]:
    rows = [
        {
            "time": one.time,
            "tag": one.tag,
            "value": one.value if math.isfinite(one.value) else "NaN",
        }
        for one in readings
    ]
    return [
        Message(topic, msgspec.json.encode(rows[start : start + ROWS_PER_MESSAGE]), None)
        for start in range(0, len(rows), ROWS_PER_MESSAGE)
    ]
