"""A sound valve is not blamed when its plant goes where a calm history never went."""

import functools

import numpy as np
import pandas as pd
import pytest

import valvewatch
from pipeline.method.signals.layout import STEPPED
from tests.benches import demand, past
from tests.fleets import LATER, alarms_of, fitted

PLANT = {"valves": 12, "period": 120, "nuisances": "setpoints,daily,wander"}
GAUGES = "inlet_pressure,outlet_pressure"


@functools.cache
def gauged():
    return fitted(valvewatch.simulate(all_tags=True, **PLANT).table())


@pytest.mark.parametrize(
    "upset",
    ["supply,1h,grow=1d", "overload,1h,size=40", "header,1h,size=-50", "load-step,1h,size=-50"],
)
def test_pressures_far_from_any_seen_are_no_failure(upset):
    faults = [f"{model.valve},{upset}" for model in gauged()[:: 4 if "header" in upset else 1]]
    run = valvewatch.simulate(all_tags=True, start=LATER, days=2, faults=faults, **PLANT)
    assert alarms_of(gauged(), run.table()) == []


def test_a_new_rate_under_a_swinging_header_is_no_step_in_the_curve():
    options = {"drop": GAUGES, "upsets": "swings", "rates": ["6d,125"]}
    run = valvewatch.simulate(loops="flow", **options, **PLANT)
    reasons = [one.reason for model in fitted(run.table()) for one in model.left_out]
    assert [reason for reason in reasons if "stepped" in reason] == []


@pytest.mark.parametrize(("loops", "drop"), [("flow", GAUGES), ("level", GAUGES), ("pressure", "")])
def test_a_swinging_header_does_not_hide_which_way_a_valve_acts(loops, drop):
    def ways(**options):
        run = valvewatch.simulate(loops=loops, all_tags=True, **options, **PLANT | {"valves": 6})
        return [model.layout.action.opens for model in fitted(run.table())]

    calm = ways()
    assert -1 in calm
    assert ways(upsets="swings", drop=drop) == calm


def test_tags_that_were_thinned_where_they_bend_are_all_interpolated():
    run = valvewatch.simulate(valves=2, days=14, seed=3, upsets="headers,swings")
    measured = [tag for tag in fitted(run.table())[1].layout.tags if tag.role not in STEPPED]
    assert all(tag.compressed and not tag.hold for tag in measured)


def test_a_valve_that_trickles_near_its_seat_is_not_taken_to_act_in_reverse():
    times = past(96, 300)
    position = np.clip(demand(times) - 53, 0.5, None) * 4
    rows = pd.DataFrame({"time": times, "position": position, "flow": 5 + position})
    assert fitted(rows)[0].layout.action.opens == 1


def test_a_header_that_hides_the_curve_leaves_the_direction_to_the_setpoints():
    plant = {"valves": 4, "period": 60, "seed": 920598}
    runs = (valvewatch.simulate(**plant, **more) for more in ({}, {"upsets": "headers,swings"}))
    calm, upset = (fitted(run.table())[-1].layout.action.opens for run in runs)
    assert calm == upset == -1


def test_an_upset_of_an_hour_or_two_is_no_lasting_swing_at_a_slow_period():
    plant = {"valves": 4, "period": "5min"}
    models = fitted(valvewatch.simulate(days=14, **plant).table(), family=None)
    assert alarms_of(models, valvewatch.simulate(start=LATER, days=120, **plant).table()) == []
