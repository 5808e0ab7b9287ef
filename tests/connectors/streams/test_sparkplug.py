"""The messages in sparkplug.json were encoded by Eclipse Tahu's npm package sparkplug-payload."""

import json
from pathlib import Path

import numpy as np
import pytest

from connectors.streams import open_source, sparkplug_order, unchanged
from tests.connectors.streams.polling import at, gather, readings, values
from tests.edge_node import EdgeNode

Payload = pytest.importorskip("connectors.streams.sparkplug_payload").Payload

SENT = json.loads(Path(__file__).with_name("sparkplug.json").read_text())
TOPICS = {"node birth": "NBIRTH/edge", "device birth": "DBIRTH/edge/plc"}
TOPICS |= {"device death": "DDEATH/edge/plc", "node death": "NDEATH/edge"}
TOPICS |= {"death of an earlier session": "NDEATH/edge"}
TAGS = ["FT1", "plc/bias", "mode", "FV-1.position"]


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(sparkplug_order, "PATIENCE", 0.5)


@pytest.fixture
def send(mosquitto):
    def send(*names):
        for name in names:
            topic = f"spBv1.0/site/{TOPICS.get(name, 'DDATA/edge/plc')}"
            mosquitto.publish(topic, [bytes.fromhex(SENT[name])], qos=1)

    return send


@pytest.fixture
def born(mosquitto, send):
    with open_source(f"{mosquitto.url}/spBv1.0/#", TAGS) as source:
        send("node birth", "device birth")
        stated = zip(TAGS, [41.5, -3, 2, 50.25], strict=True)
        assert readings(gather(source, 4)) == [(at(1), tag, value) for tag, value in stated]
        yield source


@pytest.mark.parametrize("data", ["data", "data, compressed"])
def test_aliases_are_those_of_the_birth(born, send, mosquitto, data):
    send(data, "bad data")
    batch = gather(born, 4)
    assert readings(batch)[:2] == [(at(1.5), "FT1", 42.5), (at(2), "plc/bias", -7)]
    assert values(batch)[2:] == [None, None]
    assert not batch.gaps and not batch.rejects
    with open_source(f"{mosquitto.url}/spBv1.0/#", TAGS, session="after a crash") as unborn:
        assert readings(unborn.decode(batch.messages)) == readings(batch)


@pytest.mark.parametrize("death", ["node death", "device death"])
def test_a_death_ends_the_values(born, send, death):
    assert born.vouches
    send("death of an earlier session", death)
    batch = gather(born, 4)
    assert values(batch) == [None] * 4
    assert all(at(1) < time < at(60) for time, _, _ in readings(batch))
    assert len(batch.gaps) == 1 and "offline" in batch.gaps[0]
    assert not born.vouches


def test_a_skipped_sequence_number_is_a_gap(born, send):
    send("data", "data after a loss")
    batch = gather(born, lambda batch: batch.gaps)
    assert "3 of its messages were lost" in batch.gaps[0]
    assert len(readings(batch)) == 2 and batch.rejects == {"alias without a birth": 1}
    assert not born.vouches


def test_a_living_node_vouches_for_what_it_does_not_report(born, monkeypatch):
    for name, value in {"QUIET": 0.1, "EVERY": 0.1, "IN_TRANSIT": 0}.items():
        monkeypatch.setattr(unchanged, name, value)
    batch = gather(born, 4)
    assert values(batch) == [41.5, -3, 2, 50.25]
    assert all(at(1) < time < at(60) for time, _, _ in readings(batch))


@pytest.mark.parametrize("rebirth", ["no", "yes"])
def test_a_rebirth_is_asked_for_only_by_option(mosquitto, send, rebirth):
    mqtt, commands = pytest.importorskip("paho.mqtt.client"), []
    edge = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    edge.on_message = lambda _client, _data, message: commands.append(message)
    edge.connect("127.0.0.1", mosquitto.port)
    edge.subscribe("spBv1.0/site/NCMD/edge")
    with open_source(f"{mosquitto.url}/spBv1.0/#?rebirth={rebirth}", TAGS) as source:
        send("data", "bad data")
        batch = gather(source, lambda batch: batch.rejects.total() == 4)
        mosquitto.publish("spBv1.0/site/NCMD/edge", [b"last"])
    while not commands or commands[-1].payload != b"last":
        edge.loop(0.05)
    edge.disconnect()
    assert not batch.tables and len(batch.gaps) == 1
    asked = [Payload.FromString(one.payload).metrics[0] for one in commands[:-1]]
    expected = [("Node Control/Rebirth", True)] * (rebirth == "yes")
    assert [(metric.name, metric.boolean_value) for metric in asked] == expected


def test_a_malformed_message_costs_only_itself(born, send, mosquitto):
    mosquitto.publish("spBv1.0/site/DDATA/edge/plc", [b"\xff\xff\xff"])
    mosquitto.publish("spBv1.0/STATE/scada", [b"ONLINE"])
    send("data")
    assert gather(born, 2).rejects == {"malformed message": 1}


@pytest.fixture
def edge(mosquitto):
    with open_source(f"{mosquitto.url}/spBv1.0/#", ["flow", "command"]) as source:
        node = EdgeNode(mosquitto)
        node.publish([node.birth(at(0), {"command": 40, "flow": 100})])
        gather(source, 2)
        yield node, source


@pytest.mark.parametrize("before", [2, 9, 200])
def test_after_a_missed_birth_no_value_goes_to_the_tag_that_had_its_alias(edge, before):
    node, source = edge
    node.publish([node.data(at(n), {"command": 40}) for n in range(1, before)])
    node.birth(at(300), {"flow": 100, "command": 40})
    node.publish([node.data(at(300 + n), {"flow": 100}) for n in range(1, 13)])
    batch = gather(source, lambda batch: batch.rejects.total() + len(values(batch)) == before + 11)
    assert values(batch) == [40] * (before - 1) and "site/edge" in batch.gaps[0]
    node.publish([node.birth(at(400), {"flow": 1, "command": 2}), node.data(at(401), {"flow": 3})])
    assert readings(gather(source, 3))[-1] == (at(401), "flow", 3)


def test_after_an_outage_aliases_are_distrusted_though_no_number_is_skipped(edge):
    node, source = edge
    node.birth(at(300), {"flow": 100, "command": 40})
    source._broker.client.socket().shutdown(2)
    gather(source, lambda batch: batch.gaps and source._subscribed.is_set())
    node.publish([node.data(at(301), {"flow": 100})])
    batch = gather(source, lambda batch: batch.rejects or batch.tables)
    assert batch.rejects == {"alias without a birth": 1} and not batch.tables


@pytest.mark.parametrize("seed", range(4))
def test_messages_out_of_order_or_sent_twice_are_no_loss(edge, seed, monkeypatch):
    monkeypatch.setattr(sparkplug_order, "PATIENCE", 30)
    (node, source), random = edge, np.random.default_rng(seed)

    def shuffled(messages):
        order = np.argsort(np.arange(len(messages)) + random.uniform(0, 6, len(messages)))
        return [messages[n] for n in order for _ in range(1 + (n > 9 and random.random() < 0.05))]

    first = [node.data(at(n), {"flow": n}) for n in range(1, 300)]
    birth = node.birth(at(300), {"flow": 300})
    second = [node.data(at(n), {"flow": n}) for n in range(301, 340)]
    node.publish([*shuffled(first), second[0], birth, *shuffled(second[1:])])
    batch = gather(source, 339)
    assert readings(batch) == [(at(n), "flow", n) for n in range(1, 340)]
    assert not batch.gaps and not batch.rejects


def test_a_message_that_a_birth_has_overtaken_is_not_read_by_the_new_aliases(edge):
    node, source = edge
    old = [node.data(at(n), {"command": 40}) for n in (1, 2)]
    birth = node.birth(at(3), {"flow": 100, "command": 40})
    node.publish([old[0], birth, old[1], *(node.data(at(n), {"flow": 100}) for n in (4, 5))])
    batch = gather(source, 5)
    assert {(tag, value) for _, tag, value in readings(batch)} == {("command", 40), ("flow", 100)}
    assert batch.rejects == {"overtaken by a birth": 1} and not batch.gaps


def test_a_dead_nodes_tag_turns_bad_at_present_if_its_valve_has_gone_on(edge, mosquitto):
    (node, source), other = edge, EdgeNode(mosquitto, "other")
    source.follow(["flow", "command", "position"])
    other.publish([other.birth(at(0), {"position": 40})])
    gather(source, 1)
    source.poll(0.1)
    node.publish([node.death()])
    assert all(time > at(0.05) for time, _, _ in readings(gather(source, 2)))
