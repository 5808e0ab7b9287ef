"""What commit ca67fc0 stored opens whole. Only what a user could do is done to it."""

import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from tests.released import SECOND, as_lines
from valvewatch.cli import main

ALARMS = SECOND.alarms
SOUTH = ("FV-105", "FV-106", "FV-107")
ONCE_FITTED = ("21-PV-104", *SOUTH, "FV-111", "LV-102", "P-1", "TV-110", "TV-113", "XV-109")
REVISED = ("FV-101", "FV-103", "FV-112")


@pytest.fixture
def store(stored_by):
    return stored_by(SECOND)


def at(day, hour):
    return datetime(2025, 1, day, hour, tzinfo=UTC)


def alarms_of(store):
    return {one.alarm: one for one in valvewatch.list_alarms(store, closed=True)}


def raised(events):
    return [event for event in events if event.event == "raised"]


def test_every_name_and_model_version_is_there(store):
    listed = valvewatch.list_models(store, all_versions=True)
    assert {(one.valve, one.version, one.in_use) for one in listed} == {
        ("FV-199", None, False),
        *((valve, 1, True) for valve in ONCE_FITTED),
        *((valve, version, version == 2) for valve in REVISED for version in (1, 2)),
    }
    models = {one.valve: one for one in listed if one.in_use}
    assert {one.baseline for one in models.values()} == {1}
    assert models["FV-101"].trials and ALARMS["FV-103"] in models["FV-103"].reason

    valves = {one.valve: one for one in valvewatch.list_valves(store)}
    assert valves["21-PV-104"].former_names == ("PV-104",)
    reflux = valves["FV-101"]
    assert (reflux.description, reflux.area, reflux.criticality) == (
        "Reflux to T-1",
        "North",
        "high",
    )
    assert tuple(name for name, one in valves.items() if one.group == "south") == SOUTH
    assert valves["LV-102"].tags.keys() == {"command", "pv", "setpoint", "mode"}
    assert [valvewatch.rollback(valve, store).version for valve in REVISED] == [1, 1, 1]


def test_every_alarm_verdict_and_shelf_is_there(store):
    alarms = alarms_of(store)
    assert {one.valve: (one.alarm, one.kind, one.state) for one in alarms.values()} == {
        "FV-101": (ALARMS["FV-101"], "failure", "acknowledged"),
        "FV-103": (ALARMS["FV-103"], "failure", "closed"),
        "21-PV-104": (ALARMS["21-PV-104"], "failure", "shelved"),
        "FV-111": (ALARMS["FV-111"], "data", "unacknowledged"),
        "FV-112": (ALARMS["FV-112"], "failure", "closed"),
        None: (ALARMS[None], "process", "unacknowledged"),
    }
    assert alarms[ALARMS[None]].valves == SOUTH
    verdicts = [one.verdict for one in alarms.values() if one.verdict]
    assert [(one.valve, one.verdict, one.cause, one.note, one.check) for one in verdicts] == [
        ("FV-103", "no-fault-found", None, "Stroked well", None),
        ("FV-112", "repaired", "clogging", "", "checking"),
    ]
    assert all(at(22, 21) < one.at <= at(22, 22) and not one.new_trim for one in verdicts)
    card = valvewatch.verdict_scorecard(store)
    assert (card.judged, card.confirmed, card.causes_right) == (2, 1, 1)
    assert [(one.valve, one.state, one.note) for one in valvewatch.list_suppressions(store)] == [
        ("21-PV-104", "shelved", "Known"),
        ("P-1", "out-of-service", "Spare train"),
    ]
    assert [(one.action, one.by) for one in valvewatch.list_actions(store)] == [
        ("acknowledged", "day shift"),
        ("closed", "workshop"),
        ("closed", "workshop"),
        ("shelved", "night shift"),
        ("renamed", "planning"),
        ("changed", "planning"),
        ("out-of-service", "planning"),
    ]
    [found] = valvewatch.search_history("transmitter on order", store).entries
    assert found.alarm == ALARMS["FV-101"]


def test_the_commands_read_it(store):
    def valves(*words):
        result = CliRunner().invoke(main, [*words, "--store", str(store), "--format", "jsonl"])
        assert result.exit_code == 0, result.output
        return {json.loads(line)["valve"] for line in result.stdout.splitlines()}

    assert valves("alarms", "list", "--all") == set(ALARMS)
    assert valves("models", "list") == {*ONCE_FITTED, *REVISED, "FV-199"}
    assert valves("turnaround", "--by", "12w") >= {"FV-101", "21-PV-104"}


def test_its_monitor_resumes_where_it_stopped(store, piped):
    events = piped(as_lines(SECOND.readings()), store)

    new = {event.valve: event for event in raised(events)}
    assert sorted((one.valve, one.kind) for one in raised(events)) == [
        ("FV-111", "failure"),
        ("XV-109", "failure"),
    ]
    assert new["XV-109"].time >= at(23, 10) and new["FV-111"].time >= at(23, 16)
    cleared = {event.alarm: event.time for event in events if event.event == "cleared"}
    mended = {"FV-111": at(23, 3), "FV-101": at(23, 8), None: at(23, 12)}
    assert cleared.keys() == {ALARMS[valve] for valve in mended}
    assert all(cleared[ALARMS[valve]] >= time for valve, time in mended.items())

    alarms = alarms_of(store)
    assert alarms.keys() == {*ALARMS.values(), *(event.alarm for event in new.values())}
    assert alarms[ALARMS["21-PV-104"]].state == "shelved"
    assert alarms[ALARMS["FV-112"]].verdict.check == "confirmed"
    statuses = valvewatch.fleet_status(store).valves
    assert all(one.time > at(24, 23) for one in statuses.values())
    sound = {name for name, one in statuses.items() if one.status == "healthy"}
    assert sound == {*ONCE_FITTED, *REVISED} - {"21-PV-104", "FV-111", "XV-109"}


def test_the_readings_that_were_waiting_are_scored(store, piped, tmp_path):
    readings = SECOND.readings()
    stopped = readings["time"].min()
    lines = as_lines(readings[readings["time"] < at(23, 2)])
    piped(lines, store, scores=tmp_path / "scores.jsonl")
    scores = pd.read_json(tmp_path / "scores.jsonl", lines=True)
    first = pd.to_datetime(scores["time"]).groupby(scores["valve"]).min()
    assert first["FV-111"] < stopped  # they waited for its silent position
    assert first.between(stopped - timedelta(hours=1), stopped).all()


def test_the_repair_under_check_can_still_fail(store, piped):
    readings = SECOND.readings().query("valve == 'FV-112'")
    piped(as_lines(readings.assign(flow=0.8 * readings["flow"])), store)
    assert alarms_of(store)[ALARMS["FV-112"]].verdict.check == "failed"


@pytest.mark.parametrize(
    ("undone", "share", "alarms"), [(False, 1, []), (True, 1, ["flow"]), (False, 0.85, ["flow"])]
)
def test_the_deviation_is_tolerated_and_no_more(tmp_path, undone, share, alarms):
    store, readings = SECOND.unpack(tmp_path), SECOND.readings().query("valve == 'FV-103'")
    if undone:
        valvewatch.rollback("FV-103", store)
    events = valvewatch.replay(readings.assign(flow=share * readings["flow"]), store).events
    assert [event.signal for event in raised(events) if event.kind == "failure"] == alarms


def seized(rows):
    return {"command": 100.0, "pv": rows["setpoint"] + 25}


# For each kind of relation: a valve that has it, and what a fault makes of its readings.
FAULTS = {
    "position": ("TV-110", lambda rows: {"position": rows["position"] + 10}),
    "flow, by a GP": ("FV-101", lambda rows: {"flow": 0.75 * rows["flow"]}),
    "flow, with pressures": ("FV-106", lambda rows: {"flow": 0.75 * rows["flow"]}),
    "flow, with none": ("FV-111", lambda rows: {tag: 0.5 * rows[tag] for tag in ("flow", "pv")}),
    "seat": ("XV-109", lambda rows: {"flow": rows["flow"].clip(0.3 * rows["flow"].max())}),
    "on/off": ("XV-109", lambda rows: {"position": 50.0}),
    "loop": ("LV-102", seized),
    "response": ("TV-113", lambda rows: {"command": 1.6 * rows["command"]}),
    "idle": ("TV-113", lambda rows: {"pv": rows["pv"] + 3 * (rows["command"] == 0)}),
    "signal": ("P-1", lambda rows: {"bearing": rows["bearing"] + 20}),
}
# When each valve is sound, in the readings that came next.
SOUND = {"FV-111": (at(23, 4), at(23, 16)), "XV-109": (at(23, 0), at(23, 10))}


@pytest.mark.parametrize("relation", FAULTS)
def test_each_kind_of_relation_still_tells_a_fault_from_none(tmp_path, relation):
    store, (valve, fault) = SECOND.unpack(tmp_path), FAULTS[relation]
    readings = SECOND.readings().query("valve == @valve")
    sound = readings[readings["time"].between(*SOUND.get(valve, (at(23, 13), at(25, 0))))]

    def alarms(rows):
        return [one for one in valvewatch.replay(rows, store).events if one.kind != "data"]

    assert alarms(sound) == []
    assert alarms(sound.assign(**fault(sound)))
