"""The kinds of loop, and the faults of each."""

import os
import subprocess
import sys

import numpy as np
import pytest

import valvewatch
from sim.kinds import KINDS


def run(loops, *faults, duration="12h", nuisances="setpoints,daily", **settings):
    """Each valve's readings, by the hour of the run."""
    settings = {"valves": 1, "all_tags": True} | settings
    simulation = valvewatch.simulate(
        loops=loops, faults=faults, duration=duration, nuisances=nuisances, **settings
    )
    frame = simulation.table().to_pandas()
    frame.index = (frame.time - simulation.start).dt.total_seconds() / 3600
    return [own for _, own in frame.groupby("valve", observed=True)]


@pytest.mark.parametrize("loops", sorted(KINDS.keys() - {"on-off", "on-off-switches", "relief"}))
def test_every_kind_of_loop_holds_its_setpoint_without_cycling(loops):
    for loop in run(loops, valves=8, period=30, upsets="load-steps"):
        assert abs(loop.pv / loop.setpoint - 1).median() < 0.02
        assert loop.command.between(1, 99).mean() > 0.9
        assert abs(loop.command.diff()).median() < 0.5


def test_four_tags_are_the_same_readings_with_nothing_else():
    (few,) = run("temperature", all_tags=False, four_tags=True, duration="1h")
    assert list(few) == ["time", "valve", "command", "pv", "setpoint", "mode"]
    assert few.equals(run("temperature", duration="1h")[0][list(few)])


@pytest.mark.parametrize("period", [0.5, 10])
def test_a_temperature_answers_only_after_its_dead_time(period):
    common = {"duration": "30min", "period": period, "seed": 2}
    (sound,) = run("temperature", **common)
    (blocked,) = run("temperature", "TV-101,clogging,10min,size=100", **common)
    dead_time = valvewatch.simulate(loops="temperature", seed=2)._plant.valves["dead_time"][0]
    answered = (abs(blocked.pv - sound.pv) > 0.05).idxmax() * 3600 - 600
    assert 30 < dead_time <= answered + period < dead_time + 45


def test_a_split_range_opens_one_valve_on_each_side_of_its_one_output():
    heater, cooler = run("split-range", duration="3d", period=60)
    shared = ["command", "pv", "setpoint", "mode", "context"]
    assert heater[shared].equals(cooler[shared])
    assert 0.2 < (heater.command > 50).mean() < 0.8
    assert abs(heater.position - np.clip(2 * heater.command - 100, 0, 100)).max() < 3
    assert abs(cooler.position - np.clip(100 - 2 * cooler.command, 0, 100)).max() < 3


def test_sequenced_valves_open_in_turn_and_share_their_tags():
    first, second = run("sequenced", duration="2d", period=60)
    assert first.position[second.position > 5].min() > 99
    assert second.flow[first.position < 95].max() == 0
    wide = valvewatch.simulate(valves=2, loops="sequenced", shape="wide", duration="1min")
    commands = [row for row in wide.tags if row["role"] == "command"]
    assert [(row["tag"], row["shut_at"], row["open_at"]) for row in commands] == [
        ("PV-101.command", "0", "50"),
        ("PV-101.command", "50", "100"),
    ]
    assert sorted(wide.table().column_names[1:]) == sorted({row["tag"] for row in wide.tags})


def test_a_cascade_sets_the_inner_setpoint_and_suffers_from_the_inner_valve():
    outer, inner = run("cascade", "FV-102,stuck,6h")
    assert outer.valve.iloc[0] == "LC-101"
    assert outer.position.isna().all()
    assert np.corrcoef(outer.command, inner.setpoint)[0, 1] > 0.999
    error = abs(outer.pv - outer.setpoint)
    assert error.loc[8:].mean() > 5 * error.loc[:6].mean()


def on_off(*faults, loops="on-off", **settings):
    (valve,) = run(loops, *(f"XV-101,{f}" for f in faults), duration="2d", **settings)
    return valve, valve[valve.command.rolling(12).std() == 0].groupby("command")


def test_an_on_off_valve_makes_its_switches_and_is_tight():
    valve, settled = on_off(loops="on-off-switches")
    assert valve[["position", "pv", "mode"]].isna().all(axis=None)
    assert settled[["opened", "closed"]].mean().to_numpy().tolist() == [[0, 1], [1, 0]]
    assert settled.flow.max()[0] == 0 < settled.flow.min()[100]


@pytest.mark.parametrize(
    ("fault", "positions"),
    [
        ("fails-to-open,2024-12-01", [0, 0]),
        ("fails-to-open,2024-12-01,size=30", [0, 70]),
        ("fails-to-close,2024-12-01", [100, 100]),
        ("fails-to-close,2024-12-01,size=10", [10, 100]),
    ],
)
def test_an_on_off_valve_falls_short(fault, positions):
    assert on_off(fault)[1].position.median().tolist() == pytest.approx(positions, abs=0.3)


def test_an_on_off_valve_leaks_while_shut():
    flows = on_off("leak,0")[1].flow.median()
    assert 0.1 < flows[0] / flows[100] < 0.3


def test_a_slow_stroke_spends_longer_between_the_stops():
    def travelling(*faults):
        return on_off(*faults, period=2)[0].position.between(10, 90).sum()

    assert travelling("slow-stroke,0,size=75") / travelling() == pytest.approx(4, rel=0.15)


def test_play_parts_the_flow_from_a_position_that_follows_the_command():
    (loop,) = run("flow", "FV-101,play,0,size=4", seed=2, nuisances="setpoints", duration="1d")
    assert abs(loop.position - loop.command).quantile(0.99) < 1.2
    kv = loop.flow / np.sqrt(loop.inlet_pressure - loop.outlet_pressure)
    behind = loop.position - kv * (loop.position / kv).median()  # this trim is linear
    assert np.ptp(behind.quantile([0.02, 0.98])) == pytest.approx(4, abs=0.7)


def test_the_kernels_load_with_nowhere_to_keep_them():
    # This locator serves only notebooks, so none is left, as with a read-only install and home.
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", "import sim.plant"], env=nowhere, check=True)
