"""A valve's samples are the same with witnesses as without, however those come."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.clock import HOUR, MINUTE, YEAR
from pipeline.jobs.training.history import aligned
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.reorder import Reorder
from pipeline.method.signals.routing import Readings

OWN = tuple(Tag(role, role, None, False, 20 * MINUTE, MINUTE) for role in ("command", "pv"))
ALONE = Layout("V", MINUTE, OWN)
WITNESSED = replace(ALONE, tags=(*OWN, *(Tag("witness", n, None, True, HOUR, 0) for n in "AB")))


def feed(seed):
    """Each tag has holes and outages of its own. One witness is off the valve's grid."""
    rng, parts = np.random.default_rng(seed), []
    for channel in range(4):
        steps = rng.choice([1, 2, 15, 90], 400, p=[0.8, 0.15, 0.04, 0.01])
        time = 50 * YEAR + steps.cumsum() * MINUTE + (channel == 3) * MINUTE // 3
        parts.append(Readings(np.full(400, channel, np.int32), time, rng.normal(size=400)))
    readings = Readings.join(parts)
    return readings.take(np.argsort(readings.time, kind="stable"))


@pytest.mark.parametrize("seed", range(10))
def test_a_witness_only_lends_its_last_value(seed):
    readings = feed(seed)

    time, values = aligned(WITNESSED, readings)

    alone = aligned(ALONE, readings.take(readings.channel < 2))
    np.testing.assert_array_equal(time, alone[0][: len(time)])
    np.testing.assert_array_equal(values[:, :2], alone[1][: len(time)])
    assert len(alone[0]) - len(time) <= 1
    lent = readings.take(readings.channel == 3)
    last = np.searchsorted(lent.time, time, "right") - 1
    fresh = (last >= 0) & (time - lent.time[last] <= HOUR)
    np.testing.assert_array_equal(values[:, 3], np.where(fresh, lent.value[last], -np.inf))


@pytest.mark.parametrize("seed", range(10))
def test_no_witness_holds_up_or_costs_a_reading_of_the_valve(seed):
    readings, rng = feed(seed), np.random.default_rng(seed)
    lags = rng.integers(-2 * HOUR, 2 * HOUR, len(readings.time)) * (readings.channel > 1)
    readings = readings.take(np.argsort(readings.time + lags, kind="stable"))
    alone, witnessed = Reorder([ALONE]), Reorder([WITNESSED])

    for start in range(0, len(readings.time), 7):
        some = readings.take(slice(start, start + 7))
        given = witnessed.push(some, 60 * YEAR)
        expected = alone.push(some.take(some.channel < 2), 60 * YEAR)
        np.testing.assert_array_equal(given.take(given.channel < 2), expected)

    assert witnessed.take_dropped() == alone.take_dropped()
    assert witnessed.queues["taken"] == alone.queues["taken"]
