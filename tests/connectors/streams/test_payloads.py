import json

import pytest

from connectors.files import ReadOptions
from connectors.streams import Message
from connectors.streams.payloads import MAX_PAYLOAD, Payloads
from connectors.streams.text import TextReader
from tests.connectors.streams.polling import START, at, readings, row, values

SECONDS = int(START.timestamp())
TIME = START.isoformat()
GOOD = "The operation succeeded. StatusGood (0x0)"


def decode(*payloads, topic="plant/unit/FT1"):
    messages = [
        Message(
            topic, each if isinstance(each, bytes) else json.dumps(each).encode(), SECONDS * 10**6
        )
        for each in payloads
    ]
    reader = TextReader(ReadOptions(), ReadOptions())
    return Payloads(["FT1", "FV-1.flow"], reader).decode(messages)


def metric(fields, name="opcua", timestamp=SECONDS, **tags):
    return {"fields": fields, "name": name, "tags": tags, "timestamp": timestamp}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (row(0, 2), {"FT1": 2}),
        ([row(0, 2), row(0, 3, "PT2")], {"FT1": 2, "PT2": 3}),
        (
            f"{json.dumps(row(0, 2))}\n{json.dumps(row(0, 3, 'PT2'))}\n".encode(),
            {"FT1": 2, "PT2": 3},
        ),
        ({"time": TIME, "FT1": 2, "PT2": 3}, {"FT1": 2, "PT2": 3}),
        ({"time": TIME, "valve": "FV-1", "flow": 2}, {"FV-1.flow": 2}),
        (b"2.5", {"FT1": 2.5}),
        (b"true", {"FT1": 1}),
        (b"MAN\n", {"FT1": 0}),
        (b"nan", {"FT1": None}),
        ({"value": 2}, {"FT1": 2}),
        (metric({"FT1": 2, "Quality": GOOD}), {"FT1": 2}),
        (metric({"FT1": 2, "Quality": "StatusBadNoData (0x809B0000)"}), {"FT1": None}),
        (metric({"FT1": 2}, timestamp=SECONDS * 10**9), {"FT1": 2}),
        (metric({"value": 2}, host="edge", point="FT1"), {"FT1": 2}),
        (metric({"flow": 2}, name="FV-1"), {"FV-1.flow": 2}),
        (metric({"flow": 2, "command": 3}, valve="FV-2"), {"FV-2.flow": 2, "FV-2.command": 3}),
        ({"metrics": [metric({"FT1": 2}), metric({"PT2": 3})]}, {"FT1": 2, "PT2": 3}),
        (
            {
                "timestamp": SECONDS * 1000 + 900,
                "values": [
                    {"id": "Channel1.Device1.FT1", "v": 2, "q": True, "t": SECONDS * 1000},
                    {"id": "Channel1.Device1.PT2", "v": 0, "q": False, "t": SECONDS * 1000},
                ],
            },
            {"Channel1.Device1.FT1": 2, "Channel1.Device1.PT2": None},
        ),
    ],
)
def test_payloads(payload, expected):
    batch = decode(payload)
    assert readings(batch) == [(at(0), tag, value) for tag, value in expected.items()]
    assert not batch.rejects


@pytest.mark.parametrize(("topic", "tag"), [("a/FV-1/flow", "FV-1.flow"), ("a/other", "a/other")])
def test_the_tag_in_a_topic(topic, tag):
    assert readings(decode(b"1", topic=topic)) == [(at(0), tag, 1)]


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xff\x00",
        b'{"time": ',
        b"[1]",
        {"values": [3]},
        {"fields": {"FT1": 1}},
        {"status": "online"},
        row(0) | {"time": {"a": 1}},
        pytest.param(b"[" * 100_000, id="deep"),
        pytest.param(b"1" * (MAX_PAYLOAD + 1), id="long"),
    ],
)
def test_a_bad_message_costs_only_itself(payload):
    batch = decode(row(1), payload, row(2))
    assert values(batch) == [1, 2]
    assert batch.rejects.total() == 1
