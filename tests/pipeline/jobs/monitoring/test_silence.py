import numpy as np

from pipeline.clock import SECOND, YEAR
from pipeline.jobs.monitoring.silence import Silence


def run(limits, *stretches):
    """Each stretch is its seconds, and the valves that are heard all through it."""
    names = list(limits)
    silence, events, now = Silence(names, np.array(list(limits.values())) * SECOND), [], 55 * YEAR
    for seconds, heard in stretches:
        for _ in range(seconds):
            now += SECOND
            events += silence.advance(
                np.isin(names, list(heard)), np.ones(len(names), bool), SECOND, now
            )
    return events


def steps(events):
    return [(event.valve, event.event) for event in events]


def test_one_silent_valve_has_its_own_alarm():
    events = run(dict.fromkeys("ABC", 60), (5, "ABC"), (200, "AB"), (1, "ABC"))
    assert steps(events) == [("C", "raised"), ("C", "cleared")]
    assert (events[0].time - events[0].since).total_seconds() == 60


def test_valves_that_fall_silent_together_share_an_alarm():
    limits = {"A": 60, "B": 60, "C": 60, "D": 900}
    events = run(limits, (5, "ABCD"), (10, "AB"), (1000, "A"), (1, "ABCD"))
    assert steps(events) == [(None, "raised"), (None, "updated"), (None, "cleared")]
    assert events[0].message.endswith(": B, C") and events[1].message.endswith(": B, C, D")


def test_a_valve_that_stays_away_after_an_outage_gets_its_own_alarm():
    events = run(dict.fromkeys("ABC", 60), (100, ""), (100, "AB"))
    assert steps(events) == [(None, "raised"), (None, "cleared"), ("C", "raised")]


def test_a_valve_that_reports_seldom_does_not_clear_a_dead_one():
    slowly = [(170, ""), (1, "B")] * 10
    assert [event.event for event in run({"A": 60, "B": 900}, (1, "AB"), *slowly)] == ["raised"]
