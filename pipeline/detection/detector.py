"""Tracks each relation's residual at several speeds, and says when the relation is broken."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.align.grid import Samples
from pipeline.clock import DAY
from pipeline.compiled import Array, Record, compiled, fields, offsets, records
from pipeline.detection.bounds import Bounds
from pipeline.models.predictor import Predictions
from pipeline.status import BAD_DATA, HEALTHY, OUT_OF_RANGE, WARMING_UP

# The statistics, and the samples that each remembers. The jump is the least of its samples, so
# that no spike passes it; means see an offset; spreads see stick-slip.
STATISTICS = ("jump", "fast mean", "medium mean", "slow mean", "fast spread", "slow spread")
MEMORY = (4, 16, 128, 1024, 32, 512)
JUMP, FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN, FAST_SPREAD, SLOW_SPREAD = range(6)
COUNT = len(STATISTICS)
PERSISTENCE = MEMORY[JUMP]

RELEASE = 0.6  # the share of its bound under which a statistic counts as quiet
LOUD = 2.0  # the multiple of its bound that makes a fault plain
PLAIN_END = 100  # samples within which a plain fault falls quiet, if it has really ended
ACTIVITY_DOUBT = 0.25  # the share of unusual movement that a healthy valve may fail to follow

RELATION = fields(
    bounds=(float, COUNT),
    **dict.fromkeys(("cap", "usual_spread", "usual_activity", "follow", "sign"), float),
    **dict.fromkeys(("period", "short_wait", "long_wait"), int),
    driven=bool,
)
STATE = fields(
    time=int,
    run=int,  # samples judged without a break
    count=int,  # samples since the averages were last emptied
    reference=float,  # how far a wandering tag has wandered
    expected=float,  # averages of the prediction and of its doubt
    doubt=float,
    recent=(float, PERSISTENCE),  # residuals, and what they exceed their doubt by
    beyond=(float, PERSISTENCE),
    mean=(float, COUNT),
    below=(float, COUNT),
    above=(float, COUNT),
    weight=(float, COUNT),  # of the samples in each average: 0 when emptied, tending to 1
    broken=bool,
    calm=int,  # the last time at which every statistic was quiet
    age=int,  # samples since it broke
    quiet=int,
    loud=int,  # the age at which the fault was last plain
    plain=bool,
    stuck_at=float,  # the measurement when the residual was last too large
    moved=bool,
)
VERDICT = fields(
    status=np.int8,
    broken=bool,
    statistic=np.int8,  # the one nearest to its bound, or furthest past it
    score=float,  # that statistic as a share of its bound
    since=int,
    expected=float,
    low=float,  # the band outside which a few samples in a row raise an alarm
    high=float,
)


class Watched(NamedTuple):
    """What the detector needs to know of a relation."""

    bounds: Bounds
    limits: Sequence[float]  # of each statistic, at the chosen rate; infinite if unused
    period: int
    driven: bool  # a command should move it
    falls_only: bool


class Detector:
    def __init__(self, valves: Sequence[Sequence[Watched]]) -> None:
        self.first_relation = offsets(map(len, valves))
        self.relations = records(RELATION, (_relation(one) for some in valves for one in some))
        self.state = np.zeros(len(self.relations), STATE)
        self._values = np.empty(COUNT)

    def judge(
        self,
        samples: Samples,
        screened: Array,
        predictions: Predictions,
        trace: Array | None = None,
    ) -> Array:
        """Return a verdict for each prediction; `trace` takes the statistics of those judged."""
        verdicts = np.empty(len(predictions.rows), VERDICT)
        trace = np.empty((0, COUNT)) if trace is None else trace
        settings = self.first_relation, self.relations, self.state, self._values
        _judge(*settings, samples, screened, predictions, verdicts, trace)
        return verdicts


def _relation(watched: Watched) -> dict[str, Any]:
    # A longer history has seen slower swings, so its alarms wait longer before they clear.
    span, period = min(watched.bounds.span, 14 * DAY), watched.period
    return {
        **vars(watched.bounds),
        "bounds": watched.limits,
        "sign": -1.0 if watched.falls_only else 0.0,
        "period": period,
        "driven": watched.driven,
        "short_wait": max(span // 1000 // period, 8),
        "long_wait": max(span // 14 // period, 16),
    }


@compiled
def _judge(
    first_relation: Array,
    relations: Array,
    states: Array,
    values: Array,
    samples: Samples,
    screened: Array,
    predictions: Predictions,
    verdicts: Array,
    trace: Array,
) -> None:
    for index in range(len(samples.time)):
        first, time = first_relation[samples.valve[index]], samples.time[index]
        for number in range(first, first_relation[samples.valve[index] + 1]):
            relation, state = relations[number], states[number]
            place = predictions.first[index] + number - first
            row, verdict = predictions.rows[place], verdicts[place]
            status = screened[index]
            if np.isnan(row["expected"]):
                status = max(status, BAD_DATA)
            elif not row["settled"]:
                status = max(status, WARMING_UP)

            verdict["score"], verdict["statistic"] = np.nan, JUMP
            if status == HEALTHY:
                _update(relation, state, row, time)
                _measure(state, values, 1.0, False)
                verdict["statistic"] = worst = _worst(relation, values)
                verdict["score"] = values[worst] / relation["bounds"][worst]
                for statistic in range(COUNT if len(trace) else 0):
                    trace[place, statistic] = values[statistic]
                _decide(relation, state, row, values, verdict["score"], time)
                doubt = min(row["below"], row["above"]) / row["scale"]
                if state["run"] < PERSISTENCE:
                    status = WARMING_UP
                elif doubt > 2 * relation["bounds"][JUMP]:
                    status = OUT_OF_RANGE

            reach = row["transient"] + relation["bounds"][JUMP] * row["scale"]
            verdict["expected"] = row["expected"] + state["reference"]
            verdict["low"] = verdict["expected"] - row["below"] - reach
            verdict["high"] = verdict["expected"] + row["above"] + reach
            verdict["status"], verdict["broken"] = status, state["broken"]
            verdict["since"] = state["calm"]


@compiled
def _update(relation: Record, state: Record, row: Record, time: int) -> None:
    """Take one residual into the averages."""
    scale, away = row["scale"], (time - state["time"]) // relation["period"]
    if away != 1:
        state["run"] = 0
    if state["time"] == 0 or (away > MEMORY[MEDIUM_MEAN] and not state["broken"]):
        state["count"], state["calm"] = 0, time
    state["time"], state["run"], state["count"] = time, state["run"] + 1, state["count"] + 1
    if relation["follow"]:
        # A fault must not be followed, but a lasting move of a wandering tag must be in the end.
        memory = relation["follow"] * (10 if state["broken"] else 1)
        left = row["measured"] - row["expected"] - state["reference"]
        state["reference"] += left / min(memory, state["count"])

    residual = (row["measured"] - row["expected"] - state["reference"]) / scale
    if residual * relation["sign"] < 0:
        residual = 0.0
    transient = row["transient"] / scale
    below, above = row["below"] / scale + transient, row["above"] / scale + transient
    recent, beyond = state["recent"], state["beyond"]
    least = most = residual
    for age in range(PERSISTENCE - 1, 0, -1):
        recent[age] = recent[age - 1] if state["run"] > 1 else 0.0
        beyond[age] = beyond[age - 1] if state["run"] > 1 else 0.0
        least, most = min(least, recent[age]), max(most, recent[age])
    recent[0], beyond[0] = residual, residual - min(max(residual, -below), above)

    # Only what persists may pull an average by more than the cap.
    mean = state["mean"]
    low, high = mean[FAST_MEAN] - relation["cap"], mean[FAST_MEAN] + relation["cap"]
    calmed = min(max(residual, min(low, most)), max(high, least))
    deviation = min(abs(residual - mean[MEDIUM_MEAN]), relation["cap"]) - relation["usual_spread"]
    gain = 1 / min(MEMORY[MEDIUM_MEAN], state["count"])
    doubt = min(row["below"], row["above"])
    state["expected"] += gain * (row["expected"] - state["expected"])
    state["doubt"] += gain * (doubt - state["doubt"])
    activity = abs(row["expected"] - state["expected"]) / scale - relation["usual_activity"]
    excused = transient + ACTIVITY_DOUBT * max(activity, 0.0) + abs(doubt - state["doubt"]) / scale

    for statistic in range(FAST_MEAN, COUNT):
        gain, spread = 1 / MEMORY[statistic], statistic >= FAST_SPREAD
        mean[statistic] += gain * ((deviation if spread else calmed) - mean[statistic])
        state["below"][statistic] += gain * (below - state["below"][statistic])
        doubted = min(excused, relation["cap"]) if spread else above
        state["above"][statistic] += gain * (doubted - state["above"][statistic])
        state["weight"][statistic] += gain * (1 - state["weight"][statistic])


@compiled
def _measure(state: Record, values: Array, credit: float, unbiased: bool) -> None:
    """Put into `values` how far each statistic lies past `credit` times its doubt."""
    least = most = state["beyond"][0]
    for age in range(1, PERSISTENCE):
        least, most = min(least, state["beyond"][age]), max(most, state["beyond"][age])
    values[JUMP] = max(least, -most, 0.0)
    for statistic in range(FAST_MEAN, COUNT):
        mean = state["mean"][statistic]
        value = max(mean - credit * state["above"][statistic], 0.0)
        if statistic < FAST_SPREAD:
            value = max(value, -mean - credit * state["below"][statistic])
        values[statistic] = value / state["weight"][statistic] if unbiased else value


@compiled
def _worst(relation: Record, values: Array) -> int:
    worst = JUMP
    for statistic in range(1, COUNT):
        if values[statistic] / relation["bounds"][statistic] > (
            values[worst] / relation["bounds"][worst]
        ):
            worst = statistic
    return worst


@compiled
def _decide(
    relation: Record, state: Record, row: Record, values: Array, score: float, time: int
) -> None:
    """Break at the first statistic past its bound; mend only on evidence that the fault is over."""
    if not state["broken"]:
        if score < RELEASE:
            state["calm"] = time
        if score <= 1:
            return
        state["broken"], state["age"], state["loud"], state["plain"] = True, 0, -PLAIN_END, False
    state["age"] += 1

    jump = values[JUMP] / relation["bounds"][JUMP]
    quick = max(jump, values[FAST_MEAN] / relation["bounds"][FAST_MEAN])
    if jump > 1 or state["age"] == 1:
        state["stuck_at"], state["moved"] = row["measured"], not relation["driven"]
    # A command that sweeps past a stuck stem agrees with it for a while, and proves nothing.
    step = abs(row["measured"] - state["stuck_at"])
    state["moved"] |= step > 0.5 * relation["bounds"][JUMP] or state["loud"] < 0
    if quick > LOUD:
        state["loud"] = state["age"]
    lately = max(abs(state["beyond"][0]), abs(state["beyond"][1])) / relation["bounds"][JUMP]
    if state["loud"] > max(state["age"] - PLAIN_END, 0) and max(jump, lately) < RELEASE:
        # What the averages hold is the fault that has just ended: start them again.
        state["loud"], state["plain"], state["quiet"] = 0, True, 0
        for statistic in range(COUNT):
            state["mean"][statistic] = state["weight"][statistic] = 0.0
            state["below"][statistic] = state["above"][statistic] = 0.0
        return

    _measure(state, values, 0.5, True)
    worst = _worst(relation, values)
    state["quiet"] = (
        state["quiet"] + 1 if values[worst] < RELEASE * relation["bounds"][worst] else 0
    )
    if score > 1 and state["loud"] <= 0:
        state["plain"] = False
    wait = relation["short_wait"] if state["plain"] else relation["long_wait"]
    if state["quiet"] >= wait and state["moved"]:
        state["broken"], state["calm"] = False, time
