"""Makes one process alarm of those that the valves of a cohort raise together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import DAY, HOUR, MINUTE, as_datetime, as_time
from pipeline.compiled import Array, fields
from pipeline.engine.alarms import events
from pipeline.engine.alarms.events import Event

GATHERING = MINUTE  # or two periods: in this time, one upset reaches all the valves that it will
# For so long after the first, another valve's upset is taken to be the same one.
IN_A_GROUP, AMONG_STRANGERS = DAY, HOUR
FEWEST_STRANGERS = 3  # and half of their cohort; two valves with no group may be upset by chance
ALSO_SEEN = "Its neighbours lean the same way"
SHARED_CHECK = "Check what these valves have in common: their pump, header or unit"

# Every valve that a shared alarm has named holds a copy of it, so that all state is a valve's own.
STATE = fields(
    noticed=int,  # its own upset, while that lasts
    alone=int,  # when it raised an alarm of its own, while that stands
    alarm="S16",
    began=int,
    since=int,
    seq=int,
    supply=bool,  # it began with a lost supply
)


class Sharing:
    def __init__(self, names: Sequence[str], cohort: Array, grouped: Array, periods: Array) -> None:
        self._names, self._cohort, self._grouped = names, cohort, grouped
        slowest = np.zeros(cohort.max() + 1, np.int64)
        np.maximum.at(slowest, cohort, periods)
        # Twice the gathering time, so that it does not matter which valve's readings come first.
        company = np.bincount(cohort)[cohort] >= np.where(grouped, 2, FEWEST_STRANGERS)
        self.waits = 2 * np.maximum(GATHERING, 2 * slowest[cohort]) * company
        self.state = np.zeros(len(names), STATE)

    def notice(self, valve: int, time: int) -> None:
        self.state["noticed"][valve] = time

    def raise_alarm(self, valve: int, own: Event, raised: int, witnessed: bool) -> Iterator[Event]:
        """`own` is its event, were it alone; `witnessed` says that its neighbours share it."""
        state, members = self.state, np.flatnonzero(self._cohort == self._cohort[valve])
        noticed = state["noticed"][valve]
        if state["alarm"][valve]:
            return
        together = IN_A_GROUP if self._grouped[valve] else AMONG_STRANGERS
        together = max(together, 2 * self.waits[valve])
        named = members[state["alarm"][members] != b""]
        named = named[self._grouped[valve] | (noticed - state["began"][named] <= together)]
        if len(named):
            for field in ("alarm", "began", "since", "seq", "supply"):
                state[field][valve] = state[field][named[0]]
            yield self._shared(valve, own, "updated")
            return

        others = state["noticed"][members]
        near = (others >= noticed - together) & (others <= noticed + self.waits[valve] // 2)
        upset = members[near & (others > 0) & (state["alarm"][members] == b"")]
        needed = 2 if self._grouped[valve] else max(FEWEST_STRANGERS, len(members) / 2)
        if len(upset) < needed and not witnessed:
            state["alone"][valve] = raised
            yield own
            return
        for other in upset[state["alone"][upset] > 0]:
            yield self._own_cleared(other, own, "Other valves share this upset, in one alarm")
        began = int(state["noticed"][upset].min())
        first = min(self._names[number] for number in upset)
        state["alarm"][upset] = events.alarm_id(first, "shared", began).encode()
        state["began"][upset], state["seq"][upset] = began, -1
        state["since"][upset] = min(as_time(own.since), began)
        state["supply"][upset] = own.causes == ("supply",)
        yield self._shared(valve, own, "raised")

    def clear_alarm(self, valve: int, own: Event) -> Iterator[Event]:
        state = self.state
        state["noticed"][valve] = 0
        if state["alone"][valve]:
            yield self._own_cleared(valve, own, own.message)
        elif state["alarm"][valve] and not state["noticed"][named := self._named(valve)].any():
            yield self._shared(valve, own, "cleared")
            state["alarm"][named] = b""

    def withdraw(self, valves: Array) -> None:
        """End the upsets of these valves, with no event."""
        self.state["noticed"][valves] = self.state["alone"][valves] = 0

    def lapses(self, alarm: str) -> bool:
        """Forget a shared alarm, and say so, if none of the valves here is upset by it."""
        named = self.state["alarm"] == alarm.encode()
        if over := not self.state["noticed"][named].any():
            self.state["alarm"][named] = b""
        return over

    def _named(self, valve: int) -> Array:
        return np.flatnonzero(self.state["alarm"] == self.state["alarm"][valve])

    def _own_cleared(self, valve: int, cause: Event, message: str) -> Event:
        name, raised = self._names[valve], int(self.state["alone"][valve])
        self.state["alone"][valve] = 0
        alarm = events.alarm_id(name, "process", raised)
        if name == cause.valve and cause.event == "cleared":
            return replace(cause, alarm=alarm, seq=1)
        return Event(
            cause.time, name, alarm, 1, "cleared", "process", as_datetime(raised), message=message
        )

    def _shared(self, valve: int, own: Event, word: str) -> Event:
        named = self._named(valve)
        self.state["seq"][named] += 1
        state, names = self.state[valve], sorted(self._names[number] for number in named)
        who = f"{len(names)} valves are upset together" if len(names) > 1 else ALSO_SEEN
        message = f"{who}, so the plant has moved. At {own.valve}: {own.message}"
        over = word == "cleared"
        return Event(
            own.time,
            None,
            state["alarm"].decode(),
            int(state["seq"]),
            word,
            "process",
            as_datetime(state["since"]),
            causes=("supply",) if state["supply"] else (),
            message="The upset that these valves shared is over" if over else message,
            check="" if over else SHARED_CHECK,
            category="" if over else own.category,
            valves=tuple(names),
        )
