"""The main job through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from tests.fleets import LATER, loop
from valvewatch.cli import main


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def objects(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history, live = loop(5000), loop(1500, 1, LATER)
    live.loc[1000:, "position"] -= 10
    idle = loop(5000)[["time", "command"]].assign(valve="V2")
    pd.concat([history.assign(valve="V1"), idle]).to_csv("history.csv", index=False)
    live.assign(valve="V1").to_csv("live.csv", index=False)
    return tmp_path


def test_help_imports_no_numerics():
    code = (
        "import sys; from valvewatch.cli import main; main(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_demo_sets_its_alarms_beside_the_faults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    output = run("demo").stdout

    assert "Faults caught     4 of 4" in output
    assert Path("valvewatch-demo/report.html").stat().st_size > 100_000
    jobs = valvewatch.turnaround("2025-04-01", "valvewatch-demo/store").jobs
    assert sorted(job.valve for job in jobs) == ["FV-101", "FV-103", "LV-102", "PV-104"]
    [bare] = [job for job in jobs if job.valve == "FV-103"]
    assert (bare.quantity, bare.value) == ("capacity", pytest.approx(25, rel=0.25))
    roles = pd.read_csv("valvewatch-demo/tags.csv").query("valve == 'FV-103'").role
    assert set(roles) == {"command", "pv", "setpoint", "mode"}


def test_a_valve_that_cannot_be_fitted_is_unmonitored_and_the_rest_go_on(here):
    fitted = objects(run("fit", "history.csv", "--model", "trend", "--format", "jsonl"))

    assert [valve["status"] for valve in fitted] == ["monitored", "unmonitored"]
    assert "no comparison" in fitted[1]["note"]
    assert "unmonitored" in run("replay", "live.csv").stdout


def test_replay_prints_events_writes_scores_and_leaves_the_store_alone(here):
    run("fit", "history.csv", "--model", "trend")
    before = Path("valvewatch-store/valvewatch.db").read_bytes()

    raised, *_ = objects(run("replay", "live.csv", "--format", "jsonl", "--scores", "scores.csv"))

    assert (raised["valve"], raised["event"], raised["kind"]) == ("V1", "raised", "failure")
    assert raised["expected"] - raised["measured"] == pytest.approx(10, abs=0.5)
    scores = pd.read_csv("scores.csv").query("signal == 'position'")
    assert ((scores.measured < scores.low) == (scores.reset_index().index >= 1000)).all()
    assert Path("valvewatch-store/valvewatch.db").read_bytes() == before


def test_rows_that_go_on_without_readings_are_not_healthy(here):
    run("fit", "history.csv", "--model", "trend")
    live = loop(2000, 1, LATER)
    live.loc[500:, ["command", "position", "flow"]] = None
    live.assign(valve="V1").to_parquet("dead.parquet")

    valve = valvewatch.replay("dead.parquet").valves[0]

    assert valve.status == "bad-data"
    assert valve.judged == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["replay", "live.csv"], "run `valvewatch fit` first"),
        (["fit", "history.csv", "--false-alarms", "often"], "such as 4/year"),
        (["fit", "missing.csv"], "does not exist"),
    ],
)
def test_bad_input_exits_with_2_and_says_what_to_change(here, words, message):
    result = run(*words)

    assert result.exit_code == 2
    assert message in result.stderr
