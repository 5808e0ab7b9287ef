"""Asks a valve's model what it expects at given conditions, and what the valve has in hand."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import sqlalchemy as sql

from pipeline.clock import DAY, WEEK
from pipeline.engine.model import ValveModel
from pipeline.errors import InputError
from pipeline.jobs.maintenance.deviation import Hours
from pipeline.jobs.training.history import History
from pipeline.method.models import packed
from pipeline.method.models.relation import HEAD, OPENING, Relation
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY
from pipeline.method.signals.layout import ABSENT, OPENINGS, Layout
from pipeline.method.tests.base import JUMP
from pipeline.method.tests.settings import Setting
from pipeline.roles import role_named
from pipeline.store.summaries import last_reading

EDGE = 0.02  # of a learned range; so little past it is only rounding
LEAST_FLOW = 0.05  # of the typical; a valve that passes less says nothing of its capacity


@dataclass(frozen=True)
class Prediction:
    valve: str
    signal: str
    unit: str | None
    expected: float
    low: float | None  # the band outside which a few readings in a row raise an alarm
    high: float | None
    inputs: dict[str, float]
    assumed: tuple[str, ...]  # the inputs that were not given, and are at their usual values
    extrapolated: bool
    outside: tuple[str, ...]  # how the inputs lie outside what was learned
    unused: tuple[str, ...] = ()  # what was given, and plays no part in any prediction


@dataclass(frozen=True)
class SpareCapacity:
    flow: float  # over the last day in which it was judged
    opening: float  # likewise, in the unit of its position or command
    most: float  # wide open, at the same pressures
    least: float  # the same, where the model is in doubt and that doubt goes against the valve
    spare: float  # the least that it has in hand, as a share of `flow`
    unit: str | None
    extrapolated: bool
    text: str


def predict(model: ValveModel, given: Mapping[str, float | str]) -> list[Prediction]:
    """Predict, at rest, each tag that depends on those given. A position may lead on to a flow."""
    layout = model.layout
    known = {_slot(layout, name): _number(name, value) for name, value in given.items()}
    if len(known) < len(given):
        raise InputError("one input is given twice, under two of its names")
    for slot in known.keys() & layout.slots(*OPENINGS):
        tag, (low, high) = layout.tags[slot], layout.tags[slot].travel
        if not min(low, tag.least) <= known[slot] <= max(high, tag.most):
            raise InputError(f"the {tag.label} of {model.valve} runs from {low:g} to {high:g}")
    values = np.array([known.get(slot, tag.typical) for slot, tag in enumerate(layout.tags)])
    given_slots, unused, found = set(known), set(known), []
    for setting in model.watched():
        relation = setting.relation
        inputs = _inputs(relation)
        if relation.target in known.keys() - given_slots or known.keys().isdisjoint(inputs):
            continue
        if relation.gate and not any(
            a <= values[relation.gate.slot] <= b for a, b in relation.gate.spans
        ):
            continue
        found.append(_prediction(setting, values, [one for one in inputs if one not in known]))
        values[relation.target] = known.setdefault(relation.target, found[-1].expected)
        unused -= set(inputs)
    if not found:
        usable = {slot for watch in model.watches for slot in _inputs(watch.relation)}
        names = ", ".join(layout.tags[slot].label for slot in sorted(usable))
        hint = f"give some of {names}, as name=value" if names else "its tags have no inputs"
        raise InputError(f"the model of {model.valve} predicts nothing from that; {hint}")
    labels = tuple(layout.tags[slot].label for slot in sorted(unused))
    return [replace(one, unused=labels) for one in found]


def spare_capacity(connection: sql.Connection, model: ValveModel) -> SpareCapacity | None:
    """Carry the last day's flow along the valve's curve to its stop. None without such a flow."""
    layout, seen = model.layout, last_reading(connection, model.valve)
    flows = (w.relation for w in model.watches if kind_of(w.relation).shows == CAPACITY)
    relation = next((one for one in flows if layout.tags[one.target].role == "flow"), None)
    if relation is None or layout.action.on_off:
        return None
    hours = Hours.load(connection, model.valve, relation.signal, seen - WEEK)
    hours = hours[np.minimum(hours.measured, hours.expected) > LEAST_FLOW * relation.typical]
    if not len(hours):
        return None
    hours = hours[hours.start > hours.start[-1] - DAY]
    flow, opening = float(np.mean(hours.measured)), float(np.mean(hours.opening))
    driver, unbounded = relation.trend.driver, replace(relation, limits=(-1e300, 1e300))
    values = np.array([tag.typical for tag in layout.tags])
    shut, full = layout.ends(driver)
    now, wide = (
        _row(layout, unbounded, np.where(np.arange(len(values)) == driver, at, values))
        for at in (opening, full)
    )
    if not now.expected > 0:
        return None
    # Today's pressures, and any wear, are in the measured flow.
    most, least = (
        max(flow * float(value / now.expected), flow)
        for value in (wide.expected, wide.expected - wide.below)
    )
    learned = max(relation.trend.driver_range, key=lambda end: (end - shut) / (full - shut))
    share, reached = ((at - shut) / (full - shut) for at in (opening, learned))
    unit, extrapolated = layout.tags[relation.target].unit, reached < 0.95
    text = (
        f"It passes {_figure(flow, unit)} at {share:.0%} open. Wide open, it could pass about "
        f"{_figure(most, unit)}, and at least {least / flow - 1:.0%} more than now, if the pump "
        "and line can keep up today's pressures"
    )
    if extrapolated:
        text += f". That is extrapolated from openings of up to {reached:.0%}"
    return SpareCapacity(flow, opening, most, least, least / flow - 1, unit, extrapolated, text)


def _prediction(setting: Setting, values: np.ndarray, assumed: list[int]) -> Prediction:
    layout, relation, tolerated = setting.layout, setting.relation, setting.tolerated
    row, labels = _row(layout, relation, values), [tag.label for tag in layout.tags]
    expected, reach = float(row.expected), setting.limits[JUMP] * float(row.scale)
    low = max(expected - row.below - tolerated.below - reach, relation.limits[0])
    high = min(expected + row.above + tolerated.above + reach, relation.limits[1])
    outside = (
        ()
        if _is_extended(relation, values, row)
        else tuple(_outside(layout, relation, values, row))
    )
    return Prediction(
        layout.valve,
        labels[relation.target],
        layout.tags[relation.target].unit,
        expected,
        float(low) if math.isfinite(reach) else None,
        float(high) if math.isfinite(reach) else None,
        {labels[slot]: float(values[slot]) for slot in _inputs(relation)},
        tuple(labels[slot] for slot in assumed),
        bool(outside),
        outside,
    )


def _row(layout: Layout, relation: Relation, values: np.ndarray) -> packed.Prediction:
    never_consecutive = np.zeros(1, np.int64)  # so no lag applies
    history = History(layout, never_consecutive, values[None], never_consecutive)
    row: packed.Prediction = history.predict(relation)[0]
    return row


def _inputs(relation: Relation) -> list[int]:
    head, gate = relation.trend.head, relation.gate.slot if relation.gate else ABSENT
    slots = (
        relation.trend.driver,
        head.inlet,
        head.outlet,
        head.temperature,
        *relation.remainder.inputs,
    )
    if kind_of(relation).name == "seat":
        slots = (gate,)
    return list(dict.fromkeys(slot for slot in slots if slot not in (ABSENT, OPENING, HEAD)))


def _outside(
    layout: Layout, relation: Relation, values: np.ndarray, row: packed.Prediction
) -> Iterator[str]:
    trend = relation.trend
    beyond = False
    for slot in _inputs(relation) if trend.driver != ABSENT or relation.remainder.inputs else ():
        tag = layout.tags[slot]
        low, high = (tag.least, tag.most)
        if slot == trend.driver:
            low, high = max(low, trend.driver_range[0]), min(high, trend.driver_range[1])
        if abs(values[slot] - (low + high) / 2) > (0.5 + EDGE) * (high - low):
            beyond |= slot in (trend.head.inlet, trend.head.outlet)
            yield f"{tag.label} is {values[slot]:.4g}, and the history had {low:.4g} to {high:.4g}"
    if (
        trend.head.inlet != ABSENT
        and not beyond
        and not trend.head_range[0] <= row.head <= trend.head_range[1]
    ):
        yield "the history had no such pressure drop"


def _is_extended(relation: Relation, values: np.ndarray, row: packed.Prediction) -> bool:
    """Say whether retraining has added a range that holds these values."""
    derived = {OPENING: row.opening, HEAD: row.head}
    return any(
        all(
            abs((derived[axis.slot] if axis.slot in derived else values[axis.slot]) - axis.middle)
            <= axis.reach
            for axis in extension.axes
        )
        for extension in relation.extensions
    )


def _slot(layout: Layout, name: str) -> int:
    for slot, tag in enumerate(layout.tags):
        if role_named(name) == tag.label or name.strip().casefold() == tag.name.casefold():
            return slot
    labels = ", ".join(tag.label for tag in layout.tags)
    raise InputError(f"{layout.valve} has no {name!r}, only {labels}")


def _number(name: str, value: float | str) -> float:
    try:
        number = float(value.strip().removesuffix("%") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) < 1e30:
        raise InputError(f"{name} is {value!r}; give a number such as 60 or 7.5")
    return number


def _figure(value: float, unit: str | None) -> str:
    return (
        f"{np.format_float_positional(value, 3, fractional=False, trim='-')} {unit or ''}".strip()
    )
