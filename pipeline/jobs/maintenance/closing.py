"""Closes an alarm with an engineer's verdict, and sets going what follows from it."""

import difflib
import logging

import sqlalchemy as sql

from pipeline.clock import as_datetime, as_time
from pipeline.errors import InputError
from pipeline.jobs.maintenance import return_to_service, tolerance
from pipeline.store import lifecycle, register
from pipeline.store.actions import NO_VALVE, Signature, checked_text, record
from pipeline.store.alarms import STANDING, alarms
from pipeline.store.database import upsert
from pipeline.store.kept_readings import forget_readings
from pipeline.store.lifecycle import Alarm
from pipeline.store.summaries import last_reading
from pipeline.store.verdicts import CAUSES, VERDICTS, followed_repair, verdicts
from pipeline.text import folded

log = logging.getLogger(__name__)

MISTYPED = 0.85  # the likeness of a word to itself with one letter wrong, at seven letters
SET_ASIDE = "While it lasts, it comes back only if it turns graver or shows another cause"


def close(
    connection: sql.Connection,
    signed: Signature,
    alarm: Alarm,
    verdict: str,
    cause: str | None,
    new_trim: bool = False,
    correct: bool = True,
    at: int | None = None,
) -> None:
    """The work was done `at` a time, or now. Without `correct`, no verdict is overturned."""
    verdict = _spelled(verdict, VERDICTS)
    cause = _cause(checked_text(cause or ""))
    if verdict not in VERDICTS:
        raise InputError(f"the verdict is one of {', '.join(VERDICTS)}")
    if not correct:
        _refuse_to_overturn(alarm, verdict)
    valve, standing = alarm.valve or NO_VALVE, alarm.cleared is None
    of_valve = bool(valve) and alarm.kind != "data" and verdict != "process"
    other = _other_failure(connection, alarm)
    if new_trim and not (of_valve and verdict == "repaired"):
        raise InputError("a new trim goes with the verdict repaired, on one valve's own alarm")
    if new_trim and other:
        raise InputError(f"{valve} has a newer alarm, {other}: close that one with the new trim")
    # A simulation's readings may run ahead of the clock.
    present = max(signed.now, as_time(alarm.latest.time), last_reading(connection, valve))
    done = return_to_service.time_of_work(alarm, at, present)
    detail = f"As {verdict}" + (f" at {as_datetime(at):%Y-%m-%d %H:%M} UTC" if at else "")
    detail += ", with a new trim" * new_trim + f", cause: {cause}" * bool(cause)
    record(connection, signed, "closed", valve, alarm.alarm, detail=detail)
    said = {"verdict": verdict, "cause": cause, "time": signed.now, "by": signed.by}
    if (earlier := alarm.verdict) and earlier.verdict == verdict:
        said["cause"] = cause or earlier.cause
        if alarm.state == "closed" and earlier.check != "failed":  # the same work, told better
            done = at or as_time(earlier.at)
            if not new_trim and (verdict != "repaired" or done == as_time(earlier.at)):
                mine = verdicts.update().filter_by(alarm=alarm.alarm)
                connection.execute(mine.values(said | {"at": done}))
                return
            new_trim |= earlier.new_trim
    elif earlier:
        _take_back(connection, alarm)

    ended, closed = _end_of(connection, alarm), not (standing and alarm.kind == "data")
    if verdict == "repaired":
        ended = done if standing else min(ended, done)
    ends, outcome = _effect(connection, alarm, verdict, ended) if of_valve else (False, "")
    ends = ends and standing and not other
    if ends and verdict != "repaired":  # a repair waits for its readings
        register.count(connection, valve, "restarts")
    if standing and not ends:
        outcome += ". " * bool(outcome)
        outcome += SET_ASIDE if closed else "It stays on the list until the readings are good again"
    connection.execute(alarms.update().filter_by(alarm=alarm.alarm).values(closed=closed))
    _settle(connection, signed, alarm, verdict)
    if verdict == "repaired" and of_valve and other:
        outcome = f"It is not checked, as the valve has a newer alarm, {other}"
    row = {"alarm": alarm.alarm, "valve": valve, "note": signed.note, "ends": ends, "ended": ended}
    row |= {"assessment": vars(lifecycle.assessment_of(connection, alarm)), "outcome": outcome}
    row |= {"at": done, "new_trim": new_trim, "waiting": False, "check": None, "follow_up": None}
    upsert(connection, verdicts, [row | said])
    if of_valve and verdict == "repaired" and not other:
        return_to_service.await_readings(connection, signed.now, alarm, done, new_trim)


def _refuse_to_overturn(alarm: Alarm, verdict: str) -> None:
    given = alarm.verdict
    if given and given.verdict != verdict and given.check != "failed" and alarm.state == "closed":
        raise InputError(
            f"{given.by} has already closed this alarm as {given.verdict}. To overrule that, "
            f"close it by its id, {alarm.alarm}, or use Change verdict in the page's history"
        )


def _cause(text: str) -> str | None:
    """Mend a slip of the finger, which would count against the diagnosis. Other words stand."""
    known = {folded(cause): cause for cause in CAUSES}
    if near := difflib.get_close_matches(folded(text), known, 1, MISTYPED):
        return known[near[0]]
    if text.strip():
        log.warning(
            "The scorecard will count %r as a cause that the alarm got wrong. If you mean one of "
            "%s, close the alarm again with that word.",
            text.strip(),
            ", ".join(CAUSES),
        )
    return text.strip() or None


def _effect(connection: sql.Connection, alarm: Alarm, verdict: str, ended: int) -> tuple[bool, str]:
    """Say whether the valve is to be judged afresh, and what else came of the verdict."""
    if verdict == "repaired":
        return True, ""
    widened, outcome = tolerance.tolerate(connection, alarm, verdict, ended)
    # No verdict hides a failure that the model cannot allow for; a shelf may, for a time.
    again = alarm.kind == "failure" and not widened
    return widened or again, outcome + ". It will alarm again if it is still there" * again


def _take_back(connection: sql.Connection, alarm: Alarm) -> None:
    """Undo what followed from a verdict that is being corrected."""
    tolerance.withdraw(connection, alarm)
    followed = followed_repair(connection, alarm.valve or NO_VALVE)
    if followed and followed.alarm == alarm.alarm:
        forget_readings(connection, followed.valve)


def _settle(connection: sql.Connection, signed: Signature, alarm: Alarm, verdict: str) -> None:
    """Acknowledge an alarm, and any process alarm that turned into it."""
    its = alarms.c.valve == alarm.valve, alarms.c.kind == "process"
    turned = alarms.c.cleared == as_time(alarm.raised)
    for one in (alarm, *lifecycle.load_alarms(connection, signed.now, *its, turned)):
        connection.execute(alarms.update().filter_by(alarm=one.alarm).values(acknowledged=True))
        if verdict == "repaired":  # or a repair that failed would stay on the shelf
            lifecycle.unshelve(connection, signed._replace(note=""), one)


def _other_failure(connection: sql.Connection, alarm: Alarm) -> str | None:
    """Find a failure that speaks for the valve instead: it stands, or was repaired later."""
    repaired = alarms.c.alarm.in_(sql.select(verdicts.c.alarm).filter_by(verdict="repaired"))
    newer = (STANDING & ~alarms.c.closed) | (repaired & (alarms.c.raised > as_time(alarm.raised)))
    others = sql.select(alarms.c.alarm).filter_by(valve=alarm.valve or NO_VALVE, kind="failure")
    others = others.where(newer, alarms.c.alarm != alarm.alarm).order_by(alarms.c.raised.desc())
    other: str | None = connection.scalar(others)
    return other


def _spelled(text: str, known: tuple[str, ...]) -> str:
    return next((word for word in known if folded(word) == folded(text)), text.strip())


def _end_of(connection: sql.Connection, alarm: Alarm) -> int:
    """When the fault ended, by the readings' clock, which a recording may put anywhere."""
    if alarm.cleared:
        return as_time(alarm.cleared)
    newest = last_reading(connection, alarm.valve or next(iter(alarm.valves), NO_VALVE))
    return max(newest, as_time(alarm.latest.time))
