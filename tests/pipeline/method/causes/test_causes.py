import re
from datetime import timedelta

import pytest


def percent(event):
    return float(re.search(r"([\d.]+)%", event.size)[1])


def test_the_fleet_has_a_valve_that_acts_in_reverse(fleet):
    assert {model.layout.action.opens for model in fleet.models} == {1, -1}


@pytest.mark.parametrize(
    ("fault", "first", "words", "size"),
    [
        ("actuator,6h", {"actuator"}, "below its commanded position", 5),
        ("position-sensor,6h", {"position-sensor"}, "of travel high", 5),
        ("position-sensor,6h,size=-5", {"position-sensor"}, "of travel low", 5),
        ("erosion,6h", {"erosion", "leak", "flow-sensor"}, "more than|high", 15),
        ("clogging,6h", {"clogging", "flow-sensor"}, "less than|low", 15),
        ("pressure-sensor,6h", {"pressure-sensor"}, "inlet pressure reads .* high", 15),
    ],
)
def test_a_step_is_named_dated_and_sized_at_once(fleet, fault, first, words, size):
    truth, valves = fleet.failures(fault, days=0.6)
    for events in valves:
        raised, last = events[0], events[-1]
        assert truth["cause"] in raised.causes
        assert {raised.causes[0], last.causes[0]} <= first
        delay = raised.time - truth["start"]
        assert abs(raised.since - truth["start"]) < timedelta(minutes=1) + delay / 4
        assert re.search(words, last.size)
        assert percent(last) == pytest.approx(size, rel=0.3)
        assert last.check
        assert not any(event.limit_at for event in events)


@pytest.mark.parametrize("cause", ["stuck", "stiction", "deadband"])
def test_friction_is_listed_at_once_and_told_apart_once_the_stem_is_tried(fleet, cause):
    _, valves = fleet.failures(f"{cause},6h", days=1.5)
    for events in valves:
        assert cause in events[0].causes
        assert events[-1].causes[0] == cause
        assert events[-1].confidence == "high"
        assert (events[-1].category == "failure") == (cause == "stuck")
        assert max(event.seq for event in events) <= 4


def test_play_between_stem_and_plug_is_deadband(fleet):
    _, valves = fleet.failures("play,6h", days=1.5)
    for events in valves:
        assert "deadband" in events[0].causes
        assert {event.causes[0] for event in events if event.confidence == "high"} == {"deadband"}
        assert "between the stem and the plug" in events[-1].size
        assert percent(events[-1]) == pytest.approx(3, rel=0.3)


@pytest.mark.parametrize(("size", "words"), [(25, "high"), (-25, "low")])
def test_the_pipes_tell_a_wrong_flow_meter_from_the_trim(fleet, size, words):
    _, misread = fleet.failures(f"flow-sensor,6h,size={size}", days=0.6)
    _, worn = fleet.failures(f"{'erosion' if size > 0 else 'clogging'},6h,size=25", days=0.6)
    named = [event for events in misread for event in events if event.causes[0] == "flow-sensor"]
    assert named
    assert all(re.fullmatch(f"flow reads .*% {words}", event.size) for event in named)
    assert not any(event.causes[0] == "flow-sensor" for events in worn for event in events)


def test_a_lost_supply_is_no_failure(fleet):
    _, valves = fleet.failures("supply,6h,size=45", days=0.6)
    assert not any(valves)


def test_a_worn_trim_is_still_named_once_the_supply_has_fallen(fleet):
    _, valves = fleet.failures("erosion,2h", "supply,5h,size=30", days=0.6)
    for events in valves:
        assert {event.causes[0] for event in events} <= {"erosion", "leak", "flow-sensor"}
    assert all(valves)


def test_friction_that_a_slow_period_cannot_trace_is_never_named_surely(by_the_minute):
    _, valves = by_the_minute.failures("stiction,6h")
    for events in valves:
        assert events[-1].causes[0] in ("stiction", "deadband")
        assert "high" not in {event.confidence for event in events}


@pytest.mark.parametrize("cause", ["actuator", "clogging"])
def test_a_growing_fault_is_given_the_date_of_its_limit(fleet, cause):
    truth, valves = fleet.failures(f"{cause},1d,grow=10d", days=8)
    due = truth["start"] + timedelta(days=10)
    for events in valves:
        last = events[-1]
        assert last.category == "maintenance-required"
        assert last.limit_earliest < last.limit_at < last.limit_latest
        assert abs(last.limit_at - due) < timedelta(days=3)
        assert f"{last.limit_at:%Y-%m-%d}" in last.outlook
        assert abs(last.since - truth["start"]) < timedelta(days=1.5)
        assert len(events) <= 7


def test_a_fault_that_levels_off_loses_its_date(fleet):
    _, valves = fleet.failures("actuator,6h,grow=6d,size=3", days=13)
    for events in valves:
        assert any(event.limit_at for event in events)
        assert events[-1].limit_at is None
        assert events[-1].outlook.startswith("No trend")


def test_an_alarm_numbers_its_events_and_clears_with_its_last_causes(fleet):
    _, valves = fleet.failures("actuator,2h,end=3h", days=0.5)
    for events in valves:
        assert (events[-1].event, events[-1].causes) == ("cleared", events[-2].causes)
        assert [event.seq for event in events] == list(range(len(events)))
        assert len({event.alarm for event in events}) == 1


def test_without_a_position_the_flow_shows_a_stuck_stem(without_position):
    _, valves = without_position.failures("stuck,6h")
    assert [events[-1].causes[0] for events in valves] == ["stuck", "stuck"]


@pytest.mark.parametrize("cause", ["stuck", "stiction"])
def test_without_a_position_friction_is_never_surely_called_something_else(without_position, cause):
    _, valves = without_position.failures(f"{cause},6h")
    sure = {event.causes[0] for events in valves for event in events if event.confidence == "high"}
    assert all(valves)
    assert sure <= {"stuck", "stiction", "deadband"}


def test_without_a_position_the_trim_is_named_but_not_surely(without_position):
    _, valves = without_position.failures("leak,6h")
    for events in valves:
        assert "leak" in events[-1].causes
        assert events[-1].confidence != "high"


def test_without_a_position_lost_thrust_is_listed_with_the_trim(without_position):
    _, valves = without_position.failures("actuator,6h")
    for events in valves:
        assert "actuator" in events[-1].causes
        assert events[-1].confidence != "high"


def test_with_only_a_pv_the_trim_is_never_blamed(without_flow):
    _, valves = without_flow.failures("leak,6h,size=90")
    assert not any(valves)


def test_with_only_a_pv_stiction_is_named_but_not_surely(without_flow):
    _, valves = without_flow.failures("stiction,6h")
    for events in valves:
        assert (events[0].causes[0], events[0].confidence) == ("stiction", "medium")
