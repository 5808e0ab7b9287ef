import numpy as np
import pytest

from pipeline.method.ranks import median, quantiles


@pytest.mark.parametrize("seed", range(20))
def test_they_are_numpys(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=random.choice([1, 2, 7, 5000])).round(random.choice([0, 9]))
    shares, before = random.permutation([0, 1, *random.random(5)]), values.copy()
    assert quantiles(values, shares).tolist() == np.quantile(values, shares).tolist()
    assert median(values) == pytest.approx(np.median(values), abs=1e-15)
    assert (values == before).all()
    values[random.integers(len(values))] = np.nan
    assert np.isnan(quantiles(values, shares[:3])).all()


@pytest.mark.parametrize("values", [[1, 2, np.inf], [1, np.inf], [-np.inf, 1], [np.inf] * 2])
def test_an_infinite_value_counts_as_in_numpys_median(values):
    assert median(values) == np.median(values)


def test_nothing_has_no_median():
    assert np.isnan(median([]))
