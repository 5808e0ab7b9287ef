"""Takes from the store what a valve's retraining starts from, and stores what it decided."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sql

from pipeline.clock import SECOND
from pipeline.jobs.retraining.examination import Incumbent
from pipeline.jobs.retraining.sought import SOUGHT, handed_down
from pipeline.jobs.retraining.valve import SKIPPED, Proposal
from pipeline.store import models
from pipeline.store.models import Valve
from pipeline.store.register import take_details
from pipeline.store.retraining import (
    add_hours,
    ends_in_alarm,
    latest_days,
    latest_hours,
    since_repair,
)
from pipeline.store.surveys import save_survey


@dataclass(frozen=True)
class Decision:
    valve: str
    decision: str  # promoted, kept or skipped
    reason: str
    version: int | None  # in use afterwards
    inspect: bool
    left_out: dict[str, float]  # seconds, by reason


def incumbent_of(connection: sql.Connection, valve: Valve, window: int = 0) -> Incumbent | None:
    if not valve.version or not valve.baseline:
        return None
    champion = baseline = models.find_version(connection, valve.valve, valve.version).model
    if valve.baseline != valve.version:
        baseline = models.find_version(connection, valve.valve, valve.baseline).model
    until = max(champion.end, baseline.end, models.learned_until(connection, valve))
    hours, since = latest_hours(connection, valve, window), since_repair(connection, valve)
    in_alarm, days = ends_in_alarm(connection, since), latest_days(connection, since)
    return Incumbent(champion, baseline, until, valve.finding, in_alarm, hours, days)


def commit(
    connection: sql.Connection, was: Valve, proposal: Proposal, settings: Mapping[str, str]
) -> Decision:
    """Store all that was decided for a valve, unless its model has changed meanwhile."""
    valve = models.list_valves(connection, was.valve).get(was.valve, was)
    if valve.version != was.version:
        reason = "its model was changed while it was being retrained"
        return decision_on(valve, Proposal(valve.valve, SKIPPED, reason))
    take_details(connection, () if valve is was else valve.tags, was.tags)
    if proposal.hours:
        add_hours(connection, valve, proposal.hours)
    valve = replace(valve, finding=proposal.finding)
    if proposal.survey:
        survey, counts = proposal.survey
        save_survey(connection, survey.valve, survey.findings, counts)
    if proposal.model:
        valve = models.add_version(
            connection,
            replace(valve, tags=was.tags),
            proposal.model,
            proposal.reason,
            is_baseline=proposal.is_baseline,
            challenger=not proposal.is_baseline,
            settings={
                **settings,
                **(SOUGHT if proposal.sought else handed_down(connection, valve)),
            },
            trials=proposal.trials,
            stiction=proposal.survey[0].stiction.stiction if proposal.survey else None,
        )
    elif valve.version:
        models.save_valves(connection, [valve])
    else:
        models.save_valves(connection, [replace(valve, tags=was.tags, note=proposal.reason)])
    return decision_on(valve, proposal)


def decision_on(valve: Valve, proposal: Proposal) -> Decision:
    left_out: dict[str, float] = defaultdict(float)
    for period in proposal.left_out:
        left_out[period.reason] += (period.end - period.start) / SECOND
    inspect = proposal.finding is not None
    return Decision(
        valve.valve, proposal.decision, proposal.reason, valve.version, inspect, dict(left_out)
    )
