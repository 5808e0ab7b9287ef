"""What commit 5ae6b32 stored opens whole."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields
from datetime import UTC, datetime

import msgspec
import pandas as pd
import pytest

import valvewatch
from pipeline.store.alarms import alarm_events
from pipeline.store.database import Store
from tests.released import FIRST, as_lines

ALARMS = FIRST.alarms
MONITORED = ["FV-101", "FV-105", "LV-102", "LV-106", "P-1", "PV-104"]


@pytest.fixture
def store(stored_by):
    return stored_by(FIRST)


def at(day, hour):
    return datetime(2025, 1, day, hour, tzinfo=UTC)


def test_its_models_and_their_versions_are_listed(store):
    valves = {one.valve: one for one in valvewatch.list_models(store)}
    assert [name for name, one in valves.items() if one.status == "monitored"] == MONITORED
    assert valves["FV-199"].status == "unmonitored"
    flow = next(one for one in valves["FV-101"].relations if one.signal == "flow")
    assert (flow.family, flow.new_ranges, valves["FV-101"].version) == ("gp", 1, 2)
    assert valves["FV-101"].trials
    assert (valves["FV-101"].stiction, valves["P-1"].stiction) == ("no", "unknown")
    assert {"position", "pv"} <= {one.signal for one in valves["LV-102"].relations}
    assert {one.signal for one in valves["P-1"].relations} == {"bearing", "current", "head"}
    assert valvewatch.rollback("FV-101", store).version == 1


def test_each_version_keeps_its_own_verdict_on_stiction(tmp_path):
    store, stored = FIRST.unpack(tmp_path), {}
    with closing(sqlite3.connect(store / "valvewatch.db")) as old, old:
        for valve, version, data in old.execute(
            "SELECT valve, version, model FROM models"
        ).fetchall():
            model = msgspec.msgpack.decode(data)
            if (valve, version) in (("FV-101", 1), ("LV-102", 1)):
                model["stiction"] = "yes"
            stored[valve, version] = model["stiction"]
            change = "UPDATE models SET model = ? WHERE valve = ? AND version = ?"
            old.execute(change, (msgspec.msgpack.encode(model), valve, version))
    listed = [one for one in valvewatch.list_models(store, all_versions=True) if one.version]
    assert {(one.valve, one.version): one.stiction for one in listed} == stored
    assert stored["FV-101", 2] == "no"
    assert [one.valve for one in listed if one.findings] == ["LV-102"]


def test_its_events_have_every_field_as_stored_and_as_read(store):
    names = [field.name for field in fields(valvewatch.Event)]
    alarms = valvewatch.list_alarms(store, closed=True)
    assert {tuple(vars(event)) for one in alarms for event in one.events} == {tuple(names)}
    with Store(store) as opened, opened.reading() as connection:  # what a webhook is sent
        bodies = [json.loads(row.body) for row in connection.execute(alarm_events.select())]
    assert bodies and all(list(body) == names and body["valves"] == [] for body in bodies)


def test_its_alarms_keep_their_state_and_notes(store):
    alarms = {one.alarm: one for one in valvewatch.list_alarms(store, closed=True)}
    assert {valve: alarms[alarm].state for valve, alarm in ALARMS.items()} == {
        "FV-101": "acknowledged",
        "LV-102": "unacknowledged",
        "PV-104": "shelved",
        "FV-105": "closed",
        "LV-106": "unacknowledged",
    }
    notes = [(action.by, action.note) for action in alarms[ALARMS["FV-101"]].actions]
    assert notes == [("day shift", "Transmitter on order"), ("planning", "Due on Thursday")]
    assert alarms[ALARMS["LV-106"]].latest.causes == ("supply",)
    assert list(valvewatch.fleet_status(store).out_of_service) == ["P-1"]


def test_its_monitor_resumes_and_each_standing_alarm_keeps_its_id(store, piped):
    lines = as_lines(FIRST.readings())
    events = [event for event in piped(lines, store) if event.event != "updated"]
    assert [(event.valve, event.kind, event.event) for event in events] == [
        ("LV-102", "data", "cleared"),
        ("FV-101", "failure", "cleared"),
        ("FV-105", "failure", "raised"),
    ]
    back, repaired, failed = events
    assert back.alarm == ALARMS["LV-102"] and at(23, 3) < back.time < at(23, 6)
    assert repaired.alarm == ALARMS["FV-101"] and repaired.time > at(23, 12)
    assert at(24, 0) < failed.time < at(24, 8) and failed.signal == "position"

    alarms = {one.alarm: one for one in valvewatch.list_alarms(store, closed=True)}
    assert alarms.keys() == {*ALARMS.values(), failed.alarm}
    assert "Due on Thursday" in [action.note for action in alarms[repaired.alarm].actions]
    assert alarms[ALARMS["PV-104"]].state == "shelved"
    assert alarms[ALARMS["LV-106"]].cleared is None


def test_a_standing_alarm_keeps_the_cause_that_was_right(tmp_path, piped):
    events = piped(as_lines(FIRST.readings().query("valve == 'FV-101'")), FIRST.unpack(tmp_path))
    assert {event.causes[0] for event in events if event.valve == "FV-101"} == {"flow-sensor"}


def test_its_models_score_its_archive_and_what_follows(tmp_path):
    store = FIRST.unpack(tmp_path)
    result = valvewatch.replay([tmp_path / "archive", FIRST.after], store)
    raised = [e for e in result.events if e.event == "raised" and e.kind != "data"]
    assert sorted((event.valve, event.signal) for event in raised) == [
        ("FV-101", "flow"),
        ("FV-105", "position"),
        ("FV-105", "position"),
        ("LV-106", "inlet_pressure"),
        ("PV-104", "position"),
    ]
    shares = {valve.valve: valve.shares for valve in result.valves}
    # Its low supply becomes how the plant runs, in a range that its model has not seen.
    shares["LV-106"]["healthy"] += shares["LV-106"]["out-of-range"]
    assert all(shares[valve]["healthy"] + shares[valve]["alarm"] > 0.8 for valve in MONITORED)


def test_its_learned_range_still_narrows_the_band(tmp_path):
    def band():
        valvewatch.replay(FIRST.after, store, scores=tmp_path / "scores.parquet")
        scores = pd.read_parquet(tmp_path / "scores.parquet")
        flow = scores.query("valve == 'FV-101' and signal == 'flow'")[-500:]
        assert (flow["measured"] / flow["expected"] - 1).abs().median() < 0.1
        return (flow["high"] - flow["low"]).median()

    store = FIRST.unpack(tmp_path)
    learned = band()
    valvewatch.rollback("FV-101", store)
    assert learned < 0.8 * band()
