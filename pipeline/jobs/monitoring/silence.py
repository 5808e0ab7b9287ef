"""Raises alarms for valves that have gone silent: one for all that went silent together.

Silence is counted in the time for which the monitor has listened, so a monitor that was held up
does not blame its feed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.clock import HOUR, MINUTE, SECOND, as_datetime, spoken
from pipeline.compiled import Array
from pipeline.engine.alarms import events
from pipeline.engine.alarms.events import Event
from pipeline.store.renames import Renames, renamed_event
from pipeline.text import some

LEAST_SILENCE = MINUTE
LONE_SILENCE = 4 * HOUR  # one valve's gaps are common, and most end with nobody's help


@dataclass
class Outage:
    event: Event  # the last
    valves: Array


class Silence:
    def __init__(self, names: Sequence[str], limits: Array, lone: int = 0) -> None:
        """A valve is silent after its limit. If it alone is, its alarm waits until `lone`."""
        self.quiet = np.zeros(len(names), np.int64)  # for how long each valve has not been heard
        self.silent = np.zeros(len(names), bool)
        self._outages: list[Outage] = []
        self._names, self._limits, self._lone = names, limits, lone
        self._alone = np.zeros(len(names), bool)  # silent, with its alarm still waiting

    def resume(self, event: Event, valves: Array) -> None:
        """Take up an outage that was raised earlier."""
        if len(valves) and all(event.alarm != outage.event.alarm for outage in self._outages):
            self._outages.append(Outage(event, valves))
            self.silent[valves] = True
            self.quiet[valves] = np.maximum(self.quiet[valves], self._limits[valves].min())

    def backdate(self, valves: Array, quiet: Array) -> None:
        """Count a time for which nobody listened to these valves as their silence."""
        self.quiet[valves] = quiet

    def succeed(self, earlier: "Silence", new: Array, old: Array, became: Renames) -> None:
        """Go on from another, in which the valves `new` had the numbers `old`."""
        self.quiet[new], self.silent[new] = earlier.quiet[old], earlier.silent[old]
        self._alone[new] = earlier._alone[old]
        for outage in earlier._outages:
            if event := renamed_event(outage.event, became):
                self.resume(event, np.sort(new[np.isin(old, outage.valves)]))

    def reported(self) -> Array:
        """List the valves whose present silence has had its alarm."""
        return np.flatnonzero(self.silent & ~self._alone)

    def members(self) -> dict[str, list[str]]:
        return {one.event.alarm: [self._names[n] for n in one.valves] for one in self._outages}

    def advance(self, heard: Array, watched: Array, elapsed: int, now: int) -> list[Event]:
        """Account for a stretch of listening, in which some valves were `heard`."""
        now -= now % SECOND
        found = list(self._ended(heard, now))
        self.silent &= ~heard
        self._alone &= ~heard
        self.quiet = np.where(heard | ~watched, 0, self.quiet + elapsed)
        free = watched.copy()
        for outage in self._outages:
            free[outage.valves] = False
        overdue = free & (self.quiet >= np.where(self._alone, self._lone, self._limits))
        if not overdue.any():
            return found

        # Valves that report seldom are missed later than the others of their outage.
        for outage in self._outages:
            near = abs(self.quiet - self.quiet[outage.valves].max()) <= self._limits
            if outage.event.valve is None and len(late := np.flatnonzero(overdue & near)):
                outage.valves = np.union1d(outage.valves, late)
                self.silent[late], overdue[late], free[late] = True, False, False
                whole = len(outage.valves) == watched.sum()
                message = self._message(outage.valves, whole, self.quiet[outage.valves].max())
                found.append(_next(outage, "updated", now, message))
        if overdue.any():
            found += self._raise(overdue, free, watched, now)
        return found

    def _ended(self, heard: Array, now: int) -> Iterable[Event]:
        for outage in [outage for outage in self._outages if heard[outage.valves].any()]:
            back, rest = outage.valves[heard[outage.valves]], outage.valves[~heard[outage.valves]]
            missed = self.quiet >= self._limits
            if missed[rest].any() and not missed[back].any():
                outage.valves = rest
                continue
            self.quiet[rest] = 0  # any that stay away get an alarm of their own
            self._outages = [other for other in self._outages if other is not outage]
            cleared = _next(outage, "cleared", now, "Readings are coming again")
            yield replace(cleared, check="", category="")

    def _raise(self, overdue: Array, free: Array, watched: Array, now: int) -> Iterable[Event]:
        quiet = int(self.quiet[overdue].min())
        whole = bool(2 * self.quiet[watched].min() >= quiet)
        together = (2 * self.quiet >= self._limits) & (self.quiet <= 2 * quiet)
        if quiet >= self._lone > 0:  # those that have only just gone quiet are another matter
            together &= overdue
        valves = np.flatnonzero(free & (whole | together))
        self.silent[valves] = True
        self._alone[valves] = len(valves) == 1 and not whole and quiet < self._lone
        if self._alone[valves[0]]:
            return
        first = self._names[valves[0]]
        event = Event(
            as_datetime(now),
            None if whole or len(valves) > 1 else first,
            events.alarm_id(first, "silence", now),
            0,
            "raised",
            "data",
            as_datetime(now - quiet + quiet % SECOND),
            message=self._message(valves, whole, quiet),
            check="Check the source of the readings, and the network on the way",
            category=events.DATA_CATEGORY,
        )
        self._outages.append(Outage(event, valves))
        yield event

    def _message(self, valves: Array, whole: bool, quiet: int) -> str:
        span = spoken(quiet - quiet % SECOND or quiet)
        if whole:
            return f"The feed is silent: no new readings for {span}"
        if len(valves) == 1:
            return f"This valve is silent: no new readings for {span}"
        names = some((self._names[valve] for valve in valves), 5)
        return f"{len(valves):,} valves are silent, with no new readings for {span}: {names}"


def _next(outage: Outage, word: str, now: int, message: str) -> Event:
    last = outage.event
    outage.event = replace(
        last, time=as_datetime(now), seq=last.seq + 1, event=word, message=message
    )
    return outage.event
