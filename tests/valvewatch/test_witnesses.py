"""Wear that only the rest of the plant shows, and witnesses that are wrong."""

import functools
import itertools
import logging
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from connectors.errors import ReadError
from pipeline.clock import YEAR
from pipeline.engine.engine import Engine
from pipeline.method.witnesses.search import shortlist, steps_of
from pipeline.store import models
from pipeline.store.database import Store
from tests.fleets import as_table
from tests.monitored import session_of
from valvewatch.api.pull import _tags_in_store
from valvewatch.cli import main

PLANT = {"valves": 3, "loops": "level,pressure,temperature", "period": "10min", "seed": 1}
PLANT |= {"plantwide": True, "four_tags": True, "nuisances": "daily,wander"}
VALVES = ["LV-101", "PV-102", "TV-103"]
WORN = "LV-101,clogging,4d,size=25"


@functools.cache
def history():
    return valvewatch.simulate(days=21, **PLANT).table().to_pandas()


@functools.cache
def later(*faults):
    run = valvewatch.simulate(start="2025-01-22", days=16, faults=faults, **PLANT)
    return run.table().to_pandas()


def tags_of(readings, *more):
    names = [name for name in readings if name[1:3] == "V-"]
    rows = [(*name.split("."), name) for name in names]
    tags = pd.DataFrame([*rows, *more], columns=["valve", "role", "tag"])
    # Four tags cannot show that this valve acts in reverse.
    reverse = tags["tag"] == "TV-103.command"
    return tags.assign(shut_at=np.where(reverse, 100, np.nan), open_at=np.where(reverse, 0, np.nan))


def fit(folder, readings, *more):
    found = valvewatch.fit(readings, folder, tags=tags_of(readings, *more), model="trend")
    return {one.valve: one for one in found}


def in_use(store):
    with Store(store) as opened, opened.reading() as connection:
        return models.models_in_use(connection)


def witnesses(info):
    return {tag for view in info.views for tag in view.tags}


def judged(store, *batches):
    """Give the failures that were raised, and the rows of capacity."""
    engine = Engine(in_use(store))
    steps = [step for batch in batches for step in engine.feed(as_table(batch))]
    events = [e for step in steps for e in step.events if e.event == "raised"]
    return events, [row for step in steps for row in step.condition if row.quantity == "capacity"]


def failing(events):
    return [event.valve for event in events if event.kind == "failure"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    fit(folder := tmp_path_factory.mktemp("witnessed") / "store", history())
    return folder


@pytest.fixture
def store(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "store")


def chief(store):
    return valvewatch.show_model("LV-101", store).views[0].tags[0]


@pytest.mark.parametrize(
    ("valve", "cause", "size"),
    [("LV-101", "clogging", -25), ("PV-102", "erosion", 25), ("TV-103", "clogging", -25)],
)
def test_wear_on_a_four_tag_loop_is_caught_and_sized(fitted, valve, cause, size):
    events, rows = judged(fitted, later(f"{valve},{cause},4d,size=25"))
    assert failing(events) == [valve]
    assert [row.value for row in rows if row.valve == valve][-1] == pytest.approx(size, rel=0.5)


def test_a_sound_plant_raises_nothing_and_names_no_witness(fitted):
    events, rows = judged(fitted, later())
    assert events == []
    assert {row.valve for row in rows} == set(VALVES)
    assert {row.odd_witness for row in rows} == {None}


@pytest.mark.parametrize(
    "fault", ["drift,size=20", "drift,size=-20", "freeze", "missing", "rerange"]
)
def test_a_wrong_witness_is_named_and_neither_accuses_nor_hides(fitted, fault):
    tag = chief(fitted)
    wrong = ",".join([tag, fault.partition(",")[0], "2d", *fault.split(",")[1:]])

    events, rows = judged(fitted, later(wrong))

    assert events == []
    assert {row.odd_witness for row in rows} - {None} == {tag}
    assert failing(judged(fitted, later(wrong, WORN))[0]) == ["LV-101"]


def test_a_wrong_witness_is_named_when_there_are_only_two_views(fitted):
    third, tag = valvewatch.show_model("LV-101", fitted).views[2], chief(fitted)
    engine = Engine(in_use(fitted)[:1])
    readings = later(f"{tag},rerange,2d").drop(columns=third.tags[0])

    steps = list(engine.feed(as_table(readings)))

    assert [row.odd_witness for step in steps for row in step.condition if row.odd_witness][
        -1
    ] == tag
    assert not [event for step in steps for event in step.events]


def test_no_tag_that_follows_the_fault_is_chosen(tmp_path):
    rng, command = np.random.default_rng(0), history()["LV-101.command"]
    noise = lambda size: rng.normal(0, size, len(command))  # noqa: E731
    followers = {
        "ZT-1": command + noise(0.3),
        "REVERSED": 100 - command + noise(0.3),
        "MILLIAMPS": 4 + 0.16 * command,
        "COUNTS": 6400 + 256 * command,
        "STEM-MM": 0.38 * command + noise(0.1),
        "DIAPHRAGM-BAR": 0.4 + 0.016 * command + noise(0.005),
        "CV": 2 * 50 ** (command / 100),
    }
    found = fit(tmp_path / "store", history().assign(**followers))["LV-101"]
    assert witnesses(found)
    assert not witnesses(found) & {*followers, *(name for name in history() if "LV-101" in name)}


def walks(rows, seed):
    steps = np.random.default_rng(seed).normal(size=(rows, 2000))
    return pd.DataFrame(100 + steps.cumsum(axis=0)).add_prefix("W")


def test_random_walks_add_no_alarm_and_no_claim_to_see_more(fitted, tmp_path):
    both = walks(len(history()) + len(later()), 0)
    before, after = both[: len(history())], both[len(history()) :].reset_index(drop=True)
    own = history()[["time", *tags_of(history())["tag"]]]

    for info in fit(tmp_path / "alone", own.join(before)).values():
        assert not any(tag.startswith("W") for tag in witnesses(info))
        assert "capacity" not in info.notices
        assert info.predicted == "No other tag of the plant is known to explain its opening"
    for info in fit(tmp_path / "among", history().join(before)).values():
        assert not any(tag.startswith("W") for tag in witnesses(info))
    assert judged(tmp_path / "among", later().join(after))[0] == []


def test_a_stronger_pump_raises_no_failure(tmp_path):
    plant = PLANT | {"four_tags": False, "all_tags": True, "loops": "flow,level"}
    plant |= {"drop": "inlet_pressure,outlet_pressure"}
    before = valvewatch.simulate(days=21, **plant).table().to_pandas()
    faults = "FV-101,pump,3d,size=40"
    after = valvewatch.simulate(start="2025-01-22", days=16, faults=faults, **plant).table()
    others = [name for name in before if name[1:3] == "V-" and not name.startswith("FV-101")]

    found = fit(tmp_path / "store", before.drop(columns=others))["FV-101"]

    assert any("LIQUID-P" in tag for tag in witnesses(found))
    assert failing(judged(tmp_path / "store", after)[0]) == []


def test_a_trip_in_the_history_does_not_hide_a_load():
    random = np.random.default_rng(0)
    load, other = random.normal(0, 1, (2, 500)).cumsum(axis=1)
    opening = load + random.normal(0, 1.5, 500)
    opening[200:206], load[200:206] = np.nan, -1000
    tags = np.column_stack([load, other])
    assert shortlist(opening, tags, steps_of(tags), np.ones(2, bool)) == [0]


def test_a_witness_that_the_valve_bears_out_is_not_odd(fitted):
    """A tag that leaves the others, with the opening in step, has found a change in the plant."""
    view = valvewatch.show_model("LV-101", fitted).views[0]
    model, live = next(one for one in in_use(fitted) if one.valve == "LV-101"), later().copy()
    chief_view, changed = model.panel.views[0], live["time"] > live["time"].iloc[len(live) // 4]
    weight, scale = chief_view.weights[0], chief_view.scale[0]
    live.loc[changed, view.tags[0]] += -0.1 / weight * scale
    live.loc[changed, "LV-101.command"] -= 10
    events, rows = judged(fitted, live)
    assert "LV-101" not in failing(events)
    assert view.tags[0] not in {row.odd_witness for row in rows if row.valve == "LV-101"}


def test_a_flow_without_its_witnesses_is_held_to_its_whole_wander(tmp_path):
    plant = PLANT | {"four_tags": False, "all_tags": True, "loops": "flow", "valves": 1}
    run = valvewatch.simulate(days=42, drop="inlet_pressure,outlet_pressure", **plant)
    readings = run.table().to_pandas()
    rows = np.arange(len(readings))
    header = 1 + 0.12 * np.sin(rows / 250) + 0.04 * np.sin(rows / 11)
    readings["FV-101.flow"] *= header
    readings["HEADER"] = header + np.random.default_rng(0).normal(0, 0.002, len(header))
    readings = readings[["time", "FV-101.position", "FV-101.flow", "HEADER"]]
    before, after = readings[: 21 * 144], readings[21 * 144 :]

    assert witnesses(fit(tmp_path / "store", before)["FV-101"]) == {"HEADER"}
    assert failing(judged(tmp_path / "store", after.drop(columns="HEADER"))[0]) == []
    clogged = after.assign(**{"FV-101.flow": 0.8 * after["FV-101.flow"]})
    assert failing(judged(tmp_path / "store", clogged)[0]) == ["FV-101"]


def test_batches_change_no_row(fitted):
    readings = later(WORN)
    cuts = [0, *np.sort(np.random.default_rng(0).integers(len(readings), size=40)), len(readings)]
    batches = [readings[start:stop] for start, stop in itertools.pairwise(cuts)]
    assert judged(fitted, *batches) == judged(fitted, readings)


def start(store):
    session = session_of(chosen := in_use(store))
    session.assign("all", [one.valve for one in chosen])
    return session


def monitored(store, batches, restarts=False):
    """Give the results, and the condition rows."""
    session, rows = start(store), []
    for batch in batches:
        session.feed(session.route([as_table(batch)]), 60 * YEAR)
        if restarts:
            rows += session.unsaved.condition
            earlier, session = session, start(store)
            for saved in earlier.take_snapshot().shards["all"].checkpoints:
                session.resume(saved, VALVES, 60 * YEAR)
            session.report_for(earlier)
    session.finish()
    return session.take_results(), rows + session.unsaved.condition


def test_a_monitor_that_restarts_keeps_the_rows_of_one_that_does_not(fitted):
    readings = later(WORN)
    batches = [readings[start : start + 211] for start in range(0, len(readings), 211)]

    (whole, days), (parts, again) = monitored(fitted, [readings]), monitored(fitted, batches, True)

    assert parts.events == whole.events
    assert [e for e in whole.events if e.event == "raised"] == judged(fitted, readings)[0] != []
    assert again == days != []


@pytest.mark.parametrize("lag", ["-6h", "40min"])
def test_witnesses_that_come_early_or_late_cost_no_reading(fitted, lag):
    readings = later(WORN).melt("time", var_name="tag")
    is_witness = ~readings["tag"].str.contains("V-1")
    comes = readings["time"] + is_witness.astype(int) * pd.Timedelta(lag)

    results, _ = monitored(fitted, [readings.iloc[np.argsort(comes.to_numpy(), kind="stable")]])

    assert not results.rejects
    assert [(e.valve, e.kind) for e in results.events if e.event == "raised"] == [
        ("LV-101", "failure")
    ]


def test_a_feed_that_lacks_them_says_so_once(fitted, caplog):
    own = later(WORN)[["time", *tags_of(history())["tag"]]]
    with caplog.at_level(logging.WARNING):
        results, _ = monitored(fitted, [own[n : n + 100] for n in range(0, len(own), 100)])
        assert failing(results.events) == []
        assert caplog.text.count("lack witnesses") == 1
        valvewatch.replay(own, fitted)
        assert caplog.text.count("lack witnesses") == 2
        valvewatch.replay(later(), fitted)
        assert caplog.text.count("lack witnesses") == 2


def test_witnesses_alone_do_not_keep_a_valve_from_being_missed(fitted):
    session, readings = start(fitted), later()
    session.feed(session.route([as_table(readings[:50])]), 60 * YEAR)
    others = readings.drop(columns=tags_of(history())["tag"])
    for row in range(50, 100):
        session.feed(session.route([as_table(others[row : row + 1])]), 60 * YEAR)
        session.listened(600 * 10**6, 60 * YEAR)
    assert "data" in {event.kind for event in session.take_results().events}


def test_a_river_detector_hears_them(fitted):
    detector, raised = valvewatch.river_detector("LV-101", fitted), []
    for row in later(WORN).to_dict("records"):
        detector.score_one(row)
        raised += [event for event in detector.events if event.event == "raised"]
    assert failing(raised) == ["LV-101"]


def test_the_store_lists_them_and_a_retag_reaches_every_valve(store):
    tag = chief(store)
    assert tag in _tags_in_store(store)[0]

    valvewatch.retag_valve("LV-101", tag, "NEW", store, by="me")

    listed = [tag for one in valvewatch.list_valves(store) for tag in one.tags["witness"]]
    assert "NEW" in listed and tag not in listed
    assert judged(store, later(WORN).rename(columns={tag: "NEW"}))[0]
    assert not any(
        row.odd_witness for row in judged(store, later().rename(columns={tag: "NEW"}))[1]
    )


def test_a_witness_may_be_a_column_of_a_valve_that_is_renamed_or_removed(tmp_path):
    def by_valve(readings, feeder="FV-9"):
        roles = ["command", "pv", "setpoint", "mode"]
        level = readings.rename(columns={f"LV-101.{role}": role for role in roles})
        feed = readings.assign(command=readings["U1-FEED"] / 4, flow=readings["U1-FEED"])
        parts = level[["time", *roles]].assign(valve="LV-101"), feed[["time", "command", "flow"]]
        both = pd.concat([parts[0], parts[1].assign(valve=feeder)])
        return both.sort_values("time", kind="stable")

    def capacities(feeder):
        rows = judged(store, by_valve(later(), feeder))[1]
        return [row for row in rows if row.valve == "LV-101"]

    store = tmp_path / "store"
    assert witnesses(valvewatch.fit(by_valve(history()), store, model="trend")[1]) == {"FV-9.flow"}
    before = capacities("FV-9")

    valvewatch.rename_valve("FV-9", "21-FV-9", store, by="me")
    assert capacities("FV-9") == capacities("21-FV-9") == before != []
    assert "FV-9.flow" not in _tags_in_store(store)[0]
    valvewatch.remove_valve("21-FV-9", store, by="me")
    assert capacities("21-FV-9") == before


def test_a_second_fit_keeps_them_but_for_one_that_is_ignored(store):
    tag = chief(store)
    found = fit(store, history(), (None, "ignore", tag.lower()))
    assert all(one.version == 2 and witnesses(one) for one in found.values())
    assert not any(tag in witnesses(one) for one in found.values())


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (("LV-101", "witness", "TANK"), "'witness' is not a role"),
        (("LV-101", "ignore", "TANK"), "leave the valve empty"),
        ((None, "ignore", "LV-101.pv"), "LV-101.pv is ignored on line"),
    ],
)
def test_a_wrong_row_of_the_tags_file_is_refused(tmp_path, row, words):
    with pytest.raises(ReadError, match=words):
        fit(tmp_path / "store", history(), row)


def test_the_commands_say_what_a_valve_is_predicted_from(tmp_path):
    history().to_parquet(export := tmp_path / "history.parquet")
    store, tags = ["--store", tmp_path / "store"], ["--tags", tmp_path / "tags.csv"]
    tags_of(history()).to_csv(tags[1], index=False)
    commands = ["fit", export, *tags, *store], ["models", "show", *store], ["inspect", export]

    said = [CliRunner().invoke(main, list(map(str, words))).output for words in commands]

    assert all(f"is predicted from {chief(store[1])}" in one for one in said)
    assert "by the family that won: " in said[0] and "less capacity within days" in said[0]
    assert all("erosion" in valve.reveals for valve in valvewatch.inspect(export).valves)
