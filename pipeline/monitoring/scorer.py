"""The engine with what a live feed needs around it. Like the engine, it does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.alarms import events
from pipeline.alarms.annunciator import DATA, FAILURE, KINDS
from pipeline.alarms.events import Event
from pipeline.align.reorder import Reorder
from pipeline.align.routing import Readings
from pipeline.clock import MINUTE, as_datetime, as_time
from pipeline.compiled import Array, compiled, fields
from pipeline.engine.checkpoint import Checkpoints
from pipeline.engine.engine import Engine
from pipeline.engine.model import ValveModel
from pipeline.engine.scores import Scores
from pipeline.engine.summaries import Summaries
from pipeline.status import ALARM, BAD_DATA

PART = 50_000  # readings scored at a time, which bounds the memory that a burst takes
RECOVERY_PERIODS = 30  # within which, and five minutes, readings should be good after an outage
LATEST = fields(
    status=np.int8,
    time=int,  # of the newest sample
    heard=int,  # when a new reading last came, by the wall clock
    excused=int,  # a gap that began by this time has had its alarm, from the wall clock
    withheld=bool,  # the engine's standing data alarm is about such a gap
)


@dataclass
class Scored:
    events: list[Event] = field(default_factory=list)
    summaries: list[pa.Table] = field(default_factory=list)  # of the hours that have closed
    scores: list[pa.Table] = field(default_factory=list)


class Scorer:
    def __init__(
        self,
        models: Sequence[ValveModel],
        baselines: Sequence[int],
        allowance: int | None = None,
        scores: bool = False,
    ) -> None:
        self.engine = Engine(models)
        self.names = [model.valve for model in models]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.reorder = Reorder([model.layout for model in models], allowance)
        self.summaries = Summaries(self.engine)
        self.latest = np.zeros(len(models), LATEST)
        self.checkpoints = Checkpoints(
            self.engine, self.reorder, self.summaries, self.latest, baselines
        )
        self._scores = Scores(self.engine) if scores else None

    def score(self, ordered: Readings) -> Scored:
        """Score what has come out of `reorder`."""
        scored = Scored()
        together = _by_valve(ordered, self.reorder.valve_of, len(self.names))
        parts = (together.take(slice(n, n + PART)) for n in range(0, len(ordered.time), PART))
        for step in (step for part in parts for step in self.engine.process(part)):
            self.latest["status"][step.samples.valve] = step.status
            self.latest["time"][step.samples.valve] = step.samples.time
            scored.events += (event for event in step.events if not self._withholds(event))
            if len(closed := self.summaries.add(step)):
                scored.summaries.append(closed)
            if self._scores:
                scored.scores.append(self._scores.table(step))
        scored.events.sort(key=lambda event: event.time)
        return scored

    def excuse(self, valves: Array) -> None:
        """Note that the present silence of these valves has its alarm, and needs no second."""
        self.latest["excused"][valves] = self.reorder.valve_state["newest"][valves]

    def unrecovered(self) -> list[Event]:
        """Raise the withheld alarms of valves whose readings came back, but not good."""
        valves = np.flatnonzero(self.latest["withheld"])
        alarms = self.engine.annunciator.state[valves, DATA]
        patience = 5 * MINUTE + RECOVERY_PERIODS * self.reorder.valves["period"][valves]
        due = self.latest["time"][valves] > alarms["raised"] + patience
        self.latest["withheld"][valves[due]] = False
        return [
            Event(
                as_datetime(self.latest["time"][valve]),
                self.names[valve],
                events.alarm_id(self.names[valve], "data", alarm["raised"]),
                int(alarm["seq"]),
                "raised",
                "data",
                as_datetime(alarm["since"]),
                message="Readings are not yet good again after an outage",
                check=events.DATA_CHECK,
                category=events.DATA_CATEGORY,
            )
            for valve, alarm in zip(valves[due], alarms[due], strict=True)
        ]

    def stands(self, valve: int, kind: str) -> bool:
        return bool(self.engine.annunciator.state["standing"][valve, KINDS.index(kind)])

    def statuses(self, silent: Array) -> Array:
        unknown = silent | (self.latest["time"] == 0)
        # A sample that was in alarm says nothing once a new baseline has ended that alarm.
        unknown |= self.latest["status"] == ALARM
        failing = self.engine.annunciator.state["standing"][:, FAILURE]
        return np.where(failing, ALARM, np.where(unknown, BAD_DATA, self.latest["status"]))

    def _withholds(self, event: Event) -> bool:
        if event.kind != "data":
            return False
        latest = self.latest[self.numbers[event.valve or ""]]
        if event.event == "raised":
            latest["withheld"] = event.signal is None and as_time(event.since) <= latest["excused"]
        withheld = bool(latest["withheld"])
        latest["withheld"] &= event.event != "cleared"
        return withheld


@compiled
def _by_valve(readings: Readings, valve_of: Array, valves: int) -> Readings:
    """Bring each valve's readings together, so that its model is fetched from memory once."""
    place = np.zeros(valves + 1, np.int64)
    for channel in readings.channel:
        place[valve_of[channel] + 1] += 1
    place = np.cumsum(place)
    out = Readings(readings.channel.copy(), readings.time.copy(), readings.value.copy())
    for index, channel in enumerate(readings.channel):
        at = place[valve_of[channel]]
        out.channel[at], out.time[at] = channel, readings.time[index]
        out.value[at] = readings.value[index]
        place[valve_of[channel]] += 1
    return out
