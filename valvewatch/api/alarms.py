"""Lists the alarms of `monitor`, and records what people do about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import sqlalchemy as sql

from connectors.outputs.spreadsheet import as_csv
from pipeline.clock import as_time
from pipeline.errors import InputError
from pipeline.jobs.maintenance import closing, scorecard
from pipeline.jobs.maintenance.scorecard import VerdictScorecard as VerdictScorecard
from pipeline.store import history, lifecycle, models, monitors, suppressions, verdicts
from pipeline.store.actions import Action as Action
from pipeline.store.actions import Signature, load_actions
from pipeline.store.alarms import OPEN
from pipeline.store.history import HistoryPage as HistoryPage
from pipeline.store.lifecycle import Alarm as Alarm
from pipeline.store.monitors import MonitorInfo, ValveStatus
from pipeline.store.suppressions import Suppression as Suppression
from pipeline.store.verdicts import Verdict as Verdict
from valvewatch.api.inputs import DEFAULT_STORE, Location, output_path
from valvewatch.api.records import AnyStore, Names, each, moment, now, opening, signing
from valvewatch.times import Duration, instant

Alarms = Names | Alarm | Sequence[Alarm]


@dataclass(frozen=True)
class FleetStatus:
    monitors: list[MonitorInfo]  # newest heartbeat first
    valves: dict[str, ValveStatus]  # those that a monitor has ever watched
    out_of_service: dict[str, Action]
    suppressions: list[Suppression]  # every shelf in force, and those valves again
    repairs: dict[str, Verdict]  # each valve's latest


def fleet_status(store: AnyStore = DEFAULT_STORE) -> FleetStatus:
    """Say which monitors are running, and what they last saved about each valve.

    >>> sorted(fleet_status().valves)
    ['FV-101', 'LV-102']
    """
    with opening(store) as opened, opened.reading() as connection:
        return FleetStatus(
            monitors.list_monitors(opened, connection, now()),
            monitors.valve_statuses(opened, connection, now()),
            suppressions.load_out_of_service(connection),
            suppressions.load_suppressions(connection, now()),
            verdicts.latest_repairs(connection),
        )


def list_alarms(
    store: AnyStore = DEFAULT_STORE,
    *,
    closed: bool = False,
    valve: str | None = None,
    kind: str | None = None,
) -> list[Alarm]:
    """List the alarms that stand or await acknowledgement, and with `closed` the rest too.

    >>> [(alarm.valve, alarm.latest.causes[0]) for alarm in list_alarms(kind="failure")]
    [('FV-101', 'clogging')]
    """
    with opening(store) as opened, opened.reading() as connection:
        chosen = lifecycle.filters(connection, valve, kind)
        return lifecycle.load_alarms(connection, now(), *chosen, *[] if closed else [OPEN])


def list_actions(store: AnyStore = DEFAULT_STORE, *, valve: str | None = None) -> list[Action]:
    """List who did what to alarms and valves, oldest first.

    >>> _ = acknowledge("FV-101", by="night shift")
    >>> [(action.action, action.by) for action in list_actions(valve="FV-101")]
    [('acknowledged', 'night shift')]
    """
    with opening(store) as opened, opened.reading() as connection:
        if valve is None:
            return load_actions(connection)
        return lifecycle.actions_on(connection, lifecycle.valve_named(connection, valve))


def list_suppressions(store: AnyStore = DEFAULT_STORE) -> list[Suppression]:
    """List every shelf in force, even if its alarm is over, and every valve out of service.

    >>> _ = shelve("FV-101", "7d", by="planning")
    >>> [(one.valve, one.state) for one in list_suppressions()]
    [('FV-101', 'shelved')]
    """
    with opening(store) as opened, opened.reading() as connection:
        return suppressions.load_suppressions(connection, now())


def search_history(
    text: str = "",
    store: AnyStore = DEFAULT_STORE,
    *,
    valve: str | None = None,
    kind: str | None = None,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    zone: str = "UTC",
    page: int = 1,
    size: int = 50,
) -> HistoryPage:
    """Find alarms, open or closed, and what was done to valves (the kind `valve`), newest first.

    From `start` until `end`, an alarm was raised, cleared or acted on. A date or time among the
    words is read in `zone`, such as `Europe/Oslo`.

    >>> [alarm.valve for alarm in search_history("clogging").entries]
    ['FV-101']
    """
    during = range(
        as_time(instant(start)) if start else history.ALWAYS.start,
        as_time(instant(end)) if end else history.ALWAYS.stop,
    )
    with opening(store) as opened, opened.reading() as connection:
        return history.search(connection, now(), text, valve, kind, page, size, during, zone)


def acknowledge(
    alarm: Alarms, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> list[Alarm]:
    """Acknowledge alarms, given as listed, or by an id, the start of an id, or a valve.

    >>> [alarm.state for alarm in acknowledge("FV-101", by="night shift")]
    ['acknowledged']
    """
    return _act(lifecycle.acknowledge, alarm, store, by, note)


def shelve(
    alarm: Alarms,
    until: datetime | Duration,
    store: AnyStore = DEFAULT_STORE,
    *,
    by: str | None = None,
    note: str = "",
) -> list[Alarm]:
    """Suppress an alarm and its repeats, until a time or for a duration.

    A graver category or another cause breaks through.

    >>> [alarm.state for alarm in shelve("FV-101", "7d", by="planning", note="Trim on order")]
    ['shelved']
    """
    return _act(partial(lifecycle.shelve, until=moment(until)), alarm, store, by, note)


def unshelve(
    alarm: Alarms, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> list[Alarm]:
    """End a shelf before its time, also one that has outlasted its alarm.

    >>> _ = shelve("FV-101", "7d", by="planning")
    >>> [alarm.valve for alarm in unshelve("FV-101", by="planning")], list_suppressions()
    (['FV-101'], [])
    """
    return _act(lifecycle.unshelve, alarm, store, by, note, shelved=True)


def add_note(
    alarm: Alarms, note: str, store: AnyStore = DEFAULT_STORE, *, by: str | None = None
) -> list[Alarm]:
    """Record a note on alarms without changing their state.

    >>> [alarm] = add_note("FV-101", "Work order 4411", by="planning")
    >>> alarm.state, alarm.actions[-1].note
    ('unacknowledged', 'Work order 4411')
    """
    if not note.strip():
        raise InputError("the note is empty")
    return _act(lifecycle.add_note, alarm, store, by, note)


def close_alarm(
    alarm: Alarms,
    verdict: str,
    store: AnyStore = DEFAULT_STORE,
    *,
    cause: str | None = None,
    at: datetime | str | None = None,
    new_trim: bool = False,
    correct: bool = True,
    by: str | None = None,
    note: str = "",
) -> list[Alarm]:
    """Close alarms as `repaired`, `false-alarm`, `process` or `no-fault-found`.

    Each comes back with its `verdict`, whose `outcome` says what follows. A repair is judged from
    the readings after `at`, when the valve went back into service: by default, now. With
    `new_trim`, its baseline is learned again from them. An earlier verdict is replaced by another
    only if the alarm is named by its id, and never with `correct=False`.

    >>> [alarm] = close_alarm("FV-101", "repaired", at="2025-01-15", by="workshop")
    >>> alarm.state, alarm.verdict.check
    ('closed', 'checking')
    """
    done = None if at is None else as_time(instant(at))
    with signing(store, by, note) as (connection, signed):
        found = lifecycle.find_alarms(connection, signed.now, _named(alarm), to_judge=True)
        ids = tuple(name.strip().casefold() for name in _named(alarm) if correct)
        for one in found:
            by_id = one.alarm.startswith(ids)
            closing.close(connection, signed, one, verdict, cause, new_trim, by_id, done)
        return lifecycle.load_by_id(connection, signed.now, (one.alarm for one in found))


def verdict_scorecard(
    store: AnyStore = DEFAULT_STORE, *, valve: str | None = None, truth: Location | None = None
) -> VerdictScorecard:
    """Score the alarms by their verdicts. `truth` gets the repairs, as CSV for `evaluate`.

    >>> _ = close_alarm("FV-101", "repaired", cause="clogging", by="workshop")
    >>> verdict_scorecard().repaired, verdict_scorecard().causes_right
    (1, 1)
    """
    card = scorecard.score(list_alarms(store, closed=True, valve=valve))
    if truth is not None:
        rows = ([one.valve, one.start, one.end, one.cause] for one in card.faults)
        output_path(truth, ".csv").write_bytes(as_csv(["valve", "start", "end", "cause"], rows))
    return card


def take_out_of_service(
    valve: Names, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> list[Action]:
    """Suppress all alarms of valves until they are restored. They are still scored.

    >>> _ = take_out_of_service("FV-101", by="workshop")
    >>> [alarm.state for alarm in list_alarms(valve="FV-101")]
    ['out-of-service']
    """
    with signing(store, by, note) as (connection, signed):
        return [
            suppressions.take_out(connection, signed, one) for one in _valves(connection, valve)
        ]


def restore(
    valve: Names, store: AnyStore = DEFAULT_STORE, *, by: str | None = None, note: str = ""
) -> list[Action]:
    """Return valves to service. Alarms that still stand are announced.

    >>> _ = take_out_of_service("LV-102", by="workshop")
    >>> [action.action for action in restore("LV-102", by="workshop")]
    ['restored']
    """
    with signing(store, by, note) as (connection, signed):
        return [suppressions.restore(connection, signed, one) for one in _valves(connection, valve)]


def _act(
    step: Callable[[sql.Connection, Signature, Alarm], None],
    names: Alarms,
    store: AnyStore,
    by: str | None,
    note: str,
    shelved: bool = False,
) -> list[Alarm]:
    with signing(store, by, note) as (connection, signed):
        found = lifecycle.find_alarms(connection, signed.now, _named(names), shelved=shelved)
        for one in found:
            step(connection, signed, one)
        return lifecycle.load_by_id(connection, signed.now, (one.alarm for one in found))


def _named(alarms: Alarms) -> list[str]:
    given = [alarms] if isinstance(alarms, str | Alarm) else alarms
    return [one.alarm if isinstance(one, Alarm) else one for one in given]


def _valves(connection: sql.Connection, names: Names) -> list[str]:
    known = models.list_valves(connection)
    return list(dict.fromkeys(models.find_valve(known, name).valve for name in each(names)))
