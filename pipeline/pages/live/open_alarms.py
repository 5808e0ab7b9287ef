"""Keeps the open alarms in memory, and reads again only those that have changed."""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sql

from pipeline.pages.episodes import Episode, episode_of
from pipeline.store import lifecycle, overview
from pipeline.store.actions import NO_VALVE
from pipeline.store.suppressions import Suppression, load_suppressions


class _Kept(NamedTuple):
    mark: overview.Mark
    episode: Episode
    sharers: tuple[str, ...]


class OpenAlarms:
    def __init__(self) -> None:
        self.suppressions: list[Suppression] = []
        self.feeds: list[Episode] = []
        self._kept: dict[str, dict[str, _Kept]] = {}  # by valve and id
        self._shared: dict[str, list[Episode]] = {}
        self._marks: dict[str, overview.Mark] = {}
        self.action: int | None = None  # the number of the last

    def of(self, valve: str) -> list[Episode]:
        own = self._kept.get(valve, {}).values()
        return [*(kept.episode for kept in own), *self._shared.get(valve, ())]

    def renew(self, connection: sql.Connection, now: int) -> set[str]:
        """Catch up with the store, and name the valves whose alarms have changed."""
        marks, action = overview.valve_marks(connection), overview.last_action(connection)
        suppressions = load_suppressions(connection, now)
        acted = [] if self.action is None else overview.acted_on(connection, self.action)
        changed = {valve for valve, _ in marks.items() ^ self._marks.items()}
        changed |= {valve for valve, _ in acted}
        changed |= {one.valve or NO_VALVE for one in {*suppressions} ^ {*self.suppressions}}
        stale = {alarm for _, alarm in acted}
        if None in stale:  # a valve was renamed, removed or taken out, and may share an alarm
            changed.add(NO_VALVE)
            stale |= {alarm for alarm, kept in self._kept.get(NO_VALVE, {}).items() if kept.sharers}
        self._kept |= self._read(connection, now, changed, stale)
        self._marks, self.action, self.suppressions = marks, action, suppressions
        return changed | self._share() if NO_VALVE in changed else changed

    def _read(
        self, connection: sql.Connection, now: int, valves: set[str], stale: set[str | None]
    ) -> dict[str, dict[str, _Kept]]:
        found: dict[str, dict[str, _Kept]] = {valve: {} for valve in valves}
        wanted = {}
        for valve, alarm, update, suppressed in overview.alarm_marks(connection, now, valves):
            kept, mark = self._kept.get(valve, {}).get(alarm), (update, suppressed)
            # A shelf may be lengthened through another alarm that is on it.
            if kept and kept.mark == mark and alarm not in stale and not suppressed:
                found[valve][alarm] = kept
            else:
                wanted[alarm] = mark
        for one in lifecycle.load_by_id(connection, now, wanted):
            kept = _Kept(wanted[one.alarm], episode_of(one), one.sharers)
            found[one.valve or NO_VALVE][one.alarm] = kept
        return found

    def _share(self) -> set[str]:
        """Hand the alarms of no one valve to the feeds, or to the valves that share them."""
        before, self._shared, self.feeds = self._shared, defaultdict(list), []
        for _, episode, sharers in self._kept[NO_VALVE].values():
            if episode.latest.kind == "data":
                self.feeds.append(episode)
            for valve in sharers:
                self._shared[valve].append(episode)
        return {one for one in {*before, *self._shared} if before.get(one) != self._shared.get(one)}
