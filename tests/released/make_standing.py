"""Makes the folder ca67fc0-standing. It runs only on commit ca67fc0, whose store it records:

git worktree add ../released ca67fc0
PYTHONPATH=../released python tests/released/make_standing.py
"""

import numpy as np
import pandas as pd
from making import record, watch

import valvewatch

PLANT = {
    "valves": 8,
    "loops": "flow,level,level,flow,on-off,flow,flow,flow",
    "period": "2min",
    "all_tags": True,
    "nuisances": "setpoints,daily,wander",
    "drop": "temperature,running",
}
PRESSURES = ["inlet_pressure", "outlet_pressure"]
LACKS = {
    "FV-101": PRESSURES,
    "LV-102": ["position", "flow", *PRESSURES],
    "LV-103": ["position", "flow", *PRESSURES],
    "FV-107": PRESSURES,
}
FAULTS = [
    "FV-101,clogging,2025-01-19T02:00,size=14",
    "LV-102,stuck,2025-01-19T02:00",
    "LV-103,stiction,2025-01-21T02:00,size=6",
    "FV-104,stiction,2025-01-22T02:00,size=4",
    "XV-105,fails-to-open,2025-01-22T02:00",
    "FV-106,erosion,2025-01-19T02:00,size=5",
    "FV-107,clogging,2025-01-19T02:00,size=20,end=2025-01-22T22:00",
    "FV-108,supply,2025-01-22T18:00,size=70",
]
MENDED = "2025-01-24T12:00"
VERDICT, CHECKPOINT = pd.Timestamp("2025-01-22T22:00Z"), pd.Timestamp("2025-01-23T00:20Z")


def readings(start, days, faults=()):
    frame = valvewatch.simulate(start=start, days=days, faults=faults, **PLANT).table().to_pandas()
    frame["valve"] = frame["valve"].astype(str)
    for valve, roles in LACKS.items():
        frame.loc[frame["valve"] == valve, roles] = np.nan
    return frame.sort_values("time", kind="stable")


def make():
    valvewatch.fit(readings("2025-01-01", 18), "store")
    faults = [one if "end=" in one else f"{one},end={MENDED}" for one in FAULTS]
    live = readings("2025-01-19", 9, faults)
    watch(live[live["time"] < VERDICT])
    valvewatch.close_alarm("FV-107", "repaired", "store", cause="clogging", by="workshop")
    watch(live[(live["time"] >= VERDICT) & (live["time"] < CHECKPOINT)])
    return live[live["time"] >= CHECKPOINT]


if __name__ == "__main__":
    record("ca67fc0-standing", make)
