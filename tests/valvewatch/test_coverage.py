"""A replay says truly how much of its time each valve was judged."""

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from tests.monitored import FAULTS, PLANT, plant
from valvewatch.cli import main

START = pd.Timestamp("2025-01-03", tz="UTC")


def readings(**options):
    run = valvewatch.simulate(start=START, duration="10h", faults=FAULTS[1], **PLANT | options)
    frame = run.table().to_pandas()
    return frame, (frame["time"] - START) / pd.Timedelta("1h")


def coverage(frame):
    return {valve.valve: valve for valve in valvewatch.replay(frame, plant().store).valves}


@pytest.mark.parametrize("first", [0, 4, 9])
def test_an_hour_of_readings_in_ten_is_a_tenth_wherever_it_lies(first):
    frame, hours = readings()
    valves = coverage(frame[(frame["valve"] != "LV-102") | hours.between(first, first + 1)])
    assert 0.08 < valves["LV-102"].judged <= 0.101 and valves["FV-101"].judged > 0.98
    # The last few samples before a gap may still wait for a compressed tag.
    assert 0.899 < valves["LV-102"].shares["bad-data"] < 0.905
    assert valves["LV-102"].stopped == (first < 9) and not valves["FV-101"].stopped


@pytest.mark.parametrize("whole", [True, False])
def test_one_row_dated_hours_past_the_end_lowers_no_share(whole):
    frame, _ = readings()
    stray = frame[frame["valve"] == "FV-101"].tail(1)
    stray = stray.assign(time=stray["time"] + pd.Timedelta("12h"))
    valves = coverage(pd.concat([frame, stray if whole else stray[["time", "valve", "flow"]]]))
    assert valves["LV-102"].judged > 0.98 and not valves["LV-102"].stopped


def test_readings_that_stop_in_an_alarm_or_a_shutdown_say_so(tmp_path):
    frame, hours = readings()
    frame.loc[(frame["valve"] == "LV-102") & (hours > 4), ["running", "flow"]] = 0
    frame[(frame["valve"] == "FV-101") | (hours < 5)].to_parquet(log := tmp_path / "log.parquet")
    ends = {name: (one.status, one.stopped) for name, one in coverage(log).items()}
    assert ends == {
        "FV-101": ("healthy", False),
        "FV-103": ("alarm", True),
        "LV-102": ("off", True),
    }
    table = CliRunner().invoke(main, ["replay", str(log), "--store", str(plant().store)]).stdout
    assert "alarm; no readings after 2025-01-03T04:59Z" in table


@pytest.mark.parametrize("shape", ["by-valve", "wide", "long"])
def test_valves_with_no_model_are_unmonitored(shape):
    valves = coverage(readings(valves=5, shape=shape)[0])
    unmonitored = [name for name, one in valves.items() if one.status == "unmonitored"]
    assert unmonitored == ["FV-105", "PV-104"] and len(valves) == 5
