"""Fits and replays in memory, for tests of the method."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

import valvewatch
from pipeline.engine.engine import Engine
from pipeline.engine.scores import Scores
from pipeline.jobs.training.fleet import histories
from pipeline.jobs.training.fleetwide import as_fleet
from pipeline.jobs.training.valve import fit_valve
from pipeline.method.signals.routing import columns_of
from pipeline.roles import implied_uses

START = pd.Timestamp("2025-01-01", tz="UTC")
LATER = pd.Timestamp("2025-01-15", tz="UTC")
HOUR = pd.Timedelta(hours=1)
PLANT = {"valves": 4, "period": 30, "seed": 3, "all_tags": True}


def as_table(readings):
    if isinstance(readings, pa.Table):
        return readings
    table = pa.Table.from_pandas(readings, preserve_index=False)
    return table.set_column(0, "time", table["time"].cast(pa.timestamp("us", "UTC")))


def fitted(readings, family="trend", excluded=(), declared=lambda use: {}):
    """`declared` gives what a tags file would say of each tag."""
    tables = [as_table(readings)]
    uses = [replace(use, **declared(use)) for use in implied_uses(columns_of(tables))]
    with threadpool_limits(1):
        fits = [fit_valve(*valve, excluded, family) for valve in histories(tables, uses)]
    return as_fleet(fits)


@functools.cache
def plant(drop=()):
    """Models of the simulated plant, from 14 days with every nuisance."""
    return fitted(valvewatch.simulate(drop=drop, **PLANT).table())


def later(*faults, days=2, **options):
    options = PLANT | {"start": LATER, "nuisances": "setpoints,daily,wander"} | options
    return valvewatch.simulate(days=days, faults=faults, **options).table()


def events_of(models, *batches):
    engine = Engine(models)
    return [e for batch in batches for step in engine.feed(as_table(batch)) for e in step.events]


def alarms_of(models, readings, kind="failure"):
    """The raisings and clearings."""
    return [e for e in events_of(models, readings) if e.kind == kind and e.event != "updated"]


def story(events):
    """Say what happened, as in ["process raised", "process cleared"]."""
    return [f"{event.kind} {event.event}" for event in events if event.event != "updated"]


def scores_of(models, readings):
    engine = Engine(models)
    tables = map(Scores(engine).table, engine.feed(as_table(readings)))
    return pa.concat_tables(tables).to_pandas()


def loop(rows=20_000, seed=0, start=START):
    """A plain healthy loop at 10 s, to edit by hand: position follows command, flow position."""
    rng = np.random.default_rng(seed)
    command = 50 + 5 * np.sin(np.arange(rows) / 300) + rng.normal(0, 0.2, rows)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=rows, freq="10s"),
            "command": command,
            "position": command + rng.normal(0, 0.1, rows),
            "flow": 2 * command + rng.normal(0, 0.5, rows),
        }
    )
