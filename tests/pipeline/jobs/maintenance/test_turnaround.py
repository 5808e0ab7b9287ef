import csv
import io
from dataclasses import replace
from datetime import date, timedelta

import openpyxl
import pytest
from click.testing import CliRunner

import valvewatch
from pipeline.jobs.maintenance.turnaround import advise
from pipeline.store.database import Store
from tests import released
from tests.monitored import plant
from tests.pipeline.store.test_alarms import LEAK, SHARED, TIME, save
from valvewatch.cli import main


def due(days, spread=10):
    at, more = TIME + timedelta(days=days), timedelta(days=spread)
    return replace(LEAK, limit_at=at, limit_earliest=at - more, limit_latest=at + more)


@pytest.mark.parametrize(
    ("event", "advice"),
    [
        (due(30), "pull"),
        (due(31), "consider"),
        (due(41), "can wait"),
        (due(-1), "pull"),
        (due(-11), "consider"),
        (LEAK, "consider"),
        (replace(LEAK, category="out-of-specification"), "pull"),
        (replace(LEAK, category="failure", causes=("flow-sensor",)), "check in place"),
        (replace(LEAK, category="out-of-specification", causes=()), "check in place"),
    ],
)
def test_the_advice_follows_the_cause_and_the_date(event, advice):
    assert advise(event, TIME.date() + timedelta(days=30), TIME)[0] == advice


def test_the_list_goes_by_area_and_criticality_and_keeps_text_as_text(tmp_path):
    store, hostile = plant().fill(tmp_path / "store"), "=1+1<script>\x07"
    with Store(store) as opened:
        names = ("FV-101", "FV-103", "LV-102")
        save(
            opened,
            SHARED,
            *(replace(due(5), valve=name, alarm=f"a{name}".lower()) for name in names),
        )
    valvewatch.set_valve("FV-103", store, area="North", description=hostile)
    valvewatch.set_valve("LV-102", store, area="north", criticality="high")
    valvewatch.shelve("FV-103", "90d", store, note="at the turnaround")
    found = valvewatch.turnaround(date(2025, 4, 1), store)
    assert [job.valve for job in found.jobs] == ["LV-102", "FV-103", "FV-101"]
    assert "=1+1<script>" not in found.html() and "at the turnaround" in found.html()
    cell = openpyxl.load_workbook(io.BytesIO(found.xlsx())).active["C3"]
    assert (cell.value, cell.data_type) == ("=1+1<script> ", "s")
    rows = list(csv.DictReader(io.StringIO(found.csv().decode("utf-8-sig"))))
    assert (rows[1]["description"], rows[1]["limit_at"]) == (f"'{hostile}", "2025-03-09")

    valvewatch.close_alarm("LV-102", "process", store)
    north = valvewatch.turnaround("2025-04-01", store, area="NORTH")
    assert [job.valve for job in north.jobs] == ["FV-103"] and "Only the area" in north.html()


def test_a_valve_that_no_longer_works_comes_before_one_past_its_limit(tmp_path):
    store = plant().fill(tmp_path / "store")
    stuck = replace(LEAK, valve="LV-102", alarm="stuck", category="failure", causes=("stuck",))
    with Store(store) as opened:
        save(opened, replace(LEAK, category="out-of-specification"), stuck)
    assert [job.valve for job in valvewatch.turnaround("12w", store).jobs] == ["LV-102", "FV-101"]


def test_a_store_from_before_the_record_still_lists_each_fault(tmp_path):
    store, page = released.FIRST.unpack(tmp_path), tmp_path / "list.html"
    words = ["turnaround", "--by", "12w", "--out", str(page), "--store", str(store)]
    result = CliRunner().invoke(main, words)
    assert "PV-104" in result.stdout and "It has no model" in result.stdout
    assert page.read_text("utf-8").count("<dt>Alarm<") == 3


def test_a_fault_from_before_the_fit_is_listed_until_a_new_baseline(tmp_path):
    options = {"valves": 1, "days": 2, "all_tags": True, "nuisances": "setpoints"}
    history = valvewatch.simulate(faults="FV-101,stiction,0h,size=4", **options).table()
    valvewatch.fit(history, tmp_path, model="trend")
    (job,) = valvewatch.turnaround("4w", tmp_path).jobs
    assert (job.advice, job.causes) == ("consider", ("stiction",))
    overhauled = valvewatch.simulate(start="2025-02-01", **options).table()
    valvewatch.retrain(overhauled, tmp_path, rebaseline=["FV-101"], since="2025-02-01")
    assert valvewatch.turnaround("4w", tmp_path).jobs == []
