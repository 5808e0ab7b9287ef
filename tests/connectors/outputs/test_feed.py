import math
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from connectors.errors import FeedError, ReadError
from connectors.outputs.feed import feed
from connectors.streams import Batch, open_source
from tests.connectors.streams.polling import at, gather, readings
from tests.servers import free_port

TAGS = ["FV-1.command", "FV-1.position"]
TABLE = pa.table(
    {
        "time": [at(second) for second in range(2000)],
        "valve": pa.array(["FV-1"] * 2000).dictionary_encode(),
        "command": [float(second // 3) for second in range(2000)],
        "position": [math.nan, None, *[5.0] * 1998],
    }
)
SENT = set(readings(Batch([TABLE])))


def test_mqtt_carries_every_reading_under_its_own_topic(mosquitto):
    with open_source(mosquitto.url, TAGS) as source:
        feed(mosquitto.url, [TABLE.slice(0, 7), TABLE.slice(7)], TAGS)
        batch = gather(source, len(SENT))
    assert set(readings(batch)) == SENT
    assert {message.topic for message in batch.messages} == {"valvewatch-sim/readings"}


@pytest.mark.parametrize("topic", ["plant", "valvewatch-simulated", "valvewatch-sim/+/a"])
def test_no_other_topic_is_published_to(mosquitto, topic):
    with pytest.raises(ReadError, match="only under valvewatch-sim/"):
        feed(f"{mosquitto.url}/{topic}", [TABLE], TAGS)


def test_a_broker_that_forbids_the_topic_is_reported(mosquitto, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    mosquitto.restart(f"acl_file {tmp_path / 'acl'}")
    with pytest.raises(FeedError, match="Not authorized"):
        feed(mosquitto.url, [TABLE], TAGS)


def test_opcua_carries_every_reading():
    pytest.importorskip("asyncua")
    address = f"opc.tcp://127.0.0.1:{free_port()}"
    with ThreadPoolExecutor() as pool:
        served = pool.submit(feed, address, [TABLE], TAGS)
        with open_source(address, TAGS, patience=60) as source:
            assert set(readings(gather(source, len(SENT)))) == SENT
        served.result()


def test_opcua_is_served_only_on_loopback(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("connectors.outputs.opcua"), "_serve", None)
    with pytest.raises(ReadError, match="only on loopback"):
        feed("opc.tcp://0.0.0.0:4840", [], [])
