import ctypes
import json
import time

import pytest

from connectors.address import Address
from connectors.errors import FeedError
from connectors.streams import open_source
from tests.connectors.streams.polling import at, gather, readings, row, values

library = pytest.importorskip("confluent_kafka")
source_module = pytest.importorskip("connectors.streams.kafka")
Topic = pytest.importorskip("connectors.outputs.kafka").Topic

PRODUCE, FIND_COORDINATOR, JOIN_GROUP = 0, 10, 11


class Ledger:
    position, revoked = None, 0

    def knows(self, valve):
        return True

    def assign(self, partitions, first):
        return [self.position if name.endswith("#0") else None for name in partitions]

    def revoke(self):
        self.revoked += 1


@pytest.fixture
def failing():
    """Gives the address of a mock cluster that answers one kind of request with these errors.

    Python's binding leaves out this part of librdkafka.
    """
    rd, pointer = ctypes.CDLL(library.cimpl.__file__), ctypes.c_void_p
    rd.rd_kafka_new.restype = rd.rd_kafka_mock_cluster_new.restype = pointer
    rd.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    client = pointer(rd.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
    cluster = pointer(rd.rd_kafka_mock_cluster_new(client, 1))
    rd.rd_kafka_mock_topic_create(cluster, b"topic", 1, 1)

    def address(request, errors):
        codes = (ctypes.c_int * len(errors))(*errors)
        rd.rd_kafka_mock_push_request_errors_array(cluster, request, len(errors), codes)
        return f"kafka://{rd.rd_kafka_mock_cluster_bootstraps(cluster).decode()}/topic"

    yield address
    rd.rd_kafka_mock_cluster_destroy(cluster)
    rd.rd_kafka_destroy(client)


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        (FIND_COORDINATOR, "GROUP_AUTHORIZATION_FAILED"),
        (JOIN_GROUP, "INCONSISTENT_GROUP_PROTOCOL"),
        (JOIN_GROUP, "INVALID_SESSION_TIMEOUT"),
    ],
)
def test_a_monitor_that_its_group_refuses_says_so(failing, kind, error):
    address = failing(kind, [getattr(library.KafkaError, error)] * 99)
    source = open_source(address, [], ledger=Ledger())
    with source, pytest.raises(FeedError, match="refuses this monitor"):
        gather(source, 1)


def test_after_a_long_pause_it_joins_again_and_goes_on_from_its_position(kafka, monkeypatch):
    monkeypatch.setattr(source_module, "LONGEST_PAUSE", pause := 6 if kafka.real else 3)
    topic, ledger = kafka.new_topic(), Ledger()
    kafka.publish(topic, [("FV-1", row(1), 0)])
    with open_source(kafka.source(topic), [], ledger=ledger) as source:
        assert values(gather(source, 1)) == [1]
        ledger.position = 1
        time.sleep(pause + 1.5)
        kafka.publish(topic, [("FV-1", row(2), 0)])
        assert values(gather(source, 1)) == [2]
        assert ledger.revoked == 1


def test_the_alarm_topic_outlives_a_fatal_error_of_its_producer(failing):
    topic = Topic(
        Address.parse(failing(PRODUCE, [library.KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER]))
    )
    with pytest.raises(FeedError):
        topic.send("a-0", {"valve": "FV-1"})
    topic.send("a-0", {"valve": "FV-1"})


@pytest.mark.parametrize("frame", [b"\0\0\0\0\x0a", b"\1" + bytes(range(16))])
def test_json_that_a_schema_registry_has_framed_is_read(kafka, frame):
    topic, framed = kafka.new_topic(), frame + json.dumps(row(1)).encode()
    sent = [("FV-1", framed), (frame + b'"FV-1"', framed), ("FV-1", frame + b"\x02\x0a\xff")]
    kafka.publish(topic, [(key, value, 0) for key, value in sent])
    with open_source(kafka.source(topic), ["FT1"], ledger=Ledger()) as source:
        batch = gather(source, lambda batch: batch.rejects)
    assert readings(batch) == [(at(1), "FV-1.FT1", 1)] * 2
    assert list(batch.rejects) == ["malformed message"]
