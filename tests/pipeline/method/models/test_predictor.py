from dataclasses import replace

import numpy as np
import pytest

from pipeline.jobs.training.history import samples_of
from pipeline.method.models import families
from pipeline.method.models.predictor import Packing, Predictor
from pipeline.method.models.pressures import heads
from pipeline.method.models.relation import Head, Relation, Remainder, Trend
from pipeline.method.models.trend import curve_of, lagged, with_knots
from pipeline.method.relations.flow import RESPONSE
from pipeline.method.signals.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def predicted(relation, *columns):
    """Score the columns as tags 1, 2, ...; tag 0 is the target."""
    values = np.column_stack([np.zeros(len(columns[0])), *columns])
    samples = samples_of(np.arange(1, len(values) + 1), values)
    return Predictor([Packing.of(Layout("V", 1, ()), [relation])]).predict(samples).rows


def fitted_at_random(family, seed):
    rng = np.random.default_rng(seed)
    width = 1 + seed % 4
    x = rng.normal(size=(400, width))
    y = np.sin(x @ rng.normal(size=width)) + rng.normal(0, 0.1, len(x))
    estimator, exported = families.FAMILIES[family](x, y)
    ones, new = np.ones(width), rng.normal(size=(200, width))
    inputs = tuple(range(1, width + 1))
    remainder = Remainder(family, inputs, -9 * ones, 9 * ones, 0 * ones, ones, ones, **exported)
    return estimator, new, predicted(Relation("signal", 0, Trend(0.0), remainder), *new.T)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["ridge", "pls", "polynomial", "gp", "mlp"])
def test_the_compiled_scorer_agrees_with_scikit_learn(family, seed):
    estimator, new, rows = fitted_at_random(family, seed)

    np.testing.assert_allclose(rows["expected"], estimator.predict(new).ravel(), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_gaussian_process_widens_its_bounds_by_two_deviations(seed):
    estimator, new, rows = fitted_at_random("gp", seed)

    features, regression = estimator.kernel_.transform(new), estimator.regression_
    noisy = regression.predict(features, return_std=True)[1] ** 2
    unspanned = (1 - np.sum(features**2, axis=1)) / regression.lambda_
    variance = np.maximum(noisy - 1 / regression.alpha_ + unspanned, 0)
    np.testing.assert_allclose((rows["above"] / 2) ** 2, variance, atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("seed", range(4))
def test_pca_predicts_the_value_that_its_model_finds_likeliest(seed):
    estimator, new, rows = fitted_at_random("pca", seed)

    best, lower, higher = (
        estimator.score_samples(np.column_stack([new, rows["expected"] + shift]))
        for shift in (0, -1e-3, 1e-3)
    )
    assert (best > np.maximum(lower, higher)).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_compiled_trend_agrees_with_its_reference(seed):
    rng = np.random.default_rng(seed)
    trend = Trend(
        level=20.0,
        driver=1,
        slope=rng.normal(),
        bend=rng.choice([0, 0.04, -0.02]),
        middle=50.0,
        delay=rng.uniform(0, 8),
        lag=rng.uniform(0, 10),
        driver_range=(45, 55),
        head=Head(inlet=2, outlet=3, choke=0.5, gas=seed % 2 == 1),
    )
    command = 50 + np.cumsum(rng.normal(size=300))
    inlet, outlet = rng.uniform(8, 10, 300), rng.uniform(2, 7, 300)

    rows = predicted(Relation("flow", 0, trend), command, inlet, outlet)

    head = heads(trend.head, np.column_stack([command, command, inlet, outlet]))
    reference = curve_of(trend, lagged(command, trend.delay, trend.lag)) * head
    np.testing.assert_allclose(rows["expected"], reference, atol=1e-8)


def test_doubt_starts_at_the_edge_of_the_range_and_never_excuses_a_valve_that_does_not_answer():
    trend = Trend(100.0, 1, slope=2.0, middle=50.0, measured=True, driver_range=(45, 55))

    rows = predicted(Relation("flow", 0, trend, typical=100.0), np.array([50.0, 55, 70, 90]))

    assert rows["below"][:2].tolist() == [0, 0]
    assert (np.diff(rows["below"][1:]) > 0).all()
    assert (np.diff(rows["expected"] - rows["below"]) > 0).all()


@pytest.mark.parametrize("opening", [30.0, 43.0, 70.0])
def test_knots_on_an_equal_percentage_trim_allow_for_the_rest_of_its_curve(opening):
    def flow(opening):
        return 100 * 50 ** ((opening - 56) / 100)

    seen = np.linspace(49, 63, 1000)
    trend = Trend(100.0, 1, 3.0, middle=56.0, driver_range=(49, 63), travel=(0, 100))
    trend = with_knots(replace(trend, response=RESPONSE), seen, flow(seen))
    relation = Relation("flow", 0, replace(trend, head=Head(2, 3)), typical=100.0)

    (row,) = predicted(relation, [opening], [2.0], [1.0])

    assert trend.knots
    assert -row["below"] < flow(opening) - row["expected"] < row["above"]
