import json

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
