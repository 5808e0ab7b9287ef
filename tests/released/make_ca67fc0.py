"""Makes the folder ca67fc0. It runs only on that commit, whose store it records:

git worktree add ../released ca67fc0 && PYTHONPATH=../released python tests/released/make_ca67fc0.py
"""

from datetime import timedelta

import numpy as np
import pandas as pd
from making import pump, record, watch

import valvewatch
from pipeline.store import lifecycle

PLANT = {
    "valves": 12,
    "loops": "flow,level,flow,pressure,flow,flow,flow,flow,on-off,temperature,flow,flow",
    "period": "2min",
    "all_tags": True,
    "nuisances": "setpoints,daily,wander",
    "drop": "temperature,running",
}
SOUTH = ["FV-105", "FV-106", "FV-107"]
PRESSURES = ["inlet_pressure", "outlet_pressure"]
LACKS = {
    "LV-102": ["position", "flow", *PRESSURES],
    "TV-110": ["flow", *PRESSURES],
    "FV-111": PRESSURES,
}
FAULTS = [
    "FV-101,flow-sensor,2025-01-22T12:00,size=25,end=2025-01-23T08:00",
    "FV-103,clogging,2025-01-22T02:00,size=7",
    "PV-104,position-sensor,2025-01-22T16:00,size=15",
    "FV-105,header,2025-01-22T18:00,size=60,end=2025-01-23T12:00",
    "XV-109,fails-to-open,2025-01-23T10:00",
    "FV-111,position-sensor,2025-01-23T16:00,size=15",
    "FV-112,clogging,2025-01-22T14:00,size=20,end=2025-01-22T22:00",
]
VERDICTS, CHECKPOINT = pd.Timestamp("2025-01-22T22:00Z"), pd.Timestamp("2025-01-23T00:20Z")


def coil(time, seed):
    """It warms the air by 0.2° for each percent, and is shut for two hours in eight."""
    time = pd.Series(time.unique())
    hours, random = (time - CHECKPOINT) / pd.Timedelta("1h"), np.random.default_rng(seed)
    command = (50 + 12 * np.sin(hours * 1.1) + 5 * np.sin(hours * 4.3)) * (hours % 8 < 6)
    air = 10 + 5 * np.sin(hours / 2.7)
    wanted = air + 0.2 * command
    pv = wanted.ewm(halflife="90s", times=time).mean()
    tags = {"command": command, "setpoint": wanted}
    tags |= {n: v + random.normal(0, 0.05, len(time)) for n, v in (("pv", pv), ("context", air))}
    return pd.DataFrame(tags).round(2).assign(time=time, valve="TV-113")


def readings(start, days, **options):
    frame = valvewatch.simulate(start=start, days=days, **PLANT, **options).table().to_pandas()
    frame["valve"] = frame["valve"].astype(str)
    frame = frame[frame["valve"] != "FV-108"]
    for valve, roles in LACKS.items():
        frame.loc[frame["valve"] == valve, roles] = np.nan
    frame = pd.concat([frame, pump(frame["time"], CHECKPOINT, days), coil(frame["time"], days)])
    return frame.sort_values("time", kind="stable")


def fit(history, **options):
    cells = history.melt(["time", "valve"], var_name="tag").dropna()
    tags = cells[["valve", "tag"]].drop_duplicates()
    tags["role"] = tags["tag"].mask(tags["valve"] == "P-1", "signal")
    tags["group"] = tags["valve"].map(dict.fromkeys(SOUTH, "south"))
    valvewatch.fit(history, "store", tags=tags, **options)


def make():
    history = readings("2025-01-01", 14)
    fit(history[history["valve"] == "FV-101"], model="gp")
    too_short = history[history["valve"] == "FV-101"][:20].assign(valve="FV-199")
    fit(pd.concat([history[history["valve"] != "FV-101"], too_short]))
    week = readings("2025-01-15", 7, rates="2025-01-15,130")
    valvewatch.retrain(week[week["valve"].isin(["FV-101", "FV-112"])], "store")

    live = readings("2025-01-22", 3, faults=FAULTS)
    dead = live["time"].between("2025-01-22T19:00Z", "2025-01-23T03:00Z")
    live.loc[dead & (live["valve"] == "FV-111"), "position"] = np.nan
    watch(live[live["time"] < VERDICTS])

    valvewatch.acknowledge("FV-101", "store", by="day shift", note="Transmitter on order")
    valvewatch.close_alarm("FV-103", "no-fault-found", "store", by="workshop", note="Stroked well")
    valvewatch.close_alarm("FV-112", "repaired", "store", cause="clogging", by="workshop")
    lifecycle.LONGEST_SHELF = timedelta.max  # so that it is in force whenever the tests run
    valvewatch.shelve("PV-104", "2100-01-01", "store", by="night shift", note="Known")
    valvewatch.rename_valve("PV-104", "21-PV-104", "store", by="planning")
    details = {"description": "Reflux to T-1", "area": "North", "criticality": "high"}
    valvewatch.set_valve("FV-101", "store", by="planning", **details)
    valvewatch.take_out_of_service("P-1", "store", by="planning", note="Spare train")

    watch(live[(live["time"] >= VERDICTS) & (live["time"] < CHECKPOINT)])
    return live[live["time"] >= CHECKPOINT]


if __name__ == "__main__":
    record("ca67fc0", make)
