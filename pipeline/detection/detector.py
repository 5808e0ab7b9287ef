"""Tracks each relation's residual at several speeds, and says when the relation is broken."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.align.grid import Samples
from pipeline.clock import DAY, HOUR
from pipeline.compiled import Array, Record, attributes, fields, inlined, kernel, offsets, records
from pipeline.detection.bounds import Bounds
from pipeline.models.predictor import Predictions
from pipeline.models.relation import Relation
from pipeline.status import BAD_DATA, HEALTHY, OUT_OF_RANGE, WARMING_UP

# The statistics, and the samples that each remembers. The jump is the least of its samples, so
# that no spike passes it; means see an offset; roughness and spreads see stick-slip.
MEMORIES = {
    "jump": 4,
    "fast mean": 16,
    "medium mean": 128,
    "slow mean": 1024,
    "roughness": 32,
    "fast spread": 32,
    "slow spread": 512,
}
STATISTICS, MEMORY = tuple(MEMORIES), tuple(MEMORIES.values())
JUMP, FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN, ROUGHNESS, FAST_SPREAD, SLOW_SPREAD = range(7)
COUNT = len(STATISTICS)
PERSISTENCE = MEMORY[JUMP]

RELEASE = 0.6  # the share of its bound under which a statistic counts as quiet
LOUD = 2.0  # the multiple of its bound that makes a fault plain
SUDDEN = 100  # samples within which a sudden fault comes, and a plain one ends
BLIND = 0.1  # doubt, as a share of the typical flow, in which a grown fault could hide
FAR_OUT = 0.2  # doubt, as a share of the prediction, past which even its noise is unknown
SPREAD_DOUBT = 0.05  # the share of the doubt about a prediction that may show as spread
ACTIVITY_DOUBT = 0.35  # the share of unusual movement that a healthy valve may fail to follow

RELATION = fields(
    bounds=(float, COUNT),
    **dict.fromkeys(("cap", "usual_spread", "usual_activity", "follow", "sign"), float),
    **dict.fromkeys(("usual_roughness", "usual_step", "blind"), float),
    **dict.fromkeys(("period", "short_wait", "long_wait"), int),
    settling=int,  # the most samples that a loop takes to recover from a stop or from saturation
    commanded=bool,
    two_sided=bool,
)
STATE = fields(
    time=int,
    run=int,  # samples judged without a break
    count=int,  # samples since the averages were last emptied
    settling=int,  # samples left before it is judged
    reference=float,  # how far a wandering tag has wandered
    anchor=float,  # the reference before a fault
    centre=float,  # averages of the residual, the prediction and its doubt
    expected=float,
    doubt=float,
    last_expected=float,
    lean=float,  # the part of the fast spread that is all to one side
    recent=(float, PERSISTENCE),  # residuals, and what they exceed their doubt by
    beyond=(float, PERSISTENCE),
    mean=(float, COUNT),
    below=(float, COUNT),
    above=(float, COUNT),
    broken=bool,
    calm=int,  # the last time at which every statistic was quiet
    mended=int,  # when it last stopped being broken
    sudden=bool,  # it broke soon after it was calm
    age=int,  # samples since it broke
    relapse=int,  # samples for which it had held before that, if they were few
    loud=int,  # samples left within which falling quiet is a plain end
    blatant=bool,  # since the last plain end, it has been far past a bound
    credit=float,  # the share of the doubt that counts towards mending
    quiet=int,  # samples in a row
    wait=int,  # the quiet samples that will mend it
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

    relation: Relation
    bounds: Bounds
    limits: Sequence[float]  # of each statistic, at the chosen rate; infinite if unused
    period: int
    interval: float = math.inf  # between false alarms
    commanded: bool = False  # it is predicted from the command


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


def is_held(relation: Relation) -> bool:
    """Say whether this is a pv that its controller holds whatever the opening, such as a level."""
    return relation.kind == "pv" and not relation.trend.measured


def _relation(watched: Watched) -> dict[str, Any]:
    # A longer history has seen slower swings, so its alarms wait longer before they clear.
    held = is_held(watched.relation)
    span, period = min(watched.bounds.span, 14 * DAY), watched.period
    return {
        **attributes(watched.bounds),
        "bounds": watched.limits,
        "sign": -1.0 if watched.relation.kind == "supply" else 0.0,
        "period": period,
        "commanded": watched.commanded,
        "two_sided": watched.relation.kind != "signal",
        "settling": max(HOUR // period, 20) if held else 0,
        "blind": max(2 * watched.limits[JUMP], BLIND * watched.relation.typical),
        "short_wait": min(max(span // 200 // period, 8), 120),
        "long_wait": max(min(span / 14, watched.interval / 20) // period, 16),
    }


@kernel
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
                _measure(state, values, True)
                verdict["statistic"] = worst = _worst(relation, values)
                verdict["score"] = values[worst] / relation["bounds"][worst]
                for statistic in range(COUNT if len(trace) else 0):
                    trace[place, statistic] = values[statistic]
                _decide(relation, state, row, values, verdict["score"], time)
                if _blind(relation, row):
                    status = OUT_OF_RANGE
                elif state["run"] < PERSISTENCE or state["settling"]:
                    status = WARMING_UP

            reach = row["transient"] + relation["bounds"][JUMP] * row["scale"]
            verdict["expected"] = row["expected"] + state["reference"]
            verdict["low"] = verdict["expected"] - row["below"] - reach
            verdict["high"] = verdict["expected"] + row["above"] + reach
            verdict["status"], verdict["broken"] = status, state["broken"]
            verdict["since"] = state["calm"]


@inlined
def _update(relation: Record, state: Record, row: Record, time: int) -> None:
    """Take one residual into the averages."""
    scale, elapsed = row["scale"], time - state["time"]
    away = 1 if elapsed == relation["period"] else elapsed // relation["period"]  # seldom divides
    if away != 1:
        state["run"] = 0
        stopped = min(away, relation["settling"]) if state["time"] else relation["settling"] // 4
        state["settling"] = max(state["settling"], stopped)
    if _blind(relation, row):
        state["settling"] = min(state["settling"] + 3, relation["settling"])
    state["settling"] = max(state["settling"] - 1, 0)
    if state["time"] == 0 or (away > MEMORY[MEDIUM_MEAN] and not state["broken"]):
        state["count"], state["calm"] = 0, time
    state["time"], state["run"], state["count"] = time, state["run"] + 1, state["count"] + 1
    if relation["follow"]:
        _follow(relation, state, row["measured"] - row["expected"])

    residual = (row["measured"] - row["expected"] - state["reference"]) / scale
    if residual * relation["sign"] < 0 or (state["settling"] and not state["broken"]):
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
    gain = 1 / min(MEMORY[MEDIUM_MEAN], state["count"])
    doubt = min(row["below"], row["above"])
    state["centre"] += gain * (calmed - state["centre"])
    state["expected"] += gain * (row["expected"] - state["expected"])
    state["doubt"] += gain * (doubt - state["doubt"])
    activity = abs(row["expected"] - state["expected"]) / scale - relation["usual_activity"]
    step = abs(row["expected"] - state["last_expected"]) / scale - relation["usual_step"]
    state["last_expected"] = row["expected"]

    for statistic in range(FAST_MEAN, COUNT):
        value, excused = calmed, above
        if MEMORY[statistic] > SUDDEN and state["loud"] == SUDDEN:
            continue  # the slow averages would hold a brief fault long after its end
        if statistic == ROUGHNESS:
            if state["run"] == 1 or doubt > FAR_OUT * abs(row["expected"]):
                continue
            value = min(abs(residual - recent[1]), relation["cap"]) - relation["usual_roughness"]
            excused = min(ACTIVITY_DOUBT * max(step, 0.0), relation["cap"])
        elif statistic > ROUGHNESS:
            # Coming back to the model is no evidence against it.
            value = min(abs(residual - state["centre"]), abs(residual), relation["cap"])
            if statistic == FAST_SPREAD and relation["two_sided"]:
                signed = value if residual > state["centre"] else -value
                state["lean"] += (signed - state["lean"]) / MEMORY[FAST_SPREAD]
            value -= relation["usual_spread"]
            excused = ACTIVITY_DOUBT * max(activity, 0.0) + abs(doubt - state["doubt"]) / scale
            excused = min(transient + excused + SPREAD_DOUBT * doubt / scale, relation["cap"])
        gain = 1 / MEMORY[statistic]
        mean[statistic] += gain * (value - mean[statistic])
        state["below"][statistic] += gain * (below - state["below"][statistic])
        state["above"][statistic] += gain * (excused - state["above"][statistic])


@inlined
def _follow(relation: Record, state: Record, offset: float) -> None:
    """Track a tag that wanders: slowly during a fault, which may yet prove to be a new level."""
    left = offset - state["reference"]
    if not state["broken"]:
        memory = relation["follow"] / (8 if state["settling"] else 1)
        state["reference"] += left / min(memory, state["count"])
        if state["calm"] >= state["time"] - relation["period"]:
            state["anchor"] = state["reference"]
    elif abs(offset - state["anchor"]) < 0.25 * abs(left) and abs(left) > relation["bounds"][JUMP]:
        state["reference"] = offset  # it is back where it was
    else:
        state["reference"] += left / (10 * relation["follow"])


@inlined
def _measure(state: Record, values: Array, raising: bool) -> None:
    """Put into `values` how far each statistic lies past its doubt.

    Doubt that keeps an alarm from being raised is not enough to clear one.
    """
    credit = 1.0 if raising else state["credit"]
    least = most = state["beyond"][0]
    for age in range(1, PERSISTENCE):
        least, most = min(least, state["beyond"][age]), max(most, state["beyond"][age])
    values[JUMP] = max(least, -most, 0.0)
    for statistic in range(FAST_MEAN, COUNT):
        mean = state["mean"][statistic]
        excuse = credit if statistic < ROUGHNESS else max(credit, 0.0)
        value = max(mean - excuse * state["above"][statistic], 0.0)
        if statistic == FAST_SPREAD and raising:
            value = max(value - abs(state["lean"]), 0.0)  # stick-slip errs both ways
        elif statistic < ROUGHNESS:
            value = max(value, -mean - credit * state["below"][statistic])
        values[statistic] = value


@inlined
def _blind(relation: Record, row: Record) -> bool:
    return bool(min(row["below"], row["above"]) > relation["blind"] * row["scale"])


@inlined
def _worst(relation: Record, values: Array) -> int:
    worst, most = JUMP, values[JUMP] / relation["bounds"][JUMP]
    for statistic in range(1, COUNT):
        share = values[statistic] / relation["bounds"][statistic]
        if share > most:
            worst, most = statistic, share
    return worst


@inlined
def _decide(
    relation: Record, state: Record, row: Record, values: Array, score: float, time: int
) -> None:
    """Break at the first statistic past its bound; mend only on evidence that the fault is over."""
    bounds, period, longest = relation["bounds"], relation["period"], relation["long_wait"]
    jump = values[JUMP] / bounds[JUMP]
    if not state["broken"]:
        if score < RELEASE:
            state["calm"] = time
        if score <= 1:
            return
        held = (time - state["mended"]) // period
        state["relapse"] = held if held < longest else 0
        state["sudden"] = time - state["calm"] < SUDDEN * period
        state["wait"] = max(longest // 6, 2 * state["relapse"]) if state["sudden"] else longest
        state["broken"], state["moved"], state["blatant"] = True, True, False
        state["age"], state["loud"], state["credit"] = 0, 0, 0.5 if state["sudden"] else 0.0
    state["age"] += 1

    # A command that sweeps past a stuck stem agrees with it for a while, and proves nothing.
    if jump > 1:
        state["stuck_at"], state["moved"] = row["measured"], not relation["commanded"]
    state["moved"] |= abs(row["measured"] - state["stuck_at"]) > 0.25 * bounds[JUMP]

    fast = abs(state["mean"][FAST_MEAN]) if state["sudden"] else values[FAST_MEAN]
    quick = max(jump, fast / bounds[FAST_MEAN])
    loud = quick > (1 if state["sudden"] or state["loud"] > 0 else LOUD)
    state["loud"] = SUDDEN if loud else state["loud"] - 1
    state["blatant"] |= quick > LOUD
    if score > LOUD and state["age"] > MEMORY[SLOW_MEAN]:
        state["credit"] = -0.5  # a grave and lasting fault does not heal where the model is unsure
    lately = max(-state["credit"], 0.0) * (row["below"] + row["above"]) / row["scale"]
    for age in range(PERSISTENCE):
        lately += abs(state["recent"][age]) / PERSISTENCE
    dropped = lately < RELEASE * min(bounds[JUMP], 2 * bounds[FAST_MEAN])
    state["blatant"] &= state["loud"] > 0
    if state["blatant"] and dropped:
        _end_plainly(relation, state)
        return

    if _blind(relation, row):
        return
    _measure(state, values, False)
    worst = _worst(relation, values)
    state["quiet"] = state["quiet"] + 1 if values[worst] < RELEASE * bounds[worst] else 0
    if not state["quiet"] and not loud:
        state["wait"] += 1  # the longer it hovers, the less a quiet spell proves
    wait = max(min(state["wait"], longest), relation["short_wait"])
    if state["quiet"] >= wait and state["moved"]:
        state["broken"], state["calm"], state["mended"], state["loud"] = False, time, time, 0


@inlined
def _end_plainly(relation: Record, state: Record) -> None:
    """The residual has dropped back. What the averages hold is the fault, so empty them."""
    for statistic in (FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN, FAST_SPREAD, SLOW_SPREAD):
        state["mean"][statistic] = state["below"][statistic] = state["above"][statistic] = 0.0
    state["wait"] = max(min(state["age"] // 24, relation["long_wait"] // 6), state["relapse"])
    state["centre"] = state["lean"] = 0.0
    for age in range(PERSISTENCE):
        state["centre"] += state["recent"][age] / PERSISTENCE
    state["loud"], state["quiet"], state["blatant"], state["credit"] = 0, 0, False, 0.5
