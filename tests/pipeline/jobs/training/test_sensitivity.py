"""What a model says of itself is true: how sharp it is, and which history it learned from."""

import re

import numpy as np
import pytest

import valvewatch
from tests.benches import coming, hours_of, line, past, wander
from tests.fleets import alarms_of, events_of, fitted, later, plant, scores_of, story

ALL = ["time", "command", "position", "flow", "inlet_pressure", "outlet_pressure"]
BARE = ["time", "position", "flow"]


def stated(model, words):
    return float(re.search(rf"([\d.]+)% {words}", model.sensitivity().text)[1])


@pytest.mark.parametrize(("cause", "words"), [("clogging", "less"), ("actuator", "of travel")])
@pytest.mark.parametrize(("share", "caught"), [(1, True), (1 / 3, False)])
def test_a_fault_of_the_stated_size_is_caught_and_a_far_smaller_one_is_not(
    cause, words, share, caught
):
    faults = [f"{m.valve},{cause},2h,size={share * stated(m, words)}" for m in plant()]

    alarms = alarms_of(plant(), later(*faults, days=4, nuisances="setpoints,daily"))

    assert {alarm.valve for alarm in alarms} == {model.valve for model in plant() if caught}


def wandering(times, size, trim=1.0):
    return line(times, header=np.exp(2 * size * wander(times, 12, 20)), trim=trim)[BARE]


@pytest.mark.parametrize(("size", "weak"), [(0.0, False), (0.05, False), (0.2, True)])
def test_a_valve_on_a_wandering_header_says_what_it_can_still_see(size, weak):
    (model,) = fitted(wandering(past(14 * 24, 300), size))
    times, loss = coming(10 * 24, 300), stated(model, "less") / 100

    assert model.sensitivity().weak == weak
    assert alarms_of([model], wandering(times, size)) == []
    assert story(alarms_of([model], wandering(times, size, 1 - loss)))[0] == "failure raised"


def test_a_loop_with_no_measure_of_its_valve_is_weakly_watched():
    history = valvewatch.simulate(valves=1, loops="level", four_tags=True, days=3, period=60)

    assert fitted(history.table())[0].sensitivity().weak


@pytest.mark.parametrize("tags", [ALL, BARE], ids=["pressures", "bare"])
@pytest.mark.parametrize(("step", "words"), [(0.27, "up by 27%"), (-0.2, "down by 20%")])
def test_a_step_in_the_history_is_reported_and_only_its_later_side_is_learned(step, words, tags):
    times = past(7 * 24, 60)
    (model,) = fitted(line(times, trim=1 + step * (hours_of(times) >= -72))[tags])
    now = line(coming(48, 60), trim=1 + step)[tags]

    (reason,) = [period.reason for period in model.left_out]
    assert words in reason and "2025-01-12 00:00" in reason and "what followed" in reason
    assert events_of([model], now) == []
    flow = scores_of([model], now).query("signal == 'flow'")
    assert ((flow.high - flow.low) / flow.expected).median() < 0.25


def test_an_upset_in_the_history_that_passed_is_no_step():
    times = past(7 * 24, 60)

    (model,) = fitted(line(times, header=1 - 0.5 * (abs(hours_of(times) + 80) < 8))[BARE])

    assert not [period for period in model.left_out if "stepped" in period.reason]
