from dataclasses import replace

import pyarrow as pa
import pytest

from pipeline.clock import as_time
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.report.ranking import BARS
from pipeline.retraining.drift import VALVE_MOVED
from pipeline.store import models
from pipeline.store.database import Store
from pipeline.store.summaries import save_summaries
from tests.pages import ABSENT, CLOGGED, SOUND
from tests.servers import postgres  # noqa: F401
from valvewatch import take_out_of_service
from valvewatch.web.live import LiveFleet
from valvewatch.web.scores import week_of_scores


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, plant, tmp_path):
    """The plant's models, one of a valve that stuck in its history, and two days of summaries."""
    with Store(plant.store) as store, store.reading() as connection:
        valves, fleet = models.list_valves(connection), models.models_in_use(connection)
    place = tmp_path
    if request.param == "postgres":
        place = request.getfixturevalue("postgres").new_database()
    engine = Engine(fleet)
    hours = Summaries(engine)
    with Store(place, create=True) as store, store.writing() as connection:
        for model in fleet:
            stiction = "yes" if model.valve == SOUND else "no"
            valve = replace(valves[model.valve], version=None)
            models.add_version(connection, valve, replace(model, stiction=stiction), "fit")
        doubted = replace(models.list_valves(connection)[ABSENT], finding="it passes 4% more")
        models.save_valves(connection, [doubted])
        for step in engine.feed(pa.Table.from_pandas(plant.readings, preserve_index=False)):
            save_summaries(connection, hours.add(step))
    return place


def test_the_list_carries_scores_stiction_advice_and_service(plant, location):
    take_out_of_service(CLOGGED, location, by="day shift", note="overhaul")
    end = as_time(plant.readings["time"].max().to_pydatetime())
    with Store(location) as store:
        entries = {entry.valve: entry for entry in LiveFleet(store).fleet()["entries"]}
        with store.reading() as connection:
            scores = week_of_scores(connection, [CLOGGED], {"flow"}, end)[CLOGGED]
    assert entries[CLOGGED].group == "set-aside"
    assert "overhaul" in entries[CLOGGED].notes[0]
    assert entries[SOUND].group == "unjudged"
    assert "stuck in its history" in entries[SOUND].notes[0]
    assert entries[ABSENT].notes == ["it passes 4% more", VALVE_MOVED]
    day = BARS // 7
    assert scores[: 5 * day] == [None] * 5 * day
    assert max(scores[5 * day : 6 * day]) < 1 < min(scores[6 * day :])
