import numpy as np
import pytest

from pipeline.jobs.inspection.visibility import visibility

ROWS = np.arange(3000)
NOISE = np.random.default_rng(0).normal(0, 0.3, (2, len(ROWS)))
COMMAND = 50 + 10 * np.sin(ROWS / 80) + NOISE[0]
FLOW = 2 * COMMAND + NOISE[1]
LATE = ROWS > 2400
KEPT = np.random.default_rng(1).random(len(ROWS)) < 0.1

FLOWS = {
    "sound": (FLOW, "good", []),
    "bad readings": (np.where(LATE, np.nan, FLOW), "fair", ["missing"]),
    "silent": (np.ma.masked_where(LATE, FLOW), "fair", ["missing"]),
    "all bad": (FLOW * np.nan, "poor", ["missing"]),
    "frozen late": (np.where(LATE, 101.0, FLOW), "fair", ["frozen"]),
    "never moves": (np.full(len(ROWS), 80), "poor", ["frozen"]),
    "coarse": (np.round(FLOW / 15) * 15, "fair", ["quantised"]),
    "thinned": (np.ma.masked_where(~KEPT, FLOW), "fair", ["compressed"]),
    "interpolated": (np.interp(ROWS, ROWS[KEPT], FLOW[KEPT]), "fair", ["compressed"]),
    "steady": (100 + NOISE[1], "fair", ["too little range"]),
}


@pytest.mark.parametrize("name", FLOWS)
def test_each_trouble_gets_its_own_name(name, inspected):
    flow, grade, problems = FLOWS[name]
    command, found = inspected(command=COMMAND, flow=flow).tags
    assert (found.grade, list(found.problems)) == (grade, problems)
    assert command.grade == "good"


def test_a_dead_tag_reveals_nothing(inspected):
    assert "erosion" in inspected(command=COMMAND, flow=FLOW).reveals
    dead = inspected(command=COMMAND, flow=FLOWS["never moves"][0])
    assert dead.reveals == []
    assert dead.needs["erosion"] == ["flow"]


def test_a_short_history_is_still_graded(inspected):
    found = inspected(command=COMMAND[:20], flow=np.full(20, 3))
    assert "only 20 samples" in found.note
    assert (found.period, [tag.grade for tag in found.tags]) == (10, ["good", "poor"])


def test_roles_decide_which_faults_show():
    stem = visibility({"command", "position"})
    assert stem.reveals == ["stuck", "stiction", "deadband", "actuator", "position-sensor"]
    assert (stem.hints, stem.needs["leak"]) == ([], ["flow"])
    level = visibility({"command", "pv"})
    assert level.reveals == ["stuck", "stiction"]
    assert {"deadband", "leak"} <= set(level.hints)
    assert "stuck" not in visibility({"position", "flow"}).hints
    roles = {"command", "position", "flow", "inlet_pressure"}
    assert visibility(roles).needs == {"pressure-sensor": ["outlet_pressure"]}


def test_an_on_off_valve_shows_its_strokes_and_has_no_friction_to_show():
    switched = visibility({"command", "opened", "closed"}, on_off=True)
    assert switched.reveals == ["stuck", "actuator"]
    assert switched.needs["leak"] == ["flow"]
    assert "stiction" not in switched.needs
    assert visibility({"command", "flow"}, on_off=True).needs["actuator"] == ["position"]
