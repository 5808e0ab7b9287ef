from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from pipeline.clock import DAY, HOUR, MINUTE, SECOND, YEAR
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.reorder import Reorder
from pipeline.method.signals.routing import Readings

START = 55 * YEAR
NOW = START + 10 * YEAR
EVERY = np.arange(2)


def buffer(allowance=30, **tag):
    """Two valves at 10 s: the channels 0 and 1, and 2 and 3."""
    tags = tuple(Tag(role, role, None, False, 50 * SECOND, 10 * SECOND) for role in ("a", "b"))
    tags = tuple(replace(one, **tag) for one in tags)
    return Reorder([Layout(name, 10 * SECOND, tags) for name in "AB"], allowance * SECOND)


def readings(pairs):
    channel, second = np.array(pairs, float).reshape(-1, 2).T
    return Readings(channel.astype(np.int32), START + (second * SECOND).astype(int), second.copy())


def rows(*seconds):
    return [(channel, second) for second in seconds for channel in (0, 1)]


def listed(given):
    return list(zip(given.channel.tolist(), given.value.tolist(), strict=True))


def push(reorder, pairs, now=NOW, backfill=False):
    return listed(reorder.push(readings(pairs), now, backfill))


def dropped(reorder):
    counts = Counter()
    for reason, _, count in reorder.take_dropped():
        counts[reason] += count
    return counts


def restarted(reorder):
    successor = buffer()
    successor.valve_state[:], successor.tag_state[:] = reorder.valve_state, reorder.tag_state
    successor.hold(reorder.held(EVERY))
    return successor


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
    assert dropped(reorder) == {"late": 2, "repeated": 4}


@pytest.mark.parametrize("ahead", [HOUR, YEAR, 20 * YEAR])
def test_a_reading_from_the_future_makes_no_other_late(ahead):
    reorder = running()
    for second in range(110, 400, 10):
        assert push(reorder, [(0, second + ahead / SECOND), *rows(second)]) == rows(second)
    assert reorder.take_dropped() == [("dated in the future", 0, 29)]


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
    after = np.arange(0, 610, 10) + 30 * DAY / SECOND
    assert push(running(), rows(*after)) == rows(*after)


@pytest.mark.parametrize(("minutes", "live"), [(4, False), (4, True), (45, True), (300, True)])
@pytest.mark.parametrize("max_gap", [50 * SECOND, HOUR])
def test_a_clock_that_is_wrong_for_a_while_costs_only_what_it_dated(minutes, live, max_gap):
    reorder, given, glitch = buffer(max_gap=max_gap), [], range(600, 600 + 60 * minutes, 10)
    for second in range(0, 21_600, 10):
        now = START + second * SECOND if live else NOW
        given += push(reorder, rows(second + 72_000 * (second in glitch)), now)
    assert given == rows(*(second for second in range(0, 21_600, 10) if second not in glitch))
    assert dropped(reorder) == {"dated in the future": 2 * len(glitch)}


def test_a_reading_ahead_of_the_wall_clock_is_doubted_though_its_tag_may_have_long_gaps():
    reorder, now = buffer(max_gap=9 * HOUR), START + 100 * SECOND
    push(reorder, rows(*range(0, 110, 10)), now)
    assert push(reorder, [(0, 7200), *rows(110)], now) == rows(110)
    assert dropped(reorder) == {"dated in the future": 1}


@pytest.mark.parametrize("flagged", [True, False])
def test_a_gap_that_is_filled_after_live_readings_have_come_loses_none(flagged):
    """The backlog of three hours takes 20 minutes. Unflagged, it is told by the wall clock."""
    reorder, given, back = running(), [], 10_910
    backlog = np.array_split(np.arange(110, back, 10), 120)
    for step, second in enumerate(range(back, back + 1500, 10)):
        now = NOW if flagged else START + second * SECOND
        given += push(reorder, rows(second), now)
        if 6 <= step < 126:
            given += push(reorder, rows(*backlog[step - 6]), now, backfill=flagged)
    assert given == rows(*range(110, back + 1500, 10)) and not dropped(reorder)


def test_an_idle_valve_believes_a_leap_only_as_far_as_the_feed_is_known_to_have_come():
    reorder = running()
    push(reorder, rows(3000))
    assert listed(reorder.flush(EVERY)) == []
    push(reorder, [(2, second) for second in range(3000, 3030, 10)])
    assert listed(reorder.flush(EVERY[:1])) == rows(3000)


@pytest.mark.parametrize(("minutes", "expected"), [(10, True), (10, False), (180, True)])
def test_a_tag_that_lags_is_waited_for_once_that_is_known_also_after_a_restart(minutes, expected):
    reorder, given, lag, lost = buffer(), [], 60 * minutes, []
    if expected:
        reorder.expect_lags()
    for second in range(0, 6 * lag, 10):
        given += push(reorder, [(0, second), *[(1, second - lag)] * (second >= lag)])
        lost += reorder.take_dropped()
        reorder = restarted(reorder) if second == 3 * lag else reorder
    lagging = [second for channel, second in given if channel]
    assert lagging == list(range(int(lagging[0]), 5 * lag, 10)) and lagging[0] <= lag
    assert lost == [("late", 1, 1)] * int(lagging[0] / 10)
    assert (not lost) == (expected and minutes < 15)


@pytest.mark.parametrize("hold", [False, True])
def test_a_tag_that_once_lagged_and_then_falls_silent_delays_the_others_little(hold):
    reorder = buffer(hold=hold, role="mode" if hold else "flow")
    push(reorder, [*rows(0, 10, 20), *((0, second) for second in range(30, 3000, 10)), (1, 30)])
    given = push(reorder, [(0, second) for second in range(3000, 7000, 10)])
    assert (6990 - given[-1][1]) * SECOND == (15 * MINUTE if hold else 30 * SECOND)
    assert listed(reorder.flush(EVERY, quiet=15 * MINUTE))[-1] == (0, 6990)


@pytest.mark.parametrize("kind", ["compressed", "hold"])
def test_a_compressed_tag_is_waited_for_until_it_has_caught_up(kind):
    reorder, given = buffer(**{kind: True}), []
    for second in range(0, 30_000, 10):
        given += push(
            reorder, [(0, second), *[(1, second - 3600)] * (second in range(3600, 10**5, 300))]
        )
    assert [second for channel, second in given if channel] == list(range(3600, 26_400, 300))
    given = push(reorder, [(1, 30_000), *((0, second) for second in range(30_000, 33_000, 10))])
    assert (32_990 - given[-1][1]) * SECOND == 15 * MINUTE


def test_a_clock_that_stays_ahead_counts_as_silence_and_then_loses_nothing():
    reorder, given, ahead = running(), [], 3 * 3600
    for second in range(110, 120 + ahead + 10, 10):
        heard = reorder.queues["taken"][0]
        given += push(reorder, rows(second + ahead), START + second * SECOND)
        assert given or reorder.queues["taken"][0] == heard
    assert given == rows(*range(110 + ahead, 130 + 2 * ahead, 10)) and not dropped(reorder)


def test_the_longest_holes_of_the_last_day_are_known_until_they_are_filled():
    def holes():
        return [tuple((time - START) // SECOND for time in span) for span in reorder.holes(0)]

    reorder, missed = buffer(), {1000: 300, 2000: 90, 3000: 100, 4000: 110, 5000: 120, 6000: 60}
    gone = {second for at, span in missed.items() for second in range(at + 10, at + span)}
    push(reorder, rows(*(second for second in range(0, 7000, 10) if second not in gone)))
    push(reorder, [(0, 1010), (0, 1020)])
    assert holes() == [(1020, 1300), (3000, 3100), (4000, 4110), (5000, 5120)]
    push(reorder, rows(*range(7000, 91_000, 10)))
    assert holes() == [(5000, 5120)]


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
