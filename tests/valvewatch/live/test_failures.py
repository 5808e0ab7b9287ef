import contextlib
import os
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import valvewatch
from connectors.errors import FeedError
from connectors.outputs import archive
from connectors.streams import backlog
from pipeline.clock import SECOND
from pipeline.errors import StoreError
from pipeline.jobs.monitoring import autosave
from pipeline.store import database, monitors
from tests.monitored import in_order, stored_events
from tests.servers import wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_kill_9_at_random_moments_loses_and_doubles_nothing(plant, store, piped):
    script = [sys.executable, "-m", "tests.valvewatch.live.crashing", store, plant.live]
    reached = subprocess.check_output(script, cwd=Path(__file__).parents[3]).splitlines()
    assert len(set(reached)) > 15, "the monitors should die at many different points"
    assert plant.events[0] in stored_events(store), "and some of them after an alarm"
    piped(plant.lines, store)
    assert stored_events(store) == plant.events
    assert not list(store.glob("*.lock"))


def test_a_locked_store_is_named_and_left_whole(plant, store, running, piped, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.2)
    monitor = running(store)
    with contextlib.closing(sqlite3.connect(store / "valvewatch.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        monitor.send(plant.through(plant.events[0]))
        error = wait_until(lambda: monitor.error)
    assert isinstance(error, StoreError) and "database is locked" in str(error)
    piped(plant.lines, store)
    assert stored_events(store) == plant.events


def test_a_full_disk_is_named_and_leaves_the_store_whole(plant, store, piped, monkeypatch):
    def no_room_to_grow(cache, connection, record):
        prepare(cache, connection, record)
        connection.execute("PRAGMA max_page_count = 1")

    piped(plant.lines, store, valves="LV-102")
    prepare = database._prepare_sqlite
    with monkeypatch.context() as patch:
        patch.setattr(database, "_prepare_sqlite", no_room_to_grow)
        with pytest.raises(StoreError, match="disk is full"):
            piped(plant.lines, store)
    piped(plant.lines, store)
    assert stored_events(store) == plant.events


def test_state_is_not_saved_past_what_the_archive_has(plant, store, piped, monkeypatch, tmp_path):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(archive, "_write", full)
        with pytest.raises(FeedError, match="Cannot write the archive"):
            piped(plant.lines, store, archive=tmp_path / "archive")
    assert stored_events(store) == []


def test_a_slow_reader_holds_the_feed_back_and_alarms_are_still_saved(plant, store, monkeypatch):
    monkeypatch.setattr(backlog, "CAPACITY", 1000)
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb") as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        writer = threading.Thread(target=lambda: (pipe.writelines(plant.lines * 12), pipe.close()))
        events = valvewatch.monitor("-", store)
        writer.start()
        first = next(events)
        wait_until(lambda: first in stored_events(store))
        writer.join(0.3)
        assert writer.is_alive()
        assert in_order([first, *events]) == plant.events
        writer.join()


def test_a_hung_monitor_is_replaced_and_can_write_no_more(
    plant, store, running, piped, monkeypatch
):
    hung = running(store)
    monkeypatch.setattr(monitors, "STALE", 0)
    piped(plant.lines, store)
    hung.send(plant.lines[:30])
    assert "taken over" in str(wait_until(lambda: hung.error))
    assert piped(plant.lines, store) == [] and stored_events(store) == plant.events


def test_a_lost_connection_to_postgresql_ends_the_monitor(plant, postgres, running, piped):
    monitor = running(store := plant.fill(postgres.new_database()))
    [info] = valvewatch.fleet_status(store).monitors
    with database.Store(store) as opened, opened.reading() as connection:
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks "
            f"WHERE objid = {info.monitor % 2**32}"
        )
    monitor.send(plant.lines[:30])
    assert "lost its lock" in str(wait_until(lambda: monitor.error))
    piped(plant.lines, store)
    assert stored_events(store) == plant.events


def test_a_monitor_that_is_held_up_vouches_for_no_valve(plant, store, monkeypatch):
    def watched():
        return any(one.watched for one in valvewatch.fleet_status(store).valves.values())

    monkeypatch.setattr(autosave, "HEARTBEAT", 0)
    with plant.live.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with contextlib.closing(valvewatch.monitor("-", store)) as events:
            next(events)
            wait_until(watched)
            monkeypatch.setattr(monitors, "STALE", SECOND)
            time.sleep(1.2)
            assert not watched()
