"""Trips, hours of work, seasons, retuning and valves that are normally shut."""

from datetime import timedelta

import pandas as pd
import pytest

import valvewatch
from sim.kinds import KINDS

HOUR = timedelta(hours=1)


def simulate(**settings):
    common = {"valves": 4, "loops": "flow,level,pressure,temperature", "period": "1min"}
    run = valvewatch.simulate(**common | {"nuisances": "none", "all_tags": True} | settings)
    frame = run.table().to_pandas().astype({"valve": str})
    return run, frame.pivot(index="time", columns="valve")


def listed(run, times, early=0 * HOUR):
    """Whether the truth has an event for each valve at each time, if each ended `early`."""
    found = pd.DataFrame(False, times, list(run.valves))
    for row in run.truth:
        end = row["end"] if row["end"] == run.end else row["end"] - early
        found.loc[(times >= row["start"]) & (times <= end), row["valve"]] = True
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_trip_does_something_different_to_each_loop_of_its_unit_alone(seed):
    run, readings = simulate(valves=5, duration="12h", faults="LV-102,trip,1h,end=9h", seed=seed)
    before, down = readings.iloc[59], readings.iloc[7 * 60]
    assert down.running[list(run.valves)].tolist() == [0, 0, 0, 0, 1]
    assert [(row["valve"], row["kind"]) for row in run.truth] == [
        (valve, "process") for valve in list(run.valves)[:4]
    ]

    def action(valve):
        command, position = down.command[valve], down.position[valve]
        if abs(command - position) > 20:
            assert command == pytest.approx(before.command[valve], abs=1)
            return "interlock"
        if not down["mode"][valve]:
            return "manual"
        assert abs(command - before.command[valve]) > 20
        return "limit" if readings.command[valve].iloc[60] in (0, 100) else "wind-up"

    assert sorted(map(action, list(run.valves)[:4])) == ["interlock", "limit", "manual", "wind-up"]


def test_every_kind_of_loop_is_back_at_work_after_a_trip():
    trips = [
        f"{valve},trip,1h,end=5h" for valve in ("FV-101", "FV-105", "TV-109", "TV-113", "LC-117")
    ]
    settings = {"valves": 18, "loops": list(KINDS), "duration": "12h", "period": "5min"}
    sound, tripped = simulate(**settings)[1], simulate(**settings, faults=trips)[1]
    assert not tripped.running.iloc[30].any()
    assert abs(tripped.command - sound.command).iloc[-24:].median().max() < 1


def test_a_partial_trip_only_slows_the_unit():
    readings = simulate(valves=1, duration="2h", faults="FV-101,trip,1h,size=40")[1]
    flow = readings.flow["FV-101"]
    assert flow.iloc[70:].mean() / flow.iloc[:60].mean() == pytest.approx(0.74, abs=0.01)
    assert readings.running.all(axis=None)


@pytest.mark.parametrize(
    ("operations", "days", "least", "most"),
    [("trips", 60, 0.002, 0.04), ("nights", 3, 0.33, 0.55), ("weekends", 14, 0.33, 0.37)],
)
def test_a_unit_is_down_when_the_truth_says(operations, days, least, most):
    run, readings = simulate(valves=2, days=days, period="10min", operations=operations)
    down = readings.running == 0
    assert (down == listed(run, down.index, early=HOUR)).all(axis=None)
    assert least < down.mean(axis=None) < most
    assert readings.flow[down].median().max() == 0
    assert {row["kind"] for row in run.truth} == {"process"}


def test_a_weekend_is_saturday_and_sunday():
    running = simulate(valves=1, days=7, period="1h", operations="weekends")[1].running["FV-101"]
    assert running.groupby(running.index.day_of_week).max().tolist() == [1, 1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("start", "season", "shut", "working"),
    [("2025-01-10", "winter", "TV-102", "TV-101"), ("2025-07-10", "summer", "TV-101", "TV-102")],
)
def test_a_season_shuts_one_valve_of_a_pair_with_the_pv_at_its_setpoint(
    start, season, shut, working
):
    run, readings = simulate(
        valves=2, loops="split-range", start=start, days=7, period="1h", operations="seasons"
    )
    assert readings.position[shut].max() < 0.5 < 5 < readings.position[working].min()
    assert abs(readings.pv - readings.setpoint).max(axis=None) < 1
    assert {(row["cause"], row["kind"]) for row in run.truth} == {(season, "process")}


def test_production_is_higher_in_summer():
    winter, summer = (
        simulate(valves=1, start=start, duration="1h", operations="seasons")[1].flow.mean(axis=None)
        for start in ("2025-01-20", "2025-07-21")
    )
    assert summer / winter == pytest.approx(1.08 / 0.92, abs=0.01)


def test_a_retuned_loop_works_harder_at_the_same_opening():
    usual, retuned = (
        simulate(valves=1, loops="level", days=1, faults=faults)[1].command["LV-101"]
        for faults in ((), "LV-101,retune,0,size=100")
    )
    assert retuned.diff().std() / usual.diff().std() == pytest.approx(2, rel=0.2)
    assert retuned.mean() == pytest.approx(usual.mean(), abs=0.2)


def test_a_relief_valve_is_shut_but_for_the_lifts_in_the_truth():
    run, readings = simulate(valves=3, loops="relief", days=8, faults="PV-101,lift,1h,end=3h")
    lifted = listed(run, readings.index, early=-HOUR / 6)
    assert readings.command[~lifted].max(axis=None) == 0
    assert (readings.pv < 0.95 * readings.setpoint)[~lifted].all(axis=None)
    assert {row["valve"] for row in run.truth} == set(run.valves)
    for row in run.truth:
        own = readings.loc[row["start"] : row["end"]].xs(row["valve"], axis=1, level="valve")
        assert own.command.median() > 5
        assert (own.pv / own.setpoint).median() == pytest.approx(1, abs=0.02)


def test_a_relief_valve_leaks_while_shut():
    sound, leaking = (
        simulate(valves=1, loops="relief", days=1, faults=faults)[1].droplevel(1, axis=1).median()
        for faults in ((), "PV-101,leak,0")
    )
    assert sound.flow == leaking.command == 0 < leaking.flow
    assert 0.88 < leaking.pv / sound.pv < 0.96
