"""The steps of a repair, as far as the stored hours and alarms allow them.

checking ──▶ confirmed
    └──────▶ relearning ──▶ relearned        A failure alarm turns the first three to `failed`.
"""

from dataclasses import replace

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, as_time, spoken
from pipeline.engine.model import ValveModel
from pipeline.jobs.maintenance.checking import CHECK, FIRST_BASELINE, NEW_TRIM, Check, relearning
from pipeline.jobs.maintenance.deviation import signals_of
from pipeline.jobs.retraining.wear import wear_of
from pipeline.method.condition.record import is_indirect
from pipeline.method.relations.kind import CAPACITY, STEM
from pipeline.store import lifecycle, models
from pipeline.store.alarms import alarms
from pipeline.store.condition import load_condition
from pipeline.store.kept_readings import kept_since
from pipeline.store.lifecycle import Alarm
from pipeline.store.summaries import last_reading
from pipeline.store.verdicts import FollowUp, Progress

FULL_BASELINE = 14 * DAY  # after which a new trim is learned again, for good
RELAPSE = 3 * DAY  # within which a fault that alarms again was never gone
UNANNOUNCED_TRIM, ANNOUNCED_TRIM = 0.75, 4.0  # the leeway, in typical flows


def begin(
    connection: sql.Connection, alarm: Alarm, ended: int, since: int, new_trim: bool
) -> Progress | None:
    """Note what the fault was like until it `ended`, and what a new trim may do `since`."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if not valve or not valve.version or not valve.baseline:
        return None
    model, event = _in_use(connection, valve), alarm.latest
    signals = signals_of(connection, model, as_time(min(event.since, alarm.raised)), ended)
    name = event.signal if event.signal in signals else next(iter(signals))
    # A repair is often recorded some time after the fault's last hours.
    during = signals[name].hours
    worst = during.start[during.score >= during.score.max(initial=0) / 2][-24:]
    before = {name: ((event.measured or 0) - (event.expected or 0), event.expected or 0, 0.0)}
    leeway = {}
    for signal, whole in signals.items():
        if len((own := whole.of(np.isin(whole.hours.start, worst))).hours):
            before[signal] = own.typical()
        if own.shows == CAPACITY:
            offset, _, spread = before.get(signal, (0.0, 0.0, 0.0))
            leaned = abs(offset) > (spread if signal == name else own.finest)
            # On the fault's own side, a half-done repair would pass for a new trim. And another
            # curve spreads the residual, as friction does where no position shows that.
            swings = any(one.shows == STEM for one in signals.values())
            sides = not leaned or offset > 0, not leaned or offset < 0, swings
            sizes = [ANNOUNCED_TRIM if new_trim else UNANNOUNCED_TRIM * side for side in sides]
            below, above, swing = (size * own.setting.relation.typical for size in sizes)
            leeway[signal] = below, above, swing
    slow = event.quantity == "capacity" and any(
        is_indirect(one, model.watched()) for one in model.measures
    )
    cause = next(iter(event.causes), None)
    plan = FollowUp(name, cause, before, new_trim, leeway, valve.baseline, since + 1, slow)
    if new_trim:
        return relearning("It has a new trim", plan)
    return Progress("checking", f"Checking the repair on the next {spoken(CHECK)} or more", plan)


def review(connection: sql.Connection, now: int, name: str, progress: Progress) -> Progress:
    plan, valve = progress.follow_up, models.list_valves(connection, name)[name]
    assert plan
    done = progress._replace(follow_up=None)
    if valve.baseline != plan.baseline:
        by_hand = Progress("relearned", "It was given a new baseline by retraining", None)
        return done if progress.check == "confirmed" else by_hand
    since = alarms.c.valve == name, alarms.c.kind == "failure", alarms.c.raised >= plan.since
    model = _in_use(connection, valve)
    signals = signals_of(connection, model, plan.since + HOUR - 1)
    flows = {name for name, signal in signals.items() if signal.shows == CAPACITY}
    raised = lifecycle.load_alarms(connection, now, *since)
    failure = next((one for one in raised if not _is_excused(one, flows)), None)
    if progress.check == "relearned":  # a baseline must not be lengthened over a fault
        return done if failure else progress

    starts = [int(one.hours.start[0]) for one in signals.values() if len(one.hours)]
    relapse, newest = min(starts, default=plan.since) + RELAPSE, last_reading(connection, name)
    if failure:
        event = failure.events[0]
        same = event.signal == plan.signal or plan.cause in failure.latest.causes
        if progress.check == "confirmed" and not (same and as_time(event.time) <= relapse):
            return done
        found = "The fault is still there" if same else "It has another fault"
        hint = f". {NEW_TRIM}" * (event.signal in flows)
        return Progress("failed", f"{found}: {event.message} (alarm {failure.alarm}){hint}", None)
    if progress.check == "confirmed":
        return done if newest > relapse else progress
    days = load_condition(connection, [name], plan.since + DAY // 2)  # mostly after the repair
    capacity = next((row.value / 100 for row in reversed(days) if row.quantity == "capacity"), None)
    plan = replace(plan, leeway={one: plan.leeway[one] for one in plan.leeway.keys() & flows})
    return Check(plan, signals, capacity, wear_of(model, days, newest, False)).result(progress)


def learning_period(
    connection: sql.Connection, valve: models.Valve, progress: Progress
) -> range | None:
    """Give the times from which a baseline is to be learned, if they have all been scored."""
    check, _, plan = progress
    if check not in ("relearning", "relearned") or not plan:
        return None
    start, end = plan.since, plan.since + FULL_BASELINE
    if check == "relearning":
        model = _in_use(connection, valve)
        since = max(start, kept_since(connection, valve.valve)) + HOUR - 1
        signals, period = signals_of(connection, model, since), model.layout.period
        telling = (signals[one].hours for one in (plan.leeway.keys() & signals) or signals)
        if not len(hours := max(telling, key=len)):
            return None
        enough = hours.end[np.cumsum(hours.compared) * period >= FIRST_BASELINE]
        start = int(hours.start[0])
        end = int(enough.min(initial=start + FULL_BASELINE))
    return range(start, end) if last_reading(connection, valve.valve) >= end else None


def _in_use(connection: sql.Connection, valve: models.Valve) -> ValveModel:
    return models.find_version(connection, valve.valve, valve.version or 0).model


def _is_excused(alarm: Alarm, flows: set[str]) -> bool:
    """A flow's failure names no cause while its supply is low, and says nothing of a repair."""
    starved = alarm.latest.signal in flows and not alarm.latest.causes
    return starved or bool(alarm.verdict and alarm.verdict.verdict != "repaired")
