"""Condenses scores into a row for each relation and stretch of time, peaks included."""

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.align.grid import Samples
from pipeline.clock import HOUR
from pipeline.compiled import Array, Record, fields, inlined, kernel
from pipeline.engine.engine import Engine, Step
from pipeline.models.predictor import Predictions

MEANS = ("measured", "expected", "low", "high", "opening")
COUNTS = tuple(name.replace("-", "_") for name in status.NAMES)
SUMS = fields(
    relation=int,
    start=int,
    end=int,  # the last sample
    samples=int,
    counts=(int, len(COUNTS)),  # of the valve's status
    compared=int,  # the samples behind all that follows
    **dict.fromkeys((*MEANS, "least", "most", "squares", "score"), float),
)


class Summaries:
    def __init__(self, engine: Engine, width: int | Array = HOUR) -> None:
        """`width` is the length of a stretch: one for all, or one for each valve."""
        self.state = np.zeros(len(engine.detector.state), SUMS)  # the stretches still open
        self._widths = np.full(len(engine.models), width)
        self._first_relation = engine.detector.first_relation
        self._names = engine.relation_names()
        self._none = self._table(self.state[:0])

    def add(self, step: Step) -> pa.Table:
        """Return the stretches that this step has closed."""
        closed = np.empty(len(step.verdicts), SUMS)
        scores = step.samples, step.status, step.predictions, step.verdicts
        count = _add(self._first_relation, self._widths, self.state, *scores, closed)
        return self._table(closed[:count]) if count else self._none

    def unfinished(self) -> pa.Table:
        return self._table(self.state[self.state["samples"] > 0])

    def _table(self, sums: Array) -> pa.Table:
        unjudged, count = sums["compared"] == 0, np.maximum(sums["compared"], 1)
        numbers = {name: sums[name] / count for name in MEANS}
        residual = numbers["measured"] - numbers["expected"]
        numbers["spread"] = np.sqrt(np.maximum(sums["squares"] / count - residual**2, 0))
        numbers |= {name: sums[name] for name in ("least", "most", "score")}
        names = self._names.take(sums["relation"])
        return pa.table(
            {
                "valve": names["valve"],
                "signal": names["signal"],
                **{n: pa.array(sums[n], pa.timestamp("us", "UTC")) for n in ("start", "end")},
                **{name: sums["counts"][:, code] for code, name in enumerate(COUNTS)},
                "compared": sums["compared"],
                **{n: pa.array(v, mask=unjudged | ~np.isfinite(v)) for n, v in numbers.items()},
            }
        )


@kernel
def _add(
    first_relation: Array,
    widths: Array,
    state: Array,
    samples: Samples,
    statuses: Array,
    predictions: Predictions,
    verdicts: Array,
    closed: Array,
) -> int:
    count = 0
    for index in range(len(samples.time)):
        valve, time = samples.valve[index], samples.time[index]
        for relation in range(first_relation[valve], first_relation[valve + 1]):
            sums = state[relation]
            if sums["samples"] == 0 or time >= sums["start"] + widths[valve]:
                if sums["samples"]:
                    closed[count] = sums
                    count += 1
                _empty(sums, relation, time - time % widths[valve])
            sums["end"], sums["samples"] = time, sums["samples"] + 1
            sums["counts"][statuses[index]] += 1
            place = predictions.first[index] + relation - first_relation[valve]
            row, verdict = predictions.rows[place], verdicts[place]
            if not np.isnan(verdict["score"]):
                sums["compared"] += 1
                sums["measured"] += row["measured"]
                sums["opening"] += row["opening"]
                sums["expected"] += verdict["expected"]
                sums["low"] += verdict["low"]
                sums["high"] += verdict["high"]
                sums["squares"] += (row["measured"] - verdict["expected"]) ** 2
                sums["least"] = min(sums["least"], row["measured"])
                sums["most"] = max(sums["most"], row["measured"])
                sums["score"] = max(sums["score"], verdict["score"])
    return count


@inlined
def _empty(sums: Record, relation: int, start: int) -> None:
    sums["relation"], sums["start"], sums["samples"], sums["compared"] = relation, start, 0, 0
    for code in range(len(COUNTS)):
        sums["counts"][code] = 0
    sums["measured"] = sums["expected"] = sums["low"] = sums["high"] = 0.0
    sums["opening"] = sums["squares"] = sums["score"] = 0.0
    sums["least"], sums["most"] = np.inf, -np.inf
