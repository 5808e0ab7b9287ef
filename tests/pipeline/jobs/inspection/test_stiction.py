import numpy as np
import pytest

import valvewatch

SAMPLES = 2000
SEEDS = range(4)


def loop(seed, band=0.0, reset=0.06, delay=0, swing=0.0, drift=0.0, step=0.0, level=False):
    """A PI loop whose stem holds until the command is `band` away, and then catches up."""
    rng = np.random.default_rng(seed)
    command, position, pv = np.full((3, SAMPLES), 50.0)
    period, integral, state = rng.uniform(40, 120), 51.0, 50.0
    for k in range(1, SAMPLES):
        asked = command[max(k - 1 - delay, 0)]
        position[k] = asked if abs(asked - position[k - 1]) > band else position[k - 1]
        load = swing * np.sin(2 * np.pi * k / period) + drift * k / SAMPLES + 0.3
        flow = position[k] + load
        state = state + 0.02 * (flow - 50) if level else state + 0.8 * (flow - state)
        pv[k] = state + rng.normal(0, 0.02 if level else 0.1)
        pv[k] = step * round(pv[k] / step) if step else pv[k]
        integral = np.clip(integral + reset * (50 - pv[k]), 30, 70)
        command[k] = integral + (2 if level else 0.1) * (50 - pv[k])
    position += rng.normal(0, 0.03, SAMPLES)
    return {"command": command, "position": position, "pv": pv, "setpoint": np.full(SAMPLES, 50)}


def only(columns, roles):
    return {role: columns[role] for role in roles.split()}


ROLES = ["command pv", "command pv setpoint", "command position"]
SOUND = {
    "tuned too tightly": {"reset": 0.17, "delay": 8},
    "a level tuned too tightly": {"level": True, "reset": 0.22, "delay": 9},
    "a swinging load": {"swing": 3},
    "a level under a swinging load": {"swing": 5, "level": True, "reset": 0.02},
    "a drifting load": {"drift": 4},
    "a coarse transmitter": {"step": 1.5},
}


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("process", [{}, {"level": True, "reset": 0.04}], ids=["flow", "level"])
def test_a_sticking_stem_is_found(process, roles, inspected):
    verdicts = [inspected(**only(loop(s, band=3, **process), roles)).stiction for s in SEEDS]
    assert verdicts == ["yes"] * len(SEEDS)


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("trouble", SOUND)
def test_other_causes_of_swinging_are_not_stiction(trouble, roles, inspected):
    verdicts = [inspected(**only(loop(s, **SOUND[trouble]), roles)).stiction for s in SEEDS]
    assert "yes" not in verdicts


@pytest.mark.parametrize(("band", "verdict"), [(3, "yes"), (0, "no")])
def test_units_and_the_direction_of_action_change_nothing(band, verdict, inspected):
    found = loop(0, band=band, swing=0 if band else 3)
    for scale in (1e-4, -1, 1e5):
        rescaled = {role: 7 + scale * found[role] for role in ("pv", "setpoint")}
        assert inspected(command=1 - found["command"] / 100, **rescaled).stiction == verdict


def test_a_dead_or_echoed_position_leaves_the_verdict_to_the_pv(inspected):
    sticky, sound = loop(0, band=3), loop(0, swing=3)
    assert inspected(**sticky | {"position": sticky["command"]}).stiction == "yes"
    assert inspected(**sound | {"position": np.full(SAMPLES, 50)}).stiction == "no"


def test_without_a_moving_command_it_is_unknown(inspected):
    sticky = loop(0, band=3)
    assert inspected(**only(sticky, "position pv")).stiction == "unknown"
    assert inspected(command=np.full(SAMPLES, 50), pv=sticky["pv"]).stiction == "unknown"


@pytest.mark.parametrize("drop", [(), ("position",), ("position", "flow")])
def test_only_the_sticky_valve_of_a_simulated_fleet_is_named(drop, tmp_path):
    path = tmp_path / "history.parquet"
    valvewatch.simulate(path, days=2, faults="FV-101,stiction,1h", drop=drop)
    found = valvewatch.inspect(path).valves
    assert [valve.valve for valve in found if valve.stiction == "yes"] == ["FV-101"]
