import numpy as np
import pytest
from scipy.signal import lfilter

from pipeline.clock import HOUR, YEAR
from pipeline.errors import InputError
from pipeline.method.tests.bounds import fit_tail
from pipeline.method.tests.rate import interval_of


def test_tails_from_short_histories_keep_their_rate_on_average():
    noise = np.random.default_rng(0).standard_t(8, 2_000_000)
    statistic = np.abs(lfilter([1 / 16], [1, -15 / 16], noise))
    peaks = statistic.reshape(-1, 200).max(axis=1)
    tails = [fit_tail(history, 16, 20_000, 1.0) for history in np.split(statistic, 100)]

    for interval, lowest in ((5_000, 0.5), (200_000, 0.1)):
        alarms = np.mean([np.sum(peaks > tail.bound(interval)) for tail in tails])
        assert lowest < alarms / (len(statistic) / interval) < 1.1


@pytest.mark.parametrize(
    ("rate", "interval"), [("4/year", YEAR / 4), (" 0.5 per Hour", 2 * HOUR), ("2/years", YEAR / 2)]
)
def test_rates_are_read_as_people_write_them(rate, interval):
    assert interval_of(rate) == interval


@pytest.mark.parametrize("rate", ["4", "0/year", "-1/day", "4/fortnight", ""])
def test_a_bad_rate_shows_a_good_one(rate):
    with pytest.raises(InputError, match="such as 4/year"):
        interval_of(rate)
