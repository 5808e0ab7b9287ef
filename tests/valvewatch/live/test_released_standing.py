"""Each kind of alarm that stood under commit ca67fc0 goes on, as one alarm, until it is mended."""

import io
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

import valvewatch
from tests.released import STANDING, as_lines

MENDED = datetime(2025, 1, 24, 12, tzinfo=UTC)


def test_each_alarm_stands_until_its_fault_is_mended_and_is_not_raised_again(stored_by, piped):
    events = piped(as_lines(STANDING.readings()), stored_by(STANDING))
    assert not [event for event in events if event.event == "raised"]
    cleared = {event.valve: event for event in events if event.event == "cleared"}
    assert cleared.keys() | {"LV-103"} == STANDING.alarms.keys()  # that one has a test of its own
    assert all(event.alarm == STANDING.alarms[valve] for valve, event in cleared.items())
    assert all(event.time > MENDED for event in cleared.values())


def test_a_loop_that_no_longer_sticks_clears(tmp_path, piped):
    readings = STANDING.readings().query("valve == 'LV-103'")
    events = piped(as_lines(readings), STANDING.unpack(tmp_path))
    assert STANDING.alarms["LV-103"] in [one.alarm for one in events if one.event == "cleared"]


def test_an_alarm_that_clears_at_once_still_names_its_causes(tmp_path, piped):
    store, readings = STANDING.unpack(tmp_path), STANDING.readings().query("valve == 'FV-101'")
    readings = readings[readings["time"] < datetime(2025, 1, 24, 1, tzinfo=UTC)]
    [told] = valvewatch.list_alarms(store, valve="FV-101")[-1].events
    events = piped(as_lines(readings.assign(flow=readings["flow"] / 0.88)), store)
    [cleared] = [event for event in events if event.alarm == told.alarm]
    assert (cleared.event, cleared.seq) == ("cleared", 1)
    assert (cleared.causes, cleared.since) == (told.causes, told.since)


@pytest.mark.parametrize(("share", "check"), [(1.0, "confirmed"), (0.85, "failed")])
def test_a_repair_of_a_flow_with_no_pressures_is_judged_by_the_record(
    tmp_path, piped, share, check
):
    store, readings = STANDING.unpack(tmp_path), STANDING.readings().query("valve == 'FV-107'")
    piped(as_lines(readings.assign(flow=share * readings["flow"])), store)
    alarms = valvewatch.list_alarms(store, valve="FV-107", closed=True)
    [verdict] = [alarm.verdict for alarm in alarms if alarm.verdict]
    assert verdict.check == check and (check == "failed" or "capacity" in verdict.outcome)


def test_wear_that_only_the_slowest_mean_had_shown_is_handed_to_the_record(tmp_path, piped):
    store = STANDING.unpack(tmp_path)
    with closing(sqlite3.connect(store / "valvewatch.db")) as old, old:
        saved = dict(np.load(io.BytesIO(*old.execute("SELECT state FROM checkpoints").fetchone())))
        own = np.repeat(saved["valves"], saved["statistics.counts"]) == "FV-106"
        latches = saved["statistics"]["latch"]
        latches["statistic"][own], latches["debt"][own] = 3, 0
        np.savez(file := io.BytesIO(), **saved)
        old.execute("UPDATE checkpoints SET state = ?", [file.getvalue()])
    readings = STANDING.readings().query("valve == 'FV-106'")
    sound = readings["flow"].mask(readings["time"] < MENDED, readings["flow"] / 1.05)
    events = piped(as_lines(readings.assign(flow=sound)), store)
    [cleared] = [event for event in events if event.event == "cleared" and event.kind == "failure"]
    assert cleared.time >= datetime(2025, 1, 24, tzinfo=UTC)  # after a sound day, and no sooner
