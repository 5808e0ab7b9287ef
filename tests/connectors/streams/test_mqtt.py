import logging

import pytest

from connectors.errors import FeedError, ReadError
from connectors.streams import open_source
from tests.connectors.streams.polling import at, gather, readings, row, values
from tests.servers import wait_until

mqtt = pytest.importorskip("connectors.streams.mqtt")
trustme = pytest.importorskip("trustme")

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])


def watch(broker, version="5", session="one"):
    return open_source(f"{broker.url}/plant/#?version={version}", ["FT1"], session=session)


@VERSIONS
def test_only_what_was_not_acknowledged_comes_again(mosquitto, version):
    with watch(mosquitto, version) as source:
        mosquitto.publish("plant/a", map(row, range(50)))
        gather(source, 50)
        mosquitto.publish("plant/a", map(row, range(50, 55)))
        gather(source, 5, acknowledge=False)
    mosquitto.publish("plant/a", map(row, range(55, 100)))
    with watch(mosquitto, version, session="another") as other:
        assert not other.poll(0.05).tables
    with watch(mosquitto, version) as source:
        batch = gather(source, 50)
    assert values(batch) == list(range(50, 100))
    assert not batch.gaps


def test_a_burst_beyond_the_brokers_default_queue_is_not_lost(mosquitto):
    with watch(mosquitto) as source:
        mosquitto.publish("plant/a", map(row, range(1500)))
        assert values(gather(source, 1500, acknowledge=False)) == list(range(1500))


@VERSIONS
def test_what_the_broker_dropped_is_a_gap(mosquitto, version):
    watch(mosquitto, version).close()
    mosquitto.publish("plant/a", map(row, range(1200)))
    with watch(mosquitto, version) as source:
        kept = len(values(gather(source, 990)))
        mosquitto.publish("plant/a", [row(5000)])  # The next packet id shows the loss.
        batch = gather(source, lambda batch: batch.gaps)
    kept += len(values(batch)) - 1
    assert 990 < kept <= 1000
    assert batch.gaps == [f"The broker dropped at least {1200 - kept} messages from its queue"]


@pytest.mark.parametrize(
    ("ids", "lost"),
    [
        ([*range(65520, 65536), 1, 2, 7], 4),
        ([*range(1, 30), *range(1, 30), 3, 9], 0),
        ([700, 41, 9000, 12, 13, 600] * 5, 0),
    ],
)
def test_packet_ids_show_a_loss_only_where_they_count_up(ids, lost):
    assert sum(map(mqtt.PacketIds().skipped, ids)) == lost


@pytest.mark.parametrize("persistent", [True, False])
def test_it_resubscribes_after_the_broker_restarts(mosquitto, persistent):
    settings = ["persistence true", f"persistence_location {mosquitto.folder}/"] * persistent
    mosquitto.restart(*settings)
    with watch(mosquitto) as source:
        mosquitto.restart(*settings)
        gaps = [] if persistent else gather(source, lambda batch: batch.gaps).gaps

        def arrived(batch):
            mosquitto.publish("plant/a", [row(1)])
            return batch.tables

        batch = gather(source, arrived)
    assert set(values(batch)) == {1}
    assert not batch.gaps
    assert persistent or "forgot the session" in gaps[0]


@VERSIONS
def test_a_retained_message_is_not_a_fresh_reading(mosquitto, version):
    mosquitto.publish("plant/FT1", [b"99"], retain=True)
    mosquitto.publish("plant/dated", [row(3)], retain=True)
    with watch(mosquitto, version) as source:
        mosquitto.publish("plant/FT1", [b"7"], retain=True)
        batch = gather(source, 2)
        assert readings(source.decode(batch.messages)) == readings(batch)
    assert readings(batch)[0] == (at(3), "FT1", 3)
    assert values(batch) == [3, 7]
    assert batch.rejects == {"old message without a time": 1}


@VERSIONS
def test_of_bare_numbers_that_waited_only_the_last_is_current(mosquitto, version):
    watch(mosquitto, version).close()
    mosquitto.publish("plant/FT1", [b"%d" % number for number in range(300)])
    with watch(mosquitto, version) as source:
        batch = gather(source, 1)
        mosquitto.publish("plant/FT1", [b"300", b"301"])
        assert values(batch) + values(gather(source, 2)) == [299, 300, 301]
    assert batch.rejects == {"old message without a time": 300}


def test_it_subscribes_to_nothing_but_its_topic(mosquitto):
    log = mosquitto.folder / "log"
    mosquitto.restart(f"log_dest file {log}", "log_type subscribe")
    watch(mosquitto).close()
    mosquitto.stop()
    assert [line.split()[-1] for line in log.read_text().splitlines()] == ["plant/#"]


def test_the_reason_for_a_lost_connection_is_logged(mosquitto, caplog):
    with watch(mosquitto), watch(mosquitto):
        wait_until(lambda: "the same client id" in caplog.text)


def test_login(mosquitto, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    mosquitto.restart(mosquitto.login_setting("monitor", "s3cret"))
    monkeypatch.setenv("VALVEWATCH_MQTT_USERNAME", "monitor")
    monkeypatch.setenv("VALVEWATCH_MQTT_PASSWORD", "s3cret-not")
    with pytest.raises(FeedError, match="VALVEWATCH_MQTT_PASSWORD") as error:
        watch(mosquitto)
    monkeypatch.setenv("VALVEWATCH_MQTT_PASSWORD", "s3cret")
    watch(mosquitto).close()
    assert "Connected" in caplog.text
    assert "s3cret" not in caplog.text + str(error.value)


@VERSIONS
def test_a_login_that_is_refused_after_an_outage_is_not_tried_again_soon(
    mosquitto, monkeypatch, caplog, version
):
    monkeypatch.setattr("connectors.broker.DELAYS", (0.01, 0.01))
    monkeypatch.setenv("VALVEWATCH_MQTT_USERNAME", "monitor")
    monkeypatch.setenv("VALVEWATCH_MQTT_PASSWORD", "s3cret")
    mosquitto.restart(mosquitto.login_setting("monitor", "s3cret"))
    with watch(mosquitto, version) as source:
        mosquitto.restart(mosquitto.login_setting("monitor", "changed"))
        wait_until(lambda: "refused the connection" in caplog.text)
        for _ in range(10):
            source.poll(0.05)
    assert caplog.text.count("refused the connection") == 1


def test_tls_checks_both_sides(mosquitto, monkeypatch, tmp_path):
    authority = trustme.CA()
    ca, own = tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    mosquitto.restart(
        f"cafile {ca}", f"certfile {own}", f"keyfile {own}", "require_certificate true"
    )
    address = mosquitto.url.replace("mqtt", "mqtts")
    with pytest.raises(FeedError, match="certificate verify failed"):
        open_source(address, [])
    monkeypatch.setenv("VALVEWATCH_MQTT_CA", str(ca))
    with pytest.raises(FeedError):
        open_source(address, [], patience=0)
    monkeypatch.setenv("VALVEWATCH_MQTT_CERT", str(own))
    with pytest.raises(FeedError, match="mismatch"):
        open_source(address.replace("127.0.0.1", "localhost"), [])
    with open_source(f"{address}/$SYS/broker/uptime", []) as source:
        assert gather(source, lambda batch: batch.messages).messages[0].payload.endswith(b"seconds")


@pytest.mark.parametrize("ending", ["/a/#/b", "/a+", "/a?qos=0", "/a?version=4"])
def test_a_mistyped_address_is_refused(mosquitto, ending):
    with pytest.raises(ReadError):
        open_source(mosquitto.url + ending, [])


def test_an_outage_is_a_gap_when_publishers_use_qos_0(mosquitto):
    settings = ["persistence true", f"persistence_location {mosquitto.folder}/"]
    mosquitto.restart(*settings)
    with watch(mosquitto) as source:
        mosquitto.publish("plant/a", [row(1)], qos=0)
        assert values(gather(source, 1)) == [1]
        mosquitto.restart(*settings)
        assert "QoS 0" in gather(source, lambda batch: batch.gaps).gaps[0]
