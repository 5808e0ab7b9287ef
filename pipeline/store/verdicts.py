"""Keeps what engineers found when they followed an alarm up."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from pipeline.clock import as_datetime
from pipeline.store.database import metadata
from pipeline.store.models import models

VERDICTS = ("repaired", "false-alarm", "process", "no-fault-found")
CAUSES = (
    "stuck",
    "stiction",
    "deadband",
    "actuator",
    "leak",
    "erosion",
    "clogging",
    "position-sensor",
    "flow-sensor",
    "pressure-sensor",
    "supply",
)
UNDER_WAY = ("checking", "relearning")

verdicts = sql.Table(
    "verdicts",
    metadata,
    sql.Column("alarm", sql.Text, primary_key=True),
    sql.Column("valve", sql.Text, nullable=False, index=True),
    sql.Column("verdict", sql.Text, nullable=False),
    sql.Column("cause", sql.Text),
    sql.Column("time", sql.BigInteger, nullable=False),
    sql.Column("by", sql.Text, nullable=False),
    sql.Column("note", sql.Text, nullable=False),
    sql.Column("assessment", sql.JSON, nullable=False),  # of the alarm, when it was judged
    sql.Column("ends", sql.Boolean, nullable=False),  # the alarm, by starting detection afresh
    sql.Column("ended", sql.BigInteger, nullable=False),  # the fault, by the readings' clock
    sql.Column("check", sql.Text),
    sql.Column("outcome", sql.Text, nullable=False),
    sql.Column("follow_up", sql.JSON(none_as_null=True)),  # of one repair of a valve at most
    sql.Column("at", sql.BigInteger, nullable=False, server_default="0"),  # the work was done
    sql.Column("new_trim", sql.Boolean, nullable=False, server_default=sql.false()),
    # A repair's check has not begun, as the readings have yet to reach `at`.
    sql.Column("waiting", sql.Boolean, nullable=False, server_default=sql.false()),
)
FOLLOWED = verdicts.c.follow_up.is_not(None)
Leeway = tuple[float, float, float]  # below, above and swing, in the signal's units


@dataclass(frozen=True)
class FollowUp:
    """What is needed to go on with a repair."""

    signal: str  # that showed the fault
    cause: str | None  # that its alarm named first
    before: dict[str, tuple[float, float, float]]  # each signal's offset, expected value and spread
    announced: bool  # a new trim was, with the verdict
    leeway: dict[str, Leeway]  # for a new trim, within which a flow raises no alarm meanwhile
    baseline: int  # the version that the valve is held to
    since: int  # by the readings' clock
    by_record: bool = False  # the fault was in a capacity that only whole days can show


class Progress(NamedTuple):
    check: str
    outcome: str
    follow_up: FollowUp | None  # None once nothing more will come of it


class Followed(NamedTuple):
    alarm: str
    valve: str
    progress: Progress


@dataclass(frozen=True)
class Verdict:
    alarm: str
    valve: str | None
    verdict: str
    cause: str | None  # as the engineer found it
    time: datetime
    by: str
    note: str
    ended: datetime  # when the alarm cleared; if it stood, its repair or the newest readings
    # Of a repair: checking, relearning, confirmed, relearned or failed.
    check: str | None
    outcome: str  # what followed from the verdict, in a sentence
    at: datetime  # when the work was done
    new_trim: bool = False


def load_verdicts(connection: sql.Connection, *conditions: Any) -> dict[str, Verdict]:
    """Load verdicts by their alarms, oldest first."""
    rows = connection.execute(verdicts.select().where(*conditions).order_by(verdicts.c.time))
    return {
        row.alarm: Verdict(
            row.alarm,
            row.valve or None,
            row.verdict,
            row.cause,
            as_datetime(row.time).replace(microsecond=0),
            row.by,
            row.note,
            as_datetime(row.ended),
            row.check,
            row.outcome,
            as_datetime(row.at).replace(microsecond=0),
            row.new_trim,
        )
        for row in rows
    }


def latest_repairs(connection: sql.Connection, *conditions: Any) -> dict[str, Verdict]:
    """Give each valve's latest repair that was checked, or is being checked.

    One that failed is left out once a later verdict or a new baseline has answered it.
    """
    repairs = load_verdicts(connection, verdicts.c.check.is_not(None), *conditions).values()
    later, model = verdicts.alias(), models.c
    judged = sql.exists().where(later.c.valve == verdicts.c.valve, later.c.time > verdicts.c.time)
    renewed = sql.exists().where(model.valve == verdicts.c.valve, model.created > verdicts.c.time)
    answered = verdicts.c.check == "failed", judged | renewed.where(model.is_baseline)
    over = set(connection.scalars(sql.select(verdicts.c.alarm).where(*answered)))
    latest = {repair.valve: repair for repair in repairs if repair.valve}
    return {valve: repair for valve, repair in latest.items() if repair.alarm not in over}


def followed_repair(connection: sql.Connection, valve: str) -> Followed | None:
    if not (
        row := connection.execute(verdicts.select().filter_by(valve=valve).where(FOLLOWED)).first()
    ):
        return None
    plan = msgspec.convert(row.follow_up, FollowUp)
    return Followed(row.alarm, valve, Progress(row.check, row.outcome, plan))


def leeways(connection: sql.Connection) -> dict[str, dict[str, Leeway]]:
    """Name every valve whose repair is being followed, each with its leeway, if it has any."""
    rows = connection.execute(sql.select(verdicts.c.valve, verdicts.c.follow_up).where(FOLLOWED))
    return {valve: msgspec.convert(plan, FollowUp).leeway for valve, plan in rows}


def awaited_repairs(connection: sql.Connection) -> dict[str, int]:
    """Give each valve whose readings have yet to reach its repair, with that time."""
    query = sql.select(verdicts.c.valve, verdicts.c.at).where(verdicts.c.waiting)
    return dict(connection.execute(query).all())


def save_progress(connection: sql.Connection, alarm: str, progress: Progress) -> None:
    row = progress._asdict() | {"follow_up": msgspec.to_builtins(progress.follow_up)}
    connection.execute(verdicts.update().filter_by(alarm=alarm).values(row))


def end_follow_up(connection: sql.Connection, valve: str, why: str) -> None:
    own = verdicts.update().filter_by(valve=valve).values(follow_up=None, waiting=False)
    connection.execute(own.where(verdicts.c.check.in_(UNDER_WAY)).values(check=None, outcome=why))
    connection.execute(own)
