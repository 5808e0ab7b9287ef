"""Widens a model so that a lasting deviation which engineers found harmless raises no second alarm.

However often that is repeated, a fault at its limit is still clearly past its bound.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, as_time
from pipeline.engine.alarms.events import Event
from pipeline.engine.model import CLEARLY, ValveModel
from pipeline.jobs.maintenance.checking import NEW_TRIM
from pipeline.jobs.maintenance.deviation import Signal, signals_of
from pipeline.jobs.retraining.sought import handed_down
from pipeline.jobs.retraining.wear import OFFSETS
from pipeline.method.condition.quantities import QUANTITIES, as_log, per_unit
from pipeline.method.condition.record import WANDERS
from pipeline.method.signals.layout import ABSENT
from pipeline.method.tests.base import SWINGS
from pipeline.method.tests.bounds import Tolerated
from pipeline.method.tests.latch import RELEASE
from pipeline.store import models
from pipeline.store.lifecycle import Alarm

# A deviation is the valve's own way once it has lasted so long: if it goes on, and if it has ended.
STANDING, ENDED = 6 * HOUR, 2 * DAY
MARGIN = 0.5  # of its bound, at which a tolerated deviation is left
# Where a relation states no limit, it is this many bounds: about what those that do state come to.
UNSTATED_LIMIT = 3.5
CYCLE_MARGIN = 1.2  # one turn of a cycle differs from the next by about this much
CYCLE_SWING = 2.0  # times the stem's band, by which a command swings at most
SWING_LIMIT = 0.1  # of the limit on an offset; stiction at its own limit leaves half as much again
EPISODE = "Its model stays, as an episode says nothing of how the valve usually behaves"
TOO_LARGE = (
    "Its model stays, as a band that allowed for this would hide a fault at its limit. "
    f"{NEW_TRIM}. If it is otherwise sound but has changed, use `retrain --rebaseline`"
)


class Tolerance(NamedTuple):
    widened: bool
    outcome: str


def tolerate(connection: sql.Connection, alarm: Alarm, verdict: str, ended: int) -> Tolerance:
    """Put a widened model in use, if the limits allow one."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if not valve or not valve.version:
        return Tolerance(False, "It has no model to change")
    model = models.find_version(connection, valve.valve, valve.version).model
    event, since = alarm.latest, as_time(min(alarm.latest.since, alarm.raised))
    if ended - since < (ENDED if alarm.cleared else STANDING):
        return Tolerance(False, EPISODE)
    if event.quantity == "capacity" and model.measures and model.measures[0].relation == ABSENT:
        wider, changes = _witnessed(model, event.value or 0.0)
    else:
        wider, changes = _related(model, signals_of(connection, model, since, ended), event)
    if not (wider and changes):  # widening that would not quiet the alarm would only blind it
        return Tolerance(False, "No bound can allow for this finding" if wider else TOO_LARGE)
    change = f"widens the band: {', '.join(changes)}"
    reason = f"{verdict} verdict on alarm {alarm.alarm} {change}"
    settings = handed_down(connection, valve)
    valve = models.add_version(
        connection, valve, wider, reason, settings=settings, alarm=alarm.alarm
    )
    return Tolerance(True, f"Version {valve.version} of its model {change}")


def withdraw(connection: sql.Connection, alarm: Alarm) -> None:
    """Go back from the version that a verdict on this alarm made, if that is the one in use."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if valve and valve.version:
        version = models.find_version(connection, valve.valve, valve.version)
        if version.alarm == alarm.alarm:
            models.save_with_witnesses(connection, replace(valve, version=version.replaced))


def _witnessed(model: ValveModel, value: float) -> tuple[ValveModel | None, list[str]]:
    """Its witnesses have proved to stray so far from a sound valve."""
    measure, bound = model.measures[0], abs(as_log(value)) / RELEASE
    bound = min(bound, -as_log(-QUANTITIES["capacity"].limit) / CLEARLY)
    if bound <= max(abs(as_log(value)), WANDERS * measure.wander):
        return None, []
    measures = (replace(measure, wander=bound / WANDERS), *model.measures[1:])
    return replace(model, measures=measures), [f"capacity to within {bound:.0f}%"]


def _related(
    model: ValveModel, signals: dict[str, Signal], event: Event
) -> tuple[ValveModel | None, list[str]]:
    watches, changes = list(model.watches), []
    for place, (name, signal) in enumerate(signals.items()):
        watch, limit, own = watches[place], model.limit_of(watches[place]), name == event.signal
        signal = signal.last(STANDING) or signal
        if own and signal.setting.relation.control and event.kind == "failure":
            wider = _past_cycle(watch.tolerated, event)
        elif len(signal.hours) and (own or (limit and np.median(signal.hours.score) > 1)):
            wider = _widened(
                signal, limit or UNSTATED_LIMIT * signal.finest, event if own else None
            )
        else:
            continue
        if wider is None:
            return None, []
        watches[place] = replace(watch, tolerated=wider)
        changes += _changes(signal, wider)
    return replace(model, watches=tuple(watches)), changes


def _widened(signal: Signal, limit: float, event: Event | None) -> Tolerated | None:
    """Allow for what its hours usually showed, and never for their peaks."""
    setting, finest, (offset, _, spread) = signal.setting, signal.finest, signal.typical()
    wider, bound = setting.tolerated, min(setting.limits[statistic] for statistic in SWINGS)
    if not math.isfinite(finest):
        return wider
    tested = wider.swing + float(np.median(signal.hours.score)) * bound
    swing = min(spread - setting.bounds.usual_swing, tested)
    if event and event.quantity == "friction" and math.isfinite(bound) and swing > wider.swing:
        most = max(SWING_LIMIT * limit - bound, 0.0)
        if swing > most + bound:
            return None
        wider = replace(wider, swing=max(wider.swing, min(swing, most)))
    if event and event.value and event.quantity in OFFSETS:
        sized = event.value / (per_unit(event.quantity, setting) or math.inf)
        offset = sized if setting.policy.indirect else max(offset, sized, key=abs)
    # A controller answers a fault by leaving the learned range, where doubt hides a part of it.
    most = max(limit * (setting.relation.trend.response[0] or 1.0) - CLEARLY * finest, 0.0)
    side = "above" if offset > 0 else "below"
    if abs(offset) > most + finest:
        return None
    if abs(offset) > getattr(wider, side) + RELEASE * finest:
        size = max(getattr(wider, side), min(abs(offset) - MARGIN * finest, most))
        wider = replace(wider, **{side: size})
    return wider


def _past_cycle(before: Tolerated, event: Event) -> Tolerated | None:
    most = QUANTITIES["friction"].limit / CYCLE_MARGIN
    if event.quantity != "friction" or not event.value or event.value > most:
        return None
    return replace(before, swing=max(min(CYCLE_SWING * event.value, most), before.swing))


def _changes(signal: Signal, wider: Tolerated) -> list[str]:
    name, before = signal.setting.relation.signal, signal.setting.tolerated
    if signal.setting.relation.control and wider.swing != before.swing:
        return [f"{name} for cycles of up to {wider.swing:.1f}% of travel"]
    words = {"below": "on the low side", "above": "on the high side", "swing": "for swings"}
    return [
        f"{name} by {signal.amount(size)} {words[side]}"
        for side in words
        if (size := getattr(wider, side)) != getattr(before, side)
    ]
