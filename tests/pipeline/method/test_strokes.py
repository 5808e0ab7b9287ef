"""Cutting a signal at its reversals."""

import numpy as np
import pytest

from pipeline.method.strokes import PARTS, Leg, main_strokes, noise_of, spells, strokes_of, turns
from tests.pipeline.method.tests.references import legs

each_seed = pytest.mark.parametrize("seed", range(5))


def walk(seed, count=1000):
    return np.cumsum(np.random.default_rng(seed).normal(0, 1, count))


@each_seed
def test_a_stream_and_a_whole_array_are_cut_where_the_reference_is(seed):
    values, reversal = walk(seed), 1.0 + seed
    expected = np.array(legs(values, reversal))
    strokes = strokes_of(values, reversal)
    np.testing.assert_array_equal(strokes.edges[:, [0, -1]], expected[:, :2])

    leg = Leg.zeros(1)[0]
    leg.furthest = values[0]
    travels = np.array([turns(leg, value, reversal) for value in values])
    np.testing.assert_array_equal(np.flatnonzero(travels), expected[:-1, 2])
    np.testing.assert_allclose(travels[travels > 0], np.abs(strokes.travel[:-1]))


@each_seed
def test_strokes_alternate_and_are_cut_into_equal_travels(seed):
    values = walk(seed)
    strokes = strokes_of(values, 3.0)
    assert (strokes.travel[1:] * strokes.travel[:-1] < 0).all() and (abs(strokes.travel) > 3).all()
    assert (np.diff(strokes.edges) > 0).all()
    parts = np.diff(np.interp(strokes.edges, np.arange(len(values)), values))
    np.testing.assert_allclose(parts / strokes.travel[:, None], 1 / PARTS)


@each_seed
def test_no_stroke_spans_a_gap(seed):
    values = walk(seed)
    values[np.random.default_rng(seed).integers(0, len(values), 30)] = np.nan
    ends = strokes_of(values, 2.0).edges[:, [0, -1]].astype(int)
    assert len(ends) > 30 and all(np.isfinite(values[a : b + 1]).all() for a, b in ends)


@pytest.mark.parametrize("values", [[], [1.0], [1.0] * 9, [np.nan] * 9, [0.0, 0.9, 0.0, -0.9]])
def test_what_does_not_move_has_no_strokes(values):
    assert not len(strokes_of(np.array(values), 1.0))


@each_seed
def test_a_noisy_cycle_gives_its_period_and_swing_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    period, unit = rng.uniform(20, 200), 10 ** rng.uniform(-3, 3)
    values = np.sin(2 * np.pi * np.arange(3000) / period) + rng.normal(0, 0.1, 3000)
    strokes = main_strokes(unit * (values + 100))
    assert strokes.period == pytest.approx(period, rel=0.05)
    assert np.median(abs(strokes.travel)) == pytest.approx(2 * unit, rel=0.15)


@each_seed
def test_ramps_and_a_few_jumps_are_no_noise(seed):
    rng = np.random.default_rng(seed)
    values = np.cumsum(5 + 100 * (rng.random(3000) < 0.005)) + rng.normal(0, 0.3, 3000)
    assert noise_of(values) == pytest.approx(0.3, rel=0.1)


@each_seed
def test_spells_cover_exactly_what_is_true(seed):
    mask, rebuilt = walk(seed) % 5 < 2, np.zeros(1000, bool)
    for start, stop in (found := spells(mask)):
        rebuilt[start:stop] = True
    assert (rebuilt == mask).all() and (np.diff(found.ravel()) > 0).all()
