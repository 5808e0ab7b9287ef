from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import valvewatch
from pipeline.clock import HOUR, MINUTE, SECOND, YEAR
from pipeline.engine.checkpoint import from_bytes, to_bytes
from pipeline.engine.engine import Engine
from pipeline.method.signals.routing import Readings
from tests.monitored import FAULTS, PLANT, VALVES, in_order, plant, session_of

NOW = 60 * YEAR


def start(models=None, baseline=1, **settings):
    models = models or plant().models
    session = session_of(models, baseline, **settings)
    session.assign("all", [one.valve for one in models])
    return session


def restarted(session, now=NOW):
    snapshot, successor = session.take_snapshot(), start()
    for saved in snapshot.shards["all"].checkpoints:
        successor.resume(from_bytes(to_bytes(saved)), VALVES, now)
    successor.report_for(session)
    successor.unsaved = snapshot.unsaved
    return successor


@pytest.fixture(scope="module")
def live():
    run = valvewatch.simulate(start="2025-01-03", duration="3h", faults=FAULTS, **PLANT)
    return start().route(run.tables())


def between(readings, first, last):
    minutes = (readings.time - readings.time[0]) / MINUTE
    return readings.take((first <= minutes) & (minutes < last))


def statuses(session):
    return [status for _, status, _ in session.take_snapshot().shards["all"].statuses]


def wait(session, seconds):
    for second in range(seconds):
        session.listened(SECOND, NOW + second * SECOND)


@pytest.mark.parametrize("seed", range(8))
def test_disorder_batches_and_restarts_change_no_event_or_summary(live, seed):
    random = np.random.default_rng(seed)
    kept = random.random(len(live.time)) < random.choice([1, 0.97, 0.6])
    kept &= (live.time // (7 * MINUTE)) % 11 != seed
    sent = live.take(kept)
    steps = Engine(plant().models).process(sent.take(np.lexsort((sent.channel, sent.time))))
    expected = [event for step in steps for event in step.events]
    unbroken = start()
    unbroken.feed(sent, NOW)
    unbroken.finish()

    twice = Readings.join([sent, sent.take(random.random(len(sent.time)) < 0.05)])
    arrived = twice.take(np.argsort(twice.time + random.uniform(0, 30 * SECOND, len(twice.time))))
    session, done = start(), 0
    for cut in [*np.sort(random.integers(len(arrived.time), size=25)), len(arrived.time)]:
        if random.random() < 0.5:
            session, done = restarted(session), random.choice([0, done])
        session.feed(arrived.take(slice(done, cut)), NOW)
        done = cut
    session.finish()
    assert expected and in_order(session.take_results().events) == in_order(expected)

    def hours(one):
        rows = pa.concat_tables(one.take_snapshot(open_hours=True).unsaved.summaries)
        return sorted(rows.to_pylist(), key=lambda row: (row["valve"], row["signal"], row["start"]))

    assert hours(session) == hours(unbroken)


def test_an_alarm_outlasts_a_model_with_other_tags_and_relations(live):
    session = start()
    session.feed(between(live, 0, 40), NOW)
    first, *others = plant().models
    tags = tuple(replace(tag, name=tag.name.upper()) for tag in first.layout.tags)
    changed = replace(first, layout=replace(first.layout, tags=tags), watches=first.watches[::-1])
    successor = start([changed, *others])
    successor.succeed(session)
    successor.feed(between(live, 40, 49), NOW)
    assert successor.overview().statuses["alarm"] == 1
    rest = valvewatch.simulate(start="2025-01-03", duration="12h", faults=FAULTS[0], **PLANT)
    successor.feed(successor.route(rest.tables()), NOW)
    events = [event for event in successor.take_results().events if event.event != "updated"]
    assert [event.event for event in events] == ["raised", "cleared"]
    assert events[0].alarm == events[1].alarm


def test_an_outage_is_one_alarm_though_every_valve_has_a_gap(live):
    session = start()
    session.feed(between(live, 0, 15), NOW)
    wait(session, 59)
    assert not session.take_results().events and session.overview().statuses["healthy"] == 3
    wait(session, 600)
    assert session.overview().statuses["bad-data"] == 3
    session.feed(between(live, 20, 29), NOW)
    wait(session, 1)
    events = [(event.valve, event.kind, event.event) for event in session.take_results().events]
    assert events == [(None, "data", "raised"), (None, "data", "cleared")]
    assert session.overview().statuses["healthy"] == 3


def test_a_tag_that_stays_away_after_an_outage_has_its_alarm(live):
    session = start()
    session.feed(between(live, 0, 2), NOW)
    wait(session, 100)
    after = between(live, 10, 28)
    after = after._replace(time=after.time + 5 * HOUR)
    session.feed(after.take(after.channel != 1), NOW)
    wait(session, 1)
    last = session.take_results().events[-1]
    assert (last.valve, last.kind, last.event, last.seq) == ("FV-101", "data", "raised", 0)


@pytest.mark.parametrize("failed_starts", [False, True])
def test_the_monitors_own_absence_is_one_alarm(live, failed_starts):
    session, before = start(), between(live, 0, 5)
    session.feed(before, NOW)
    session.listened(SECOND, stopped := before.time[-1])
    for minute in range(0, 60 * failed_starts, 3):  # Each saves, then finds its server down.
        session = restarted(session, stopped + minute * MINUTE)
    session = restarted(session, stopped + HOUR)
    wait(session, 1)
    session.feed(between(live, 65, 80), NOW)
    wait(session, 1)
    events = [(event.valve, event.event) for event in session.take_results().events]
    assert events == [(None, "raised"), (None, "cleared")]


def test_a_feed_that_only_repeats_itself_is_silent(live):
    session = start()
    for second in range(70):
        session.feed(between(live, 0, 2), NOW)
        session.listened(SECOND, NOW + second * SECOND)
    assert ["silent" in event.message for event in session.take_results().events] == [True]


def test_a_source_that_vouches_for_its_tags_is_not_silent(live):
    session = start()
    session.feed(between(live, 0, 2), NOW)
    for _ in range(300):
        session.listened(SECOND, NOW, vouched=True)
    assert not session.take_results().events


def test_held_readings_are_scored_once_the_feed_has_idled_for_the_allowance(live):
    def scored_until():
        (saved,) = session.take_snapshot().shards["all"].checkpoints
        return saved["order"]["released"][0]

    session, sent = start(), between(live, 0, 5)
    session.feed(sent.take(sent.channel != 0), NOW)
    wait(session, 29)
    assert scored_until() < sent.time[-1]
    wait(session, 2)
    assert scored_until() == sent.time[-1]


def test_a_saved_status_is_not_shown_until_its_valve_is_heard_again(live):
    session = start()
    session.feed(between(live, 0, 40), NOW)
    assert statuses(session) == ["alarm", "healthy", "healthy"]
    session = restarted(session)
    assert statuses(session) == ["alarm", "bad-data", "bad-data"]
    session.feed(between(live, 0, 40), NOW)
    assert statuses(session) == ["alarm", "bad-data", "bad-data"], "repeats are not news"
    session.feed(between(live, 40, 41), NOW)
    assert statuses(session) == ["alarm", "healthy", "healthy"]


@pytest.mark.parametrize(("silence", "minutes"), [(None, 240), (10 * MINUTE, 10)])
def test_one_silent_valve_is_bad_data_at_once_and_an_alarm_later(silence, minutes):
    session = start(silence=silence)
    run = valvewatch.simulate(start="2025-01-03", duration="5h", **PLANT).table()
    others = session.route([run.filter(pc.field("valve") != "LV-102")])
    session.feed(between(session.route([run]), 0, 10), NOW)
    session.listened(0, NOW)
    for minute in range(10, 260, 10):
        session.feed(between(others, minute, minute + 10), NOW)
        session.listened(10 * MINUTE, NOW + minute * MINUTE)
        assert statuses(session) == ["healthy", "healthy", "bad-data"]
        events = [(event.valve, event.event) for event in session.take_results().events]
        assert events == [("LV-102", "raised")] * (minute == minutes)


def test_scoring_and_handing_over_in_parts_changes_no_event(live, monkeypatch):
    def events():
        session, successor = start(), start()
        session.feed(between(live, 0, 40), NOW)
        successor.succeed(session)
        successor.feed(between(live, 40, 180), NOW)
        return successor.take_results().events, to_bytes(successor._engine.save(np.arange(3)))

    whole, state = events()
    monkeypatch.setattr("pipeline.jobs.monitoring.live_engine.PART", 101)
    monkeypatch.setattr("pipeline.jobs.monitoring.live_engine.MOVED", 2)
    in_parts, other = events()
    assert whole and in_parts == whole
    for name, rows in from_bytes(state).items():
        assert repr(rows.tolist()) == repr(from_bytes(other)[name].tolist()), name
