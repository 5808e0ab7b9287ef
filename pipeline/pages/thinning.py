"""Thins a run of any length to a fixed number of stretches for each trace, peaks included.

A valve has a trace for each of its relations, and then one for each tag of its loop. Stretches
start one sample long, and double whenever a valve's room is full. Every sample is kept around the
latest alarms and at the end of the run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.compiled import Array, Struct, compiled, offsets
from pipeline.compiled import Rows as Structs
from pipeline.engine.engine import Engine, Step
from pipeline.engine.model import ValveModel
from pipeline.engine.summaries import COUNTS, LOOP_ROLES
from pipeline.method.judge.valve import Verdict
from pipeline.method.models.predictor import Predictions
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.layout import ABSENT
from pipeline.status import ALARM

FLEET_ROOM = 900_000  # stretches, shared among all traces
LEAST_ROOM, MOST_ROOM = 32, 4096
CLOSE_UPS = 6  # for each valve

# The columns of a stretch, grouped by how two stretches are joined.
MEANS = ("measured", "expected", "low", "high", "opening", "squares")
COLUMNS = (
    "start",
    "least",
    "end",
    "most",
    "score",
    "compared",
    "read",
    "readings",
    *MEANS,
    *COUNTS,
)
START, LEAST, END, MOST, SCORE, COMPARED, READ, READINGS = range(8)
MEASURED, EXPECTED, LOW, HIGH, OPENING, SQUARES, FIRST_COUNT = range(8, 15)
CALM, UPSET, FAILING = range(3)  # a valve's level of alarm; each rise starts a close-up


class _State(Struct):
    width: int
    used: int
    samples: int
    level: int
    raised: int
    awaited: int
    worst: int


Rows = dict[str, Array]  # of one trace in order of time, with the columns of a summary


@dataclass(frozen=True)
class Thinned:
    """What is kept of one valve. Each list follows its traces."""

    model: ValveModel
    whole: list[Rows]
    latest: list[Rows]
    close_ups: dict[int, list[Rows]]  # by the time of the sample that raised an alarm


class _CloseUp(NamedTuple):
    level: int
    raised: int
    sums: Array


def loop_slots(model: ValveModel) -> dict[str, int]:
    """Find the tags of a valve's loop. Its position stands in for a command that it lacks."""
    slots = {role: model.layout.slot(role) for role in LOOP_ROLES}
    slots["command"] = model.layout.slot("command", "position")
    return {role: slot for role, slot in slots.items() if slot != ABSENT}


def traced_slots(model: ValveModel) -> list[int]:
    return [*(watch.relation.target for watch in model.watches), *loop_slots(model).values()]


def loop_rows(model: ValveModel, stored: Sequence[Rows]) -> list[Rows]:
    """Take the traces of the loop out of the stored summaries of a valve's relations."""
    rows = {name: np.concatenate([one[name] for one in stored]) for name in stored[0]}
    traces = []
    for role in loop_slots(model):
        read = np.flatnonzero(np.isfinite(rows[role]))
        kept = read[np.unique(rows["start"][read], return_index=True)[1]]
        trace = {"start": rows["start"], "end": rows["end"], "measured": rows[role]}
        trace |= {end: rows.get(f"{role}_{end}", rows[role]) for end in ("least", "most")}
        traces.append({name: column[kept] for name, column in trace.items()})
    return traces


def room_for(fleet: Sequence[ValveModel]) -> int:
    traces = sum(len(traced_slots(model)) for model in fleet)
    return min(max(FLEET_ROOM // traces, LEAST_ROOM), MOST_ROOM)


class Thinner:
    """What it keeps of a valve depends on that valve's samples and on `room`, and nothing else."""

    def __init__(self, engine: Engine, room: int) -> None:
        slots = [traced_slots(model) for model in engine.models]
        self._models, self._first = engine.models, offsets(map(len, slots))
        self._slots = np.concatenate(slots)
        self._relations = np.array([len(model.watches) for model in engine.models])
        self._state = _State.zeros(len(engine.models))
        self._state["width"] = [model.layout.period for model in engine.models]
        self._stretches = np.zeros((self._first[-1], room, len(COLUMNS)))
        self._recent = np.zeros((self._first[-1], room // 2, len(COLUMNS)))  # a ring of samples
        self._close_ups = [list[_CloseUp]() for _ in engine.models]

    def add(self, step: Step) -> None:
        kept = self._first, self._relations, self._slots, self._state, self._stretches, self._recent
        scores = step.samples, step.status, step.failing, step.predictions, step.verdicts
        index = -1
        while (index := _add(*kept, *scores, index + 1)) < len(step.status):
            valve = step.samples.valve[index]
            state, close_ups = self._state[valve], self._close_ups[valve]
            close_ups.append(_CloseUp(state.worst, int(state.raised), self._latest(valve)))
            close_ups.sort(key=lambda one: (one.level, one.raised))  # no upset displaces a failure
            del close_ups[:-CLOSE_UPS]

    def __iter__(self) -> Iterator[Thinned]:
        return map(self._thinned, range(len(self._models)))

    def _thinned(self, valve: int) -> Thinned:
        model, state, latest = self._models[valve], self._state[valve], self._latest(valve)
        whole = self._stretches[self._first[valve] : self._first[valve + 1], : state.used]
        close_ups = {one.raised: one.sums for one in self._close_ups[valve]}
        if state.awaited:
            close_ups[int(state.raised)] = latest
        return Thinned(
            model,
            list(map(_rows, whole)),
            list(map(_rows, latest)),
            {raised: list(map(_rows, sums)) for raised, sums in sorted(close_ups.items())},
        )

    def _latest(self, valve: int) -> Array:
        samples, length = self._state[valve].samples, self._recent.shape[1]
        order = np.arange(max(samples - length, 0), samples) % length
        return self._recent[self._first[valve] : self._first[valve + 1], order]


def _rows(sums: Array) -> Rows:
    rows = dict(zip(COLUMNS, sums.T, strict=True))
    compared = np.where(rows["compared"] > 0, rows["compared"], np.nan)
    rows |= {name: rows[name] / compared for name in MEANS}
    read = np.where(rows["read"] > 0, rows["read"], np.nan)
    rows |= {name: np.where(read > 0, rows[name], np.nan) for name in ("least", "most")}
    rows["score"] = rows["score"] + 0 * compared
    variance = rows.pop("squares") - (rows["measured"] - rows["expected"]) ** 2
    rows["measured"] = np.where(compared > 0, rows["measured"], rows.pop("readings") / read)
    return rows | {"spread": np.sqrt(np.maximum(variance, 0))}


@compiled
def _add(
    first_trace: Array,
    relations: Array,
    slots: Array,
    states: Structs[_State],
    stretches: Array,
    recent: Array,
    samples: Samples,
    statuses: Array,
    failing: Array,
    predictions: Predictions,
    verdicts: Structs[Verdict],
    start: int,
) -> int:
    """Take samples from `start` on. Stop at one that completes a close-up, and return its index."""
    one = np.empty(stretches.shape[2])  # a sample, as a stretch of its own
    for index in range(start, len(statuses)):
        valve, time = samples.valve[index], samples.time[index]
        state, first, stop = states[valve], first_trace[valve], first_trace[valve + 1]
        while True:
            previous = int(stretches[first, state.used - 1, START])
            opens = state.used == 0 or time // state.width != previous // state.width
            if not opens or state.used < stretches.shape[1]:
                break
            state.width *= 2
            state.used = _widen(stretches[first:stop], state.width)
        state.used += opens
        slot = state.samples % recent.shape[1]

        for trace in range(first, stop):
            for column in range(len(one)):
                one[column] = 0.0
            one[START], one[END], one[LEAST], one[MOST] = time, time, np.inf, -np.inf
            one[FIRST_COUNT + statuses[index]] = 1.0
            reading = samples.values[samples.cell[index] + slots[trace]]
            if np.isfinite(reading):
                one[READ] = 1.0
                one[LEAST] = one[MOST] = one[READINGS] = reading
            place = predictions.first[index] + trace - first
            if trace - first < relations[valve] and not np.isnan(verdicts[place].score):
                row, verdict = predictions.rows[place], verdicts[place]
                one[COMPARED], one[SCORE], one[OPENING] = 1.0, verdict.score, row.opening
                one[MEASURED] = row.measured
                one[EXPECTED], one[LOW] = verdict.expected, verdict.low
                one[HIGH], one[SQUARES] = verdict.high, (one[MEASURED] - one[EXPECTED]) ** 2
            _join(stretches, trace, state.used - 1, one, opens)
            _join(recent, trace, slot, one, True)
        state.samples += 1

        level = FAILING if failing[index] else UPSET if statuses[index] == ALARM else CALM
        raised, state.level = level > state.level, level
        if state.awaited:
            state.worst = max(state.worst, level)
            state.awaited -= 1
            if state.awaited == 0:
                return index
        elif raised:
            state.raised, state.awaited, state.worst = time, recent.shape[1] // 2, level
    return len(statuses)


@compiled
def _widen(stretches: Array, width: int) -> int:
    """Join the neighbours that start within the same `width`, and return how many are left."""
    used, previous = 0, 0
    for index in range(stretches.shape[1]):
        number = int(stretches[0, index, START]) // width
        opens = index == 0 or number != previous
        used, previous = used + opens, number
        for trace in range(len(stretches)):
            _join(stretches, trace, used - 1, stretches[trace, index], opens)
    return used


@compiled
def _join(kept: Array, trace: int, at: int, more: Array, afresh: bool) -> None:
    for column in range(len(more)):
        if afresh:
            kept[trace, at, column] = more[column]
        elif column < END:
            kept[trace, at, column] = min(kept[trace, at, column], more[column])
        elif column < COMPARED:
            kept[trace, at, column] = max(kept[trace, at, column], more[column])
        else:
            kept[trace, at, column] += more[column]
