"""A small fitted plant with a faulty live stream, for the tests of monitoring."""

import atexit
import functools
import io
import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

import valvewatch
from pipeline.jobs.monitoring.in_use import Choice
from pipeline.jobs.monitoring.session import Session, Settings
from pipeline.store import models
from pipeline.store.database import Store

VALVES = ["FV-101", "FV-103", "LV-102"]
PLANT = {"valves": 3, "all_tags": True, "nuisances": "setpoints", "drop": "temperature"}
# The first is repaired in time to clear; the second stands at the end.
FAULTS = ["FV-101,flow-sensor,30min,size=25,end=50min", "FV-103,position-sensor,2h,size=15"]


@dataclass(frozen=True)
class Plant:
    store: Path  # not to be changed
    models: list
    valves: dict
    live: Path
    lines: list
    events: list  # as `replay` finds them

    def fill(self, location, only=VALVES):
        with Store(location, create=True) as store, store.writing() as connection:
            for model in self.models:
                if model.valve in only:
                    unfitted = replace(self.valves[model.valve], version=None, baseline=None)
                    models.add_version(connection, unfitted, model, "fitted")
        return location

    def through(self, event):
        """The lines up to the last of the time that decides an event."""
        time = event.time.isoformat().replace("+00:00", "Z")
        return [line for line in self.lines if json.loads(line)["time"] <= time]


@functools.cache
def plant():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    valvewatch.simulate(folder / "history.parquet", days=2, **PLANT)
    valvewatch.fit(folder / "history.parquet", folder / "store", model="trend")
    stream, live = io.BytesIO(), folder / "live.jsonl"
    valvewatch.simulate(stream, start="2025-01-03", duration="3h", faults=FAULTS, **PLANT)
    live.write_bytes(stream.getvalue())
    events = valvewatch.replay(live, folder / "store").events
    steps = [(event.valve, event.event) for event in events if event.event != "updated"]
    assert steps == [("FV-101", "raised"), ("FV-101", "cleared"), ("FV-103", "raised")]
    with Store(folder / "store") as store, store.reading() as connection:
        fitted = models.models_in_use(connection), models.list_valves(connection)
    return Plant(folder / "store", *fitted, live, stream.getvalue().splitlines(True), events)


@dataclass(frozen=True)
class UpsetFleet:
    store: Path  # not to be changed
    models: list
    readings: pd.DataFrame  # in order of time
    events: list  # as `replay` finds them


@functools.cache
def upset_fleet():
    """A group of three that loses its header, and four valves in no group. One of each clogs."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = {"valves": 7, "period": "2min", "all_tags": True, "nuisances": "setpoints"}
    options["drop"] = "temperature,inlet_pressure,outlet_pressure"
    history = valvewatch.simulate(days=7, **options)
    group, tags = list(history.valves)[::3], pd.DataFrame(history.tags)
    tags["group"] = tags["valve"].map(dict.fromkeys(group, "north"))
    valvewatch.fit(history.table(), folder, tags=tags, model="trend")

    frame = valvewatch.simulate(start="2025-01-08", days=4, **options).table().to_pandas()
    frame["valve"] = frame["valve"].astype(str)
    hours = (frame["time"] - frame["time"].min()) / pd.Timedelta("1h")
    # The loops lose their setpoints too: an upset that they rode out would be no news.
    frame.loc[frame["valve"].isin(group) & hours.between(5, 45), ["flow", "pv"]] *= 0.7
    frame.loc[~frame["valve"].isin(group) & hours.between(10, 12), ["flow", "pv"]] *= 0.5
    frame.loc[frame["valve"].isin([group[1], "LV-102"]) & (hours > 60), "flow"] *= 0.7
    events = valvewatch.replay(frame, folder).events
    raised = [(one.valve, one.kind) for one in events if one.event == "raised"]
    assert raised.count((None, "process")) == 2, raised
    assert {valve for valve, kind in raised if kind == "failure"} == {group[1], "LV-102"}, raised
    with Store(folder) as store, store.reading() as connection:
        return UpsetFleet(folder, models.models_in_use(connection), frame, events)


def session_of(models, baseline=1, **settings):
    in_use = {model.valve: Choice(1, baseline, model.false_alarms) for model in models}
    return Session(in_use, models, Settings(**settings))


def in_order(events):
    return sorted(events, key=lambda event: (event.time, event.valve or "", event.alarm, event.seq))


def stored_events(store):
    alarms = valvewatch.list_alarms(store, closed=True)
    return in_order(event for alarm in alarms for event in alarm.events)
