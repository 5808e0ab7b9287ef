import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.compute as pc
import pytest
import sqlalchemy as sql

import valvewatch
from connectors.errors import ReadError
from pipeline.errors import InputError
from pipeline.jobs.monitoring import autosave
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.session import Settings
from pipeline.store.database import Store
from pipeline.store.monitors import shards
from pipeline.store.shards import inbox
from tests.monitored import FAULTS, PLANT, VALVES, in_order, stored_events, upset_fleet
from tests.servers import free_port, wait_until

LIVE = {"start": "2025-01-03", "duration": "3h", "faults": FAULTS, **PLANT}


def select(store, query):
    with Store(store) as opened, opened.reading() as connection:
        return connection.scalars(query).all()


def keyed(lines):
    """Each valve has a partition of its own."""
    valves = (json.loads(line)["valve"] for line in lines)
    return [(valve, line, VALVES.index(valve)) for valve, line in zip(valves, lines, strict=True)]


def test_simulate_feeds_a_monitor_over_mqtt(plant, store, running, mosquitto):
    monitor = running(store, f"{mosquitto.url}/valvewatch-sim/#")
    valvewatch.simulate(to=mosquitto.url, **LIVE)
    assert in_order(monitor.wait_for(len(plant.events))) == plant.events
    wait_until(lambda: not select(store, sql.select(inbox.c.id)))


def test_acknowledged_and_queued_messages_outlast_a_crash(
    plant, store, running, mosquitto, monkeypatch
):
    sent = plant.through(plant.events[0])
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "save", lambda *_, **__: None)
        crashing = running(store, mosquitto.url)
        mosquitto.publish("plant", sent)
        crashing.wait_for(1)
        crashing.stop()
    assert stored_events(store) == []
    mosquitto.publish("plant", [b"".join(plant.lines[len(sent) :])])
    running(store, mosquitto.url.replace("127.0.0.1", "localhost"))
    wait_until(lambda: stored_events(store) == plant.events)


def test_a_copy_of_a_store_leaves_the_originals_messages_alone(plant, store, running, mosquitto):
    running(store, mosquitto.url).stop()
    copy, moved = Path(store).with_name("copy"), Path(store).with_name("moved")
    shutil.copytree(store, copy)
    mosquitto.publish("plant", [b"".join(plant.lines)])
    on_copy = running(copy, mosquitto.url)
    running(Path(store).rename(moved), mosquitto.url)
    wait_until(lambda: stored_events(moved) == plant.events)
    assert not on_copy.events


def test_simulate_feeds_a_monitor_over_opc_ua(plant, store, running):
    pytest.importorskip("asyncua")
    address = f"opc.tcp://127.0.0.1:{free_port()}"
    with ThreadPoolExecutor() as pool:
        served = pool.submit(valvewatch.simulate, to=address, **LIVE | {"duration": "40min"})
        assert running(store, address).wait_for(1)[0] == plant.events[0]
        served.result()


def test_simulate_feeds_a_monitor_over_kafka_and_alarms_go_to_a_topic(plant, store, running, kafka):
    readings, alarms = kafka.new_topic(), kafka.new_topic()
    valvewatch.simulate(to=kafka.url(readings), **LIVE)
    monitor = running(store, kafka.source(readings), alarm_topic=kafka.url(alarms))
    assert in_order(monitor.wait_for(len(plant.events))) == plant.events
    sent = {(key, body["id"]) for key, body in kafka.read(alarms, len(plant.events))}
    assert sent == {(event.valve, f"{event.alarm}-{event.seq}") for event in plant.events}
    with pytest.raises(InputError, match="another monitor"):
        running(store)
    with pytest.raises(InputError, match="another monitor"):
        running(store, kafka.source(alarms))
    with pytest.raises(ReadError, match="only to topics that start with valvewatch-sim"):
        valvewatch.simulate(to=kafka.url("plant"), **LIVE)


def test_a_backlog_in_several_partitions_gives_the_shared_alarms_of_a_replay(
    running, kafka, tmp_path
):
    fleet, topic = upset_fleet(), kafka.new_topic()
    lines = fleet.readings.to_json(orient="records", lines=True, date_format="iso").splitlines()
    valves = fleet.readings["valve"]
    partitions = (valves.factorize()[0] % 2).tolist()
    kafka.publish(topic, zip(valves, map(str.encode, lines), partitions, strict=True))
    monitor = running(shutil.copytree(fleet.store, tmp_path / "fleet"), kafka.source(topic))
    assert in_order(monitor.wait_for(len(fleet.events))) == in_order(fleet.events)


def test_messages_not_keyed_by_their_valve_are_reported_and_not_scored(
    plant, store, running, kafka, caplog
):
    topic, wrong = kafka.new_topic(), json.loads(plant.lines[300]) | {"position": 0}
    monitor = running(store, kafka.source(topic))
    kafka.publish(topic, keyed(plant.lines[:300]))
    wait_until(lambda: len(valvewatch.fleet_status(store).valves) == 3)
    kafka.publish(topic, [(key, wrong, 3) for key in (None, "FT1", "LV-102", wrong["valve"])])
    kafka.publish(topic, keyed(plant.lines[300:]))
    assert in_order(monitor.wait_for(len(plant.events))) == plant.events
    reasons = ("has no key", "not a watched valve", "not the message's valve", "another partition")
    wait_until(lambda: all(reason in caplog.text for reason in reasons))


def test_a_fenced_monitor_joins_again_and_loses_nothing(plant, store, running, kafka, caplog):
    topic, sent = kafka.new_topic(), plant.through(plant.events[0])
    running(store, kafka.source(topic))
    kafka.publish(topic, keyed(sent))
    wait_until(lambda: stored_events(store))
    with Store(store) as opened, opened.writing() as connection:
        connection.execute(shards.update().values(monitor=1))
    kafka.publish(topic, keyed(plant.lines[len(sent) :]))
    wait_until(lambda: stored_events(store) == plant.events)
    assert "joining the group again" in caplog.text


def test_when_one_of_two_monitors_is_killed_the_other_takes_over(
    plant, running, command, kafka, postgres, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(autosave, "REFRESH", 1)
    store, topic = plant.fill(postgres.new_database()), kafka.new_topic()
    doomed = command("monitor", kafka.source(topic), "--store", store, "--format", "jsonl")
    assert b"Watching" in doomed.stderr.readline()
    running(store, kafka.source(topic))
    wait_until(lambda: len(set(select(store, sql.select(shards.c.monitor)))) == 2, 60)

    # Each has one of the two faulty valves, and dies with more scored than saved.
    sent = plant.through(next(e for e in plant.events if e.valve == "FV-103"))
    kafka.publish(topic, keyed(sent[:1000]))
    wait_until(
        lambda: sum(select(store, sql.select(sql.func.coalesce(shards.c.position, 0)))) == 1000
    )
    kafka.publish(topic, keyed(sent[1000:]))
    assert json.loads(doomed.stdout.readline())["event"] == "raised"
    doomed.kill()
    kafka.publish(topic, keyed(plant.lines[len(sent) :]))
    positions = sql.select(sql.func.sum(shards.c.position))
    wait_until(lambda: select(store, positions) == [len(plant.lines)], 60)
    # A monitor with too few valves to wait for may also tell the upset that comes before a failure.
    assert [event for event in stored_events(store) if event.kind != "process"] == plant.events


def test_messages_that_the_topic_deleted_unread_are_a_gap(plant, store, running, kafka, caplog):
    topic = kafka.new_topic()
    first = running(store, kafka.source(topic))
    kafka.publish(topic, keyed(plant.lines[:30]))
    wait_until(lambda: len(valvewatch.fleet_status(store).valves) == 3)
    first.stop()
    kafka.delete_oldest(topic, partition=0)
    running(store, kafka.source(topic))
    wait_until(lambda: "Partition 0 deleted" in caplog.text)


def test_a_new_group_keeps_the_standing_alarms(plant, store, piped):
    piped(plant.through(plant.events[0]), store)
    with Store(store) as opened, opened.holding(1):
        monitor = Monitor(opened, 1, Settings())
        monitor.join_group("new")
        monitor.take_partitions(["new#0"], first=True)
        assert stored_events(store) == plant.events[:1]
        monitor.feed(list(valvewatch.simulate(**LIVE).tables()), "new#0", 1, 0)
        monitor.save()
    assert stored_events(store) == plant.events


def test_a_member_loads_only_the_models_of_its_partitions(plant, store):
    table = valvewatch.simulate(**LIVE).table()

    def rows(valve, first, last):
        return [table[first:last].filter(pc.field("valve") == valve)]

    with Store(store) as opened, opened.holding(1), opened.holding(2):
        one, other = Monitor(opened, 1, Settings()), Monitor(opened, 2, Settings())
        for number, member in enumerate((one, other)):
            member.join_group("plant")
            member.take_partitions([f"plant#{number}"], first=number == 0)
        one.feed(rows("FV-101", 0, 300), "plant#0", 1)
        other.feed(rows("FV-103", 0, 300) + rows("LV-102", 0, 300), "plant#1", 1)
        one.refresh(), other.refresh()
        assert (list(one.in_use), list(other.in_use)) == (["FV-101"], ["FV-103", "LV-102"])
        one.feed(rows("LV-102", 300, 330), "plant#0", 2)
        assert one.take_results().rejects == {"valve belongs to another partition": 10}

        for member in (one, other):
            member.save()
            member.drop_partitions()
        one.take_partitions(["plant#1"], first=False)
        assert list(one.in_use) == ["FV-103", "LV-102"]
        one.feed(rows("FV-103", 300, None), "plant#1", 2)
        one.finish()
        assert one.take_results().events == [e for e in plant.events if e.valve == "FV-103"]
