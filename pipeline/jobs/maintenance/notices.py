"""Decides what people are told, and when: news in bursts, and a digest by the clock."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sql

from pipeline.clock import MINUTE, SECOND, as_datetime, as_time
from pipeline.jobs.maintenance.messages import Notice, Summary, Writer
from pipeline.jobs.maintenance.urgency import criticality
from pipeline.store import lifecycle, models
from pipeline.store.actions import actions
from pipeline.store.alarms import OPEN, alarms
from pipeline.store.assessment import Assessment
from pipeline.store.database import Store
from pipeline.store.lifecycle import Alarm
from pipeline.store.monitors import valve_statuses
from pipeline.store.outbox import Outbox
from pipeline.store.register import load_details
from pipeline.store.settings import load_setting, save_setting
from pipeline.store.suppressions import load_suppressions
from pipeline.store.verdicts import UNDER_WAY, load_verdicts, verdicts

QUIET = 4 * SECOND  # without a further event, after which a burst is taken to be over
LONGEST_WAIT = MINUTE
# In a storm, which is more messages than this in ten minutes, they go out every two.
STORM, STORM_SPAN, STORM_WAIT = 3, 10 * MINUTE, 2 * MINUTE
MOST_EVENTS = 10_000  # in one message
DIGEST_HOUR = 7  # by the monitor's own clock: before the morning meeting
DIGEST_DAYS = {"daily": 1, "weekly": 7}
CLAIM = 2 * MINUTE  # for which other monitors leave a digest to the one that is sending it


@dataclass(frozen=True)
class Audience:
    kinds: Collection[str]
    rank: int  # of the least critical valve to be told of
    digest: str | None
    page: str


def now() -> int:
    return time.time_ns() // 1000


class Notices:
    """The outbox of one destination, with messages for people in place of its events."""

    def __init__(self, store: Store, monitor: int, destination: str, audience: Audience) -> None:
        self.events = Outbox(store, monitor, destination)
        self._store, self._monitor, self._audience = store, monitor, audience
        self._setting = f"digest {destination}"
        self._waiting, self._first_seen, self._last_seen = 0, 0, 0
        self._sent: deque[int] = deque([0] * STORM, STORM)
        self._hurried = False
        self._settle: dict[str, Callable[[], None]] = {}

    def hurry(self) -> None:
        """Wait for no burst to end, as the monitor is stopping."""
        self._hurried = True

    def pending(self) -> list[tuple[str, dict[str, Any]]]:
        due = {"news": self._news(), "digest": self._digest()}
        return [(name, message._asdict()) for name, message in due.items() if message]

    def delivered(self, event_id: str) -> None:
        self._settle.pop(event_id)()

    def _news(self) -> Notice | None:
        while events := [(row.alarm, row.seq) for row in self.events.oldest(MOST_EVENTS)]:
            if not self._is_ripe(len(events)):
                break
            with self._store.reading() as connection:
                details = load_details(connection)
                changes = [
                    (word, alarm)
                    for word, alarm in _changes(connection, events)
                    if alarm.kind in self._audience.kinds
                    and criticality(alarm, details) <= self._audience.rank
                ]
            if changes:
                self._settle["news"] = partial(self._told, events)
                return Writer(details, self._audience.page).news(changes)
            self.events.drop(events)
            self._waiting = 0
        else:
            self._waiting = 0
        return None

    def _is_ripe(self, waiting: int) -> bool:
        time = now()
        if waiting != self._waiting:
            self._first_seen = self._first_seen if self._waiting else time
            self._waiting, self._last_seen = waiting, time
        over = time - self._last_seen >= QUIET or time - self._first_seen >= LONGEST_WAIT
        storm = time - self._sent[0] < STORM_SPAN and time - self._sent[-1] < STORM_WAIT
        return self._hurried or (over and not storm)

    def _told(self, events: Sequence[tuple[str, int]]) -> None:
        self.events.drop(events)
        self._sent.append(now())
        self._waiting = 0

    def _digest(self) -> Notice | None:
        if not (period := self._audience.digest):
            return None
        time = now()
        with self._store.reading() as connection:
            if not self._is_ours(load_setting(connection, self._setting), period, time):
                return None
        with self._store.writing() as connection:
            state = load_setting(connection, self._setting)
            if not self._is_ours(state, period, time):
                return None
            claim = {"sent": state["sent"] if state else time, "by": self._monitor, "at": time}
            save_setting(connection, self._setting, claim)
        if not state:  # the first period has only begun
            return None
        self._settle["digest"] = partial(self._digested, claim | {"sent": time})
        with self._store.reading() as connection:
            return self._summed_up(connection, period, state["sent"], time)

    def _is_ours(self, state: dict[str, int] | None, period: str, time: int) -> bool:
        if state is None:
            return True
        free = state["by"] == self._monitor or time - state["at"] > CLAIM
        return free and state["sent"] < last_digest_time(period, time)

    def _digested(self, state: dict[str, int]) -> None:
        with self._store.writing() as connection:
            save_setting(connection, self._setting, state)

    def _summed_up(self, connection: sql.Connection, period: str, since: int, time: int) -> Notice:
        details = load_details(connection)

        def found(condition: sql.ColumnElement[bool]) -> list[Alarm]:
            loaded = lifecycle.load_alarms(connection, time, condition)
            return [one for one in loaded if criticality(one, details) <= self._audience.rank]

        watched = sum(one.watched for one in valve_statuses(self._store, connection, time).values())
        checked = (
            sql.select(actions.c.alarm).filter_by(action="checked").where(actions.c.time > since)
        )
        lately = (verdicts.c.time > since) | verdicts.c.alarm.in_(checked)
        lately |= verdicts.c.check.in_(UNDER_WAY)
        summary = Summary(
            period,
            as_datetime(since),
            watched,
            len(models.list_valves(connection)) - watched,
            found(alarms.c.raised > since),
            found(OPEN),
            list(load_verdicts(connection, lately).values()),
            load_suppressions(connection, time),
        )
        return Writer(details, self._audience.page).digest(summary)


def last_digest_time(period: str, time: int) -> int:
    """Give the latest time, up to `time`, at which a digest fell due."""
    local = datetime.fromtimestamp(time / SECOND)
    day = (local - timedelta(hours=DIGEST_HOUR)).date()
    day -= timedelta(days=day.weekday() % DIGEST_DAYS[period])
    return as_time(datetime(day.year, day.month, day.day, DIGEST_HOUR).astimezone())


def _changes(
    connection: sql.Connection, events: Sequence[tuple[str, int]]
) -> Iterator[tuple[str, Alarm]]:
    """Say what has become of each alarm. A finding that has only been refined is no news."""
    first = dict(reversed(events))
    for alarm in lifecycle.load_by_id(connection, now(), first):
        told = [Assessment.of(event) for event in alarm.events if event.seq < first[alarm.alarm]]
        if alarm.verdict and alarm.state == "closed":
            continue
        if alarm.cleared:
            yield "cleared" if told else "raised and cleared", alarm
        elif not told:
            yield "new", alarm
        elif all(before.news_in(Assessment.of(alarm.latest)) for before in told):
            yield "changed", alarm
