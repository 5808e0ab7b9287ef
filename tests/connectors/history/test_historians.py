"""What holds for every historian."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import valvewatch
from connectors.errors import FeedError
from connectors.files import Files
from connectors.files.window import as_microseconds
from connectors.history import historian, open_historian, pull
from connectors.streams import Batch, handed, is_polled, open_source, polled
from tests.connectors.streams.polling import at, gather, look, readings

HOUR = 3600
every_polled = pytest.mark.parametrize(
    "plant", ["sqlite", "postgresql", "pi", "folder"], indirect=True
)


def read(plant, tags, start, end):
    with open_historian(plant.source, plant.query) as historian:
        historian.busy = 1
        batches = historian.read(tags, as_microseconds(at(start)), as_microseconds(at(end)))
        return sorted(readings(Batch.join(list(batches))))


def test_it_gives_the_asked_tags_from_the_start_to_before_the_end_page_after_page(plant):
    for tag in plant.tags:
        plant.record(tag, [(at(n / 2), None if n == 30 else n + 0.5) for n in range(150)])
    expected = [(at(n / 2), plant.tags[0], None if n == 30 else n + 0.5) for n in range(3, 141)]
    assert read(plant, [plant.tags[0], "absent"], 1.5, 70.5) == expected
    assert read(plant, plant.tags, 1000, 2000) == []


def test_a_pull_that_was_cut_short_is_resumed_and_extended(plant, tmp_path, monkeypatch):
    sent = [(at(hours * HOUR), tag, hours + 0.5) for hours in range(0, 70, 5) for tag in plant.tags]
    for tag in plant.tags:
        plant.record(tag, [(time, value) for time, own, value in sent if own == tag])
    fetch, fetched, out = pull._fetch, [], tmp_path / "out"

    def failing_second(historian, chunk):
        if not chunk.saved():
            fetched.append(chunk.start)
        if len(fetched) == 2:
            raise FeedError("gone")
        return fetch(historian, chunk)

    def run(hours):
        tags = [*plant.tags, "absent"]
        given = {"start": at(0), "end": at(hours * HOUR), "query": plant.query, "busy": 1}
        return valvewatch.pull(plant.source, out, tag=tags, **given)

    monkeypatch.setattr(pull, "_fetch", failing_second)
    monkeypatch.setattr(pull, "RETRIES", ())
    with pytest.raises(FeedError):
        run(30)
    assert [one.readings for one in run(30)] == [6, 6, 0]
    assert [one.readings for one in run(72)] == [14, 14, 0]
    assert [(time - fetched[0]) // 86_400_000_000 for time in fetched] == [0, 1, 1, 1, 2]
    assert sorted(readings(Batch(list(Files(out))))) == sent
    assert [folder.name for folder in sorted(out.iterdir())] == [
        f"date=2025-03-0{d}" for d in "456"
    ]


@every_polled
def test_a_monitor_gets_the_outage_and_then_each_new_reading_once_and_in_order(plant):
    now = datetime.now(UTC).replace(microsecond=0)
    times = [now - timedelta(seconds=ago) for ago in (9 * HOUR, 8 * HOUR, 600, 20, 10)]
    for tag in plant.tags:
        plant.record(tag, [(time, 1.5) for time in times[:4]])
    assert is_polled(plant.source)
    given = {"query": plant.query, "since": as_microseconds(times[0]), "every": 0.05}
    with open_source(plant.source, plant.tags, **given) as source:
        found = readings(gather(source, 6))
        assert [time for time, _, _ in found] == sorted(times[1:4] * 2)
        for tag in plant.tags:  # The historian stores the second later than the first.
            plant.record(tag, [(times[4], 2.5)])
            assert readings(gather(source, 1)) == [(times[4], tag, 2.5)]
        assert source.poll(0.2) == Batch()
    assert source.poll(0) is None


@pytest.mark.parametrize("plant", ["sqlite", "pi"], indirect=True)
def test_a_monitor_begins_with_the_last_value_of_a_tag_that_has_long_been_quiet(plant):
    now, (lively, quiet) = datetime.now(UTC).replace(microsecond=0), plant.tags
    plant.record(lively, [(start := now - timedelta(seconds=60), 1.5)])
    plant.record(quiet, [(now - timedelta(days=days), days) for days in (20, 9)])
    with open_source(plant.source, plant.tags, query=plant.query) as source:
        assert sorted(readings(gather(source, 2))) == [(start, lively, 1.5), (start, quiet, 9)]


def test_a_pull_fetches_a_backfill_and_a_tag_that_had_nothing(plant, tmp_path):
    def run():
        given = {"start": at(0), "end": at(HOUR), "query": plant.query, "busy": 1}
        return [one.readings for one in valvewatch.pull(plant.source, out, tag=plant.tags, **given)]

    (holed, unseen), out = plant.tags, tmp_path / "out"
    pairs = [(at(60 * n), n + 0.5) for n in range(60)]
    plant.record(holed, pairs[:20] + pairs[21:])
    assert run() == [59, 0]
    plant.record(holed, pairs[20:21])
    plant.record(unseen, pairs)
    assert run() == run() == [60, 60]
    expected = sorted((time, tag, value) for time, value in pairs for tag in plant.tags)
    assert sorted(readings(Batch(list(Files(out))))) == expected


@pytest.mark.parametrize("plant", ["pi"], indirect=True)
def test_a_pull_asks_again_only_for_holes_and_keeps_what_the_server_has_dropped(
    plant, pi, tmp_path
):
    (whole, holed), pairs = plant.tags, [(at(60 * n), n + 0.5) for n in range(30)]
    given = {"tag": plant.tags, "start": at(0), "end": at(1800), "busy": 1}
    plant.record(whole, pairs)
    plant.record(holed, pairs[:10])
    valvewatch.pull(plant.source, tmp_path, **given)
    pi.points[holed], pi.broken[whole] = [], 500
    plant.record(holed, pairs[10:])
    pulled = valvewatch.pull(plant.source, tmp_path, **given)
    assert [(one.readings, one.note) for one in pulled] == [(30, None)] * 2


@every_polled
@pytest.mark.parametrize("seed", range(2))
def test_a_monitor_gets_every_reading_once_however_late_and_shuffled(plant, seed, monkeypatch):
    monkeypatch.setattr(polled, "NO_BURDEN", 1e6)
    monkeypatch.setattr(historian, "BUSY", 1)
    random, start = np.random.default_rng(seed), datetime.now(UTC) - timedelta(hours=12)
    times = [start.replace(microsecond=0) + timedelta(minutes=10 * n) for n in range(1, 61)]
    sent = [(time, tag, n + 0.5) for n, time in enumerate(times) for tag in plant.tags]
    # One tag is three hours behind the other, and a fifth of all readings are later still.
    delays = 36 * (np.arange(120) % 2) + random.uniform(0, 120, 120) * (random.random(120) < 0.2)
    found, given = [], {"query": plant.query, "since": as_microseconds(start)}
    with open_source(plant.source, plant.tags, **given) as source:
        for rows in np.array_split(np.argsort(np.arange(120) + delays), 8):
            for tag in plant.tags:
                if own := [(sent[row][0], sent[row][2]) for row in rows if sent[row][1] == tag]:
                    plant.record(tag, own)
            found += readings(look(source))
    assert sorted(found) == sent


@every_polled
def test_after_a_restart_each_valve_goes_on_from_its_own_time(plant):
    now, (prompt, behind) = datetime.now(UTC).replace(microsecond=0), plant.tags
    times = [now - timedelta(hours=hours) for hours in (5, 4, 3, 2, 1)]
    for tag in plant.tags:
        plant.record(tag, [(time, 1.5) for time in times])
    scored = [{prompt: as_microseconds(times[3])}, {behind: as_microseconds(times[0])}]
    with open_source(plant.source, plant.tags, query=plant.query, scored=scored) as source:
        found = sorted(readings(look(source)))
    assert found == sorted([(times[4], prompt, 1.5), *((time, behind, 1.5) for time in times[1:])])


@every_polled
def test_a_wrong_date_costs_no_other_reading(plant):
    now, tag = datetime.now(UTC).replace(microsecond=0), plant.tags[0]
    wrong = [now + timedelta(hours=12), now.replace(year=2099, day=1)]
    plant.record(tag, [(time, 9.5) for time in [now - timedelta(seconds=20), *wrong]])
    with open_source(plant.source, plant.tags, query=plant.query) as source:
        look(source)
        plant.record(tag, [(time := now - timedelta(seconds=10), 1.5)])
        assert readings(look(source)) == [(time, tag, 1.5)]


@pytest.mark.parametrize("plant", ["sqlite"], indirect=True)
def test_a_valve_that_is_behind_begins_with_its_own_time(plant):
    now, (lively, quiet) = datetime.now(UTC).replace(microsecond=0), plant.tags
    plant.record("other", [(now - timedelta(seconds=90), 1.5)])
    plant.record(quiet, [(now - timedelta(days=9), 9)])
    scored = [{"other": 0}, {lively: 0, quiet: 0}]
    with open_source(
        plant.source, ["other", *plant.tags], query=plant.query, scored=scored
    ) as feed:
        assert [tag for _, tag, _ in readings(look(feed))] == ["other"]
        plant.record(lively, [(start := now - timedelta(seconds=60), 1.5)])
        assert sorted(readings(look(feed))) == [(start, lively, 1.5), (start, quiet, 9)]


@pytest.mark.parametrize("plant", ["sqlite"], indirect=True)
def test_memory_and_slices_are_bounded_and_lose_nothing(plant, monkeypatch):
    monkeypatch.setattr(handed, "MEMORY", 100)
    monkeypatch.setattr(historian, "SLICE_ROWS", 50)
    pairs, tag = [(at(1000 * HOUR + 10 * n), n + 0.5) for n in range(2000)], plant.tags[0]
    plant.record(tag, pairs)
    with open_source(plant.source, [tag], query=plant.query, since=as_microseconds(at(0))) as feed:
        batches = [*feed.news(), *feed.news()]
        assert [len(one.keys) for one in feed._handed._series.values()] == [100]
    assert readings(Batch.join(batches)) == [(time, tag, value) for time, value in pairs]
    assert max(len(readings(batch)) for batch in batches) <= 200


@pytest.mark.parametrize("plant", ["opcua"], indirect=True)
def test_opc_ua_history_goes_on_after_the_server_restarts(plant, opcua_server, tmp_path):
    plant.record(tag := plant.tags[0], [(at(1), 1.5)])
    span = range(as_microseconds(at(0)), as_microseconds(at(9)), 10**9)
    [chunk] = pull.chunks_of(tmp_path, "", [tag], 1, span)
    with open_historian(plant.source) as opened:
        opened.wait = lambda seconds: None
        opcua_server.stop()
        opcua_server.start()
        pull.fetch(opened, chunk)
    assert pull.count_readings(chunk) == {tag: 1}


@pytest.mark.parametrize("plant", ["sqlite"], indirect=True)
def test_a_burdened_server_is_asked_for_older_readings_only_now_and_then(plant, monkeypatch):
    monkeypatch.setattr(polled, "NO_BURDEN", -1e6)
    now, (prompt, behind) = datetime.now(UTC).replace(microsecond=0), plant.tags
    old, older, recent = (now - timedelta(minutes=minutes) for minutes in (60, 90, 1))
    plant.record(prompt, [(now - timedelta(minutes=2), 1.5)])
    since = as_microseconds(now - timedelta(hours=2))
    with open_source(plant.source, plant.tags, query=plant.query, since=since) as source:
        look(source)
        plant.record(prompt, [(older, 1.5), (recent, 1.5)])
        plant.record(behind, [(old, 1.5)])
        assert readings(look(source)) == [(recent, prompt, 1.5)]
        source._sweep.due = 0
        assert readings(look(source)) == [(old, behind, 1.5)]
        source._review.due = 0
        assert readings(look(source)) == [(older, prompt, 1.5)]
