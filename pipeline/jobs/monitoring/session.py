"""All that a monitor knows in memory: its valves' state, and what it has not yet saved."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.clock import as_datetime
from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.checkpoint import Checkpoint
from pipeline.engine.cohorts import members
from pipeline.engine.model import ValveModel
from pipeline.jobs.monitoring.in_use import Choice
from pipeline.jobs.monitoring.live_engine import LiveEngine, Scored
from pipeline.jobs.monitoring.silence import LEAST_SILENCE, LONE_SILENCE, Silence
from pipeline.jobs.monitoring.snapshot import Reached, ShardState, Snapshot, Unsaved, valve_of
from pipeline.method.signals.routing import Readings
from pipeline.store.alarms import ending
from pipeline.store.kept_readings import Kept
from pipeline.store.renames import NO_RENAMES, Renames

NOBODY = -1  # in place of the number of a valve's shard
# A block of whole cohorts is saved together, since a valve's readings change its neighbours' state.
BLOCK_COHORTS = 4
MOST_COPIED = 8  # blocks at a time, which bounds a save's memory and the pause in scoring
CHECKPOINT_VALVES = 200  # in one row of the store; a database makes copies of each row
FOREIGN = "valve belongs to another partition"
UNWATCHED = "valve is not watched by this monitor"
OLD = "no newer than what was scored before"
Standing = tuple[Event, list[str] | None]  # an alarm's last event and, for an outage, its valves


@dataclass(frozen=True)
class Settings:
    valves: Sequence[str] = ()  # names or patterns; none means all
    allowance: int | None = None
    silence: int | None = None
    scores: bool = False
    lags: bool = False  # the source may store one of a valve's tags well after the others
    once: bool = False  # the readings are a run of exports, and the wall clock says nothing


@dataclass
class Results:
    """What a session has produced since they were last taken."""

    events: list[Event] = field(default_factory=list)
    scores: list[pa.Table] = field(default_factory=list)
    rejects: Counter[str] = field(default_factory=Counter)  # readings that were not scored
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # some, by reason and tag
    unknown: Counter[str] = field(default_factory=Counter)  # rows, by valve or tag
    readings: int = 0  # of watched valves
    bad: int = 0  # readings of bad quality


@dataclass(frozen=True)
class Overview:
    statuses: dict[str, int]  # how many valves have each
    newest: int  # the time of the newest reading that was scored, or 0


@dataclass(frozen=True)
class Repaired:
    time: int  # of its newest sample
    failing: bool
    has_leeway: bool
    awaits: int | None  # the time of its repair, until its check begins


class Session:
    """Its valves are given by name. One is scored only once it has been put in a shard."""

    def __init__(
        self, in_use: Mapping[str, Choice], models: Iterable[ValveModel], settings: Settings
    ) -> None:
        baselines = [choice.origin for choice in in_use.values()]
        self._engine = LiveEngine(models, baselines, settings.allowance, settings.scores)
        if settings.lags:
            self._engine.expect_lags()
        self._once = settings.once
        self._names, self._number_of = self._engine.names, self._engine.numbers
        self.former_names = self._engine.former_names  # of the valves that have any
        self._limits = np.maximum(self._engine.silences, LEAST_SILENCE)
        self._limits[:] = settings.silence or self._limits
        lone = 0 if settings.silence else LONE_SILENCE
        self._silence = Silence(self._names, self._limits, lone)
        self._shards: list[str] = []
        self._shard_of = np.full(len(in_use), NOBODY)
        self._awaited = np.zeros(len(in_use), bool)  # in no shard yet, but to be missed if silent
        self._ids: dict[tuple[str | None, str], str] = {}  # of their standing alarms, by kind
        self._repaired = {
            number: one
            for number, one in enumerate(in_use.values())
            if one.leeway is not None or one.repaired_at
        }
        self._labels = {
            number: [tag.label for tag in self.model(number).layout.tags]
            for number in self._repaired
        }
        self._results = Results()
        self._block_of = self._engine.cohort // BLOCK_COHORTS
        self._blocks = members(self._block_of)
        self._changed = np.zeros(len(in_use), bool)  # since each valve's state was last saved
        self._saved_to = self.reached = Reached()
        self.unsaved = Unsaved()

    # Which valves it has

    @property
    def shards(self) -> Sequence[str]:
        return self._shards

    def assign(self, shard: str, valves: Iterable[str]) -> None:
        if shard not in self._shards:
            self._shards.append(shard)
        self._shard_of[self._numbers(valves)] = self._shards.index(shard)

    def release(self, valves: Iterable[str]) -> None:
        self._shard_of[self._numbers(valves)] = NOBODY

    def await_only(self, valves: Iterable[str]) -> None:
        """Miss these valves if they are silent, though no shard has them yet."""
        self._awaited[:] = False
        self._awaited[self._numbers(valves)] = True

    def unassigned(self, readings: Readings) -> list[str]:
        """Name the valves of these readings that are in no shard."""
        valves = self._engine.valve_of[(self._engine.count(readings) > 0) & self._engine.is_own]
        return [self._names[valve] for valve in np.unique(valves[self._shard_of[valves] == NOBODY])]

    # Scoring

    def route(self, tables: Iterable[pa.Table]) -> Readings:
        readings, unknown = self._engine.route(tables)
        self._results.unknown += unknown
        return readings

    def feed(
        self, readings: Readings, now: int, partition: str | None = None, backfill: bool = False
    ) -> None:
        """Score readings. Those from a `partition` count only for its own valves."""
        engine, counts = self._engine, self._engine.count(readings)
        shard = self._shard_of[engine.valve_of]
        ours = shard != NOBODY  # of the channels
        if partition:  # a witness may come by any
            ours &= (shard == self._shards.index(partition)) | ~engine.is_own
        self._changed[engine.valve_of[ours & (counts > 0)]] = True
        self._results.readings += int(counts @ (ours & engine.is_own))
        if counts @ ~ours:
            why_not = FOREIGN if partition else UNWATCHED
            readings = self._only(readings, ours[readings.channel], why_not)
        if self._once:
            readings = self._only(readings, engine.are_new(readings), OLD)
        if (self._once or backfill) and (readings.time[1:] < readings.time[:-1]).any():
            readings = readings.take(np.argsort(readings.time, kind="stable"))
        self._results.bad += int(engine.is_own[readings.channel[np.isnan(readings.value)]].sum())
        self._keep(engine.push(readings, now, backfill))

    def expect_changes_only(self) -> None:
        self._engine.expect_changes_only()

    def listened(self, elapsed: int, now: int, vouched: bool = False) -> None:
        """Do what the passing of time calls for. `vouched`: no readings means no change."""
        engine, silence, watched = self._engine, self._silence, self._watched()
        self._changed |= (heard := engine.newly_heard(now))
        heard |= vouched & engine.ever_heard() & ~silence.silent
        if events := silence.advance(heard | ~watched, watched, elapsed, now):
            self._excuse()
            self.unsaved.outages |= silence.members()
        self._announce(events + engine.unrecovered())
        self._keep(engine.flush_idle(silence.quiet))
        self._keep(engine.wait(elapsed))

    def finish(self) -> None:
        """Score what is held, as the feed has ended."""
        self._keep(self._engine.finish(goes_on=self._once))

    # Going on from an earlier run, or from other models

    def resume(self, saved: Checkpoint, valves: Iterable[str], now: int) -> None:
        """Take up those of these valves that the checkpoint of an earlier run has."""
        numbers = self._numbers(set(valves).intersection(saved["valves"].tolist()))
        self._engine.restore(saved, numbers)
        if not self._once:
            self._silence.backdate(numbers, self._engine.absence(numbers, now))

    def succeed(self, earlier: "Session", became: Renames = NO_RENAMES) -> None:
        """Go on from a session that had other models, and perhaps other names."""
        present = (became.get(name, name) or "" for name in earlier._names)
        numbers = np.array([self._number_of.get(name, NOBODY) for name in present])
        old = np.flatnonzero(numbers != NOBODY)
        new = numbers[old]
        self._engine.succeed(earlier._engine, new, old)
        self._silence.succeed(earlier._silence, new, old, became)
        self._shards, self.unsaved, self.reached = earlier._shards, earlier.unsaved, earlier.reached
        self._shard_of[new], self._awaited[new] = earlier._shard_of[old], earlier._awaited[old]
        self.report_for(earlier)

    def report_for(self, earlier: "Session") -> None:
        """Give out the results that nobody has taken from an earlier session."""
        self._results = earlier._results
        self._engine.lacking.said = earlier._engine.lacking.said

    def resume_outages(self, standing: Iterable[Standing], valves: Iterable[str]) -> None:
        """Take up the stored alarms about the silence of these valves."""
        concerned = set(valves)
        for event, silent in standing:
            if silent and not concerned.isdisjoint(silent):
                missed = self._numbers(silent)
                self._silence.resume(event, missed[self._watched()[missed]])
        self._excuse()  # an outage may have been saved before the state of its valves

    def clear_ended(
        self,
        standing: Iterable[Standing],
        valves: Iterable[str],
        why: Callable[[Event], str],
        now: int,
    ) -> None:
        """Clear the stored alarms that the state of these valves no longer has."""
        concerned: dict[str | None, int] = {name: self._number_of[name] for name in valves}
        for event, silent in standing:
            if not concerned.keys().isdisjoint(event.valves):
                self._clear_shared(event, why(event))
            valve = concerned.get(event.valve)
            if silent is not None or valve is None:
                continue
            if not self._engine.stands(valve, event.kind):
                time = as_datetime(self._engine.clocks()[valve] or now)
                self._announce([ending(event, time, why(event))])
            elif event.valve in self.former_names:
                self._ids[event.valve, event.kind] = event.alarm

    # What it gives out

    def assigned(self) -> list[str]:
        return [self._names[valve] for valve in np.flatnonzero(self._shard_of != NOBODY)]

    def model(self, valve: int) -> ValveModel:
        """Give one that is not whole, and so cannot predict."""
        model: ValveModel = self._engine.models[valve]
        return model

    def tags(self) -> set[str]:
        return self._engine.tags.wanted()

    def progress(self) -> list[dict[str, int]]:
        return self._engine.progress()

    def holes(self) -> dict[str, list[tuple[int, int]]]:
        return self._engine.holes()

    def repaired(self) -> dict[str, Repaired]:
        """Give those of its valves whose repairs are being followed."""
        times, stands = self._engine.sample_times(), self._engine.stands
        return {
            self._names[valve]: Repaired(
                int(times[valve]),
                stands(valve, "failure"),
                bool(one.leeway),
                one.repaired_at,
            )
            for valve, one in self._repaired.items()
            if self._shard_of[valve] != NOBODY
        }

    def take_results(self) -> Results:
        results, self._results = self._results, Results()
        return results

    def overview(self) -> Overview:
        statuses = self._statuses()[self._shard_of != NOBODY]
        counts = np.bincount(statuses, minlength=len(status.NAMES)).tolist()
        newest = int(self._engine.clocks().max())
        return Overview(dict(zip(status.NAMES, counts, strict=True)), newest)

    # Saving

    def has_changed(self) -> bool:
        return bool(self._changed.any() or self.unsaved.events or self.reached != self._saved_to)

    def take_snapshot(self, open_hours: bool = False) -> Snapshot:
        """Give every valve's state, which is read as it is written: nothing may be scored until
        then. With `open_hours`, those summaries are handed over too."""
        self._hand_over(open_hours)
        return replace(self._snapshot(np.arange(len(self._blocks)), self.reached), whole=True)

    def take_changes(self, open_hours: bool = False, urgent: bool = False) -> Iterator[Snapshot]:
        """Copy the state that has changed or, if `urgent`, only that behind the unsaved events.

        Scoring may go on between one snapshot and the next.
        """
        self._hand_over(open_hours)
        alarmed = self._block_of[self._numbers(filter(None, map(valve_of, self.unsaved.events)))]
        changed = np.union1d(alarmed, self._block_of[self._changed])
        due = np.unique(alarmed) if urgent else changed
        reached = self.reached if len(due) == len(changed) else self._saved_to
        *earlier, last = np.split(due, range(MOST_COPIED, len(due), MOST_COPIED))
        for blocks in earlier:
            yield self._snapshot(blocks).copied()
        yield self._snapshot(last, reached).copied()

    def _hand_over(self, open_hours: bool) -> None:
        if open_hours:
            self.unsaved.summaries.append(self._engine.open_hours())
            self.unsaved.counts += self._engine.open_counts()

    def _snapshot(self, blocks: Array, reached: Reached | None = None) -> Snapshot:
        """The last of a save has the position `reached`, and every valve's status."""
        saved = np.isin(self._block_of, blocks)
        self._changed &= ~saved
        self._saved_to, numbers = reached or self._saved_to, self._number_of
        unsaved, self.unsaved = self.unsaved.split(
            lambda valve: valve not in numbers or bool(saved[numbers[valve]])
        )
        states = {}
        for number, shard in enumerate(self._shards):
            ours = self._shard_of == number
            own = (self._blocks[block][ours[self._blocks[block]]] for block in blocks)
            size = CHECKPOINT_VALVES
            rows = [some[n : n + size] for some in own for n in range(0, len(some), size)]
            statuses = self._named_statuses(np.flatnonzero(ours)) if reached else None
            parts = [int(valves[0]) for valves in rows]
            states[shard] = ShardState(statuses, parts, map(self._engine.save, rows))
        present = as_datetime(self._engine.sample_times().max())
        return Snapshot(states, unsaved, present, self._saved_to)

    def _named_statuses(self, valves: Array) -> list[tuple[str, str, int | None]]:
        columns = valves, self._statuses()[valves], self._engine.sample_times()[valves]
        return [
            (self._names[valve], status.NAMES[code], time or None)
            for valve, code, time in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _excuse(self) -> None:
        self._engine.excuse(silent := self._silence.reported())
        self._changed[silent] = True

    def _statuses(self) -> Array:
        """A status that an earlier run saved says nothing about the present."""
        if self._once:  # whose present is the end of the data
            clocks = self._engine.clocks()
            stale = clocks < clocks.max() - np.maximum(self._limits, LONE_SILENCE)
        else:
            stale = ~self._engine.ever_heard()
        return self._engine.statuses(self._silence.silent | stale)

    def _numbers(self, names: Iterable[str]) -> Array:
        known = self._number_of
        return np.array(sorted(known[name] for name in names if name in known), np.int64)

    def _watched(self) -> Array:
        watched: Array = (self._shard_of != NOBODY) | self._awaited
        return watched

    def _clear_shared(self, last: Event, why: str) -> None:
        valves = self._numbers(last.valves)
        if (self._shard_of[valves] != NOBODY).all() and self._engine.lapses(last.alarm):
            time = as_datetime(self._engine.clocks()[valves].max())
            self._announce([ending(last, time, why)])

    def _only(self, readings: Readings, kept: Array, why_not: str) -> Readings:
        if kept.all():
            return readings
        if count := int((~kept & self._engine.is_own[readings.channel]).sum()):
            self._results.rejects[why_not] += count
        return readings.take(kept)

    def _keep(self, scored: Scored) -> None:
        self._results.scores += scored.scores
        self._results.dropped.update(scored.dropped)
        for (reason, _), count in scored.dropped.items():
            self._results.rejects[reason] += count
        self.unsaved.summaries += scored.summaries
        self.unsaved.counts += scored.counts
        self.unsaved.condition += scored.condition
        self._changed[self._engine.valve_of[self._engine.count(scored.readings) > 0]] = True
        for valve, labels in self._labels.items():
            if len((own := self._engine.readings_of(valve, scored.readings)).time):
                self.unsaved.kept.append(Kept(self._names[valve], labels, own))
        self._announce(list(map(self._with_its_id, scored.events)))

    def _with_its_id(self, event: Event) -> Event:
        """The engine names an alarm after its valve, but a rename must not change the id."""
        key = event.valve, event.kind
        if event.event == "raised" or key not in self._ids:
            return event
        return replace(
            event, alarm=self._ids.pop(key) if event.event == "cleared" else self._ids[key]
        )

    def _announce(self, events: list[Event]) -> None:
        self._results.events += events
        self.unsaved.events += events
