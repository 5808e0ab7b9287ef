import functools
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from pipeline.engine.driver.driver import replay
from tests.fleets import events_of, later, plant

FAULTS = ("FV-101,stiction,5h,end=12h", "LV-102,erosion,2h,grow=1d", "PV-104,stuck,9h,end=20h")


@functools.cache
def stream():
    table = later(*FAULTS, nuisances="all")
    # A silence of the whole fleet, so that data alarms are compared too.
    table = pa.concat_tables([table[:15_000], table[17_500:]])
    events = events_of(plant(), table)
    assert {event.event for event in events} == {"raised", "updated", "cleared"}
    assert {event.kind for event in events} == {"failure", "process", "data"}
    return table, events


def in_order(events):
    return sorted(events, key=lambda event: (event.valve or "", event.alarm, event.seq))


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_give_the_same_events(seed):
    table, events = stream()
    rng = np.random.default_rng(seed)
    cuts = [0, *np.sort(rng.integers(len(table), size=4**seed)), len(table)]

    batches = [table[start:stop] for start, stop in itertools.pairwise(cuts)]

    assert events_of(plant(), *batches) == events


@pytest.mark.parametrize("seed", range(10))
def test_readings_cut_short_give_the_same_events_up_to_the_cut(seed):
    table, events = stream()
    cut = table["time"][int(np.random.default_rng(seed).integers(len(table)))]

    short = events_of(plant(), table.filter(pc.less_equal(table["time"], cut)))

    assert short == [event for event in events if event.time <= cut.as_py()]


def test_a_valve_with_direct_evidence_of_its_own_is_judged_alike_alone():
    table, events = stream()

    alone = [event for model in plant() for event in events_of([model], table)]

    # Process and data alarms wait to hear from the valve's neighbours.
    # And a day's review comes as the first of them enters the next.
    own = [
        in_order(e for e in some if e.kind == "failure" and e.time.hour) for some in (alone, events)
    ]
    assert own[0] == own[1] != []


def test_replay_sorts_what_is_unsorted():
    table, events = stream()
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))

    found = replay(plant(), [shuffled], lambda _, steps: [e for s in steps for e in s.events])

    assert in_order(found) == in_order(events)


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_every_shape_gives_the_same_events(shape):
    tables = (later(*FAULTS, shape=name) for name in (shape, "by-valve"))

    shaped, by_valve = (in_order(events_of(plant(), table)) for table in tables)

    assert shaped == by_valve != []
