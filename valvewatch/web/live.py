"""Reads from the store what the fleet page shows."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, HOUR, WEEK, YEAR, as_time
from pipeline.compiled import Array
from pipeline.report.evidence import Plain, View, evidence
from pipeline.report.ranking import BARS, STICKS, Entry, Episode, peak_scores, ranked
from pipeline.report.thinning import Rows
from pipeline.store import lifecycle, models
from pipeline.store.alarms import OPEN, alarms
from pipeline.store.database import Store, chunks
from pipeline.store.summaries import load_summaries, summaries
from valvewatch.api.alarms import FleetStatus, fleet_status
from valvewatch.api.models import ValveInfo, describe

SPANS = {"24 hours": DAY, "7 days": WEEK, "30 days": 30 * DAY, "Year": YEAR}


class LiveFleet:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Models and past hours are slow to read, and seldom change between two looks.
        self._described = lru_cache(1)(self._describe)
        self._scores = lru_cache(1)(self._peak_scores)

    def fleet(self) -> Plain:
        status = fleet_status(self._store)
        with self._store.reading() as connection:
            valves = tuple(models.list_valves(connection).values())
            episodes = defaultdict(list)
            for episode in _episodes(connection, OPEN):
                episodes[episode.verdict.valve].append(episode)
        end, minute = _end(status), f"{datetime.now(UTC):%F %R}"
        described = self._described(valves)
        signals = frozenset(one.signal for valve in described for one in valve.relations)
        names = tuple(valve.valve for valve in valves)
        scores = self._scores(names, signals, as_time(end) // HOUR, minute) if end else {}
        entries = (
            Entry(
                valve.valve,
                _status(valve, status),
                episodes[valve.valve],
                _notes(valve, status),
                scores=scores.get(valve.valve, ()),
                seen=status.valves[valve.valve].time if valve.valve in status.valves else None,
            )
            for valve in described
        )
        return {
            "end": end,
            "monitors": status.monitors,
            "feeds": episodes[None],
            "entries": ranked(entries),
        }

    def valve(self, name: str) -> Plain:
        end = as_time(_end(fleet_status(self._store)) or datetime.now(UTC))
        with self._store.reading() as connection:
            valve = models.find_valve(models.list_valves(connection), name)
            episodes = _episodes(connection, alarms.c.valve == valve.valve)[::-1]
            in_use, baseline = (
                models.load_version(connection, valve.valve, number or 0)
                for number in (valve.version, valve.baseline)
            )
            if not (in_use and baseline):
                return {"episodes": episodes}
            mine = summaries.c.valve == valve.valve, summaries.c.start > end - YEAR
            tags = in_use.model.layout.tags
            signals = (tags[watch.relation.target].label for watch in in_use.model.watches)
            whole = [_rows(connection, *mine, summaries.c.signal == signal) for signal in signals]
        first = min(rows["start"].min(initial=end) for rows in whole)
        views = [View(label, max(end - span, first), end) for label, span in SPANS.items()]
        return evidence(in_use.model, baseline.model, whole, views, episodes)

    def _describe(self, valves: tuple[models.Valve, ...]) -> list[ValveInfo]:
        with self._store.reading() as connection:
            return [describe(connection, valve) for valve in valves]

    def _peak_scores(
        self, valves: tuple[str, ...], signals: frozenset[str], last_hour: int, _minute: str
    ) -> dict[str, list[float | None]]:
        end = (last_hour + 1) * HOUR
        part = ((summaries.c.start - (end - WEEK)) // (WEEK // BARS)).label("part")
        query = (
            sql.select(
                summaries.c.valve, sql.func.min(summaries.c.start), sql.func.max(summaries.c.score)
            )
            # Naming the whole key lets the database skip the older hours.
            .where(summaries.c.signal.in_(signals), summaries.c.start >= end - WEEK)
            .group_by(summaries.c.valve, part)
        )
        found = defaultdict(list)
        with self._store.reading() as connection:
            for some in chunks(valves):
                for valve, *peak in connection.execute(query.where(summaries.c.valve.in_(some))):
                    found[valve].append(peak)
        peaks: dict[str, Array] = {valve: np.array(own, float) for valve, own in found.items()}
        return {v: peak_scores(own[:, 0], own[:, 1], end - WEEK, end) for v, own in peaks.items()}


def _rows(connection: sql.Connection, *conditions: sql.ColumnElement[bool]) -> Rows:
    table = load_summaries(connection, *conditions)
    rows = {name: table[name].to_numpy() for name in table.column_names}
    return rows | {name: rows[name].astype(np.int64) for name in ("start", "end")}


def _episodes(connection: sql.Connection, condition: sql.ColumnElement[bool]) -> list[Episode]:
    return [
        Episode(one.latest, one.raised, one.cleared, one.state, one.shelved_until, one.actions)
        for one in lifecycle.load_alarms(connection, as_time(datetime.now(UTC)), condition)
    ]


def _end(status: FleetStatus) -> datetime | None:
    """The time of the newest readings, which a recording or a simulation may put anywhere."""
    return max((valve.time for valve in status.valves.values() if valve.time), default=None)


def _status(valve: ValveInfo, fleet: FleetStatus) -> str:
    if valve.status == "unmonitored":
        return valve.status
    if valve.valve in fleet.out_of_service:
        return "out-of-service"
    saved = fleet.valves.get(valve.valve)
    return saved.status if saved and saved.watched else "stopped"


def _notes(valve: ValveInfo, fleet: FleetStatus) -> list[str]:
    out = fleet.out_of_service.get(valve.valve)
    notes = (
        out and f"Taken out by {out.by} on {out.time:%Y-%m-%d}" + (out.note and f": {out.note}"),
        valve.stiction == "yes" and STICKS,
        valve.note,
    )
    return [note for note in notes if note]
