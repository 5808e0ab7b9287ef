"""`survey` as users run it, and what `fit` and `replay` carry of it."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from valvewatch.cli import main

PLANT = {"valves": 4, "days": 2, "period": "20s", "nuisances": "setpoints,daily"}
FAULTS = ["FV-101,stiction,1d", "LV-102,stuck,1d", "PV-104,manual,1d"]
FOUND = {"LV-102": "stuck", "FV-101": "stiction", "PV-104": "manual", "FV-103": None}


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result


def worst(*arguments):
    rows = map(json.loads, run("survey", *arguments, "--format", "jsonl").stdout.splitlines())
    return {row["valve"]: next(iter(row["findings"]), None) for row in rows}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "export.parquet"
    valvewatch.simulate(path, faults=FAULTS, shape="wide", all_tags=True, **PLANT)
    return path


def test_it_ranks_an_export_by_its_tags_names_and_writes_nothing(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(worst(export).items()) == list(FOUND.items())
    assert not list(tmp_path.iterdir())


def test_the_screen_gives_evidence_and_next_steps(export):
    screen = " ".join(run("survey", export).stdout.split())
    assert screen.startswith("Valves with findings: 3 of 4")
    for said in ("FV-101 stiction It sticks by about", "No findings: FV-103", "Stroke the valve"):
        assert said in screen


def test_a_frozen_loop_is_not_said_to_have_no_findings(tmp_path):
    time = pd.date_range("2025-01-01", periods=3000, freq="min", tz="UTC")
    still = {"valve": "TV-1", "command": 40.0, "pv": 21.3, "setpoint": 21.0}
    pd.DataFrame({"time": time, **still}).to_parquet(tmp_path / "frozen.parquet")
    screen = " ".join(run("survey", tmp_path / "frozen.parquet").stdout.split())
    assert "all frozen for 100% of the time, which is not judged: TV-1" in screen
    assert "No findings" not in screen


def test_one_export_splits_into_a_sound_day_and_a_bad_one(export):
    assert worst(export, "--until", "2025-01-02") == dict.fromkeys(FOUND)
    assert worst(export, "--from", "2025-01-02") == FOUND


def test_names_that_tell_no_role_need_a_tags_file(tmp_path):
    readings, tags = tmp_path / "a.csv", tmp_path / "tags.csv"
    rows = (f"2025-01-01 {n // 60:02}:{n % 60:02},100,{30 + n % 3}\n" for n in range(600))
    readings.write_text("time,A7,B9\n" + "".join(rows))
    assert "--write-tags" in run("survey", readings, code=2).stderr
    tags.write_text("valve,role,tag\nV,command,A7\nV,pv,B9\n")
    assert worst(readings, "--tags", tags) == {"V": "saturated"}


def test_a_valve_that_was_bad_in_its_history_is_not_replayed_as_healthy(tmp_path):
    history, store = tmp_path / "history.parquet", tmp_path / "store"
    valvewatch.simulate(history, faults="FV-101,stiction,0h", **PLANT | {"valves": 2})
    fitted = valvewatch.fit(history, store, model="trend")
    assert [(one.stiction, one.findings) for one in fitted] == [("yes", ("stiction",)), ("no", ())]
    sticky, sound = run("replay", history, "--store", store).stdout.splitlines()[-2:]
    assert "known problem: stiction" in sticky
    assert sound.split()[:2] == ["LV-102", "healthy"]

    valvewatch.simulate(history, start="2025-02-01", **PLANT | {"valves": 1})
    valvewatch.fit(history, store, model="trend")
    first, second, _ = valvewatch.list_models(store, all_versions=True)
    assert (first.stiction, second.stiction, second.findings) == ("yes", "no", ())


def test_every_new_baseline_is_surveyed(tmp_path):
    def days(start, **faults):
        return valvewatch.simulate(start=start, **PLANT | {"period": "60s"} | faults).table()

    def found():
        return {one.valve: one.findings for one in valvewatch.list_models(tmp_path)}

    sticky = {"valves": 2, "faults": ["FV-101,stiction,0h", "LV-102,stiction,0h"]}
    valvewatch.fit(
        days("2025-01-01", valves=1, faults=sticky["faults"][0]), tmp_path, model="trend"
    )
    valvewatch.retrain(days("2025-01-03", **sticky), tmp_path)
    assert found() == {"FV-101": ("stiction",), "LV-102": ("stiction",)}
    with pytest.raises(ValueError, match="--rebaseline"):
        valvewatch.close_alarm("FV-101", "repaired", tmp_path)
    [_, job] = valvewatch.turnaround("2025-06-01", tmp_path).jobs
    assert job.reason.endswith("stiction") and job.size.endswith("% of travel")

    one_mended = days("2025-01-05", valves=2, faults=sticky["faults"][1])
    valvewatch.retrain(one_mended, tmp_path, rebaseline=list(found()), since="2025-01-05")
    assert found() == {"FV-101": (), "LV-102": ("stiction",)}
