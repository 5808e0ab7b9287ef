import numpy as np
import pytest

from pipeline.clock import HOUR, SECOND, YEAR
from pipeline.jobs.monitoring.cohort_order import PATIENCE, CohortOrder
from pipeline.method.signals.routing import Readings
from tests.monitored import plant

NOW, EVERY = 60 * YEAR, np.arange(3)


def start():
    return CohortOrder([model.layout for model in plant().models], np.zeros(3, int), None)


def stream(random):
    """Two hours at 10 s. The second valve is compressed, and the third has a gap."""
    valve_of = start().valve_of
    steps, channel = np.divmod(np.arange(720 * len(valve_of)), len(valve_of))
    kept = (valve_of[channel] != 1) | (random.random(len(steps)) < 0.03)
    kept &= (valve_of[channel] != 2) | (abs(steps - 300) > 100)
    time = 55 * YEAR + steps * 10 * SECOND
    return Readings(channel.astype(np.int32), time, random.random(len(time))).take(kept)


def in_batches(readings, random, count):
    cuts = np.sort(random.integers(len(readings.time), size=count))
    return (readings.take(rows) for rows in np.split(np.arange(len(readings.time)), cuts))


@pytest.mark.parametrize("seed", range(6))
def test_a_cohort_is_scored_in_order_of_time_whatever_the_batches_and_restarts(seed):
    random, order, given = np.random.default_rng(seed), start(), []
    sent = stream(random)
    # Each valve's readings come by a way of their own, up to an hour behind the others.
    delay = random.uniform(0, HOUR, 3)[order.valve_of[sent.channel]]
    arrived = sent.take(np.argsort(sent.time + delay + random.uniform(0, SECOND, len(delay))))
    for batch in in_batches(arrived, random, 4**seed):
        given.append(order.push(batch, NOW))
        if random.random() < 0.05:
            earlier, order = order, start()
            order.valve_state[:], order.tag_state[:] = earlier.valve_state, earlier.tag_state
            order.hold(earlier.held(EVERY))
    given = Readings.join([*given, order.flush(EVERY, ended=True)])
    assert (given.value == sent.value).all()


def test_a_valve_whose_clock_is_behind_delays_the_others_briefly_and_loses_nothing():
    random, order = np.random.default_rng(0), start()
    sent = stream(random)
    valve, ticks = order.valve_of[sent.channel], sent.time
    sent = sent._replace(time=sent.time - 2 * HOUR * (valve == 2))
    given = []
    for number, tick in enumerate(np.unique(ticks)):
        given += [order.push(sent.take(ticks == tick), NOW), order.wait(PATIENCE)]
        given.append(order.wait(PATIENCE))
        assert number < 3 or Readings.join(given[-3:]).time.max() == tick
    given = Readings.join([*given, order.flush(EVERY, ended=True)])
    assert sorted(given.value) == sorted(sent.value)


def test_a_valve_that_is_working_off_a_backlog_is_waited_for():
    sent, order, given = stream(np.random.default_rng(0)), start(), []
    late = order.valve_of[sent.channel] == 0
    given.append(order.push(sent.take(~late), NOW))
    for rows in np.array_split(np.flatnonzero(late), 20):
        given += [order.push(sent.take(rows), NOW), order.wait(SECOND)]
    assert (Readings.join([*given, order.flush(EVERY, ended=True)]).value == sent.value).all()
