"""Makes one alarm of those that the valves of a cohort raise together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from pipeline.clock import DAY, HOUR, MINUTE, as_datetime, as_time
from pipeline.compiled import Array, Struct
from pipeline.engine.alarms import events
from pipeline.engine.alarms.events import Event
from pipeline.engine.cohorts import members

GATHERING = MINUTE  # or two periods: in this time, one upset reaches all the valves that it will
# For so long after the first, another valve's upset is taken to be the same one.
IN_A_GROUP, AMONG_STRANGERS = DAY, HOUR
FEWEST_STRANGERS = 3  # and half of their cohort; two valves with no group may be upset by chance
PLANT, SUPPLY, TRIP, CYCLE = range(4)  # what a shared alarm began with
SHARED_CHECK = "Check what these valves have in common: their pump, header or unit"
FEED_CHECK = "Check the historian's interface, and the link that carries these readings"


class Share(Struct):
    """Each valve that a shared alarm names holds a copy of it, so all state is a valve's own."""

    noticed: int  # its own trouble, while that lasts
    alone: int  # when it raised an alarm of its own, while that stands
    alarm: Annotated[bytes, "S16"]
    began: int
    since: int
    seq: int
    origin: int


class Sharing:
    """For the alarms of one kind."""

    def __init__(
        self, kind: str, names: Sequence[str], cohort: Array, group: Array, periods: Array
    ) -> None:
        self._kind, self._names, self._cohort, self._group = kind, names, cohort, group
        self._members = members(cohort)
        slowest = np.array([periods[some].max() for some in self._members])
        # Twice the gathering time, so that it does not matter which valve's readings come first.
        shares = (np.bincount(cohort)[cohort] >= FEWEST_STRANGERS) | (group >= 0)
        self.waits = 2 * np.maximum(GATHERING, np.minimum(2 * slowest[cohort], HOUR)) * shares
        self.state = Share.zeros(len(names))

    def raise_alarm(self, valve: int, own: Event, origin: int = PLANT) -> Iterator[Event]:
        """`own` is its event, were it alone."""
        state, cohort = self.state, self._members[self._cohort[valve]]
        if state[valve].alarm:
            return
        noticed, wait = state["noticed"][valve], self.waits[valve]
        mates = (self._group[cohort] == self._group[valve]) & (self._group[valve] >= 0)
        within = np.maximum(np.where(mates, IN_A_GROUP, AMONG_STRANGERS), 2 * wait)
        within = within if self._kind == "process" else wait
        shared = state["alarm"][cohort] != b""
        tripped = (state["origin"][cohort] == TRIP) & (origin == TRIP)
        joins = shared & ((noticed - state["began"][cohort] <= within) | tripped)
        if joins.any() and self._kind == "process":
            for field in ("alarm", "began", "since", "seq", "origin"):
                state[field][valve] = state[field][cohort[joins][0]]
            yield self._shared(valve, own, "updated", self._named(valve))
            return

        others = state["noticed"][cohort]
        near = (
            (others >= noticed - within) & (others <= noticed + wait // 2) & (others > 0) & ~shared
        )
        if near.sum() < max(FEWEST_STRANGERS, len(cohort) / 2) and origin not in (TRIP, CYCLE):
            near &= mates
        if near.sum() < 2 and origin != TRIP:
            state[valve].alone = as_time(own.time)
            yield replace(own, alarm=events.alarm_id(own.valve, self._kind, as_time(own.time)))
            return

        upset = cohort[near]
        for other in upset[state["alone"][upset] > 0].tolist():
            yield self._own_cleared(other, own, "Other valves share this, in one alarm")
        began, first = int(others[near].min()), min(self._names[number] for number in upset)
        state["alarm"][upset] = events.alarm_id(first, f"shared {self._kind}", began).encode()
        state["began"][upset], state["seq"][upset], state["origin"][upset] = began, -1, origin
        state["since"][upset] = min(as_time(own.since), began)
        yield self._shared(valve, own, "raised", upset)

    def clear_alarm(self, valve: int, own: Event) -> Iterator[Event]:
        """A valve leaves a shared alarm as it recovers, and the last one to do so ends it."""
        state = self.state[valve]
        state.noticed = 0
        if state.alone:
            yield self._own_cleared(valve, own, own.message)
        elif state.alarm:
            named = self._named(valve)
            staying = named[self.state["noticed"][named] > 0]
            yield self._shared(
                valve,
                own,
                "updated" if len(staying) else "cleared",
                staying if len(staying) else named,
            )
            self.state["alarm"][np.setdiff1d(named, staying)] = b""

    def withdraw(self, valves: Array) -> None:
        """End the troubles of these valves, with no event."""
        self.state["noticed"][valves] = self.state["alone"][valves] = 0

    def lapses(self, alarm: str) -> bool:
        """Forget a shared alarm, and say so, if none of the valves here is troubled by it."""
        named = self.state["alarm"] == alarm.encode()
        if over := not self.state["noticed"][named].any():
            self.state["alarm"][named] = b""
        return over

    def _named(self, valve: int) -> Array:
        return np.flatnonzero(self.state["alarm"] == self.state["alarm"][valve])

    def _own_cleared(self, valve: int, cause: Event, message: str) -> Event:
        name, raised = self._names[valve], int(self.state[valve].alone)
        self.state[valve].alone = 0
        alarm = events.alarm_id(name, self._kind, raised)
        if name == cause.valve and cause.event == "cleared":
            return replace(cause, alarm=alarm, seq=1)
        since = as_datetime(raised)
        return Event(cause.time, name, alarm, 1, "cleared", self._kind, since, message=message)

    def _shared(self, valve: int, own: Event, word: str, named: Array) -> Event:
        self.state["seq"][self._named(valve)] += 1
        state, names = self.state[valve], sorted(self._names[number] for number in named)
        lead = {
            TRIP: "The unit has tripped or stopped",
            CYCLE: f"{len(names)} valves cycle together",
        }.get(state.origin, f"{len(names)} valves are upset together, so the plant has moved")
        is_data = self._kind == "data"
        lead = f"{len(names)} valves lost their readings together" if is_data else lead
        message = f"{lead}. At {own.valve}: {own.message}"
        if own.event == "cleared":
            message = f"{own.valve} has left this alarm, and {len(names)} remain"
        over = word == "cleared"
        return Event(
            own.time,
            None,
            state.alarm.decode(),
            int(state.seq),
            word,
            self._kind,
            as_datetime(state.since),
            causes=("supply",) if state.origin == SUPPLY else (),
            message="What these valves shared is over" if over else message,
            check="" if over else FEED_CHECK if is_data else SHARED_CHECK,
            category="" if over else events.DATA_CATEGORY if is_data else events.PROCESS_CATEGORY,
            valves=tuple(names),
        )
