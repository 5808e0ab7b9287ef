"""Sources are asked for the witnesses, though no tags file names them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import valvewatch
from connectors.files import ReadOptions
from tests.servers import wait_until
from tests.valvewatch.test_witnesses import VALVES, WORN, failing, fit, history, later


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    fit(folder := tmp_path_factory.mktemp("witnessed") / "store", history())
    return folder


@pytest.fixture
def store(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "store")


def readings():
    return later(WORN).assign(time=lambda rows: rows["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


def raised(events):
    return failing(event for event in events if event.event == "raised")


def test_a_historian_gives_them_to_the_monitor_its_archive_and_a_pull(store, running, tmp_path):
    with closing(sqlite3.connect(tmp_path / "plant.db")) as database, database:
        readings().melt("time", var_name="tag").to_sql("log", database, index=False)
    source, start = f"sqlite:///{tmp_path}/plant.db", "2025-01-22"
    query = "SELECT * FROM log WHERE time >= :start AND time < :end AND tag IN :tags"
    archive, pulled = tmp_path / "archive", tmp_path / "pulled"

    monitor = running(store, source, query=query, reading=ReadOptions(start=start), archive=archive)
    assert raised(monitor.wait_for(1)) == ["LV-101"]
    monitor.stop()
    valvewatch.pull(source, pulled, store=store, query=query, start=start, end="2025-02-07")

    for folder in (archive, pulled):
        assert raised(valvewatch.replay(folder, store).events) == ["LV-101"]


def test_on_kafka_they_come_under_a_valves_key_and_claim_no_other_valve(store, running, kafka):
    rows = readings().to_dict("records")

    def message(row, valve):
        own = {
            n: v for n, v in row.items() if n.startswith(valve) or not n.startswith(tuple(VALVES))
        }
        return valve, own, VALVES.index(valve)

    topic = kafka.new_topic()
    kafka.publish(topic, [message(row, "PV-102") for row in rows[:50]])
    kafka.publish(topic, [message(row, "LV-101") for row in rows])
    monitor = running(store, kafka.source(topic))

    wait_until(lambda: raised(monitor.events) == ["LV-101"], 60)
