"""What a valve gives at each opening: by its baseline model, and as measured."""

from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.training.history import History
from pipeline.method.models.relation import Relation
from pipeline.method.relations import kind_of
from pipeline.method.signals.layout import ABSENT, Tag
from pipeline.pages.thinning import Rows

POINTS = 81
LEAST_FLOW = 0.05  # of the usual; a ratio to less than this says nothing


@dataclass(frozen=True)
class Curve:
    opening: Array
    value: Array
    learned: tuple[float, float]  # the openings that its history covered


def driver_of(model: ValveModel, relation: Relation) -> Tag | None:
    """Return the command or position against which this relation is a curve, if it is one."""
    curved = kind_of(relation).has_curve and not model.layout.action.on_off
    return model.layout.tags[relation.trend.driver] if curved else None


def baseline_curve(
    model: ValveModel, relation: Relation, baseline: ValveModel, seen: Array
) -> Curve:
    """Trace the baseline's twin of `relation` over the openings that it learned or are `seen`."""
    twins = [
        w.relation
        for w in baseline.watches
        if _roles(baseline, w.relation) == _roles(model, relation)
    ]
    source, twin = (baseline, twins[0]) if twins else (model, relation)
    ends = np.r_[twin.trend.driver_range, seen]
    opening = np.linspace(np.nanmin(ends), np.nanmax(ends), POINTS)
    return Curve(opening, _usual(source, twin, opening, model), twin.trend.driver_range)


def at_usual_conditions(model: ValveModel, relation: Relation, rows: Rows) -> Array:
    """Take the effect of pressures and context out of what was measured."""
    measured, expected = rows["measured"], rows["expected"]
    if model.layout.tags[relation.target].role == "position":
        return measured
    usual = _usual(model, relation, rows["opening"], model)
    corrected: Array = usual + measured - expected
    if relation.trend.head.inlet != ABSENT:
        flowing = expected > LEAST_FLOW * abs(relation.typical)
        np.divide(usual * measured, expected, out=corrected, where=flowing)
    return corrected


def _roles(model: ValveModel, relation: Relation) -> tuple[str, ...]:
    slots = relation.target, relation.trend.driver
    return relation.kind, *(model.layout.tags[slot].label for slot in slots if slot != ABSENT)


def _usual(model: ValveModel, relation: Relation, opening: Array, present: ValveModel) -> Array:
    """Predict at rest at each opening, with every other tag at its `present` usual value."""
    typical = {tag.label: tag.typical for tag in present.layout.tags}
    usual = [typical.get(tag.label, tag.typical) for tag in model.layout.tags]
    values = np.tile(usual, (len(opening), 1))
    values[:, relation.trend.driver] = opening
    never_consecutive = np.zeros(len(opening), np.int64)  # so no lag applies
    history = History(model.layout, never_consecutive, values, never_consecutive)
    return history.predict(relation)["expected"]
