from dataclasses import replace

import numpy as np
import pytest

from pipeline.jobs.training.history import samples_of
from pipeline.method.models.predictor import Packing, Predictor
from pipeline.method.models.relation import OPENING, Axis, Extension, Relation, Trend
from pipeline.method.signals.layout import Layout

TREND = Trend(50.0, 0, slope=1.0, middle=50.0, driver_range=(45.0, 55.0), response=(0.85, 1.2))
PLAIN = Relation("flow", 1, TREND)
OPENINGS = np.linspace(0, 100, 1001)


def predicted(*extensions):
    samples = samples_of(np.arange(len(OPENINGS)), np.column_stack([OPENINGS, OPENINGS]))
    relation = replace(PLAIN, extensions=extensions)
    rows = Predictor([Packing.of(Layout("valve", 1, ()), [relation])]).predict(samples).rows
    return rows["expected"] - rows["below"], rows["expected"], rows["expected"] + rows["above"]


def around(middle, offset):
    return Extension((Axis(OPENING, middle, 5.0, 0.0, 0.0),), offset, 0.5)


@pytest.mark.parametrize("seed", range(20))
def test_any_extension_keeps_the_band_inside_the_one_before(seed):
    random, extensions = np.random.default_rng(seed), []
    low, _, high = predicted()
    for _ in range(5):
        axis = Axis(OPENING, random.uniform(0, 100), random.uniform(1, 30), *random.normal(0, 9, 2))
        extensions.append(Extension((axis,), random.normal(0, 20), random.uniform(0, 5)))
        new_low, expected, new_high = predicted(*extensions)
        assert np.all(np.diff([low, new_low, expected, new_high, high], axis=0) > -1e-9)
        low, high = new_low, new_high
    known = (OPENINGS > 45.01) & (OPENINGS < 54.99)
    assert np.array_equal(expected[known], predicted()[1][known])


def test_the_first_extension_of_a_range_stands():
    low, expected, high = predicted(around(80, 2.0), around(82, -2.0))
    assert (low[800], expected[800], high[800]) == pytest.approx((81.5, 82, 82.5))


def test_an_extension_fades_without_a_step():
    low, expected, high = predicted(around(80, 2.0))
    assert np.abs(np.diff([low, expected, high])).max() < 3 and np.diff(expected).max() < 0.2
    assert expected[950] == predicted()[1][950]
