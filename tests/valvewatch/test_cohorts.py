"""Valves that witness each other give the same events, however their readings come."""

import itertools
import logging
import shutil

import numpy as np
import pytest

import valvewatch
from pipeline.clock import SECOND, YEAR
from pipeline.engine.checkpoint import from_bytes, to_bytes
from tests.fleets import as_table
from tests.monitored import in_order, session_of, stored_events, upset_fleet

NOW = 60 * YEAR
ORDERS = {
    "valves shuffled within each time": lambda rows: rows.sort_values("time", kind="stable"),
    "valve after valve": lambda rows: rows.sort_values(["valve", "time"], ascending=[False, True]),
    "no order": lambda rows: rows,
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("memory", [3000, 10**6])
def test_replay_of_files_in_any_order(order, memory, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    fleet = upset_fleet()
    for limit in (
        "method.signals.spill.RUN",
        "engine.driver.sorting.RUN",
        "engine.driver.in_step.MOST_WAITING",
    ):
        monkeypatch.setattr(f"pipeline.{limit}", memory)
    rows = ORDERS[order](fleet.readings.sample(frac=1, random_state=0))
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 13)):
        rows.iloc[part].to_parquet(tmp_path / f"{number:02}.parquet", index=False)
    assert valvewatch.replay(tmp_path, fleet.store).events == fleet.events
    assert "shuffled" not in order or "sorting them" not in caplog.text


def test_replay_on_many_cores(monkeypatch):
    fleet = upset_fleet()
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr("pipeline.engine.driver.driver.PIECE", 1000)
    assert valvewatch.replay(fleet.readings, fleet.store).events == fleet.events


def test_a_valve_that_stops_does_not_make_a_sorted_file_unsorted(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    fleet = upset_fleet()
    rows = fleet.readings[(fleet.readings["valve"] != "FV-101") | (fleet.readings.index < 500)]
    expected = valvewatch.replay(rows, fleet.store).events
    monkeypatch.setattr("pipeline.engine.driver.in_step.MOST_WAITING", 3000)
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 13)):
        rows.iloc[part].to_parquet(tmp_path / f"{number:02}.parquet", index=False)
    assert valvewatch.replay(tmp_path, fleet.store).events == expected
    assert "sorting them" not in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_a_member_whose_partitions_come_by_turns_and_that_restarts(seed):
    fleet, random = upset_fleet(), np.random.default_rng(seed)
    in_use = [model.valve for model in fleet.models]
    partitions = {f"#{number}": in_use[number::2] for number in range(2)}

    def start():
        session = session_of(fleet.models)
        for partition, valves in partitions.items():
            session.assign(partition, valves)
        return session

    queues = {}
    for partition, valves in partitions.items():
        own = as_table(fleet.readings[fleet.readings["valve"].isin(valves)])
        cuts = [0, *np.sort(random.integers(len(own), size=12)), len(own)]
        queues[partition] = [own[first:last] for first, last in itertools.pairwise(cuts)]
    session = start()
    for partition in random.permutation([name for name in queues for _ in queues[name]]).tolist():
        session.feed(session.route([queues[partition].pop(0)]), NOW, partition)
        session.listened(SECOND // 10, NOW)
        if random.random() < 0.3:
            earlier, session = session, start()
            for shard in earlier.take_snapshot().shards.values():
                session.resume(from_bytes(to_bytes(*shard.checkpoints)), in_use, NOW)
            session.report_for(earlier)
    session.finish()
    assert in_order(session.take_results().events) == in_order(fleet.events)


def test_retraining_does_not_blame_a_valve_for_what_its_group_shares(tmp_path):
    fleet = upset_fleet()
    store, rows = shutil.copytree(fleet.store, tmp_path / "store"), fleet.readings
    group = [model.valve for model in fleet.models if model.layout.group]
    decisions = valvewatch.retrain(rows[rows["time"] < "2025-01-09T20:00Z"], store)
    assert [one.valve for one in decisions if "the plant has moved" in one.reason] == group
    assert not any(one.inspect for one in decisions)
    assert not any(one.advice for one in valvewatch.list_models(store))
    clogged = {one.valve for one in fleet.events if one.kind == "failure"}
    assert {one.valve for one in valvewatch.retrain(rows, store) if one.inspect} == clogged


def test_lacking_its_neighbours_is_no_reason_to_inspect_a_valve_or_to_refuse_a_fit(tmp_path):
    fleet = upset_fleet()
    store, rows = shutil.copytree(fleet.store, tmp_path / "store"), fleet.readings
    rows = rows[rows["time"] < "2025-01-09T20:00Z"]
    valve = next(model.valve for model in fleet.models if model.layout.group)
    decisions = valvewatch.retrain(rows[rows["valve"] == valve], store)
    assert [one.valve for one in decisions if "the plant has moved" in one.reason] == [valve]
    assert not any(one.inspect for one in decisions)
    assert not any(one.advice for one in valvewatch.list_models(store))
    assert [one.version for one in valvewatch.fit(rows[rows["valve"] == valve], store)] == [2]


def test_a_process_alarm_is_no_reason_to_inspect_a_valve(tmp_path, monkeypatch):
    fleet = upset_fleet()
    store, rows = shutil.copytree(fleet.store, tmp_path / "store"), fleet.readings
    rows = rows[rows["time"] < "2025-01-09T20:00Z"]
    assert {one.kind for one in monitored(rows, store, monkeypatch)} == {"process"}
    assert not any(one.advice for one in valvewatch.list_models(store))
    assert not any(one.inspect for one in valvewatch.retrain(rows, store))


def test_a_repair_ends_the_advice_to_inspect(tmp_path, monkeypatch):
    store = shutil.copytree(upset_fleet().store, tmp_path / "store")
    monitored(upset_fleet().readings, store, monkeypatch)
    assert "inspect" in valvewatch.show_model("LV-102", store).advice
    [alarm] = valvewatch.list_alarms(store, valve="LV-102", kind="failure")
    valvewatch.close_alarm(alarm.alarm, "repaired", store, by="workshop")
    assert valvewatch.show_model("LV-102", store).advice is None


def monitored(rows, store, monkeypatch, **options):
    rows.to_json(piped := store.with_name("piped"), orient="records", lines=True, date_format="iso")
    with piped.open() as file:
        monkeypatch.setattr("sys.stdin", file)
        return list(valvewatch.monitor("-", store, **options))


def test_a_shared_alarm_outlasts_a_restart_of_the_monitor(tmp_path, monkeypatch):
    fleet = upset_fleet()
    store, rows = shutil.copytree(fleet.store, tmp_path / "store"), fleet.readings
    for _, some in rows.groupby(rows["time"].dt.floor("11h")):
        monitored(some, store, monkeypatch)
    assert stored_events(store) == in_order(fleet.events)


def test_a_group_that_is_split_has_a_shared_alarm_only_where_two_are_together(
    tmp_path, monkeypatch
):
    fleet = upset_fleet()
    store = shutil.copytree(fleet.store, tmp_path / "store")
    first, *others = [model.valve for model in fleet.models if model.layout.group]
    together = monitored(fleet.readings, store, monkeypatch, valves=others)
    assert together[0].valves == tuple(others)
    alone = monitored(fleet.readings, store, monkeypatch, valves=[first])
    assert [one.kind for one in alone if one.event == "raised"] == ["process", "failure"]
