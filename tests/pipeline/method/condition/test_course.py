"""A quantity's level, trend and projected dates, on days whose truth is known."""

import numpy as np
import pytest

from pipeline.method.condition.course import Course, course_of, days_to

DAYS, LIMIT, RUNS = 60, 15.0, 300


def courses(truth, noise, lasting=0.0, missing=0.0):
    """`lasting` is the correlation of one day's noise with the next's."""
    rng = np.random.default_rng(0)
    for _ in range(RUNS):
        errors = rng.normal(0, noise, DAYS)
        for day in range(1, DAYS):
            errors[day] = lasting * errors[day - 1] + np.sqrt(1 - lasting**2) * errors[day]
        errors[:-1][rng.random(DAYS - 1) < missing] = np.nan
        yield course_of(truth + errors, np.full(DAYS, noise))


def ramp(days, level):
    return level * np.maximum(np.arange(DAYS) - (DAYS - 1 - days), 0) / days


@pytest.mark.parametrize(
    ("days", "level", "noise", "lasting", "missing"),
    [
        (10, 6, 0.5, 0, 0),
        (40, 8, 0.5, 0, 0),
        (40, -8, 1, 0, 0),
        (30, 8, 1, 0.5, 0),
        (30, 8, 1, 0, 0.3),
        (59, 5, 1, 0.5, 0),
    ],
)
def test_a_straight_line_gets_dates_that_hold_the_true_one(days, level, noise, lasting, missing):
    found = courses(ramp(days, level), noise, lasting, missing)
    dates = np.array([left for one in found if (left := days_to(LIMIT, one, noise, True))])
    earliest, likeliest, latest = dates.T
    due = days * (LIMIT / abs(level) - 1)
    assert len(dates) >= 0.9 * RUNS
    assert np.mean((earliest <= due) & (due <= latest)) >= 0.9
    assert np.median(likeliest) == pytest.approx(due, rel=0.1)
    assert ((earliest < likeliest) & (likeliest < latest)).all()
    assert np.median(latest / earliest) < 3


@pytest.mark.parametrize(("lasting", "most"), [(0.0, 0.01), (0.5, 0.05)])
@pytest.mark.parametrize("level", [0.0, 8.0])
def test_noise_has_no_trend(level, lasting, most):
    found = list(courses(level, 1.0, lasting))
    assert np.mean([one.slope != 0 for one in found]) <= most
    assert np.median([one.level for one in found]) == pytest.approx(level, abs=0.2)


@pytest.mark.parametrize("ago", [0, 2, 20])
def test_a_step_has_its_day_and_its_level_and_no_trend(ago):
    found = list(courses(8.0 * (np.arange(DAYS) >= DAYS - 1 - ago), 0.5))
    assert np.mean([one.onset == ago and abs(one.level - 8) < 1.5 for one in found]) >= 0.95
    assert np.mean([one.slope != 0 for one in found]) <= 0.01


def test_a_repair_ends_a_trend():
    worn = np.r_[np.linspace(0, 10, DAYS - 3), np.zeros(3)]
    assert all(abs(one.level) < 1.5 and not one.slope for one in courses(worn, 0.5))


def test_wear_that_has_levelled_off_has_no_date():
    found = courses(np.minimum(ramp(50, 20), 8), 0.5)
    assert np.mean([bool(days_to(LIMIT, one, 0.5, True)) for one in found]) <= 0.01


def test_what_is_shrinking_or_past_its_limit_has_no_date():
    for truth in (12 - ramp(40, 6), ramp(40, 20)):
        assert not any(days_to(LIMIT, one, 0.5, True) for one in courses(truth, 0.5))


def test_the_unit_and_the_sign_change_nothing_else():
    rng = np.random.default_rng(0)
    for days in range(5, DAYS, 5):
        values, noise = ramp(days, 6) + rng.normal(0, 0.5, DAYS), rng.uniform(0.4, 0.8, DAYS)
        level, slope, error, onset = course_of(values, noise)
        expected = -10 * level, -10 * slope, 10 * error, onset
        assert course_of(-10 * values, 10 * noise) == pytest.approx(expected)


@pytest.mark.parametrize("ago", [1, 2, 5])
def test_one_odd_day_does_not_end_a_trend(ago):
    values = np.r_[np.zeros(10), np.arange(1, 21) * 0.12]
    values[-1 - ago] -= 1.0

    assert course_of(values, np.full(30, 0.1)).slope == pytest.approx(0.12, rel=0.25)


def test_a_limit_that_is_all_but_reached_has_a_near_latest_date():
    earliest, at, latest = days_to(5, Course(4.9, 0.2, 0.01, 20), 0.2, True)

    assert earliest < at < latest < 4
