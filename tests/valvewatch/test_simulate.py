import io
import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import valvewatch
from sim import writers
from valvewatch.cli import main

SMALL = {"valves": 6, "duration": "3h", "seed": 5}


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def test_the_command_writes_the_readings_and_the_truth(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "ROW_GROUP_BYTES", 1)
    out, truth = tmp_path / "run.parquet", tmp_path / "truth.csv"
    faults = ["FV-101,stuck,6h", "LV-102,erosion,2025-01-01T03:00+01:00,grow=1h,size=20,end=9h"]
    options = ["--days", 1, "--period", 10, "--fault", faults[0], "--fault", faults[1]]
    assert simulate(*options, "--out", out, "--truth", truth).exit_code == 0
    expected = valvewatch.simulate(days=1, faults=faults).table().to_pandas()
    pd.testing.assert_frame_equal(pq.read_table(out).to_pandas(), expected)
    assert expected.time.is_monotonic_increasing
    assert truth.read_text().splitlines() == [
        "valve,start,end,cause,size,kind",
        "LV-102,2025-01-01T02:00:00Z,2025-01-01T09:00:00Z,erosion,20.0,failure",
        "FV-101,2025-01-01T06:00:00Z,2025-01-02T00:00:00Z,stuck,5.0,failure",
    ]


@pytest.mark.parametrize("shape", ["by-valve", "wide", "long"])
def test_json_lines_say_what_the_table_says(shape):
    stream = io.BytesIO()
    run = valvewatch.simulate(stream, valves=20, days=3, period="1h", shape=shape)
    lines = [
        json.loads(line, parse_constant=pytest.fail) for line in stream.getvalue().splitlines()
    ]
    assert b'"NaN"' in stream.getvalue()
    for line, row in zip(lines, run.table().to_pylist(), strict=True):
        assert pd.Timestamp(line.pop("time")) == row.pop("time")
        assert line == {k: v if v == v else "NaN" for k, v in row.items() if v is not None}


def test_the_three_shapes_hold_the_same_readings(tmp_path):
    def cells(frame):
        return frame.dropna().astype({"tag": str}).set_index(["time", "tag"]).value.sort_index()

    def frame(**more):
        return valvewatch.simulate(**SMALL, **more).table().to_pandas()

    by_valve = frame().melt(["time", "valve"])
    by_valve["tag"] = by_valve.valve.astype(str) + "." + by_valve.variable
    long = frame(shape="long", write_tags=tmp_path / "tags.csv")
    assert cells(long).equals(cells(by_valve))
    assert cells(long).equals(cells(frame(shape="wide").melt("time", var_name="tag")))
    assert set(pd.read_csv(tmp_path / "tags.csv").tag) == set(long.tag)


def test_a_plantwide_export_has_tags_that_the_tags_file_leaves_out(tmp_path):
    out, tags = tmp_path / "run.parquet", tmp_path / "tags.csv"
    options = "--plantwide", "--duration", "1h", "--out", out, "--write-tags", tags
    assert simulate(*options).exit_code == 0
    wide, assigned = pd.read_parquet(out).set_index("time"), list(pd.read_csv(tags).tag)
    run = valvewatch.simulate(plantwide=True, duration="1h", shape="long")
    assert list(wide) == assigned + run.unassigned
    assert {"AMBIENT", "U2-FEED", "U2-LIQUID-P3"} < set(run.unassigned)
    long = run.table().to_pandas().astype({"tag": str})
    assert long.pivot(index="time", columns="tag", values="value")[list(wide)].equals(wide)


def test_tags_can_be_added_and_dropped():
    table = valvewatch.simulate(
        **SMALL, nuisances="none", all_tags=True, drop="running,mode"
    ).table()
    assert {"running", "mode"}.isdisjoint(table.column_names)
    assert table.drop_null().num_rows == 6 * 1080


def test_a_fault_outside_the_run_is_reported_and_not_in_the_truth(caplog):
    assert valvewatch.simulate(days=1, faults="FV-101,leak,2d").truth == []
    assert "outside this run" in caplog.text


def test_paced_rows_are_flushed_when_they_are_due(monkeypatch):
    clock, flushed = [0.0], []
    fake = SimpleNamespace(monotonic=lambda: clock[-1], sleep=lambda s: clock.append(clock[-1] + s))
    monkeypatch.setattr(writers, "time", fake)

    class Stream(io.BytesIO):
        def flush(self):
            flushed.append((clock[-1], self.getvalue().count(b"\n")))

    valvewatch.simulate(Stream(), valves=2, duration="30s", speed=5, nuisances="none")
    assert flushed == [(0, 2), (2, 4), (4, 6)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--fault FV-101,rust,1d", "Choose from stuck"),
        ("--fault FV-999,stuck,1d", "The fleet is FV-101, LV-102"),
        ("--fault FV-101,stuck", "VALVE,CAUSE,ONSET"),
        ("--fault FV-101,stuck,1d,growth=2d", "VALVE,CAUSE,ONSET"),
        ("--fault FV-101,stuck,3", "nor a duration"),
        ("--fault FV-101,leak,1d,grow=10", "with a unit"),
        ("--fault FV-101,leak,1d,size=nan", "percentage"),
        ("--fault FV-101,leak,2d,end=1d", "ends before it starts"),
        ("--fault FV-101,position-sensor,1d --drop position", "has no position tag"),
        ("--without gap", "No nuisance 'gap'"),
        ("--drop speed", "No role 'speed'"),
        ("--rate 120", "TIME,PERCENT"),
        ("--days 1 --duration 1h", "not both"),
        ("--days 0", "longer than zero"),
        ("--period 0", "between 0.1 s and 1 h"),
        ("--start yesterday", "not a time"),
        ("--valves 0", "1 to 20000"),
        ("--speed 0", "real time"),
        ("--random-faults 25", "from 0 to 1"),
        ("--out run.csv", "must end in .parquet"),
        ("--loops flow,ph", "No kind of loop 'ph'"),
        ("--loops ,", "No kind of loop"),
        ("--upsets fire", "No upset 'fire'"),
        ("--operations holidays", "No operation 'holidays'"),
        ("--fault U1-FEED,drift,1d", "Add --plantwide"),
        ("--plantwide --fault FV-101,freeze,1d", "They are AMBIENT, COOLING-WATER"),
        ("--plantwide --fault U1-FEED,erosion,1d", "No valve 'U1-FEED'"),
        ("--fault FV-101,lift,1d", "not a relief valve"),
        ("--loops relief --fault PV-101,overload,1d", "Give it a lift"),
        ("--all-tags --four-tags", "not both"),
        ("--four-tags --drop command,pv,setpoint,mode", "nothing to write"),
        ("--loops cascade --fault LC-101,stuck,1d", "outer controller"),
        ("--loops on-off --fault XV-101,tuning,1d", "needs a control loop"),
    ],
)
def test_bad_settings_are_refused_with_the_reason(arguments, message):
    result = simulate(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("ending", ["closed pipe", "interrupt"])
def test_a_stream_ends_quietly(ending):
    if ending == "interrupt" and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to one child process")
    command = [sys.executable, "-m", "valvewatch", "simulate", "--speed", "100"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run that was started in the background would pass on an ignored SIGINT.
        preexec_fn=(lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        if ending == "interrupt"
        else None,
    ) as process:
        assert json.loads(process.stdout.readline())["valve"] == "FV-101"
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0
