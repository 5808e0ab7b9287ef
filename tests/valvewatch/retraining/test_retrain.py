import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import valvewatch
from pipeline.errors import InputError
from pipeline.store import models

FASTER = "2025-01-15,135"
SLOWER = "2025-01-15,60"  # so far from the history that the first models are blind


def contents(store):
    with closing(sqlite3.connect(store / "valvewatch.db")) as database:
        return list(database.iterdump())


def failures(files, store):
    events = valvewatch.replay(files, store).events
    return [
        (e.valve, e.time, e.event) for e in events if e.kind == "failure" and e.event != "updated"
    ]


def scores(files, store):
    valvewatch.replay(files, store, scores=store / "scores.parquet")
    return pq.read_table(store / "scores.parquet").to_pandas().dropna()


def decided(decisions):
    return [one.decision for one in decisions]


@pytest.mark.parametrize(("rate", "judged"), [(FASTER, 0.8), (SLOWER, 0.1)])
def test_a_new_rate_is_judged_after_one_retraining(store, logs, jsonl, rate, judged):
    later = logs(1, rates=rate)
    assert any(valve.judged < judged for valve in valvewatch.replay(later, store).valves)
    rows = jsonl("retrain", logs(rates=rate))
    assert [(row["valve"], row["decision"]) for row in rows] == [
        ("FV-101", "promoted"),
        ("LV-102", "promoted"),
    ]
    assert all("held-out" in row["reason"] for row in rows)
    assert all(valve.judged > 0.95 for valve in valvewatch.replay(later, store).valves)
    assert not [one for one in valvewatch.replay(later, store).events if one.signal == "flow"]
    assert not failures(later, store)


def test_a_fault_at_the_new_rate_is_seen_only_after_retraining(store, logs):
    faulty = logs(1, rates=SLOWER, faults="LV-102,erosion,2d,size=14")
    assert not failures(faulty, store)
    valvewatch.retrain(logs(rates=SLOWER), store)
    assert [(valve, event) for valve, _, event in failures(faulty, store)] == [("LV-102", "raised")]


def test_the_new_band_lies_inside_the_baselines_and_the_old_range_is_untouched(
    store, faster, later, logs
):
    before = scores([logs(), later], store)
    valvewatch.retrain(faster, store)
    after = scores([logs(), later], store)
    assert (after.low >= before.low - 1e-9).all() and (after.high <= before.high + 1e-9).all()
    old = before.time < datetime(2025, 1, 22, tzinfo=UTC)
    assert (after.expected == before.expected)[old].mean() > 0.98
    assert (after.high < before.high)[~old & (before.signal == "flow")].mean() > 0.9


def test_a_learned_range_is_not_learned_again_with_wear_in_it(store, faster, later, logs):
    valvewatch.retrain(faster, store)
    before = scores(later, store)
    valvewatch.retrain(logs(1, rates=FASTER, faults="LV-102,erosion,0,size=1"), store)
    assert (scores(later, store).expected == before.expected).mean() > 0.95


def test_an_alarm_survives_retraining(store, worn):
    before = failures(worn, store)
    wearing, healthy = valvewatch.retrain(worn, store)
    assert "alarm" not in wearing.reason, "no monitor has raised one"
    assert (wearing.decision, wearing.inspect) == ("kept", True) and "inspect" in wearing.reason
    assert (healthy.decision, healthy.inspect) == ("kept", False)
    assert failures(worn, store) == before != []


def test_wear_that_pushes_a_valve_into_a_new_range_is_not_learned(store, logs):
    pushed = logs(faults="FV-101,clogging,2025-01-01,size=30")
    decision = valvewatch.retrain(pushed, store)[0]
    assert (decision.decision, decision.inspect) == ("kept", True)


def test_a_suspect_valve_is_not_excused_by_a_new_rate(store, logs):
    wear = "FV-101,erosion,2025-01-15,size=3.6"
    assert valvewatch.retrain(logs(faults=wear), store)[0].inspect
    hidden = logs(1, days=21, faults=wear, rates="2025-01-21,135")
    assert not failures(hidden, store)
    assert decided(valvewatch.retrain(hidden, store, window="7d")) == ["kept", "promoted"]


def test_a_suspect_valve_just_outside_the_wide_band_stays_suspect(store, logs):
    wear = "FV-101,erosion,2025-01-15,size=3.6"
    valvewatch.retrain(logs(faults=wear), store)
    hidden = logs(1, faults=wear, rates="2025-01-21,135")
    assert valvewatch.retrain(hidden, store, window="7d")[0].inspect


def test_a_repaired_valve_is_no_longer_suspect(store, worn, logs):
    valvewatch.retrain(worn, store)
    assert not valvewatch.retrain(logs(1), store)[0].inspect
    assert valvewatch.show_model("FV-101", store).advice is None


def test_alarms_their_run_up_and_unjudged_periods_are_left_out(store, logs):
    noisy = logs(
        days=10,
        rates=FASTER,
        nuisances="setpoints,manual,gaps",
        faults="FV-101,position-sensor,3d,size=25,end=3.25d",
    )
    decisions = valvewatch.retrain(noisy, store)
    assert decisions[0].decision == "promoted"
    assert decisions[0].left_out["alarm"] >= 5.9 * 3600
    assert decisions[0].left_out["run-up to an alarm"] >= 23.9 * 3600
    assert {"off", "bad data"} <= {reason for one in decisions for reason in one.left_out}
    assert "alarm" in {one.reason for one in valvewatch.show_model("FV-101", store).left_out}
    assert not failures(logs(1, rates=FASTER), store)


def test_a_dry_run_decides_the_same_and_changes_nothing(store, faster):
    before = contents(store)
    dry = valvewatch.retrain(faster, store, dry_run=True)
    assert contents(store) == before
    assert [one.reason for one in dry] == [one.reason for one in valvewatch.retrain(faster, store)]


def test_a_second_run_changes_nothing(store, faster):
    valvewatch.retrain(faster, store)
    once = contents(store)
    assert decided(valvewatch.retrain(faster, store)) == ["kept", "kept"]
    assert contents(store) == once


def test_an_interrupted_run_is_finished_by_the_next(store, faster, monkeypatch):
    add_version = models.add_version

    def interrupted(connection, valve, *arguments, **options):
        added = add_version(connection, valve, *arguments, **options)
        if valve.valve == "LV-102":
            raise KeyboardInterrupt
        return added

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(models, "add_version", interrupted)
        valvewatch.retrain(faster, store)
    assert [one.version for one in valvewatch.list_models(store, all_versions=True)] == [1, 2, 1]
    assert decided(valvewatch.retrain(faster, store)) == ["kept", "promoted"]


def test_other_processes_decide_the_same(store, faster, monkeypatch):
    alone = valvewatch.retrain(faster, store, dry_run=True)
    monkeypatch.setattr("valvewatch.api.retrain.FEW_VALVES", 0)
    assert valvewatch.retrain(faster, store, dry_run=True) == alone


def test_the_window_is_the_latest_readings(store, faster, logs):
    assert decided(valvewatch.retrain(faster, store, window="6h")) == ["skipped", "skipped"]
    assert decided(valvewatch.retrain([faster, logs(1)], store, window="6d")) == ["kept", "kept"]


def test_a_valve_without_readings_is_skipped(store, logs):
    assert decided(valvewatch.retrain(logs(valves=1), store)) == ["kept", "skipped"]


def test_the_history_itself_teaches_nothing(store, logs):
    assert decided(valvewatch.retrain(logs(-2, 14), store)) == ["skipped", "skipped"]


def test_a_new_valve_in_readings_by_valve_is_fitted(store, logs):
    assert decided(valvewatch.retrain(logs(valves=3), store)) == ["kept", "promoted", "kept"]
    assert valvewatch.show_model("FV-103", store).baseline == 1


def test_a_new_valve_in_the_tags_file_is_fitted(logs, tmp_path):
    tags, store = tmp_path / "tags.csv", tmp_path / "wide"
    history = logs(-1, 2, valves=1, shape="wide", write_tags=tags)
    valvewatch.fit(history, store, tags=tags, model="trend", false_alarms="1/year")
    week = logs(days=2, shape="wide", write_tags=tags)
    assert [one.valve for one in valvewatch.retrain(week, store)] == ["FV-101"]
    assert valvewatch.retrain(week, store, tags=tags)[1].decision == "promoted"
    assert valvewatch.show_model("LV-102", store).false_alarms == "1/year"


def test_only_a_rebaseline_accepts_a_changed_valve(store, logs, jsonl):
    new_trim = "FV-101,erosion,2025-01-17,size=10"
    week, following = logs(faults=new_trim), logs(1, faults=new_trim)
    assert valvewatch.retrain(week, store)[0].inspect
    options = "--rebaseline", "fv-101", "--since", "2025-01-17T12:00", "--window", "11d"
    assert [row["decision"] for row in jsonl("retrain", week, following, *options)] == ["promoted"]
    overhauled, other = valvewatch.list_models(store)
    assert (overhauled.baseline, overhauled.advice, other.baseline) == (2, None, 1)
    assert overhauled.start == datetime(2025, 1, 17, 12, tzinfo=UTC)
    assert not failures(following, store)
    # Left in a schedule, the same command does not follow the valve.
    more = logs(2, faults=new_trim)
    assert jsonl("retrain", week, following, more, *options)[0]["decision"] == "kept"


def test_alarms_under_the_old_baseline_do_not_count_against_the_new(store, logs):
    week = logs(faults="FV-101,erosion,2025-01-15,size=10")
    assert valvewatch.retrain(week, store)[0].inspect
    valvewatch.retrain(week, store, rebaseline="FV-101", since="2025-01-15", window="5d")
    assert valvewatch.show_model("FV-101", store).advice is None
    assert not valvewatch.retrain(week, store)[0].inspect


def test_since_is_in_the_zone_of_the_readings(store, logs):
    berlin = valvewatch.ReadOptions(timezone="Europe/Berlin")
    valvewatch.retrain(logs(), store, rebaseline="FV-101", since="2025-01-20", reading=berlin)
    assert valvewatch.show_model("FV-101", store).start == datetime(2025, 1, 19, 23, tzinfo=UTC)


def test_a_second_fit_does_not_learn_a_fault(store, logs, caplog):
    eroded = logs(faults="FV-101,erosion,0,size=10")
    before = failures(eroded, store)
    wearing, healthy = valvewatch.fit(eroded, store, model="trend")
    assert (wearing.version, wearing.baseline, healthy.version, healthy.baseline) == (1, 1, 2, 1)
    assert "--rebaseline" in wearing.note and "FV-101 kept version 1" in caplog.text
    assert failures(eroded, store) == before != []

    valvewatch.rollback("FV-101", store, version=2)
    decision = valvewatch.retrain(logs(1, faults="FV-101,erosion,2025-01-15,size=10"), store)[0]
    assert decision.inspect and re.search(r"capacity is (9|10)\.\d% above its", decision.reason)


@pytest.mark.parametrize("seen_by", ["retrain", "monitor"])
def test_a_second_fit_at_a_new_rate_does_not_hide_a_standing_alarm(store, logs, seen_by):
    wear = "FV-101,erosion,2025-01-15,size=3.6"
    alarmed, hidden = logs(faults=wear), logs(1, faults=wear, rates="2025-01-21,135")
    before = failures(alarmed, store)
    valvewatch.retrain(alarmed, store)
    if seen_by == "monitor":  # which leaves the summaries, and no finding
        with closing(sqlite3.connect(store / "valvewatch.db")) as database, database:
            database.execute("UPDATE valves SET finding = NULL")
    assert not failures(hidden, store)
    wearing, healthy = valvewatch.fit(hidden, store, model="trend")
    assert (wearing.version, healthy.version) == (1, 2) and "repaired" in wearing.note
    assert failures(alarmed, store) == before != []
    assert valvewatch.fit(logs(2), store, model="trend")[0].version == 3, "now it is seen sound"


def test_a_baseline_is_lengthened_only_with_readings_that_agree_with_it(store, logs):
    overhaul = {"rebaseline": "FV-101", "since": "2025-01-15"}
    valvewatch.retrain(logs(), store, **overhaul)
    wearing = logs(1, faults="FV-101,erosion,2025-01-22,grow=2d")
    before = failures(wearing, store)
    with pytest.raises(InputError, match="faulty from 2025-01-22"):
        valvewatch.retrain([logs(), wearing], store, **overhaul)
    assert failures(wearing, store) == before != []
    assert decided(valvewatch.retrain([logs(), logs(1)], store, **overhaul)) == ["promoted"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rebaseline", "FV-101"], "go together"),
        (["--since", "2025-01-16"], "go together"),
        (["--rebaseline", "FV-110", "--since", "2025-01-16"], "the nearest is 'FV-101'"),
        (["--rebaseline", "FV-101", "--since", "Tuesday"], "not a time"),
        (["--rebaseline", "FV-101", "--since", "2026-01-01"], "no readings"),
        (["--rebaseline", "FV-101", "--since", "2025-01-21T23:00"], "samples"),
        (["--window", "4"], "not a duration"),
        (["--window", "0d"], "longer than zero"),
    ],
)
def test_bad_options_are_named_and_change_nothing(store, logs, cli, options, message):
    before = contents(store)
    assert message in cli("retrain", logs(), *options, code=2).stderr
    assert contents(store) == before


def test_readings_of_no_known_valve_are_an_error(store, logs, tmp_path):
    table = pq.read_table(logs(), columns=["time", "flow"], filters=pc.field("valve") == "FV-101")
    pq.write_table(table.rename_columns(["time", "XT-9"]), tmp_path / "other.parquet")
    with pytest.raises(InputError, match="no readings"):
        valvewatch.retrain(tmp_path / "other.parquet", store)


def test_retraining_on_postgresql(postgres, logs, faster, later):
    valvewatch.fit(logs(-2, 14), store := postgres.new_database(), model="trend")
    assert decided(valvewatch.retrain(faster, store)) == ["promoted", "promoted"]
    assert decided(valvewatch.retrain([faster, later], store)) == ["kept", "kept"]
    assert valvewatch.rollback("FV-101", store).version == 1
    assert len(valvewatch.list_models(store, all_versions=True)) == 4
