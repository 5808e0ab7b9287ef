"""The record is kept against the baseline, whatever becomes of the model in use."""

from datetime import datetime, timedelta

import pytest

import valvewatch

PLANT = {"valves": 1, "period": "5min", "nuisances": "setpoints,daily", "all_tags": True}
WEAR = "FV-101,erosion,2025-01-15,size=30,grow=100d"


def days(first, count, faults=WEAR):
    start = datetime(2025, 1, 15) + timedelta(days=first)
    return valvewatch.simulate(start=start, days=count, faults=faults, **PLANT).table()


@pytest.fixture
def store(tmp_path):
    valvewatch.fit(days(-14, 14), tmp_path / "store", model="trend")
    return tmp_path / "store"


def watch(readings, store):
    """Give the capacity that the monitor has recorded by the end of these readings."""
    readings.to_pandas().to_parquet(path := store.with_name("export.parquet"))
    list(valvewatch.monitor(path, store, once=True))
    return next(row for row in valvewatch.condition(store=store) if row.quantity == "capacity")


def test_a_second_fit_erases_neither_wear_nor_its_forecast(store):
    slow = "FV-101,erosion,2025-01-15,size=15,grow=150d"
    before = watch(days(0, 26, slow), store)
    assert valvewatch.fit(days(19, 7, slow), store, model="trend")[0].version == 2
    after = watch(days(26, 2, slow), store)
    assert after.value == pytest.approx(2.7, abs=0.5)
    assert before.limit_earliest < after.limit_at < before.limit_latest
    assert watch(days(28, 25, slow), store).value == pytest.approx(5.2, abs=0.6)
    assert [alarm.kind for alarm in valvewatch.list_alarms(store)] == ["failure"]


def test_a_failed_repair_erases_no_forecast_and_a_new_baseline_does(store):
    before = watch(days(0, 22), store)
    valvewatch.close_alarm("FV-101", "repaired", store, by="Ann", at="2025-02-05T23:00")
    after = watch(days(22, 3), store)
    assert valvewatch.fleet_status(store).repairs["FV-101"].check == "failed"
    assert abs(after.limit_at - before.limit_at) < timedelta(days=5)

    trim = "FV-101,erosion,2025-01-15,size=7"
    valvewatch.retrain(days(18, 7, trim), store, rebaseline="FV-101", since="2025-02-02")
    fresh = watch(days(25, 2, trim), store)
    assert abs(fresh.value) < 1 and fresh.limit_at is None


def test_the_advice_to_inspect_comes_from_the_record_before_any_alarm(store):
    watch(days(0, 5), store)
    assert valvewatch.show_model("FV-101", store).advice is None
    assert 3 < watch(days(5, 8), store).value < 4 and not valvewatch.list_alarms(store)
    assert "inspect" in valvewatch.show_model("FV-101", store).advice


def test_the_wear_in_a_second_history_does_not_widen_the_record(store):
    slow = "FV-101,erosion,2025-01-15,size=15,grow=150d"
    before = watch(days(0, 26, slow), store)
    valvewatch.fit(days(5, 21, slow), store, model="trend")
    after = watch(days(26, 5, slow), store)
    assert after.high - after.low < 1.1 * (before.high - before.low)


def test_a_second_fit_on_a_longer_history_is_not_blinded_by_the_wear_in_it(tmp_path):
    """With a held flow, the opening alone follows the wear, which would flatten the curve."""
    plant = {"valves": 1, "period": "2min", "all_tags": True}
    plant["faults"] = "FV-101,erosion,2025-01-16,grow=100d,size=50"
    store = tmp_path / "store"
    valvewatch.fit(valvewatch.simulate(days=14, **plant).table(), store)
    assert valvewatch.fit(valvewatch.simulate(days=21, **plant).table(), store)[0].version == 2
    row = watch(valvewatch.simulate(start="2025-01-22", days=18, **plant).table(), store)
    assert row.value == pytest.approx(11.3, abs=2) and row.limit_at
