"""The state of each alarm, after ISA-18.2, and the steps by which people change it."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql

from pipeline.clock import as_datetime, as_time
from pipeline.engine.alarms.events import Event
from pipeline.errors import InputError, no_such_valve
from pipeline.store import suppressions
from pipeline.store.actions import NO_VALVE, Signature, actions, load_actions, record
from pipeline.store.actions import Action as Action
from pipeline.store.alarms import (
    KINDS,
    OPEN,
    OUT_OF_SERVICE,
    alarm_valves,
    alarms,
    concerning,
    latest_of,
    load_events,
    suppressed,
)
from pipeline.store.assessment import Assessment
from pipeline.store.database import chunks
from pipeline.store.models import valves
from pipeline.store.suppressions import Shelf, Suppression, load_shelves, shelves
from pipeline.store.surveys import load_findings
from pipeline.store.verdicts import Verdict, load_verdicts, verdicts

LONGEST_SHELF = timedelta(days=366)


@dataclass(frozen=True)
class Alarm:
    alarm: str
    valve: str | None  # None for an alarm about a feed, or one that valves share
    kind: str
    # unacknowledged, acknowledged, returned-unacknowledged, shelved, out-of-service or closed
    state: str
    acknowledged: bool
    raised: datetime
    cleared: datetime | None
    shelved_until: datetime | None
    events: tuple[Event, ...]
    actions: tuple[Action, ...]
    valves: tuple[str, ...] = ()  # that share it, or did
    shelf: Suppression | None = None
    verdict: Verdict | None = None

    @property
    def latest(self) -> Event:
        """The last word on what is wrong."""
        return latest_of(self.events)

    @property
    def sharers(self) -> tuple[str, ...]:
        """The valves that have not left it or, once it is over, all that shared it."""
        return self.valves if self.cleared else self.latest.valves

    def flat(self) -> dict[str, Any]:
        """Give it as one row, with the fields of its latest event and its verdict."""
        row = vars(self) | vars(self.latest) | {"actions": list(map(asdict, self.actions))}
        verdict = vars(self.verdict) if self.verdict else {}
        dropped = ("events", "event", "seq", "time", "valves", "shelf", "verdict")
        return {name: row[name] for name in row if name not in dropped} | {
            "valves": self.valves,
            "verdict": verdict.get("verdict"),
            "cause_found": verdict.get("cause"),
            "repair_check": verdict.get("check"),
            "outcome": verdict.get("outcome"),
        }


def load_alarms(connection: sql.Connection, now: int, *conditions: Any) -> list[Alarm]:
    """Load the alarms that meet the conditions, oldest first."""
    chosen = sql.select(alarms.c.alarm).where(*conditions)
    events, in_force = load_events(connection, *conditions), load_shelves(connection, now)
    judged = load_verdicts(connection, verdicts.c.alarm.in_(chosen))
    taken, members = defaultdict(list), defaultdict(list)
    for action in load_actions(connection, actions.c.alarm.in_(chosen)):
        taken[action.alarm].append(action)
    for row in connection.execute(alarm_valves.select().where(alarm_valves.c.alarm.in_(chosen))):
        members[row.alarm].append(row.valve)
    query = sql.select(alarms, OUT_OF_SERVICE.label("out")).where(*conditions)
    found = []
    for row in connection.execute(query.order_by(alarms.c.raised, alarms.c.alarm)):
        state = _state(row, row.shelf in in_force)
        shelf = in_force[row.shelf].described() if state == "shelved" else None
        found.append(
            Alarm(
                row.alarm,
                row.valve or None,
                row.kind,
                state,
                row.acknowledged,
                as_datetime(row.raised),
                None if row.cleared is None else as_datetime(row.cleared),
                shelf.until if shelf else None,
                tuple(events[row.alarm]),
                tuple(taken[row.alarm]),
                tuple(sorted(members[row.alarm])),
                shelf,
                judged.get(row.alarm),
            )
        )
    return found


def load_by_id(connection: sql.Connection, now: int, ids: Iterable[str]) -> list[Alarm]:
    parts = (alarms.c.alarm.in_(some) for some in chunks(set(ids)))
    found = [alarm for part in parts for alarm in load_alarms(connection, now, part)]
    return sorted(found, key=lambda alarm: (alarm.raised, alarm.alarm))


def actions_on(connection: sql.Connection, valve: str) -> list[Action]:
    """Load what was done to a valve and its alarms, the shared ones too."""
    its = actions.c.alarm.in_(sql.select(alarms.c.alarm).where(concerning(valve)))
    return load_actions(connection, (actions.c.valve == valve) | its)


def filters(
    connection: sql.Connection, valve: str | None, kind: str | None
) -> list[sql.ColumnElement[bool]]:
    """Give the conditions for a valve and a kind, as a user typed them."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"the kind of an alarm is one of {', '.join(KINDS)}")
    conditions = [] if kind is None else [alarms.c.kind == kind]
    return (
        conditions if valve is None else [*conditions, concerning(valve_named(connection, valve))]
    )


def valve_named(connection: sql.Connection, name: str) -> str:
    """Find a valve as a user typed it. One that was removed is known by its record."""
    names = set(connection.scalars(sql.select(valves.c.valve)))
    removed = sql.select(actions.c.valve).where(actions.c.action == "removed")
    if found := _among(name, _spellings([*connection.scalars(removed), *names])):
        return found
    raise InputError(no_such_valve(name, names))


def find_alarms(
    connection: sql.Connection,
    now: int,
    names: Iterable[str],
    *,
    shelved: bool = False,
    to_judge: bool = False,
) -> list[Alarm]:
    """Find alarms by id, or by valve: its own open ones or, if it has none, those that it shares.

    With `shelved`, a valve stands for the alarms of its shelves, though they be closed. With
    `to_judge` it stands for one alarm, since one repair must not count as many.
    """
    names, ids = list(names), []
    known = _spellings(connection.scalars(sql.select(valves.c.valve)))
    every = sql.select(alarms.c.alarm)
    whole = {
        one
        for some in chunks(names)
        for one in connection.scalars(every.where(alarms.c.alarm.in_(some)))
    }
    in_force = sql.select(shelves.c.alarm).where(shelves.c.until > now)
    query = sql.select(alarms.c.alarm).where(alarms.c.alarm.in_(in_force) if shelved else OPEN)
    for name in names:
        if not (valve := _among(name, known)):
            ids.append(name if name in whole else _whole_id(connection, name, known))
        elif to_judge:
            ids.append(_to_judge(connection, valve))
        elif found := (
            connection.scalars(query.where(alarms.c.valve == valve)).all()
            or _still_shared(connection, now, valve, query)
        ):
            ids += found
        else:
            raise InputError(f"{valve} has no {'shelf' if shelved else 'open alarm'}")
    return load_by_id(connection, now, ids)


def acknowledge(connection: sql.Connection, signed: Signature, alarm: Alarm) -> None:
    """Acknowledge an alarm or, if someone else was first, keep the note."""
    if not alarm.acknowledged:
        mine = alarms.c.alarm == alarm.alarm
        connection.execute(alarms.update().where(mine).values(acknowledged=True))
        record(connection, signed, "acknowledged", alarm.valve, alarm.alarm)
    else:
        add_note(connection, signed, alarm)


def add_note(connection: sql.Connection, signed: Signature, alarm: Alarm) -> None:
    if signed.note.strip():
        record(connection, signed, "noted", alarm.valve, alarm.alarm)


def shelve(connection: sql.Connection, signed: Signature, alarm: Alarm, until: datetime) -> None:
    """Shelve an alarm with its repeats, in place of any shelf that it was on."""
    now = as_datetime(signed.now)
    if until <= now:
        raise InputError(f"a shelf must end in the future; it is now {now:%Y-%m-%d %H:%M} UTC")
    if until - now > LONGEST_SHELF:
        raise InputError("a shelf lasts a year at most; take the valve out of service instead")
    if alarm.state == "closed" and alarm.verdict and alarm.verdict.verdict == "repaired":
        raise InputError(
            f"{alarm.verdict.by} has closed this alarm as repaired, and a shelf would hide a "
            "repair that failed. Shelve the new alarm, if one comes"
        )
    assessment, moved = assessment_of(connection, alarm), alarms.update().values(shelf=alarm.alarm)
    if former := _shelf_of(connection, alarm):
        suppressions.end_shelf(connection, former)
        connection.execute(moved.where(alarms.c.shelf == former))
    shelf = Shelf(alarm.alarm, alarm.valve, alarm.kind, assessment, as_time(until), signed)
    suppressions.save_shelf(connection, shelf)
    alike = alarms.c.valve == (alarm.valve or NO_VALVE), alarms.c.kind == alarm.kind
    loud = load_alarms(connection, signed.now, OPEN, ~suppressed(signed.now), *alike)
    for other in (alarm, *loud):
        if other is alarm or assessment.covers(assessment_of(connection, other)):
            connection.execute(moved.where(alarms.c.alarm == other.alarm))
    record(connection, signed, "shelved", alarm.valve, alarm.alarm, until=until)


def unshelve(connection: sql.Connection, signed: Signature, alarm: Alarm) -> None:
    """End the shelf that an alarm is on, and the one that began with it."""
    ended = {alarm.alarm, _shelf_of(connection, alarm)} & load_shelves(
        connection, signed.now
    ).keys()
    for shelf in ended:
        suppressions.end_shelf(connection, shelf or "")
    if ended:
        record(connection, signed, "unshelved", alarm.valve, alarm.alarm)
    else:
        add_note(connection, signed, alarm)


def assessment_of(connection: sql.Connection, alarm: Alarm) -> Assessment:
    silent = connection.scalar(sql.select(alarms.c.silent).where(alarms.c.alarm == alarm.alarm))
    return Assessment.of(alarm.latest, alarm.valves or silent)


def _still_shared(
    connection: sql.Connection, now: int, valve: str, query: sql.Select[Any]
) -> list[str]:
    shared = load_by_id(connection, now, connection.scalars(query.where(concerning(valve))))
    return [one.alarm for one in shared if valve in one.sharers]


def _to_judge(connection: sql.Connection, valve: str) -> str:
    """Choose the alarm that a verdict on a valve most likely means.

    A repair often clears its alarm before anyone records it, so that need not be open.
    """
    settled = sql.select(verdicts.c.alarm).where(
        sql.func.coalesce(verdicts.c.check, "").not_in(("checking", "failed")), ~verdicts.c.waiting
    )
    unjudged = alarms.c.alarm.not_in(settled) | OPEN
    newest = sql.select(sql.func.max(alarms.c.raised)).filter_by(valve=valve, kind="failure")
    latest = (alarms.c.kind == "failure") & (alarms.c.raised == newest.scalar_subquery())
    query = sql.select(alarms, OPEN.label("open")).where(concerning(valve), OPEN | latest, unjudged)
    if not (rows := connection.execute(query).all()):
        raise InputError(_nothing_to_judge(connection, valve))
    return str(
        min(rows, key=lambda r: (r.kind == "data", not r.valve, not r.open, -r.raised)).alarm
    )


def _nothing_to_judge(connection: sql.Connection, valve: str) -> str:
    said = f"{valve} has no alarm that awaits a verdict"
    if given := load_verdicts(connection, verdicts.c.valve == valve):
        *_, last = given.values()
        said += f": {last.by} closed {last.alarm} as {last.verdict}. To correct that, give the id"
    if load_findings(connection, valve):
        said += (
            ". If its known problem was put right, give the readings since to "
            "`valvewatch retrain FILES --rebaseline VALVE --since TIME`"
        )
    return said


def _shelf_of(connection: sql.Connection, alarm: Alarm) -> str | None:
    shelf: str | None = connection.scalar(sql.select(alarms.c.shelf).filter_by(alarm=alarm.alarm))
    return shelf


def _spellings(names: Iterable[str]) -> dict[str, str]:
    listed = list(names)
    return {name.casefold(): name for name in listed} | {name: name for name in listed}


def _among(name: str, spellings: dict[str, str]) -> str | None:
    return spellings.get(name) or spellings.get(name.strip().casefold())


def _whole_id(connection: sql.Connection, name: str, valves: dict[str, str]) -> str:
    found, typed = [], name.strip().casefold()
    if re.fullmatch(r"[\w-]{4,64}", typed):
        starts = alarms.c.alarm.startswith(typed, autoescape=True)
        found = list(connection.scalars(sql.select(alarms.c.alarm).where(starts)))
    if len(found) > 1:
        raise InputError(f"{len(found)} alarms start with {name!r}; give more of the id")
    if not found:
        near = difflib.get_close_matches(typed, valves, 1)
        hint = f"the nearest is {valves[near[0]]!r}" if near else "see `valvewatch alarms list`"
        raise InputError(f"there is no alarm or valve {name!r}; {hint}")
    return str(found[0])


def _state(row: sql.Row[Any], shelved: bool) -> str:
    if row.closed or (row.cleared is not None and (row.acknowledged or row.kind != "failure")):
        return "closed"
    if row.out or shelved:
        return "out-of-service" if row.out else "shelved"
    if row.cleared is not None:
        return "returned-unacknowledged"
    return "acknowledged" if row.acknowledged else "unacknowledged"
