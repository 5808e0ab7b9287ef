"""Valve or plant? Time tells, and so do a valve's neighbours."""

import functools
import itertools

import numpy as np
import pytest

from pipeline.clock import as_time
from pipeline.engine import checkpoint
from pipeline.jobs.monitoring.live_engine import LiveEngine
from tests.benches import coming, fleet, hours_of, line, past, seized
from tests.fleets import as_table, events_of, fitted, story

PERIOD, ONSET = 300, 24
TIMES = coming(8 * 24, PERIOD)
NAMES = "ABCDEF"


def between(start=ONSET, end=np.inf, times=TIMES):
    return (start <= hours_of(times)) & (hours_of(times) < end)


def bare(times, name="A", **faults):
    """A valve with no pressures, whose flow may be off for its header's sake."""
    return line(times, 10 * NAMES.index(name), **faults)[["time", "position", "flow"]]


def site(times=TIMES, names=NAMES, **faults):
    return fleet({name: bare(times, name, **faults.get(name, {})) for name in names})


@functools.cache
def models(names=NAMES, grouped=""):
    def declared(use):
        return {"group": "north" if use.valve in grouped else None}

    return fitted(site(past(14 * 24, PERIOD), names), declared=declared)


def upset(names, start=ONSET, end=ONSET + 60, size=0.5):
    return {name: {"header": 1 - size * between(start, end)} for name in names}


def worn(names, size=0.3, times=TIMES):
    return {name: {"trim": 1 - size * between(times=times)} for name in names}


def raised(events, kind):
    return [event for event in events if (event.kind, event.event) == (kind, "raised")]


def hour(event):
    return hours_of([event.time])[0]


def test_a_sound_site_is_quiet():
    assert events_of(models(), site()) == []


def test_an_offset_that_passes_within_a_shift_is_the_plants():
    events = events_of(models("A"), site(names="A", **upset("A", end=ONSET + 8)))

    assert story(events) == ["process raised", "process cleared"]
    assert events[0].valve == "A" and hour(events[0]) < ONSET + 1


def test_an_offset_that_lasts_about_a_day_turns_into_a_failure():
    events = events_of(models("A"), site(names="A", **worn("A")))

    assert story(events) == ["process raised", "process cleared", "failure raised"]
    (failure,) = raised(events, "failure")
    assert ONSET + 12 < hour(failure) < ONSET + 36
    assert abs(hours_of([failure.since]) - ONSET) < 8
    assert "at fault" in events[1].message and events[1].time == failure.time


def test_more_flow_than_any_header_could_give_is_a_failure_at_once():
    events = events_of(models("A"), site(names="A", **worn("A", -0.9)))

    assert hour(raised(events, "failure")[0]) < ONSET + 1


def test_a_stem_that_does_not_follow_is_a_failure_at_once_though_the_supply_is_lost():
    times = coming(24)
    readings = line(times, header=1 - 0.7 * between(4, times=times), stem=seized(times, 8, 20))

    events = events_of(fitted(line(past(48))), readings)

    assert story(events) == ["process raised", "process cleared", "failure raised"]
    assert events[0].causes == ("supply",)
    assert hour(raised(events, "failure")[0]) < 8.02


@pytest.mark.parametrize(("names", "grouped"), [("AB", "AB"), ("ABC", "ABC"), (NAMES, "")])
def test_an_upset_that_a_group_or_the_fleet_shares_is_one_process_alarm(names, grouped):
    events = events_of(models(grouped=grouped), site(**upset(names)))

    assert story(events) == ["process raised", "process cleared"]
    assert max((event.valves for event in events), key=len) == tuple(names)
    assert {(event.valve, event.alarm) for event in events} == {(None, events[0].alarm)}
    assert hour(events[-1]) == ONSET + 48  # on its third day, it is how the plant now runs


def test_a_valve_that_is_upset_later_joins_the_alarm_and_each_leaves_as_it_recovers():
    events = events_of(models(grouped="ABC"), site(**upset("AB"), **upset("C", ONSET + 5)))

    assert [(event.event, event.valves, event.seq) for event in events] == [
        ("raised", ("A", "B"), 0),
        ("updated", ("A", "B", "C"), 1),
        ("updated", ("B", "C"), 2),
        ("updated", ("C",), 3),
        ("cleared", ("C",), 4),
    ]


def test_a_valves_own_alarm_gives_way_to_the_one_that_it_comes_to_share():
    events = events_of(models(grouped="ABC"), site(**upset("A"), **upset("BC", ONSET + 3)))

    steps = [(event.valve, event.event) for event in events if event.event != "updated"]
    assert steps == [("A", "raised"), ("A", "cleared"), (None, "raised"), (None, "cleared")]


@pytest.mark.parametrize(("names", "grouped"), [("A", "ABC"), ("AB", ""), ("AB", NAMES)])
def test_wear_that_most_neighbours_do_not_share_is_a_failure_of_each(names, grouped):
    failures = raised(events_of(models(grouped=grouped), site(**worn(names))), "failure")

    assert sorted(event.valve for event in failures) == list(names)
    assert all(hour(event) < ONSET + 48 for event in failures)


def test_a_change_that_a_whole_group_shares_is_the_plants_however_long_it_lasts():
    times = coming(16 * 24, PERIOD)

    events = events_of(models("AB", "AB"), site(times, "AB", **worn("AB", times=times)))

    assert story(events) == ["process raised", "process cleared"]


def test_wear_is_found_in_the_midst_of_a_shared_upset():
    faults = upset("ABC", end=np.inf, size=0.3)
    faults["B"] |= {"trim": 1 - 0.4 * between(48)}

    events = events_of(models(grouped="ABC"), site(**faults))

    assert [event.valve for event in raised(events, "failure")] == ["B"]


@functools.cache
def eventful():
    faults = upset("AB", end=60) | upset("C", ONSET + 5, 70) | worn("E")
    table = as_table(site(**faults))
    events = events_of(models(grouped="ABC"), table)
    assert {(e.kind, e.valve) for e in events} >= {("process", None), ("failure", "E")}
    return table, events


@pytest.mark.parametrize("seed", range(4))
def test_any_batches_give_the_same_shared_events(seed):
    table, events = eventful()
    cuts = [0, *np.sort(np.random.default_rng(seed).integers(len(table), size=5**seed)), len(table)]

    batches = [table[start:stop] for start, stop in itertools.pairwise(cuts)]

    assert events_of(models(grouped="ABC"), *batches) == events


def test_restarts_from_a_checkpoint_change_no_event():
    table, events = eventful()
    # Also while each change of an alarm is being decided.
    rows = np.searchsorted(table["time"].cast("int64"), [as_time(event.time) for event in events])
    cuts = sorted({0, *range(0, len(table), 1777), *(rows - 15), *(rows + 1), len(table)})
    own, found, saved = models(grouped="ABC"), [], None

    for start, stop in itertools.pairwise(cuts):
        engine, valves = LiveEngine(own, [1] * len(own)), np.arange(len(own))
        if saved:
            engine.restore(checkpoint.from_bytes(saved), valves)
        found += engine.push(engine.route([table[start:stop]])[0], 0).events
        saved = checkpoint.to_bytes(engine.save(valves))

    assert found + engine.finish().events == events
