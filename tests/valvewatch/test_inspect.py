import json

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from valvewatch.cli import main

NAMES = {"command": "FIC101.OP", "flow": "FIC101.PV", "position": "ZT-101", "mode": "FIC101.MODE"}


def run(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    frame = valvewatch.simulate(valves=1, days=1, all_tags=True, nuisances="setpoints").table()
    frame = frame.to_pandas()[["time", *NAMES]].rename(columns=NAMES)
    frame = frame.assign(**{"=Ambient": frame.index % 17, "AT-900": "Bad Input"})
    path = tmp_path_factory.mktemp("inspect") / "export.csv"
    frame.to_csv(path, sep=";", decimal=",", index=False)
    return path


def test_the_report_shows_the_span_assumptions_grades_and_faults(export):
    printed = run(export).stdout
    for text in ("From 2025-01-01 00:00:00", "10 s", "decimal comma", "no good reading"):
        assert text in printed
    assert "pressure-sensor" in printed.split("cannot reveal")[1]


def test_it_leads_with_what_to_decide_and_asks_each_question_once(tmp_path):
    frame = valvewatch.simulate(valves=1, days=1, period=60).table().to_pandas()
    names = {"MV": frame.command, "PV": frame.flow}
    loops = {f"FIC{100 + n}.{name}": values for n in range(26) for name, values in names.items()}
    pd.DataFrame({"time": frame.time, "Wind": 1.0, **loops}).to_parquet(
        path := tmp_path / "export.parquet"
    )
    printed = run(path).stdout
    lead = " ".join(printed.partition("\n\n")[0].split())
    assert lead.startswith("To decide: - FIC100.MV, FIC101.MV") and "leave them: Wind" in lead
    assert "FIC125.MV as command" in lead and printed.count("in some plants MV is") == 1
    # A line for each valve, and one for each tag that has a problem.
    assert sum(line.startswith("FIC125 ") for line in printed.splitlines()) == 2
    assert "too little range" in printed and "FIC125.PV" not in printed
    assert "FIC125.PV" in run(path, "--all").stdout


def test_jsonl_has_one_object_for_each_valve(export):
    [valve] = map(json.loads, run(export, "--format", "jsonl").stdout.splitlines())
    assert (valve["valve"], valve["period"], valve["start"]) == (
        "FIC101",
        10,
        "2025-01-01T00:00:00Z",
    )
    assert valve["stiction"] in ("no", "unknown")
    assert {tag["role"]: tag["tag"] for tag in valve["tags"]} == NAMES | {"pv": "FIC101.PV"}


def test_overlapping_exports_change_nothing(export, tmp_path):
    part = tmp_path / "part.csv"
    part.write_text("".join(export.read_text().splitlines(keepends=True)[:3000]))
    assert valvewatch.inspect([export, part]).valves == valvewatch.inspect(export).valves


def test_the_proposed_tags_file_is_safe_and_can_be_given_back(export, tmp_path):
    tags = tmp_path / "tags.csv"
    proposed = valvewatch.inspect(export, write_tags=tags)
    assert ",,'=Ambient" in tags.read_text()
    assert [tag.tag for tag in proposed.unassigned] == ["=Ambient", "AT-900"]
    assert valvewatch.inspect(export, tags=tags).valves == proposed.valves


def test_an_edited_tags_file_is_not_overwritten(export, tmp_path):
    tags = tmp_path / "tags.csv"
    assert [run(export, "--write-tags", tags).exit_code for _ in range(2)] == [0, 0]
    tags.write_text("valve,role,tag\nMine,command,FIC101.OP\n")
    assert run(export, "--write-tags", tags).exit_code == 2
    assert "Mine" in tags.read_text()


def test_a_wrong_role_or_tag_gets_its_line_and_the_nearest_match(export, tmp_path, caplog):
    tags = tmp_path / "tags.csv"
    tags.write_text("valve,role,tag\nV,command,FIC101.OP\nV,postion,ZT-101\n")
    assert (
        "line 3: 'postion' is not a role. Did you mean 'position'?"
        in run(export, "--tags", tags).stderr
    )
    tags.write_text("valve,role,tag\nV,command,FIC101.OP\nV,position,ZT101\n")
    result = run(export, "--tags", tags)
    assert (
        "line 3: the data has no tag 'ZT101'. Did you mean 'ZT-101'?" in caplog.text + result.stderr
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("water", ""), "line 2: 'water' is not a phase. Use one of liquid, gas, steam."),
        (("", "stem"), "line 3: 'stem' is not a phase. Did you mean 'steam'?"),
        (("Gas", "liquid"), "line 3: V has the phase 'gas' on line 2."),
    ],
)
def test_a_wrong_phase_is_refused(export, tmp_path, cells, message):
    tags = tmp_path / "tags.csv"
    rows = "valve,role,tag,phase\nV,command,FIC101.OP,{}\nV,position,ZT-101,{}\n"
    tags.write_text(rows.format(*cells))
    result = run(export, "--tags", tags)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_proposed_groups_are_written_and_read_back(tmp_path):
    frame = valvewatch.simulate(valves=4, days=0.2, shape="wide").table().to_pandas()
    units = {"FV-101": "U1", "LV-102": "U1", "FV-103": "U2", "PV-104": "U2"}
    frame.columns = [f"{units[name[:6]]}-{name}" if name[:6] in units else name for name in frame]
    frame.to_parquet(path := tmp_path / "export.parquet")
    assert "groups come from the names" in run(path, "--write-tags", tmp_path / "tags.csv").stdout
    found = valvewatch.inspect(path, tags=tmp_path / "tags.csv").valves
    assert {valve.valve[3:]: valve.group for valve in found} == units


def test_each_kind_of_loop_is_told_apart(tmp_path):
    path, tags = tmp_path / "export.parquet", tmp_path / "tags.csv"
    loops = {
        "loops": "level,on-off-switches,split-range,cascade",
        "four_tags": True,
        "shape": "wide",
    }
    valvewatch.simulate(path, valves=6, days=4, period=60, write_tags=tags, **loops)
    inner, outer, level, heater, cooler, switched = valvewatch.inspect(path, tags=tags).valves
    assert (outer.action, outer.reveals, inner.action) == ("outer loop", [], "throttling")
    assert (level.action, level.reveals) == ("throttling", ["stuck", "stiction"])
    assert (switched.action, switched.reveals[:2]) == ("on/off", ["stuck", "actuator"])
    assert (heater.action, cooler.action) == ("split range, 50 to 100", "split range, 0 to 50")

    pd.read_csv(tags).drop(columns=["shut_at", "open_at"]).to_csv(tags, index=False)
    [doubt] = valvewatch.inspect(path, tags=tags).doubts
    assert "drives TV-103 and TV-104" in doubt
