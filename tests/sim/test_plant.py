import functools
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sim import plant
from sim.plant import Plant
from sim.scenario import NUISANCES, Scenario
from sim.tables import by_valve

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)


def readings(**settings):
    table = pa.concat_tables(by_valve(Plant(Scenario(**settings))))
    return table.to_pandas().astype({"valve": str}).set_index(["valve", "time"])


@functools.cache
def undisturbed(**settings):
    return readings(nuisances=frozenset(), **settings)


@pytest.fixture(scope="module")
def month():
    nuisances = frozenset(NUISANCES) - {"compression"}
    return readings(valves=12, length=30 * DAY, period=MINUTE, nuisances=nuisances, all_tags=True)


def test_healthy_loops_hold_their_setpoints_at_mid_travel(month):
    normal = month[(month["mode"] == 1) & (month.running == 1)]
    assert normal.command.between(25, 75).mean() > 0.9
    assert abs(normal.pv / normal.setpoint - 1).groupby("valve").median().max() < 0.02
    assert abs(normal.position - normal.command).groupby("valve").median().max() < 1


def test_nuisances_come_at_their_rates(month):
    running = month[month.running == 1]
    assert 0.003 < 1 - len(running) / len(month) < 0.03
    assert 0.005 < (running["mode"] == 0).mean() < 0.02
    assert 0.001 < 1 - len(month) / (12 * 30 * 1440) < 0.01
    assert 0.0001 < month.flow.isna().mean() < 0.005
    assert 0.0002 < running.command.isin([0, 100]).mean() < 0.01
    assert 30 < (abs(month.temperature.groupby("valve").diff()) > 5).sum() / 2 < 120
    assert month.flow[month.running == 0].quantile(0.98) == 0


@pytest.mark.parametrize("name", NUISANCES)
def test_each_nuisance_has_its_own_switch(name):
    valves, days = (20, 1) if name == "compression" else (1, 60)
    common = {"valves": valves, "length": days * DAY, "period": MINUTE}
    alone = readings(nuisances=frozenset([name]), **common)
    assert not alone.equals(undisturbed(**common))


def test_readings_depend_on_neither_fleet_size_nor_block_size(monkeypatch):
    few = readings(valves=5, length=DAY / 4, period=MINUTE)
    monkeypatch.setattr(plant, "BLOCK_SIZE", 40)
    many = readings(valves=9, length=DAY / 4, period=MINUTE)
    pd.testing.assert_frame_equal(many.loc[few.index], few)


def test_a_later_start_is_the_same_plant_later_and_another_seed_is_not():
    common = {"nuisances": frozenset(NUISANCES) - {"compression"}, "all_tags": True}
    later = {"start": Scenario.start + DAY, "length": DAY / 4, **common}
    whole, part = readings(length=1.25 * DAY, **common), readings(**later)
    assert part.setpoint.equals(whole.setpoint[part.index])
    assert abs(part.command - whole.command).quantile(0.99) < 0.5
    assert abs(readings(seed=1, **later).command - whole.command).median() > 2


@pytest.mark.parametrize("seconds", [1, 45, 60])
def test_the_period_changes_the_sampling_and_not_the_plant(seconds):
    common = {"length": DAY / 8, "nuisances": frozenset(["setpoints", "daily"])}
    other = readings(period=timedelta(seconds=seconds), **common)
    assert len(other) == 8 * 10800 / seconds
    assert abs(other.command - readings(**common).command).quantile(0.95) < 0.5


def test_the_fleet_is_varied():
    fleet = Plant(Scenario(valves=400))
    for role, share in [("position", 0.75), ("inlet_pressure", 0.75), ("flow", 1), ("mode", 1)]:
        has = [role in roles for roles in fleet.roles.values()]
        assert np.mean(has) == pytest.approx(share, abs=0.07)
    assert fleet.valves["compressed"].mean() == pytest.approx(0.2, abs=0.06)
    assert fleet.valves["capacity"].min() > 1.2


def test_a_forced_rate_lasts():
    change = (Scenario.start + DAY / 4, 120)
    flow = readings(valves=1, length=DAY, rates=(change,), nuisances=frozenset()).flow
    assert flow.iloc[3000:].mean() / flow.iloc[:2000].mean() == pytest.approx(1.2, abs=0.002)
