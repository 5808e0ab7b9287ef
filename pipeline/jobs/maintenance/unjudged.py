"""The valves that a turnaround list cannot speak for, and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sql

from pipeline.clock import HOUR, WEEK, as_datetime
from pipeline.engine.summaries import COUNTS
from pipeline.store import lifecycle, overview
from pipeline.store.alarms import STANDING, alarms
from pipeline.store.lifecycle import Alarm
from pipeline.store.models import Valve
from pipeline.store.summaries import last_reading, summaries
from pipeline.store.verdicts import UNDER_WAY, Verdict, latest_repairs

LATELY = 6 * HOUR  # behind the fleet's newest reading; monitors save whole hours, and not in step
LEAST_JUDGED = 0.5  # share of its last week in use
INSTEAD = {
    "off": "its unit is down",
    "bad_data": "its readings are missing or bad",
    "out_of_range": "it works outside the range of its history",
    "warming_up": "it is warming up",
}


class Doubt(NamedTuple):
    kind: str  # one word, for programs
    reason: str


def doubts(
    connection: sql.Connection, now: int, valves: Mapping[str, Valve], newest: int
) -> dict[str, Doubt]:
    """Give the first doubt on each valve that has any. The fleet's readings reach to `newest`."""
    standing, repairs = _standing(connection, now), latest_repairs(connection)
    found = {}
    for name, valve in valves.items():
        # One valve's clock may run far ahead, which is nothing against the others.
        own = _of_valve(connection, valve, min(newest, now), standing[name], repairs.get(name))
        if doubt := next(own, None):
            found[name] = doubt
    for model in overview.models_of(connection, valves.keys() - found.keys()):
        if (sensitivity := model.sensitivity()).weak:
            reason = f"A fault past its limit could hide: it {sensitivity.text}"
            found[model.valve] = Doubt("weak", reason)
    return found


def _of_valve(
    connection: sql.Connection,
    valve: Valve,
    newest: int,
    standing: list[Alarm],
    repair: Verdict | None,
) -> Iterator[Doubt]:
    if not valve.version:
        yield Doubt("no-model", ": ".join(filter(None, ["It has no model", valve.note])))
    if not (seen := last_reading(connection, valve.valve)):
        yield Doubt("not-scored", "No monitor has scored it")
    for alarm in (one for one in standing if one.kind == "data"):
        yield Doubt("data-alarm", f"A data alarm stands: {alarm.latest.message}")
    if seen < newest - LATELY:
        yield Doubt("stopped", f"Nothing of it has been scored since {_minute(seen)}")
    if repair and repair.check in UNDER_WAY:
        yield Doubt("repair", f"Its repair is not yet confirmed. {repair.outcome}")
    for alarm in standing:
        what = "A process alarm stands" if alarm.kind == "process" else "Its alarm was closed"
        yield Doubt("unexplained", f"{what}, and it may be at fault: {alarm.latest.message}")
    yield from _of_hours(connection, valve.valve, seen)


def _of_hours(connection: sql.Connection, valve: str, seen: int) -> Iterator[Doubt]:
    def counts(span: int) -> dict[str, int]:
        sums = sql.select(*(sql.func.sum(summaries.c[name]) for name in COUNTS))
        lately = sums.where(summaries.c.valve == valve, summaries.c.end > seen - span)
        return dict(zip(COUNTS, connection.execute(lately).one(), strict=True))

    last, week = counts(LATELY), counts(WEEK) | {"off": 0}
    if not last["healthy"] + last["alarm"]:
        yield Doubt("not-judged", f"It is not being judged: {_instead(last)}")
    elif (share := (week["healthy"] + week["alarm"]) / sum(week.values())) < LEAST_JUDGED:
        told = f"Judged for only {share:.0%} of its last week: often {_instead(week)}"
        yield Doubt("seldom-judged", told)


def _instead(counts: Mapping[str, int]) -> str:
    return INSTEAD[max(INSTEAD, key=counts.__getitem__)]


def _standing(connection: sql.Connection, now: int) -> dict[str, list[Alarm]]:
    """Give each valve's alarms that stand, shelved or not, but for the failures on the list."""
    unlisted = STANDING, (alarms.c.kind != "failure") | alarms.c.closed
    found = defaultdict(list)
    for alarm in lifecycle.load_alarms(connection, now, *unlisted):
        covered = alarm.sharers or lifecycle.assessment_of(connection, alarm).valves
        for valve in {alarm.valve or "", *covered}:
            found[valve].append(alarm)
    return found


def _minute(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M} UTC"
