"""The evidence on one valve, from its hourly summaries."""

from datetime import UTC, datetime

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, WEEK, YEAR, as_time
from pipeline.engine.model import ValveModel
from pipeline.jobs.maintenance.asking import spare_capacity
from pipeline.pages.condition import condition_of
from pipeline.pages.episodes import Episode, episode_of
from pipeline.pages.evidence import Plain, View, evidence
from pipeline.pages.thinning import Rows, loop_rows
from pipeline.store import lifecycle, models, monitors, overview, surveys
from pipeline.store.alarms import STANDING, alarms, concerning
from pipeline.store.condition import load_condition, load_repairs
from pipeline.store.database import Store
from pipeline.store.summaries import load_summaries, summaries
from pipeline.store.verdicts import verdicts

SPANS = {"24 hours": DAY, "7 days": WEEK, "30 days": 30 * DAY, "Year": YEAR}
MOST_DRAWN = 300  # alarms of each kind


def valve_evidence(store: Store, name: str) -> Plain:
    now = as_time(datetime.now(UTC))
    with store.reading() as connection:
        name = lifecycle.valve_named(connection, name)
        valve = models.find_valve(models.list_valves(connection, name), name)
        episodes = latest_episodes(connection, now, name, MOST_DRAWN)
        in_use, baseline = (
            models.load_version(connection, name, number or 0)
            for number in (valve.version, valve.baseline)
        )
        if not (in_use and baseline):
            return {"episodes": episodes}
        saved = monitors.valve_statuses(store, connection, now).values()
        end = max((as_time(one.time) for one in saved if one.time), default=now)
        mine = summaries.c.valve == name, summaries.c.start > end - YEAR
        signals = signals_of(in_use.model)
        whole = [_rows(connection, *mine, summaries.c.signal == signal) for signal in signals]
        days = [day for day in surveys.load_days(connection, name) if day.start > end - YEAR]
        record = load_condition(connection, [name])
        repairs = load_repairs(connection, verdicts.c.valve == name).get(name, ())
        capacity = spare_capacity(connection, in_use.model)
    whole += loop_rows(in_use.model, whole)
    first = min(rows["start"].min(initial=end) for rows in whole)
    views = [View(label, max(end - span, first), end) for label, span in SPANS.items()]
    shown = evidence(in_use.model, baseline.model, whole, views, episodes)
    shown["condition"] = condition_of(record, [repair.at for repair in repairs])
    shown["days"] = [vars(day) | {"start": day.start / 1000} for day in days]
    return shown | {"capacity": capacity and capacity.text}


def latest_episodes(connection: sql.Connection, now: int, valve: str, most: int) -> list[Episode]:
    """Give a valve's latest alarms, open or closed: at `most` so many of each kind."""
    found = lifecycle.load_by_id(connection, now, overview.latest_alarms(connection, valve, most))
    return [episode_of(alarm, valve) for alarm in reversed(found)]


def closed_episodes(connection: sql.Connection, valve: str | None = None) -> list[Episode]:
    """Give the alarms that a verdict has closed while their deviation goes on."""
    own = [concerning(valve)] if valve else []
    now = as_time(datetime.now(UTC))
    closed = lifecycle.load_alarms(connection, now, STANDING, alarms.c.closed, *own)
    return [episode_of(one) for one in closed if valve in (None, one.valve, *one.latest.valves)]


def signals_of(model: ValveModel) -> list[str]:
    return [watch.relation.signal for watch in model.watches]


def _rows(connection: sql.Connection, *conditions: sql.ColumnElement[bool]) -> Rows:
    table = load_summaries(connection, *conditions)
    rows = {name: table[name].to_numpy() for name in table.column_names}
    return rows | {name: rows[name].astype(np.int64) for name in ("start", "end")}
