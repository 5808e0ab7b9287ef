"""What raises an alarm, and what must not."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import valvewatch
from tests.fleets import (
    HOUR,
    LATER,
    alarms_of,
    events_of,
    fitted,
    later,
    loop,
    plant,
    scores_of,
    story,
)

CAUSES = ["stuck", "stiction", "deadband", "actuator", "leak", "erosion", "clogging", "supply"]
CAUSES += ["position-sensor", "flow-sensor", "pressure-sensor"]


@functools.cache
def plain(*roles):
    return fitted(loop()[["time", *(roles or ("command", "position", "flow"))]])


def live(rows=3000):
    return loop(rows, seed=1, start=LATER)


def steps(alarms):
    return [alarm.event for alarm in alarms]


@pytest.mark.parametrize("cause", CAUSES)
def test_an_abrupt_fault_gives_one_alarm_which_clears_after_the_repair(cause):
    readings = later(f"FV-101,{cause},6h,end=18h", days=3)

    raised, cleared = alarms_of(plant(), readings, "process" if cause == "supply" else "failure")

    assert (raised.valve, raised.alarm) == ("FV-101", cleared.alarm)
    assert LATER + 6 * HOUR <= raised.time < LATER + 12 * HOUR
    # A supply that the loop rides out, once it has opened further, is no longer news.
    assert cleared.time > LATER + 18 * HOUR or "settled" in cleared.message


@pytest.mark.parametrize("cause", ["erosion", "stiction", "actuator"])
def test_slow_wear_gives_one_early_alarm_that_outlasts_every_nuisance(cause):
    wear = later(f"FV-103,{cause},1d,grow=10d", days=20, nuisances="all")

    (raised,) = [alarm for alarm in alarms_of(plant(), wear) if alarm.valve == "FV-103"]

    assert LATER + 24 * HOUR < raised.time < LATER + 5 * 24 * HOUR


@pytest.mark.parametrize("drop", [(), ("running", "mode")])
def test_healthy_valves_raise_nothing_through_every_nuisance(drop):
    readings = later(days=40, nuisances="all", drop=drop)

    said = story(events_of(plant(drop), readings))

    assert "failure raised" not in said
    assert said.count("data raised") < 6 * 160 / 365  # under 6 in a year of one valve
    shares = scores_of(plant(drop), readings).status.value_counts(normalize=True)
    assert drop or shares["off"] > 0.002  # shut valves under a live pump are no evidence of that
    assert shares["healthy"] > 0.9


@pytest.mark.parametrize("rate", [70, 125])
def test_a_new_production_rate_is_no_fault(rate):
    assert alarms_of(plant(), later(days=4, rates=f"6h,{rate}")) == []


def test_an_alarm_for_wear_stands_through_a_turndown_that_the_model_never_saw():
    wear = later("FV-101,clogging,0,grow=3d", days=10, rates=["4d,68", "8d,100"])

    assert steps(alarms_of(plant(), wear)) == ["raised"]


def test_a_jump_is_caught_on_its_fourth_sample_and_clears_promptly():
    readings = live()
    readings.loc[1000:1099, "position"] -= 8

    raised, cleared = alarms_of(plain(), readings)

    assert raised.time <= readings.time[1003]
    assert abs(raised.since - readings.time[1000]) <= pd.Timedelta(seconds=30)
    assert readings.time[1100] < cleared.time < readings.time[1250]


@pytest.mark.parametrize("tag", ["command", "position", "flow"])
def test_spikes_raise_nothing(tag):
    readings = live()
    readings.loc[[500, 1500, 1501], tag] += [40, -30, -30]

    assert alarms_of(plain(), readings) == []


def test_an_alarm_stands_through_a_shutdown_and_a_gap():
    readings = live(6000)
    readings.loc[500:, "position"] -= 5
    readings.loc[1500:3000, ["command", "position", "flow"]] = 0.0

    assert steps(alarms_of(plain(), readings.drop(range(4000, 5000)))) == ["raised"]


@pytest.mark.parametrize(("tag", "hours"), [("position", 0.1), ("flow", 36)])
def test_a_stuck_valve_that_drives_its_command_to_the_stop_is_caught(tag, hours):
    readings, rest = live(16_000)[["time", "command", tag]], 15_000
    readings.loc[1000:, tag] = readings[tag][1000] + np.random.default_rng(0).normal(0, 0.1, rest)
    readings.loc[1000:, "command"] = np.minimum(readings.command[1000] + np.arange(rest), 100)

    (raised,) = alarms_of(plain("command", tag), readings)

    assert events_of(plain("command", tag), readings)[0].time < readings.time[1036]
    assert raised.time < readings.time[1000] + hours * HOUR  # a flow alone may be the header


def test_a_flat_position_under_a_moving_command_is_a_failure_and_not_frozen_data():
    readings = live()
    readings.loc[1000:, "position"] = readings.position[1000]
    models, readings = plain("command", "position"), readings.drop(columns="flow")

    assert steps(alarms_of(models, readings)) == ["raised"]
    assert alarms_of(models, readings, "data") == []


@pytest.mark.parametrize(
    ("value", "words"),
    [(101.0, "is frozen"), (np.nan, "is silent"), (np.inf, "bad"), (-9999, "bad")],
)
def test_a_dead_tag_raises_a_data_alarm_and_is_never_healthy(value, words):
    readings = live(4000)
    readings.loc[1000:2999, "flow"] = readings.flow[999] if value == 101 else value

    raised, cleared = alarms_of(plain(), readings, "data")

    assert words in raised.message
    assert cleared.time > readings.time[3000]
    assert alarms_of(plain(), readings) == []
    scores = scores_of(plain(), readings).set_index("time")
    assert set(scores.status[readings.time[1030] : readings.time[2999]]) == {"bad-data"}


def test_a_frozen_command_is_a_data_alarm_and_no_failure():
    readings = live()
    readings.loc[1000:, "command"] = 50 + 5 * np.sin(1000 / 300)

    assert [alarm.signal for alarm in alarms_of(plain(), readings, "data")] == ["command"]
    assert alarms_of(plain(), readings) == []


def test_a_model_of_compressed_history_accepts_the_raw_feed():
    history = valvewatch.simulate(valves=4, days=3).table()
    raw = valvewatch.simulate(valves=4, start=LATER, duration="6h", nuisances="setpoints").table()

    models = fitted(history)

    assert any(tag.compressed for model in models for tag in model.layout.tags)
    assert alarms_of(models, raw) == []


def test_a_feed_that_freezes_outside_the_learned_range_is_not_taken_as_pegged():
    readings = live().drop(columns="position")
    readings.loc[1000:, ["command", "flow"]] = [67.0, 134.0]

    assert steps(alarms_of(plain("command", "flow"), readings, "data")) == ["raised"]


def test_stops_that_wind_up_in_the_history_do_not_excuse_a_stem_that_slams_shut():
    history, stop, slam = loop(), live(), live()
    history.loc[5000:5200, ["command", "position", "flow"]] = [100.0, 100.0, 0.0]
    stop.loc[1000:, ["command", "position", "flow"]] = [100.0, 100.0, 0.0]
    slam.loc[1000:, ["command", "position", "flow"]] = [100.0, 0.0, 0.0]

    models = fitted(history)

    assert alarms_of(models, stop) == []
    assert steps(alarms_of(models, slam)) == ["raised"]


def test_a_spike_does_not_hide_that_travel_runs_from_0_to_1():
    history, readings = (one.drop(columns="flow") for one in (loop(), live()))
    readings.loc[1000:, "position"] -= 5
    history.loc[77, ["command", "position"]] = 120.0
    for one in (history, readings):
        one[["command", "position"]] /= 100

    assert steps(alarms_of(fitted(history), readings)) == ["raised"]


def test_a_long_spell_in_manual_is_not_learned_as_automatic():
    history = loop().assign(mode=1.0)
    history.loc[:5000, ["mode", "command"]] = [0.0, 50.0]

    assert fitted(history)[0].layout.auto == (1.0,)


def test_an_outage_of_compressed_tags_is_a_data_alarm_and_is_not_filled_in():
    history, readings = loop(), live(6000)
    rng = np.random.default_rng(0)
    for one in (history, readings):
        for tag in ("command", "position", "flow"):
            one.loc[rng.random(len(one)) < 0.8, tag] = np.nan
    models, readings = fitted(history), readings.drop(range(1000, 2800))

    assert steps(alarms_of(models, readings, "data")) == ["raised", "cleared"]
    assert alarms_of(models, readings) == []


def slow_position(readings):
    readings.loc[readings.index % 6 > 0, "position"] = np.nan


def stored_on_change(readings):
    for tag in ("command", "position", "flow"):
        last, values = np.inf, readings[tag].to_numpy(copy=True)
        for row, value in enumerate(values):
            last, values[row] = (value, value) if abs(value - last) > 1 else (last, np.nan)
        readings[tag] = values


def dead_position(readings):
    readings["position"] = 0.0


@pytest.mark.parametrize("store", [slow_position, stored_on_change, dead_position])
def test_a_step_of_the_command_is_no_fault_however_the_tags_are_stored(store):
    history, readings = loop(), live()
    readings.loc[1001:, ["command", "position", "flow"]] += [15, 15, 30]
    store(history)
    store(readings)

    assert alarms_of(fitted(history), readings) == []


def test_a_higher_rate_of_false_alarms_narrows_the_bounds_without_refitting():
    rates = ("1/year", "4/year", "1/week", "1/hour")
    flows = [replace(plant()[0], false_alarms=rate).watched()[1].limits[:4] for rate in rates]
    flows = np.array(flows)[:, np.isfinite(flows[0])]

    assert flows.shape[1] > 1 and (np.diff(flows, axis=0) < 0).all()


def level_loop(rows, seed, start):
    readings = loop(rows, seed, start).drop(columns=["position", "flow"])
    readings["setpoint"] = 50.0
    readings["pv"] = 50 + np.random.default_rng(seed + 9).normal(0, 0.3, rows)
    return readings


def test_a_held_pv_may_follow_its_setpoint_but_not_leave_it_suddenly():
    models = fitted(level_loop(20_000, 0, LATER - 100 * HOUR))
    moved, lost = level_loop(3000, 1, LATER), level_loop(3000, 1, LATER)
    moved.loc[1000:, "setpoint"] += 15
    moved.loc[1000:, "pv"] += 15 * (1 - np.exp(-np.arange(2000) / 20))
    lost.loc[1000:, "pv"] += 15 * (1 - np.exp(-np.arange(2000) / 20))

    assert events_of(models, moved) == []
    assert steps(alarms_of(models, lost, "process"))[0] == "raised"
    assert alarms_of(models, lost) == []
