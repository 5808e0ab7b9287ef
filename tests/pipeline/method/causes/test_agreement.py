"""Whatever the loop and the fault, an event's cause, size, category and values tell one story."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import valvewatch
from connectors.files import Files, ReadOptions
from pipeline.jobs.training.fleet import histories
from pipeline.jobs.training.fleetwide import as_fleet
from pipeline.jobs.training.valve import fit_valve
from tests.fleets import LATER, events_of, fitted, loop
from tests.pipeline.method.causes.agreement import contradictions, percent
from valvewatch.api.inputs import tag_uses

PRESSURES = "inlet_pressure,outlet_pressure"
PLANTS = {
    "all tags": {"all_tags": True},
    "no position": {"all_tags": True, "drop": "position"},
    "position and flow": {"all_tags": True, "drop": f"command,pv,setpoint,{PRESSURES}"},
    "command and flow": {"drop": f"position,{PRESSURES}"},
    "four tags": {"four_tags": True},
    "gas": {"loops": "gas-flow,steam-pressure"},
    "on/off": {"loops": "on-off,on-off-switches"},
    "split range": {"loops": "split-range,sequenced"},
}


def failures(events):
    return [event for event in events if event.kind == "failure" and event.event != "cleared"]


def failures_under_random_faults(name, tmp_path):
    plant = {"valves": 4, "period": 30, "seed": 2} | PLANTS[name]
    path, tags = tmp_path / "history.parquet", tmp_path / "tags.csv"
    valvewatch.simulate(path, days=6, write_tags=tags, **plant)
    history = Files(path)
    valves = histories(history, tag_uses(history, tags, ReadOptions()))
    models = as_fleet([fit_valve(*valve, (), "trend") for valve in valves])
    events = []
    for turn, growth in enumerate(["0s", "1d", "0s", "2d"]):
        start = LATER + pd.Timedelta(days=4 * turn)
        faults = {"random_faults": 1, "random_growth": growth, "upsets": "all"}
        live = valvewatch.simulate(start=start, days=4, **plant, **faults)
        events += failures(events_of(models, live.table()))
    return events


@pytest.mark.parametrize("name", PLANTS)
def test_events_agree_with_their_own_evidence(name, tmp_path):
    events = failures_under_random_faults(name, tmp_path)
    assert any(event.causes for event in events)
    assert [(event, found) for event in events if (found := list(contradictions(event)))] == []


def test_a_flow_where_none_is_expected_is_shown_as_measured(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.method.models.pressures.LIQUID_CHOKES", [0.45])
    events = failures_under_random_faults("all tags", tmp_path)
    unexpected = [one for one in events if one.quantity == "capacity" and one.expected == 0]
    assert unexpected and all(one.measured > 50 and "above" in one.message for one in unexpected)


def wandering(seed, days, start):
    """A coil valve every 15 min, with a position and a flow, on a header that swings by a fifth."""
    random, rows = np.random.default_rng(seed), 96 * days
    position = np.clip(45 + 40 * np.sin(np.arange(rows) / 15.3) + random.normal(0, 8, rows), 3, 100)
    header = 1 + np.convolve(random.normal(0, 0.07, rows), np.ones(8), "same")
    time = pd.date_range(start, periods=rows, freq="15min")
    flow = np.maximum(position - 15, 0) * header + random.uniform(0, 0.2, rows)
    return pd.DataFrame({"time": time, "position": position, "flow": flow})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("share", "added", "causes", "size"),
    [(0.5, 0, {"clogging"}, 50), (0, 0, {"clogging"}, 100), (1, 16, {"leak", "erosion"}, 50)],
)
def test_a_lasting_offset_is_sized_by_the_mean_flows(seed, share, added, causes, size):
    models = fitted(wandering(seed, 21, "2025-01-01T00:00Z"))
    live = wandering(seed + 10, 12, "2025-01-22T00:00Z")
    live.loc[192:, "flow"] = live.flow * share + added
    events = failures(events_of(models, live))
    assert percent(events[-1].size) == pytest.approx(size, abs=15)
    for event in events:
        assert event.causes[0] in causes
        assert event.confidence != "high"
        assert not list(contradictions(event))


def test_a_flow_that_leaps_under_a_still_command_is_not_friction():
    models = fitted(loop().drop(columns="position"))
    live = loop(6000, 1, LATER).drop(columns="position")
    live["command"] = 50 + (live.command - 50) / 20
    live["flow"] = 2 * live.command + np.random.default_rng(0).normal(0, 0.5, len(live))
    live.loc[1000:, "flow"] += 5 * np.sign(np.sin(np.arange(5000) / 6))
    events = failures(events_of(models, live))
    assert events
    assert not {"stuck", "stiction", "deadband"} & {e.causes[0] for e in events if e.causes}


def test_a_spike_does_not_free_a_seized_stem():
    live = loop(9000, 1, LATER)
    live.loc[500:, "command"] = np.minimum(50 + np.arange(8500) / 10, 100)
    live.loc[500:, "position"] = 50 + np.random.default_rng(1).normal(0, 0.1, 8500)
    live["flow"] = 100 + np.random.default_rng(0).normal(0, 0.5, len(live))
    live.loc[2000:2007, "position"] += 25
    last = failures(events_of(fitted(loop()), live))[-1]
    assert (last.causes[0], last.category) == ("stuck", "failure")


def test_a_stem_that_strays_far_is_a_failure():
    live = loop(3000, 1, LATER)
    live.loc[1000:, "command"] += 30 * np.sin(np.arange(2000) / 10)
    live.loc[1000:, "position"] = live.command.where(live.index % 25 == 0).ffill()
    live["flow"] = 2 * live.position
    events = failures(events_of(fitted(loop()), live))
    assert events[-1].category == "failure"
    assert not any(found for event in events for found in contradictions(event))


@pytest.mark.parametrize(
    "change",
    [
        {"causes": ("leak",)},
        {"causes": ("supply",)},
        {"size": "passes 47% less than at baseline at the same opening"},
        {"category": "maintenance-required"},
        {"message": "Flow is 20 above what the opening should pass"},
    ],
)
def test_the_reader_finds_each_kind_of_contradiction(fleet, change):
    _, valves = fleet.failures("clogging,1h,size=25", days=0.1)
    assert not list(contradictions(valves[0][-1]))
    assert list(contradictions(replace(valves[0][-1], **change)))
