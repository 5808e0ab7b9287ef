"""The turnaround list gives no all-clear for a valve that was not being judged."""

import csv
import io
import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from tests.released import SECOND, as_lines
from valvewatch.cli import main

PLANT = {"valves": 7, "loops": "flow", "period": "2min", "all_tags": True, "nuisances": "setpoints"}
LAST_DAY = pd.Timestamp("2025-01-10", tz="UTC")
DOUBTS = {
    "FV-102": "data-alarm",  # frozen
    "FV-103": "stopped",  # silent
    "FV-104": "not-judged",  # its unit is down
    "FV-105": "seldom-judged",
    "FV-106": "not-scored",
}


def monitor(readings, store):
    (piped := store.with_name("piped")).write_bytes(b"".join(as_lines(readings)))
    with piped.open() as lines, pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", lines)
        list(valvewatch.monitor("-", store))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("unjudged") / "store"
    valvewatch.fit(valvewatch.simulate(days=7, **PLANT).table(), store, model="trend")
    faults = "FV-107,clogging,1d,size=25"
    rows = valvewatch.simulate(start="2025-01-08", days=3, faults=faults, **PLANT).table()
    rows = rows.to_pandas().astype({"valve": str})
    valve, late = rows["valve"], rows["time"] >= LAST_DAY
    frozen, tags = (valve == "FV-102") & late, rows.columns.drop(["time", "valve"])
    rows.loc[frozen, tags] = rows.loc[frozen, tags].to_numpy()[0]
    rows.loc[(valve == "FV-104") & late, ["running", "flow", "pv"]] = 0.0
    rows.loc[(valve == "FV-105") & ~late, ["command", "position", "flow", "pv"]] = None
    monitor(rows[(valve != "FV-106") & ~(valve.isin(["FV-103", "FV-107"]) & late)], store)
    valvewatch.set_valve("FV-104", store, criticality="high", area="North")
    return store


def test_each_valve_that_is_not_being_judged_is_named_with_its_reason(store):
    found = valvewatch.turnaround("12w", store)
    assert {name: one.doubt for name, one in found.unjudged.items()} == DOUBTS | {
        "FV-107": "stopped"
    }
    first = next(iter(found.unjudged.values()))
    assert (first.valve, "unit is down" in first.reason) == ("FV-104", True)
    assert list(valvewatch.turnaround("12w", store, area="north").unjudged) == ["FV-104"]


def test_every_form_of_the_list_names_them(store):
    found = valvewatch.turnaround("12w", store)
    advice = dict.fromkeys(DOUBTS, "not judged") | {"FV-107": "pull"}
    rows = list(csv.DictReader(io.StringIO(found.csv().decode("utf-8-sig"))))
    assert sorted((row["valve"], row["advice"]) for row in rows) == sorted(advice.items())
    assert "Not judged: Nothing of it has been scored since 2025-01-09" in rows[0]["notes"]
    assert all(valve in found.html() for valve in advice) and "FV-101" not in found.html()

    words = ["turnaround", "--by", "12w", "--store", str(store)]
    printed = CliRunner().invoke(main, words)
    assert all(one.reason in printed.stdout for one in found.unjudged.values())
    assert "cannot speak for 6, and has nothing against 1" in printed.stderr
    assert "2025-01-10 23:58" in printed.stderr
    lines = CliRunner().invoke(main, [*words, "--format", "jsonl"]).stdout.splitlines()
    assert {row["valve"]: row["advice"] for row in map(json.loads, lines)} == advice


def test_setting_an_alarm_aside_clears_no_valve(store, tmp_path):
    store = shutil.copytree(store, tmp_path / "store")
    valvewatch.shelve("FV-102", "30d", store)
    assert valvewatch.turnaround("12w", store).unjudged["FV-102"].doubt == "data-alarm"


def test_so_are_upsets_repairs_under_check_and_valves_that_show_little(tmp_path):
    store = SECOND.unpack(tmp_path)
    valvewatch.close_alarm("FV-101", "process", store)
    found = valvewatch.turnaround("12w", store).unjudged
    expected = {"FV-106": "unexplained", "FV-101": "unexplained", "FV-112": "repair"}
    expected |= {"FV-199": "no-model", "LV-102": "weak"}
    assert {valve: found[valve].doubt for valve in expected} == expected
