import numpy as np
import pytest

from pipeline.clock import HOUR, MINUTE
from pipeline.method.diagnosis.ramps import SymptomSeries, Timeline, posterior, quantiles
from pipeline.method.diagnosis.symptoms import Scatter

SCATTER = Scatter(mean=0.0, white=1.0, quick=0.0, slow=0.04)
EDGES = np.unique(np.r_[0, np.geomspace(1, 6000, 30).astype(int)])[::-1]  # minutes ago


def fitted(change, seed):
    """Bin a hundred hours of noisy minutes, and weigh every ramp."""
    random = np.random.default_rng(seed)
    wander = 0.2 * np.sin(np.arange(6000) / 300 + random.uniform(0, 6))
    values = change(np.arange(-5999, 1) / 60) + wander + random.normal(size=6000)
    parts = np.split(values, 6000 - EDGES[1:-1])
    now = 1000 * HOUR
    line = Timeline(now - (EDGES[:-1] - 1) * MINUTE, now - EDGES[1:] * MINUTE, MINUTE)
    means, counts = np.array([(part.mean(), len(part)) for part in parts]).T
    series = SymptomSeries(line, means, counts, np.zeros(len(parts)), SCATTER)
    return line, series, posterior(line, series)


@pytest.mark.parametrize("seed", range(5))
def test_a_step_is_dated_and_sized_and_is_no_trend(seed):
    line, series, weights = fitted(lambda hours: 5.0 * (hours > -10), seed)
    assert quantiles(line.onset, weights, (0.5,))[0] == pytest.approx(-10, abs=2.5)
    assert series.amount(np.argmax(weights)).value == pytest.approx(5, abs=0.6)
    assert weights[line.growing].sum() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_ramp_is_dated_and_sized(seed):
    line, series, weights = fitted(lambda hours: np.maximum(hours + 60, 0) / 10, seed)
    assert quantiles(line.onset, weights, (0.5,))[0] == pytest.approx(-60, abs=10)
    assert series.amount(np.argmax(weights)).value == pytest.approx(6, abs=0.7)
    assert weights[line.onset + line.length > -10].sum() > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_a_healthy_wander_is_no_change(seed):
    line, series, _ = fitted(np.zeros_like, seed)
    assert np.logaddexp.reduce(line.prior + series.fits.odds) < 2


def test_all_ramps_at_once_agree_with_each_alone():
    line, series, _ = fitted(lambda hours: np.maximum(hours + 60, 0) / 10, 0)
    for ramp in np.flatnonzero(line.growing & (line.length > 20)):
        assert series.fits.values[ramp] == pytest.approx(series.amount(ramp).value)
