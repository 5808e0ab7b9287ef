"""Retraining a four-tag loop that is predicted from the rest of the plant."""

import functools
import shutil

import pandas as pd
import pytest

import valvewatch

PLANT = {"valves": 1, "loops": "level", "period": "10min", "seed": 1}
PLANT |= {"plantwide": True, "four_tags": True, "nuisances": "daily,wander"}
FASTER = "2025-01-21,135"


@functools.cache
def run(start, days, **options):
    return valvewatch.simulate(start=start, days=days, **PLANT, **options).table().to_pandas()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    history = run("2025-01-01", 21)
    rows = [(*name.split("."), name) for name in history if name.startswith("LV-")]
    tags = pd.DataFrame(rows, columns=["valve", "role", "tag"])
    valvewatch.fit(history, folder := tmp_path_factory.mktemp("fitted"), tags=tags, model="trend")
    return folder


def capacity(readings, store):
    rows = [
        row for row in valvewatch.replay(readings, store).condition if row.quantity == "capacity"
    ]
    return pd.DataFrame(map(vars, rows)).eval("width = high - low")[["value", "width"]].median()


def fails(readings, store):
    return any(event.kind == "failure" for event in valvewatch.replay(readings, store).events)


def test_a_new_rate_widens_the_doubt_until_it_is_learned(store):
    usual, later = run("2025-02-05", 10), run("2025-02-05", 10, rates=FASTER)
    worn = run("2025-02-05", 10, rates=FASTER, faults="LV-101,clogging,0,size=25")
    before, doubted = capacity(usual, store), capacity(later, store)
    assert doubted.width > 1.5 * before.width and not fails(worn, store)
    [decision] = valvewatch.retrain(run("2025-01-22", 14, rates=FASTER), store)
    assert decision.decision == "promoted" and "new values of U1-" in decision.reason
    learned = capacity(later, store)
    assert learned.width < 1.3 * before.width and abs(learned.value) < 3
    assert fails(worn, store) and not fails(later, store)
    assert capacity(usual, store).value == pytest.approx(before.value, abs=0.1)


def test_wear_is_not_learned_in_a_known_range_nor_in_one_that_was_added(store):
    valvewatch.retrain(run("2025-01-22", 14, rates=FASTER), store)
    for options in ({}, {"rates": FASTER}):
        worn = run("2025-02-05", 10, faults="LV-101,clogging,0,size=5", **options)
        before, copy = capacity(worn, store), shutil.copytree(store, store / str(len(options)))
        valvewatch.retrain(worn, copy)
        assert capacity(worn, copy).value == pytest.approx(before.value, abs=0.5)


def test_a_new_baseline_finds_its_witnesses_again_even_after_a_short_one(store):
    trim = "LV-101,erosion,2025-01-22,size=30"
    overhaul = {"rebaseline": "LV-101", "since": "2025-01-22"}
    assert fails(run("2025-01-22", 21, faults=trim), store)
    valvewatch.retrain(run("2025-01-22", 3, faults=trim), store, **overhaul)
    assert not valvewatch.show_model("LV-101", store).views
    valvewatch.retrain(run("2025-01-22", 21, faults=trim), store, **overhaul)
    assert len(valvewatch.show_model("LV-101", store).views) > 1
    assert not fails(run("2025-02-12", 10, faults=trim), store)
    assert fails(run("2025-02-12", 10), store), "the old trim now passes too little"


def test_a_new_valve_gets_the_witnesses_that_a_fit_would_give_it(tmp_path):
    plant = valvewatch.simulate(days=21, **PLANT | {"valves": 2, "loops": "pressure,level"})
    history, tags = plant.table(), pd.DataFrame(plant.tags)
    valvewatch.fit(history, tmp_path / "old", tags=tags.query("valve == 'PV-101'"), model="trend")

    def witnesses_after(job, name, tags):
        job(history, store := shutil.copytree(tmp_path / "old", tmp_path / name), tags=tags)
        shown = valvewatch.show_model("LV-102", store)
        assert shown.advice is None
        return [view.tags for view in shown.views]

    found = witnesses_after(valvewatch.retrain, "retrained", tags)
    assert found and found == witnesses_after(valvewatch.fit, "fitted", tags)
    worn = PLANT | {"valves": 2, "loops": "pressure,level", "faults": "LV-102,clogging,0,size=30"}
    assert fails(
        valvewatch.simulate(start="2025-01-22", days=10, **worn).table(), tmp_path / "retrained"
    )
    barred = pd.concat([tags, pd.DataFrame([{"role": "ignore", "tag": found[0][0]}])])
    others = witnesses_after(valvewatch.retrain, "barred", barred)
    assert not any(found[0][0] in view for view in others)
