"""Makes the folder 5ae6b32. It runs only on that commit, whose store it records:

git worktree add ../released 5ae6b32 && PYTHONPATH=../released python tests/released/make_5ae6b32.py
"""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from making import pump, record, watch

import valvewatch
from pipeline.store import lifecycle
from pipeline.store.database import Store

PLANT = {
    "valves": 6,
    "period": "2min",
    "all_tags": True,
    "nuisances": "setpoints,daily,wander,compression",
    "rates": "2025-01-15,130",
}
FAULTS = [
    "FV-101,flow-sensor,2025-01-22T12:00,size=25,end=2025-01-23T12:00",
    "LV-106,supply,2025-01-22T14:00",
    "PV-104,position-sensor,2025-01-22T16:00,size=15",
    "FV-105,position-sensor,2025-01-22T02:00,size=15,end=2025-01-22T04:00",
    "FV-105,position-sensor,2025-01-24T00:00,size=15",
]
CHECKPOINT = pd.Timestamp("2025-01-23T00:20Z")


def readings(start, days, faults=()):
    frame = valvewatch.simulate(start=start, days=days, faults=faults, **PLANT).table().to_pandas()
    frame["valve"] = frame["valve"].astype(str)
    frame = frame[frame["valve"] != "FV-103"]
    # A level loop with no flow meter: its pv is held at a setpoint.
    unmetered = ["flow", "inlet_pressure", "outlet_pressure", "temperature"]
    frame.loc[frame["valve"] == "LV-102", unmetered] = np.nan
    frame = pd.concat([frame, pump(frame["time"], CHECKPOINT, days)])
    return frame.sort_values("time", kind="stable")


def make():
    history = readings("2025-01-01", 14)
    forced = history["valve"].isin(["FV-101", "LV-106"])
    too_short = history[history["valve"] == "FV-101"][:20].assign(valve="FV-199")
    history[forced].to_parquet("forced.parquet", index=False)
    pd.concat([history[~forced], too_short]).to_parquet("rest.parquet", index=False)
    valvewatch.fit("forced.parquet", "store", model="gp")
    valvewatch.fit("rest.parquet", "store")
    week = readings("2025-01-15", 7)
    week[~week["valve"].isin(["P-1", "LV-102"])].to_parquet("week.parquet", index=False)
    valvewatch.retrain("week.parquet", "store")

    live = readings("2025-01-22", 3, FAULTS)
    dead = live["time"].between("2025-01-22T21:00Z", "2025-01-23T03:00Z")
    live.loc[dead & (live["valve"] == "LV-102"), "position"] = np.nan
    watch(live[live["time"] < CHECKPOINT], archive="archive")
    valvewatch.acknowledge("FV-101", "store", by="day shift", note="Transmitter on order")
    valvewatch.add_note("FV-101", "Due on Thursday", "store", by="planning")
    valvewatch.acknowledge("FV-105", "store", by="day shift")
    valvewatch.take_out_of_service("P-1", "store", by="planning", note="Spare train")
    # Longer than `shelve` allows, so that it is in force whenever the tests run.
    [alarm] = valvewatch.list_alarms("store", valve="PV-104")
    now, until = datetime.now(UTC).replace(microsecond=0), datetime(2100, 1, 1, tzinfo=UTC)
    shelf = lifecycle.Action(now, "shelved", "PV-104", alarm.alarm, "night shift", "Known", until)
    with Store("store") as store, store.writing() as connection:
        lifecycle.take_action(connection, shelf, "failure")
    return live[live["time"] >= CHECKPOINT]


if __name__ == "__main__":
    record("5ae6b32", make)
