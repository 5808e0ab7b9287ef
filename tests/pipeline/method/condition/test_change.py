import numpy as np
import pytest

from pipeline.clock import DAY, HOUR, MINUTE
from pipeline.method.condition.change import find_change

TIME = np.arange(0, 10 * DAY, 5 * MINUTE)
LATER = TIME >= 6 * DAY


def held_flow(capacity, seed, rate=1.0):
    """An equal-percentage valve that a controller opens until it passes what is wanted."""
    rng = np.random.default_rng(seed)
    wanted = rate * np.repeat(rng.uniform(95, 105, 48), len(TIME) // 48)
    header = 1 + 0.015 * np.sin(2 * np.pi * TIME / DAY)
    opening = 50 + 28 * np.log(wanted / (100 * capacity * header))
    return opening, wanted + rng.normal(0, 0.5, len(TIME))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [0.27, -0.2])
@pytest.mark.parametrize("action", [1, -1])
def test_a_step_is_dated_and_sized_though_the_loop_holds_the_flow(size, action, seed):
    opening, flow = held_flow(1 + size * LATER, seed)
    change = find_change(TIME, 50 + action * (opening - 50), flow)
    assert abs(change.time - 6 * DAY) <= HOUR
    assert change.size == pytest.approx(size, abs=0.05)


def test_a_step_is_found_at_one_opening_past_a_stop_and_bad_readings():
    flow = np.where(LATER, 95.0, 75.0)
    flow[(TIME > 6 * DAY - 3 * HOUR) & ~LATER] = 0
    flow[::50] = np.nan
    change = find_change(TIME, np.full(len(TIME), 34.0), flow)
    assert (change.time, round(change.size, 2)) == (6 * DAY, 0.27)


NOT_CHANGES = {
    "a new production rate": {"capacity": 1, "rate": 1 - 0.3 * LATER},
    "an upset that ends": {"capacity": 1 + 0.3 * (LATER & (TIME < 8 * DAY))},
    "an upset in the last hours": {"capacity": 1 + 0.3 * (TIME > 9.5 * DAY)},
    "wander that comes and goes": {"capacity": 1 + 0.2 * np.sin(TIME / DAY)},
    "a small step": {"capacity": 1 + 0.05 * LATER},
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", NOT_CHANGES)
def test_what_is_not_a_change(case, seed):
    assert find_change(TIME, *held_flow(seed=seed, **NOT_CHANGES[case])) is None


@pytest.mark.parametrize("flow", [0.0, -1.0, np.nan, 5.0])
def test_a_flow_that_says_nothing_gives_no_change(flow):
    assert find_change(TIME, np.full(len(TIME), 40.0), np.full(len(TIME), flow)) is None


@pytest.mark.parametrize("seed", range(3))
def test_slow_wear_is_dated_from_its_onset_though_a_held_flow_hides_much_of_it(seed):
    opening, flow = held_flow(1 - 0.3 * np.clip((TIME / DAY - 5) / 4.5, 0, 1), seed)
    change = find_change(TIME, opening, flow)
    assert not change.sudden and abs(change.time - 5 * DAY) <= DAY
    assert -0.3 < change.size < -0.1
