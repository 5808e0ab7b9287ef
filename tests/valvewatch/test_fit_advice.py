import re

import pandas as pd
import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.jobs.catalogue.description import UNSOUGHT
from pipeline.store import models
from pipeline.store.database import Store
from tests import released
from valvewatch.cli import main


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (["FIC101.OP", "FT101"], "every column is watched as a plain signal"),
        (["FIC101.OP", "FIC101.PV"], "every column is watched as a plain signal"),
        (["a", "b"], ""),
        (["command", "flow"], ""),
    ],
)
def test_loop_tags_without_a_tags_file_point_to_inspect(tmp_path, caplog, names, advice):
    valvewatch.simulate(path := tmp_path / "history.parquet", valves=1, days=4, period="2min")
    rows = pd.read_parquet(path)[["time", "command", "flow"]]
    rows.set_axis(["time", *names], axis=1).to_parquet(path)
    arguments = ["fit", str(path), "--store", str(tmp_path / "store"), "--model", "trend"]
    result = CliRunner().invoke(main, arguments)
    assert advice in caplog.text
    assert ("inspect FILES --write-tags" in caplog.text) == bool(advice)
    header, *_ = lines = result.stdout.splitlines()
    valve = valvewatch.list_models(tmp_path / "store")[-1]
    row = next(line for line in lines if line.startswith(f"{valve.valve} ") and line != header)
    assert row[header.index("stiction") :].startswith(valve.stiction or " ")


def test_fit_and_models_say_how_sharp_each_valve_is_and_what_stepped(tmp_path):
    path, store = tmp_path / "history.parquet", ["--store", str(tmp_path / "store")]
    plant = {"valves": 2, "period": "2min", "nuisances": "setpoints,daily", "all_tags": True}
    rows = valvewatch.simulate(days=10, faults="FV-101,erosion,4d,size=30", **plant).table()
    rows = rows.to_pandas()
    rows.loc[rows.valve == "LV-102", ["position", "flow"]] = None
    too_short_for_witnesses = (rows.valve != "LV-102") | (rows.time > "2025-01-08T00:00Z")
    rows[too_short_for_witnesses].to_parquet(path)
    for command in (["fit", str(path), "--model", "trend"], ["models", "list"], ["models", "show"]):
        printed = CliRunner().invoke(main, [*command, *store]).stdout
        assert re.search(r"% of travel, [\d.]+% less flow", printed)
        assert "weakly" in printed
        assert re.search(r"stepped up by (2[89]|3[0-2])% on 2025-01-05 .* what followed", printed)
    found = valvewatch.list_models(store[1])
    assert [(bool(one.step), one.weakly_watched) for one in found] == [(True, False), (False, True)]


def test_models_of_the_first_release_are_advised_a_refit(tmp_path):
    store = ["--store", str(released.FIRST.unpack(tmp_path))]
    for command in ("list", "show"):
        assert "fit it again" in CliRunner().invoke(main, ["models", command, *store]).stdout


def test_models_of_the_second_release_are_advised_a_fit_for_witnesses(tmp_path, caplog):
    store = released.SECOND.unpack(tmp_path)
    advised = {one.valve for one in valvewatch.list_models(store) if one.advice == UNSOUGHT}
    assert "LV-102" in advised and not advised & {"FV-106", "XV-109", "P-1"}
    assert valvewatch.show_model("LV-102", store).predicted is None
    readings = released.SECOND.readings().query("valve == 'LV-102'")
    valvewatch.retrain(readings, store, rebaseline="LV-102", since="2025-01-23")
    assert "witnesses were never sought" in caplog.text
    assert valvewatch.show_model("LV-102", store).advice == UNSOUGHT

    valvewatch.fit(readings, store, model="trend")
    valvewatch.retrain(readings, store, rebaseline="LV-102", since="2025-01-23T06:00")
    shown = valvewatch.show_model("LV-102", store)
    assert (shown.version, shown.advice) == (4, None)


def test_the_tables_name_each_flows_equation_and_a_shared_alarms_valves(tmp_path):
    def printed(*words):
        return CliRunner().invoke(main, [*map(str, words), "--store", str(tmp_path)]).stdout

    plant = {"valves": 2, "loops": "gas-flow", "period": "2min", "all_tags": True}
    history, live, tags = (tmp_path / name for name in ("a.parquet", "b.parquet", "tags.csv"))
    valvewatch.simulate(history, days=4, write_tags=tags, **plant)
    valvewatch.simulate(
        live, start="2025-01-05", days=1, faults="FV-101,header,2h,size=70", **plant
    )
    printed("fit", history, "--tags", tags, "--model", "trend")
    assert "as a gas" in printed("models", "show", "FV-101")
    assert "[FV-101, FV-102]" in printed("replay", live)


@pytest.mark.parametrize("shape", ["wide", "by-valve"])
def test_a_second_fit_without_the_tags_file_keeps_what_that_said(tmp_path, shape):
    history, tags, store = tmp_path / "history.parquet", tmp_path / "tags.csv", tmp_path / "store"
    valvewatch.simulate(history, valves=2, days=2, period="1min", shape=shape, write_tags=tags)

    def described(**options):
        valvewatch.fit(history, store, model="trend", **options)
        with Store(store) as opened, opened.reading() as connection:
            valves = models.list_valves(connection).values()
        return {(use.valve, use.role, use.unit, use.group) for one in valves for use in one.tags}

    first = described(tags=tags)

    assert any(unit and group for _, _, unit, group in first)
    assert described() == first
