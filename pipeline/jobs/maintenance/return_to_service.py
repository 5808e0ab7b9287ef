"""Holds a repair's check back until the readings reach the time when the work was done.

Readings may lag by a week. Until they catch up they show the fault, and say nothing of its repair.
"""

import sqlalchemy as sql

from pipeline.clock import MINUTE, as_datetime, as_time
from pipeline.errors import InputError
from pipeline.jobs.maintenance import follow_up, repair
from pipeline.store import lifecycle, register
from pipeline.store.actions import NO_VALVE, Signature, record
from pipeline.store.alarms import OPEN, STANDING, alarms
from pipeline.store.kept_readings import forget_readings
from pipeline.store.lifecycle import Alarm
from pipeline.store.summaries import last_reading
from pipeline.store.verdicts import end_follow_up, save_progress, verdicts

CLOCKS_DIFFER = 5 * MINUTE


def time_of_work(alarm: Alarm, at: int | None, present: int) -> int:
    """Check the time that someone gave. With none, it is the present."""
    if at is None:
        return present
    if at > present + CLOCKS_DIFFER:
        raise InputError(
            f"{_minute(at)} is yet to come: close the alarm once the valve is back in service"
        )
    if at < (raised := as_time(alarm.raised)):
        raise InputError(
            f"alarm {alarm.alarm} was raised at {_minute(raised)}, after that time, {_minute(at)}"
        )
    return at


def await_readings(
    connection: sql.Connection, now: int, alarm: Alarm, at: int, new_trim: bool
) -> None:
    """Have the repair that was just recorded checked, at once if its readings are there."""
    valve = alarm.valve or NO_VALVE
    end_follow_up(connection, valve, "A later repair took the place of this one")
    forget_readings(connection, valve)
    check, what = ("relearning", "relearned") if new_trim else ("checking", "checked")
    outcome = (
        f"The valve will be {what} once its readings reach {_minute(at)}. If it was back in "
        "service earlier, close the alarm again with that time"
    )
    own = verdicts.update().filter_by(alarm=alarm.alarm)
    connection.execute(own.values(waiting=True, check=check, outcome=outcome))
    if (newest := last_reading(connection, valve)) >= at:
        begin_check(connection, now, valve, newest)
        follow_up.advance(connection, now, valve)


def begin_check(connection: sql.Connection, now: int, valve: str, newest: int) -> str | None:
    """Judge a valve afresh if its `newest` reading is from after its repair, and say so."""
    due = verdicts.select().filter_by(valve=valve, waiting=True).where(verdicts.c.at <= newest)
    if not (verdict := connection.execute(due).first()):
        return None
    [alarm] = lifecycle.load_by_id(connection, now, [verdict.alarm])
    meanwhile = alarms.c.raised.between(as_time(alarm.raised), verdict.at)
    since_it = alarms.c.valve == valve, alarms.c.kind != "data", meanwhile
    if connection.scalar(sql.select(sql.exists().where(STANDING, *since_it))):
        register.count(connection, valve, "restarts")
    # Alarms that the lagging readings raised meanwhile are of the valve as it was.
    for one in lifecycle.load_alarms(connection, now, OPEN, *since_it):
        its = alarms.update().filter_by(alarm=one.alarm)
        connection.execute(its.values(closed=True, acknowledged=True))
        why = f"It was raised before the repair of alarm {alarm.alarm}"
        record(connection, Signature(now), "closed", valve, one.alarm, detail=why)

    ended = min(as_time(alarm.cleared), verdict.at) if alarm.cleared else verdict.at
    own = verdicts.update().filter_by(alarm=alarm.alarm)
    connection.execute(own.values(waiting=False, ended=ended, check=None, outcome=""))
    # A new trim is learned from readings that are kept from here on.
    since = newest if verdict.new_trim else verdict.at
    if not (progress := repair.begin(connection, alarm, ended, since, verdict.new_trim)):
        return None
    save_progress(connection, alarm.alarm, progress)
    return progress.outcome


def _minute(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M} UTC"
