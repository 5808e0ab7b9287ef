"""The models that each release stored watch their plants for weeks, under today's method."""

import numpy as np
import pandas as pd
import pytest

import valvewatch
from tests.released import FIRST, SECOND

# As their makers have them. The second's pump and coil are no part of the simulator.
PLANT = {"period": "2min", "all_tags": True, "start": "2025-01-26"}
PLANTS = {
    FIRST.commit: {"valves": 6, "nuisances": "setpoints,daily,wander,compression"},
    SECOND.commit: {
        "valves": 12,
        "loops": "flow,level,flow,pressure,flow,flow,flow,flow,on-off,temperature,flow,flow",
        "nuisances": "setpoints,daily,wander",
        "drop": "temperature,running",
    },
}
EACH = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.commit)


def replayed(release, folder, days, *faults):
    run = valvewatch.simulate(days=days, faults=faults, **PLANT, **PLANTS[release.commit])
    store, file = release.unpack(folder), folder / "condition.parquet"
    events = valvewatch.replay(run.table(), store, condition=file).events
    return [event for event in events if event.event != "cleared"], pd.read_parquet(file)


@EACH
def test_a_healthy_fortnight_raises_no_alarm_and_records_no_wear(release, tmp_path):
    tolerated = ["FV-103,clogging,0h,size=7"] * (release is SECOND)
    events, record = replayed(release, tmp_path, 14, *tolerated)
    assert events == []
    assert set(record["quantity"]) >= {"capacity", "offset", "friction"}
    assert record.query("valve == 'FV-105' and quantity == 'capacity'")["time"].nunique() == 14
    assert record.query("valve != 'FV-103' and quantity != 'stroke-time'")["value"].abs().max() < 4


@EACH
def test_a_stuck_stem_a_leak_and_slow_erosion_are_found(release, tmp_path):
    faults = "FV-101,stuck,1d", "PV-104,leak,1d,size=20", "FV-105,erosion,1d,grow=12d,size=12"
    events, record = replayed(release, tmp_path, 14, *faults)
    causes = {}
    for event in (event for event in events if event.kind == "failure"):
        causes.setdefault(event.valve.removeprefix("21-"), set()).update(event.causes[:2])
    assert causes.keys() == {"FV-101", "PV-104", "FV-105"}
    assert "stuck" in causes["FV-101"] and "leak" in causes["PV-104"]
    assert "erosion" in causes["FV-105"]
    worn = record.query("valve == 'FV-105' and quantity == 'capacity'")
    assert np.corrcoef(worn["value"], range(len(worn)))[0, 1] > 0.95
    assert worn["value"].iloc[-1] == pytest.approx(12, abs=3)


def test_a_flow_with_no_pressures_is_blamed_by_its_record(tmp_path):
    events, _ = replayed(SECOND, tmp_path, 5, "FV-111,clogging,1d,size=20")
    [raised] = [event for event in events if (event.event, event.kind) == ("raised", "failure")]
    assert (raised.valve, raised.causes[0], raised.quantity) == ("FV-111", "clogging", "capacity")
