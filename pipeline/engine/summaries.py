"""Condenses scores into a row for each relation and stretch of time, peaks included."""

from typing import Annotated

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.clock import HOUR
from pipeline.compiled import Array, Rows, Struct, inlined, kernel
from pipeline.engine.engine import Engine, Step
from pipeline.method.judge.valve import Verdict
from pipeline.method.models.predictor import Predictions
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.layout import ABSENT

MEANS = ("measured", "expected", "low", "high", "opening")
COUNTS = tuple(name.replace("-", "_") for name in status.NAMES)
LOOP_ROLES = ("command", "pv", "setpoint")  # the trend that a control engineer asks for first
LOOP = ("command", "command_least", "command_most", "pv", "pv_least", "pv_most", "setpoint")
PART = 10_000  # relations that are made into a table at a time, which takes several copies


class Stretch(Struct):
    relation: int
    start: int
    end: int  # the last sample
    samples: int
    counts: Annotated[Array, int, len(COUNTS)]  # of the valve's status
    upset: int  # of those in alarm, the samples in a process alarm alone
    compared: int  # the samples behind the means, the squares and the score
    measured: float
    expected: float
    low: float
    high: float
    opening: float
    squares: float
    score: float
    # Every reading, judged or not: of the target, and on a valve's first relation of its loop.
    read: int
    readings: float
    least: float
    most: float
    loop_read: Annotated[Array, int, len(LOOP_ROLES)]
    loop_readings: Annotated[Array, float, len(LOOP_ROLES)]
    loop_least: Annotated[Array, float, len(LOOP_ROLES)]
    loop_most: Annotated[Array, float, len(LOOP_ROLES)]


class Summaries:
    def __init__(self, engine: Engine, width: int | Array = HOUR) -> None:
        """`width` is the length of a stretch: one for all, or one for each valve."""
        self.state = Stretch.zeros(engine.first_relation[-1])  # the stretches still open
        self._widths = np.full(len(engine.models), width)
        self._first_relation = engine.first_relation
        roles = [(role, "position") if role == "command" else (role,) for role in LOOP_ROLES]
        self._loops = np.array([[one.slot(*some) for some in roles] for one in engine.layouts])
        self._second = engine.second_relations()
        self._names = engine.relation_names()
        self._none = self._table(self.state[:0])

    def add(self, step: Step) -> pa.Table:
        """Return the stretches that this step has closed."""
        closed = Stretch.empty(len(step.verdicts))
        scores = step.samples, step.status, step.failing, step.predictions, step.verdicts
        count = _add(self._first_relation, self._loops, self._widths, self.state, *scores, closed)
        return self._table(closed[:count]) if count else self._none

    def unfinished(self) -> pa.Table:
        parts = (self.state[first : first + PART] for first in range(0, len(self.state), PART))
        return pa.concat_tables(self._table(some[some["samples"] > 0]) for some in parts)

    def _table(self, sums: Rows[Stretch]) -> pa.Table:
        # A second relation that did not speak has nothing to add to the first one's row.
        sums = sums[(sums["compared"] > 0) | ~self._second[sums["relation"]]]
        judged = sums["compared"] > 0
        count = np.where(judged, sums["compared"], np.nan)
        numbers = {name: sums[name] / count for name in MEANS}
        residual = numbers["measured"] - numbers["expected"]
        numbers["spread"] = np.sqrt(np.maximum(sums["squares"] / count - residual**2, 0))
        numbers |= {name: sums[name] for name in ("least", "most")}
        numbers["score"] = np.where(judged, sums["score"], np.nan)
        readings = sums["readings"] / np.where(sums["read"], sums["read"], np.nan)
        numbers["measured"] = np.where(judged, numbers["measured"], readings)
        numbers |= _loop_columns(sums)
        names = self._names.take(sums["relation"])
        return pa.table(
            {
                "valve": names["valve"],
                "signal": names["signal"],
                **{n: pa.array(sums[n], pa.timestamp("us", "UTC")) for n in ("start", "end")},
                **{name: sums["counts"][:, code] for code, name in enumerate(COUNTS)},
                **{name: sums[name] for name in ("upset", "compared")},
                **{n: pa.array(v, mask=~np.isfinite(v)) for n, v in numbers.items()},
            }
        )


def _loop_columns(sums: Rows[Stretch]) -> dict[str, Array]:
    read = np.where(sums["loop_read"], sums["loop_read"], np.nan)
    parts = {
        "": sums["loop_readings"] / read,
        "_least": sums["loop_least"] + 0 * read,
        "_most": sums["loop_most"] + 0 * read,
    }
    found = {
        role + part: values[:, at]
        for part, values in parts.items()
        for at, role in enumerate(LOOP_ROLES)
    }
    return {name: found[name] for name in LOOP}


@kernel
def _add(
    first_relation: Array,
    loops: Array,
    widths: Array,
    state: Rows[Stretch],
    samples: Samples,
    statuses: Array,
    failing: Array,
    predictions: Predictions,
    verdicts: Rows[Verdict],
    closed: Rows[Stretch],
) -> int:
    count = 0
    for index in range(len(samples.time)):
        valve, time = samples.valve[index], samples.time[index]
        for relation in range(first_relation[valve], first_relation[valve + 1]):
            sums = state[relation]
            if sums.samples == 0 or time >= sums.start + widths[valve]:
                if sums.samples:
                    closed[count] = sums
                    count += 1
                _empty(sums, relation, time - time % widths[valve])
            sums.end, sums.samples = time, sums.samples + 1
            sums.counts[statuses[index]] += 1
            sums.upset += statuses[index] == status.ALARM and not failing[index]
            place = predictions.first[index] + relation - first_relation[valve]
            row, verdict = predictions.rows[place], verdicts[place]
            if np.isfinite(row.measured):
                sums.read += 1
                sums.readings += row.measured
                sums.least = min(sums.least, row.measured)
                sums.most = max(sums.most, row.measured)
            if not np.isnan(verdict.score):
                sums.compared += 1
                sums.measured += row.measured
                sums.opening += row.opening
                sums.expected += verdict.expected
                sums.low += verdict.low
                sums.high += verdict.high
                sums.squares += (row.measured - verdict.expected) ** 2
                sums.score = max(sums.score, verdict.score)
        for at in range(len(LOOP_ROLES)):
            if loops[valve, at] != ABSENT:
                reading = samples.values[samples.cell[index] + loops[valve, at]]
                _add_to_loop(state[first_relation[valve]], at, reading)
    return count


@inlined
def _add_to_loop(sums: Stretch, at: int, reading: float) -> None:
    if np.isfinite(reading):
        if sums.loop_read[at] == 0:
            sums.loop_readings[at] = 0.0
            sums.loop_least[at] = sums.loop_most[at] = reading
        sums.loop_read[at] += 1
        sums.loop_readings[at] += reading
        sums.loop_least[at] = min(sums.loop_least[at], reading)
        sums.loop_most[at] = max(sums.loop_most[at], reading)


@inlined
def _empty(sums: Stretch, relation: int, start: int) -> None:
    sums.relation, sums.start, sums.samples, sums.compared = relation, start, 0, 0
    sums.upset = 0
    for code in range(len(COUNTS)):
        sums.counts[code] = 0
    sums.measured = sums.expected = sums.low = sums.high = 0.0
    sums.opening = sums.squares = sums.score = 0.0
    sums.read, sums.readings, sums.least, sums.most = 0, 0.0, np.inf, -np.inf
    for at in range(len(LOOP_ROLES)):
        sums.loop_read[at] = 0
