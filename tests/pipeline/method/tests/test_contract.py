"""What every test of the method promises: it is its equation, and tells a fault from none."""

import importlib
import math
import pkgutil
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import pipeline.method.tests
import valvewatch
from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.jobs.training.history import samples_of
from pipeline.method import blocks
from pipeline.method.judge.valve import Brief, Judge, Judged
from pipeline.method.models.predictor import Prediction, Predictions
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.relations.policy import Policy
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.screen import Screened
from pipeline.method.stiction.clip import judge_clip
from pipeline.method.tests import base, cycle, loop, on_off, residual, wear
from pipeline.method.tests.bounds import Bounds
from pipeline.method.tests.settings import Setting
from tests.pipeline.method.tests import references

STEP = 10 * SECOND


def setting_of(period, *tests):
    tags = (Tag(role, role, None, False, period, period) for role in ("pv", "setpoint"))
    relation = Relation("signal", 0, Trend(0.0, 1))
    limits = [math.inf] * base.COUNT
    return Setting(Layout("", period, tuple(tags)), relation, Bounds(), Policy(tests), limits)


# The streaming functions, fed a sample at a time.


def zeroed(dtype):
    """Uncompiled code reads a numpy record too slowly, so this stands in for one."""
    if dtype.names:
        return SimpleNamespace(**{name: zeroed(dtype[name]) for name in dtype.names})
    return np.zeros(dtype.shape, dtype.base) if dtype.shape else dtype.type().item()


def jump(r, below, above):
    recent = zeroed(residual.Recent.dtype)
    return [residual.jump(recent, *sample) for sample in zip(r, below, above, strict=True)]


def block_of(r, x, below, above, transient, **_):
    block = residual.block_of(r, x)
    block[[blocks.BELOW, blocks.ABOVE, blocks.TRANSIENT]] = np.sum([below, above, transient], 1)
    return block


def stall(command, astray, step):
    stay = zeroed(loop.Stay.dtype)
    for opening, off in zip(command.tolist(), astray.tolist(), strict=True):
        loop.stall(stay, opening, 1.0, 99.0, off, step)
        yield stay.stalled / SECOND


def no_answer(command, pv, error, answer, longest_stall, step):
    stay, sweep = zeroed(loop.Stay.dtype), zeroed(loop.Sweep.dtype)
    for sample in np.column_stack([command, pv, error]).tolist():
        loop.stall(stay, sample[0], 1.0, 99.0, sample[2] != 0, step)
        loop.no_answer(sweep, stay, *sample, answer, longest_stall, step)
        yield sweep.stuck


def cycling(command, error, **settings):
    state = zeroed(cycle.Cycling.dtype)
    state.rhythm.leg.furthest = command[0]
    for sample in zip(command.tolist(), error.tolist(), strict=True):
        yield state, cycle.cycle(state, *sample, **settings)


def stick_slip(command, pv, setpoint, **settings):
    states, setting = cycling(command, pv - setpoint, **settings), setting_of(settings["step"])
    clip = cycle.Clip.zeros(1)[0].points
    for (state, turned), *sample in zip(states, command, pv, setpoint, strict=True):
        if cycle.record(state, clip, *sample, turned):
            judge_clip(state, clip, setting)
        yield state.sticks


def strokes(way, short, slow, step):
    state = zeroed(on_off.Strokes.dtype)
    for sample in zip(way.tolist(), short.tolist(), strict=True):
        yield on_off.arrival(state, *sample, slow, step), on_off.stroke_time(state)


def worn(bounds, weights):
    evidence = 0.0
    for day in zip(bounds, weights, strict=True):
        yield (evidence := wear.wear(evidence, *day))


# Their inputs. With `fault` as None, these are drawn to reach every branch.


def spells(rng, values, longest, count=None):
    """Hold each value for up to so many samples."""
    return np.repeat(values, rng.integers(1, longest, len(values)))[:count]


def jumps(rng, fault):
    r, (below, above) = rng.normal(0, 0.3, 300), rng.uniform(0, 1, (2, 300))
    if fault is None:
        r += spells(rng, rng.normal(0, 3, 300), 10, 300)
    else:
        r[100 : 103 + fault] += 9  # three samples are a spike
    return {"r": r, "below": below, "above": above}


def hour_with(trouble):
    """A sound valve overdoes each move by a fifth."""

    def inputs(rng, fault):
        moves = 5 * np.sin(np.arange(360) / 20)
        r = 0.2 * moves + rng.normal(0, 0.2, 360)
        if fault is None:
            r += rng.uniform(-1, 1) * moves + rng.normal(rng.normal(0, 3), rng.uniform(), 360)
        below, above, transient = rng.uniform(0, 0.4, (3, 360))
        doubts = {"below": below, "above": 2 * above, "transient": transient}
        r += trouble(rng, moves) if fault else 0
        return {"r": r, "x": 50 + moves, "tolerated": rng.uniform(0, 0.3, 2), **doubts}

    return inputs


def stalls(rng, fault):
    if fault is None:
        command = spells(rng, rng.choice([0, 2, 50, 97, 100], 60), 30).astype(float)
        command = np.clip(command + rng.normal(0, 1, len(command)), 0, 100)
        return {"command": command, "astray": rng.random(len(command)) < 0.7, "step": STEP}
    # At its stop and still on its setpoint, a loop has lost nothing.
    command = np.minimum(np.linspace(60, 200, 400) + rng.normal(0, 0.5, 400), 100)
    return {"command": command, "astray": rng.random(400) < (0.95 if fault else 0.1), "step": STEP}


def sweeps(rng, fault):
    if fault is None:
        ends = rng.choice([0, 100, 0, 100, 40, 70], 24)
        stays, moves = rng.choice([5, 15, 40, 70, 200], 24, p=[0.1, 0.2, 0.5, 0.1, 0.1]), 10
        signs = np.where(ends > 50, -1, 1) * rng.choice([1, -1], 24, p=[0.8, 0.2])
        levels = rng.normal(50, 2, 24)
    else:  # an overload and then no load at all, with a valve that answers or does not
        ends, stays, moves, signs = [100, 0], [40, 40], 10, [-1, 1]
        levels = [50, 50 if fault else 40]
    minutes = np.cumsum([[moves, stay] for stay in stays])
    times = np.arange(minutes[-1])
    command, pv = (np.interp(times, minutes, np.repeat(one, 2)) for one in (ends, levels))
    error = 5.0 * np.repeat(signs, np.add(stays, moves))
    error = np.r_[error[:5], error[:-5]]  # so that its sign changes between the stays
    pv += rng.normal(0, 0.1, len(pv))
    settings = {"answer": 2.0, "longest_stall": 10 * MINUTE, "step": MINUTE}
    if fault is None and rng.random() < 0.25:  # a sweep then takes hours
        settings["step"] = HOUR
    return {"command": command, "pv": pv, "error": error, **settings}


def cycles(rng, fault):
    count = 1500
    if fault is None:
        size, pace, error = (
            spells(rng, rng.choice(values, 40), 300, count)
            for values in ([0, 2, 3, 8], [0.1, 0.3, 0.5], [0.02, 1, 1])
        )
    else:  # a load swings the command as far, but the pv stays on its setpoint
        size, pace, error = 3, np.full(count, 0.1), 1 if fault else 0.05
    wave = np.sin(np.cumsum(pace))
    settings = {"usual_error": 0.1, "least_swing": 1.5, "tolerated": 0, "step": STEP}
    if fault is None:
        settings |= {"tolerated": rng.choice([0, 5]), "step": rng.choice([STEP, 7 * MINUTE])}
    return {
        "command": 50 + size * wave + rng.normal(0, 0.2, count),
        "error": error * wave,
    } | settings


def flow_loop(rng, fault):
    """A load that swings is a cycle too, and no stiction."""
    sticks = rng.random() < 0.7 if fault is None else fault
    trouble = f"stiction,0,size={rng.uniform(3, 6):.1f}" if sticks else "disturbance,0"
    plant = {"valves": 1, "four_tags": True, "nuisances": "none", "seed": int(rng.integers(1000))}
    table = valvewatch.simulate(duration="6h", faults=f"FV-101,{trouble}", **plant).table()
    tags = {name: table[name].to_numpy().astype(float) for name in ("command", "pv", "setpoint")}
    return tags | {"usual_error": 0.0, "least_swing": 1.5, "tolerated": 0.0, "step": STEP}


def strokes_that(take):
    """A sound valve takes two samples, but for one late reading and a partial-stroke test."""

    def inputs(rng, fault):
        if fault is None:
            way = spells(rng, np.resize([1, -1], 40), 40)
            way = np.r_[way, np.full(200, way[-1]), -way[-1]]
            short = np.r_[spells(rng, np.arange(len(way)) % 2, 20, len(way) - 100), np.ones(100)]
        else:
            way, took = np.repeat(np.resize([1, -1], 8), 100), np.full(8, 2)
            took[2], took[4:] = 5, take if fault else 2
            short = (np.arange(100) < took[:, None]).ravel()
            start = rng.integers(110, 140)
            short[start : start + 50] = True
        return {"way": way, "short": short.astype(bool), "slow": 40.0, "step": STEP}

    return inputs


def days(rng, fault):
    if fault is None:
        return {"bounds": rng.uniform(0, 1.6, 40), "weights": rng.uniform(0.2, 1, 40)}
    bounds = rng.uniform(0, 0.7, 40)
    bounds[20 : 21 + fault] = 1.01  # one day just past the bound is not enough, and two are
    return {"bounds": bounds, "weights": np.ones(40)}


class Case(NamedTuple):
    streamed: Callable
    reference: Callable
    inputs: Callable
    bound: float  # that sound input stays under, and the fault reaches


CASES = {
    residual.Jump: Case(jump, references.jump, jumps, 1.0),
    residual.Offset: Case(
        lambda **given: [residual.offset(block_of(**given), *given["tolerated"])],
        references.offset,
        hour_with(lambda rng, moves: rng.choice([-2, 2])),
        0.5,
    ),
    residual.Swing: Case(
        lambda **given: [residual.swing(block_of(**given))],
        references.swing,
        hour_with(lambda rng, moves: -1.2 * moves),  # the stem stands still
        0.5,
    ),
    residual.Roughness: Case(
        lambda **given: [residual.roughness(block_of(**given))],
        references.roughness,
        hour_with(lambda rng, moves: rng.normal(0, 1, len(moves))),
        0.5,
    ),
    loop.Stall: Case(stall, references.stall, stalls, 600),
    loop.NoAnswer: Case(no_answer, references.no_answer, sweeps, 1),
    cycle.Cycle: Case(
        lambda **given: (state.turns for state, _ in cycling(**given)), references.cycle, cycles, 10
    ),
    cycle.StickSlip: Case(stick_slip, references.stick_slip, flow_loop, cycle.CONVINCING),
    on_off.Arrival: Case(
        lambda **given: (away for away, _ in strokes(**given)),
        references.arrival,
        strokes_that(take=100),
        120,
    ),
    on_off.StrokeTime: Case(
        lambda **given: (took for _, took in strokes(**given)),
        references.stroke_time,
        strokes_that(take=5),
        40,
    ),
    wear.Wear: Case(worn, references.wear, days, wear.ENOUGH),
}
each_test = pytest.mark.parametrize("test", CASES, ids=lambda test: test.__name__)


def streamed(test, given):
    return np.fromiter(CASES[test].streamed(**given), float)


def test_every_test_has_a_case():
    def below(kind):
        return {one for child in kind.__subclasses__() for one in (child, *below(child))}

    for module in pkgutil.iter_modules(pipeline.method.tests.__path__):
        importlib.import_module(f"pipeline.method.tests.{module.name}")
    assert below(base.Test) - {base.BlockTest} == set(CASES)


def test_each_statistic_has_a_place_of_its_own():
    places = [
        test(1.0, **more).place
        for test in CASES
        for more in (
            [{"duration": one} for one in blocks.DURATIONS]
            if issubclass(test, base.BlockTest)
            else [{}]
        )
    ]
    assert sorted(places) == [*range(len(base.NAMES)), base.WEAR]


@each_test
def test_it_has_a_running_example(test):
    assert ">>>" in test.__doc__


@each_test
def test_it_agrees_with_its_reference(test):
    seen = set()
    for seed in range(4 if test is cycle.StickSlip else 20):
        given = CASES[test].inputs(np.random.default_rng(seed), None)
        found, expected = streamed(test, given), CASES[test].reference(**given)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=f"seed {seed}")
        seen.update(found)
    assert len(seen) > 1, "the input never moved the statistic"


@each_test
@pytest.mark.parametrize("fault", [False, True], ids=["sound", "faulty"])
def test_it_speaks_on_its_fault_alone(test, fault):
    for seed in range(3):
        highest = streamed(test, CASES[test].inputs(np.random.default_rng(seed), fault)).max()
        assert (highest >= CASES[test].bound) == fault, f"seed {seed}: {highest}"


def judged_at(period, test, trouble):
    """Give the mean of a statistic from the judge, once it has had four hours to settle."""
    seconds = np.arange(0, 8 * 3600, period // SECOND)
    rng, rows = np.random.default_rng(0), Prediction.zeros(len(seconds))
    rows["expected"] = 50 + 5 * np.sin(seconds / 2000)
    rows["measured"] = rows["expected"] + rng.normal(0, 0.1, len(rows)) + trouble(seconds)
    rows["scale"] = rows["speaks"] = rows["settled"] = 1
    samples = samples_of(HOUR + seconds * SECOND, np.zeros((len(rows), 2)))
    predictions = Predictions(np.arange(len(rows)), rows)
    judged = Judged.of(samples, Screened.zeros(len(rows)), predictions, trace=True)
    judge = Judge([Brief.of([setting_of(period, test)])])
    judge.valves["day_end"] = base.NEVER
    list(judge.run(judged))
    return judged.trace[test.place, len(rows) // 2 :].mean()


ON_BLOCKS = {  # a trouble, and its statistic
    residual.Offset: (lambda seconds: 2.0, 2.0),
    residual.Swing: (lambda seconds: 2 * np.sin(seconds * 2 * np.pi / 140), math.sqrt(2)),
    residual.Roughness: (lambda seconds: np.resize([1, -1], len(seconds)), 2.0),
}


@pytest.mark.parametrize("duration", blocks.DURATIONS[1:], ids=["5 min", "1 h"])
@pytest.mark.parametrize("test", [test for test in CASES if issubclass(test, base.BlockTest)])
def test_a_block_gives_the_same_at_any_sample_rate(test, duration):
    trouble, statistic = ON_BLOCKS[test]
    periods = [one for one in (SECOND, 10 * SECOND, MINUTE) if duration >= test.fewest * one]
    found = [judged_at(period, test(1.0, duration=duration), trouble) for period in periods]
    assert found == pytest.approx([statistic] * len(periods), rel=0.1)
