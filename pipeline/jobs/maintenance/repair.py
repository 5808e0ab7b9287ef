"""The steps of a repair, as far as the stored hours and alarms allow them.

checking ──▶ confirmed
    └──────▶ relearning ──▶ relearned        A failure alarm turns the first three to `failed`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, as_time, spoken
from pipeline.compiled import Array
from pipeline.jobs.maintenance.checking import CHECK, FIRST_BASELINE, Check, relearning, side_of
from pipeline.jobs.maintenance.deviation import Deviation, Hours
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM
from pipeline.method.tests.settings import Setting
from pipeline.store import lifecycle, models
from pipeline.store.alarms import alarms
from pipeline.store.kept_readings import kept_since
from pipeline.store.lifecycle import Alarm
from pipeline.store.summaries import last_reading
from pipeline.store.verdicts import FollowUp, Leeway, Progress

FULL_BASELINE = 14 * DAY  # after which a new trim is learned again, for good
RELAPSE = 3 * DAY  # within which a fault that alarms again was never gone
UNANNOUNCED_TRIM, ANNOUNCED_TRIM = 0.75, 4.0  # the leeway, in typical flows
NEVER = 2**62


def begin(
    connection: sql.Connection, alarm: Alarm, ended: int, since: int, new_trim: bool
) -> Progress | None:
    """Note what the fault was like until it `ended`, and what a new trim may do `since`."""
    valve = models.list_valves(connection, alarm.valve).get(alarm.valve or "")
    if not valve or not valve.version or not valve.baseline:
        return None
    settings = _settings(connection, valve)
    raised, onset = alarm.events[0], as_time(min(alarm.latest.since, alarm.raised))
    hours = {name: Hours.load(connection, valve.valve, name, onset, ended) for name in settings}
    signal = raised.signal if raised.signal in settings else next(iter(settings))
    first = Deviation((raised.measured or 0) - (raised.expected or 0), raised.expected or 0, 0)
    worst = _worst(hours[signal], settings[signal], first)
    before = {signal: first} | {
        name: during.typical()
        for name, own in hours.items()
        if len(during := own[np.isin(own.start, worst)])
    }
    offsets = {name: (one.offset, one.expected, one.spread) for name, one in before.items()}
    cause = next(iter(alarm.latest.causes), None)
    plan = FollowUp(signal, cause, offsets, new_trim, {}, valve.baseline, since + 1)
    plan = replace(plan, leeway=dict(_leeways(plan, settings)))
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
    failures = [one for one in lifecycle.load_alarms(connection, now, *since) if not _excused(one)]
    if progress.check == "relearned":  # a baseline must not be lengthened over a fault
        return done if failures else progress

    settings = _settings(connection, valve)
    plan = replace(plan, leeway={one: plan.leeway[one] for one in plan.leeway.keys() & settings})
    after = {one: Hours.load(connection, name, one, plan.since + HOUR - 1) for one in settings}
    check = Check(plan, settings, after)
    failed_at = as_time(failures[0].raised) if failures else NEVER
    if progress.check == "checking":
        progress = check.result(failed_at) or progress
    if progress.check == "confirmed":
        first = min((int(own.start[0]) for own in after.values() if len(own)), default=plan.since)
        if failed_at <= first + RELAPSE and check.is_same_fault(failures[0]):
            return check.failure(failures[0])
        over = failures or last_reading(connection, name) > first + RELAPSE
        return progress._replace(follow_up=None) if over else progress
    if failures and progress.check != "failed":
        return check.failure(failures[0])
    return (progress.check == "relearning" and check.unsteady()) or progress


def learning_period(
    connection: sql.Connection, valve: models.Valve, progress: Progress
) -> range | None:
    """Give the times from which a baseline is to be learned, if they have all been scored."""
    check, _, plan = progress
    if check not in ("relearning", "relearned") or not plan:
        return None
    start, end = plan.since, plan.since + FULL_BASELINE
    if check == "relearning":
        settings = _settings(connection, valve)
        since = max(start, kept_since(connection, valve.valve)) + HOUR - 1
        found = (Hours.load(connection, valve.valve, one, since) for one in plan.leeway or settings)
        if not len(hours := max(found, key=len)):
            return None
        period = next(iter(settings.values())).layout.period
        enough = hours.end[np.cumsum(hours.compared) * period >= FIRST_BASELINE]
        start = int(hours.start[0])
        end = int(enough.min(initial=start + FULL_BASELINE))
    return range(start, end) if last_reading(connection, valve.valve) >= end else None


def _settings(connection: sql.Connection, valve: models.Valve) -> dict[str, Setting]:
    model = models.find_version(connection, valve.valve, valve.version or 0).model
    return {setting.relation.signal: setting for setting in model.watched()}


def _worst(hours: Hours, setting: Setting, first: Deviation) -> Array:
    """Give the starts of the fault's last hours. A repair is often recorded some time later."""
    hours = hours.telling(setting)
    if kind_of(setting.relation).shows == CAPACITY and first.is_offset(setting):
        hours = hours[hours.offset * first.offset > 0]
    starts: Array = hours.start[hours.score >= max(hours.score.max(initial=0) / 2, 1)][-24:]
    return starts


def _leeways(plan: FollowUp, settings: dict[str, Setting]) -> Iterator[tuple[str, Leeway]]:
    shows = {name: kind_of(setting.relation).shows for name, setting in settings.items()}
    for name in (one for one in settings if shows[one] == CAPACITY):
        typical, side = settings[name].relation.typical, side_of(plan, name, settings[name])
        # Another curve also spreads the residual, as friction does where no position shows that.
        swings = STEM in shows.values() and (side != 0 or name != plan.signal)
        if plan.announced:
            yield name, (ANNOUNCED_TRIM * typical,) * 3
        else:
            most = UNANNOUNCED_TRIM * typical
            yield name, (most * (side >= 0), most * (side <= 0), most * swings)


def _excused(alarm: Alarm) -> bool:
    return bool(alarm.verdict and alarm.verdict.verdict != "repaired")
