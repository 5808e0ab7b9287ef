import json
from dataclasses import replace

import pytest

import valvewatch
from pipeline.errors import InputError
from pipeline.jobs.monitoring import autosave
from tests.monitored import in_order, stored_events
from tests.servers import wait_until


def has_scored(store, valve, line):
    status = valvewatch.fleet_status(store).valves.get(valve)
    return status and status.time and f"{status.time:%FT%H:%M}" >= json.loads(line)["time"][:16]


@pytest.mark.parametrize("refresh", [0, 1000], ids=["promptly", "only at the next start"])
def test_a_monitor_follows_a_rename_while_the_alarm_stands(
    plant, store, running, piped, monkeypatch, refresh
):
    monkeypatch.setattr(autosave, "REFRESH", refresh)
    cut, half = len(plant.through(plant.events[0])) + 30, len(plant.lines) // 2
    monitor = running(store, valves=["FV-101", "FV-103"])
    monitor.send(plant.lines[:cut])
    wait_until(lambda: valvewatch.list_alarms(store))
    valvewatch.rename_valve("FV-101", "ZV-9", store)  # which also changes the valves' order
    monitor.send(plant.lines[cut : cut + 30])
    wait_until(lambda: has_scored(store, "ZV-9", plant.lines[cut + 12]))
    if refresh:
        monitor.stop()
    else:
        monitor.send(plant.lines[cut + 30 : half])
        wait_until(lambda: has_scored(store, "ZV-9", plant.lines[half - 30]))
        monitor.stop()
    assert not monitor.error
    piped([line.replace(b"FV-101", b"ZV-9") for line in plant.lines], store)
    expected = [replace(e, valve="ZV-9") if e.valve == "FV-101" else e for e in plant.events]
    # Two valves have no neighbours to wait for, so they also tell the upset before the failure.
    assert [e for e in stored_events(store) if e.kind != "process"] == in_order(expected)
    assert set(valvewatch.fleet_status(store).valves) == {"ZV-9", "FV-103", "LV-102"}


def test_a_monitor_follows_a_retag_and_a_removal(plant, store, running, caplog):
    caplog.set_level("INFO")
    cut = len(plant.through(plant.events[0])) + 30
    monitor = running(store)
    monitor.send(plant.lines[:cut])
    wait_until(lambda: valvewatch.list_alarms(store))
    valvewatch.remove_valve("FV-101", store)
    valvewatch.retag_valve("FV-103", "position", "ZT-103", store)
    wait_until(lambda: "settings for FV-103" in caplog.text)
    monitor.send(
        line.replace(b'"position"', b'"ZT-103"') if b"FV-103" in line else line
        for line in plant.lines[cut:]
    )
    wait_until(lambda: has_scored(store, "FV-103", plant.lines[-30]))
    monitor.stop()
    assert not monitor.error and set(valvewatch.fleet_status(store).valves) == {"FV-103", "LV-102"}
    removed, found = valvewatch.list_alarms(store, closed=True)
    assert removed.events[-1].message == "The valve was removed"
    assert (found.valve, found.latest.signal, found.kind) == ("FV-103", "position", "failure")


def test_retraining_adds_neither_a_former_name_nor_a_removed_valve(plant, store):
    valvewatch.rename_valve("FV-101", "ZV-9", store)
    valvewatch.remove_valve("FV-103", store)
    decisions = valvewatch.retrain(plant.live, store, dry_run=True)
    assert [one.valve for one in decisions] == ["LV-102", "ZV-9"]


@pytest.mark.parametrize("pattern", ["FV-101", "zv-8", "FV-1?1"])
def test_a_renamed_valve_stays_chosen_after_a_restart(plant, store, piped, pattern):
    valvewatch.rename_valve("FV-101", "ZV-8", store)
    valvewatch.rename_valve("ZV-8", "ZV-9", store)
    events = piped(plant.lines, store, valves=[pattern, "LV-102"])
    assert set(valvewatch.fleet_status(store).valves) == {"ZV-9", "LV-102"}
    assert "ZV-9" in {event.valve for event in events if event.kind == "failure"}


def test_a_name_that_was_given_again_chooses_its_new_bearer(plant, store, piped):
    for old, new in ("FV-101", "T"), ("FV-103", "FV-101"), ("T", "FV-103"):
        valvewatch.rename_valve(old, new, store)
    piped(plant.lines[:90], store, valves=["FV-101"])
    assert set(valvewatch.fleet_status(store).valves) == {"FV-101"}


def test_valves_that_differ_only_in_case_are_refused(store, tmp_path):
    table = valvewatch.simulate(valves=2, days=1, period=60).table().to_pandas()
    twins = table.assign(valve=table.valve.astype(str).replace("LV-102", "fv-101"))
    lone = twins[twins.valve == "fv-101"]
    for job in (
        lambda: valvewatch.inspect(twins),
        lambda: valvewatch.survey(twins),
        lambda: valvewatch.fit(twins, tmp_path / "new"),
        lambda: valvewatch.fit(lone, store),
        lambda: valvewatch.retrain(lone, store),
    ):
        with pytest.raises(InputError, match="'FV-101' and 'fv-101' differ only in letter case"):
            job()


def test_tags_that_differ_only_in_case_are_refused(tmp_path):
    table = valvewatch.simulate(valves=1, days=1, period=60).table().to_pandas()
    table = table[["time", "command", "flow"]].rename(columns={"command": "Q1", "flow": "q1"})
    for job in valvewatch.inspect, lambda table: valvewatch.fit(table, tmp_path / "new"):
        with pytest.raises(InputError, match="the tags 'Q1' and 'q1' differ only in letter case"):
            job(table)


def test_a_valve_renamed_to_another_case_is_still_one(plant, store):
    valvewatch.rename_valve("FV-101", "fv-101", store)
    decisions = valvewatch.retrain(plant.live, store, dry_run=True)
    assert {one.valve for one in decisions} == {"fv-101", "FV-103", "LV-102"}
