"""Shows the whole job on a small simulated plant."""

import logging
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet

from valvewatch.api.evaluate import Scorecard, evaluate
from valvewatch.api.fit import fit
from valvewatch.api.monitor import monitor
from valvewatch.api.simulate import Simulation, simulate

FOLDER = Path("valvewatch-demo")
PLANT: dict[str, Any] = {"valves": 6, "period": "1min", "plantwide": True}
BARE, FOUR_TAGS = "FV-103", ("command", "pv", "setpoint", "mode")
FAULTS = (
    "FV-101,stiction,20d",
    "LV-102,erosion,5d,grow=40d,size=20",
    f"{BARE},erosion,5d,grow=20d,size=25",
    "PV-104,stuck,26d",
)
log = logging.getLogger(__name__)


def demo() -> Scorecard:
    """Simulate, fit, report and monitor, replacing the files in ./valvewatch-demo."""
    history, live, tags, truth, store = (
        FOLDER / name
        for name in ("history.parquet", "live.parquet", "tags.csv", "truth.csv", "store")
    )
    FOLDER.mkdir(exist_ok=True)
    shutil.rmtree(store, ignore_errors=True)

    log.info("Simulating 6 valves: two healthy weeks, then four with %d faults.", len(FAULTS))
    log.info("%s has only its loop's four tags, so the rest of the plant is its witness.", BARE)
    _export(simulate(days=14, **PLANT), history).to_csv(tags, index=False)
    _export(simulate(start="2025-01-15", days=28, faults=FAULTS, truth=truth, **PLANT), live)
    log.info("Fitting the healthy weeks. The first run also compiles the engine.")
    fit(history, store, tags=tags)
    log.info("Scoring the weeks with faults into the store, and replaying them for the report.")
    list(monitor(live, store, once=True))
    return evaluate(live, truth, store, report=FOLDER / "report.html")


def _export(run: Simulation, path: Path) -> pd.DataFrame:
    """Write the readings, without the bare valve's instruments, and give the tags."""
    tags = pd.DataFrame(run.tags)
    absent = (tags["valve"] == BARE) & ~tags["role"].isin(FOUR_TAGS)
    own = set(tags["tag"][absent]) - set(tags["tag"][~absent])
    pyarrow.parquet.write_table(run.table().drop_columns(sorted(own)), path)
    return tags[~absent]
