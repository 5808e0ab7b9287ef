import itertools
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pipeline import status
from pipeline.engine.alarms.events import Event
from pipeline.engine.model import Sensitivity
from pipeline.method.finding import finding
from pipeline.pages.episodes import Episode, episodes_by_valve
from pipeline.pages.ranking import Entry, ranked
from pipeline.store.register import Details
from pipeline.store.verdicts import Verdict

NOW = datetime(2025, 3, 1, tzinfo=UTC)
EVENT = Event(NOW, "V", "a1", 0, "raised", "failure", NOW)
RELEARNING = Verdict("a0", "V", "repaired", None, NOW, "day shift", "", NOW, "relearning", "", NOW)


def episode(state="", cleared=None, **latest):
    return Episode(replace(EVENT, **latest), NOW, cleared, state)


def found(name):
    return [finding(name, "", (0, 1))]


def wear(days, state="unacknowledged"):
    return episode(state, category="maintenance-required", limit_at=NOW + timedelta(days))


def test_the_most_urgent_valve_comes_first():
    entries = [
        Entry("failed", "alarm", [wear(3), episode(category="failure")]),
        Entry("drifted", "alarm", [episode(category="out-of-specification")]),
        Entry("worn and vital", "alarm", [wear(90)], details=Details(criticality="A")),
        Entry("worn soon", "alarm", [wear(5)]),
        Entry("worn later", "alarm", [wear(50)]),
        Entry("worn and minor", "alarm", [wear(2)], details=Details(criticality="low")),
        Entry("worn and known", "alarm", [wear(1, "acknowledged")]),
        Entry("not cured", "healthy", repair=replace(RELEARNING, check="failed")),
        Entry("upset", "alarm", [episode(kind="process", category="failure")]),
        Entry("frozen", "bad-data", [episode(kind="data", category="failure")]),
        Entry("silent", "no readings"),
        Entry("silent when down", "off", silent=True),
        Entry("came and went", "healthy", [episode(cleared=NOW)]),
        Entry("new trim", "healthy", repair=RELEARNING),
        Entry("seized before", "off", findings=found("stuck")),
        Entry("oversized before", "healthy", findings=found("oversized"), scores=[0.9]),
        Entry("unfitted", "unmonitored", notes=["too few samples"]),
        Entry("moved", "healthy", notes=["retrain it"]),
        Entry("half blind", "healthy", sensitivity=Sensitivity("", weak=True)),
        Entry("shelved", "alarm", [episode("shelved")]),
        Entry("closed as process", "closed"),
        Entry("down", "off"),
        Entry("near its bound", "healthy", scores=[0.1, 0.9, None]),
        Entry("calm", "healthy", [episode(kind="data", cleared=NOW)], scores=[0.2]),
        Entry("calm again", "healthy", [episode(kind="process", cleared=NOW)]),
    ]
    shuffled = random.Random(0).sample(entries, len(entries))
    assert [one.valve for one in ranked(shuffled)] == [one.valve for one in entries]
    assert ranked(shuffled)[0].episodes[0].latest.category == "failure"


@pytest.mark.parametrize(
    "state",
    [*status.NAMES[1:], "stopped", "closed", "no readings", "unmonitored", "out-of-service"],
)
def test_only_a_valve_that_is_judged_sound_looks_it(state):
    alarms = [[], [episode(cleared=NOW)], [episode(kind="data", cleared=NOW)]]
    for episodes, notes in itertools.product(alarms, [[], ["a note"]]):
        assert ranked([Entry("V", state, episodes, notes)])[0].group not in ("healthy", "advisory")


@pytest.mark.parametrize("doubt", [{"judged": 0.2}, {"silent": True}])
def test_a_valve_that_is_seldom_or_no_longer_judged_is_not_called_healthy(doubt):
    for episodes, group in ([], "unjudged"), ([episode(kind="data")], "data"):
        (entry,) = ranked([Entry("V", "healthy", episodes, **doubt)])
        assert (entry.group, entry.status == "healthy") == (group, False)


def test_an_alarm_keeps_its_last_verdict_when_it_clears():
    later = NOW + timedelta(hours=1)
    updated = replace(EVENT, event="updated", time=later, causes=("leak",))
    cleared = replace(EVENT, event="cleared", time=later + timedelta(hours=1))
    found = episodes_by_valve([EVENT, updated, cleared])
    assert found == {"V": [Episode(updated, NOW, cleared.time)]}


def test_a_shared_alarm_is_of_every_valve_that_it_ever_named():
    fleet = tuple(f"V{number:03}" for number in range(300))
    raised = replace(EVENT, valve=None, kind="process", valves=fleet[1:])
    found = episodes_by_valve([raised, replace(raised, event="updated", valves=fleet[:1])])
    assert sorted(found) == list(fleet)
    assert (found["V299"][0].sharers, found["V299"][0].latest.valves) == (300, fleet[:12])
