"""Gathers each valve's symptoms sample by sample, and says when an alarm is due for review.

The record is a row of bins that double in length with their age: the last samples one by one,
last month in a few bins. That shows a step as sharply as a ramp, in a fixed and small space.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.align.grid import Samples
from pipeline.align.layout import ABSENT
from pipeline.clock import HOUR
from pipeline.compiled import Array, Record, compiled, fields, records
from pipeline.diagnosis.anatomy import Anatomy
from pipeline.diagnosis.norms import EXCESS, INLET, OFFSET, OUTLET, SPREAD, Norms
from pipeline.models.predictor import Predictions
from pipeline.models.relation import Trend
from pipeline.status import ALARM

LEVELS, SLOTS = 20, 3  # about 2.5 million samples: a month at 1 s
# A bin's sums: the first five symptoms, then these.
RISING, FALLING, JUMPED, DOUBT, STEMS, FLOWS, PRESSURES, RISES, FALLS = range(5, 14)
SUMS = 14
CENTRING = 64  # samples in the recent mean of the offset
LEAST_FLOW = 0.2  # of the typical; below it, a share of the expected flow means little
SHUT = 0.01  # of travel
FIRST_REVIEW = 8  # samples
LONGEST_WAIT = 6 * HOUR

VALVE = fields(
    **dict.fromkeys(("relations", "stem", "flow", "inlet", "outlet", "longest_wait"), int),
    **dict.fromkeys(("to_travel", "tremor", "typical", "choke", "seat", "near_seat"), float),
    **dict.fromkeys(("inlet_line", "outlet_line"), (float, 2)),
    least_head=float,
    has_head=bool,
    stem_is_flow=bool,
)
STATE = fields(
    filled=(np.int8, LEVELS),
    starts=(int, LEVELS * SLOTS),
    ends=(int, LEVELS * SLOTS),
    sums=(np.float32, (LEVELS * SLOTS, SUMS)),
    offset=float,  # at the last sample
    centre=float,
    rest=float,  # where the stem has stood since it last moved
    rested=int,  # samples
    moved=int,  # when
    asked=(float, 2),  # the least and the most that the command has called for since
    shut=int,  # samples in a row with the valve shut against a head
    shut_at=int,
    passing=float,  # the flow then, in percent of the typical
    age=int,  # judged samples in alarm
    due=int,
    worst=float,  # the highest score that has been reviewed
)


class Judged(NamedTuple):
    samples: Samples
    status: Array
    predictions: Predictions
    verdicts: Array


class Evidence:
    def __init__(self, valves: Sequence[tuple[Anatomy, Norms]]) -> None:
        self.valves = records(VALVE, (_valve(*valve) for valve in valves))
        self.state = np.zeros(len(self.valves), STATE)
        self._sums = np.empty(SUMS, np.float32)

    def gather(
        self, judged: Judged, start: int, stop: int, trace: Array | None = None
    ) -> Iterator[int]:
        """Take in these samples, pausing after each at which an alarm is due for review."""
        trace = np.empty((0, SUMS), np.float32) if trace is None else trace
        while (
            due := _gather(self.valves, self.state, self._sums, *judged, trace, start, stop)
        ) >= 0:
            yield due
            start = due + 1


def bins_of(state: Record) -> tuple[Array, Array, Array]:
    """Return the start, the end and the sums of each bin, oldest first."""
    used = np.arange(LEVELS * SLOTS).reshape(LEVELS, SLOTS)[::-1]
    used = used[np.arange(SLOTS) < state["filled"][::-1, None]]
    return state["starts"][used], state["ends"][used], state["sums"][used].astype(float)


def _valve(anatomy: Anatomy, norms: Norms) -> dict[str, Any]:
    layout, stem, flow = anatomy.layout, anatomy.stem, anatomy.flow
    trend = anatomy.relations[flow].trend if flow != ABSENT else Trend(0.0)
    low, high = layout.tags[trend.driver].travel
    return {
        "relations": len(anatomy.relations),
        "stem": stem,
        "flow": flow,
        "inlet": layout.slot("inlet_pressure"),
        "outlet": layout.slot("outlet_pressure"),
        "longest_wait": max(LONGEST_WAIT // layout.period, FIRST_REVIEW),
        "to_travel": anatomy.percent_of_travel(stem) if stem != ABSENT else 0.0,
        "tremor": norms.tremor,
        "typical": abs(anatomy.tag(flow).typical) or 1.0,
        "choke": trend.choke,
        "seat": low if trend.slope > 0 else high,
        "near_seat": SHUT * (high - low),
        "inlet_line": (norms.inlet.level, norms.inlet.loss),
        "outlet_line": (norms.outlet.level, norms.outlet.loss),
        "least_head": 0.5 * trend.head_range[0],
        "has_head": trend.inlet != ABSENT,
        "stem_is_flow": stem == flow,
    }


@compiled
def _gather(
    valves: Array,
    states: Array,
    sums: Array,
    samples: Samples,
    status: Array,
    predictions: Predictions,
    verdicts: Array,
    trace: Array,
    start: int,
    stop: int,
) -> int:
    rows, values = predictions.rows, samples.values
    for index in range(start, stop):
        valve, state = valves[samples.valve[index]], states[samples.valve[index]]
        first, cell, time = predictions.first[index], samples.cell[index], samples.time[index]
        for column in range(SUMS):
            sums[column] = 0
        head = 1.0
        if valve["flow"] != ABSENT:
            inlet = values[cell + valve["inlet"]] if valve["inlet"] != ABSENT else 0.0
            outlet = values[cell + valve["outlet"]] if valve["outlet"] != ABSENT else 0.0
            if valve["has_head"]:
                head = math.sqrt(max(min(inlet - outlet, valve["choke"] * abs(inlet)), 0.0))
            row = rows[first + valve["flow"]]
            _watch_seat(valve, state, row, head, time)
            if not np.isnan(verdicts[first + valve["flow"]]["score"]):
                expected = max(row["expected"], LEAST_FLOW * valve["typical"])
                sums[EXCESS] = 100 * (row["measured"] - row["expected"]) / expected
                sums[DOUBT], sums[FLOWS] = 100 * min(row["below"], row["above"]) / expected, 1
                if np.isfinite(inlet - outlet):
                    load, sums[PRESSURES] = (row["measured"] / valve["typical"]) ** 2, 1
                    sums[INLET] = inlet - valve["inlet_line"][0] - valve["inlet_line"][1] * load
                    sums[OUTLET] = outlet - valve["outlet_line"][0] - valve["outlet_line"][1] * load

        head = head if valve["stem_is_flow"] else 1.0
        stem = first + valve["stem"]
        if valve["stem"] != ABSENT and head > 0 and not np.isnan(verdicts[stem]["score"]):
            scale = valve["to_travel"] / head
            at, asked = scale * rows[stem]["measured"], scale * rows[stem]["expected"]
            sums[OFFSET], sums[STEMS] = at - asked, 1
            sums[SPREAD] = abs(at - asked - state["centre"])
            before, way = state["offset"], _follow_stem(valve, state, at, asked, time)
            if way:
                sums[RISING if way > 0 else FALLING] = before
                sums[RISES if way > 0 else FALLS] = 1
                sums[JUMPED] = way * (at - asked - before)
        else:
            state["rested"] = 0

        if sums[STEMS] or sums[FLOWS]:
            _record(state, sums, time, trace, index)
        if status[index] != ALARM:
            state["age"] = 0
            continue
        score = -1.0
        for relation in range(valve["relations"]):
            if verdicts[first + relation]["score"] > score:
                score = verdicts[first + relation]["score"]
        if _is_due(valve, state, score):
            return index
    return -1


@compiled
def _watch_seat(valve: Record, state: Record, row: Record, head: float, time: int) -> None:
    """A shut valve shows a leak best, though the loop is then seldom in use and judged."""
    shut = abs(row["opening"] - valve["seat"]) < valve["near_seat"] and head > valve["least_head"]
    state["shut"] = state["shut"] + 1 if shut and np.isfinite(row["measured"]) else 0
    settled = state["shut"] - FIRST_REVIEW
    if settled > 0:
        state["shut_at"] = time
        state["passing"] += (100 * row["measured"] / valve["typical"] - state["passing"]) / settled


@compiled
def _follow_stem(valve: Record, state: Record, at: float, asked: float, time: int) -> int:
    """Return the way in which the stem has just moved: 1, -1, or 0 if it has not."""
    move, way = at - state["rest"], 0
    if abs(move) > valve["tremor"] or state["rested"] == 0:
        way = 0 if state["rested"] == 0 else 1 if move > 0 else -1
        if abs(move) > valve["tremor"] or state["moved"] == 0:
            state["moved"], state["asked"][0], state["asked"][1] = time, asked, asked
        state["rested"] = 0
    state["rested"] += 1
    if state["rested"] <= 4:
        state["rest"] += move / state["rested"]
    state["asked"][0] = min(state["asked"][0], asked)
    state["asked"][1] = max(state["asked"][1], asked)
    state["offset"] = at - asked
    state["centre"] += (state["offset"] - state["centre"]) / CENTRING
    return way


@compiled
def _record(state: Record, sums: Array, time: int, trace: Array, index: int) -> None:
    """Add a bin. A full level merges its two oldest, and passes them to the next."""
    for column in range(SUMS if len(trace) else 0):
        trace[index, column] = sums[column]
    starts, ends, bins, start, end = state["starts"], state["ends"], state["sums"], time, time
    for level in range(LEVELS):
        first, filled = level * SLOTS, state["filled"][level]
        if filled < SLOTS:
            starts[first + filled], ends[first + filled] = start, end
            for column in range(SUMS):
                bins[first + filled, column] = sums[column]
            state["filled"][level] += 1
            return
        for column in range(SUMS):
            merged = bins[first, column] + bins[first + 1, column]
            bins[first, column], bins[first + 1, column] = bins[first + 2, column], sums[column]
            sums[column] = merged
        start, starts[first], starts[first + 1] = starts[first], starts[first + 2], start
        end, ends[first], ends[first + 1] = ends[first + 1], ends[first + 2], end
        state["filled"][level] = 2


@compiled
def _is_due(valve: Record, state: Record, score: float) -> bool:
    """Review ever more seldom as an alarm ages, and start again if the fault gets much worse."""
    if score < 0:
        return False
    if state["age"] == 0 or score > 3 * state["worst"]:
        state["age"], state["due"], state["worst"] = 0, FIRST_REVIEW, max(score, 1.0)
    state["age"] += 1
    if state["age"] < state["due"]:
        return False
    state["due"] += min(state["age"], valve["longest_wait"])
    state["worst"] = max(state["worst"], score)
    return True
