"""What every kind of relation promises, with the default choice of model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import valvewatch
from pipeline.engine.engine import Engine
from pipeline.method.relations import KINDS
from pipeline.store import model_format
from tests import benches
from tests.benches import coming, hours_of, is_night, past, seized, wander
from tests.fleets import HOUR, LATER, as_table, events_of, fitted

ONSET, LIVE = 10, 40  # hours
HISTORY = {1: 24, 10: 48, 60: 7 * 24, 900: 21 * 24}  # hours, by the period in seconds


def late(times):
    return hours_of(times) >= ONSET


def line(times, **faults):
    return benches.line(times, nights=True, **faults)


def pump(times, hotter=0.0):
    """A bearing's temperature follows the load."""
    noise = np.random.default_rng(len(times)).normal(0, 0.2, (2, len(times)))
    load = 50 + 20 * wander(times, 1, 0)
    bearing = 30 + 0.3 * load + hotter + noise[0]
    return pd.DataFrame({"time": times, "context": load + noise[1], "bearing": bearing})


def shutter(times, **faults):
    return benches.shutter(times, **faults)[["time", "command", "position", "flow"]]


def tank(times, *faults):
    period = times[1] - times[0]
    options = {"valves": 1, "loops": "level", "four_tags": True, "nuisances": "setpoints,daily"}
    span = {"start": times[0], "duration": len(times) * period, "period": period}
    return valvewatch.simulate(faults=faults, **span, **options).table().to_pandas()


SEIZED_TANK = ("stuck,10h", "load-step,10h,size=15,end=20h", "load-step,20h,size=-15")


@dataclass(frozen=True)
class Case:
    plant: Callable  # of the times
    faulty: Callable
    alarm: str  # the gravest kind that the fault raises
    cause: str | None = None


CASES = {
    "position": Case(line, lambda t: line(t, stem=seized(t, ONSET)), "failure", "stuck"),
    "flow": Case(line, lambda t: line(t, trim=1 - 0.2 * late(t)), "failure"),
    "supply": Case(line, lambda t: line(t, header=1.0 - late(t)), "process", "supply"),
    "seat": Case(line, lambda t: line(t, leak=8 * (late(t) & is_night(t))), "failure", "leak"),
    "on-off": Case(shutter, lambda t: shutter(t, stem=seized(t, ONSET, 0)), "failure", "stuck"),
    "response": Case(benches.coil, lambda t: benches.coil(t, -5 * late(t)), "process"),
    "idle": Case(benches.coil, lambda t: benches.coil(t, 3 * (late(t) & is_night(t))), "process"),
    "loop": Case(
        tank, lambda t: tank(t, *(f"LV-101,{one}" for one in SEIZED_TANK)), "failure", "stuck"
    ),
    "signal": Case(pump, lambda t: pump(t, 20 * late(t)), "failure"),
}


def as_recorded(frame):
    return frame


def converted(frame, **lines):
    known = {name: line for name, line in lines.items() if name in frame}
    return frame.assign(**{name: a * frame[name] + b for name, (a, b) in known.items()})


def other_units(frame):
    """Travel from 0 to 1, flow by the second, absolute kPa and degrees Rankine."""
    return converted(
        frame,
        flow=(1 / 3600, 0),
        **dict.fromkeys(("command", "position"), (0.01, 0)),
        **dict.fromkeys(("inlet_pressure", "outlet_pressure"), (100, 101.3)),
        **dict.fromkeys(("pv", "setpoint", "context", "bearing"), (1.8, 491.67)),
    )


def in_reverse(frame):
    return converted(frame, command=(-1, 100), position=(-1, 100))


@functools.cache
def models_of(plant, period, form):
    return fitted(form(plant(past(HISTORY[period], period))), family=None)


def broken_by(models, readings):
    """Name the kinds of the relations that the readings break."""
    kinds = np.array([watch.relation.kind for watch in models[0].watches])
    steps = Engine(models).feed(as_table(readings))
    broken = np.concatenate([step.verdicts["broken"] for step in steps])
    return set(kinds[broken.reshape(-1, len(kinds)).any(axis=0)])


def test_every_kind_has_a_case():
    assert CASES.keys() == KINDS.keys()


@pytest.mark.parametrize(
    ("period", "form"),
    [*((period, as_recorded) for period in HISTORY), (60, other_units), (60, in_reverse)],
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_same_fault_gets_the_same_verdict(kind, period, form):
    case, times = CASES[kind], coming(LIVE, period)
    models, faulty = models_of(case.plant, period, form), form(case.faulty(times))

    events = events_of(models, faulty)

    assert events_of(models, form(case.plant(times))) == []
    assert kind in broken_by(models, faulty)
    assert events[0].time >= LATER + ONSET * HOUR
    assert {event.kind for event in events} - {"process"} == {case.alarm} - {"process"}
    own = [event for event in events if event.kind == case.alarm]
    assert [event.event for event in own].count("raised") == 1
    assert case.cause is None or case.cause in own[-1].causes


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_model_gives_the_same_events(kind):
    case = CASES[kind]
    models, faulty = models_of(case.plant, 60, as_recorded), case.faulty(coming(LIVE, 60))

    stored = [model_format.decode(model_format.encode(model)) for model in models]

    assert events_of(stored, faulty) == events_of(models, faulty) != []


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_stands_as_long_in_any_units(kind):
    case, lengths = CASES[kind], []
    for form in (as_recorded, other_units):
        engine = Engine(models_of(case.plant, 60, form))
        steps = engine.feed(as_table(form(case.faulty(coming(LIVE, 60)))))
        lengths.append(sum(step.verdicts["broken"].sum() for step in steps))

    assert lengths[1] == pytest.approx(lengths[0], rel=0.05)
