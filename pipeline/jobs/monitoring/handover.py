"""Hands a session the saved state of its valves, and squares the stored alarms with it."""

import sqlalchemy as sql

from pipeline.engine.checkpoint import from_bytes
from pipeline.errors import FormatError
from pipeline.jobs.monitoring.session import Session
from pipeline.store import shards
from pipeline.store.alarms import endings, standing_alarms

REBASELINED = "Detection starts afresh from a new baseline"
AFRESH = "Monitoring was started afresh"


def adopt(
    connection: sql.Connection,
    session: Session,
    valves: list[str],
    shard: str,
    now: int,
    afresh: bool = False,
) -> None:
    """Move valves into one of the session's shards, from whoever had them."""
    for some, state in shards.move_valves(connection, valves, shard):
        try:
            if not afresh:
                session.resume(from_bytes(state), some, now)
        except FormatError as error:
            raise FormatError(
                f"the monitor's saved state cannot be read: {error}. Run `valvewatch monitor "
                "--afresh` once (for Kafka, with empty input), which forgets that state and "
                "clears the standing alarms"
            ) from error
    session.assign(shard, valves)
    reconcile(connection, session, valves, now, AFRESH if afresh else REBASELINED)


def reconcile(
    connection: sql.Connection,
    session: Session,
    valves: list[str],
    now: int,
    why: str = REBASELINED,
) -> None:
    """Take up the outages of these valves, and clear the alarms that their state no longer has."""
    if valves:
        standing, closed = standing_alarms(connection), endings(connection)
        session.resume_outages(standing, valves)
        session.clear_ended(standing, valves, lambda event: closed.get(event.alarm, why), now)
