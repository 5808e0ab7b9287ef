import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline.clock import as_time
from pipeline.engine.engine import Engine
from pipeline.engine.scores import Scores
from pipeline.pages.characteristic import at_usual_conditions, baseline_curve
from pipeline.pages.evidence import packed
from pipeline.pages.thinning import Thinner, traced_slots
from pipeline.store.database import Store
from pipeline.store.models import models_in_use
from tests.pages import CLOGGED, SOUND


def run(plant, readings, room, cuts=(), valves=None):
    with Store(plant.store) as store, store.reading() as connection:
        fleet = [one for one in models_in_use(connection) if not valves or one.valve in valves]
    engine, table = Engine(fleet), pa.Table.from_pandas(readings, preserve_index=False)
    thinner, scores, events = Thinner(engine, room), [], []
    for start, stop in zip([0, *cuts], [*cuts, len(table)], strict=True):
        for step in engine.feed(table[start:stop]):
            thinner.add(step)
            scores.append(Scores(engine).table(step).to_pandas())
            events += step.events
    scored = pd.concat(scores)
    scored["time"] = scored["time"].astype("int64")
    return {kept.model.valve: kept for kept in thinner}, scored, events


def relation_of(kept, role):
    return traced_slots(kept.model).index(kept.model.layout.slot(role))


@pytest.mark.parametrize("room", [32, 333])
def test_each_stretch_sums_up_its_samples_and_keeps_their_peaks(plant, room):
    readings = plant.readings.copy()
    readings.loc[readings.index[readings["valve"] == CLOGGED][1234], "flow"] *= 1.3
    kept, scores, _ = run(plant, readings, room)
    rows = kept[CLOGGED].whole[relation_of(kept[CLOGGED], "flow")]
    own = scores[(scores["valve"] == CLOGGED) & (scores["signal"] == "flow")]
    assert room // 2 <= len(rows["start"]) <= room
    own = own[own["score"].notna()].eval("left = measured - expected")
    stretches = own.groupby(np.searchsorted(rows["start"], own["time"], "right"))
    judged = rows["compared"] > 0
    for name, column, how in [
        ("compared", "score", "count"),
        ("score", "score", "max"),
        ("measured", "measured", "mean"),
        ("expected", "expected", "mean"),
        ("high", "high", "mean"),
    ]:
        np.testing.assert_allclose(rows[name][judged], stretches[column].agg(how))
    np.testing.assert_allclose(rows["spread"][judged], stretches["left"].std(ddof=0), atol=1e-6)
    read = readings[readings["valve"] == CLOGGED]
    stretches = read.groupby(np.searchsorted(rows["start"], read["time"].astype("int64"), "right"))
    for role, trace in (("flow", rows), ("command", kept[CLOGGED].whole[-3])):
        np.testing.assert_allclose(trace["least"], stretches[role].min())
        np.testing.assert_allclose(trace["most"], stretches[role].max())


@pytest.mark.parametrize("seed", range(3))
def test_what_is_kept_depends_on_neither_batches_nor_other_valves(plant, seed):
    cuts = np.sort(np.random.default_rng(seed).choice(len(plant.readings), 12))
    whole = run(plant, plant.readings, 100)[0][CLOGGED]
    apart = run(plant, plant.readings, 100, cuts, [CLOGGED])[0][CLOGGED]
    assert whole.close_ups
    for part in ("whole", "latest", "close_ups"):
        np.testing.assert_equal(getattr(apart, part), getattr(whole, part))


def test_every_sample_is_kept_around_an_alarm(plant):
    kept, _, events = run(plant, plant.readings, 100)
    raised = next(as_time(e.time) for e in events if e.valve == CLOGGED and e.kind == "failure")
    rows = kept[CLOGGED].close_ups[raised][0]
    assert set(np.diff(rows["start"])) == {kept[CLOGGED].model.layout.period}
    assert rows["alarm"].tolist() == [0] * 24 + [1] * 26


def test_a_long_gap_costs_no_detail(plant):
    readings = plant.readings.copy()
    readings.loc[readings["time"] >= "2025-01-06", "time"] += pd.Timedelta(days=900)
    assert len(run(plant, readings, 100)[0][SOUND].whole[0]["start"]) >= 50


def test_the_characteristic_shows_the_size_of_a_clog(plant):
    kept = run(plant, plant.readings, 100)[0][CLOGGED]
    flow = relation_of(kept, "flow")
    relation, rows = kept.model.watches[flow].relation, kept.whole[flow]
    curve = baseline_curve(kept.model, relation, kept.model, rows["opening"])
    baseline = np.interp(rows["opening"], curve.opening, curve.value)
    share = at_usual_conditions(kept.model, relation, rows) / baseline
    assert share[5:20] == pytest.approx(1, abs=0.02)
    assert share[-15:] == pytest.approx(0.75, abs=0.06)


def test_packing_keeps_values_to_half_a_step_even_after_a_wild_one():
    values = np.random.default_rng(0).normal(50, 10, 200)
    values[[3, 50, 51]] = np.nan, np.inf, 1e38
    changes = np.array(packed(values, 0.01)["changes"], float)
    assert np.isnan(changes).nonzero()[0].tolist() == [3, 50]
    sane = np.abs(values) < 1e3
    np.testing.assert_allclose(np.nancumsum(changes)[sane] * 0.01, values[sane], atol=0.00501)
