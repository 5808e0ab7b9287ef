"""Blames a valve for a lasting offset of its flow, less the part that its neighbours share.

With no pressures, a flow that is off may be the header. Each valve sums its offset by the hour,
and reads its neighbours' sums only once they are an hour old. So the verdict does not depend on
which of them was scored first, and all state is a valve's own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Record, fields, inlined, kernel, offsets, records
from pipeline.method.detection.settings import Setting
from pipeline.method.models.predictor import Predictions
from pipeline.method.relations.policy import LASTING
from pipeline.method.signals.grid import Samples

MEMORY = 12.0  # hours; a header's daily swing mostly cancels over this
PATIENCE = 24.0  # hours, in which a plant has been through its whole day
NEUTRAL = 0.75  # of the bound: an offset that speaks neither for the valve nor against it
PLANT_RETURNS = 240.0  # hours; an offset that valves share for longer is wear that they share
UNEQUAL = 1.3  # valves on one header feel it unequally, by their place on it and their authority
LATELY = 3.0  # hours
OVER = 0.15  # of the offset lately: an hour with less shows that an upset has ended
LOW_FLOW, HIGH_FLOW = 0.5, 2.0  # of the typical; an hour outside them says that much less
STOPPED = -0.8  # an offset at which the likeliest cause is a pump that is off
FEWEST_STRANGERS = 3
KEPT, STALE = 6, 3  # hours that a valve keeps, and for which a neighbour's last one stands
MOST_NEIGHBOURS = 32

VALVE = fields(
    **dict.fromkeys(("relation", "period", "first", "neighbours"), int),
    grouped=bool,
    bound=float,
    typical=float,
    tolerated=(float, 2),
)
STATE = fields(
    hour=int,  # that is open
    sums=(float, 2),  # over it, of the residual past its doubt and of the expected flow
    means=(float, 2),  # the same, over the closed hours
    lately=float,  # the offset over the last few of them,
    stopped=bool,  # and whether next to nothing flowed in the very last
    hours=(int, KEPT),
    offsets=(float, KEPT),  # as a share of the expected flow; NaN for an hour without much flow
    offset=float,  # the last that was weighed
    upset=float,  # hours of evidence for it,
    accused=float,  # and for the part that its neighbours do not share
    moved=bool,  # the offset has lasted, and its neighbours share it,
    shared=float,  # for so many hours
    calm=int,
    blamed=bool,
)


class Witnesses:
    def __init__(self, valves: Sequence[Sequence[Setting]], cohort: Array, grouped: Array) -> None:
        places = [next((n for n, s in enumerate(own) if s.policy.witnessed), -1) for own in valves]
        heard = neighbours(cohort, np.array(places) >= 0)
        first = offsets(map(len, heard))
        self._neighbours = np.concatenate([np.empty(0, np.int64), *heard])
        self._valves = records(VALVE, map(_valve, valves, places, first, map(len, heard), grouped))
        self._any = max(places) >= 0
        self.state = np.zeros(len(valves), STATE)

    def hear(self, samples: Samples, predictions: Predictions, verdicts: Array) -> None:
        """Change the verdicts in place."""
        if self._any:
            arrays = self._valves, self._neighbours, self.state, np.empty(MOST_NEIGHBOURS)
            _hear(*arrays, samples, predictions, verdicts)


def neighbours(cohort: Array, witnessed: Array) -> list[Array]:
    """List, for each valve that needs witnesses, the others of its cohort that can be one."""
    found = [np.empty(0, np.int64)] * len(cohort)
    for number in np.unique(cohort[witnessed]):
        members = np.flatnonzero((cohort == number) & witnessed)
        few = members[:: -(-len(members) // MOST_NEIGHBOURS)]
        for valve in members:
            found[valve] = few[few != valve]
    return found


def _valve(
    settings: Sequence[Setting], place: int, first: int, count: int, grouped: bool
) -> dict[str, Any]:
    setting = settings[max(place, 0)]
    return {
        "relation": place,
        "period": setting.layout.period,
        "first": first,
        "neighbours": count,
        "grouped": grouped,
        "bound": setting.lasting,
        "typical": abs(setting.relation.typical),
        "tolerated": (setting.tolerated.below, setting.tolerated.above),
    }


@kernel
def _hear(
    valves: Array,
    neighbours: Array,
    states: Array,
    heard: Array,
    samples: Samples,
    predictions: Predictions,
    verdicts: Array,
) -> None:
    for index in range(len(samples.time)):
        valve, state = valves[samples.valve[index]], states[samples.valve[index]]
        if valve["relation"] < 0:
            continue
        place = predictions.first[index] + valve["relation"]
        row, verdict, time = predictions.rows[place], verdicts[place], samples.decided[index]
        if time >= (state["hour"] + 1) * HOUR:
            hours = close_hour(state, valve["typical"], time // HOUR)
            own = neighbours[valve["first"] : valve["first"] + valve["neighbours"]]
            _weigh(valve, state, states, own, heard, hours, time)
        if not np.isnan(verdict["score"]):
            below, above = valve["tolerated"][0], valve["tolerated"][1]
            add_sample(state, row, below, above, valve["period"] / HOUR)
            state["blamed"] |= state["accused"] >= PATIENCE
            if state["blamed"] or state["moved"]:
                verdict["score"] = max(verdict["score"], abs(state["offset"]) / valve["bound"])
        if (state["blamed"] and not verdict["blamed"]) or (
            state["moved"] and not verdict["broken"]
        ):
            verdict["broken"], verdict["blamed"] = True, state["blamed"]
            verdict["statistic"], verdict["extent"] = LASTING, state["offset"]
            verdict["since"] = state["calm"]


@inlined
def add_sample(state: Record, row: Record, below: float, above: float, hours: float) -> None:
    residual = row["measured"] - row["expected"]
    excused = min(max(residual, -row["below"] - below), row["above"] + above)
    state["sums"][0] += hours * (residual - excused)
    state["sums"][1] += hours * max(row["expected"] + excused, 0.0)


@inlined
def close_hour(state: Record, typical: float, hour: int) -> float:
    """Open a new hour, and return how many hours of good evidence the last was worth."""
    sums, means, floor = state["sums"], state["means"], LOW_FLOW * typical
    hours = min(max(sums[1], abs(sums[0])) / floor, max(hour - state["hour"], 1), STALE)
    hours = min(hours, 1.0) if hour == state["hour"] + 1 else hours
    if hours > 0:
        means[1] = means[1] or typical
        expected = max(sums[1] / hours, floor)
        excess = min(max(sums[0] / hours, -expected), expected)  # one wild hour is not many
        weight = min(HIGH_FLOW * typical / expected, 1.0)
        over = abs(excess / expected) < OVER * abs(state["lately"])
        gain = min(hours, 1.0) if over else hours / LATELY
        state["lately"] += gain * (excess / expected - state["lately"])
        state["stopped"] = excess < STOPPED * expected
        means[0] += hours / MEMORY * (weight * excess - means[0])
        means[1] += hours / MEMORY * (weight * expected - means[1])
    state["hours"][state["hour"] % KEPT] = state["hour"]
    # The mean remembers an upset long after it is over.
    offset = means[0] / means[1] if hours > 0.25 else np.nan
    reach = 2 * max(state["lately"] * np.sign(offset), 0.0)
    state["offsets"][state["hour"] % KEPT] = np.sign(offset) * min(abs(offset), reach)
    state["hour"], sums[0], sums[1] = hour, 0.0, 0.0
    return float(hours)


@inlined
def _offset_at(state: Record, hour: int) -> float:
    for earlier in range(hour, hour - STALE, -1):
        if state["hours"][earlier % KEPT] == earlier and np.isfinite(
            state["offsets"][earlier % KEPT]
        ):
            return float(state["offsets"][earlier % KEPT])
    return np.nan


@inlined
def unshared(offset: float, heard: Array, count: int, grouped: bool) -> float:
    """Take from an offset what the first `count` others share of it. They are sorted in place.

    Half of a group must share it. Other valves have less in common, so it takes most of them.
    """
    if count < (1 if grouped else FEWEST_STRANGERS):
        return offset
    way = 1.0 if offset > 0 else -1.0
    for done in range(1, count):
        for at in range(done, 0, -1):
            if way * heard[at - 1] > way * heard[at]:
                heard[at - 1], heard[at] = heard[at], heard[at - 1]
    median = (heard[(count - 1) // 2] + heard[count // 2]) / 2
    shared = way * (median if grouped else heard[count // 4])
    return float(way * max(abs(offset) - UNEQUAL * max(shared, 0.0), 0.0))


@inlined
def _weigh(
    valve: Record,
    state: Record,
    states: Array,
    others: Array,
    heard: Array,
    hours: float,
    time: int,
) -> None:
    hour, count = state["hour"] - 2, 0
    offset = _offset_at(state, hour)
    if np.isnan(offset):
        state["calm"] = state["calm"] or time
        return
    for neighbour in others:
        heard[count] = _offset_at(states[neighbour], hour)
        count += np.isfinite(heard[count])
    state["offset"] = offset or state["offset"]
    own = unshared(offset, heard, count, valve["grouped"])
    state["upset"] = _accumulated(state["upset"], offset / valve["bound"], hours, 2.0)
    shared = state["upset"] >= PATIENCE and state["accused"] < PATIENCE / 4
    state["moved"] = shared or (state["moved"] and state["upset"] > 0)
    state["shared"] = state["shared"] + hours if state["moved"] else 0.0
    # Once it is blamed, only its own recovery clears it, and not a neighbour's failure.
    if state["blamed"] or state["shared"] > PLANT_RETURNS:
        own = offset
    most = 1.0 if state["stopped"] else 2.0
    state["accused"] = _accumulated(state["accused"], own / valve["bound"], hours, most)
    state["blamed"] &= state["accused"] > 0
    state["calm"] = state["calm"] if state["upset"] else time


@inlined
def _accumulated(evidence: float, bounds: float, hours: float, most: float) -> float:
    """A cumulative sum: it takes two days just past the bound, and half a day at twice that."""
    rate = min(max(2 * (abs(bounds) - NEUTRAL), -2.0), most)
    return min(max(evidence + rate * hours, 0.0), PATIENCE)
