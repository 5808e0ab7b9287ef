"""A valve is never blind in silence, and never blamed for its feed."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import valvewatch
from tests.benches import coming, demand, hours_of, line, past, seized
from tests.fleets import LATER, events_of, fitted, later, scores_of, story

TROUBLE, FAULT = 6, 12  # hours
PRESSURES = ["inlet_pressure", "outlet_pressure"]
TRAVEL = ["command", "position"]
ANALOG = [*TRAVEL, "flow", *PRESSURES]
TIMES = coming(24)


@functools.cache
def models(nights=False, tags=tuple(ANALOG)):
    return fitted(line(past(48), nights=nights)[["time", *tags]])


def stuck(times=TIMES):
    return line(times, stem=seized(times, FAULT))


def clogged(times=TIMES):
    return line(times, trim=1 - 0.2 * (hours_of(times) >= FAULT))


def spoiled(readings, tags, how, start=TROUBLE, end=np.inf):
    hours = hours_of(readings.time)
    during = (start <= hours) & (hours < end)
    return readings.assign(**{tag: readings[tag].mask(during, how(readings[tag])) for tag in tags})


def assert_is_judged(models, send):
    """Sent so, a sound valve is quiet and judged, and a faulty one is caught."""
    sound = send(line(TIMES))
    assert story(events_of(models, sound)) == []
    assert (scores_of(models, sound).status == "healthy").mean() > 0.85
    for faulty in (stuck, clogged):
        events = events_of(models, send(faulty()))
        assert story(events) == ["failure raised"]
        assert FAULT <= hours_of([events[0].time]) < FAULT + 4


def only_data_alarm(models, readings, within=5):
    events = events_of(models, readings)
    assert story(events) == ["data raised"]
    assert TROUBLE <= hours_of([events[0].time]) < TROUBLE + within
    assert events[0].check
    assert scores_of(models, readings).status.iloc[-1] != "healthy"
    return events[0]


# How readings are sent


def every(readings, seconds, start=0, jitter=0.0):
    """Read the plant at other times."""
    random, fine = np.random.default_rng(seconds), (readings.time - LATER).dt.total_seconds()
    read = np.r_[fine[fine < start * 3600], np.arange(start * 3600, fine.max(), seconds)]
    read = np.maximum(
        read + jitter * np.diff(read, prepend=0) * random.uniform(-1, 1, len(read)), 0
    )
    rows = readings.iloc[np.searchsorted(fine, read, "right") - 1]
    return rows.assign(time=LATER + pd.to_timedelta((read * 1000).round(), "ms"))


@pytest.mark.parametrize(
    ("seconds", "jitter"),
    [(10, 0.3), (15, 0), (25, 0), (30, 0.1), (45, 0), (60, 0.02), (60, 0.2), (120, 0.05), (300, 0)],
)
@pytest.mark.parametrize("start", [0, TROUBLE])
def test_a_slower_or_jittered_feed_is_judged(seconds, jitter, start):
    assert_is_judged(models(), lambda readings: every(readings, seconds, start, jitter))


def test_a_feed_that_is_slow_for_a_while_is_judged_throughout():
    def send(readings):
        return readings[(readings.index % 9 == 0) | (hours_of(readings.time) % 8 < 4)]

    assert_is_judged(models(), send)


def test_a_faster_feed_is_judged():
    assert_is_judged(fitted(line(past(7 * 24, 60))), lambda readings: readings)


@pytest.mark.parametrize("tags", [["flow"], ["position"], PRESSURES], ids=str)
@pytest.mark.parametrize("rows", [3, 6, 30])
def test_one_tag_that_comes_less_often_is_judged_or_reported(tags, rows):
    def send(readings):
        return spoiled(readings, tags, lambda tag: tag.where(tag.index % rows == 0))

    said = story(events_of(models(), send(line(TIMES))))
    judged = (scores_of(models(), send(line(TIMES))).status == "healthy").mean()

    assert said == ["data raised"] or (said == [] and judged > 0.85)
    assert story(events_of(models(), send(clogged())))


def changes_only(readings, share):
    """A gateway sends a tag once it has moved by a share of its size."""
    sent = {}
    for tag in readings.columns.drop("time"):
        last, values, band = np.inf, readings[tag].tolist(), share * readings[tag].max()
        for row, value in enumerate(values):
            last, values[row] = (value, value) if abs(value - last) > band else (last, np.nan)
        sent[tag] = values
    return readings.assign(**sent)


@pytest.mark.parametrize("deadband", [0, 0.001, 0.005])
def test_a_feed_of_changes_alone_is_judged(deadband):
    assert_is_judged(models(), lambda readings: changes_only(readings, deadband))


@pytest.mark.parametrize("deadband", [0, 0.005])
def test_a_valve_that_sends_only_changes_may_rest_shut(deadband):
    readings = changes_only(line(TIMES, nights=True), deadband)

    assert story(events_of(models(nights=True), readings)) == []


# Modes


@pytest.mark.parametrize("mode", [2.0, 3.0, 7.0])
def test_another_automatic_mode_is_judged(mode):
    moded = fitted(line(past(48)).assign(mode=1.0))

    assert_is_judged(moded, lambda r: spoiled(r.assign(mode=1.0), ["mode"], lambda _: mode))


@pytest.mark.parametrize("tag", ["mode", "running"])
def test_a_loop_in_manual_or_a_unit_that_is_down_stays_quiet(tag):
    readings = spoiled(line(coming(72)).assign(**{tag: 1.0}), [tag, *ANALOG[:3]], lambda _: 0.0)
    own = fitted(line(past(48)).assign(**{tag: 1.0}))

    assert story(events_of(own, readings)) == []
    assert scores_of(own, readings).status.iloc[-1] == "off"


@pytest.mark.parametrize(("mode", "said"), [(0.0, []), (1.0, ["data raised"])])
def test_a_four_tag_loop_that_reads_zero_is_shut_down_only_if_it_is_in_manual(mode, said):
    def loop(times):
        readings = line(times)
        return readings[["time", "command"]].assign(pv=readings.flow, setpoint=2 * demand(times))

    readings = spoiled(loop(TIMES).assign(mode=1.0), ["command", "pv"], lambda _: 0.0)
    readings = spoiled(readings, ["mode"], lambda _: mode)

    assert story(events_of(fitted(loop(past(48)).assign(mode=1.0)), readings)) == said


# A fault must not pass for a shutdown


def subsets(*always):
    others = [tag for tag in ("command", "position", "flow", "pressures") if tag not in always]
    for count in range(len(others) + 1):
        for more in itertools.combinations(others, count):
            chosen = {*always, *more, *(PRESSURES if "pressures" in more else ())}
            yield tuple(tag for tag in ANALOG if tag in chosen)


def after(size):
    return size * (hours_of(coming(60, 60)) >= FAULT)


FAULTS = {
    "stuck": ({"stem": seized(coming(60, 60), FAULT)}, TRAVEL),
    "slammed shut": ({"stem": seized(coming(60, 60), FAULT, 0.0)}, TRAVEL),
    "slammed shut, by its flow": ({"stem": seized(coming(60, 60), FAULT, 0)}, ["command", "flow"]),
    "thrown open": ({"stem": seized(coming(60, 60), FAULT, 100.0)}, ["command", "flow"]),
    "blocked": ({"trim": 1 - after(1)}, ["position", "flow"]),
    "blocked, by its command": ({"trim": 1 - after(1)}, ["command", "flow"]),
    "half clogged": ({"trim": 1 - after(0.5)}, ["position", "flow"]),
    "leaking": ({"leak": after(15)}, ["command", "flow"]),
}


@functools.cache
def slow_models(nights, tags):
    return fitted(line(past(7 * 24, 60), nights=nights)[["time", *tags]])


@pytest.mark.parametrize("nights", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_more_tags_never_hide_a_fault(fault, nights):
    how, fewest = FAULTS[fault]
    readings = line(coming(60, 60), nights=nights, **how)

    for tags in subsets(*fewest):
        said = story(events_of(slow_models(nights, tags), readings[["time", *tags]]))
        assert [one for one in said if "failure" in one] == ["failure raised"], tags


@pytest.mark.parametrize("tags", list(subsets("command", "flow")), ids=str)
def test_a_flow_meter_that_sticks_at_zero_is_reported(tags):
    readings = spoiled(line(TIMES), ["flow"], lambda _: 0.0)[["time", *tags]]

    assert hours_of([events_of(models(tags=tags), readings)[0].time]) < TROUBLE + 1


def test_a_command_at_zero_is_no_shutdown_of_a_valve_that_acts_in_reverse():
    history, readings = line(past(48)), stuck()
    for one in (history, readings):
        one[TRAVEL] = 100 - one[TRAVEL]
    readings = spoiled(readings, ["command"], lambda _: 0.0, FAULT)

    assert story(events_of(fitted(history), readings)) == ["failure raised"]


# Units


@pytest.mark.parametrize(
    ("tags", "factor", "offset", "unit"),
    [
        (["flow"], 1 / 3600, 0, "per second"),
        (["flow"], 1 / 60, 0, "per minute"),
        (["flow"], 1 / 3.6, 0, "l/s"),
        (["flow"], 4.403, 0, "gpm"),
        (["flow"], 1000 / 60, 0, "l/min"),
        (["flow"], 24, 0, "daily"),
        (["flow"], 1000, 0, "thousandth"),
        (["flow"], 1e-3, 0, "thousandth"),
        (["flow"], 151, 0, "barrels"),
        (["flow"], 2.2046, 0, "lb"),
        (["flow"], 35.31, 0, "ft³"),
        (TRAVEL, 0.01, 0, "0..1"),
        (["position"], 0.01, 0, "0..1"),
        (["command"], 0.01, 0, "0..1"),
        (TRAVEL, 0.16, 4, "4..20"),
        (["position"], 0.16, 4, "4..20"),
        (["command"], 0.1, 0, "0..10 V"),
        (["position"], 0.12, 3, "3..15"),
        (PRESSURES, 14.5, 0, "psi"),
        (PRESSURES, 100, 0, "kPa"),
        (PRESSURES, 0.1, 0, "MPa"),
        (["inlet_pressure"], 14.5, 0, "psi"),
        (["outlet_pressure"], 100, 0, "kPa"),
    ],
)
@pytest.mark.parametrize("start", [TROUBLE, TROUBLE + 2.5])
def test_a_change_of_unit_is_a_data_alarm_that_names_it(tags, factor, offset, unit, start):
    readings = spoiled(line(TIMES), tags, lambda tag: factor * tag + offset, start)

    alarm = only_data_alarm(models(), readings, within=3)

    assert alarm.signal in tags and unit in alarm.message


@pytest.mark.parametrize(
    ("tags", "factor", "offset"),
    [(["flow"], 1 / 3600, 0), (["flow"], 4.403, 0), (["flow"], 60, 0), (TRAVEL, 0.01, 0),
     (TRAVEL, 0.16, 4), (PRESSURES, 14.5, 0), (PRESSURES, 0.1, 0)],
)  # fmt: skip
def test_a_feed_that_starts_in_another_unit_is_a_data_alarm(tags, factor, offset):
    readings = spoiled(line(TIMES), tags, lambda tag: factor * tag + offset)

    only_data_alarm(models(), readings[hours_of(TIMES) >= TROUBLE], within=1)


def test_a_feed_that_starts_wider_open_than_ever_is_in_the_same_unit():
    history, readings = line(past(48)), line(TIMES)
    history[ANALOG[:3]] /= 4

    for opened in (0.5, 0.75, 1, 1.5):
        wider = spoiled(readings, ANALOG[:3], lambda tag, share=opened: share * tag, 0, 1)
        wider = spoiled(wider, ANALOG[:3], lambda tag: tag / 4, 1)
        assert story(events_of(fitted(history), wider)) == []


@pytest.mark.parametrize(
    ("tags", "factor", "offset"), [(["flow"], 1 / 3600, 0), (TRAVEL, 0.01, 0), (TRAVEL, 0.16, 4)]
)
def test_another_unit_stays_one_alarm_through_nights_shut(tags, factor, offset):
    readings = spoiled(line(TIMES, nights=True), tags, lambda x: factor * x + offset, TROUBLE + 3)

    only_data_alarm(models(nights=True), readings)


def test_the_alarm_clears_when_the_unit_is_put_back_and_a_fault_is_then_caught():
    readings = spoiled(stuck(), ["flow"], lambda flow: flow / 3.6, 2, 8)

    assert story(events_of(models(), readings)) == ["data raised", "data cleared", "failure raised"]


@pytest.mark.parametrize("share", [0.4, 0.45, 0.5, 0.6])
def test_a_flow_that_about_halves_is_a_failure_and_no_change_of_unit(share):
    readings = spoiled(line(TIMES), ["flow"], lambda flow: share * flow)

    assert story(events_of(models(), readings)) == ["failure raised"]


def test_a_step_by_a_unit_ratio_that_the_loop_answers_is_a_failure():
    readings = spoiled(line(TIMES), ["flow"], lambda flow: flow / 3.6)
    readings = spoiled(readings, TRAVEL, lambda travel: travel + 20, TROUBLE + 0.01)

    assert story(events_of(models(), readings)) == ["failure raised"]


@pytest.mark.parametrize("value", [0.0, -9999.0, 65535.0])
def test_all_tags_at_one_code_are_a_data_alarm(value):
    only_data_alarm(models(), spoiled(line(TIMES), ANALOG, lambda _: value))


# Outages


def bridged(readings, tags, start, end, digits=None):
    lines = spoiled(readings, tags, lambda _: np.nan, start, end)[tags].interpolate()
    return readings.assign(**(lines if digits is None else lines.round(digits)))


@pytest.mark.parametrize("digits", [None, 2])
@pytest.mark.parametrize(
    "tags", [ANALOG, ["position"], ["flow"], ["command"], TRAVEL, PRESSURES], ids=str
)
def test_an_outage_bridged_by_a_line_is_a_data_alarm(tags, digits):
    events = events_of(models(), bridged(line(TIMES), tags, TROUBLE, 20, digits))

    assert story(events) == ["data raised", "data cleared"]
    assert "straight line" in events[0].message or digits


@pytest.mark.parametrize("tags", [ANALOG, ["flow"], ["position"], ["command"]], ids=str)
def test_a_tag_held_at_its_last_value_is_a_data_alarm(tags):
    readings = spoiled(line(TIMES), tags, lambda tag: tag[hours_of(TIMES) < TROUBLE].iloc[-1])

    assert "frozen" in only_data_alarm(models(), readings).message


@pytest.mark.parametrize("how", ["bridged", "silent", "zero"])
@pytest.mark.parametrize("faulty", [stuck, clogged])
def test_an_outage_clears_no_alarm(faulty, how):
    readings = {
        "bridged": bridged(faulty(), ANALOG, 15, 23),
        "silent": spoiled(faulty(), ANALOG, lambda _: np.nan, 15, 23),
        "zero": spoiled(faulty(), ANALOG, lambda _: 0.0, 15, 23),
    }[how]

    assert [one for one in story(events_of(models(), readings)) if "failure" in one] == [
        "failure raised"
    ]


@pytest.mark.parametrize("tag", ANALOG)
def test_a_tag_that_stops_is_a_data_alarm_that_names_it(tag):
    alarm = only_data_alarm(models(), spoiled(line(TIMES), [tag], lambda _: np.nan))

    assert alarm.signal == tag and "silent" in alarm.message


def test_a_compressed_position_that_vanishes_is_not_healthy():
    compressed = {"valves": 8, "period": 30, "nuisances": "setpoints,daily,compression"}
    own = fitted(valvewatch.simulate(days=3, all_tags=True, **compressed).table())
    model = next(model for model in own if model.layout.tags[1].compressed)
    readings = later(days=1, seed=0, **compressed).to_pandas().query("valve == @model.valve")
    readings = spoiled(readings, ["position"], lambda _: np.nan)

    only_data_alarm([model], readings, within=11)
    scores = scores_of([model], readings)
    assert set(scores.status[hours_of(scores.time) > TROUBLE + 0.1]) == {"bad-data"}


def test_short_gaps_are_no_alarms():
    gap = (hours_of(TIMES) % 6) > 5

    assert story(events_of(models(), line(TIMES)[~gap])) == []
    assert story(events_of(models(), line(TIMES).assign(flow=lambda r: r.flow.mask(gap)))) == []


def test_gaps_that_leave_little_to_judge_are_one_alarm():
    assert story(events_of(models(), line(TIMES)[hours_of(TIMES) % 1 < 0.1])) == ["data raised"]


def test_a_range_that_the_model_never_saw_is_reported_within_a_day_or_so():
    times = coming(48)
    readings = line(times, header=1 + 8 * (hours_of(times) >= TROUBLE))

    assert "outside the range" in only_data_alarm(models(), readings, within=25).message


# At rest


@pytest.mark.parametrize("rested_before", [False, True])
@pytest.mark.parametrize("tags", [ANALOG, ANALOG[:3], ["position", "flow"]], ids=str)
@pytest.mark.parametrize("period", [10, 900])
def test_a_valve_that_is_shut_for_the_weekend_is_not_frozen(period, tags, rested_before):
    history = line(past(48 if period == 10 else 500, period), nights=rested_before)
    readings = spoiled(line(coming(72, period)), ANALOG[:3], lambda _: 0.0, TROUBLE, 66)
    own, readings = fitted(history[["time", *tags]]), readings[["time", *tags]]

    assert story(events_of(own, readings)) == []
    assert "bad-data" not in set(scores_of(own, readings).status)


def test_a_steady_command_is_not_frozen():
    steady = line(TIMES, stem=seized(TIMES, TROUBLE, 50.0))

    readings = spoiled(steady, ["command"], lambda _: 50.0)

    assert story(events_of(models(), readings)) == []
