"""Gathers each valve's symptoms sample by sample, and says when an alarm is due for review."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array, Record, fields, inlined, kernel, records
from pipeline.method.diagnosis import play, record
from pipeline.method.diagnosis.record import (
    COMPARED,
    DOUBT,
    EXPECTED,
    FALLING,
    FALLS,
    FLOWS,
    JUMPED,
    LEVELS,
    MEASURED,
    NARROWNESS,
    PRESSURES,
    RISES,
    RISING,
    SLOTS,
    STEMS,
    SUMS,
)
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.diagnosis.symptoms import (
    EXCESS,
    INLET,
    OFFSET,
    OUTLET,
    SPREAD,
    HealthySymptoms,
)
from pipeline.method.models.predictor import Predictions
from pipeline.method.models.relation import Trend
from pipeline.method.relations.kind import Breach
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.layout import ABSENT

CENTRING = 64  # samples in the recent mean of the offset
MOVED = 4  # samples in a row that tell a move from a spike
LEAST_FLOW = 0.2  # of the typical; below it, a share of the expected flow means little
FLOW_DOUBT = 2.0  # percent; a sample whose expected flow is this doubtful counts for half
WILD = 1000.0  # percent; a reading further out tells no more, and must not overflow the sums
SEIZED = 8.0  # percent of travel; a stem that ignores this much is past sticking
SHUT = 0.01  # of travel
SEATING = 8  # samples for the flow to die away
LEAK_MEMORY = 32  # samples
PULL_MEMORY = 8 * CENTRING
FIRST_REVIEW = 8  # samples
LONGEST_WAIT = 8 * HOUR

VALVE = fields(
    **dict.fromkeys(("relations", "stem", "flow", "seat", "inlet", "outlet", "period"), int),
    **dict.fromkeys(("to_travel", "tremor", "typical", "shut", "near_seat"), float),
    **dict.fromkeys(("slope", "bend", "middle", "stem_percent"), float),  # of the flow's curve
    **dict.fromkeys(("inlet_line", "outlet_line"), (float, 2)),
    least_head=float,
    shows_play=bool,
)
STATE = fields(
    time=int,  # of the stem's last sample
    at=float,  # the stem then, and where the command should have put it
    asked=float,
    doubt=float,
    centre=float,
    closing=float,  # its recent speed towards the command, for each sample
    rest=float,  # where the stem has stood since it last moved
    rested=int,  # samples
    sweep=(float, 2),  # the least and the most that the command has called for since
    seized_at=float,  # where it last stood through a sweep that was too wide for friction,
    ignored=float,  # and that sweep
    pulled=(float, 2),  # the command's least and most of late
    away=int,  # samples in a row above its place of rest, or below it if negative
    unrest=float,  # the share of recent samples away from it
    left_at=float,  # the stem and the command just before it left
    left_asked=float,
    pushed=float,  # how far the command has gone the same way since
    reached=float,  # the nearest to its place of rest that the stem has been since
    led=float,  # how far the stem went past its command, while it stays about there
    led_at=int,
    shut=int,  # samples in a row with the valve shut against a head
    shut_at=int,
    passing=float,  # the flow then, in percent of the typical
    leak=float,  # the mean flow over the samples for which the seat has been out of bounds
    leaked=int,
    play=play.STATE,
    age=int,  # samples in alarm
    due=int,
    worst=float,  # the highest score that has been reviewed
    **record.FIELDS,
)


class Judged(NamedTuple):
    samples: Samples
    failing: Array  # at each, when the valve's failure alarm was raised; 0 if none stands
    predictions: Predictions
    verdicts: Array

    def breach(self, row: int) -> Breach:
        verdict = self.verdicts[row]
        residual = self.predictions.rows[row]["measured"] - verdict["expected"]
        return Breach(verdict["statistic"], residual, verdict["extent"], verdict["blamed"])


class Evidence:
    def __init__(self, valves: Sequence[tuple[SymptomSources, HealthySymptoms]]) -> None:
        self.valves = records(VALVE, (_valve(*valve) for valve in valves))
        self.state = np.zeros(len(self.valves), STATE)

    def gather(
        self, judged: Judged, start: int, stop: int, trace: Array | None = None
    ) -> Iterator[int]:
        """Take in these samples, pausing after each at which an alarm is due for review."""
        trace = np.empty((0, SUMS), np.float32) if trace is None else trace
        arrays = self.valves, self.state, np.empty(SUMS, np.float32), *judged, trace
        while start < stop and (due := _gather(*arrays, start, stop)) >= 0:
            yield due
            start = due + 1

    def review_soon(self, valve: int) -> None:
        """Bring the next review forward, since this one fell on a sample that showed nothing."""
        state = self.state[valve]
        state["due"] = min(state["due"], state["age"] + max(FIRST_REVIEW, state["age"] // 64))

    def forget(self, valve: int) -> None:
        state = self.state[valve]
        state["filled"] = state["ignored"] = state["play"]["means"] = 0


def _valve(sources: SymptomSources, usual: HealthySymptoms) -> dict[str, Any]:
    layout, stem, flow = sources.layout, sources.stem, sources.flow
    trend = sources.relations[flow].trend if flow != ABSENT else Trend(0.0)
    shut, full = layout.ends(trend.driver) if flow != ABSENT else (0.0, 0.0)
    return {
        "relations": len(sources.relations),
        "stem": stem if usual.tremor else ABSENT,
        "flow": flow,
        "seat": sources.seat,
        "inlet": layout.slot("inlet_pressure"),
        "outlet": layout.slot("outlet_pressure"),
        "period": layout.period,
        "to_travel": sources.percent_of_travel(stem) if stem != ABSENT else 0.0,
        "tremor": usual.tremor,
        "typical": sources.typical_flow if flow != ABSENT else 1.0,
        "shut": shut,
        "near_seat": SHUT * abs(full - shut),
        "inlet_line": (usual.inlet.level, usual.inlet.loss),
        "outlet_line": (usual.outlet.level, usual.outlet.loss),
        "least_head": 0.5 * trend.head_range[0],
        "shows_play": sources.shows_play and trend.slope != 0,
        "stem_percent": sources.stem_percent if flow != ABSENT else 0.0,
        **{name: getattr(trend, name) for name in ("slope", "bend", "middle")},
    }


@kernel
def _gather(
    valves: Array,
    states: Array,
    sums: Array,
    samples: Samples,
    failing: Array,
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
        head = 1.0
        for column in range(SUMS):
            sums[column] = 0
        if valve["flow"] != ABSENT:
            flow = first + valve["flow"]
            inlet = values[cell + valve["inlet"]] if valve["inlet"] != ABSENT else 0.0
            outlet = values[cell + valve["outlet"]] if valve["outlet"] != ABSENT else 0.0
            head = rows[flow]["head"]
            _watch_seat(valve, state, rows[flow], head, time)
            if not np.isnan(verdicts[flow]["score"]):
                _weigh_flow(valve, rows[flow], inlet, outlet, head, sums)
                if valve["shows_play"] and head > valve["least_head"]:
                    _follow_plug(valve, state, rows[flow], sums[FLOWS])
        if valve["seat"] != ABSENT:
            seat = first + valve["seat"]
            _measure_leak(state, rows[seat], verdicts[seat])
        if valve["stem"] != ABSENT:
            stem, head = first + valve["stem"], head if valve["stem"] == valve["flow"] else 1.0
            if head > 0 and not np.isnan(verdicts[stem]["score"]):
                _follow_stem(valve, state, rows[stem], valve["to_travel"] / head, time, sums)
        for column in range(SUMS if len(trace) else 0):
            trace[index, column] = sums[column]
        if sums[STEMS] or sums[FLOWS]:
            _record(state, sums, time)

        if not failing[index]:
            state["age"] = 0
            continue
        score = 0.0
        for relation in range(first, first + valve["relations"]):
            if verdicts[relation]["blamed"] and verdicts[relation]["score"] > score:
                score = verdicts[relation]["score"]
        if _is_due(valve, state, score):
            return index
    return -1


@inlined
def _weigh_flow(
    valve: Record, row: Record, inlet: float, outlet: float, head: float, sums: Array
) -> None:
    percent = 100 / max(row["expected"], LEAST_FLOW * valve["typical"])
    doubt = percent * (min(row["below"], row["above"]) + row["transient"])
    sums[FLOWS] = weight = 1 / (1 + (doubt / FLOW_DOUBT) ** 2)
    sums[EXCESS] = weight * _within(percent * (row["measured"] - row["expected"]), WILD)
    excusable = row["above"] if row["measured"] > row["expected"] else row["below"]
    sums[DOUBT] = weight * _within(percent * (excusable + row["transient"]), WILD)
    sums[NARROWNESS] = weight * _within(percent * head, 1e9)
    sums[MEASURED] = _within(row["measured"] / valve["typical"], WILD / 100)
    sums[EXPECTED], sums[COMPARED] = _within(row["expected"] / valve["typical"], WILD / 100), 1
    if np.isfinite(inlet - outlet):
        load, sums[PRESSURES] = _within(row["measured"] / valve["typical"], WILD / 100) ** 2, 1
        sums[INLET] = _off_line(inlet, valve["inlet_line"], load)
        sums[OUTLET] = _off_line(outlet, valve["outlet_line"], load)


@inlined
def _follow_plug(valve: Record, state: Record, row: Record, weight: float) -> None:
    slope = valve["slope"] * math.exp(valve["bend"] * (row["opening"] - valve["middle"]))
    gap = valve["stem_percent"] * (row["measured"] - row["expected"]) / (slope * row["head"])
    stem = valve["stem_percent"] * row["opening"]
    play.follow(state["play"], stem, _within(gap, play.WIDTHS[-1]), weight)


@inlined
def _measure_leak(state: Record, row: Record, verdict: Record) -> None:
    if not verdict["broken"]:
        state["leaked"] = 0
    elif verdict["score"] >= 1:
        state["leaked"] = min(state["leaked"] + 1, LEAK_MEMORY)
        state["leak"] += (_within(row["measured"], 1e12) - state["leak"]) / state["leaked"]


@inlined
def _off_line(pressure: float, line: Array, load: float) -> float:
    return _within(pressure - line[0] - line[1] * load, WILD / 100 * abs(line[0]))


@inlined
def _within(value: float, most: float) -> float:
    return value if abs(value) < most else math.copysign(most, value)


@inlined
def _watch_seat(valve: Record, state: Record, row: Record, head: float, time: int) -> None:
    """A shut valve shows a leak best, though the loop is then seldom in use and judged."""
    shut = abs(row["opening"] - valve["shut"]) < valve["near_seat"] and head > valve["least_head"]
    state["shut"] = state["shut"] + 1 if shut and np.isfinite(row["measured"]) else 0
    if state["shut"] > SEATING:
        passing, state["shut_at"] = _within(100 * row["measured"] / valve["typical"], WILD), time
        state["passing"] += (passing - state["passing"]) / (state["shut"] - SEATING)


@inlined
def _follow_stem(
    valve: Record, state: Record, row: Record, scale: float, time: int, sums: Array
) -> None:
    asked, tremor = _within(scale * row["expected"], 1e9), valve["tremor"]
    at = asked + _within(scale * (row["measured"] - row["expected"]), WILD)
    doubt, offset = abs(scale) * (min(row["below"], row["above"]) + row["transient"]), at - asked
    if time - state["time"] != valve["period"]:
        if abs(at - state["rest"]) > tremor or state["time"] == 0:
            _settle(state, at, asked)
        state["at"], state["asked"], state["away"] = at, asked, 0

    # While the command moves fast, the offset shows the actuator's speed and not its friction.
    sums[STEMS] = weight = 1 / (1 + ((doubt + abs(asked - state["asked"])) / tremor) ** 2)
    sums[OFFSET], sums[SPREAD] = weight * offset, weight * abs(offset - state["centre"])
    state["centre"] += weight * (offset - state["centre"]) / CENTRING
    state["closing"] += ((state["at"] - at) * np.sign(offset) - state["closing"]) / MOVED

    move = at - state["rest"]
    way = 1 if move > tremor else -1 if move < -tremor else 0
    if way * state["away"] <= 0:
        state["away"], state["pushed"] = 0, 0.0
        state["left_at"], state["left_asked"] = state["at"], state["asked"]
    state["away"] += way
    state["unrest"] += (abs(way) - state["unrest"]) / 16
    state["pushed"] = max(state["pushed"], way * (asked - state["left_asked"]))
    if abs(state["away"]) <= 2 or way * (at - state["reached"]) < 0:
        state["reached"] = at
    _note_lead(valve, state, way, at, offset, doubt, time)
    if abs(state["away"]) == MOVED:
        weight = 1 / (1 + ((doubt + state["pushed"]) / tremor) ** 2)
        sums[RISES if way > 0 else FALLS] = weight
        sums[RISING if way > 0 else FALLING] = weight * (state["left_at"] - state["left_asked"])
        sums[JUMPED] = weight * (way * (state["reached"] - state["left_at"]) - state["pushed"])
        _settle(state, state["reached"], asked)
    elif state["unrest"] > 0.4:
        _settle(state, state["rest"], asked)
    elif not way and state["rested"] < 8:
        state["rested"] += 1
        state["rest"] += move / state["rested"]
    state["sweep"][0] = min(state["sweep"][0], asked)
    state["sweep"][1] = max(state["sweep"][1], asked)
    sweep = state["sweep"][1] - state["sweep"][0]
    if sweep > SEIZED > abs(state["led"]) and not way:
        same = abs(state["rest"] - state["seized_at"]) <= tremor
        state["seized_at"], state["ignored"] = state["rest"], max(sweep, same * state["ignored"])
    pulled = state["pulled"]
    if state["time"] == 0:
        pulled[0] = pulled[1] = asked
    pulled[0] = min(pulled[0] + (asked - pulled[0]) / PULL_MEMORY, asked)
    pulled[1] = max(pulled[1] + (asked - pulled[1]) / PULL_MEMORY, asked)
    state["time"], state["at"], state["asked"], state["doubt"] = time, at, asked, doubt


@inlined
def _note_lead(
    valve: Record, state: Record, way: int, at: float, offset: float, doubt: float, time: int
) -> None:
    """Note a stem that goes past its command and stays there, which friction cannot cause."""
    if state["led"] * offset < state["led"] ** 2 / 3:
        state["led"] = 0.0
    past = way * (at - state["left_asked"]) - state["pushed"]
    if state["led"]:
        if abs(state["away"]) == MOVED and past > way * state["led"] > 0:
            state["led"] = way * past
        if time - state["led_at"] == 2 * valve["period"]:
            state["centre"] = offset
        return
    by_itself = way * (state["left_at"] - state["left_asked"]) < past / 3
    # The controller's answer to the move must not excuse it, so take the doubt from before.
    if past > valve["tremor"] + min(doubt, state["doubt"]) and (
        by_itself or abs(state["away"]) == MOVED
    ):
        state["led"], state["led_at"] = way * past, time


@inlined
def _settle(state: Record, at: float, asked: float) -> None:
    state["rest"], state["rested"] = at, 1
    state["sweep"][0] = state["sweep"][1] = asked
    if abs(state["away"]) == MOVED:
        state["away"] = 0


@inlined
def _record(state: Record, sums: Array, time: int) -> None:
    """Add a bin. A full level merges its two oldest, and passes them to the next."""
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


@inlined
def _is_due(valve: Record, state: Record, score: float) -> bool:
    """Review ever more seldom as an alarm ages, and start again if the fault gets much worse."""
    if state["age"] == 0 or score > 4 * state["worst"]:
        state["age"], state["due"], state["worst"] = 0, FIRST_REVIEW, max(score, 1.0)
    state["age"] += 1
    if state["age"] < state["due"] or score < 1:
        return False
    state["due"] = state["age"] + min(state["age"], LONGEST_WAIT // valve["period"] + 1)
    state["worst"] = max(state["worst"], score)
    return True
