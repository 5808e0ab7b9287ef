"""Which valves to pull by a date, from their alarms and their condition."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import sqlalchemy as sql

from pipeline.clock import DAY, YEAR, as_datetime, as_time
from pipeline.engine.alarms.events import Event
from pipeline.jobs.maintenance import turnaround_record as record
from pipeline.jobs.maintenance.unjudged import doubts
from pipeline.method.condition.record import ConditionRow
from pipeline.method.finding import Finding
from pipeline.store import lifecycle, models
from pipeline.store.alarms import OPEN, alarms
from pipeline.store.condition import load_condition, load_repairs
from pipeline.store.lifecycle import Alarm
from pipeline.store.register import Details, in_area, load_details
from pipeline.store.summaries import last_reading
from pipeline.store.surveys import load_findings
from pipeline.store.verdicts import CAUSES, latest_repairs

ADVICE = PULL, CONSIDER, IN_PLACE, CAN_WAIT = ("pull", "consider", "check in place", "can wait")
NOT_JUDGED = "not judged"  # in place of advice
# Faults of an instrument or of the plant: taking the valve out would find nothing.
NOT_THE_VALVE = ("position-sensor", "flow-sensor", "pressure-sensor", "supply")
# The survey's findings that work on the valve can cure. It cannot say how things have gone since.
SURVEYED = {"stuck": CONSIDER, "stiction": CONSIDER, "leak": CONSIDER, "changed": IN_PLACE}
STALE = 90 * DAY  # before a valve's last reading, at which a row of its record says nothing of now


@dataclass(frozen=True)
class Job:
    area: str
    valve: str
    description: str
    criticality: str
    advice: str  # one of ADVICE
    reason: str
    finding: str
    causes: tuple[str, ...] = ()
    confidence: str = ""
    size: str = ""
    since: datetime | None = None
    limit_at: datetime | None = None
    limit_earliest: datetime | None = None
    limit_latest: datetime | None = None
    check: str = ""
    alarm: str | None = None
    state: str = ""
    notes: tuple[str, ...] = ()
    as_of: datetime | None = None  # the valve's newest scored reading
    doubt: str = ""  # the kind of reason why the list cannot speak for it, if there is one
    quantity: str | None = None  # of the condition record
    value: float | None = None


@dataclass(frozen=True)
class PullList:
    jobs: list[Job]  # by area, the most pressing first
    by: date
    area: str | None
    made: datetime
    valves: int  # that were considered
    unjudged: dict[str, Job]  # those that it cannot speak for, the most critical first
    records: dict[str, tuple[list[ConditionRow], list[datetime]]]  # each job's days and repairs
    as_of: datetime | None  # the fleet's newest scored reading

    def lines(self) -> list[Job]:
        """Give the jobs, and then the other valves that it cannot speak for."""
        listed = {job.valve for job in self.jobs}
        return [*self.jobs, *(one for one in self.unjudged.values() if one.valve not in listed)]

    def rows(self) -> list[list[object]]:
        """Give a row for each line, in the order of its fields, with times as dates in UTC."""
        return [list(map(_cell, vars(job).values())) for job in self.lines()]


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return "; ".join(value)
    return value.date() if isinstance(value, datetime) else value


def plan(connection: sql.Connection, now: int, by: date, area: str | None) -> PullList:
    details, valves = load_details(connection), models.list_valves(connection)
    present = max((last_reading(connection, name) for name in valves), default=0)
    if area is not None:
        chosen = in_area(details, area)
        valves = {name: valve for name, valve in valves.items() if name in chosen}
    # A shelved alarm counts: many are shelved to wait for this very turnaround.
    failures = lifecycle.load_alarms(connection, now, OPEN, alarms.c.kind == "failure")
    failed = (one.alarm for one in latest_repairs(connection).values() if one.check == "failed")
    newest = {one.valve: one for one in (*lifecycle.load_by_id(connection, now, failed), *failures)}
    findings, repairs = load_findings(connection), load_repairs(connection)
    doubted = doubts(connection, now, valves, present)
    jobs, records, unjudged = [], {}, []
    for name, valve in valves.items():
        about, seen = details.get(name, Details()), last_reading(connection, name)
        known: dict[str, Any] = {
            "valve": name,
            **vars(about),
            "as_of": as_datetime(seen) if seen else None,
        }
        rows, mended = load_condition(connection, [name], seen - YEAR), repairs.get(name, [])
        last = record.standing(rows, mended[-1] if mended else None)
        worn = {row.quantity: row for row in last if as_time(row.time) > seen - STALE}
        told = [_of_alarm(newest[name], worn, by, seen)] if name in newest else []
        # An alarm that stands, or whose repair failed, speaks for its own quantity.
        if name in newest and (not newest[name].cleared or newest[name].state == "closed"):
            worn.pop(newest[name].latest.quantity or "", None)
        told += _of_record(worn.values(), by, seen)
        told += _of_history(valve, findings.get(name, []))
        if doubt := doubted.get(name):
            known["doubt"] = doubt.kind
            unjudged.append(Job(**known, advice=NOT_JUDGED, reason=doubt.reason, finding=""))
        if found := [Job(**known | job) for job in told]:
            job = min(found, key=lambda job: ADVICE.index(job.advice))
            others = (f"Also found: {other.finding}" for other in found if other is not job)
            caveat = [f"Not judged: {doubt.reason}"] if doubt else []
            jobs.append(replace(job, notes=(*job.notes, *others, *caveat)))
            records[name] = rows, [one.at for one in mended]

    def place(job: Job) -> tuple[object, ...]:
        rank, due = Details(criticality=job.criticality).rank, job.limit_at or as_datetime(0)
        works = not job.alarm or newest[job.valve].latest.category != "failure"
        pressing = ADVICE.index(job.advice), works, rank, due
        return not job.area, job.area.casefold(), *pressing, job.valve

    made = as_datetime(now).replace(microsecond=0)
    unjudged.sort(key=lambda job: (Details(criticality=job.criticality).rank, job.doubt == "weak"))
    by_name, as_of = {job.valve: job for job in unjudged}, as_datetime(present) if present else None
    return PullList(sorted(jobs, key=place), by, area, made, len(valves), by_name, records, as_of)


def advise(event: Event, by: date, seen: datetime) -> tuple[str, str]:
    """Say what to do about a standing failure, and why. It was last `seen` then."""
    if not event.causes:
        return IN_PLACE, "The readings do not show the cause"
    if event.causes[0] in NOT_THE_VALVE:
        return IN_PLACE, "The likeliest cause is outside the valve"
    if event.category != "maintenance-required":
        return PULL, event.outlook or "Already past its limit"
    return _by_dates(event, by, seen)


def _by_dates(event: Event | ConditionRow, by: date, seen: datetime) -> tuple[str, str]:
    if not (event.limit_at and event.limit_earliest):
        return CONSIDER, "Within its limit, with no trend to give a date"
    if (event.limit_latest or event.limit_at) < seen:  # so the trend has not held
        return CONSIDER, f"Still within its limit, which was expected {event.limit_at:%Y-%m-%d}"
    if event.limit_at.date() <= by:
        return PULL, f"Expected to reach its limit about {event.limit_at:%Y-%m-%d}"
    if event.limit_earliest.date() <= by:
        return CONSIDER, f"May reach its limit as early as {event.limit_earliest:%Y-%m-%d}"
    return CAN_WAIT, f"Not expected to reach its limit before {event.limit_earliest:%Y-%m-%d}"


def _of_alarm(
    alarm: Alarm, worn: Mapping[str, ConditionRow], by: date, seen: int
) -> dict[str, Any]:
    event, unrepaired = alarm.latest, alarm.verdict if alarm.state == "closed" else None
    if unrepaired or not alarm.cleared:
        event = record.with_record(event, worn.get(event.quantity or ""))
    advice, reason = advise(event, by, as_datetime(seen))
    if unrepaired:
        reason = f"Its repair failed. {unrepaired.outcome}"
    elif alarm.cleared:
        advice, reason = IN_PLACE, f"Its alarm cleared on {alarm.cleared:%Y-%m-%d}, unexplained"
    told = ("causes", "confidence", "size", "since", "check", "quantity", "value")
    notes = (f"{a.time:%Y-%m-%d}, {a.by}: {a.note}" for a in alarm.actions if a.note)
    return {name: getattr(event, name) for name in (*told, *record.DATES)} | {
        "advice": advice,
        "reason": reason,
        "finding": event.message,
        "alarm": alarm.alarm,
        "state": alarm.state,
        "notes": tuple(notes),
    }


def _of_record(rows: Iterable[ConditionRow], by: date, seen: int) -> Iterator[dict[str, Any]]:
    """Wear is listed before it alarms, once it is beyond doubt and may reach its limit in time."""
    for row in filter(record.has_changed, rows):
        advice, reason = _by_dates(row, by, as_datetime(seen))
        if record.is_past(row):
            advice, reason = CONSIDER, "Its daily record is past the limit"
        elif not row.limit_at or advice == CAN_WAIT:
            continue
        yield record.dates_of(row) | {
            "advice": advice,
            "reason": reason,
            "size": record.size_of(row),
            "finding": f"Its daily record has changed: {record.size_of(row)}",
            "quantity": row.quantity,
            "value": row.value,
        }


def _of_history(valve: models.Valve, findings: list[Finding]) -> Iterator[dict[str, Any]]:
    """A fault that was already in the history is part of the model, and raises no alarm."""
    for one in findings:
        if advice := SURVEYED.get(one.name):
            yield {
                "advice": advice,
                "reason": f"The survey of its history found: {one.name}",
                "size": one.size_in_words,
                "finding": one.evidence,
                "causes": (one.name,) if one.name in CAUSES else (),
                "check": one.next_step,
            }
    if valve.finding:
        yield {
            "advice": IN_PLACE,
            "reason": "Retraining found it changed",
            "finding": valve.finding,
        }
