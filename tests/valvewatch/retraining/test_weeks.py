"""The 26-week benchmark, in small."""

from datetime import timedelta

import pytest

from benchmarks.retraining import FIRST, RETRAINED, SLIDING, START, WEEK, run

PLANT = {"valves": 2, "period": "5min", "nuisances": "setpoints,daily,wander,manual,shutdowns"}
WEEKS = 8


@pytest.fixture(scope="module")
def watches(tmp_path_factory):
    """FV-101 wears from the start; LV-102 is healthy. Production rises in the fourth week."""
    scenario = {
        "faults": f"FV-101,erosion,{START:%F},grow=12w",
        "rates": f"{START + 3 * WEEK:%F},130",
    }
    return run(tmp_path_factory.mktemp("weeks"), WEEKS, **scenario, **PLANT)


def test_wear_alarms_as_it_would_have_with_the_first_model_and_stays_in_alarm(watches):
    end = START + WEEKS * WEEK
    first, _ = watches[FIRST].alarmed("FV-101", START, end)
    retrained, lapse = watches[RETRAINED].alarmed("FV-101", START, end)
    assert retrained <= first + timedelta(days=3) and not lapse
    since = watches[RETRAINED].decisions[(retrained - START) // WEEK :]
    assert since and all(week[0].inspect and week[0].decision == "kept" for week in since)


def test_a_sliding_refit_learns_the_wear(watches):
    end = START + WEEKS * WEEK
    first, _ = watches[FIRST].alarmed("FV-101", START, end)
    refitted, lapse = watches[SLIDING].alarmed("FV-101", START, end)
    assert refitted is None or refitted + lapse > first + timedelta(days=3)


def test_at_a_rate_that_blinds_the_first_models_only_retrained_ones_see_a_fault(tmp_path):
    onset, end = START + 3 * WEEK, START + 4 * WEEK
    scenario = {"faults": f"FV-101,erosion,{onset:%F},size=10", "rates": f"{START + WEEK:%F},60"}
    first, retrained = run(tmp_path, 4, (FIRST, RETRAINED), **scenario, **PLANT).values()
    for valve in ("FV-101", "LV-102"):
        assert max(first.judged[valve][2:]) < 0.1 and min(retrained.judged[valve][2:]) > 0.95
    assert not first.alarms and list(retrained.alarms) == ["FV-101"]
    assert retrained.alarmed("FV-101", onset, end)[0] <= onset + timedelta(days=1)
