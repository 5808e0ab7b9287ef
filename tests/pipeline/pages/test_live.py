import random
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import valvewatch
from pipeline.clock import DAY, as_time
from pipeline.engine.alarms.events import Event
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.errors import InputError
from pipeline.jobs.retraining.advice import VALVE_MOVED
from pipeline.pages.live.fleet import LiveFleet, Selection
from pipeline.pages.live.lately import Lately
from pipeline.pages.live.valve import valve_evidence
from pipeline.pages.page import as_json
from pipeline.pages.ranking import BARS
from pipeline.store import models
from pipeline.store.alarms import save_events
from pipeline.store.database import Store
from pipeline.store.summaries import save_summaries
from tests.pages import ABSENT, CLOGGED, SOUND
from tests.servers import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, plant, tmp_path):
    """The plant's models, and two days of summaries."""
    with Store(plant.store) as store, store.reading() as connection:
        valves, fleet = models.list_valves(connection), models.models_in_use(connection)
    place = tmp_path
    if request.param == "postgres":
        place = request.getfixturevalue("postgres").new_database()
    engine = Engine(fleet)
    hours = Summaries(engine)
    with Store(place, create=True) as store, store.writing() as connection:
        for model in fleet:
            valve = replace(valves[model.valve], version=None)
            models.add_version(connection, valve, model, "fit")
        doubted = replace(models.list_valves(connection)[ABSENT], finding="it passes 4% more")
        models.save_valves(connection, [doubted])
        for step in engine.feed(pa.Table.from_pandas(plant.readings, preserve_index=False)):
            save_summaries(connection, hours.add(step))
    return place


def test_the_list_carries_scores_advice_and_service(plant, location):
    valvewatch.take_out_of_service(CLOGGED, location, by="day shift", note="overhaul")
    end = as_time(plant.readings["time"].max().to_pydatetime())
    with Store(location) as store:
        now = datetime.now(UTC)
        with store.writing() as connection:
            save_events(connection, [Event(now, CLOGGED, "a", 0, "raised", "data", now)], 0, {})
        entries = {entry.valve: entry for entry in LiveFleet(store).listing(Selection())["entries"]}
        assert [one.state for one in entries[CLOGGED].episodes] == ["out-of-service"]
        assert [one.latest.alarm for one in valve_evidence(store, CLOGGED)["episodes"]] == ["a"]
        with store.reading() as connection:
            kept, afresh = Lately(), Lately()
            for lately, newest in ((kept, end - DAY), (kept, end), (afresh, end)):
                lately.score(connection, {CLOGGED: {"flow"}}, newest)
    assert (scores := kept.scores[CLOGGED]) == afresh.scores[CLOGGED]
    assert entries[CLOGGED].group == "set-aside"
    assert entries[CLOGGED].suppressions[0].note == "overhaul"
    assert entries[SOUND].group == "unjudged"
    assert entries[ABSENT].notes == ["it passes 4% more", VALVE_MOVED]
    day = BARS // 7
    assert scores[: 5 * day] == [None] * 5 * day
    assert max(scores[5 * day : 6 * day]) < 1 < min(scores[6 * day :])


@pytest.fixture
def store(plant, tmp_path):
    with Store(shutil.copytree(plant.store, tmp_path / "store")) as opened:
        yield opened


def save(store, events):
    with store.writing() as connection:
        save_events(connection, events, as_time(datetime.now(UTC)), {})


@pytest.mark.parametrize("seed", range(2))
def test_a_list_that_is_kept_up_equals_one_that_is_read_afresh(store, seed):
    dice, kept, last = random.Random(seed), LiveFleet(store), {}
    valves = [SOUND, CLOGGED, ABSENT]

    def happen():
        now, alarm = datetime.now(UTC), f"alarm{dice.randrange(len(last) + 2):03}"
        if alarm not in last:
            valve, kind = dice.choice([*valves, None]), dice.choice(["failure", "process", "data"])
            sharers = tuple(dice.sample(valves, 2)) if not valve and kind != "data" else ()
            last[alarm] = Event(now, valve, alarm, -1, "", kind, now, valves=sharers)
        if (before := last[alarm]).event != "cleared":
            event = dice.choice(["updated", "cleared"]) if before.event else "raised"
            causes = (dice.choice(["leak", "stuck"]),)
            last[alarm] = replace(before, seq=before.seq + 1, event=event, causes=causes)
            save(store, [last[alarm]])

    def some():
        return dice.choice(list(last))

    steps = [
        *[happen] * 7,
        lambda: valvewatch.acknowledge(some(), store, note="seen"),
        lambda: valvewatch.shelve(some(), f"{dice.randrange(1, 9)}d", store),
        lambda: valvewatch.unshelve(some(), store),
        lambda: valvewatch.close_alarm(some(), "process", store),
        lambda: valvewatch.take_out_of_service(dice.choice(valves), store),
        lambda: valvewatch.restore(dice.choice(valves), store),
        lambda: valvewatch.set_valve(dice.choice(valves), store, criticality=dice.choice("ABC")),
    ]
    happen()
    for _ in range(30):
        for step in dice.choices(steps, k=2):
            with suppress(InputError):
                step()
        afresh = LiveFleet(store)
        assert kept.entries(Selection()) == afresh.entries(Selection())
        assert kept.listing(Selection()) == afresh.listing(Selection())
    valvewatch.rename_valve(SOUND, "FV-1", store)
    valvewatch.remove_valve(CLOGGED, store)
    assert kept.entries(Selection()) == LiveFleet(store).entries(Selection())


def test_an_answer_does_not_grow_with_the_alarms(store):
    now, live = datetime.now(UTC), LiveFleet(store)
    failure = Event(now, SOUND, "failure", 0, "raised", "failure", now)
    save(store, [failure, replace(failure, seq=1, event="cleared")])
    valvewatch.acknowledge("failure", store)
    later = datetime.now(UTC)
    outages = [Event(later, SOUND, f"data{n}", 0, "raised", "data", later) for n in range(1000)]
    save(store, [*outages, *(replace(one, seq=1, event="cleared") for one in outages[10:])])
    answer = live.listing(Selection(valve=SOUND))
    assert len(as_json(answer)) < 30_000
    assert answer["entries"][0].pressing == 10
    assert "failure" in [one.latest.alarm for one in answer["opened"]["episodes"]]
    assert len(live.entries(Selection(search=SOUND))[0].episodes) == 10
