"""The loops that plants really have: four tags, coils, on/off, split range and cascades."""

import functools

import numpy as np
import pandas as pd
import pytest

import valvewatch
from tests.benches import coil, coming, hours_of, line, past, seized, shutter
from tests.fleets import HOUR, LATER, alarms_of, events_of, fitted, scores_of, story

LOOPS = {"flow": "FV-101", "level": "LV-101", "pressure": "PV-101", "temperature": "TV-101"}


def simulated(loops, *faults, **options):
    options = {"valves": 1, "period": 30, "nuisances": "setpoints,daily,wander"} | options
    return valvewatch.simulate(loops=loops, faults=faults, **options)


@functools.cache
def models(loops, tags="four_tags", declared=False):
    run = simulated(loops, days=7, **{tags: True})
    ends = {row["valve"]: row for row in run.tags if row["role"] == "command" and declared}

    def split(use):
        row = ends.get(use.valve, {}) if use.role == "command" else {}
        return {name: float(row[name]) for name in ("shut_at", "open_at") if name in row}

    return fitted(run.table(), declared=split)


def live(loops, *faults, tags="four_tags", days=3, **options):
    return simulated(loops, *faults, start=LATER, days=days, **{tags: True}, **options).table()


def hour(event):
    return hours_of([event.time])[0]


SITE = {"valves": 12, "four_tags": True, "nuisances": "all", "upsets": "load-steps,overloads"}


@functools.cache
def site():
    """Three loops of each type, with every nuisance and no `running` tag."""
    return fitted(simulated(tuple(LOOPS), days=14, **SITE).table())


def site_with(cause, days):
    faults = [f"{model.valve},{cause},6h" for model in site() if cause]
    return simulated(tuple(LOOPS), *faults, start=LATER, days=days, **SITE).table()


def test_seized_valves_with_four_tags_are_reported_at_their_stops_and_most_are_called_stuck():
    readings = site_with("stuck", 3.25)
    frame = readings.to_pandas()
    at_stop = frame[(abs(frame.command - 50) > 49.9) & (hours_of(frame.time) > 6)]

    events = events_of(site(), readings)

    # A compressed command is known to have stayed at its stop only once its next reading comes.
    at_stop = at_stop[
        at_stop.valve.isin([m.valve for m in site() if not m.layout.tags[0].compressed])
    ]
    assert at_stop.valve.nunique() > 6
    for valve, time in at_stop.groupby("valve", observed=True).time.min().items():
        (model,) = (model for model in site() if model.valve == valve)
        usual = pd.Timedelta(microseconds=model.watches[-1].relation.control.longest_stall)
        due = time + max(HOUR, 2 * usual)
        assert any(valve in (e.valve, *e.valves) for e in events if e.time < due), valve
    assert len({event.valve for event in events if event.causes[:1] == ("stuck",)}) > 6


def test_most_sticking_valves_with_four_tags_are_failures_within_a_day():
    alarms = alarms_of(site(), site_with("stiction", 1.25))

    assert len({alarm.valve for alarm in alarms if alarm.causes[0] == "stiction"}) > 6


def test_sound_valves_with_four_tags_are_judged_and_not_blamed_for_their_plant():
    readings = site_with(None, 30)

    assert story(alarms_of(site(), readings)).count("failure raised") <= 2  # in a valve-year
    status = scores_of(site(), readings).status
    assert status[status != "off"].isin(["healthy", "alarm"]).mean() > 0.9


@pytest.mark.parametrize("loop", LOOPS)
def test_an_overload_is_a_process_alarm_however_long_it_lasts(loop):
    events = events_of(models(loop), live(loop, f"{LOOPS[loop]},overload,6h,end=54h"))

    assert story(events) == ["process raised", "process cleared"]
    assert hour(events[0]) < 8 and hour(events[-1]) >= 54


@pytest.mark.parametrize("cause", ["tuning", "disturbance"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_cycle_from_tuning_or_from_upstream_is_no_failure(loop, cause):
    assert alarms_of(models(loop), live(loop, f"{LOOPS[loop]},{cause},6h", days=2)) == []


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_that_hunts_is_in_a_process_alarm_for_as_long(loop):
    readings = live(loop, f"{LOOPS[loop]},tuning,6h", days=2)
    assert alarms_of(models(loop), readings, "process")[-1].event == "raised"


def test_a_held_pv_is_expected_at_its_setpoint_however_long_it_has_been_away():
    readings = live("level", "LV-101,overload,6h", days=2)

    last = scores_of(models("level"), readings).iloc[-1]

    assert last.expected == pytest.approx(readings["setpoint"][-1].as_py(), abs=3)
    assert not last.low < last.measured < last.high


def test_a_swinging_level_is_not_measured_in_travel_of_its_setpoint():
    """With a position that follows its command, nothing shows the valve at fault."""
    readings = live("level", "LV-101,disturbance,6h,size=40", tags="all_tags", days=2)
    tags = ["time", "valve", "command", "position", "pv", "setpoint"]
    history = simulated("level", days=7, all_tags=True).table().select(tags)

    events = events_of(fitted(history), readings.select(tags))

    assert {event.kind for event in events} <= {"process"}
    assert not any("stiction" in event.causes or "strays" in event.size for event in events)


@pytest.mark.parametrize("tags", [["context"], ["context", "setpoint"]], ids=str)
@pytest.mark.parametrize("heat", [-3.0, 3.0])
def test_the_context_shows_a_coils_fault_with_or_without_a_setpoint(tags, heat):
    columns, times = ["time", "command", "pv", *tags], coming(12, 60)
    own = fitted(coil(past(7 * 24, 60))[columns], family=None)
    readings = coil(times, heat * (hours_of(times) >= 3))[columns]

    first, *_ = events_of(own, readings)

    assert events_of(own, coil(coming(40, 60))[columns]) == []
    assert 3 < hour(first) < 4 and first.signal == "pv"
    assert first.measured - first.expected == pytest.approx(heat, abs=1.2)


FEEDBACK = [["position"], ["opened", "closed"], ["position", "flow"], ["opened", "closed", "flow"]]


@functools.cache
def on_off(*tags):
    return fitted(shutter(past(48))[["time", "command", *tags]])


def strokes(tags, **faults):
    readings = shutter(coming(24), **faults)[["time", "command", *tags]]
    return [event for event in events_of(on_off(*tags), readings) if event.event != "updated"]


@pytest.mark.parametrize("tags", FEEDBACK, ids=str)
class TestOnOff:
    def test_a_sound_one_is_judged_when_open_and_when_shut(self, tags):
        scores = scores_of(on_off(*tags), shutter(coming(24))[["time", "command", *tags]])

        assert on_off(*tags)[0].layout.action.on_off
        assert strokes(tags) == []
        assert (scores.status == "healthy").mean() > 0.97

    @pytest.mark.parametrize(
        ("start", "at", "due", "words"),
        [(5.5, 0, 6, "open"), (6.5, 100, 8, "close"), (5.5, 40, 5.5, "close")],
    )
    def test_one_that_does_not_stroke_has_one_failure_in_fitting_words(
        self, tags, start, at, due, words
    ):
        (alarm,) = strokes(tags, stem=seized(coming(24), start, at))

        grace = 1 / 6 * (start == due)  # leaving its end may be a partial-stroke test
        assert alarm.kind == "failure" and -0.1 < hour(alarm) - due < 0.1 + grace
        assert f"failed to {words}" in alarm.message and alarm.causes[0] == "stuck"

    def test_a_stroke_that_has_grown_is_a_failure(self, tags):
        (alarm,) = strokes(tags, seconds=70.0)

        assert alarm.kind == "failure" and "to stroke" in alarm.message

    def test_flow_while_shut_is_a_leak(self, tags):
        causes = [alarm.causes[0] for alarm in strokes(tags, leak=8 * (hours_of(coming(24)) > 5))]

        assert causes == ["leak"] * ("flow" in tags)


@pytest.mark.parametrize("tags", [["command"], ["position"], ["command", "position"]], ids=str)
@pytest.mark.parametrize("rested_before", [False, True])
def test_a_valve_that_has_been_shut_for_days_is_still_watched_for_a_leak(tags, rested_before):
    columns, times = ["time", *tags, "flow"], coming(6 * 24, 60)
    own = fitted(line(past(7 * 24, 60), nights=rested_before)[columns])
    readings = line(times, stem=seized(times, 2, 0), leak=6 * (hours_of(times) >= 5 * 24))
    readings["command"] = np.where(hours_of(times) >= 2, 0.0, readings.command)

    events = events_of(own, readings[columns])

    assert story(events) == ["failure raised"]
    assert events[0].causes[0] == "leak" and 5 * 24 < hour(events[0]) < 5 * 24 + 1


@pytest.mark.parametrize("declared", [False, True], ids=["learned", "declared"])
@pytest.mark.parametrize(("loops", "valve"), [("split-range", "TV-102"), ("sequenced", "PV-101")])
class TestSplitRange:
    def test_two_sound_valves_are_healthy(self, loops, valve, declared):
        own, readings = models(loops, "all_tags", declared), live(loops, tags="all_tags")

        assert alarms_of(own, readings) == []
        assert (scores_of(own, readings).status == "healthy").mean() > 0.9
        halves = sorted(model.layout.tags[0].stroke for model in own)
        np.testing.assert_allclose(halves, [(0, 50), (50, 100)], atol=2)

    @pytest.mark.parametrize("cause", ["stuck", "stiction", "leak"])
    def test_only_the_faulty_one_is_blamed(self, loops, valve, declared, cause):
        readings = live(loops, f"{valve},{cause},6h", tags="all_tags")

        alarms = alarms_of(models(loops, "all_tags", declared), readings)

        assert {alarm.valve for alarm in alarms} == {valve}
        # A leak is a small part of what a wide open valve passes, and may be lost from sight there.
        assert cause == "leak" or story(alarms) == ["failure raised"]


SWINGING_LOAD = ("LC-101,load-step,8h,size=15,end=20h", "LC-101,load-step,20h,size=-15")


@pytest.mark.parametrize("tags", ["four_tags", "all_tags"])
@pytest.mark.parametrize("cause", ["stuck", "stiction"])
def test_an_inner_valves_fault_is_not_blamed_on_the_outer_loop(cause, tags):
    own = models("cascade", tags)

    alarms = alarms_of(own, live("cascade", f"FV-102,{cause},6h", *SWINGING_LOAD, tags=tags))

    assert {model.valve for model in own if model.layout.outer} == {"LC-101"}
    assert {alarm.valve for alarm in alarms} == {"FV-102"}


@pytest.mark.parametrize("loops", ["gas-flow", "gas-pressure", "steam-flow", "steam-temperature"])
def test_a_simulated_gas_or_steam_valve_is_quiet_until_it_wears(loops):
    (model,) = models(loops, "all_tags")

    (failure,) = alarms_of([model], live(loops, f"{model.valve},erosion,2d", tags="all_tags"))

    assert 48 < hour(failure) < 50


def test_a_dead_time_of_minutes_is_learned_and_predicted():
    def delayed(times):
        frame = coil(times)
        steps = np.random.default_rng(0).uniform(20, 80, len(times) // 120 + 1)
        frame["command"] = np.repeat(steps, 120)[: len(times)]
        given = frame["context"] + 0.2 * frame["command"].shift(32).bfill()
        return frame.assign(pv=given.ewm(alpha=0.5).mean()).drop(columns="setpoint")

    (model,) = fitted(delayed(past(48, 10)), None)
    scores = scores_of([model], delayed(coming(6, 10))).query("signal == 'pv'").dropna()
    assert model.watches[0].relation.trend.delay == pytest.approx(32, abs=1)
    assert (scores["measured"] - scores["expected"]).abs().mean() < 0.2  # of steps of about 4°


def test_a_command_that_follows_a_schedule_is_not_stick_slip():
    def untagged(times):
        return coil(times).drop(columns="setpoint")

    assert alarms_of(fitted(untagged(past(168, 60)), None), untagged(coming(40, 60))) == []


def test_a_compressed_command_that_rests_at_its_stop_is_not_silent():
    options = {"valves": 10, "nuisances": "setpoints,daily,compression", "four_tags": True}
    fleet = fitted(simulated("pressure", days=7, **options).table())
    (model, *_) = [one for one in fleet if one.layout.tags[0].compressed]
    fault = f"{model.valve},overload,2h"
    events = events_of(
        [model], simulated("pressure", fault, start=LATER, days=1, **options).table()
    )
    assert [(event.kind, event.event) for event in events] == [("process", "raised")]
