"""The daily record, from a replay, from a monitor, and on the turnaround list."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.errors import InputError
from pipeline.pages.condition import condition_of
from tests.monitored import in_order, stored_events
from valvewatch.cli import main

PLANT = {"valves": 2, "period": "2min", "all_tags": True, "nuisances": "setpoints"}
START = datetime(2025, 1, 8, tzinfo=UTC)
COLUMNS = ["time", "valve", "quantity", "value", "low", "high", "limit_at"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For three weeks, FV-101 loses 0.5% of its capacity a day."""
    folder = tmp_path_factory.mktemp("condition")
    valvewatch.fit(valvewatch.simulate(days=7, **PLANT).table(), folder / "fitted", model="trend")
    fault = "FV-101,clogging,0d,grow=40d,size=20"
    valvewatch.simulate(folder / "live.parquet", start=START, days=21, faults=fault, **PLANT)
    shutil.copytree(folder / "fitted", folder / "store")
    list(valvewatch.monitor(folder / "live.parquet", folder / "store", once=True))
    return folder


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def score_days(folder, store, first, end):
    times = (f"{START + timedelta(days=days):%Y-%m-%d %H:%M}" for days in (first, end))
    reading = valvewatch.ReadOptions(**dict(zip(("start", "end"), times, strict=True)))
    list(valvewatch.monitor(folder / "live.parquet", store, once=True, reading=reading))


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_replay_writes_every_day_up_to_the_open_one(folder, tmp_path, ending):
    out = tmp_path / f"record.{ending}"
    run("replay", folder / "live.parquet", "--store", folder / "fitted", "--condition", out)

    readers = {"parquet": pd.read_parquet, "csv": pd.read_csv}
    rows = readers[ending](out) if ending in readers else pd.read_json(out, lines=True)
    own = rows.query("valve == 'FV-101' and quantity == 'capacity'")
    assert list(rows.columns[:7]) == COLUMNS
    assert list(pd.to_datetime(own.time, utc=True)) == list(pd.date_range(START, periods=21))
    assert own.value.iloc[-1] == pytest.approx(-10.25, abs=1)
    assert abs(pd.Timestamp(own.limit_at.iloc[-1]) - START - timedelta(30)) <= timedelta(3)


def test_a_bad_name_for_the_record_costs_no_readings(folder):
    live = folder / "live.parquet"
    for name, message in [(live, "among the files"), (folder / "a.txt", "must end in")]:
        with pytest.raises(InputError, match=message):
            valvewatch.replay(live, folder / "fitted", condition=name)
    assert len(pd.read_parquet(live)) > 20_000


def test_the_store_has_the_whole_days_of_a_replay(folder):
    replay = valvewatch.replay(folder / "live.parquet", folder / "fitted")
    whole = [row for row in replay.condition if row.time < START + timedelta(days=20)]

    assert valvewatch.condition(store=folder / "store", history=True) == whole
    assert list(valvewatch.to_dataframe(replay, "condition").columns[:7]) == COLUMNS


def test_week_by_week_runs_leave_the_alarms_and_record_of_one_run(folder, tmp_path):
    store = shutil.copytree(folder / "fitted", tmp_path / "store")
    for days in [(0, 7), (6, 14.3), (14, 22)]:
        score_days(folder, store, *days)

    events = valvewatch.replay(folder / "live.parquet", folder / "fitted").events
    assert events and stored_events(store) == stored_events(folder / "store") == in_order(events)
    records = [valvewatch.condition(store=one, history=True) for one in (store, folder / "store")]
    assert records[0] == records[1] != []


def test_the_command_gives_the_last_day_or_every_day(folder):
    words = "condition", "fv-101", "--store", folder / "store"
    last = [json.loads(line) for line in run(*words, "--format", "jsonl").stdout.splitlines()]

    assert {(row["valve"], row["time"][:10]) for row in last} == {("FV-101", "2025-01-27")}
    assert run(*words, "--history").stdout.count("% more flow") == 20
    assert "'FV-101'" in run("condition", "FV-1O1", "--store", folder / "store").stderr
    assert "Nothing is recorded" in run("condition", "--store", folder / "fitted").stderr


def test_a_valve_on_course_for_its_limit_is_listed_before_it_alarms(folder, tmp_path, caplog):
    store = shutil.copytree(folder / "fitted", tmp_path / "store")
    score_days(folder, store, 0, 8.1)

    [job] = valvewatch.turnaround("2025-03-01", store).jobs
    assert not valvewatch.list_alarms(store, closed=True)
    assert (job.valve, job.advice, job.alarm, job.quantity) == ("FV-101", "pull", None, "capacity")
    assert job.limit_earliest <= START + timedelta(days=30) <= job.limit_latest
    assert valvewatch.turnaround("2025-01-20", store).jobs == []
    assert "before the newest reading" not in caplog.text
    valvewatch.turnaround("2024-03-01", store)
    assert "2024-03-01 is before the newest reading" in caplog.text


def test_an_alarm_has_the_size_and_dates_of_the_record(folder):
    found = valvewatch.turnaround("2025-03-01", folder / "store")
    [job], (row, *_) = found.jobs, valvewatch.condition("FV-101", folder / "store")

    assert job.alarm and (job.value, job.limit_at) == (row.value, row.limit_at)
    drawn = condition_of(*found.records["FV-101"])["courses"][0]
    assert "% more flow" in drawn["unit"] and drawn["projection"]["y"] == [row.value, -row.limit]


def test_a_failed_repair_erases_neither_size_nor_date(folder, tmp_path):
    store = shutil.copytree(folder / "fitted", tmp_path / "store")
    score_days(folder, store, 0, 18)
    valvewatch.close_alarm("FV-101", "repaired", store, at=START + timedelta(days=18))
    score_days(folder, store, 18, 22)

    found = valvewatch.turnaround("2025-03-01", store)
    [job] = found.jobs
    assert valvewatch.list_alarms(store, closed=True)[0].verdict.check == "failed"
    assert job.advice == "pull" and job.value == pytest.approx(-10, abs=1.5)
    assert abs(job.limit_at - START - timedelta(30)) <= timedelta(3)
    assert found.records["FV-101"][1] == [START + timedelta(days=18)]


def test_a_four_tag_loop_that_clogs_reads_less_capacity(tmp_path):
    plant = {"valves": 6, "period": "1min", "plantwide": True, "four_tags": True}
    history = valvewatch.simulate(days=14, **plant)
    valvewatch.fit(history.table(), tmp_path, tags=pd.DataFrame(history.tags))
    faults = "FV-103,clogging,5d,grow=20d,size=25"
    live = valvewatch.simulate(start="2025-01-15", days=28, faults=faults, **plant)

    rows = valvewatch.replay(live.table(), tmp_path).condition
    days = [row for row in rows if (row.valve, row.quantity) == ("FV-103", "capacity")]
    # From the 18th day its flow is past any in the history, and the doubt hides further loss.
    assert days[-1].value < days[11].value + 1 < -1
    assert days[-1].low < -25 < days[-1].high < 0


def test_a_new_rate_does_not_make_known_wear_leap_past_its_limit(tmp_path):
    plant = {"valves": 1, "period": "2min", "all_tags": True}
    valvewatch.fit(valvewatch.simulate(days=14, **plant).table(), tmp_path)
    fault = "FV-101,erosion,2025-01-16,grow=100d,size=50"
    live = valvewatch.simulate(start="2025-01-22", days=18, faults=fault, **plant)

    rows = valvewatch.replay(live.table(), tmp_path).condition
    last = [row for row in rows if row.quantity == "capacity"][-1]
    assert last.high - last.low > 15 and last.value == pytest.approx(11.8, abs=2)
