"""What plants do by design or by accident, and all that a person is then shown."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import valvewatch
from pipeline.engine.engine import Engine
from pipeline.jobs.training.fleet import histories
from pipeline.jobs.training.fleetwide import with_cascades, with_wanders
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.valve import fit_valve
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.roles import TagUse
from pipeline.status import HEALTHY, OFF
from tests import benches
from tests.fleets import HOUR, LATER, START, as_table, events_of, fitted, story

DAY = 24 * HOUR
CALM = "setpoints,daily,wander"
UNIT = {"valves": 4, "loops": "flow,level,pressure,temperature", "seed": 11, "period": "2min"}
UNIT |= {"nuisances": CALM, "drop": "running"}
VALVES = "FV-101", "LV-102", "PV-103", "TV-104"
PLANTS = {
    "every tag": UNIT | {"all_tags": True},
    "four tags": UNIT | {"four_tags": True},
    "no pressures": UNIT
    | {"loops": "flow", "all_tags": True, "drop": "running,inlet_pressure,outlet_pressure"},
    "fans": UNIT | {"all_tags": True, "operations": "nights", "period": "5min"},
    "hourly fans": UNIT | {"four_tags": True, "operations": "nights", "period": "1h"},
    "split range": UNIT
    | {"valves": 2, "loops": "split-range", "operations": "seasons", "period": "10min"},
    "relief": UNIT | {"valves": 2, "loops": "relief", "all_tags": True},
    "compressed": {"valves": 6, "period": "60s", "seed": 3},
}
PLANTS["plantwide"] = PLANTS["no pressures"] | {"plantwide": True, "period": "5min"}
either_tags = pytest.mark.parametrize("plant", ["every tag", "four tags"])


@functools.cache
def models_of(plant, start=START):
    """Fit two weeks as `fit` does, with the simulator's tags file."""
    run = valvewatch.simulate(start=start, **PLANTS[plant])
    tables, uses = [run.table()], []
    for row in run.tags:
        use = TagUse(row["valve"], row["role"], row["tag"], group=row["group"], phase=row["phase"])
        if row["shut_at"]:
            use = replace(use, shut_at=float(row["shut_at"]), open_at=float(row["open_at"]))
        uses.append(use)
    with threadpool_limits(1):
        fits = with_cascades([fit_valve(*valve, (), "trend") for valve in histories(tables, uses)])
    return with_wanders(with_witnesses(fits, HourlySums(tables), uses))


def later(plant, *faults, days=3, start=LATER):
    return valvewatch.simulate(start=start, days=days, faults=faults, **PLANTS[plant]).table()


@functools.cache
def shown(plant, *faults, **options):
    return events_of(models_of(plant), later(plant, *faults, **options))


def raised(events, kind=None):
    """Word the alarms, so that a test that fails says what they were."""
    return [
        f"{event.time:%F %R} {event.kind} {event.valve or event.valves}: {event.message}"
        for event in events
        if event.event == "raised" and kind in (None, event.kind)
    ]


def failures(events, valve):
    return [event for event in events if (event.kind, event.valve) == ("failure", valve)]


@pytest.mark.parametrize("plant", ["every tag", "no pressures", "four tags"])
def test_a_trip_with_no_running_tag_is_one_event_and_no_failure(plant):
    runs = {end: shown(plant, f"FV-101,trip,30h,end={end}h", days=4) for end in (33, 50)}
    assert [raised(events, "failure") for events in runs.values()] == [[], []]
    # Where the flows show that the unit is down, its loops are `off` and there is no event.
    assert runs[33] or plant != "four tags"
    for end, events in ((end, events) for end, events in runs.items() if events):
        assert story(events) == ["process raised", "process cleared"], raised(events)
        assert events[0].time < LATER + 31 * HOUR and events[-1].time < LATER + end * HOUR + DAY


@pytest.mark.parametrize("plant", ["fans", "hourly fans"])
@pytest.mark.parametrize("hour", [0, 12], ids=["from midnight", "from noon"])
def test_a_fan_that_stops_each_night_raises_nothing(plant, hour):
    assert raised(shown(plant, days=14, start=LATER + hour * HOUR)) == []


@pytest.mark.parametrize("plant", ["fans", "hourly fans"])
def test_a_plant_that_stops_each_night_is_judged_for_most_of_its_working_day(plant):
    steps = list(Engine(models_of(plant)).feed(later(plant, days=4)))
    time, status = (
        np.concatenate(one)
        for one in zip(*((s.samples.time, s.status) for s in steps), strict=True)
    )
    when = pd.to_datetime(time, unit="us", utc=True)
    working = (
        (when > LATER + 2 * DAY) & (when.hour >= 9) & (when.hour < 18) & (when.day_of_week < 5)
    )
    assert np.mean(status[working] == HEALTHY) > 0.9


def test_a_valve_that_sticks_is_found_though_its_fan_stops_each_night():
    events = shown("fans", "FV-101,stuck,34h", days=4)
    assert len(raised(events, "failure")) == 1 and failures(events, "FV-101"), raised(events)


def test_a_valve_that_is_shut_all_winter_raises_nothing():
    autumn = pd.Timestamp("2025-10-08", tz="UTC")
    winter = later("split range", days=120, start=autumn + 14 * DAY).to_pandas()
    cooler = winter[(winter.valve == "TV-102") & (winter.time > "2025-12-15")]
    assert cooler.command.median() > 55
    assert raised(events_of(models_of("split range", autumn), winter)) == []


@pytest.mark.parametrize("plant", ["every tag", "no pressures", "plantwide"])
def test_a_stronger_pump_is_never_a_failure(plant):
    events = shown(plant, "FV-101,pump,1d,size=30", days=22)
    assert raised(events, "failure") == []
    assert story(events) in ([], ["process raised", "process cleared"]), raised(events)


@pytest.mark.parametrize("plant", ["no pressures", "plantwide"])
def test_a_valve_that_clogs_is_found_beside_a_stronger_pump(plant):
    events = shown(plant, "FV-101,pump,1d,size=30", "FV-102,clogging,2d,size=40", days=8)
    assert len(raised(events, "failure")) == 1 and failures(events, "FV-102"), raised(events)


@either_tags
@pytest.mark.parametrize("written_as", ["no rows", "bad readings", "the last values"])
def test_a_historians_outage_is_at_most_one_data_alarm(plant, written_as):
    readings = later(plant).to_pandas()
    out = readings.time.between(LATER + 30 * HOUR, LATER + 33 * HOUR)
    tags = readings.columns.drop(["time", "valve"])
    readings.loc[out, tags] = np.nan
    if written_as == "the last values":
        readings[tags] = readings.groupby("valve", observed=True)[list(tags)].ffill()
    events = events_of(models_of(plant), readings[~out] if written_as == "no rows" else readings)
    assert story(events) in ([], ["data raised", "data cleared"]), raised(events)


@either_tags
@pytest.mark.parametrize("valve", ["FV-101", "TV-104"])
def test_a_loop_in_manual_is_not_frozen(plant, valve):
    events = shown(plant, f"{valve},manual,6h,end=54h")
    assert raised(events, "data") + raised(events, "failure") == []


@either_tags
@pytest.mark.parametrize("change", ["retune,6h,size=100", "retune,6h,size=-60", "tuning,6h"])
def test_a_retuned_loop_is_no_stiction(plant, change):
    runs = (shown(plant, f"{valve},{change}", days=2) for valve in VALVES)
    assert [alarm for events in runs for alarm in raised(events, "failure")] == []


def test_a_relief_valve_that_lifts_raises_nothing():
    assert raised(shown("relief", "PV-101,lift,30h,end=33h,size=90", days=10)) == []


def test_a_relief_valve_that_leaks_is_a_failure():
    events = shown("relief", "PV-101,leak,30h", days=4)
    assert len(raised(events, "failure")) == 1, raised(events)
    assert failures(events, "PV-101")[-1].causes[0] == "leak"


def test_a_relief_valve_that_fails_to_open_is_a_failure():
    events = shown("relief", "PV-101,fails-to-open,6h", "PV-101,lift,30h,end=33h", days=2)
    assert len(raised(events, "failure")) == 1 and failures(events, "PV-101"), raised(events)


def test_a_loss_of_control_that_outlasts_its_habit_is_news_again():
    days = [f"FV-101,overload,{day}d,end={24 * day + 2}h" for day in (1, 2, 3, 4)]
    habit = raised(shown("four tags", *days, days=7), "process")
    outlasting = raised(shown("four tags", *days, "FV-101,overload,5d", days=7), "process")
    assert len(habit) < len(days)
    assert outlasting[:-1] == habit and "FV-101" in outlasting[-1]


def test_a_meter_that_reads_a_flow_with_its_plant_stopped_shows_no_leak():
    def fed(start, days, shut_from=np.inf, leak=0.0):
        frame = throttled(start, days, 30)
        hours = np.arange(len(frame)) / 60
        running, shut = hours % 24 > 4, hours > shut_from
        noise = np.random.default_rng(days).normal(0, 0.2, len(frame))
        command = np.where(shut, 0.0, frame["command"])
        flow = np.maximum(running * np.where(shut, leak, command), 12.0) + noise
        return frame.assign(command=command, flow=flow, running=1.0 * running).drop(
            columns="position"
        )

    models = fitted(fed(START, 7))
    assert raised(events_of(models, fed(LATER, 2, 30)), "failure") == []
    assert len(raised(events_of(models, fed(LATER, 2, 30, leak=40)), "failure")) == 1


def minutes(start, days):
    return pd.date_range(start, periods=days * 24 * 60, freq="1min")


def throttled(start, days, least, stem=lambda command: command):
    """A command that swings between `least` and 70% each day, with its position and flow."""
    times, rng = minutes(start, days), np.random.default_rng(start.day)
    wave = (1 + np.cos(benches.hours_of(times) * 2 * np.pi / 24)) / 2
    command = np.clip(least + (70 - least) * wave + rng.normal(0, 0.3, len(times)), 0, 100)
    opening, noise = stem(command), rng.normal(0, 1, (2, len(times)))
    flow = 1.5 * opening * (1 + 0.004 * noise[1])
    tags = {"command": command, "position": opening + 0.1 * noise[0], "flow": flow}
    return pd.DataFrame({"time": times} | tags).round(dict.fromkeys(tags, 2))


def tight(command):
    """A positioner that drives the plug into its seat under 4%."""
    return np.where(command < 4, 0.0, command)


@pytest.mark.parametrize("least_in_history", [0, 20])
def test_tight_shut_off_raises_nothing(least_in_history):
    models = fitted(throttled(START, 7, least_in_history, tight))
    assert raised(events_of(models, throttled(LATER, 4, 2.5, tight))) == []


def test_a_valve_with_tight_shut_off_that_stays_open_is_a_failure():
    models = fitted(throttled(START, 7, 0, tight))
    readings = throttled(LATER, 2, 0, lambda command: np.maximum(command, 12))
    assert raised(events_of(models, readings), "failure")


@pytest.mark.parametrize(("zero", "span"), [(4, 16), (20, -16)], ids=["direct", "reverse"])
def test_a_command_in_milliamps_is_judged_as_one_in_percent(zero, span):
    def in_milliamps(readings):
        return readings.assign(command=zero + span * readings.command / 100)

    models = fitted(in_milliamps(throttled(START, 7, 20)))
    assert raised(events_of(models, in_milliamps(throttled(LATER, 3, -10)))) == []
    weak = throttled(LATER, 3, 20, lambda command: command - 6)
    events = events_of(models, in_milliamps(weak))
    assert story(events) == ["failure raised"], raised(events)
    assert (events[-1].quantity, events[-1].value) == ("offset", pytest.approx(-6, abs=1))


def shutter(start, days, tested_for=0):
    """An on/off valve that is taken 15% off its open end each day, for some minutes."""
    times = minutes(start, days)
    testing = (times.hour == 9) & (times.minute >= 20) & (times.minute < 20 + tested_for)
    readings = benches.shutter(times, lambda opening: opening - 15 * testing)
    assert (readings.command[testing] == 100).all()
    return readings


@pytest.mark.parametrize("tags", [["position", "flow"], ["opened", "closed"]], ids=" and ".join)
def test_a_partial_stroke_test_raises_nothing_unless_the_valve_stays_there(tags):
    columns = ["time", "command", *tags]
    models = fitted(shutter(START, 7)[columns])
    assert raised(events_of(models, shutter(LATER, 3, tested_for=5)[columns])) == []
    assert raised(events_of(models, shutter(LATER, 1, tested_for=35)[columns]), "failure")


def test_a_seized_stem_whose_position_is_compressed_is_a_failure():
    readings = later("compressed", "LV-102,stuck,10h,end=1d", days=3)
    own = readings.to_pandas().query("valve == 'LV-102'").set_index("time")
    assert own.position[LATER + 11 * HOUR : LATER + 23 * HOUR].count() < 20
    events = failures(events_of(models_of("compressed"), readings), "LV-102")
    assert story(events) == ["failure raised", "failure cleared"]
    assert LATER + 10 * HOUR < events[0].time < LATER + DAY
    assert "stuck" in events[-1].causes


def test_the_pressures_of_its_neighbours_show_a_valve_with_none_a_stronger_pump(tmp_path):
    plant = {"valves": 4, "period": "2min", "seed": 2, "nuisances": CALM, "drop": "running"}
    run = valvewatch.simulate(days=14, write_tags=tmp_path / "tags.csv", **plant)
    assert "inlet_pressure" not in run.valves["PV-104"]
    valvewatch.fit(run.table(), tmp_path / "store", tags=tmp_path / "tags.csv", model="trend")

    def failing(*faults):
        live = valvewatch.simulate(start=LATER, days=12, faults=faults, **plant).table()
        events = valvewatch.replay(live, tmp_path / "store").events
        return {event.valve for event in events if event.kind == "failure"}

    assert failing("FV-101,pump,3d") == set()
    assert failing("PV-104,erosion,3d,size=25") == {"PV-104"}


def test_the_lines_between_a_seized_stems_few_readings_are_no_outage():
    plant = {"valves": 4, "period": 60, "shape": "wide"}
    history = valvewatch.simulate(days=7, **plant).table().to_pandas()
    live = valvewatch.simulate(start="2025-01-08", days=14, faults="FV-103,stuck,9d", **plant)
    own = ["time", *history.filter(like="FV-103")]
    events = events_of(fitted(history[own]), live.table().select(own))
    assert len(raised(events, "failure")) == 1 and raised(events, "data") == []


@either_tags
@pytest.mark.parametrize("valve", VALVES)
def test_a_freed_valve_clears_within_about_a_day(plant, valve):
    """With four tags, a seized stem may show only as a loop that has lost control."""
    events = shown(plant, f"{valve},stuck,6h,end=54h", days=5)
    assert failures(events, valve) if plant == "every tag" else raised(events)
    last = {event.alarm: event for event in events}.values()
    assert {event.event for event in last} == {"cleared"}, raised(events)
    assert events[-1].time < LATER + 54 * HOUR + 30 * HOUR


@pytest.mark.parametrize(("plant", "valve"), [("every tag", "FV-101"), ("relief", "PV-101")])
def test_a_leak_that_grows_in_a_straight_line_gets_a_date(plant, valve):
    fault = f"{valve},leak,1d,grow=40d,size=40"
    events = failures(shown(plant, fault, days=14), valve)
    assert story(events) == ["failure raised"]
    dated = [event for event in events if event.limit_at]
    assert dated, [event.outlook for event in events]
    assert dated[-1].time < dated[-1].limit_at < LATER + 41 * DAY


def test_friction_that_cycles_faster_than_the_samples_is_not_read_as_slight():
    engine = Engine(models_of("every tag"))
    steps = engine.feed(later("every tag", "FV-101,stiction,0h,size=4", days=4))
    rows = [row for step in steps for row in step.condition if row.valve == "FV-101"]
    last = [row for row in rows if row.quantity == "friction"][-1]
    assert 2 < last.value < 6 and last.low < 4 < last.high


def test_a_date_once_given_is_not_taken_back_while_the_leak_grows():
    events = failures(shown("every tag", "FV-101,leak,1d,grow=40d,size=40", days=14), "FV-101")
    dated = [event.limit_at is not None for event in events]
    assert any(dated) and dated == sorted(dated), [event.outlook for event in events]


@functools.cache
def worn_through_a_turndown(cause):
    """A fault that grows by 0.6% a day, in a plant whose rate falls on the fifteenth."""
    faults, engine = [f"LV-102,{cause},0h,grow=40d,size=25"], Engine(models_of("every tag"))
    plant = PLANTS["every tag"] | {"rates": ["15d,70"]}
    live = valvewatch.simulate(start=LATER, days=24, faults=faults, **plant).table()
    steps = list(engine.feed(live))
    rows = [row for step in steps for row in step.condition if row.valve == "LV-102"]
    events = failures([event for step in steps for event in step.events], "LV-102")
    return [row for row in rows if row.quantity == "capacity"], events


@pytest.mark.parametrize(("cause", "way"), [("erosion", 1), ("clogging", -1)])
def test_a_new_rate_neither_inflates_wear_nor_renames_or_clears_it(cause, way):
    rows, events = worn_through_a_turndown(cause)
    truth = {row.time: way * 25 * ((row.time - LATER) / DAY + 0.5) / 40 for row in rows}
    later_rows = [row for row in rows if row.time >= LATER + 15 * DAY]

    assert max(row.high - row.low for row in later_rows) > 10  # the range is a new one
    assert all(row.low < truth[row.time] < row.high for row in later_rows)
    assert all(0.5 < row.value / truth[row.time] < 2 for row in later_rows)
    assert story(events) == ["failure raised"]
    assert {event.causes[0] for event in events} == {cause}


def test_a_freed_valve_that_never_shuts_again_is_not_held_to_its_seat():
    plant = {"valves": 16, "period": "1min", "all_tags": True, "drop": "position", "seed": 5}
    plant |= {"nuisances": CALM}
    models = fitted(valvewatch.simulate(days=7, **plant).table())
    faults = [f"{model.valve},stuck,5h,end=1d" for model in models]
    live = valvewatch.simulate(start=LATER, days=6, faults=faults, **plant).table()
    events = events_of(models, live)
    assert len(raised(events, "failure")) >= len(models)
    assert {event.event for event in {one.alarm: one for one in events}.values()} == {"cleared"}


def test_a_pump_that_stops_each_night_under_a_live_controller_hides_no_clogging():
    def with_stops(*faults, **when):
        plant = {"valves": 1, "period": "1min", "nuisances": CALM, "seed": 5, "faults": faults}
        drop = "running,inlet_pressure,outlet_pressure"
        frame = valvewatch.simulate(drop=drop, **plant, **when).table().to_pandas()
        frame.loc[frame.time.dt.hour < 4, ["command", "position", "flow"]] = 100, 100, 0
        return frame

    live = with_stops("FV-101,clogging,5h,size=30", start=LATER, days=5)
    assert story(events_of(fitted(with_stops(days=7)), live)) == ["failure raised"]


def cycling(period, *faults):
    """Eight sound loops, all retuned so that they cycle, the flows within half a minute."""
    plant = {"valves": 8, "period": period, "all_tags": True}
    models = fitted(valvewatch.simulate(**plant).table())
    faults = [f"{model.valve},{fault}" for model in models for fault in ("tuning,6h", *faults)]
    return models, valvewatch.simulate(start=LATER, days=3, faults=faults, **plant).table()


@pytest.mark.parametrize("period", ["10s", "2min"])
def test_a_cycle_that_outpaces_a_sound_valve_is_mostly_the_loops_fault(period):
    events = [event for event in events_of(*cycling(period)) if event.event == "raised"]
    # In step with the sampling, a quick cycle has every look of a slow stem.
    assert len([event for event in events if event.kind == "failure"]) <= 2
    outpaced = [event for event in events if "cycles faster" in event.message]
    assert outpaced
    assert {(event.kind, event.causes) for event in outpaced} == {("process", ())}


@pytest.mark.parametrize("fault", ["stuck,1d", "position-sensor,1d,size=20", "actuator,1d,size=8"])
def test_such_a_cycle_hides_no_seized_stem_and_no_offset(fault):
    models, live = cycling("30s", fault)
    last = {e.valve: e.event for e in events_of(models, live) if e.kind == "failure"}
    assert [valve for valve, word in last.items() if word != "cleared"] == list(last)
    assert len(last) == len(models)


def test_a_stem_that_cycles_between_samples_is_never_called_stuck():
    models, live = cycling("2min")
    assert "stuck" not in {cause for event in events_of(models, live) for cause in event.causes[:1]}


def test_loops_that_swing_from_stop_to_stop_are_soon_judged_again():
    live = later("four tags", days=2).to_pandas()
    hours = (live["time"] - LATER) / HOUR
    live.loc[hours > 6, "command"] = (50 + 50 * np.sin(12 * hours)).clip(5, 95) * 0.9 + 5
    live.loc[(hours > 6) & (np.sin(12 * hours) > 0.95), "command"] = 100.0
    steps = list(Engine(models_of("four tags")).feed(as_table(live)))
    status = np.concatenate([step.status for step in steps])
    assert (status[len(status) // 2 :] != OFF).all()


def test_loops_that_stay_on_their_stops_while_another_works_are_not_passed_over():
    live = later("four tags", days=3).to_pandas()
    live.loc[(live["time"] > LATER + 6 * HOUR) & live["valve"].isin(VALVES[:3]), "command"] = 100.0
    events = events_of(models_of("four tags"), live)
    assert story(events) == ["process raised"]
    assert events[-1].valves == VALVES[:3]
    assert events[-1].time < LATER + 32 * HOUR
