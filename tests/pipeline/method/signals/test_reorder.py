import numpy as np
import pytest

from pipeline.clock import DAY, HOUR, SECOND, YEAR
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.reorder import Reorder
from pipeline.method.signals.routing import Readings

START = 55 * YEAR
NOW = START + 10 * YEAR
EVERY = np.arange(2)


def buffer(allowance=30):
    """Two valves at 10 s: the channels 0 and 1, and 2 and 3."""
    tags = tuple(Tag(role, role, None, False, 50 * SECOND, 10 * SECOND) for role in ("a", "b"))
    return Reorder([Layout(name, 10 * SECOND, tags) for name in "AB"], allowance * SECOND)


def readings(pairs):
    channel, second = np.array(pairs, float).reshape(-1, 2).T
    return Readings(channel.astype(np.int32), START + (second * SECOND).astype(int), second.copy())


def rows(*seconds):
    return [(channel, second) for second in seconds for channel in (0, 1)]


def listed(given):
    return list(zip(given.channel.tolist(), given.value.tolist(), strict=True))


def push(reorder, pairs, now=NOW):
    return listed(reorder.push(readings(pairs), now))


def running():
    reorder = buffer()
    assert push(reorder, rows(*range(0, 110, 10))) == rows(*range(0, 110, 10))
    return reorder


def test_the_next_complete_row_goes_at_once():
    reorder = running()
    assert push(reorder, [(1, 110)]) == []
    assert push(reorder, [(0, 110)]) == [(1, 110), (0, 110)]


def test_a_row_waits_for_a_missing_one_but_only_for_the_allowance():
    reorder = running()
    assert push(reorder, rows(120)) == []
    assert push(reorder, rows(110)) == rows(110, 120)
    assert push(reorder, rows(140, 150, 160)) == []
    assert push(reorder, rows(170)) == rows(140, 150, 160, 170)
    assert push(reorder, rows(130, 170, 160)) == []
    assert reorder.take_dropped() == {"late": 2, "repeated": 4, "dated in the future": 0}


@pytest.mark.parametrize("ahead", [HOUR, YEAR, 20 * YEAR])
def test_a_reading_from_the_future_makes_no_other_late(ahead):
    reorder = running()
    for second in range(110, 400, 10):
        assert push(reorder, [(0, second + ahead / SECOND), *rows(second)]) == rows(second)
    assert reorder.take_dropped() == {"late": 0, "repeated": 0, "dated in the future": 29}


def test_nor_does_it_as_the_first_or_the_last_reading():
    reorder, wrong = buffer(), [(0, YEAR / SECOND)]
    assert push(reorder, wrong + rows(0, 10, 20, 30) + wrong) == rows(0, 10, 20, 30)
    assert listed(reorder.flush(EVERY, ended=True)) == []
    assert push(reorder, rows(40)) == rows(40)


def test_a_clock_that_runs_on_beyond_tomorrow_is_not_followed():
    reorder, ahead = running(), 2 * DAY / SECOND
    assert push(reorder, rows(*np.arange(ahead, ahead + 300, 10)), now=START) == []
    assert push(reorder, rows(110)) == rows(110)


def test_a_real_gap_is_followed():
    after = np.arange(0, 60, 10) + 30 * DAY / SECOND
    assert push(running(), rows(*after)) == rows(*after)


def test_readings_too_sparse_to_bear_each_other_out_still_move_on():
    assert len(push(buffer(), rows(*range(0, 100_000, 1000)))) > 160


@pytest.mark.parametrize("seed", range(20))
def test_any_disorder_within_the_allowance_comes_out_sorted_however_it_is_cut(seed):
    random = np.random.default_rng(seed)
    seconds = np.cumsum(random.choice([10, 20, 70, 4000], 300, p=[0.9, 0.05, 0.03, 0.02]))
    sent = [(c, float(s)) for s in seconds for c in range(4) if random.random() < 0.9]
    twice = sent + [sent[n] for n in random.integers(len(sent), size=100)]
    arrived = sorted(twice, key=lambda pair: pair[1] + random.uniform(0, 30))
    whole, cut, given = buffer(), buffer(), []
    for part in np.split(np.array(arrived), np.sort(random.integers(len(arrived), size=40))):
        given += push(cut, part)
    assert given == push(whole, arrived)
    given += listed(cut.flush(EVERY, ended=True))
    assert sorted(given) == sorted(sent)
    for valve in EVERY:
        times = [second for channel, second in given if channel // 2 == valve]
        assert times == sorted(times)


def test_memory_does_not_grow_with_the_readings():
    reorder = buffer()
    for start in range(0, 200_000, 100):
        push(reorder, [(0, second) for second in range(start, start + 100, 10)])
    assert len(reorder._nodes) < 50
