"""Tells from what is stored whether the process has moved, or the valve."""

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.ranges import UNFAMILIAR
from pipeline.jobs.retraining.wear import wear_of
from pipeline.method.condition.record import bound_of
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.base import JUMP
from pipeline.store.models import Valve
from pipeline.store.retraining import ends_in_alarm, latest_days, latest_hours, since_repair
from pipeline.store.summaries import last_reading

PROCESS_MOVED = "the process has moved: retraining advised"
VALVE_MOVED = "the valve has moved: inspect it"
FEWEST_HOURS = 12  # of the last day, that were in an unfamiliar range


def advice_on(connection: sql.Connection, valve: Valve, model: ValveModel) -> str | None:
    valve, settings = since_repair(connection, valve), model.watched()
    days, now = latest_days(connection, valve), last_reading(connection, valve.valve)
    if (
        valve.finding
        or ends_in_alarm(connection, valve)
        or wear_of(model, days, now, False).finding
    ):
        return VALVE_MOVED
    hours = latest_hours(connection, valve, DAY)
    signal, start, expected, low, high = (
        hours[name].to_numpy() for name in ("signal", "start", "expected", "low", "high")
    )
    for setting in (one for one in settings if one.blames_offsets):  # a supply is the plant's
        reach = setting.limits[JUMP] * np.fmax(expected / (setting.relation.typical or np.inf), 1)
        doubt = high - low - 2 * reach - setting.tolerated.below - setting.tolerated.above
        own = (signal == setting.relation.signal) & (start.astype(np.int64) > model.end)
        if np.sum(own & (doubt > UNFAMILIAR * reach)) >= FEWEST_HOURS:
            return PROCESS_MOVED
    last = [row for row in days if row.quantity == "capacity"][-1:]
    if last and model.measures and (witnessed := model.measures[0]).relation == ABSENT:
        blind = last[0].high - last[0].low > 2 * bound_of(witnessed, settings)
        return PROCESS_MOVED if blind and now > model.end + DAY else None
    return None
