"""Reviews a repair, and records each step that it takes."""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sql

from pipeline.jobs.maintenance import repair
from pipeline.jobs.maintenance.repair import FULL_BASELINE
from pipeline.store import models
from pipeline.store.actions import Signature, record
from pipeline.store.kept_readings import forget_readings
from pipeline.store.summaries import last_reading
from pipeline.store.surveys import forget_finding
from pipeline.store.verdicts import Followed, Progress, followed_repair, save_progress

Step = Callable[[sql.Connection, int], str | None]  # at a time; it gives any new outcome


def advance(connection: sql.Connection, now: int, valve: str) -> str | None:
    """Review a valve's repair, and give the outcome if it has a new one."""
    if not (followed := followed_repair(connection, valve)):
        return None
    after = repair.review(connection, now, valve, followed.progress)
    # A valve may stay down for months before it is judged.
    forget_readings(connection, valve, last_reading(connection, valve) - 2 * FULL_BASELINE)
    if after.check == "confirmed" != followed.progress.check:
        sound = replace(models.list_valves(connection, valve)[valve], finding=None)
        models.save_valves(connection, [sound])
        if (plan := followed.progress.follow_up) and plan.cause:
            forget_finding(connection, valve, plan.cause)
    return move_on(connection, now, followed, after)


def move_on(
    connection: sql.Connection, now: int, followed: Followed, after: Progress
) -> str | None:
    alarm, valve, before = followed
    if after != before:
        save_progress(connection, alarm, after)
    if after.follow_up is None:
        forget_readings(connection, valve)
    if after.outcome == before.outcome:
        return None
    record(connection, Signature(now), "checked", valve, alarm, detail=after.outcome)
    return after.outcome
