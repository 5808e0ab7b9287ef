import re
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from pipeline.engine.engine import Engine

FAULTS = [
    "FV-101,stuck,3h",
    "LV-102,deadband,2h",
    "FV-103,actuator,1h,end=4h",
    "FV-103,clogging,14h",
    "PV-104,position-sensor,1h,grow=2d",
]


def events_of(engine, tables):
    events = [event for table in tables for step in engine.feed(table) for event in step.events]
    return sorted(events, key=lambda event: (event.valve, event.time))


@pytest.fixture(scope="module")
def readings(fleet):
    return fleet.run(FAULTS, days=1).table()


@pytest.fixture(scope="module")
def whole(fleet, readings):
    events = events_of(Engine(fleet.models), [readings])
    assert {event.event for event in events} == {"raised", "updated", "cleared"}
    return events


@pytest.mark.parametrize("seed", range(3))
def test_diagnoses_do_not_depend_on_batching(fleet, readings, whole, seed):
    cuts = np.sort(np.random.default_rng(seed).integers(len(readings), size=10 ** (seed + 1) // 2))
    tables = (readings[a:b] for a, b in pairwise([0, *cuts, len(readings)]))
    assert events_of(Engine(fleet.models), tables) == whole


def test_no_diagnosis_looks_ahead(fleet, readings, whole):
    times = readings["time"].to_pylist()
    for event in whole:
        known = readings[: np.searchsorted(times, event.time, "right")]
        assert event in events_of(Engine(fleet.models), [known])


@pytest.mark.parametrize("share", [0.1, 0.3, 0.7])
def test_the_state_carries_a_diagnosis_into_another_engine(fleet, readings, whole, share):
    cut = int(share * len(readings))
    before, after = Engine(fleet.models), Engine(fleet.models)
    events = events_of(before, [readings[:cut]])
    for (_, saved, _), (_, state, _) in zip(before.state(), after.state(), strict=True):
        state[...] = saved
    events += events_of(after, [readings[cut:]])
    assert sorted(events, key=lambda event: (event.valve, event.time)) == whole


def test_a_second_fault_has_its_own_cause_and_onset(whole):
    first, second = (e for e in whole if (e.valve, e.event) == ("FV-103", "raised"))
    assert (first.causes[0], first.since.hour) == ("actuator", 1)
    assert "clogging" in second.causes
    assert abs((second.since - first.since).total_seconds() - 13 * 3600) < 60


def changed(table, role, change):
    frame = table.to_pandas()
    frame[role] = change(frame)
    return pa.Table.from_pandas(frame, table.schema, preserve_index=False)


def test_a_position_that_stands_still_while_the_flow_obeys_is_a_dead_sensor(fleet):
    def dead(frame):
        late = frame.time > frame.time[0] + timedelta(hours=3)
        held = frame.position.mask(late).groupby(frame.valve, observed=True).ffill()
        return held + late * np.random.default_rng(0).normal(0, 0.02, len(frame))

    readings = changed(fleet.run([], days=0.5, rates="5h,80").table(), "position", dead)
    events = events_of(Engine(fleet.models), [readings])
    last = {event.valve: event.causes for event in events if event.kind == "failure"}
    assert [causes[0] for causes in last.values()] == ["position-sensor"] * len(fleet.models)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("role", ["command", "position", "flow", "inlet_pressure"])
@pytest.mark.parametrize("seed", range(3))
def test_wild_readings_give_sound_events(fleet, readings, role, seed):
    def wild(frame):
        random, values = np.random.default_rng(seed), frame[role].to_numpy(copy=True)
        for start in random.integers(len(values), size=12):
            part = values[start : start + random.integers(1, 600)]
            part *= random.choice([0, -1, 1e6, 1e30, -1e200, np.nan]) * random.uniform(
                1, 2, len(part)
            )
        return values

    events = events_of(Engine(fleet.models), [changed(readings, role, wild)])
    assert any(event.causes for event in events)
    for event in events:
        assert event.since <= event.time
        assert len(set(event.causes)) == len(event.causes) <= 3
        assert not re.search(r"\b(nan|inf)\b", event.size + event.outlook)
