"""The fleet's list, a page at a time. A line is made again only when its valve has changed."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sql

from pipeline.clock import as_time
from pipeline.engine.model import Sensitivity, ValveModel
from pipeline.method.finding import Finding
from pipeline.pages.condition import as_recorded, forecasts
from pipeline.pages.episodes import Episode
from pipeline.pages.evidence import Plain
from pipeline.pages.findable import areas_of, index_of
from pipeline.pages.live.lately import Lately
from pipeline.pages.live.open_alarms import OpenAlarms
from pipeline.pages.live.valve import closed_episodes, latest_episodes, signals_of
from pipeline.pages.ranking import Entry, grouped, place
from pipeline.store import monitors, overview, register, surveys, verdicts
from pipeline.store.database import Store
from pipeline.store.overview import Heading
from pipeline.store.register import Details
from pipeline.store.search import Index, Search
from pipeline.store.suppressions import Suppression
from pipeline.text import folded

PAGE = 200  # lines
MOST_SHOWN = 20  # of the feeds' alarms, of the monitors, and of a valve's alarms of each kind
LEAST_SILENCE = timedelta(minutes=15)  # behind the fleet, since monitors save at different times
NO_DETAILS = Details()


@dataclass(frozen=True)
class Selection:
    group: str = ""
    area: str = ""
    search: str = ""
    zone: str = "UTC"  # in which the viewer reads times
    page: int = 1
    valve: str | None = None  # that is open


class _Model(NamedTuple):
    """The little that the list needs of a valve's model."""

    signals: list[str]
    silence: timedelta
    sensitivity: Sensitivity | None

    @classmethod
    def of(cls, model: ValveModel) -> "_Model":
        silence = max(timedelta(microseconds=2 * model.layout.max_gap), LEAST_SILENCE)
        return cls(signals_of(model), silence, model.sensitivity())


NO_MODEL = _Model([], timedelta.max, None)


class _About(NamedTuple):
    """The fields of an entry that are compared at each renewal."""

    status: str
    silent: bool
    details: Details
    suppressions: Sequence[Suppression]
    repair: verdicts.Verdict | None
    findings: Sequence[Finding]
    wear: surveys.Wear | None
    sensitivity: Sensitivity | None


class _Line:
    def __init__(self, entry: Entry, sources: tuple[Any, ...]) -> None:
        self.entry, self.sources = grouped(entry), sources
        self.place = place(self.entry)

    @cached_property
    def index(self) -> Index:
        return index_of(self.entry)


class LiveFleet:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._alarms, self._lately = OpenAlarms(), Lately()
        self._models: dict[Heading, _Model] = {}
        self._signals: dict[str, list[str]] = {}
        self._lines: dict[str, _Line] = {}
        self._saved: dict[str, monitors.ValveStatus] = {}
        self._end: datetime | None = None  # a recording or a simulation may put it anywhere

    def listing(self, chosen: Selection) -> Plain:
        with self._lock, self._store.reading() as connection:
            now = self._renew(connection)
            lines = self._select(chosen)
            pages = max(math.ceil(len(lines) / PAGE), 1)
            page = min(max(chosen.page, 1), pages)
            shown = [line.entry for line in lines[(page - 1) * PAGE : page * PAGE]]
            signals = {entry.valve: self._signals[entry.valve] for entry in shown}
            self._lately.score(connection, signals, as_time(self._end) if self._end else now)
            fleet = [line.entry for line in self._lines.values()]
            return {
                "end": self._end,
                "seen": self._alarms.action,
                "monitors": monitors.list_monitors(self._store, connection, now)[:MOST_SHOWN],
                "feeds": [_brief(one) for one in self._alarms.feeds[:MOST_SHOWN]],
                "suppressions": len(self._alarms.suppressions),
                "counts": Counter(entry.group for entry in fleet),
                "areas": list(areas_of(fleet)),
                "matching": len(lines),
                "first": (page - 1) * PAGE,
                "page": page,
                "pages": pages,
                "entries": [
                    self._shown(entry, list(map(_brief, entry.episodes[: min(entry.pressing, 1)])))
                    for entry in shown
                ],
                "opened": self._opened(connection, now, chosen.valve),
            }

    def entries(self, chosen: Selection) -> list[Entry]:
        """Give every line that is selected, with all of its open alarms."""
        with self._lock, self._store.reading() as connection:
            self._renew(connection)
            return [self._shown(line.entry, line.entry.episodes) for line in self._select(chosen)]

    def _renew(self, connection: sql.Connection) -> int:
        now = as_time(datetime.now(UTC))
        if (headings := overview.headings(connection)) != list(self._models):
            self._renew_models(connection, headings)
        valves = list(self._models)  # the same objects as last time, which compare at once
        self._saved = monitors.valve_statuses(self._store, connection, now)
        self._end = max((one.time for one in self._saved.values() if one.time), default=None)
        # These are dropped at once, so that a look that fails leaves no stale line to the next.
        for valve in self._alarms.renew(connection, now):
            self._lines.pop(valve, None)
            self._lately.forget(valve)
        newest = as_time(self._end) if self._end else now
        for valve in self._lately.renew(connection, valves, self._signals, newest):
            self._lines.pop(valve, None)
        self._renew_lines(connection)
        return now

    def _renew_models(self, connection: sql.Connection, valves: Sequence[Heading]) -> None:
        new = [one.valve for one in valves if one not in self._models]
        read = {model.valve: _Model.of(model) for model in overview.models_of(connection, new)}
        self._models = {
            one: self._models.get(one) or read.get(one.valve, NO_MODEL) for one in valves
        }
        self._signals = {one.valve: model.signals for one, model in self._models.items()}

    def _renew_lines(self, connection: sql.Connection) -> None:
        details, repairs = register.load_details(connection), verdicts.latest_repairs(connection)
        findings, suppressions, lines = surveys.load_findings(connection), defaultdict(list), {}
        for one in self._alarms.suppressions:
            for name in [one.valve] if one.valve else one.valves:
                suppressions[name].append(replace(one, valves=()))
        for valve, model in self._models.items():
            name = valve.valve
            about = _About(
                *self._status(valve, model),
                details.get(name, NO_DETAILS),
                suppressions.get(name, ()),
                repairs.get(name),
                findings.get(name, ()),
                self._lately.wear.get(name),
                model.sensitivity,
            )
            line = self._lines.get(name)
            if not line or line.sources != (valve, about):
                entry = Entry(name, episodes=self._alarms.of(name), **about._asdict())
                line = _Line(self._completed(connection, entry, valve), (valve, about))
            lines[name] = line
        self._lines = lines

    def _status(self, valve: Heading, model: _Model) -> tuple[str, bool]:
        """Give a valve's status, and whether its readings have stopped while others go on."""
        if not valve.version:
            return "unmonitored", False
        if not (saved := self._saved.get(valve.valve)) or not (saved.watched or saved.finished):
            return "stopped", False
        return saved.status, bool(
            self._end and saved.time and self._end - saved.time > model.silence
        )

    def _completed(self, connection: sql.Connection, entry: Entry, valve: Heading) -> Entry:
        status, episodes, saved = entry.status, entry.episodes, self._saved.get(entry.valve)
        if valve.version and any(one.state == "out-of-service" for one in entry.suppressions):
            status = "out-of-service"
        elif status == "alarm" and all(
            one.cleared or one.latest.kind == "data" for one in episodes
        ):
            closed = closed_episodes(connection, entry.valve)
            # A process alarm is noticed first, and waits for the valves that may share it.
            status, episodes = "closed" if closed else "noticed", [*episodes, *closed]
        # Either says more than advice from the days before it.
        mended = entry.repair and entry.repair.check in verdicts.UNDER_WAY
        alarmed = saved and saved.status == "alarm"
        rows = self._lately.condition.get(entry.valve, [])
        advice = None if alarmed or mended else self._lately.advice.get(entry.valve)
        ahead = forecasts(rows, episodes)
        notes = valve.note or valve.finding, *ahead, advice, entry.wear and entry.wear.note
        shown = self._shown(entry, [as_recorded(one, rows) for one in episodes])
        return replace(shown, status=status, notes=[note for note in notes if note])

    def _select(self, chosen: Selection) -> list[_Line]:
        search, area = Search(chosen.search, chosen.zone), folded(chosen.area)
        lines = (
            line
            for line in self._lines.values()
            if chosen.group in ("", line.entry.group)
            and (not chosen.area or folded(line.entry.details.area) == area)
            and (not search.words or search.finds(line.index))
        )
        return sorted(lines, key=attrgetter("place"))

    def _shown(self, entry: Entry, episodes: Sequence[Episode]) -> Entry:
        saved, scores = self._saved.get(entry.valve), self._lately.scores.get(entry.valve, [])
        return replace(entry, episodes=episodes, scores=scores, seen=saved.time if saved else None)

    def _opened(self, connection: sql.Connection, now: int, valve: str | None) -> Plain | None:
        if not (line := self._lines.get(valve or "")):
            return None
        entry = line.entry
        return {
            "entry": self._shown(entry, entry.episodes[: min(entry.pressing, MOST_SHOWN)]),
            "episodes": latest_episodes(connection, now, entry.valve, MOST_SHOWN),
            "version": line.sources[0].version,
        }


def _brief(episode: Episode) -> Episode:
    """Keep the last note alone, which is all that the list shows."""
    return replace(episode, actions=tuple(one for one in episode.actions if one.note)[-1:])
