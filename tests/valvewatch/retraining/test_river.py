import json
import math

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from river import anomaly, base, compose, linear_model

import valvewatch
from pipeline.errors import InputError


@pytest.fixture
def path(logs):
    return logs(days=1, faults="FV-101,erosion,12h")


@pytest.fixture
def rows(path):
    return pq.read_table(path, filters=pc.field("valve") == "FV-101").to_pylist()


@pytest.fixture
def detector(fitted):
    return valvewatch.river_detector("FV-101", fitted)


def test_it_raises_what_replay_raises_and_never_learns_the_fault(detector, rows, path, fitted):
    scores, events = [], []
    for row in rows:
        scores.append(detector.score_one(row))
        detector.learn_one(row)
        events += detector.events
    assert events == valvewatch.replay(path, fitted).events != []
    assert scores[0] == 0
    assert all(score < 1 for score in scores[20:360]) and all(score >= 1 for score in scores[370:])


def test_it_needs_no_times_and_works_in_rivers_filter(detector, rows):
    assert isinstance(detector, base.AnomalyDetector)
    wrapped = anomaly.ThresholdFilter(detector.clone(), threshold=1)
    bare = [{name: row[name] for name in row if name not in ("time", "valve")} for row in rows]
    flags = [wrapped.classify(wrapped.score_one(row)) for row in bare]
    assert not any(flags[:360]) and all(flags[370:])


def test_a_bad_reading_is_not_judged_and_spoils_no_later_score(detector, rows):
    rows[100]["flow"] = math.nan
    scores = [(detector.score_one(row), detector.status) for row in rows[:120]]
    assert scores[0] == (0, "warming-up") and scores[100] == (0, "bad-data")
    assert 0 < scores[-1][0] < 1


def test_text_is_read_as_it_is_in_a_file(detector, rows):
    texts = [{name: str(value) for name, value in row.items()} for row in rows[:120]]
    texts = [row | {"mode": "AUTO", "running": "Running"} for row in texts]
    texts[100]["flow"] = "I/O Timeout"
    rows[100]["flow"] = pd.NA
    twin = detector.clone()
    scores = [detector.score_one(row) for row in texts]
    assert scores == pytest.approx([twin.score_one(row) for row in rows[:120]])
    assert scores[100] == 0 < scores[-1] < 1


def test_a_reading_with_other_names_is_refused(detector):
    with pytest.raises(InputError, match="command"):
        detector.score_one({"x": 1.0})


def test_a_repeated_or_earlier_time_is_not_called_healthy(detector, rows):
    assert [detector.score_one(row) for row in rows[:100]][-1] < 1
    for row in (rows[99], rows[50]):
        assert detector.score_one(row | {"flow": 0.0}) == 0
        assert detector.status == "bad-data"
    assert detector.score_one(rows[100]) < 1 and detector.status == "healthy"
    assert [detector.score_one(row) for row in (*rows[101:], rows[-1])][-1] >= 1


WRAPPERS = {
    "quantile": lambda one: anomaly.QuantileFilter(one, q=0.99),
    "threshold": lambda one: anomaly.ThresholdFilter(one, threshold=1),
    "after a transformer": lambda one: compose.Discard("valve") | anomaly.QuantileFilter(one, 0.9),
    "around a pipeline": lambda one: anomaly.QuantileFilter(compose.Discard("valve") | one, 0.9),
}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_rivers_wrappers_change_no_score_or_event(detector, rows, wrapper, timed):
    rows = [{name: row[name] for name in row if timed or name != "time"} for row in rows[:420]]
    rows[100]["flow"] = math.nan
    inner = detector.clone()
    wrapped = WRAPPERS[wrapper](inner)
    for row in rows:
        assert wrapped.score_one(row) == detector.score_one(row)
        wrapped.learn_one(row)
        assert (inner.status, inner.events) == (detector.status, detector.events)
    assert inner.status == "alarm"


def test_a_filter_keeps_a_fault_from_the_model_behind_it(detector, rows):
    regression = linear_model.LinearRegression()
    model = anomaly.ThresholdFilter(detector, 1) | compose.Select("command") | regression
    for row in rows[:380]:
        model.learn_one(row, row["flow"])
    learned = regression.weights
    for row in rows[380:420]:
        model.learn_one(row, row["flow"])
    assert regression.weights == learned != {}


def test_equal_readings_with_no_time_are_a_sample_each(detector, rows):
    row, twin = rows[0], detector.clone()
    text = json.dumps({name: row[name] for name in row if name != "time"})
    for number in range(60):
        time = row["time"] + number * (rows[1]["time"] - row["time"])
        assert detector.score_one(json.loads(text)) == twin.score_one(row | {"time": time})
        assert detector.status == twin.status
    assert detector.status != "warming-up"
