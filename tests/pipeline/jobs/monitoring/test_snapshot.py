"""A fleet is saved a few blocks at a time, and a crash between two of them loses nothing."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import valvewatch
from pipeline.jobs.monitoring import session
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.session import Settings
from pipeline.store import models, shards
from pipeline.store.database import Store
from tests.monitored import FAULTS, PLANT, in_order, plant, stored_events

GROUPS = ["A", "B", "C"]  # each a block of copies of the small plant's valves


class CrashError(Exception):
    pass


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(session, "BLOCK_COHORTS", 1)
    monkeypatch.setattr(session, "MOST_COPIED", 1)
    monkeypatch.setattr("pipeline.engine.cohorts.cohorts_of.__defaults__", (3,))


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store", create=True) as opened, opened.writing() as connection:
        for group in GROUPS:
            for model in plant().models:
                name = f"{group}-{model.valve}"
                valve = replace(
                    plant().valves[model.valve], valve=name, version=None, baseline=None
                )
                copy = replace(model, layout=replace(model.layout, valve=name, group=group))
                models.add_version(connection, valve, copy, "copied")
    return tmp_path / "store"


def readings(groups, faulty=GROUPS):
    """Give three hours, in parts of twenty minutes."""
    tables = []
    for group in groups:
        faults = FAULTS if group in faulty else ()
        table = valvewatch.simulate(
            start="2025-01-03", duration="3h", faults=faults, **PLANT
        ).table()
        names = pc.binary_join_element_wise(group, table["valve"].cast(pa.string()), "-")
        tables.append(table.set_column(table.column_names.index("valve"), "valve", names))
    whole = pa.concat_tables(tables).sort_by("time")
    return [whole.take(rows) for rows in np.array_split(np.arange(len(whole)), 9)]


def started(opened, identity=1):
    monitor = Monitor(opened, identity, Settings())
    monitor.take_all("feed", "all")
    return monitor


def noting_writes(monkeypatch, crash_at=None):
    written, save = [], shards.save_checkpoint

    def noting(connection, shard, part, state):
        if len(written) == crash_at:
            raise CrashError
        written.append(GROUPS[part // 3])
        save(connection, shard, part, state)

    monkeypatch.setattr(shards, "save_checkpoint", noting)
    return written


def position(opened):
    with opened.reading() as connection:
        return connection.execute(shards.shards.select()).one().position


def test_only_the_valves_that_had_readings_are_written(store, monkeypatch):
    with Store(store) as opened, opened.holding(1):
        monitor, written = started(opened), noting_writes(monkeypatch)
        monitor.feed(readings("B")[:1])
        assert monitor.pending().changed
        monitor.save()
        assert not monitor.pending().changed
        monitor.save()
    assert written == ["B"]


def test_an_event_is_saved_with_its_own_block_and_the_position_with_all(store, monkeypatch):
    with Store(store) as opened, opened.holding(1):
        monitor, written = started(opened), noting_writes(monkeypatch)
        monitor.feed(readings(GROUPS, faulty="C")[:2], "all", 2)
        monitor.save(urgent=True)
        assert written == ["C"] and position(opened) is None
        assert {event.valve for event in stored_events(store)} == {"C-FV-101"}
        monitor.save()
        assert written == ["C", "A", "B"] and position(opened) == 2


def scored(store, parts, identity):
    """Go on from the saved position, and save after each part."""
    with Store(store) as opened, opened.holding(identity):
        monitor = started(opened, identity)
        for number in range(position(opened) or 0, len(parts)):
            monitor.feed([parts[number]], "all", number + 1)
            monitor.save()


@pytest.mark.parametrize("writes", [7, 8, 9, 13, 23, 26])
def test_a_crash_between_blocks_loses_and_repeats_no_event(store, writes, tmp_path, monkeypatch):
    parts, unharmed = readings(GROUPS), shutil.copytree(store, tmp_path / "unharmed")
    scored(unharmed, parts, 1)
    with monkeypatch.context() as patch, pytest.raises(CrashError):
        noting_writes(patch, crash_at=writes)
        scored(store, parts, 1)
    scored(store, parts, 2)
    expected = in_order(stored_events(unharmed))
    assert sum(event.event == "raised" for event in expected) == 6
    assert stored_events(store) == expected
