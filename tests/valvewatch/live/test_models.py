"""A running monitor takes up what changes in the store."""

import logging
from dataclasses import replace

import pytest

import valvewatch
from pipeline.store import models
from pipeline.store.database import Store
from tests.monitored import in_order, stored_events
from tests.servers import wait_until


def promote(store, model, rebaseline=False):
    with Store(store) as opened, opened.writing() as connection:
        valve = models.list_valves(connection)[model.valve]
        valve = models.add_version(connection, valve, model, "promoted")
        if rebaseline:
            models.save_valves(connection, [replace(valve, baseline=valve.version)])


def roll_back(store, name):
    with Store(store) as opened, opened.writing() as connection:
        models.save_valves(connection, [replace(models.list_valves(connection)[name], version=1)])


@pytest.fixture
def taken_up(caplog):
    caplog.set_level(logging.INFO)

    def wait():
        wait_until(lambda: "Took up" in caplog.text)
        caplog.clear()

    return wait


def test_promotion_rollback_and_a_new_rate_lose_no_alarm(plant, store, running, taken_up):
    monitor = running(store)
    monitor.send(plant.through(plant.events[0]))
    monitor.wait_for(1)
    promote(store, plant.models[0])
    taken_up()
    roll_back(store, "FV-101")
    taken_up()
    valvewatch.set_false_alarms("1/year", ["LV-102"], store)
    taken_up()
    monitor.send(plant.lines)
    assert in_order(monitor.wait_for(len(plant.events))) == plant.events


def test_the_promoted_model_is_the_one_that_scores(plant, store, running, taken_up):
    monitor, model = running(store), plant.models[2]
    watch = model.watches[0]
    trend = replace(watch.relation.trend, level=watch.relation.trend.level + 20)
    wrong = replace(watch, relation=replace(watch.relation, trend=trend))
    promote(store, replace(model, watches=(wrong, *model.watches[1:])))
    taken_up()
    monitor.send(plant.lines[:150])
    assert monitor.wait_for(1)[0].valve == model.valve


def test_a_new_valve_is_watched(plant, tmp_path, running, taken_up):
    monitor = running(store := plant.fill(tmp_path / "store", only=["FV-103", "LV-102"]))
    plant.fill(store, only=["FV-101"])
    taken_up()
    monitor.send(plant.lines)
    assert wait_until(lambda: stored_events(store) == plant.events)


@pytest.mark.parametrize("meanwhile", ["running", "stopped"])
def test_a_new_baseline_clears_the_alarm_and_starts_afresh(plant, store, running, meanwhile):
    monitor, first = running(store), plant.events[0]
    monitor.send(plant.through(first))
    monitor.wait_for(1)
    if meanwhile == "stopped":
        monitor.stop()
    promote(store, plant.models[0], rebaseline=True)
    if meanwhile == "stopped":
        monitor = running(store)
    ending = wait_until(lambda: stored_events(store)[1:])[0]
    assert (ending.alarm, ending.seq, ending.event) == (first.alarm, 1, "cleared")
    assert "new baseline" in ending.message and wait_until(lambda: ending in monitor.events)
    monitor.send(plant.lines)  # The fault is still there, so it is found anew.
    again = wait_until(lambda: stored_events(store)[2:])[0]
    assert (again.valve, again.event) == ("FV-101", "raised") and again.alarm != first.alarm


def test_it_outlasts_its_last_valve_and_takes_it_up_again(plant, store, running, taken_up, caplog):
    def put_in_use(version):
        with Store(store) as opened, opened.writing() as connection:
            valve = models.list_valves(connection)["FV-101"]
            models.save_valves(connection, [replace(valve, version=version)])

    monitor = running(store, valves="FV-101")
    put_in_use(None)
    wait_until(lambda: "Stopped watching FV-101" in caplog.text)
    monitor.send(plant.through(plant.events[0]))
    wait_until(lambda: "not watched by this monitor" in caplog.text)
    assert not monitor.events
    put_in_use(1)
    taken_up()
    monitor.send(plant.lines)
    assert monitor.wait_for(1)[0].valve == "FV-101"
