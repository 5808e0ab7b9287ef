"""A tag whose clock is off is the feed's trouble, and a valve that is really late is not."""

import functools

import numpy as np
import pandas as pd
import pytest

from pipeline.engine.engine import Engine
from tests.benches import coming, hours_of, line, past, seized
from tests.fleets import as_table, events_of, fitted, later, plant, scores_of, story

TIMES = coming(40)
HOURS = hours_of(TIMES)


@functools.cache
def models():
    return fitted(line(past(48)))


def shifted(readings, tag, seconds, start=6, end=np.inf):
    """Stamp a tag late, and end the readings before it runs out."""
    moved = readings[tag].mask((start <= HOURS) & (end > HOURS), readings[tag].shift(seconds // 10))
    return readings.assign(**{tag: moved})[HOURS < 30]


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(120, "2 min behind"), (-120, "2 min ahead"), (3600, "60 min behind"), (-3600, "60 min ahead"),
     (7200, "2 h behind"), (19_800, "5.5 h behind"), (-28_800, "8 h ahead")],
)  # fmt: skip
@pytest.mark.parametrize("tag", ["position", "flow"])
def test_a_fixed_lag_or_lead_ends_as_one_data_alarm_that_names_it(tag, seconds, words):
    events = events_of(models(), shifted(line(TIMES), tag, seconds, start=9 * (seconds > 9000)))

    (alarm,) = [event for event in events if event.kind == "data"]
    assert alarm.signal == tag and words in alarm.message and "clock" in alarm.message
    # Until its moves have come round, such a tag looks like a fault, and a fault does not wait.
    failures = [event for event in events if event.kind == "failure"]
    assert not failures or (failures[-1].event == "cleared" and failures[-1].time <= alarm.time)
    assert not failures or "clock" in failures[-1].message


@pytest.mark.parametrize("seconds", [60, -60, 120, -300])
@pytest.mark.parametrize("tag", ["command", "position", "flow"])
def test_a_clock_that_is_minutes_off_raises_no_failure(tag, seconds):
    assert story(events_of(models(), shifted(line(TIMES), tag, seconds))) == ["data raised"]


def test_the_valve_is_not_called_healthy_until_the_clock_is_put_right():
    readings = shifted(line(TIMES), "position", 120, end=16)

    status = scores_of(models(), readings).set_index("time").status

    assert story(events_of(models(), readings)) == ["data raised", "data cleared"]
    assert set(status[TIMES[8 * 360] : TIMES[16 * 360]]) == {"bad-data"}
    assert set(status[TIMES[17 * 360] :]) == {"healthy"}


def test_a_clock_that_is_off_hides_no_later_fault():
    readings = shifted(line(TIMES, stem=seized(TIMES, 12)), "position", 120)

    events = events_of(models(), readings)

    (failure,) = [e for e in events if e.kind == "failure" and e.event != "updated"]
    assert 12 < hours_of([failure.time]) < 14


def test_an_older_failure_is_not_withdrawn():
    readings = shifted(line(TIMES, trim=0.8), "position", 300)

    assert story(events_of(models(), readings)) == ["failure raised", "data raised"]


def slow(command):
    return pd.Series(command).ewm(span=60).mean().to_numpy()


def loose(command):
    stem = [command[0]]
    for one in command[1:].tolist():
        stem.append(min(max(stem[-1], one - 1.5), one + 1.5))
    return np.array(stem)


@pytest.mark.parametrize("stem", [slow, loose])
def test_a_valve_that_is_late_by_its_own_fault_has_one_failure(stem):
    assert story(events_of(models(), line(TIMES, stem=stem))) == ["failure raised"]


@pytest.mark.parametrize("cause", ["stiction", "deadband", "tuning", "disturbance"])
def test_no_cycle_is_taken_for_a_clock(cause):
    readings = later(*(f"{model.valve},{cause},1h" for model in plant()), days=1)

    assert not [event for event in events_of(plant(), readings) if "clock" in event.message]


@pytest.mark.parametrize("seconds", [120, 3600, -28_800])
def test_a_known_lag_outlasts_the_loss_of_its_bins_as_in_a_migration(seconds):
    readings, engine = shifted(line(TIMES), "position", seconds), Engine(models())
    early = readings["time"] < TIMES[26 * 360]
    before = [e for step in engine.feed(as_table(readings[early])) for e in step.events]
    np.asarray(engine.skews.state)["scales"] = 0
    after = [e for step in engine.feed(as_table(readings[~early])) for e in step.events]
    assert "data raised" in story(before) and not after


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_flow_in_any_unit_fits_the_bins(unit):
    def scaled(readings):
        return readings.assign(flow=unit * readings["flow"])

    events = events_of(fitted(scaled(line(past(48)))), scaled(shifted(line(TIMES), "flow", 120)))
    assert story(events) == ["data raised"] and "2 min behind" in events[0].message
