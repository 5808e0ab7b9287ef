"""Holds the compiled statistics to a slow reference, which works on whole series."""

import numba
import numpy as np
import pytest
from pipeline.method.tests.statistics import (
    ACTIVITY_DOUBT,
    AVERAGES,
    FAR_OUT,
    MEMORY,
    MOTION_DOUBT,
    SPREAD_DOUBT,
)

from pipeline.method.models.predictor import PREDICTION
from pipeline.method.relations.policy import (
    FAST_MEAN,
    FAST_SPREAD,
    JUMP,
    MEDIUM_MEAN,
    ROUGHNESS,
    SLOW_MEAN,
    SLOW_SPREAD,
)
from pipeline.method.tests import statistics
from pipeline.method.tests.settings import SETTING

ROWS = 1200


@numba.njit
def _run(settings, states, rows, residuals, values):
    for index in range(len(rows)):
        statistics.update(settings[0], states[0], rows[index], residuals[index])
        statistics.measure(settings[0], states[0], values[index])


def compiled(settings, rows, residuals):
    values = np.zeros((len(rows), AVERAGES))
    _run(settings, np.zeros(1, statistics.STATE), rows, residuals, values)
    return values


def average(series, memory, counted=True):
    """Weigh each sample that counts by its age, with zeros before the first."""
    counted = np.broadcast_to(counted, len(series))
    weights = (1 - 1 / memory) ** np.arange(len(series)) / memory
    return np.r_[0, np.convolve(series[counted], weights)][np.cumsum(counted)]


def level(series):
    """The plain mean while the series is short, and a fading one after."""
    levels = [0.0]
    for count, value in enumerate(series, 1):
        levels.append(levels[-1] + (value - levels[-1]) / min(count, MEMORY[MEDIUM_MEAN]))
    return np.array(levels[1:])


def last_four(series):
    return np.lib.stride_tricks.sliding_window_view(np.r_[0, 0, 0, series], 4)


def calmed(residuals, cap):
    """Bring each residual within the cap of the fast mean, unless four in a row are past it."""
    mean, kept = 0.0, []
    for four in last_four(residuals):
        kept.append(np.clip(four[-1], min(mean - cap, max(four)), max(mean + cap, min(four))))
        mean += (kept[-1] - mean) / MEMORY[FAST_MEAN]
    return np.array(kept)


def reference(setting, rows, residuals):
    values, scale, cap = np.zeros((len(rows), AVERAGES)), rows["scale"], setting["cap"]
    lower, higher, swing = setting["tolerated"]
    below = (rows["below"] + lower + rows["transient"]) / scale
    above = (rows["above"] + higher + rows["transient"]) / scale
    beyond = last_four(residuals - np.clip(residuals, -below, above))
    values[:, JUMP] = np.maximum(beyond.min(axis=1), -beyond.max(axis=1))

    calm = calmed(residuals, cap)
    for one in (FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN):
        over, under = average(calm - above, MEMORY[one]), average(-calm - below, MEMORY[one])
        values[:, one] = np.maximum(over, under)

    expected, doubt = rows["expected"], np.minimum(rows["below"], rows["above"])
    rough = np.minimum(abs(np.diff(residuals, prepend=0)), cap) - setting["usual_roughness"]
    moved = abs(np.diff(expected, prepend=0)) / scale - setting["usual_step"]
    known = (np.arange(len(rows)) > 0) & (doubt <= FAR_OUT * abs(expected))
    rough -= np.clip(ACTIVITY_DOUBT * moved, 0, cap)
    values[:, ROUGHNESS] = average(rough, MEMORY[ROUGHNESS], known) - swing

    off_centre = residuals - level(calm)
    spread = np.minimum(abs(off_centre), abs(residuals))
    active = abs(expected - level(expected)) / scale - setting["usual_activity"]
    excused = MOTION_DOUBT * rows["transient"] + abs(doubt - level(doubt))
    excused += SPREAD_DOUBT * np.maximum(rows["below"], rows["above"])
    excess = np.clip(spread - excused / scale - ACTIVITY_DOUBT * np.maximum(active, 0), -cap, cap)
    for one in (FAST_SPREAD, SLOW_SPREAD):
        values[:, one] = average(excess - setting["usual_spread"], MEMORY[one]) - swing
    if setting["two_sided"]:
        lean = average(np.sign(off_centre) * np.minimum(spread, cap), MEMORY[FAST_SPREAD])
        values[:, FAST_SPREAD] -= abs(lean)
    return np.maximum(values, 0)


def plain():
    settings, rows = np.zeros(1, SETTING), np.zeros(ROWS, PREDICTION)
    settings["cap"], settings["averages"], settings["two_sided"] = 3.0, True, True
    rows["scale"], rows["expected"] = 1.0, 50.0
    return settings, rows


def at_random(seed):
    random, (settings, rows) = np.random.default_rng(seed), plain()

    def spells(size):
        return np.repeat(random.exponential(size, 24) * (random.random(24) < 0.3), ROWS // 24)

    for name in ("usual_spread", "usual_roughness", "usual_activity", "usual_step"):
        settings[name] = random.uniform(0, 0.3)
    settings["tolerated"], settings["two_sided"] = random.uniform(0, 0.1, 3), seed % 2
    rows["expected"] = 5 + np.cumsum(random.normal(0, 0.2, ROWS))
    rows["scale"] += spells(0.5)
    rows["below"], rows["above"], rows["transient"] = spells(1), spells(1), spells(0.3)
    residuals = random.standard_t(3, ROWS) * (0.3 + spells(1)) + spells(6) - spells(6)
    return settings, rows, residuals + (-1) ** (seed // 2)


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_agrees_with_the_reference(seed):
    settings, rows, residuals = at_random(seed)

    values = compiled(settings, rows, residuals)

    assert values[:, :SLOW_MEAN].any(axis=0).all() and values[:, ROUGHNESS:].any(axis=0).all()
    np.testing.assert_allclose(values, reference(settings[0], rows, residuals), atol=1e-9)


def test_three_wild_samples_make_no_jump_and_hardly_move_a_mean():
    residuals = np.zeros(ROWS)
    residuals[100:103] = 1e6

    values = compiled(*plain(), residuals)

    assert not values[:, JUMP].any()
    assert values.max() < 1


def test_an_offset_shows_in_full_in_the_jump_and_then_in_each_mean():
    values = compiled(*plain(), np.full(ROWS, -10.0))

    assert values[:5, JUMP].tolist() == [0, 0, 0, 10, 10]
    for one in (FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN):
        assert values[MEMORY[one], one] == pytest.approx(10 * (1 - 1 / np.e), rel=0.1)
    assert values[-1, ROUGHNESS:SLOW_SPREAD] == pytest.approx(0, abs=0.01)


def test_doubt_excuses_only_its_own_side():
    settings, rows = plain()
    rows["below"] = 5.0

    low, high = (compiled(settings, rows, np.full(ROWS, way * 2.0)) for way in (-1, 1))

    assert not low[:, :ROUGHNESS].any()
    assert high[-1, :ROUGHNESS].all()
