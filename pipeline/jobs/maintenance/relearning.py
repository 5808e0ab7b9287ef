"""Learns a repaired valve's new baseline from the readings that its monitor has kept."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import sqlalchemy as sql

from pipeline.clock import DAY, spoken
from pipeline.jobs.maintenance import repair
from pipeline.jobs.maintenance.follow_up import Step, advance, move_on
from pipeline.jobs.maintenance.repair import FULL_BASELINE
from pipeline.jobs.retraining.baseline import start_baseline
from pipeline.jobs.retraining.promotion import commit, incumbent_of
from pipeline.jobs.retraining.valve import SKIPPED, Proposal
from pipeline.roles import ROLES
from pipeline.store import models
from pipeline.store.kept_readings import load_readings
from pipeline.store.verdicts import Progress, followed_repair

log = logging.getLogger(__name__)


def lesson(connection: sql.Connection, name: str) -> Callable[[], Step] | None:
    """If a baseline is due, give its fit. That needs no store, and gives the step that does."""
    if not (followed := followed_repair(connection, name)):
        return None
    valve = models.list_valves(connection, name)[name]
    if (period := repair.learning_period(connection, valve, followed.progress)) is None:
        return None
    uses = sorted(valve.tags, key=lambda use: (ROLES.index(use.role), use.tag))
    readings, incumbent = load_readings(connection, name, uses), incumbent_of(connection, valve)

    def fit() -> Step:
        try:
            found = start_baseline(uses, readings, incumbent, len(period), period.start)
        except Exception as error:  # One valve's fit must not stop the watch over all.
            log.exception("The fit of %s failed.", name)
            found = Proposal(name, SKIPPED, f"the fit failed with {error!r}")
        return partial(_adopt, valve, followed.alarm, period.start, found)

    return fit


def _adopt(
    was: models.Valve, alarm: str, start: int, found: Proposal, connection: sql.Connection, now: int
) -> str | None:
    """Put a new baseline in use, unless the valve or its repair has changed during the fit."""
    name = was.valve
    told, followed = advance(connection, now, name), followed_repair(connection, name)
    unchanged = models.list_valves(connection, name).get(name) == was
    if not (followed and followed.alarm == alarm and unchanged):
        return told
    check, _, plan = followed.progress
    if not found.model:
        failed = Progress("failed", f"No new baseline could be learned: {found.reason}", None)
        kept = Progress(check, f"It keeps the baseline of its first days: {found.reason}", None)
        return move_on(connection, now, followed, failed if check == "relearning" else kept)
    reason = f"after the repair of alarm {alarm}, {found.reason}"
    version = commit(connection, was, replace(found, reason=reason), {}).version
    span = found.model.end - found.model.start
    said = f"Version {version} is its new baseline, from {spoken(span)} of readings"
    after = Progress("relearned", said, None)
    if plan and version and check == "relearning" and span < FULL_BASELINE - DAY:
        said += f". It will be learned again from {spoken(FULL_BASELINE)}"
        plan = replace(plan, leeway={}, baseline=version, since=start)
        after = Progress("relearned", said, plan)
    return move_on(connection, now, followed, after)
