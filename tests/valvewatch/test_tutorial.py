"""The commands of docs/tutorial.md run, and tell its story."""

import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

import valvewatch
from valvewatch.cli import main

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def run(line):
    result = CliRunner().invoke(main, shlex.split(line)[1:])
    assert result.exit_code == 0, (line, result.output)


def test_it_leads_from_an_export_to_a_confirmed_repair(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "valvewatch")
    blocks = re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL)
    for line in "".join(blocks).splitlines():
        run(line + " --help" * line.endswith("serve"))

    [alarm] = valvewatch.list_alarms("backup-monday", closed=True, kind="failure")
    assert (alarm.valve, alarm.latest.causes[0]) == ("FV-101", "clogging")
    assert alarm.verdict.check == "confirmed"
    assert openpyxl.load_workbook("turnaround.xlsx").active["E2"].value == "pull"
    capacity = [
        row.value
        for row in valvewatch.condition("FV-101", history=True)
        if row.quantity == "capacity"
    ]
    assert min(capacity) == pytest.approx(-11.5, abs=2) and capacity[-1] == pytest.approx(0, abs=1)
    assert "Known problems, which raise no alarm: LV-102 (stiction)." in caplog.text
    assert not any(model.advice for model in valvewatch.list_models())
