"""Predicts every relation of every sample, and says how far each prediction can be trusted."""

import math
from array import array
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from pipeline.compiled import Array, Rows, Struct, attributes, inlined, kernel, offsets, unsigned
from pipeline.method.models.extension import Extender
from pipeline.method.models.features import numbers_of, plain_value, radial_value
from pipeline.method.models.head import head_of
from pipeline.method.models.packed import Input, Packed
from pipeline.method.models.packed import Prediction as Prediction
from pipeline.method.models.relation import (
    DELAY_PLACES,
    HEAD,
    INDUCING_POINTS,
    MOST_INPUTS,
    OPENING,
    RADIAL,
    Gate,
    Relation,
)
from pipeline.method.signals.grid import Samples, step_to
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.processor import fetch_ahead

HEAD_DOUBT = 0.25  # share of the change due to a pressure drop that the history did not cover
GAUGE_ERROR = 0.0025  # of its reading, as a good transmitter's is
CHOKING = 1.1  # times the greatest head in the history
STEEPEST_TRIM = math.log(50)  # an equal-percentage trim passes 50 times more open than all but shut
CUT_OFF = 5  # times `stop`: the furthest from a stop that tight shut-off is set
INPUT_DOUBT = 1.5  # times the change that an input's slope suggests, past its range


class Lags(Struct):
    time: int
    step: int
    run: int  # the time for which its inputs have come without a break
    opening: float
    motion: float
    recent: Annotated[Array, float, DELAY_PLACES + 2]
    unkept: int  # samples since the newest of those but one
    context: Annotated[Array, float, MOST_INPUTS + 2]
    span: int  # of its gate, that the tag is in: 1, 2, or 0 for neither
    rested: int  # the time for which it has been there


class Predictions(NamedTuple):
    first: Array  # where each sample's rows start: one for each relation of its valve
    rows: Rows[Prediction]


def fading(lag: float, delay: float) -> float:
    """The share of the driver's recent motion that is remembered from one sample to the next."""
    return math.exp(-1 / (1.5 * (lag + delay) + 2))


@inlined
def taken_up(plug: float, driver: float, play: float) -> float:
    """Move a plug that its driver pulls along only once the play between them is taken up."""
    return min(max(plug, driver - play / 2), driver + play / 2)


class Packing(NamedTuple):
    """One valve's relations as plain numbers, whose places count from its own first."""

    relations: Rows[Packed]
    inputs: Rows[Input]
    numbers: bytes
    extended: list[Relation | None]  # those that have extensions

    @staticmethod
    def of(layout: Layout, relations: Sequence[Relation]) -> "Packing":
        numbers, rows = array("d"), []
        inputs: list[tuple[float, ...]] = []
        for relation in relations:
            first_knot = len(numbers)
            pairs = *relation.trend.knots, *(relation.gate.also if relation.gate else ())
            numbers.extend(number for pair in pairs for number in pair)
            rows.append(_relation(layout, relation, len(inputs), len(numbers), first_knot))
            numbers.frombytes(numbers_of(relation.remainder).tobytes())
            inputs += _inputs(relation)
        extended = [relation if relation.extensions else None for relation in relations]
        return Packing(Packed.rows(rows), Input.tuples(inputs), numbers.tobytes(), extended)


class Predictor:
    def __init__(self, valves: Sequence[Packing]) -> None:
        self.first_relation = offsets(len(valve.relations) for valve in valves)
        self._counts = np.diff(self.first_relation)
        self.relations = Packed.join([valve.relations for valve in valves])
        self.inputs = Input.join([valve.inputs for valve in valves])
        self.numbers = np.frombuffer(bytearray().join(valve.numbers for valve in valves))
        inputs = offsets(len(valve.inputs) for valve in valves)
        numbers = offsets(len(valve.numbers) for valve in valves) // self.numbers.itemsize
        starts = {"first_input": inputs, "first_number": numbers, "first_knot": numbers}
        for field, first in starts.items():
            self.relations[field] += np.repeat(first[:-1], self._counts)
        self.state = Lags.zeros(len(self.relations))
        extended = [relation for valve in valves for relation in valve.extended]
        self._extender = Extender(self.first_relation, extended)
        features = np.maximum(self.relations["features"], 2 * INDUCING_POINTS)
        self._room = (self.relations["inputs"] + features).max()  # for scaled inputs and features

    def predict(self, samples: Samples) -> Predictions:
        counts = self._counts.take(samples.valve)
        out = Predictions(np.cumsum(counts) - counts, Prediction.empty(counts.sum()))
        settings = self.first_relation, self.relations, self.inputs, self.numbers
        _predict(*settings, self.state, np.empty(self._room), samples, out)
        self._extender.extend(samples, *out)
        return out


def _inputs(relation: Relation) -> list[tuple[float, ...]]:
    r = relation.remainder
    carried = r.carried if len(r.carried) else np.zeros(len(r.inputs))
    used = zip(r.inputs, r.low, r.high, r.mean, r.scale, r.sensitivity, carried, strict=True)
    return [*used, *((c.slot, c.low, c.high, 0, 1, c.sensitivity, 0) for c in relation.cautions)]


def _relation(
    layout: Layout, relation: Relation, first_input: int, first_number: int, first_knot: int
) -> dict[str, Any]:
    period = layout.period
    trend, remainder = relation.trend, relation.remainder
    gate = relation.gate or Gate(ABSENT, ((0.0, 0.0),))
    return {
        **attributes(trend.head),
        **attributes(trend),
        **attributes(remainder),
        **attributes(relation),
        "period": period,
        "positioned": relation.trend.driver == layout.slot("command"),
        "gain": 1 / (1 + trend.lag),
        "fade": fading(trend.lag, trend.delay),
        "settling": math.ceil(trend.delay + 3 * trend.lag) * period,
        "context_gain": 1 / (1 + relation.context_lag),
        "gate": gate.slot,
        "spans": (*gate.spans[0], *gate.spans[-1]),
        "rest": gate.rest,
        "also": len(gate.also),
        "first_knot": first_knot,
        "knots": len(trend.knots),
        "first_input": first_input,
        "inputs": len(remainder.inputs),
        "cautions": len(relation.cautions),
        "first_number": first_number,
        "features": len(remainder.weights),
        "has_variance": remainder.covariance.size > 0,
    }


@kernel
def _predict(
    first_relation: Array,
    relations: Rows[Packed],
    inputs: Rows[Input],
    numbers: Array,
    states: Rows[Lags],
    scaled: Array,
    samples: Samples,
    out: Predictions,
) -> None:
    values = samples.values
    for index in range(len(samples.time)):
        first, cell = first_relation[samples.valve[index]], samples.cell[index]
        for number in range(first, first_relation[samples.valve[index] + 1]):
            relation, state = relations[unsigned(number)], states[unsigned(number)]
            row = out.rows[unsigned(out.first[index] + number - first)]
            fetch_ahead(out.rows, out.first[index] + number - first)
            row.measured, row.scale = values[unsigned(cell + relation.target)], 1.0
            row.expected, row.settled = relation.level, True
            row.below = row.above = row.transient = row.opening = 0.0
            step = step_to(state, samples.time[index], relation.period)
            state.run = state.run + step if step and state.run else relation.period
            row.speaks = relation.gate == ABSENT or _is_open(relation, state, numbers, values, cell)
            seating = 0.0
            if relation.driver != ABSENT:
                _follow(relation, state, values[cell + relation.driver])
                seating = _along_curve(relation, state, numbers, row)
            row.head = 1.0
            if relation.inlet != ABSENT:
                _under_head(relation, values, cell, row)
            if relation.features:
                _add_remainder(relation, state, inputs, numbers, scaled, values, cell, row)
            for caution in range(relation.inputs, relation.inputs + relation.cautions):
                source = inputs[relation.first_input + caution]
                value = values[cell + source.slot]
                past = max(source.low - value, value - source.high)
                if 0 < past < np.inf:
                    row.below += source.sensitivity * past
                    row.above += source.sensitivity * past
            if np.isfinite(row.expected) and np.isfinite(row.measured):
                if seating:
                    error, seating = row.measured - row.expected, seating * row.head
                    row.expected += min(max(error, min(seating, 0.0)), max(seating, 0.0))
                low, high = relation.limits[0], relation.limits[1]
                if not low <= row.expected <= high:  # the band's near edge stays where it was
                    beyond = row.expected - min(max(row.expected, low), high)
                    row.expected -= beyond
                    row.below = max(row.below - max(beyond, 0.0), 0.0)
                    row.above = max(row.above + min(beyond, 0.0), 0.0)
                if relation.typical > 0:
                    row.scale = max(1.0, row.expected / relation.typical)
            else:
                row.expected = np.nan


@inlined
def _is_open(relation: Packed, state: Lags, numbers: Array, values: Array, cell: int) -> bool:
    value, spans = values[cell + relation.gate], relation.spans
    span = 1 if spans[0] <= value <= spans[1] else 2 if spans[2] <= value <= spans[3] else 0
    first = relation.first_knot + 2 * relation.knots  # its pairs follow the knots
    for at in range(first, first + 2 * relation.also, 2):
        span = span if values[cell + int(numbers[at])] <= numbers[at + 1] else 0
    state.rested = state.rested + state.step if span == state.span else 0
    state.span = span
    return bool(span and state.rested >= relation.rest)


@inlined
def _follow(relation: Packed, state: Lags, driver: float) -> None:
    """Pass the driver through the delay and the lag, starting afresh after any gap."""
    recent = state.recent
    if not np.isfinite(driver):
        state.run, state.opening = 0, np.nan
        return
    driver = min(max(driver, relation.travel[0]), relation.travel[1])
    delay, gain, fade = relation.delay, relation.gain, relation.fade
    fresh = state.run == relation.period
    driver = driver if fresh else taken_up(recent[0], driver, relation.play)
    if fresh:
        state.opening, state.motion = driver, 0.0
    else:
        if state.step != relation.period:  # the feed has become slower
            periods = state.step / relation.period
            delay, gain, fade = delay / periods, 1 - (1 - gain) ** periods, fade**periods
        state.motion = fade * state.motion + abs(driver - recent[0])
    late = _delayed(state, driver, delay, fresh) if delay else driver
    state.opening, recent[0] = state.opening + gain * (late - state.opening), driver


@inlined
def _delayed(state: Lags, driver: float, delay: float, fresh: bool) -> float:
    """A delay longer than the places kept remembers only every so many samples."""
    recent, stride = state.recent, max(math.ceil(delay / DELAY_PLACES), 1)
    state.unkept += 1
    if fresh or state.unkept >= stride:
        state.unkept = 0
        for age in range(DELAY_PLACES + 1, 0, -1):
            recent[age] = driver if fresh else recent[age - 1]
    recent[0], newest = driver, 1 + state.unkept
    place = delay / newest if delay < newest else 1 + (delay - newest) / stride
    whole = min(int(place), DELAY_PLACES)
    return float(recent[whole] + (place - whole) * (recent[whole + 1] - recent[whole]))


@inlined
def _along_curve(relation: Packed, state: Lags, numbers: Array, row: Prediction) -> float:
    """Return what the target loses if a positioner drives the stem onto a stop that is near."""
    opening, bend, slope = state.opening, relation.bend, relation.slope
    inside = min(max(opening, relation.driver_range[0]), relation.driver_range[1])
    rise, past = inside - relation.middle, opening - inside
    straight = curved = slope * past
    if bend != 0:
        growth = math.exp(bend * rise)
        rise, slope = (growth - 1) / bend, slope * growth
        straight = slope * past
        curved = slope * math.expm1(bend * past) / bend if past != 0 else 0.0
    edge = relation.level + relation.slope * rise
    steepest = abs(straight)
    if relation.knots:
        knots = numbers[relation.first_knot :]
        edge = _between_knots(knots, relation.knots, inside)
        if past != 0:
            straight = curved = past * end_slope(knots, relation.knots, past > 0)
    row.expected = edge + curved
    row.opening, row.settled = opening, state.run > relation.settling
    row.transient = abs(slope) * max(state.motion - relation.usual_motion, 0.0)

    if past != 0:
        rising = slope * past > 0
        least, most = min(abs(straight), abs(curved)), max(steepest, abs(straight), abs(curved))
        if relation.typical > 0 and edge > 0:
            # A narrow history cannot tell a linear trim from an equal-percentage one.
            percentage = edge * abs(math.expm1(min(straight / edge, 4.0)))
            widest = STEEPEST_TRIM * abs(past) / (relation.travel[1] - relation.travel[0])
            least, most = min(least, percentage), max(most, percentage)
            most = max(most, edge * math.expm1(widest)) if rising else most
            # Real curves flatten as the valve opens, most where no tag shows the pipes' losses.
            flat = 1 + (2.0 if relation.inlet == ABSENT else 0.4) * abs(straight) / edge
            least, most = (least / flat, most) if rising else (least, most * flat)
        near = abs(curved) - relation.response[0] * least
        far = relation.response[1] * most - abs(curved)
        row.below, row.above = (near, far) if rising else (far, near)
    to_stop = relation.travel[int(2 * opening > relation.travel[0] + relation.travel[1])] - opening
    if abs(to_stop) < relation.stop:
        row.below += abs(slope) * relation.stop
        row.above += abs(slope) * relation.stop
    cut_off = relation.positioned and abs(to_stop) < CUT_OFF * relation.stop
    return float(slope * to_stop * cut_off)


@inlined
def _between_knots(knots: Array, count: int, x: float) -> float:
    at = 0
    while at < 2 * count - 4 and x > knots[at + 2]:
        at += 2
    share = (x - knots[at]) / (knots[at + 2] - knots[at])
    return float(knots[at + 1] + share * (knots[at + 3] - knots[at + 1]))


@inlined
def end_slope(knots: Array, count: int, top: bool) -> float:
    """The slope over the last third of the knots, which are laid out as x, y, x, y."""
    reach = 2 * max(count // 3, 1)
    at = 2 * count - 2 - reach if top else 0
    return float((knots[at + reach + 1] - knots[at + 1]) / (knots[at + reach] - knots[at]))


@inlined
def _under_head(relation: Packed, values: Array, cell: int, row: Prediction) -> None:
    inlet, outlet = values[cell + relation.inlet], values[cell + relation.outlet]
    head, zero = np.nan, relation.zero
    if relation.temperature != ABSENT and np.isfinite(values[cell + relation.temperature]):
        warmer = values[cell + relation.temperature] - relation.usual_temperature
        zero += relation.warming * warmer
    if np.isfinite(inlet) and np.isfinite(outlet):
        head = head_of(inlet, outlet, zero, relation.choke, relation.gas)
    low, high = relation.head_range[0], relation.head_range[1]
    doubt = HEAD_DOUBT * abs(row.expected) * max(low - head, head - high, 0.0)
    # A drop far greater than any seen may choke the valve, and then adds no flow at all.
    choking = abs(row.expected) * max(head - CHOKING * high, 0.0)
    row.below = row.below * head + doubt + choking
    row.above = row.above * head + doubt
    if relation.choke <= 1 and not relation.gas:
        # A liquid that choked throughout its history may stay choked at a smaller drop.
        choked = min(head_of(inlet, -np.inf, min(zero, 0.0), relation.choke, False), low)
        row.above += abs(row.expected) * max(choked - head, 0.0)
    # It may be a plain liquid after all, which only a drop that the history lacked would show.
    drop, drops = max(inlet - outlet, 0.0), relation.drops
    if drop > drops[1]:
        row.above += abs(row.expected) * head * (math.sqrt(drop / drops[1]) - 1)
    elif drop < drops[0]:
        row.below += abs(row.expected) * head * (1 - math.sqrt(drop / drops[0]))
    row.expected *= head
    row.transient *= head
    if drop > 0:  # a small one is the difference of two large readings
        row.transient += abs(row.expected) * min(GAUGE_ERROR * abs(inlet) / (2 * drop), 1.0)
    row.head = head


@inlined
def _add_remainder(
    relation: Packed,
    state: Lags,
    inputs: Rows[Input],
    numbers: Array,
    scaled: Array,
    values: Array,
    cell: int,
    row: Prediction,
) -> None:
    doubt, head = 0.0, row.head
    for number in range(relation.inputs):
        source = inputs[relation.first_input + number]
        slot = source.slot
        value = row.opening if slot == OPENING else head if slot == HEAD else values[cell + slot]
        if not np.isfinite(value):
            row.expected = np.nan
            if relation.context_gain < 1:
                state.run = 0
            return
        if slot >= 0 and relation.context_gain < 1:
            gain = relation.context_gain if state.run > relation.period else 1.0
            state.context[number] += gain * (value - state.context[number])
            value = state.context[number]
        inside = min(max(value, source.low), source.high)
        doubt += INPUT_DOUBT * source.sensitivity * abs(value - inside)
        row.expected += source.carried * (value - inside)
        scaled[number] = (inside - source.centre) / source.scale

    own = numbers[relation.first_number :]
    if relation.form == RADIAL:
        total, variance = radial_value(relation, own, scaled)
    else:
        total, variance = plain_value(relation, own, scaled)
    doubt += 2 * math.sqrt(max(variance, 0.0))
    row.expected += total
    row.below += doubt
    row.above += doubt
