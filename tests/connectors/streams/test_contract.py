"""What holds for every source."""

import json
import os
import sys
import threading
import uuid

import pyarrow as pa
import pytest

from connectors.address import Address
from connectors.errors import FeedError, ReadError
from connectors.streams import Batch, backlog, open_source
from tests.connectors.streams.polling import at, gather, readings, row, values
from tests.servers import free_port, wait_until

TAG = "FT1"


class FromTheStart:
    """A ledger that has saved nothing."""

    def knows(self, valve):
        return True

    def assign(self, partitions, first):
        return [None] * len(partitions)

    def revoke(self):
        pass


@pytest.fixture(params=["stdin", "mqtt", "opcua", "kafka"])
def feed(request, monkeypatch):
    """A source, its tag, and a function that sends it (second, value) pairs; None is bad."""
    tag = uuid.uuid4().hex

    def rows(pairs):
        return [row(second, "NaN" if value is None else value, tag) for second, value in pairs]

    if request.param == "stdin":
        out, into = os.pipe()
        monkeypatch.setattr(sys, "stdin", os.fdopen(out))
        request.addfinalizer(lambda: os.close(into))
        address = "-"

        def send(pairs):
            for each in rows(pairs):
                os.write(into, json.dumps(each).encode() + b"\n")
    elif request.param == "mqtt":
        broker = request.getfixturevalue("mosquitto")
        address = f"{broker.url}/plant/#"

        def send(pairs):
            broker.publish("plant/unit", rows(pairs))
    elif request.param == "kafka":
        cluster = request.getfixturevalue("kafka")
        address = cluster.source(topic := cluster.new_topic())

        def send(pairs):
            cluster.publish(topic, [("FV-1", each, 0) for each in rows(pairs)])
    else:
        server = request.getfixturevalue("opcua_server")
        server.add(tag)
        address = server.url

        def send(pairs):
            for second, value in pairs:
                status = "BadSensorFailure" if value is None else "Good"
                server.write(tag, at(second), float(value or 0), status)

    with open_source(address, [tag], ledger=FromTheStart()) as source:
        yield source, f"FV-1.{tag}" if request.param == "kafka" else tag, send


def test_an_idle_feed_gives_an_empty_batch_and_a_closed_one_ends(feed):
    source, _, _ = feed
    assert source.poll(0.05) == Batch()
    source.close()
    assert gather(source) == Batch()
    assert source.poll(0) is None


def test_one_reading_is_handed_over_as_a_readings_table(feed):
    source, tag, send = feed
    send([(1.5, 42.25)])
    batch = gather(source, 1)
    assert readings(batch) == [(at(1.5), tag, 42.25)]
    assert batch.tables[0]["time"].type == pa.timestamp("us", "UTC")
    assert batch.tables[0]["value"].type == pa.float64()


def test_late_unchanged_and_bad_readings_come_in_order_of_arrival(feed):
    source, tag, send = feed
    sent = [(5, 1), (6, 1), (2, 3), (7, None), (8, 4)]
    send(sent)
    batch = gather(source, len(sent))
    assert readings(batch) == [(at(second), tag, value) for second, value in sent]
    assert not batch.rejects and not batch.gaps
    if batch.messages:
        assert readings(source.decode(batch.messages)) == readings(batch)


def test_a_wrong_date_or_an_old_one_costs_no_other_reading(feed):
    source, tag, send = feed
    sent = [(1, 1), (74 * 365 * 86400, 2), (2, 3), (-3 * 3600, 4), (3, 5)]
    send(sent)
    assert readings(gather(source, 5)) == [(at(second), tag, value) for second, value in sent]


# Kafka's own client bounds what it fetches.
@pytest.mark.parametrize("feed", ["stdin", "mqtt", "opcua"], indirect=True)
def test_a_slow_consumer_holds_the_feed_back_and_loses_nothing(feed, monkeypatch):
    source, _, send = feed
    monkeypatch.setattr(backlog, "CAPACITY", 500)
    source.poll(0)
    sender = threading.Thread(target=send, args=([(n, n) for n in range(300)],))
    sender.start()
    wait_until(lambda: source._backlog._size >= 500)
    sender.join(0.3)
    assert len(source._backlog._items) < 10
    assert values(gather(source, 300)) == list(range(300))
    sender.join()


@pytest.mark.parametrize("scheme", ["mqtt", "opc.tcp"])
def test_an_absent_server_is_named(scheme):
    address = f"{scheme}://127.0.0.1:{free_port()}"
    with pytest.raises(FeedError, match=f"Cannot connect to {address}"):
        open_source(address, [TAG], patience=0)


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [
        ("mqtt", "paho", "mqtt"),
        ("opc.tcp", "asyncua", "opcua"),
        ("kafka", "confluent_kafka", "kafka"),
    ],
)
def test_a_missing_extra_is_named(scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FeedError, match=rf"\.\[{extra}\]"):
        Address.parse(f"{scheme}://127.0.0.1")


@pytest.mark.parametrize(
    "address",
    [
        "mqtt://me:s3cret@127.0.0.1",
        "mqtt://me:s3cret/x@127.0.0.1",
        "ftp://s3cret",
        "kafka://127.0.0.1,:s3cret/topic",
        "mqtt://:s3cret",
    ],
)
def test_a_bad_address_is_refused_without_repeating_it(address):
    with pytest.raises(ReadError) as error:
        Address.parse(address)
    assert "s3cret" not in str(error.value)


def test_a_password_crosses_a_network_in_the_clear_only_on_request(monkeypatch):
    monkeypatch.setenv("VALVEWATCH_MQTT_PASSWORD", "s3cret")
    with pytest.raises(ReadError, match="not encrypted"):
        Address.parse("mqtt://broker.invalid").login(encrypted=False)
    asked = Address.parse("mqtt://broker.invalid/a/#?plain_password=yes")
    assert asked.login(encrypted=False) == (None, "s3cret")
    assert asked.path == "a/#"
