"""When a relation counts as broken, and when its valve is blamed."""

import numpy as np
import pytest

from pipeline.clock import DAY, HOUR, MINUTE
from pipeline.method.tests import latch
from pipeline.method.tests.latch import RELEASE, Latch
from tests.pipeline.method.tests.references import in_a_row

SHORTEST, LONGEST, STEP = 20 * MINUTE, DAY, 10 * MINUTE
START = 1000 * DAY


def broken(scores, step=STEP, proof=1.0, gross=False):
    state, found = Latch.zeros(1)[0], []
    for number, score in enumerate(scores):
        state.gross |= gross and score > 1
        latch.advance(state, score, proof, SHORTEST, LONGEST, START + number * step, step)
        found.append(state.broken)
    return np.array(found)


def wait_after(lasting, step=STEP, **options):
    """Give the quiet time that ends a fault which lasted so long."""
    faulty = lasting // step
    return broken([1.5] * faulty + [0.0] * (2 * DAY // step), step, **options)[faulty:].sum() * step


@pytest.mark.parametrize("seed", range(5))
def test_it_breaks_only_past_the_bound_and_mends_only_after_a_quiet_time(seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice([0.1, 0.8, 1.5], 50, p=[0.6, 0.2, 0.2])
    scores = np.repeat(levels, rng.geometric(1 / 40, 50))
    scores = np.r_[scores * rng.uniform(0.7, 1.3, len(scores)), np.zeros(LONGEST // STEP)]
    found = broken(scores)
    changes = np.diff(found.astype(int), prepend=0)
    assert found[scores > 1].all() and (scores[changes > 0] > 1).all()
    assert (in_a_row(scores <= 1)[changes < 0] * STEP >= SHORTEST).all() and (changes < 0).any()
    assert (scores[changes < 0] < RELEASE).all()
    assert not found[in_a_row(scores < RELEASE) * STEP >= LONGEST].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_score_that_hovers_about_its_bound_is_one_fault(seed):
    scores = np.random.default_rng(seed).normal(0.9, 0.2, 1000)
    assert broken(scores)[np.argmax(scores > 1) :].all()


@pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE, 20 * MINUTE])
def test_a_fault_must_be_quiet_for_as_long_as_it_lasted_at_any_sample_rate(step):
    assert wait_after(6 * HOUR, step) == pytest.approx(6 * HOUR, abs=SHORTEST + step)


def test_the_wait_has_a_longest_and_is_short_after_a_gross_fault():
    assert wait_after(5 * DAY) == pytest.approx(LONGEST, abs=STEP)
    assert wait_after(2 * DAY, gross=True) == pytest.approx(2 * HOUR, abs=SHORTEST + STEP)


def test_quiet_counts_for_as_much_as_it_proves():
    assert wait_after(6 * HOUR, proof=0.5) == pytest.approx(2 * wait_after(6 * HOUR), abs=2 * STEP)
    assert wait_after(6 * HOUR, proof=0.0) == 2 * DAY


@pytest.mark.parametrize("hours", [1, 3, 8])
def test_a_fault_that_keeps_coming_back_becomes_one(hours):
    found = broken(([1.5] + [0.0] * (hours * HOUR // STEP)) * 20)
    assert np.sum(np.diff(found.astype(int), prepend=0) > 0) <= 3


@pytest.mark.parametrize("seed", range(5))
def test_the_valve_is_blamed_once_the_time_past_a_bound_leads_by_its_patience(seed):
    past = np.random.default_rng(seed).random(300) < 0.6
    state, blamed = Latch.zeros(1)[0], []
    for accuses in past:
        latch.accuse(state, 2 if accuses else -1, 2 * HOUR, STEP)
        blamed.append(state.blamed)
    balance = np.cumsum(np.r_[0, np.where(past, STEP, -STEP)])
    lead = (balance - np.minimum.accumulate(balance))[1:]
    assert blamed == np.logical_or.accumulate(lead >= 2 * HOUR).tolist()
    assert state.blamed and state.statistic == 2
    latch.withdraw(state)
    assert not (state.blamed or state.accused)
