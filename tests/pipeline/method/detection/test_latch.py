"""Holds the compiled latch to a slow reference, and both to what operators expect of an alarm."""

import numba
import numpy as np
import pytest

from pipeline.clock import DAY, HOUR, MINUTE
from pipeline.method.tests import latch
from pipeline.method.tests.latch import GROSS_DEBT, LOUD, RELAPSE, RELEASE
from pipeline.method.tests.settings import SETTING

PHASES = {latch.SOUND: "sound", latch.STRAYING: "straying", latch.GROSS: "gross"}
START, STEP, SHORT_WAIT, LONG_WAIT = 1000 * DAY, MINUTE, 20 * MINUTE, DAY
SAMPLE = np.dtype(
    [("score", float), ("quick", float), ("dropped", bool), ("trust", float), ("moved", bool)]
)


@numba.njit
def _run(settings, states, samples, phases):
    state = states[0]
    for index, one in enumerate(samples):
        state["moved"], time = one["moved"], START + index * STEP
        latch.advance(
            settings[0], state, one["score"], one["quick"], one["dropped"], one["trust"], time, STEP
        )
        phases[index] = state["phase"]


def compiled(samples):
    settings, phases = np.zeros(1, SETTING), np.empty(len(samples), int)
    settings["short_wait"], settings["long_wait"] = SHORT_WAIT, LONG_WAIT
    _run(settings, np.zeros(1, latch.STATE), samples, phases)
    return [PHASES[phase] for phase in phases]


def reference(samples):
    phase, debt, mended, returns, relapse, phases = "sound", 0.0, 0, 0, 0, []
    for index, (score, quick, dropped, trust, moved) in enumerate(samples.tolist()):
        time, quiet = START + index * STEP, score < RELEASE
        if phase == "gross" and dropped:
            phases.append(phase := "straying")
            continue
        debt += -trust * STEP if quiet else STEP * (GROSS_DEBT if phase == "gross" else 1)
        if phase == "sound" and score > 1:
            returns = returns + 1 if time - mended < LONG_WAIT else 0
            relapse = RELAPSE * (time - mended) if returns > 1 else 0
            phase, debt = "straying", max(debt, SHORT_WAIT)
        debt = min(max(debt, relapse if score > 1 else 0), LONG_WAIT)
        if phase != "sound":
            phase = "gross" if quick > LOUD else "straying" if quick < RELEASE else phase
            if quiet and moved and not debt:
                phase, mended = "sound", time
        phases.append(phase)
    return phases


def spells(*parts, trust=1.0, moved=True):
    """Each part is a score, and the hours for which it lasts."""
    scores = np.concatenate([np.full(round(hours * HOUR / STEP), score) for score, hours in parts])
    samples = np.zeros(len(scores), SAMPLE)
    samples["score"], samples["quick"], samples["dropped"] = scores, scores, scores < RELEASE
    samples["trust"], samples["moved"] = trust, moved
    return samples


def alarms(samples):
    """List the hours at which the relation breaks and mends."""
    broken = np.array(compiled(samples)) != "sound"
    return (np.flatnonzero(np.diff(broken, prepend=False)) * STEP / HOUR).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_the_kernel_agrees_with_the_reference(seed):
    random = np.random.default_rng(seed)
    scores = random.choice([0.1, 0.1, 0.1, 0.1, 0.1, 0.7, 1.2, 5.0], 200)
    samples = spells(*zip(scores, random.lognormal(-0.5, 1.5, 200), strict=True))
    for name in ("score", "quick"):
        samples[name] *= random.uniform(0.5, 1.2, len(samples))
    for name, share in (("dropped", 0.5), ("moved", 0.9)):
        samples[name] &= random.random(len(samples)) < share
    samples["trust"] = random.choice([1, 1, 0.25], len(samples))

    phases = compiled(samples)

    assert set(phases) == set(PHASES.values())
    assert phases == reference(samples)


def test_nothing_breaks_under_its_bound():
    assert alarms(spells((0.99, 100))) == []


def test_a_gross_fault_that_plainly_ends_clears_promptly():
    raised, cleared = alarms(spells((0, 1), (9, 12), (0, 48)))

    assert raised == 1
    assert 13 < cleared < 14


def test_wear_that_chatters_about_its_bound_is_one_alarm():
    assert len(alarms(spells((0.8, 24), *[(1.1, 8), (0.8, 8), (0.3, 8)] * 20))) == 1


def test_a_fault_that_keeps_coming_back_stops_clearing():
    assert len(alarms(spells(*[(9, 0.2), (0, 3)] * 20))) == 5  # the third bout stands


def test_every_alarm_clears_after_a_quiet_day():
    assert alarms(spells((1.5, 500), (0, 48)))[1] <= 524


@pytest.mark.parametrize("unproved", [{"trust": 0.0}, {"moved": False}])
def test_quiet_that_proves_nothing_clears_nothing(unproved):
    assert alarms(spells((9, 1), (0, 100), **unproved)) == [0]
