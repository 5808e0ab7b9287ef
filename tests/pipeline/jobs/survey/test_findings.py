"""Each finding, beside the sound loops that resemble it. A sample is a minute."""

from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.signal import lfilter

DAYS, DAY = 4, 1440
MINUTES = np.arange(DAYS * DAY)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(MINUTES))


def wander(size, seed=1):
    values = lfilter([1], [1, -0.995], noise(1, seed))
    return size * (values - values.mean()) / values.std()


def wave(period, size):
    return size * np.sin(2 * np.pi * MINUTES / period)


def controlled(load, seizes=np.inf, opening=50.0):
    """A PI loop whose pv is its stem plus the load."""
    command, pv = np.empty((2, len(MINUTES)))
    stem = integral = opening
    for minute, disturbed in enumerate(load + noise(0.1)):
        pv[minute] = 50 + stem - opening + disturbed
        integral = min(max(integral + 0.3 * (50 - pv[minute]), 0), 100)
        command[minute] = min(max(integral + 0.1 * (50 - pv[minute]), 0), 100)
        stem = command[minute] if minute < seizes else stem
    return {"command": command, "pv": pv, "setpoint": 50.0, "mode": 1}


def test_a_sound_loop_has_no_findings(surveyed):
    valve = surveyed(**controlled(wander(3)))
    assert (valve.findings, valve.cycle, valve.stiction, valve.note) == ([], None, "no", "")


def test_a_seized_stem_is_stuck_with_or_without_its_position(surveyed):
    loop = controlled(wave(DAY, 3), seizes=DAY)
    position = np.where(MINUTES < DAY, loop["command"], loop["command"][DAY - 1]) + noise(0.05)
    for valve in surveyed(**loop), surveyed(**loop, position=position):
        assert (valve.findings[0], valve.stiction) == ("stuck", "unknown")


def test_an_overload_is_saturated_and_not_stuck(surveyed):
    valve = surveyed(**controlled(-70.0 * (MINUTES >= 2 * DAY)))
    assert valve.findings == ["saturated"]
    assert (valve.at_low, valve.at_high) == (0, pytest.approx(0.5, abs=0.01))
    assert "20 below its setpoint" in valve.details[0].evidence


def test_a_level_and_output_that_stand_at_100_all_week_are_listed(surveyed):
    full = np.full(len(MINUTES), 100.0)
    assert surveyed(command=full, pv=full, setpoint=50.0, mode=1).findings == ["saturated"]


def test_a_valve_that_regulates_between_its_stops_is_not_stuck(surveyed):
    """As a heating coil is wide open at dawn, throttles until noon, and is shut after it."""
    hour = MINUTES % DAY / 60
    load = np.interp(hour, [0, 4, 4.5, 6, 6.5, 9.5, 10, 24], [70, 70, -55, -55, 10, 15, 70, 70])
    assert "stuck" not in surveyed(**controlled(load)).findings


def test_resting_at_a_stop_is_sound_where_nothing_more_is_asked(surveyed):
    partner_holds_it = {"command": 0.0, "pv": 50 + noise(0.1), "setpoint": 50.0, "mode": 1}
    assert surveyed(**partner_holds_it).findings == []
    on_off = 100.0 * (MINUTES % 600 < 300)
    assert surveyed(command=on_off, flow=on_off * (1 + noise(0.01))).findings == []


def test_a_cycle_from_stop_to_stop_is_only_a_cycle(surveyed):
    command = np.clip(50 + wave(40, 90), 0, 100)
    valve = surveyed(command=command, pv=50 - wave(40, 5) + noise(0.1), setpoint=50.0, mode=1)
    assert valve.findings == ["oscillation"]


@pytest.mark.parametrize("period", [12, 45, 200])
def test_a_swinging_load_gives_its_period(period, surveyed):
    valve = surveyed(**controlled(wave(period, 4) + wander(1)))
    assert valve.findings == ["oscillation"]
    assert valve.cycle == pytest.approx(60 * period, rel=0.05)
    assert valve.cycle_regularity > 0.7


@pytest.mark.parametrize("mode", [{"mode": 0}, {}], ids=["by its mode", "by its command"])
@pytest.mark.parametrize("steps", [1, 0], ids=["stepped by hand", "never moved"])
def test_manual(mode, steps, surveyed):
    command = 40.0 + steps * (MINUTES // 500)
    valve = surveyed(command=command, pv=command + wander(1), setpoint=50.0, **mode)
    assert valve.findings == ["manual"]
    assert valve.automatic < 0.01


@pytest.mark.parametrize("load", [wave(DAY, 4), 8.0 * (MINUTES // 400 % 2)], ids=["slow", "steps"])
def test_a_damper_that_moves_only_when_the_error_leaves_its_deadband_is_not_manual(load, surveyed):
    command, pv = np.empty((2, len(MINUTES)))
    blade = 50.0
    for minute, disturbed in enumerate(load + noise(0.05)):
        pv[minute] = blade + disturbed
        blade -= 2 * np.sign(pv[minute] - 50) * (abs(pv[minute] - 50) > 1.5)
        command[minute] = blade
    valve = surveyed(command=command, pv=pv, setpoint=50.0)
    assert "manual" not in valve.findings
    assert valve.automatic == 1


@pytest.mark.parametrize("command", [0.0, 40.0, 100.0])
def test_a_loop_whose_tags_are_all_frozen_is_not_judged_and_says_so(command, surveyed):
    valve = surveyed(command=np.full(len(MINUTES), command), pv=21.3, setpoint=21.0, mode=1)
    assert (valve.findings, valve.in_use) == ([], 0)
    assert valve.note.startswith("Its tags were all frozen for 100% of the time")


def test_a_plant_whose_code_for_automatic_is_0_is_not_in_manual(surveyed):
    assert surveyed(**controlled(wander(3)) | {"mode": 0}).findings == []


def test_oversized_goes_by_the_end_at_which_the_flow_stops(surveyed):
    near_seat = controlled(wander(1.5), opening=10)
    assert surveyed(**near_seat).findings == ["oversized"]
    flow = near_seat["command"] + noise(0.05)
    reverse = near_seat | {"command": 100 - near_seat["command"]}
    assert surveyed(**reverse, flow=flow).findings == ["oversized"]
    unknown = surveyed(**reverse)
    assert not unknown.findings
    assert "near 100%" in unknown.note


@pytest.mark.parametrize(("passed", "size"), [(0.5, None), (10, 18), (80, None)])
def test_a_leak_is_more_than_a_meters_zero_and_less_than_the_open_valve(passed, size, surveyed):
    shut = MINUTES // 120 == 20
    command = np.where(shut, 0, 50 + wander(3))
    flow = np.where(shut, passed, 50 + wander(3, seed=2)) + noise(0.1)
    leaks = [one.size for one in surveyed(command=command, flow=flow).details if one.name == "leak"]
    assert leaks == ([pytest.approx(size, abs=1)] if size else [])


def test_a_change_has_its_date_and_size(surveyed):
    command = 50 + wander(3)
    flow = command * np.where(MINUTES < 2.5 * DAY, 2, 1.5) + noise(0.2)
    (change,) = surveyed(command=command, flow=flow).details
    assert (change.name, change.date) == ("changed", datetime(2025, 1, 3, 12, tzinfo=UTC))
    assert change.size == pytest.approx(-25, abs=1)


def test_the_figures_of_a_known_movement(surveyed):
    command = 40 + wave(60, 10) + noise(0.02)
    valve = surveyed(command=command, pv=50 + wave(60, np.pi), setpoint=50.0, mode=1)
    assert valve.in_use == pytest.approx(DAYS, abs=0.01)
    assert (valve.travel, valve.reversals) == pytest.approx((24 * 40, 48), rel=0.01)
    assert (valve.works_from, valve.works_at, valve.works_to) == pytest.approx(
        (30, 40, 50), abs=0.3
    )
    assert (valve.automatic, valve.error) == pytest.approx((1, 2), rel=0.01)
    assert valve.cycle_size == pytest.approx(2 * np.pi, rel=0.05)


def test_loops_that_share_a_cycle_are_listed_together_with_the_source_first(fleet):
    ramps = 50 + 6 * abs(MINUTES % 40 / 20 - 1)
    stem = np.where(MINUTES % 40 < 20, 2.0, -2.0)
    source = {"command": ramps, "pv": 50 + stem + noise(0.1), "setpoint": 50.0, "mode": 1}
    downstream = controlled(lfilter([0.1], [1, -0.9], 3 * stem))
    found = fleet(A=downstream, B=controlled(wave(43, 5)), C=source, D=controlled(wander(3)))
    assert [(cycle.valves, round(cycle.period / 60)) for cycle in found.cycles] == [
        (["C", "A"], 40)
    ]
    assert [(valve.valve, valve.findings, valve.cycle_source) for valve in found.valves] == [
        ("C", ["stiction"], "C"),
        ("B", ["oscillation"], None),
        ("A", ["oscillation"], "C"),
        ("D", [], None),
    ]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_shape_of_readings_stops_a_survey_or_gives_a_figure_that_is_no_number(fleet):
    rng, valves = np.random.default_rng(5), {}
    shapes = [
        *(np.full(len(MINUTES), value) for value in (0.0, 50.0, 100.0, np.nan)),
        *(50 + noise(5), 50 + wander(30), wander(1), 1e9 * wander(1), 50 + wave(7, 20)),
        *(MINUTES / 20, 100.0 * (MINUTES % 2), 100.0 * (MINUTES // 50 % 2), np.round(wander(1))),
    ]
    for number in range(150):
        length = rng.choice([3, 31, 60, 200, 3000])
        roles = rng.choice(["pv", "setpoint", "flow", "position", "mode", "running"], 3)
        lost = rng.random(length) < rng.choice([0, 0, 0.02, 0.6])
        columns = {role: shapes[rng.integers(len(shapes))][:length] for role in ("command", *roles)}
        columns[roles[0]] = np.where(lost, np.nan, columns[roles[0]])
        valves[f"V{number}"] = columns
    found = fleet(**valves).valves
    assert {valve.valve for valve in found} == set(valves)
    figures = [
        value for valve in found for value in vars(valve).values() if isinstance(value, float)
    ]
    assert np.isfinite(figures).all()


def test_a_loop_that_follows_a_jagged_setpoint_does_not_stick(surveyed):
    setpoint = 50 + 4 * abs(MINUTES % 120 / 60 - 1) + wander(0.5)
    valve = surveyed(
        command=setpoint + noise(0.03, 2), pv=setpoint + noise(0.05), setpoint=setpoint
    )
    assert (valve.stiction, valve.findings) == ("no", ["oscillation"])
    assert "Its setpoint leads the cycle" in valve.details[0].evidence


def test_slow_wear_is_dated_by_its_onset_and_no_other_valve_is_named(fleet):
    command = 50 + wander(3)
    flow = command * np.interp(MINUTES, [DAY, 4 * DAY], [2, 3]) + noise(0.2)
    found = fleet(A={"command": command, "flow": flow}, B={"command": command, "flow": flow})
    for (change,) in (valve.details for valve in found.valves):
        assert abs(change.date - datetime(2025, 1, 2, tzinfo=UTC)).total_seconds() < 43_200
        assert "slowly" in change.evidence and "with it" not in change.evidence


@pytest.mark.parametrize(
    ("freed", "words"), [(4, "for 3 d"), (3, "moved again since 2025-01-03 23:59")]
)
def test_a_stuck_position_is_timed_from_its_last_move(freed, words, surveyed):
    command = 50 + wave(400, 20)
    position = np.where((MINUTES >= DAY) & (freed * DAY > MINUTES), command[DAY], command)
    command = np.where((MINUTES > 2.5 * DAY) & (freed * DAY > MINUTES), 100, command)
    assert words in surveyed(command=command, position=position + noise(0.05)).details[0].evidence
