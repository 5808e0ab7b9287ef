"""Widens a model so that a deviation which engineers found harmless raises no second alarm.

However often that is repeated, a fault at its limit is still clearly past its bound.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from pipeline.clock import as_time
from pipeline.engine.model import CLEARLY
from pipeline.jobs.maintenance.deviation import Hours, amount, finest_offset
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY
from pipeline.method.relations.loop import STICTION_LIMIT
from pipeline.method.tests.base import SWINGS
from pipeline.method.tests.bounds import Tolerated
from pipeline.method.tests.latch import RELEASE
from pipeline.method.tests.settings import Setting
from pipeline.store import models
from pipeline.store.lifecycle import Alarm

MARGIN = 0.5  # of its bound, at which a tolerated deviation is left
# Where a relation states no limit, it is this many bounds: about what those that do state come to.
UNSTATED_LIMIT = 3.5
CYCLE_MARGIN = 1.2  # one turn of a cycle differs from the next by about this much
SWING_LIMIT = 0.08  # of the limit on an offset; stiction at its own limit leaves half as much again


class Tolerance(NamedTuple):
    widened: bool
    outcome: str


def tolerate(connection: sql.Connection, alarm: Alarm, verdict: str, ended: int) -> Tolerance:
    """Put a widened model in use, if the limits allow one."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if not valve or not valve.version:
        return Tolerance(False, "It has no model to change")
    model = models.find_version(connection, valve.valve, valve.version).model
    since = as_time(min(alarm.latest.since, alarm.raised))
    watches, changes = [], []
    for watch, setting in zip(model.watches, model.watched(), strict=True):
        hours = Hours.load(connection, valve.valve, watch.relation.signal, since, ended)
        wider = _wider(setting, model.limit_of(watch), hours[hours.score > 1], alarm)
        if wider is None:  # widening that would not even quiet the alarm would only blind the valve
            return Tolerance(False, _refusal(setting))
        watches.append(replace(watch, tolerated=wider))
        changes += _changes(setting, wider)
    if not changes:
        return Tolerance(False, "No bound can allow for this finding")
    change = f"widens the band: {', '.join(changes)}"
    reason = f"{verdict} {_on(alarm)} {change}"
    valve = models.add_version(connection, valve, replace(model, watches=tuple(watches)), reason)
    return Tolerance(True, f"Version {valve.version} of its model {change}")


def withdraw(connection: sql.Connection, alarm: Alarm) -> None:
    """Go back from the version that a verdict on this alarm made, if that is the one in use."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if valve and valve.version:
        version = models.find_version(connection, valve.valve, valve.version)
        if _on(alarm) in version.reason:
            models.save_valves(connection, [replace(valve, version=version.replaced)])


def _wider(setting: Setting, limit: float | None, hours: Hours, alarm: Alarm) -> Tolerated | None:
    """`hours` are those of the alarm in which this relation passed a bound."""
    signal, finest = setting.relation.signal, finest_offset(setting)
    events = [e for e in alarm.events if e.signal == signal and e.event != "cleared"]
    if not (limit or events) or not math.isfinite(finest):  # as a loop that was upset meanwhile
        return setting.tolerated
    if setting.relation.control:
        # No summary has the size of a cycle, so it is read from the alarm's own words.
        if cycle := re.search(r"([\d.]+)% of travel", events[-1].message):
            return _past_cycle(setting.tolerated, float(cycle[1]))
        if alarm.kind == "failure":
            return None
    pairs = ((event.measured, event.expected) for event in events)
    moments = [a - b for a, b in pairs if a is not None and b is not None]
    return _widened(setting, limit or UNSTATED_LIMIT * finest, hours, moments)


def _widened(
    setting: Setting, limit: float, hours: Hours, moments: Sequence[float]
) -> Tolerated | None:
    """Give what to tolerate after these hours, and the residuals at an alarm's events."""
    before, finest = setting.tolerated, finest_offset(setting)
    swing, bound = before.swing, min(setting.limits[statistic] for statistic in SWINGS)
    if len(hours) and math.isfinite(bound):
        excess = hours.spread - setting.bounds.usual_swing
        swings = np.minimum(excess, swing + hours.score * bound)
        if np.median(swings) > swing + bound:
            most, moments = SWING_LIMIT * limit - bound, ()  # a swing's peaks are no offset
            if np.median(swings) > max(most, 0) + bound:
                return None
            swing = max(swing, min(float(swings.max()) - MARGIN * bound, most))

    # With no pressures, only a lasting offset blames the valve.
    blaming = finest
    # A controller answers a fault by leaving the learned range, where doubt hides a part of it.
    shown = limit * (setting.relation.trend.response[0] or 1.0)
    most, sides = shown - CLEARLY * blaming, [before.below, before.above]
    for at, side in enumerate((-1, 1)):
        size = float(np.max(side * np.r_[hours.offset, moments], initial=0))
        if size > sides[at] + RELEASE * finest:
            # Of an alarm that lasted, its last hours; a brief one shows only in its events.
            lasting = np.median(side * hours.offset[-6:]) if len(hours) > 2 else size
            if lasting > max(most, 0) + blaming:
                return None
            sides[at] = max(sides[at], min(size - MARGIN * finest, most))
    return Tolerated(sides[0], sides[1], swing)


def _past_cycle(before: Tolerated, swing: float) -> Tolerated | None:
    most = STICTION_LIMIT / CYCLE_MARGIN
    if swing > most:
        return None
    return replace(before, swing=max(min(CYCLE_MARGIN * swing, most), before.swing))


def _changes(setting: Setting, wider: Tolerated) -> list[str]:
    signal = setting.relation.signal
    if setting.relation.control and wider.swing != setting.tolerated.swing:
        return [f"{signal} for cycles of up to {wider.swing:.1f}% of travel"]
    words = {"below": "on the low side", "above": "on the high side", "swing": "for swings"}
    return [
        f"{signal} by {amount(setting, size)} {words[name]}"
        for name in words
        if (size := getattr(wider, name)) != getattr(setting.tolerated, name)
    ]


def _refusal(setting: Setting) -> str:
    is_flow = kind_of(setting.relation).shows == CAPACITY
    new_trim = 'close it as repaired with "It has a new trim" or --new-trim'
    way = new_trim if is_flow else "use `retrain --rebaseline`"
    return (
        f"Its model stays, as a band that allowed for this {setting.relation.signal} would hide "
        f"a fault at its limit. If the valve is sound but has changed, {way}"
    )


def _on(alarm: Alarm) -> str:
    return f"verdict on alarm {alarm.alarm}"
