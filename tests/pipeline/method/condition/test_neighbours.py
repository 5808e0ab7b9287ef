"""What is left of a flow's change once its neighbours have been heard."""

import numpy as np
import pytest

from pipeline.method.condition.neighbours import unshared


def cohorts(count=200):
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 13, count):
        changes = rng.normal(rng.normal(0, 10), 10, size)
        changes[rng.random(size) < 0.15] = np.nan
        yield changes, rng.integers(-1, 3, size)


def test_neighbours_can_only_excuse():
    for changes, groups in cohorts():
        left = unshared(changes, groups) / changes
        known = np.isfinite(changes)
        assert np.isnan(left[~known]).all() and ((left[known] >= 0) & (left[known] <= 1)).all()


def test_order_sign_and_unit_do_not_matter():
    rng = np.random.default_rng(1)
    for changes, groups in cohorts():
        order, left = rng.permutation(len(changes)), unshared(changes, groups)
        np.testing.assert_allclose(unshared(-3 * changes[order], groups[order]), -3 * left[order])


def test_a_valve_with_no_figure_has_no_say():
    for changes, groups in cohorts():
        known = np.isfinite(changes)
        alone = unshared(changes[known], groups[known])
        np.testing.assert_array_equal(unshared(changes, groups)[known], alone)


@pytest.mark.parametrize(("size", "group"), [(2, 0), (3, 0), (8, 0), (4, -1), (12, -1)])
def test_a_header_that_all_feel_a_little_unequally_leaves_nothing(size, group):
    rng = np.random.default_rng(size)
    for shared in rng.normal(0, 30, 50):
        assert not unshared(shared * rng.uniform(0.9, 1.1, size), np.full(size, group)).any()


@pytest.mark.parametrize(("size", "worn", "group"), [(2, 1, 0), (5, 2, 0), (8, 4, 0), (8, 5, -1)])
def test_wear_that_too_few_share_stays_whole(size, worn, group):
    rng = np.random.default_rng(size)
    for _ in range(50):
        changes = rng.uniform(-1, 1, size) - 20 * (np.arange(size) < worn)
        left = unshared(changes, np.full(size, group))
        assert left[:worn] == pytest.approx(changes[:worn], abs=1.3)


def test_another_groups_upset_excuses_nothing():
    changes, groups = np.array([-20.0, 0, -20, -20, -20, -20]), np.array([0, 0, 1, 1, 1, 1])
    assert unshared(changes, groups).tolist() == [-20, 0, 0, 0, 0, 0]


def test_two_strangers_are_too_few_to_excuse_a_third():
    assert unshared(np.full(3, -20.0), np.full(3, -1)).tolist() == [-20] * 3
