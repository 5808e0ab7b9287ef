"""The engine with what a live feed needs around it. Like the engine, it does no I/O."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

# Arrow would import it amid a fleet's short-lived objects, whose memory its own would then pin.
import pandas  # noqa: F401
import pyarrow as pa

from pipeline.clock import MINUTE, as_datetime, as_time
from pipeline.compiled import Array, Small, Struct
from pipeline.engine.alarms import events
from pipeline.engine.alarms.events import Event
from pipeline.engine.checkpoint import Checkpoint, Checkpoints
from pipeline.engine.duty import Duty, Gauge
from pipeline.engine.engine import Engine, Step
from pipeline.engine.lacking import Lacking
from pipeline.engine.model import ValveModel
from pipeline.engine.outline import Parts
from pipeline.engine.scores import Scores
from pipeline.engine.summaries import Summaries
from pipeline.jobs.monitoring.cohort_order import CohortOrder
from pipeline.jobs.monitoring.packed import PackedModels, TagNames
from pipeline.method.condition.record import ConditionRow
from pipeline.method.signals.ahead import ahead
from pipeline.method.signals.grid import SPARSEST
from pipeline.method.signals.routing import NO_READINGS, Readings
from pipeline.status import ALARM, BAD_DATA

PART = 50_000  # readings scored at a time, which bounds the memory that a burst takes
REMEMBERED = 500  # valves whose models stay unpacked, at about 50 kB each
MOVED = 2000  # valves whose state is copied at a time, from one engine to the next
RECOVERY_PERIODS = 30  # within which, and five minutes, readings should be good after an outage
LONG_ABSENCE = 4 * MINUTE  # of the monitor, after which the engine would report every valve's gap


class Latest(Struct):
    status: Small
    time: int  # of the newest sample
    heard: int  # when a new reading last came, by the wall clock
    withheld: bool  # the engine's standing data alarm is about such a gap


@dataclass
class Scored:
    readings: Readings
    events: list[Event] = field(default_factory=list)
    summaries: list[pa.Table] = field(default_factory=list)  # of the hours that have closed
    counts: list[tuple[str, Array]] = field(default_factory=list)  # of the same, by valve
    condition: list[ConditionRow] = field(default_factory=list)  # of the days that have ended
    scores: list[pa.Table] = field(default_factory=list)
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by reason and tag


class LiveEngine:
    """Its valves are given by number, in the order of their models."""

    def __init__(
        self,
        models: Iterable[ValveModel],
        baselines: Sequence[int],
        allowance: int | None = None,
        scores: bool = False,
    ) -> None:
        self.models = PackedModels()
        parts = [Parts.of(self.models.keep(model)) for model in models]
        self._engine = Engine(self.models, remembered=REMEMBERED, parts=parts)
        del parts
        layouts = self._engine.layouts
        self.names = [layout.valve for layout in layouts]
        self.former_names = {one.valve: one.former_names for one in layouts if one.former_names}
        self.tags = TagNames(layouts)
        self._reorder = CohortOrder(layouts, self._engine.cohort, allowance)
        # Of each channel: its valve, and whether it is that valve's own and no witness.
        self.valve_of, self.is_own = self._reorder.valve_of, self._reorder.is_own
        self._summaries = Summaries(self._engine)
        self._duty = Duty(list(map(Gauge.of, layouts)))
        self._latest = Latest.zeros(len(layouts))
        self._checkpoints = Checkpoints(
            self._engine, self._reorder, self._summaries, np.asarray(self._latest), baselines
        )
        self._scores = Scores(self._engine) if scores else None
        self._taken = np.zeros(len(layouts), np.int64)  # readings, when `newly_heard` last looked
        self.lacking = Lacking(self._engine)
        self.cohort = self._engine.cohort
        self.silences = self._engine.grid.valves["silence"]
        self._engine.shed()
        del layouts
        self.numbers = {name: number for number, name in enumerate(self.names)}

    def route(self, tables: Iterable[pa.Table]) -> tuple[Readings, Counter[str]]:
        """Give the readings of its valves, and count the other rows by valve or tag."""
        router = self._engine.router
        # Routing costs by the table and the valve, so alike tables go as one.
        alike = itertools.groupby(tables, lambda table: table.schema)
        readings = Readings.join(router.route(pa.concat_tables(some)) for _, some in alike)
        unknown = router.unknown.copy()
        router.unknown.clear()
        return readings, unknown

    def count(self, readings: Readings) -> Array:
        """Count the readings of each channel."""
        return np.bincount(readings.channel, minlength=len(self.valve_of))

    def readings_of(self, valve: int, readings: Readings) -> Readings:
        """Give one valve's part, with its tags numbered from 0."""
        own = readings.take(self.valve_of[readings.channel] == valve)
        return own._replace(channel=own.channel - self._engine.grid.first_tag[valve])

    def push(self, readings: Readings, now: int, backfill: bool = False) -> Scored:
        """Take readings in any order, and score those that need wait no longer."""
        return self._score(self._reorder.push(readings, now, backfill))

    def are_new(self, readings: Readings) -> Array:
        """Mark the readings that are later than their tag's last to be scored."""
        new: Array = readings.time > self._reorder.tag_state["last"][readings.channel]
        return new

    def progress(self) -> list[dict[str, int]]:
        """Give for each valve the time of each tag's last reading that was scored, or 0.

        A witness gives 0, since it is wanted from wherever its valve is.
        """
        times = (self._reorder.tag_state["last"] * self.is_own).tolist()
        tags = zip(self.tags.each(), times, strict=True)
        return [
            {name: time for names, time in itertools.islice(tags, count) for name in names}
            for count in np.diff(self._engine.grid.first_tag).tolist()
        ]

    def holes(self) -> dict[str, list[tuple[int, int]]]:
        """Give the times between which tags have had no reading."""
        channels = np.flatnonzero(self._reorder.tag_state["hole_before"].any(axis=1)).tolist()
        return {
            name: holes
            for channel in channels
            if (holes := self._reorder.holes(channel))
            for name in self.tags.of(channel)
        }

    def expect_lags(self) -> None:
        self._reorder.expect_lags()

    def expect_changes_only(self) -> None:
        """Hold quiet tags at once: values that a source restates would hide the signs of it."""
        self._engine.grid.valve_state["sparse"] = SPARSEST

    def flush_idle(self, quiet: Array) -> Scored:
        """What has not come within the allowance, by the wall clock, is late too."""
        idle = (self._reorder.queues["held"] > 0) & (quiet >= self._reorder.valves["allowance"])
        if not idle.any():
            return self._score(NO_READINGS)
        return self._score(self._reorder.flush(np.flatnonzero(idle), quiet[idle]))

    def wait(self, elapsed: int) -> Scored:
        """Let time pass, and score what has waited too long for other valves."""
        return self._score(self._reorder.wait(elapsed))

    def finish(self, goes_on: bool = False) -> Scored:
        """If the feed `goes_on` in a later run, what that run may yet settle stays held."""
        due = self._reorder.flush(np.arange(len(self.names)), ended=not goes_on)
        return self._score(Readings.join([due, self._reorder.overtake()]))

    def newly_heard(self, now: int) -> Array:
        """Say which valves have had a new reading since the last call."""
        heard: Array = self._reorder.queues["taken"] != self._taken
        self._taken[:] = self._reorder.queues["taken"]
        self._latest["heard"][heard] = now
        return heard

    def ever_heard(self) -> Array:
        """Say which valves have had a new reading in this run."""
        heard: Array = self._reorder.queues["taken"] > 0
        return heard

    def clocks(self) -> Array:
        """Give the time of each valve's newest reading that was scored, or 0."""
        return self._reorder.valve_state["released"]

    def sample_times(self) -> Array:
        return self._latest["time"]

    def open_hours(self) -> pa.Table:
        return self._summaries.unfinished()

    def open_counts(self) -> list[tuple[str, Array]]:
        return self._named(self._duty.take())

    def _named(self, counts: Array) -> list[tuple[str, Array]]:
        return [(self.names[one["valve"]], one) for one in counts]

    def save(self, valves: Array) -> Checkpoint:
        return self._checkpoints.save(valves)

    def restore(self, saved: Checkpoint, valves: Array) -> None:
        self._checkpoints.restore(saved, valves)

    def succeed(self, earlier: "LiveEngine", new: Array, old: Array) -> None:
        """Go on from another, in which the valves `new` had the numbers `old`."""
        names = np.array(self.names)
        for some in (slice(first, first + MOVED) for first in range(0, len(new), MOVED)):
            self.restore(earlier.save(old[some]) | {"valves": names[new[some]]}, new[some])
        self._duty.succeed(earlier._duty, new, old)
        self._reorder.queues["taken"][new] = earlier._reorder.queues["taken"][old]
        self._taken[new] = earlier._taken[old]

    def absence(self, valves: Array, now: int) -> Array:
        """Say how long restored valves have gone unheard, where that is an outage like any other.

        It is none if it was short, or if their feed did not run in real time.
        """
        heard = self._latest["heard"][valves]
        lag = abs(heard - self._reorder.valve_state["newest"][valves])
        live = (heard > 0) & (lag < 10 * MINUTE + self._reorder.valves["leap"][valves])
        return np.where(live & (now - heard > LONG_ABSENCE), now - heard, 0)

    def excuse(self, valves: Array) -> None:
        """Note that the present silence of these valves has its alarm, and needs no second."""
        self._engine.alarms.state["excused"][valves] = self._reorder.valve_state["newest"][valves]

    def unrecovered(self) -> list[Event]:
        """Raise the withheld alarms of valves whose readings came back, but not good."""
        valves = np.flatnonzero(self._latest["withheld"])
        raised = self._engine.alarms.data.state["alone"][valves]
        since = self._engine.judge.valves["blindness"]["since"][valves]
        patience = 5 * MINUTE + RECOVERY_PERIODS * self._reorder.valves["period"][valves]
        due = self._latest["time"][valves] > raised + patience
        self._latest["withheld"][valves[due]] = False
        return [
            Event(
                as_datetime(self._latest["time"][valve]),
                self.names[valve],
                events.alarm_id(self.names[valve], "data", time),
                0,
                "raised",
                "data",
                as_datetime(began),
                message="Readings are not yet good again after an outage",
                check=events.DATA_CHECK,
                category=events.DATA_CATEGORY,
            )
            for valve, time, began in zip(valves[due], raised[due], since[due], strict=True)
        ]

    def stands(self, valve: int, kind: str) -> bool:
        return self._engine.alarms.stands(valve, kind)

    def lapses(self, shared_alarm: str) -> bool:
        alarms = self._engine.alarms
        return alarms.process.lapses(shared_alarm) and alarms.data.lapses(shared_alarm)

    def statuses(self, unheard: Array) -> Array:
        unknown = unheard | (self._latest["time"] == 0)
        # A sample that was in alarm says nothing once a new baseline has ended that alarm.
        unknown |= self._latest["status"] == ALARM
        alarmed = self._engine.judge.valves["alarmed"]
        return np.where(alarmed, ALARM, np.where(unknown, BAD_DATA, self._latest["status"]))

    def _score(self, ordered: Readings) -> Scored:
        scored = Scored(ordered)
        for reason, channel, count in self._reorder.take_dropped():
            scored.dropped[reason, self.tags.of(channel)[0]] += count
        if not len(ordered.time):
            return scored
        own = ordered if self.is_own.all() else ordered.take(self.is_own[ordered.channel])
        scored.counts = self._named(self._duty.add(own))
        for step in self._steps(ordered):
            self._latest["status"][step.samples.valve] = step.status
            self._latest["time"][step.samples.valve] = step.samples.time
            scored.events += (event for event in step.events if not self._withholds(event))
            scored.condition += step.condition
            if len(closed := self._summaries.add(step)):
                scored.summaries.append(closed)
            if self._scores:
                scored.scores.append(self._scores.table(step))
        self.lacking.look()
        scored.events.sort(key=lambda event: event.time)
        return scored

    def _steps(self, ordered: Readings) -> Iterator[Step]:
        """Of a large batch, another core predicts the next part while this one judges."""
        engine, starts = self._engine, range(0, len(ordered.time), PART)
        samples = (one for n in starts for one in engine.sample(ordered.take(slice(n, n + PART))))
        predicted = itertools.starmap(engine.predict, samples)
        with ahead(predicted) if len(starts) > 1 else nullcontext(predicted) as parts:
            yield from itertools.starmap(engine.decide, parts)

    def _withholds(self, event: Event) -> bool:
        if event.kind != "data" or not event.valve:
            return False
        number = self.numbers[event.valve]
        latest, excused = self._latest[number], self._engine.alarms.state[number].excused
        if event.event == "raised":
            latest.withheld = event.signal is None and as_time(event.since) <= excused
        withheld = bool(latest.withheld)
        latest.withheld &= event.event != "cleared"
        return withheld
