import numpy as np
import pytest

from sim.historian import LONGEST_SILENCE, Block, compress


def kept(values, deviation, pieces=1):
    times = np.arange(len(values)) * 60_000_000
    blocks = (
        Block(times[rows], values[rows, None, None], np.ones((len(rows), 1, 1), bool))
        for rows in np.array_split(np.arange(len(values)), pieces)
    )
    thinned = compress(blocks, np.array([0]), np.array([[deviation]]))
    return np.flatnonzero(np.concatenate([block.stored for block in thinned]))


@pytest.mark.parametrize("seed", range(5))
def test_lines_between_kept_points_stay_within_the_deviation_however_the_run_is_cut(seed):
    values = np.random.default_rng(seed).normal(0, 0.1, 2000).cumsum()
    rows = kept(values, 0.5)
    assert len(rows) < 200
    assert abs(np.interp(range(2000), rows, values[rows]) - values).max() <= 0.5 + 1e-9
    assert np.array_equal(kept(values, 0.5, pieces=700), rows)


def test_a_constant_is_stored_every_eight_hours():
    assert np.diff(kept(np.ones(1441), 0.5)).tolist() == [LONGEST_SILENCE / 60] * 3


def test_both_sides_of_a_step_are_stored():
    assert kept(np.repeat([0.0, 1.0], 50), 0.004).tolist() == [0, 49, 50, 99]


def test_a_bad_spell_leaves_one_marker_between_its_good_neighbours():
    assert kept(np.repeat([1, np.nan, 1], 10), 0.5).tolist() == [0, 9, 10, 20, 29]
