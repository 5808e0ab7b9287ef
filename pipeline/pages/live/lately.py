"""Keeps what takes days of records to say of a valve: scores, wear, condition and advice."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sql

from pipeline.clock import DAY, SECOND, WEEK
from pipeline.jobs.catalogue.description import describe
from pipeline.jobs.maintenance.turnaround_record import standing
from pipeline.method.condition.record import ConditionRow
from pipeline.pages.ranking import BARS, rounded_score
from pipeline.store import models, overview, surveys
from pipeline.store.condition import latest_condition, load_repairs
from pipeline.store.verdicts import verdicts

FRESH = 600  # seconds
FIRST_LOOK, LATER_LOOKS = 2, 0.03  # CPU seconds; a large fleet is renewed over many looks
BAR = WEEK // BARS


class Lately:
    def __init__(self) -> None:
        self.advice: dict[str, str | None] = {}
        self.condition: dict[str, list[ConditionRow]] = {}  # the last rows that still hold
        self.scores: dict[str, list[float | None]] = {}
        self.wear: dict[str, surveys.Wear] = {}
        self._worn: tuple[object, ...] = ()  # when, and of which valves, the wear was read
        self._advised: dict[overview.Heading, float] = {}
        self._day = 0  # of the newest reading, at the last look
        self._scored: dict[str, int] = {}  # the number of each valve's last bar

    def forget(self, valve: str) -> None:
        """Advice from before an alarm changed, or before its repair, must not outlast that."""
        self.advice.pop(valve, None)
        self.condition.pop(valve, None)

    def renew(
        self,
        connection: sql.Connection,
        valves: Sequence[overview.Heading],
        signals: Mapping[str, Collection[str]],
        newest: int,
    ) -> set[str]:
        """Go on from the valves that have waited longest, and name those that were renewed."""
        now, renewed = time.monotonic(), set()
        if self._worn != (worn := (now // FRESH, newest // (FRESH * SECOND), valves)):
            self.wear, self._worn = surveys.load_wear(connection), worn
        stop = time.thread_time() + (LATER_LOOKS if self._advised else FIRST_LOOK)
        # With a new day, the condition record has grown.
        known, self._day = self._advised if self._day == newest // DAY else {}, newest // DAY
        self._advised = {
            one: known.get(one, -math.inf) if one.valve in self.advice else -math.inf
            for one in valves
            if one.version
        }
        for one in sorted(self._advised, key=self._advised.__getitem__):
            if now - self._advised[one] < FRESH or time.thread_time() > stop:
                break
            valve = models.list_valves(connection, one.valve)[one.valve]
            self.advice[one.valve], self._advised[one] = describe(connection, valve).advice, now
            self.condition[one.valve] = _condition(connection, one.valve)
            self._scored.pop(one.valve, None)  # retraining may have added earlier hours
            self.score(connection, {one.valve: signals[one.valve]}, newest)
            renewed.add(one.valve)
        return renewed

    def score(
        self, connection: sql.Connection, signals: Mapping[str, Collection[str]], newest: int
    ) -> None:
        """Bring these valves' scores up to date. Only their last two bars are read again."""
        last, since = newest // BAR, defaultdict(list)
        for valve in signals:
            known = self._scored.get(valve, 0)
            since[known - 1 if last - BARS + 1 < known <= last else last - BARS + 1].append(valve)
        for first, valves in since.items():
            watched = {signal for valve in valves for signal in signals[valve]}
            found = overview.peaks(connection, valves, watched, first * BAR, BAR)
            for valve in valves:
                bars = dict(
                    enumerate(self.scores.get(valve, ()), self._scored.get(valve, 0) - BARS + 1)
                )
                bars |= {time // BAR: rounded_score(peak) for time, peak in found.get(valve, ())}
                week = range(last - BARS + 1, last + 1)
                self.scores[valve] = [bars.get(bar) for bar in week] if bars else []
                self._scored[valve] = last


def _condition(connection: sql.Connection, valve: str) -> list[ConditionRow]:
    repairs = load_repairs(connection, verdicts.c.valve == valve).get(valve)
    return list(standing(latest_condition(connection, [valve]), repairs[-1] if repairs else None))
