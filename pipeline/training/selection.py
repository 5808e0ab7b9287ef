"""Chooses a relation's family by blocked cross-validation, and collects its unseen residuals."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from pipeline.align.layout import ABSENT
from pipeline.compiled import Array
from pipeline.engine.model import Validation
from pipeline.models.families import FAMILIES
from pipeline.models.predictor import PREDICTION, Predictor
from pipeline.models.relation import HEAD, OPENING, Relation, Remainder, Trend
from pipeline.models.remainder import fit_remainder, useful_inputs
from pipeline.training.history import History, samples_of
from pipeline.training.physics import Physics, physics_of
from pipeline.training.plans import Plan

FOLDS = 4
FINAL_BLOCK = 0.15
GAP = 0.02  # of the history, on each side of a fold
MOST_ROWS = 3000  # neighbouring samples repeat each other, so more add time and no accuracy
BLOCKS = 4  # in each fold, whose errors are compared
NEGLIGIBLE = 0.03  # a gain in error that is not worth a more complex model
CHOICES = ("trend", *FAMILIES)


@dataclass(frozen=True)
class Selected:
    relation: Relation
    validation: Validation
    unseen: Array  # a prediction for each sample, by a model that had not learned from it


def select(history: History, plan: Plan, rows: Array, forced: str | None) -> Selected:
    """Fit a relation to `rows` of the history."""
    early, final = np.split(rows, [round(len(rows) * (1 - FINAL_BLOCK))])
    physics = physics_of(history, plan, early)
    folds = [(_apart(early, test), test) for test in np.array_split(early, FOLDS)]
    inputs, pruned = _inputs(physics, early, forced)
    trends = [physics.fit(train) for train, _ in folds]

    remainders, errors = {}, {}
    for family in _candidates(plan, inputs, forced):
        remainders[family] = [
            _fit(physics, trend, family, inputs, train)
            for trend, (train, _) in zip(trends, folds, strict=True)
        ]
        parts = zip(trends, remainders[family], (test for _, test in folds), strict=True)
        errors[family] = np.concatenate([_errors(physics, *part) for part in parts])
    chosen = forced if forced in errors else simplest(errors)

    def relation_of(trend: Trend, remainder: Remainder, train: Array) -> Relation:
        cautions = physics.cautions(trend, remainder.inputs, _thinned(train))
        return replace(physics.relation(trend), remainder=remainder, cautions=cautions)

    def relation_from(train: Array) -> Relation:
        trend = physics.fit(train)
        return relation_of(trend, _fit(physics, trend, chosen, inputs, train), train)

    last = relation_from(_apart(early, final))
    models = list(map(relation_of, trends, remainders[chosen], (train for train, _ in folds)))
    validation = Validation(
        errors={family: float(blocks.mean()) for family, blocks in errors.items()},
        chosen=chosen,
        final_error=float(_errors(physics, last.trend, last.remainder, final).mean()),
        pruned=tuple(history.layout.tags[slot].label for slot in pruned),
    )
    starts = [test[0] for _, test in folds] + [final[0]]
    return Selected(relation_from(rows), validation, _unseen(history, [*models, last], starts))


def simplest(errors: dict[str, Array]) -> str:
    """Return the first family whose errors, block by block, are not clearly worse than the best."""
    best = min(errors.values(), key=np.mean)
    critical = stats.t.ppf(0.95, len(best) - 1) / np.sqrt(len(best))
    return next(
        family
        for family, blocks in errors.items()
        if np.mean(blocks - best)
        <= max(critical * np.std(blocks - best, ddof=1), NEGLIGIBLE * best.mean())
    )


def _candidates(plan: Plan, inputs: tuple[int, ...], forced: str | None) -> list[str]:
    if not inputs:
        return ["trend"]
    if forced:
        return list(dict.fromkeys(["trend", forced]))
    return [family for family in CHOICES if family != "pca" or plan.kind == "signal"]


def _inputs(physics: Physics, rows: Array, forced: str | None) -> tuple[tuple[int, ...], list[int]]:
    """Return the remainder's inputs, and the context that Lasso dropped."""
    trend = physics.fit(rows)
    # Where the history does not show the slope, a remainder would learn the controller instead.
    derived: tuple[int, ...] = ()
    if trend.measured or (forced and trend.driver != ABSENT):
        derived = (OPENING,) if trend.inlet == ABSENT else (OPENING, HEAD)
    context = tuple(s for s in physics.plan.context if s not in (trend.inlet, trend.outlet))
    if not context:
        return derived, []
    few = _thinned(physics.near(trend, rows))
    order = np.arange(len(few))
    folds = [(_apart(order, test), test) for test in np.array_split(order, FOLDS)]
    x = physics.inputs(derived + context, few)
    useful = useful_inputs(x, physics.left_by(trend, few), folds)[len(derived) :]
    kept = tuple(slot for slot, keep in zip(context, useful, strict=True) if keep)
    if forced and not derived + kept:
        return context[:6], list(context[6:])
    return derived + kept, [slot for slot in context if slot not in kept]


def _apart(rows: Array, test: Array) -> Array:
    gap = GAP * len(rows)
    apart: Array = rows[(rows < test[0] - gap) | (rows > test[-1] + gap)]
    return apart


def _thinned(rows: Array) -> Array:
    if len(rows) <= MOST_ROWS:
        return rows
    # At random, since an even stride could fall in step with an oscillation.
    return np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))


def _fit(
    physics: Physics, trend: Trend, family: str, inputs: tuple[int, ...], rows: Array
) -> Remainder:
    rows = _thinned(physics.near(trend, rows))
    return fit_remainder(family, inputs, physics.inputs(inputs, rows), physics.left_by(trend, rows))


def _errors(physics: Physics, trend: Trend, remainder: Remainder, rows: Array) -> Array:
    """Return the mean absolute error in each block of `rows`."""
    rows = _thinned(physics.near(trend, rows))
    table = np.column_stack([physics.left_by(trend, rows), physics.inputs(remainder.inputs, rows)])
    columns = tuple(range(1, table.shape[1]))
    alone = Relation("signal", 0, Trend(0.0), replace(remainder, inputs=columns))
    predicted = Predictor([(physics.history.layout, [alone])]).predict(samples_of(rows, table)).rows
    errors = np.abs(predicted["measured"] - predicted["expected"])
    return np.array([block.mean() for block in np.array_split(errors, BLOCKS)])


def _unseen(history: History, models: list[Relation], starts: list[int]) -> Array:
    unseen = np.empty(len(history.time), PREDICTION)
    edges = [0, *starts[1:], len(unseen)]
    for model, start, stop in zip(models, edges, edges[1:], strict=False):
        run_up = min(start, 500)  # for the lag to settle
        unseen[start:stop] = history.predict(model, slice(start - run_up, stop))[run_up:]
    return unseen
