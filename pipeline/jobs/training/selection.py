"""Chooses a relation's family by blocked cross-validation, and collects its unseen residuals."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from pipeline.compiled import Array, Rows
from pipeline.engine.model import Validation
from pipeline.jobs.training.history import History, samples_of
from pipeline.method.models.design import Design
from pipeline.method.models.predictor import Packing, Prediction, Predictor
from pipeline.method.models.relation import HEAD, MOST_INPUTS, OPENING, Relation, Remainder, Trend
from pipeline.method.models.remainder import fit_remainder, useful_inputs
from pipeline.method.models.trend import curve_of, enough_of
from pipeline.method.relations.kind import FEWEST_ROWS, Kind
from pipeline.method.signals.layout import ABSENT

FOLDS = 4
FINAL_BLOCK = 0.15
GAP = 0.02  # of the history, on each side of a fold
MOST_ROWS = 3000  # neighbouring samples repeat each other, so more add time and no accuracy
BLOCKS = 4  # in each fold, whose errors are compared
NEGLIGIBLE = 0.03  # a gain in error that is not worth a more complex model
COSTLY = "gp"  # it takes longer to fit than all the rest of a valve
IN_STEP = 0.5  # the share of the head's variance that the opening may explain
TURNS_BACK = 0.05  # of a curve's whole rise; less is the ripple of any flexible fit
CHOICES = ("trend", "ridge", "pls", "pca", "polynomial", "gp", "mlp")  # simplest first


@dataclass(frozen=True)
class Selected:
    relation: Relation
    validation: Validation
    unseen: Rows[Prediction]  # for each sample, by a model that had not learned from it


def early_part(rows: Array) -> Array:
    """Leave out the final block, which takes no part in any choice."""
    return rows[: round(len(rows) * (1 - FINAL_BLOCK))]


def select(
    history: History, kind: Kind, design: Design, rows: Array, forced: str | None
) -> Selected:
    """Fit a relation to `rows` of the history."""
    if len(rows) < FEWEST_ROWS:  # it seldom speaks, and rests on physics alone
        relation = replace(design.form, trend=kind.trend(design, rows))
        return Selected(relation, Validation(), history.predict(relation))
    early, final = np.split(rows, [len(early_part(rows))])
    folds = [(_apart(early, test), test) for test in np.array_split(early, FOLDS)]
    inputs, pruned = _inputs(kind, design, early, forced)
    trends = [kind.trend(design, train) for train, _ in folds]

    remainders: dict[str, dict[int, Remainder]] = defaultdict(dict)

    def trial(family: str, fold: int) -> Array:
        (train, test), trend = folds[fold], trends[fold]
        remainders[family][fold] = _fit(kind, design, trend, family, inputs, train)
        return _errors(design, trend, remainders[family][fold], test)

    errors = race(_candidates(kind, inputs, forced), trial, forced)
    chosen = forced if forced in errors else simplest(errors)
    sound = dict(errors)
    while kind.has_curve and not forced and _turns_back(kind, design, chosen, inputs, rows):
        del sound[chosen]
        chosen = simplest(sound)

    def relation_of(trend: Trend, remainder: Remainder, train: Array) -> Relation:
        cautions = kind.cautions(design, trend, remainder.inputs, enough_of(train, MOST_ROWS))
        return replace(design.form, trend=trend, remainder=remainder, cautions=cautions)

    def relation_from(train: Array) -> Relation:
        trend = kind.trend(design, train)
        return relation_of(trend, _fit(kind, design, trend, chosen, inputs, train), train)

    last = relation_from(_apart(early, final))
    models = [relation_of(trends[n], remainders[chosen][n], folds[n][0]) for n in range(FOLDS)]
    validation = Validation(
        errors={family: float(blocks.mean()) for family, blocks in errors.items()},
        chosen=chosen,
        final_error=float(_errors(design, last.trend, last.remainder, final).mean()),
        pruned=tuple(history.layout.tags[slot].label for slot in pruned),
    )
    starts = [test[0] for _, test in folds] + [final[0]]
    return Selected(relation_from(rows), validation, _unseen(history, [*models, last], starts))


def race(
    families: Sequence[str], trial: Callable[[str, int], Array], forced: str | None
) -> dict[str, Array]:
    """Give the errors, block by block, of the families that stay in the race to its last fold.

    A costly family starts on the fold that has most left to explain, and drops out as soon as it
    is not on its way to a gain that would count.
    """
    errors: dict[str, Array] = {}
    for family in families:
        if family != COSTLY or family == forced:
            errors[family] = np.concatenate([trial(family, fold) for fold in range(FOLDS)])
            continue
        leader = min(errors.values(), key=np.mean).reshape(FOLDS, -1)
        own, run = np.zeros_like(leader), list[int]()
        for fold in np.argsort(-leader.sum(axis=1)).tolist():
            if run and own.sum() > (1 - NEGLIGIBLE / 3) * leader[run].sum():
                break
            own[fold] = trial(family, fold)
            run.append(fold)
        else:
            errors[family] = own.ravel()
    return errors


def simplest(errors: dict[str, Array]) -> str:
    """Return the first family whose errors, block by block, are not clearly worse than the best."""
    best = min(errors.values(), key=np.mean)
    critical = scipy.special.stdtrit(len(best) - 1, 0.95) / np.sqrt(len(best))
    return next(
        family
        for family, blocks in errors.items()
        if np.mean(blocks - best)
        <= max(critical * np.std(blocks - best, ddof=1), NEGLIGIBLE * best.mean())
    )


def _turns_back(
    kind: Kind, design: Design, family: str, inputs: tuple[int, ...], rows: Array
) -> bool:
    """No valve passes less as it opens. A family that says so has learned the header's habits."""
    if family == "trend" or OPENING not in inputs:
        return False
    trend = kind.trend(design, rows)
    remainder = _fit(kind, design, trend, family, inputs, rows)
    opening = np.linspace(*trend.driver_range, 50)
    usual = np.tile(np.median(design.inputs(remainder.inputs, rows), axis=0), (len(opening), 1))
    usual[:, np.array(remainder.inputs) == OPENING] = opening[:, None]
    added = _predicted(design, remainder, np.column_stack([opening, usual]))["expected"]
    curve = np.sign(trend.slope) * (curve_of(trend, opening) * np.median(design.head[rows]) + added)
    return bool(np.max(np.maximum.accumulate(curve) - curve) > TURNS_BACK * np.ptp(curve))


def _predicted(design: Design, remainder: Remainder, table: Array) -> Rows[Prediction]:
    """Run a remainder alone. The table has the target, and then a column for each input."""
    columns = tuple(range(1, table.shape[1]))
    alone = Relation("", 0, Trend(0.0), replace(remainder, inputs=columns))
    samples = samples_of(np.arange(len(table)), table)
    return Predictor([Packing.of(design.layout, [alone])]).predict(samples).rows


def _candidates(kind: Kind, inputs: tuple[int, ...], forced: str | None) -> list[str]:
    if not inputs:
        return ["trend"]
    if forced:
        return list(dict.fromkeys(["trend", forced]))
    return ["trend", *kind.families]


def _inputs(
    kind: Kind, design: Design, rows: Array, forced: str | None
) -> tuple[tuple[int, ...], list[int]]:
    """Return the remainder's inputs, and the context that Lasso dropped."""
    if not kind.families:
        return (), []
    trend = kind.trend(design, rows)
    # Where the history does not show the slope, a remainder would learn the controller instead.
    derived: tuple[int, ...] = ()
    # Knots already follow the curve, and unlike a remainder they cannot make it turn back.
    shaped = trend.knots and trend.head.inlet == ABSENT
    if (trend.measured and not shaped and not _in_step(design, rows)) or (
        forced and trend.driver != ABSENT
    ):
        derived = (OPENING,) if trend.head.inlet == ABSENT else (OPENING, HEAD)
    context = tuple(s for s in design.context if s not in (trend.head.inlet, trend.head.outlet))
    if not context:
        return derived, []
    if kind.extrapolates and len(context) <= MOST_INPUTS:
        return derived + context, []  # a tag that seldom acts gains little, but is needed then
    few = _few(design, trend, rows)
    order = np.arange(len(few))
    folds = [(_apart(order, test), test) for test in np.array_split(order, FOLDS)]
    x = design.inputs(derived + context, few)
    useful = useful_inputs(x, design.left_by(trend, few), folds)[len(derived) :]
    kept = tuple(slot for slot, keep in zip(context, useful, strict=True) if keep)
    if forced and not derived + kept:
        return context[:MOST_INPUTS], list(context[MOST_INPUTS:])
    return derived + kept, [slot for slot in context if slot not in kept]


def _in_step(design: Design, rows: Array) -> bool:
    """At a held flow, head and opening move as one, and a fit to them fails at any other flow."""
    opening, head = design.opening[rows], design.head[rows]
    return bool(
        np.ptp(opening) and np.ptp(head) and np.corrcoef(opening, head)[0, 1] ** 2 > IN_STEP
    )


def _apart(rows: Array, test: Array) -> Array:
    gap = GAP * len(rows)
    apart: Array = rows[(rows < test[0] - gap) | (rows > test[-1] + gap)]
    return apart


def _few(design: Design, trend: Trend, rows: Array) -> Array:
    return enough_of(design.near(trend, enough_of(rows)), MOST_ROWS)


def _fit(
    kind: Kind, design: Design, trend: Trend, family: str, inputs: tuple[int, ...], rows: Array
) -> Remainder:
    rows = _few(design, trend, rows)
    return fit_remainder(
        family, inputs, design.inputs(inputs, rows), design.left_by(trend, rows), kind.extrapolates
    )


def _errors(design: Design, trend: Trend, remainder: Remainder, rows: Array) -> Array:
    """Return the mean absolute error in each block of `rows`."""
    rows = _few(design, trend, rows)
    table = np.column_stack([design.left_by(trend, rows), design.inputs(remainder.inputs, rows)])
    predicted = _predicted(design, remainder, table)
    errors = np.abs(predicted["measured"] - predicted["expected"])
    return np.array([block.mean() for block in np.array_split(errors, BLOCKS)])


def _unseen(history: History, models: list[Relation], starts: list[int]) -> Rows[Prediction]:
    edges, parts = [0, *starts[1:], len(history.time)], []
    for model, start, stop in zip(models, edges, edges[1:], strict=False):
        run_up = min(start, 2000)  # for the lag to settle
        parts.append(history.predict(model, slice(start - run_up, stop))[run_up:])
    return Prediction.join(parts)
