"""Keeps what the survey of each valve's history found, and each valve's daily figures."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from pipeline.clock import DAY, HOUR, SECOND, spoken
from pipeline.compiled import Array
from pipeline.engine.duty import SUMS
from pipeline.method.finding import Finding
from pipeline.store.database import metadata, upsert

FEWEST_HOURS = 6  # in use, for a day's figures to be compared
CYCLES = 0.25  # of a day
MORE_TRAVEL = 2  # times that in the history
LEAST_TRAVEL = 200  # % a day: less wears nothing out

_FINDINGS = msgspec.json.Decoder(list[Finding])

surveys = sql.Table(
    "surveys",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("findings", sql.JSON(none_as_null=True)),
    # What was usual in the history, by the same counts as the days.
    sql.Column("usual_travel", sql.Double),
    sql.Column("usual_cycling", sql.Double),
    sql.Column("latest", sql.BigInteger),  # the start of its newest day
)
days = sql.Table(
    "days",
    metadata,
    sql.Column("valve", sql.Text, primary_key=True),
    sql.Column("start", sql.BigInteger, primary_key=True),
    sql.Column("counted_to", sql.BigInteger, nullable=False),
    *(sql.Column(name, sql.Double, nullable=False) for name in SUMS),
)


@dataclass(frozen=True)
class Day:
    """A day in UTC. Shares are of its time in use, and rates are for 24 hours of use."""

    start: int
    hours: float
    automatic: float
    at_low: float
    at_high: float
    travel: float  # % of travel
    reversals: float
    error: float | None  # the mean distance of the pv from its setpoint, in automatic
    cycle: float | None  # seconds
    cycling: float


@dataclass(frozen=True)
class Wear:
    """A valve's last two days."""

    travel: float
    reversals: float
    cycle: float | None
    note: str  # if they differ from its history


def save_survey(
    connection: sql.Connection, valve: str, found: Iterable[Finding], counts: Array
) -> None:
    """Replace what an earlier fit found. `counts` are those of the history's hours."""
    findings = list(map(asdict, found)) or None
    upsert(connection, surveys, [{"valve": valve, "findings": findings}])
    if len(counts):
        add_counts(connection, [(valve, counts)])
        usual = _day(0, {name: counts[name].sum() for name in SUMS})
        row = {"valve": valve, "usual_travel": usual.travel, "usual_cycling": usual.cycling}
        upsert(connection, surveys, [row])


def forget_finding(connection: sql.Connection, valve: str, name: str) -> None:
    """Drop the finding that a repair has put right."""
    found = load_findings(connection, valve).get(valve, [])
    kept = [asdict(one) for one in found if one.name != name]
    connection.execute(surveys.update().filter_by(valve=valve).values(findings=kept or None))


def add_counts(connection: sql.Connection, counted: Iterable[tuple[str, Array]]) -> None:
    """Add each valve's counts to their days. Time that a day already has is not counted twice."""
    rows = [
        {"valve": valve, "start": first // DAY * DAY, "first": first, "counted_to": last}
        | dict(zip(SUMS, sums, strict=True))
        for valve, counts in counted
        for _, first, last, *sums in np.atleast_1d(counts).tolist()
    ]
    if rows:
        to_day, to_survey = _adding(connection.dialect.name)
        connection.execute(to_day, rows)
        latest = {row["valve"]: row["start"] for row in rows}
        connection.execute(to_survey, [{"valve": one, "latest": at} for one, at in latest.items()])


@cache  # building them takes longer than running them
def _adding(database: str) -> tuple[sql.Insert, sql.Insert]:
    dialect = sqlite if database == "sqlite" else postgresql
    day, survey = dialect.insert(days), dialect.insert(surveys)
    added = {name: days.c[name] + day.excluded[name] for name in SUMS}
    new = days.c.counted_to <= sql.bindparam("first", type_=sql.BigInteger)
    added["counted_to"] = day.excluded.counted_to
    later = sql.func.coalesce(surveys.c.latest, 0) < survey.excluded.latest
    return (
        day.on_conflict_do_update(index_elements=list(days.primary_key), set_=added, where=new),
        survey.on_conflict_do_update(
            index_elements=["valve"], set_={"latest": survey.excluded.latest}, where=later
        ),
    )


def load_findings(connection: sql.Connection, valve: str | None = None) -> dict[str, list[Finding]]:
    """Give the findings, worst first, of each valve that has any."""
    text = sql.cast(surveys.c.findings, sql.Text)
    query = sql.select(surveys.c.valve, text).where(surveys.c.findings.is_not(None))
    rows = connection.execute(query if valve is None else query.filter_by(valve=valve))
    return {name: list(_findings(text)) for name, text in rows.all()}


@lru_cache(1 << 14)  # the fleet page asks every few seconds, and then compares them by identity
def _findings(text: str) -> Sequence[Finding]:
    return _FINDINGS.decode(text)


def load_days(connection: sql.Connection, valve: str) -> list[Day]:
    rows = connection.execute(days.select().filter_by(valve=valve).order_by(days.c.start))
    return [_day(row["start"], row) for row in rows.mappings()]


def load_wear(connection: sql.Connection, valve: str | None = None) -> dict[str, Wear]:
    recent = (days.c.valve == surveys.c.valve) & (days.c.start >= surveys.c.latest - DAY)
    usual = surveys.c.valve, surveys.c.usual_travel, surveys.c.usual_cycling
    sums = (sql.func.sum(days.c[name]).label(name) for name in SUMS)
    query = sql.select(*usual, *sums).join_from(surveys, days, recent).group_by(*usual)
    rows = connection.execute(query if valve is None else query.where(surveys.c.valve == valve))
    return {
        row["valve"]: _wear(_day(0, row), row["usual_travel"], row["usual_cycling"])
        for row in rows.mappings()
    }


def _day(start: int, sums: Any) -> Day:
    def share(name: str, of: str = "in_use") -> float:
        return float(sums[name] / sums[of])

    return Day(
        start,
        sums["in_use"] / HOUR,
        share("automatic"),
        share("at_low"),
        share("at_high"),
        share("travel") * DAY,
        share("reversals") * DAY,
        share("error", "aimed") if sums["aimed"] else None,
        share("periods", "cycling") / SECOND if share("cycling") >= CYCLES else None,
        min(share("cycling"), 1.0),
    )


def _wear(lately: Day, usual_travel: float | None, usual_cycling: float | None) -> Wear:
    note = ""
    if lately.hours < FEWEST_HOURS:
        pass
    elif lately.cycle and (usual_cycling or 0) < lately.cycling / 2:
        began = "It cycles" if usual_cycling is None else "It has started to cycle,"
        note = f"{began} every {spoken(lately.cycle * SECOND)}."
    elif usual_travel and lately.travel > max(MORE_TRAVEL * usual_travel, LEAST_TRAVEL):
        note = f"It travels {lately.travel / usual_travel:.1f} times as far as in its history."
    return Wear(lately.travel, lately.reversals, lately.cycle, note)
